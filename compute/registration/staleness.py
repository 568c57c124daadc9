"""Which stored poses still hold, and which views without one are worth another try."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from panorai_graph.compute.registration.regions import anchors_of, partners_of, regions_of
from panorai_graph.compute.registration.rigs import Rigs
from panorai_graph.compute.stage import content_hash
from panorai_graph.shots import Shot
from panorai_graph.store.snapshot import Row


class Bases:
    """Hashes of what a pose rests on: the method that gave it, and the lens and rig that it was given for."""

    def __init__(self, method: object, shots: dict[str, Shot]) -> None:
        self._shots, self._hash = shots, cache(lambda camera, rig: content_hash([method, camera, *rig]))
        lenses: dict[str, list[object]] = defaultdict(list)
        for shot in shots.values():
            lenses[shot.station] += [(shot.camera_json, shot.in_rig)] if shot.in_rig else []
        self._rigs = {station: tuple(own) for station, own in lenses.items()}
        self._kinds = set(self._rigs.values())

    def of(self, name: str) -> str:
        return self._hash(self._shots[name].camera_json, self._rigs[self._shots[name].station])

    def hold(self, name: str, basis: str) -> bool:
        """A station may since have lost a view, which leaves the rest of its rig as it was."""
        shot = self._shots[name]
        own = set(self._rigs[shot.station])
        whole = (rig for rig in self._kinds if own and own < set(rig))
        return basis == self.of(name) or any(basis == self._hash(shot.camera_json, rig) for rig in whole)


def untried(
    shots: list[Shot], pairs: list[Row], methods: Mapping[str, object], fixed: dict[str, Row], earlier: dict[str, Row]
) -> tuple[list[Row], dict[str, str]]:
    """The pairs around the views that have no pose, and for each such view a hash of that attempt.

    A region that has failed on the very same inputs is left out.
    """
    rigs, number = Rigs.of(shots), {shot.name: view for view, shot in enumerate(shots)}
    ends = [(number[pair["view_a"]], number[pair["view_b"]]) for pair in pairs]
    partners, rows_of = partners_of(ends, rigs), defaultdict(list)
    for row, (a, _) in enumerate(ends):
        rows_of[a].append(row)
    posed = rigs.bodies_of(view for name, view in number.items() if name in fixed)
    loose = rigs.bodies_of(view for name, view in number.items() if name not in fixed)
    wanted, attempts = set[int](), dict[str, str]()
    for region in regions_of(loose, partners):
        views = rigs.views_of(region | anchors_of(region, posed, partners))
        rows = sorted(row for view in views for row in rows_of[view] if ends[row][1] in views)
        names = [shots[view].name for view in sorted(views)]
        attempt = content_hash([[fixed.get(name) or methods[name] for name in names], [pairs[k]["key"] for k in rows]])
        own = {name: attempt for name in names if name not in fixed}
        attempts |= own
        if any(earlier.get(name, {}).get("basis") != attempt for name in own):
            wanted.update(rows)
    return [pairs[row] for row in sorted(wanted)], attempts
