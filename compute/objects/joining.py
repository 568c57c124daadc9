"""One object for what several scenes of one space show: at the same place, or gone from one place to another."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np
from scipy.spatial import KDTree

from panorai_graph.compute.objects.hypothesis import RANK
from panorai_graph.compute.surveys.traits import unlikeness
from panorai_graph.compute.surveys.verdicts import differ, verdict_on, verdicts
from panorai_graph.geometry.groups import nearest_in
from panorai_graph.geometry.poses import POSE, Pose, Similarity
from panorai_graph.geometry.sphere import length
from panorai_graph.geometry.types import Floats
from panorai_graph.settings import Presence
from panorai_graph.store.schema import BOX
from panorai_graph.store.snapshot import Row

NEAREST = 8  # known objects compared by place with each hypothesis
CANDIDATES = 32  # nearest things that appeared, for each that vanished
JOINED = f"SELECT id, space, scale, {', '.join(POSE)} FROM frames QUALIFY count(*) OVER (PARTITION BY space) > 1"
CORNERS = np.array(list(product((False, True), repeat=3)))

Part = tuple[str, str, str]  # an object, a frame and a survey


def part_of(row: Row) -> Part:
    return row["object"], row["frame"], row["survey"]


def box_of(row: Row) -> Floats:
    """Its lowest and highest corner (2, 3)."""
    return np.array([row[column] for column in BOX]).reshape(2, 3)


def coincidence(a: Floats, b: Floats) -> Floats:
    """How far boxes (..., 2, 3) coincide. They are thickened first, as points on one face make a flat box."""
    boxes = np.stack(np.broadcast_arrays(a, b))
    low, high = boxes[..., 0, :], boxes[..., 1, :]
    sizes = np.sort(high - low).max(0)
    margin = 0.2 * sizes[..., 1:2] + 0.02 * sizes[..., 2:]
    shared = np.maximum(high.min(0) - low.max(0) + 2 * margin, 0).prod(-1)
    volumes = np.sqrt((high - low + 2 * margin).prod(-1).prod(0))
    share: Floats = shared / np.where(shared > 0, volumes, 1)
    return share


def space_of(frame: str, joined: dict[str, Row]) -> str:
    return str(joined[frame]["space"]) if frame in joined else frame


def carry(source: Row, target: Row) -> Similarity:
    """From one joined frame's coordinates to another's."""
    there, back = (Pose.of([frame])[0] for frame in (source, target))
    move = back.inverse() @ there
    return Similarity(source["scale"] / target["scale"], move.world_from_cam, move.centre / target["scale"])


@dataclass(frozen=True)
class Meeting:
    """Located sightings of two scenes, with their boxes (N, 2, 3) in the first's own axes, as turning loosens a box."""

    own: list[Row]
    others: list[Row]
    boxes: Floats
    carried: Floats

    @cached_property
    def overlaps(self) -> list[tuple[Row, Row, float, bool]]:
        """The pairs whose boxes meet, how far they coincide, and whether the second's middle is in the first."""
        near = nearest_in(KDTree(self.boxes.mean(1)), self.carried.mean(1), NEAREST)
        shares = coincidence(self.boxes[near], self.carried[:, None])
        inside = ((self.boxes[near] - self.carried.mean(1)[:, None, None]).prod(2) <= 0).all(2)
        met = np.argwhere(shares > 0).tolist()
        return [(self.own[near[k, n]], self.others[k], shares[k, n], inside[k, n]) for k, n in met]

    def leaps(self) -> Iterator[tuple[Row, Row, float]]:
        """The pairs of one that vanished and one that appeared, and the distance between them in its size."""
        gone, come = (
            [k for k, row in enumerate(rows) if verdict_on(row, rest[0]["survey"]) == "vacant"]
            for rows, rest in ((self.own, self.others), (self.others, self.own))
        )
        centres = self.carried[come].mean(1)
        tree = KDTree(centres)
        for k in gone if come else []:
            centre, size = self.boxes[k].mean(0), max(length(self.boxes[k, 1] - self.boxes[k, 0]), 1e-100)
            for near in nearest_in(tree, centre, CANDIDATES):
                yield self.own[k], self.others[come[near]], float(length(centres[near] - centre) / size)


def meetings(sightings: list[Row], joined: dict[str, Row]) -> Iterator[Meeting]:
    """One for each two scenes of a space, either way round."""
    spaces: dict[str, dict[tuple[str, str], list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in sightings:
        if row["x"] is not None:
            spaces[space_of(row["frame"], joined)][row["frame"], row["survey"]].append(row)
    for scenes in spaces.values():
        boxes = {scene: np.array([box_of(row) for row in rows]) for scene, rows in scenes.items() if len(scenes) > 1}
        for home, other in permutations(scenes, 2):
            carried = boxes[other]
            if home[0] != other[0]:
                corners = np.where(CORNERS, carried[:, 1:], carried[:, :1])
                corners = carry(joined[other[0]], joined[home[0]]).points(corners)
                carried = np.stack([corners.min(1), corners.max(1)], axis=1)
            yield Meeting(scenes[home], scenes[other], boxes[home], carried)


def join(sightings: list[Row], joined: dict[str, Row], least: float, options: Presence) -> list[list[Part]]:
    """Each scene's objects, grouped into physical ones. What one scene tells apart stays apart.

    `sightings` come in the order of their surveys. Each survey is joined to those before it: by place, then by moves.
    """
    order = {survey: k for k, survey in enumerate(dict.fromkeys(row["survey"] for row in sightings))}
    concepts, links = defaultdict(list), []
    for row in sightings:
        concepts[row["concept"]].append(row)
    for meeting in (meeting for rows in concepts.values() for meeting in meetings(rows, joined)):
        for a, b, leap, cost in _links(meeting, least, options):
            earlier, later = sorted(order[row["survey"]] for row in (a, b))
            links.append((later, leap, RANK[a["state"]] + RANK[b["state"]], -earlier, cost, part_of(a), part_of(b)))
    groups = {part_of(row): [part_of(row)] for row in sightings}
    for _, leap, _, _, _, first, second in sorted(links):
        # What has moved cannot also stand at its old place in another of that survey's frames.
        scenes = ({part[2 if leap else 1 :] for part in groups[end]} for end in (first, second))
        if not set.intersection(*scenes):
            both = groups[first] + groups[second]
            groups |= dict.fromkeys(both, both)
    return list({group[0]: group for group in groups.values()}.values())


def _links(meeting: Meeting, least: float, options: Presence) -> Iterator[tuple[Row, Row, bool, float]]:
    """Sightings that may be one object, whether it would have moved, and a cost."""

    def sure(a: Row, b: Row) -> bool:
        return "proposed" not in (a["state"], b["state"])

    for a, b, share, _ in meeting.overlaps:
        if differ(a, b):
            if sure(a, b) and (unlike := unlikeness(a, b, options)) <= 1:
                yield a, b, True, unlike - share
        elif share >= least and (sure(a, b) or "vacant" not in verdicts(a, b)):
            yield a, b, False, -share
    for a, b, distance in meeting.leaps():
        if sure(a, b) and (unlike := unlikeness(a, b, options)) <= 1:
            yield a, b, True, unlike + np.log1p(distance) / 4  # among look-alikes, the nearest
