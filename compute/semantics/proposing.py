"""Groups of surface samples that may be objects, whatever their kind, and the crops that show each best."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from panorai_graph.compute.depth.sampling import Samples
from panorai_graph.compute.semantics.hierarchy import Tree, grow_tree, links_of
from panorai_graph.geometry.groups import nearest_in, split_by
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.sphere import angle_between, length, unit
from panorai_graph.geometry.types import Bools, Floats, Ints
from panorai_graph.geometry.windows import windows_around
from panorai_graph.settings import Groups

DIMENSIONS = 128  # features are projected to this many, at random, so that no statistic of the site enters
FUSED = 8  # nearest views whose features a sample takes
COLOUR = np.array([0.002, 0.008, 0.008], np.float32)  # weight of OpenCV's 8-bit Lab beside unit features
LINK = 4.0  # spacings; samples further apart are not neighbours
SMALLEST, LARGEST = 7, 8000  # samples in a group
ALIKE = 1.5  # ratio of sizes
PLAIN = 4.0  # grey levels across 1.5°
ALONE = 0.7  # the contrast of a group with no surroundings, as against the sky
OUTLINE, CANDIDATES, LOOKS = 96, 12, 3  # samples that stand for a group, views tried for it, and views kept
HIDDEN = 0.94  # of a sample's range; a nearer surface hides it


@dataclass(frozen=True)
class Proposal:
    samples: Ints
    salience: float
    views: Ints  # best first
    windows: Floats


@dataclass(frozen=True)
class Sources:
    """A scene's rasters, by the view's number."""

    poses: Pose
    depth: Callable[[int], Raster]
    features: Callable[[int], Raster | None]
    photo: Callable[[int], Raster]

    def sees(self, view: int, points: Floats, features: Raster) -> tuple[Floats, Floats, Bools]:
        bearings, ranges = self.poses[view].bearings_to(points)
        surface, known = self.depth(view).nearest(bearings)
        return bearings, ranges, features.cells(bearings)[1] & ~(known & (surface < HIDDEN * ranges))


def propose(samples: Samples, sources: Sources, core: Bools, spacing_deg: float, options: Groups) -> list[Proposal]:
    """The most salient nodes of the samples' tree that reach the `core`. Of like nested ones, the best stays."""
    if len(samples.points) < SMALLEST:
        return []
    features, contrast = describe_samples(samples, sources)
    reach = length(samples.points - sources.poses.centre[samples.owner])
    links = links_of(samples.points, LINK * np.radians(spacing_deg) * reach)
    tree = grow_tree(features, links)
    nodes, salience = _salient(tree, features, links, contrast, samples.shell)
    kept, parents, sizes, taken, beaten = [], tree.parent.tolist(), tree.size.tolist(), set[int](), set[int]()
    for node, value in sorted(zip(nodes.tolist(), salience.round(3).tolist(), strict=True), key=lambda pair: -pair[1]):
        above = [node]
        while parents[above[-1]] >= 0 and sizes[parents[above[-1]]] < ALIKE * sizes[node]:
            above.append(parents[above[-1]])
        if value >= options.min_salience and node not in beaten and taken.isdisjoint(above):
            kept.append((np.sort(tree.members(node)), value))
            taken.add(node)
            beaten.update(above)
    if not kept:
        return []
    views, windows = best_looks([members for members, _ in kept], samples.points, sources)
    found, asked = [], np.zeros(len(sources.poses), int)
    for (members, value), own, shown in zip(kept, views, windows, strict=True):
        if own[1] >= 0 and asked[own[0]] < options.per_view:
            found.append(Proposal(members, value, own[own >= 0], shown[own >= 0]))
            asked[own[0]] += 1
    return [group for group in found if core[samples.owner[group.samples]].any()]


def _salient(tree: Tree, features: Floats, links: Ints, contrast: Floats, shell: Bools) -> tuple[Ints, Floats]:
    """Nodes that last long before they join another, and a log score of how much each looks like one whole thing.

    Such a thing differs from most of what is around it, touches little of that, has texture, and is not the room.
    """
    lasting = np.where(tree.parent >= 0, tree.cost[tree.parent] / np.maximum(tree.cost, 1e-9), 5)
    texture, shell = tree.means(contrast), tree.means(shell)
    least = np.select([tree.size < 25, tree.size < 100], [3.5, 2], 1.4)  # chance lets small nodes last longer
    nodes = np.flatnonzero((tree.size >= SMALLEST) & (tree.size <= LARGEST) & (lasting > least) & (texture > PLAIN))
    graph = csr_array((np.ones(links.size, bool), (links.ravel(), links[:, ::-1].ravel())), (len(features),) * 2)
    mark, outlines = np.full(len(features), -1), np.zeros((len(nodes), 2))
    for row, node in enumerate(nodes.tolist()):
        rings = [tree.members(node)]
        for _ in range(2):  # features blur over an edge, so the second ring shows the surroundings
            mark[rings[-1]] = node
            reached = graph[rings[-1]].indices
            rings.append(np.unique(reached[mark[reached] != node]))
        around = rings[2] if len(rings[2]) else rings[1]
        unlike = np.quantile(length(features[around] - features[rings[0]].mean(0)), 0.2) if len(around) else ALONE
        outlines[row] = max(unlike, 1e-3), len(rings[1]) / np.sqrt(len(rings[0]))
    cues = 2 * np.log(outlines[:, 0]) - np.log1p(outlines[:, 1]) + 0.3 * np.log(texture[nodes])
    return nodes, cues + 0.2 * np.log(lasting[nodes]) - 0.5 * shell[nodes]


