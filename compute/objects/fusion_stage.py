"""`fusion`: each block's hypotheses are fused and ranked, and those that stand are its claims."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from panorai_graph.compute.objects.borders import outside
from panorai_graph.compute.objects.fusion import Cues, reduce_hypotheses, soft_nms
from panorai_graph.compute.objects.hypothesis import Hypothesis, Names, fetch_hypotheses
from panorai_graph.compute.objects.loading import Case, cases_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit, digests, table_of
from panorai_graph.compute.surveys.traits import Traits
from panorai_graph.settings import Settings
from panorai_graph.store.snapshot import Row, Snapshot


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    found = digests(snapshot, "hypotheses") | digests(snapshot, "anchors")

    def prepare(case: Case) -> Job:
        stored, block = case.fetch(), case.scene
        names, hypotheses = stored.names, fetch_hypotheses(snapshot, f"hypotheses:{block.name}")
        cues = _cues(snapshot, f"anchors:{block.name}", block.names, stored.verified)
        return partial(_fuse, names, hypotheses, cues, Traits(block, names.points, stored.appearances), settings)

    for case in cases_of(snapshot, settings):
        runs = [f"{stage}:{case.scene.name}" for stage in ("hypotheses", "anchors")]
        if found.keys() >= set(runs):
            reads, inputs = [case.reads, [found[run] for run in runs]], [f"run:{run}" for run in runs]
            yield Unit(case.scene.name, reads, inputs, partial(prepare, case))


def _cues(snapshot: Snapshot, run: str, views: list[str], verified: list[int]) -> Cues:
    regions: dict[str, dict[int, str]] = defaultdict(dict)
    number, areas = {name: view for view, name in enumerate(views)}, {}
    for row in snapshot.query("FROM stored.hypothesis_regions WHERE stage_run = ?", run).to_pylist():
        regions[row["hypothesis"]][number[row["view"]]] = row["region"]
        areas[row["region"]] = row["solid_angle"]
    sql = "SELECT region_a, region_b, transfer_iou, embedding_cosine FROM region_pairs WHERE stage_run = ?"
    rows = zip(*(column.to_numpy().tolist() for column in snapshot.query(sql, run).columns), strict=True)
    return Cues(regions, areas, {(a, b): (transfer, cosine) for a, b, transfer, cosine in rows}, verified)


def _fuse(
    names: Names, hypotheses: tuple[pa.Table, pa.Table], cues: Cues, traits: Traits, settings: Settings
) -> Result:
    found, margin = names.hypotheses(*hypotheses), settings.hypotheses.window_margin_deg
    standing, pairs = reduce_hypotheses(found, names.points, traits.scene.poses, cues, settings.reduction, margin)
    fused = names.tables([hypothesis for hypothesis in standing if hypothesis.members])
    # A stray track in a stronger object's region stays a hypothesis, but is not worth an entry in the register.
    standing = [hypothesis for hypothesis in standing if not {"few_tracks", "shadowed"} <= set(hypothesis.reasons)]
    ranks = soft_nms(standing, names.points, settings.reduction.soft_nms_sigma)
    rows = [_claim(h, names, traits) | {"place": k, "rank_score": ranks[k]} for k, h in enumerate(standing)]
    claims = table_of("claims", [row for row in rows if row["share"] != 0])
    return Result(fused | {"affinities": table_of("affinities", pairs), "claims": claims})


def _claim(hypothesis: Hypothesis, names: Names, traits: Traits) -> Row:
    block, own = traits.scene, hypothesis.tracks
    row = {"hypothesis": names.identify(hypothesis), "points": len(own), "share": 1.0 if block.seed else None}
    if block.rim and len(own) and (share := (outside(names.points[own], block) == 0).mean()) < 1:
        row |= {"share": share, "border": names.tracks.take(own).to_pylist()}
    return row | (traits.of(hypothesis) if len(own) else {})


FUSION = Stage("fusion", 1, ("anchors",), _plan, borrows=("reduction.min_affinity", "reduction.soft_nms_sigma"))
