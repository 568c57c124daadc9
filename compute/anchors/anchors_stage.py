"""`anchors`: each view's own regions, their association across views, and a row for every keep or drop."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from panorai_graph.compute.anchors.association import Cluster, affinities_of, associate
from panorai_graph.compute.anchors.consensus import refit
from panorai_graph.compute.anchors.consistency import best_pairs, consistency, regions_under
from panorai_graph.compute.anchors.cues import compare, neighbouring
from panorai_graph.compute.anchors.families import SHAPES, grow_families
from panorai_graph.compute.anchors.regions import Regions, find_regions
from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.hypothesis import Hypothesis, Names, fetch_hypotheses
from panorai_graph.compute.objects.loading import Case, StoredEvidence, cases_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit, columns_of, digests, table_of
from panorai_graph.geometry.types import Bools, Ints
from panorai_graph.settings import Settings
from panorai_graph.store.schema import CONSENSUS, CONSISTENCY, CUES, WINDOW
from panorai_graph.store.snapshot import Row, Snapshot


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    runs = digests(snapshot, "hypotheses")

    def prepare(case: Case, run: str) -> Job:
        return partial(_anchors, case.fetch(), fetch_hypotheses(snapshot, run), settings)

    for case in cases_of(snapshot, settings):
        if (run := f"hypotheses:{case.scene.name}") in runs:
            yield Unit(
                case.scene.name, [case.reads, runs[run]], [*case.inputs, f"run:{run}"], partial(prepare, case, run)
            )


def _anchors(stored: StoredEvidence, hypotheses: tuple[pa.Table, pa.Table], settings: Settings) -> Result:
    evidence, names, min_score = stored.load(), stored.names, settings.hypotheses.min_score
    found, regions = names.hypotheses(*hypotheses), find_regions(evidence, min_score, settings.anchors)
    under = regions_under(evidence, regions, found, [hypothesis.confirming.tolist() for hypothesis in found])
    asked = best_pairs(found, settings.anchors.compared_views)
    ids, views, owners = (
        pa.array(regions.ids(names.views), pa.string()),
        pa.array(names.views),
        pa.array([h.id for h in found], pa.string()),
    )
    triples = np.array(asked, int).reshape(-1, 3)
    agreement = {
        "hypothesis": owners.take(triples[:, 0]),
        "view_a": views.take(triples[:, 1]),
        "view_b": views.take(triples[:, 2]),
    }
    agreement |= columns_of(
        CONSISTENCY, consistency(evidence, regions, found, under, asked, min_score, settings.anchors)
    )
    ties = np.array([(n, view, region) for n, own in enumerate(under) for view, region in own.items()], int).reshape(
        -1, 3
    )
    tied = {"hypothesis": owners.take(ties[:, 0]), "view": views.take(ties[:, 1]), "region": ids.take(ties[:, 2])}
    tied["solid_angle"] = regions.areas.sum(1)[ties[:, 2]]
    tables = _fuse_anchors(evidence, regions, names, stored.scene.core[regions.view], _owners(found, under), settings)
    return Result(tables | {"consistency": pa.table(agreement), "hypothesis_regions": pa.table(tied)})


def _owners(found: list[Hypothesis], under: list[dict[int, int]]) -> dict[int, list[tuple[int, str]]]:
    """For each region, the hypotheses in it, with their numbers of tracks."""
    owners = defaultdict(list)
    for hypothesis, own in zip(found, under, strict=True):
        for region in own.values():
            owners[region].append((len(hypothesis.tracks), hypothesis.id))
    return owners


def _fuse_anchors(
    evidence: Evidence,
    regions: Regions,
    names: Names,
    core: Bools,
    owners: dict[int, list[tuple[int, str]]],
    settings: Settings,
) -> dict[str, pa.Table]:
    """The rows of the regions in the `core`. A cluster is named after its first anchor there."""
    options, min_score = settings.anchors, settings.hypotheses.min_score
    families = grow_families(regions, options)
    pairs = compare(evidence, regions, neighbouring(evidence, regions, options), min_score, options)
    links = affinities_of(pairs)
    clusters = associate(regions, families, links, options)
    consensus, home = np.full((len(families.region), 4), np.nan), np.full(len(families.region), -1)
    refitted, windows = refit(evidence, regions, families, clusters, links, min_score, options)
    consensus[refitted] = windows
    for number, cluster in enumerate(clusters):
        home[list(cluster.anchors.values())] = number
    region_ids = regions.ids(names.views)
    ids = [f"{region}.{member + 1}" for region in region_ids for member in range(len(SHAPES))]
    cluster_ids = [next((ids[a] for region, a in c.anchors.items() if core[region]), None) for c in clusters]

    def named(labels: Sequence[str | None], numbers: Ints) -> pa.Array:
        return pa.array(labels, pa.string()).take(pa.array(numbers, mask=numbers < 0))

    def cluster_row(number: int, cluster: Cluster) -> Row:
        inside = Counter(owner for region in cluster.anchors for owner in owners.get(region, ()))
        return {
            "id": cluster_ids[number],
            "concept": names.concepts[regions.concept[next(iter(cluster.anchors))]],
            "state": "confirmed" if len(cluster.views) >= settings.hypotheses.min_views else "proposed",
            "score": cluster.score,
            "view_count": len(cluster.views),
            "least_affinity": cluster.weakest if len(cluster.views) > 1 else None,
            "decision": "kept" if cluster.suppressed_by is None else "suppressed",
            "suppressed_by": None if cluster.suppressed_by is None else cluster_ids[cluster.suppressed_by],
            "hypothesis": max(inside, key=lambda owner: (inside[owner], owner))[1] if inside else None,
        }

    anchors = {
        "id": pa.array(ids, pa.string()),
        "view": named(names.views, regions.view[families.region]),
        "concept": named(names.concepts, regions.concept[families.region]),
        "region": named(region_ids, families.region),
        "source": named(["cam", "supplied"], regions.supplied[families.region].astype(int)),
        **columns_of(
            ["scale", "aspect", "score", *WINDOW], np.column_stack([families.shape, families.score, families.window])
        ),
        "decision": pa.array(families.decision, pa.string()),
        "absorbed_by": named(ids, families.absorbed_by),
        "cluster": named(cluster_ids, home),
        **columns_of(CONSENSUS, consensus),
    }
    cues = {"region_a": named(region_ids, pairs.regions[:, 0]), "region_b": named(region_ids, pairs.regions[:, 1])}
    cues |= columns_of(CUES, np.column_stack([getattr(pairs, cue) for cue in CUES]))
    rows = [cluster_row(number, cluster) for number, cluster in enumerate(clusters) if cluster_ids[number]]
    return {
        "anchors": pa.table(anchors).filter(core[families.region]),
        "anchor_clusters": table_of("anchor_clusters", rows),
        "region_pairs": pa.table(cues).filter(core[pairs.regions[:, 0]]),
    }


ANCHORS = Stage("anchors", 1, ("hypotheses",), _plan, borrows=("hypotheses",))
