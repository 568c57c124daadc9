"""Lasting objects: matching hypotheses to them by tracks and by place, and telling what became of each."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.objects.hypothesis import RANK
from panorai_graph.geometry.groups import nearest_in
from panorai_graph.geometry.windows import centres_of, depth_in, solid_angles
from panorai_graph.store.schema import BOX
from panorai_graph.store.snapshot import Row

NEAREST = 8  # known objects compared by place with each hypothesis
BY_BEARING = 0.25  # the likeness of a bearing that points into a hypothesis's window; tracks and place come first


@dataclass
class Register:
    """Rows here are sightings or hypotheses, each with `windows`: its window in each confirming view.

    `known` holds the last sighting of every object in every survey, with `live` False once it has ended.
    """

    known: list[Row]
    given: list[Row]  # of the table `objects`
    min_match: float
    sightings: list[Row] = field(default_factory=list)
    new: list[Row] = field(default_factory=list)
    events: list[Row] = field(default_factory=list)

    def reduce(self, hypotheses: list[Row]) -> None:
        """`hypotheses` come in the order of their surveys."""
        batches, known = defaultdict(list), defaultdict(list)
        for row in hypotheses:
            batches[row["survey"], row["concept"]].append(row)
        for row in self.known:
            known[row["concept"]].append(row)
        self._numbers = Counter(
            {_stem(row["concept"]): row["number"] for row in sorted(self.given, key=lambda r: r["number"])}
        )
        self._before = {(row["object"], row["survey"]): row for row in self.known if row["live"]}
        heirs: dict[str, str] = {}
        for (_, concept), batch in batches.items():
            heirs |= self._match(sorted(batch, key=_strength), known[concept])
        remaining = {row["object"] for row in self.sightings}
        for name in sorted({name for name, _ in self._before} - remaining):
            if name in heirs:
                self._tell(name, "merged", f"its evidence now belongs to {heirs[name]}")
            else:
                self._tell(name, "retired", "no hypothesis supports it any more")

    def _match(self, batch: list[Row], known: list[Row]) -> dict[str, str]:
        """Give each hypothesis an object. Returns, for objects left without one, the object that took their place."""
        likeness = _likeness(batch, known)

        def priority(pair: tuple[int, int]) -> tuple[object, ...]:
            # An asset's id goes to the hypothesis that will stand in the register, not to a stray part of it.
            new, old = batch[pair[0]], known[pair[1]]
            return not old["live"], RANK[old["state"]] + RANK[new["state"]], -likeness[pair], old["object"], pair

        names: dict[int, str] = {}
        taken: set[str] = set()
        kin: dict[int, list[str]] = defaultdict(list)
        for new, old in sorted((pair for pair in likeness if likeness[pair] >= self.min_match), key=priority):
            name = known[old]["object"]
            if new not in names and name not in taken:
                names[new] = name
                taken.add(name)
            elif known[old]["live"] and known[old]["survey"] == batch[new]["survey"]:
                kin[new].append(name)
        heirs: dict[str, str] = {}
        for number, hypothesis in enumerate(batch):
            name = names.get(number) or self._name(hypothesis["concept"])
            if number not in names and (parents := [other for other in kin[number] if other in taken]):
                self._tell(name, "split", f"split from {parents[0]}")
            heirs |= {other: name for other in kin[number] if other not in taken}
            self.sightings.append(hypothesis | {"object": name, "hypothesis": hypothesis["id"], "live": True})
            self._note(self.sightings[-1])
        known += self.sightings[-len(batch) :]  # for later surveys
        return heirs

    def _name(self, concept: str) -> str:
        self._numbers[stem := _stem(concept)] += 1
        self.new.append({"id": f"{stem}-{self._numbers[stem]}", "concept": concept, "number": self._numbers[stem]})
        return str(self.new[-1]["id"])

    def _note(self, now: Row) -> None:
        before = self._before.get((now["object"], now["survey"]))
        doubts = f" ({', '.join(now['reasons'])})" if now["reasons"] else ""
        support = f"{now['view_count']} views and {len(now['tracks'])} tracks in survey {now['survey']}{doubts}"
        if before is None or before["state"] != now["state"]:
            self._tell(now["object"], now["state"], support)
        elif any(before[key] != now[key] for key in ("hypothesis", "score", "view_count", "reasons", "x", "y", "z")):
            self._tell(now["object"], "updated", support)

    def _tell(self, name: str, kind: str, reason: str) -> None:
        self.events.append({"node": name, "kind": kind, "reason": reason})


def _stem(concept: str) -> str:
    """An id holds no colon, so it is never another node's."""
    return re.sub(r"\W+", "-", concept).strip("-") or "object"


