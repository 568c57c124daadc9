"""Lasting objects: matching hypotheses to them by tracks and by place, and telling what became of each."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.objects.hypothesis import RANK
from panorai_graph.compute.objects.joining import NEAREST, Part, box_of, coincidence, join, part_of
from panorai_graph.geometry.groups import nearest_in
from panorai_graph.geometry.windows import centres_of, depth_in, solid_angles
from panorai_graph.settings import Presence
from panorai_graph.store.listing import id_stem
from panorai_graph.store.snapshot import Row

BY_BEARING = 0.25  # the likeness of a bearing that points into a hypothesis's window; tracks and place come first


@dataclass
class Register:
    """Rows here are sightings or hypotheses, each with `windows`: its window in each confirming view.

    `known` holds the last sightings of every object in every survey, with `live` False once they have ended, and
    `since`, the version in which the object first stood in that frame and survey. A hypothesis that is `settled`, as
    its block has not changed it, keeps that object without a search.
    """

    known: list[Row]
    given: list[Row]  # of the table `objects`
    joined: dict[str, Row]  # of `frames`, those that share their space with another
    min_match: float
    presence: Presence
    settled: dict[str, str] = field(default_factory=dict)
    sightings: list[Row] = field(default_factory=list)
    new: list[Row] = field(default_factory=list)
    events: list[Row] = field(default_factory=list)
    successions: list[Row] = field(default_factory=list)

    def reduce(self, hypotheses: list[Row]) -> None:
        """`hypotheses` come in the order of their surveys. They are matched within their scenes, and then joined."""
        batches, known = defaultdict(list), defaultdict(list)
        for row in hypotheses:
            batches[row["survey"], row["frame"], row["concept"]].append(row)
        for row in self.known:
            known[row["concept"]].append(row)
        self._numbers = Counter(
            {id_stem(row["concept"]): row["number"] for row in sorted(self.given, key=lambda r: r["number"])}
        )
        self._before: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
        for row in self.known:
            if row["live"]:
                self._before[row["object"], row["survey"]][row["frame"]] = row
        self._parents: dict[Part, Part] = {}
        self._former: dict[Part, list[str]] = defaultdict(list)
        heirs: dict[str, Part] = {}
        for (survey, frame, concept), batch in batches.items():
            heirs |= self._match(sorted(batch, key=_strength), (frame, survey), known[concept])
        names = self._settle(join(self.sightings, self.joined, self.min_match, self.presence))
        heirs |= {part[0]: part for part in names}
        for row in self.sightings:
            row["object"] = names[part_of(row)]
            self._note(row)
        for name in sorted({name for name, _ in self._before} - set(names.values())):
            if name in heirs:
                self._tell(name, "merged", f"its evidence now belongs to {names[heirs[name]]}")
                self.successions.append({"source": name, "target": names[heirs[name]], "kind": "merged"})
            else:
                self._tell(name, "retired", "no hypothesis supports it any more")

    def _match(self, batch: list[Row], scene: tuple[str, str], known: list[Row]) -> dict[str, Part]:
        """Give each hypothesis an object or a stand-in. Returns the heirs of the objects left without one."""
        kept = {row["id"]: self.settled[row["id"]] for row in batch if row["id"] in self.settled}
        self.sightings += [_sighting(row, kept[row["id"]]) for row in batch if row["id"] in kept]
        for row in known:
            if not row["live"] and row["hypothesis"] in kept:
                self._former[kept[row["hypothesis"]], *scene].append(row["object"])
        batch, taken = [row for row in batch if row["id"] not in kept], set(kept.values())
        likeness = _likeness(batch, scene, known := [row for row in known if row["object"] not in taken])

        def priority(pair: tuple[int, int]) -> tuple[object, ...]:
            # An asset's id goes to the hypothesis that will stand in the register, not to a stray part of it.
            new, old = batch[pair[0]], known[pair[1]]
            return not old["live"], RANK[old["state"]] + RANK[new["state"]], -likeness[pair], old["object"], pair

        names: dict[int, str] = {}
        kin: dict[int, list[str]] = defaultdict(list)
        for new, old in sorted((pair for pair in likeness if likeness[pair] >= self.min_match), key=priority):
            name = known[old]["object"]
            if new not in names and name not in taken:
                names[new] = name
                taken.add(name)
            elif known[old]["live"] and known[old]["survey"] == batch[new]["survey"]:
                kin[new].append(name)
            elif new in names and not known[old]["live"]:
                self._former[names[new], *scene].append(name)
        heirs: dict[str, Part] = {}
        for number, hypothesis in enumerate(batch):
            name = names.get(number) or f"~{len(self.sightings):09}"
            if number not in names and (parents := [other for other in kin[number] if other in taken]):
                self._parents[name, *scene] = parents[0], *scene
            heirs |= {other: (name, *scene) for other in kin[number] if other not in taken}
            self.sightings.append(_sighting(hypothesis, name))
        return heirs

    def _settle(self, groups: list[list[Part]]) -> dict[Part, str]:
        """Each group takes its oldest id. One that is no longer joined to the id's first scene takes its former one."""
        age = {row["id"]: row["number"] for row in self.given}
        since = {part_of(row): row["since"] for row in self.known}
        concepts = {row["object"]: row["concept"] for row in self.sightings}
        claims = [(age[p[0]], since.get(p, inf), k, p) for k, group in enumerate(groups) for p in group if p[0] in age]
        chosen: dict[int, str] = {}
        holders: dict[str, Part] = {}
        for _, _, number, part in sorted(claims):
            if number not in chosen and holders.setdefault(part[0], part) == part:
                chosen[number] = part[0]
        parents = {}
        for number, group in enumerate(groups):
            if number not in chosen:
                former = (name for part in group for name in self._former[part])
                free = (name for name in former if name not in holders and name not in concepts)
                chosen[number] = name = next(free, None) or self._name(concepts[group[0][0]])
                holders[name], parents[name] = group[0], holders.get(group[0][0]) or self._parents.get(group[0])
        names = {part: chosen[number] for number, group in enumerate(groups) for part in group}
        for name, parent in parents.items():
            if parent:
                self._tell(name, "split", f"split from {names[parent]}")
                self.successions.append({"source": names[parent], "target": name, "kind": "split"})
        return names

    def _name(self, concept: str) -> str:
        self._numbers[stem := id_stem(concept)] += 1
        self.new.append({"id": f"{stem}-{self._numbers[stem]}", "concept": concept, "number": self._numbers[stem]})
        return str(self.new[-1]["id"])

    def _note(self, now: Row) -> None:
        earlier = self._before.get((now["object"], now["survey"]), {})
        before = earlier.get(now["frame"]) or next(iter(earlier.values()), None)
        doubts = f" ({', '.join(now['reasons'])})" if now["reasons"] else ""
        support = f"{now['view_count']} views and {len(now['tracks'])} tracks in survey {now['survey']}{doubts}"
        if before is None or before["state"] != now["state"]:
            self._tell(now["object"], now["state"], support)
        elif any(before[key] != now[key] for key in ("hypothesis", "score", "view_count", "reasons", "x", "y", "z")):
            self._tell(now["object"], "updated", support)

    def _tell(self, name: str, kind: str, reason: str) -> None:
        self.events.append({"node": name, "kind": kind, "reason": reason})