def describe_samples(samples: Samples, sources: Sources) -> tuple[Floats, Floats]:
    """Each sample's features and colour, and the contrast around it: means over the near views that see it."""
    poses, total = sources.poses, np.zeros((len(samples.points), DIMENSIONS + 5), np.float32)
    owned, reach = split_by(samples.owner, len(poses)), length(samples.points - poses.centre[samples.owner])
    near = nearest_in(KDTree(poses.centre), poses.centre, FUSED)
    for view, owners in enumerate(split_by(near.ravel(), len(poses))):
        if (features := sources.features(view)) is None:
            continue
        rows = np.concatenate([np.empty(0, int), *(owned[owner] for owner in owners // near.shape[1])])
        bearings, ranges, seen = sources.sees(view, samples.points[rows], features)
        rows, bearings, weights = rows[seen], bearings[seen], np.minimum(reach[rows] / ranges, 1)[seen] ** 2
        axes = np.linalg.qr(np.random.default_rng(0).normal(size=(features.values.shape[-1], DIMENSIONS)))[0]
        axes = np.pad(axes, ((0, 0), (0, DIMENSIONS - axes.shape[1]))) * np.sqrt(len(axes) / axes.shape[1])
        photo = sources.photo(view)
        lab = cv2.cvtColor(photo.values, cv2.COLOR_RGB2LAB).astype(np.float32)
        edges = cv2.morphologyEx(lab[..., 0], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        paint = Raster(photo.camera, cv2.blur(np.dstack([lab * COLOUR, edges]), (3, 3)), photo.support).nearest(
            bearings
        )[0]
        looks = Raster(features.camera, features.values @ axes.astype(np.float32), features.support).between(bearings)
        total[rows] += np.column_stack([looks, paint, np.ones(len(rows), np.float32)]) * weights[:, None].astype(
            np.float32
        )
    total /= np.maximum(total[:, -1:], 1e-9)
    return total[:, :-2], total[:, -2]


def best_looks(members: list[Ints], points: Floats, sources: Sources) -> tuple[Ints, Floats]:
    """Each group's views (G, LOOKS), best first and -1 for none, and their windows (G, LOOKS, 4)."""
    poses, outlines = (
        sources.poses,
        np.array([points[_outline(rows, points)] for rows in members]).reshape(-1, OUTLINE, 3),
    )
    near = nearest_in(KDTree(poses.centre), outlines.mean(1), CANDIDATES)
    worth, windows = np.zeros(near.size), np.zeros((near.size, 4))
    for view, rows in enumerate(split_by(near.ravel(), len(poses))):
        if len(rows) and (features := sources.features(view)):
            bearings, _, seen = sources.sees(view, outlines[rows // near.shape[1]].reshape(-1, 3), features)
            windows[rows] = windows_around(np.arange(len(rows)).repeat(OUTLINE), bearings, len(rows), 1.0)
            (narrow, wide), shown = np.sort(windows[rows, 2:]).T, seen.reshape(-1, OUTLINE).mean(1)
            # Large, but not so large that the crop distorts; whole; and not edge-on.
            size = np.minimum(np.sqrt(narrow * wide), 50) * np.minimum(90 / wide, 1) ** 3
            worth[rows] = shown**2 * size * (narrow / wide) ** 0.3 * (shown > 0.3) * (wide < 140)
    return _spread(near, worth.reshape(near.shape), windows.reshape(*near.shape, 4), outlines.mean(1), poses)


def _spread(near: Ints, worth: Floats, windows: Floats, centres: Floats, poses: Pose) -> tuple[Ints, Floats]:
    """Each pick makes the views from the same side worth less."""
    groups = np.arange(len(near))
    directions, picks, views = unit(poses.centre[near] - centres[:, None]), [], []
    for _ in range(LOOKS):
        picks.append(best := worth.round(3).argmax(1))
        views.append(np.where(worth[groups, best] > 0, near[groups, best], -1))
        worth *= np.sqrt(np.minimum(angle_between(directions, directions[groups, best, None]) / 0.15, 1))
    return np.stack(views, axis=1), _snapped(windows[groups[:, None], np.stack(picks, axis=1)])


def _outline(rows: Ints, points: Floats) -> Ints:
    """OUTLINE of the samples, without the few that stray farthest."""
    rows = np.sort(rows)
    apart = length(points[rows] - np.median(points[rows], axis=0))
    rows = rows[apart <= 1.15 * np.quantile(apart, 0.95)]
    picked: Ints = (
        rows[(np.arange(OUTLINE) * 0.618034 % 1 * len(rows)).astype(int)]
        if len(rows) > OUTLINE
        else np.resize(rows, OUTLINE)
    )
    return picked


def _snapped(windows: Floats) -> Floats:
    """On a lattice, so that a group that changes a little keeps its crop, and the crop need not be read again."""
    sizes = 2 ** (np.round(3 * np.log2(np.maximum(windows[..., 2:], 2))) / 3)
    step = 2 ** np.round(np.log2(sizes.min(-1, keepdims=True) / 7))
    return np.concatenate([np.round(windows[..., :2] / step) * step, sizes.round(2)], axis=-1)