def _strength(row: Row) -> tuple[object, ...]:
    return RANK[row["state"]], row["x"] is None, -len(row["tracks"]), -round(row["score"], 5), row["id"]


def _likeness(batch: list[Row], known: list[Row]) -> dict[tuple[int, int], float]:
    """For the pairs (hypothesis, known sighting) that have anything in common, a number up to 2."""
    by_track, by_view = defaultdict(list), defaultdict(list)
    bare: dict[str, list[int]] = defaultdict(list)
    frames = {row["frame"] for row in batch}
    for old, row in enumerate(known):
        for track in row["tracks"]:
            by_track[track].append(old)
        for view in row["windows"]:
            by_view[view].append(old)
            # Without a place, or after its views have moved to another frame, a sighting has only its directions.
            bare[view] += [] if row["x"] is not None and row["frame"] in frames else [old]
    likeness: dict[tuple[int, int], float] = defaultdict(float)
    for new, row in enumerate(batch):
        for old, shared in Counter(old for track in row["tracks"] for old in by_track[track]).items():
            sizes = len(row["tracks"]), len(known[old]["tracks"])
            likeness[new, old] += (shared / min(sizes) + shared / max(sizes)) / 2
        for view, window in row["windows"].items():
            for old in (by_view if row["x"] is None else bare)[view]:
                likeness[new, old] = max(likeness[new, old], _by_bearing(window, known[old]["windows"][view]))
    located = [old for old, row in enumerate(known) if row["x"] is not None]
    tree = KDTree(np.array([[known[old][axis] for axis in "xyz"] for old in located]).reshape(-1, 3))
    for new, row in enumerate(batch):
        if row["x"] is not None and located:
            for near in nearest_in(tree, np.array([row[axis] for axis in "xyz"]), NEAREST):
                likeness[new, located[near]] += _by_place(row, known[located[near]])
    return likeness


def _by_place(a: Row, b: Row) -> float:
    """How far two boxes coincide. They are thickened first, as points on one face of an object make a flat box."""
    if a["frame"] != b["frame"]:
        return 0.0
    boxes = np.array([[row[column] for column in BOX] for row in (a, b)]).reshape(2, 2, 3)
    sizes = np.sort(boxes[:, 1] - boxes[:, 0])
    boxes += np.array([[-1], [1]]) * (0.2 * sizes[:, 1].max() + 0.02 * sizes.max())
    shared = np.maximum(boxes[:, 1].min(0) - boxes[:, 0].max(0), 0).prod()
    volumes = (boxes[:, 1] - boxes[:, 0]).prod(1)
    return float(shared / np.sqrt(volumes.prod())) if shared else 0.0


def _by_bearing(a: list[float], b: list[float]) -> float:
    if abs(a[1] - b[1]) > max(a[3], b[3]):  # most pairs, cheaply
        return 0.0
    windows = np.array([a, b])
    centres, areas = centres_of(windows), solid_angles(windows[:, 2:])
    if depth_in(windows, centres[::-1, None]).max() < 0:
        return 0.0
    return BY_BEARING * (1 + float(centres[0] @ centres[1] * areas.min() / areas.max()))