def _sighting(hypothesis: Row, name: str) -> Row:
    return hypothesis | {"object": name, "hypothesis": hypothesis["id"], "live": True}


def _strength(row: Row) -> tuple[object, ...]:
    return RANK[row["state"]], row["x"] is None, -len(row["tracks"]), -round(row["score"], 5), row["id"]


def _likeness(batch: list[Row], scene: tuple[str, str], known: list[Row]) -> dict[tuple[int, int], float]:
    """For the pairs (hypothesis, known sighting) that have anything in common, a number up to 2."""
    by_track, by_view = defaultdict(list), defaultdict(list)
    bare: dict[str, list[int]] = defaultdict(list)
    for old, row in enumerate(known):
        for track in row["tracks"]:
            by_track[track].append(old)
        for view in row["windows"]:
            by_view[view].append(old)
            # Without a place, or after its views have moved to another frame, a sighting has only its directions.
            bare[view] += [] if row["x"] is not None and row["frame"] == scene[0] else [old]
    likeness: dict[tuple[int, int], float] = defaultdict(float)
    for new, row in enumerate(batch):
        for old, shared in Counter(old for track in row["tracks"] for old in by_track[track]).items():
            sizes = len(row["tracks"]), len(known[old]["tracks"])
            likeness[new, old] += (shared / min(sizes) + shared / max(sizes)) / 2
        for view, window in row["windows"].items():
            for old in (by_view if row["x"] is None else bare)[view]:
                likeness[new, old] = max(likeness[new, old], _by_bearing(window, known[old]["windows"][view]))
    located = [old for old, row in enumerate(known) if row["x"] is not None and part_of(row)[1:] == scene]
    tree = KDTree(np.array([[known[old][axis] for axis in "xyz"] for old in located]).reshape(-1, 3))
    boxes = np.array([box_of(known[old]) for old in located])
    for new, row in enumerate(batch):
        if row["x"] is not None and located:
            near = nearest_in(tree, np.array([row[axis] for axis in "xyz"]), NEAREST)
            for k, share in zip(near.tolist(), coincidence(box_of(row), boxes[near]).tolist(), strict=True):
                likeness[new, located[k]] += share
    return likeness


def _by_bearing(a: list[float], b: list[float]) -> float:
    if abs(a[1] - b[1]) > max(a[3], b[3]):  # most pairs, cheaply
        return 0.0
    windows = np.array([a, b])
    centres, areas = centres_of(windows), solid_angles(windows[:, 2:])
    if depth_in(windows, centres[::-1, None]).max() < 0:
        return 0.0
    return BY_BEARING * (1 + float(centres[0] @ centres[1] * areas.min() / areas.max()))
