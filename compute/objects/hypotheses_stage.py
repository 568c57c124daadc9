"""`hypotheses`: what each block's tracks and CAMs say stands where."""

from collections.abc import Iterator
from functools import partial

from panorai_graph.compute.objects.borders import near_core
from panorai_graph.compute.objects.evidence import Evidence
from panorai_graph.compute.objects.hypothesis import Hypothesis
from panorai_graph.compute.objects.judging import hypothesise
from panorai_graph.compute.objects.loading import Case, StoredEvidence, cases_of
from panorai_graph.compute.objects.recognition import recognise, unverified
from panorai_graph.compute.stage import Job, Result, Stage, Unit
from panorai_graph.settings import Settings
from panorai_graph.store.snapshot import Snapshot


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    def prepare(case: Case) -> Job:
        return partial(_hypotheses, case.fetch(), settings)

    for case in cases_of(snapshot, settings):
        yield Unit(case.scene.name, case.reads, case.inputs, partial(prepare, case))


def _hypotheses(stored: StoredEvidence, settings: Settings) -> Result:
    names, found = stored.names, find_hypotheses(stored, stored.load(), settings)
    return Result(names.tables(near_core(found, names.points, stored.scene)))


def find_hypotheses(stored: StoredEvidence, evidence: Evidence, settings: Settings) -> list[Hypothesis]:
    """For the concepts that crops verify, what the CAMs alone find is no more than a proposal."""
    found = hypothesise(evidence, settings.hypotheses)
    for hypothesis in found:
        if hypothesis.concept in stored.lessons and hypothesis.score < settings.hypotheses.taught_score:
            hypothesis.reasons.append("unsure")
    # A probe fires faintly on many a scrap that no second view bears out.
    found = [h for h in found if "unsure" not in h.reasons or h.reasons == ["unsure"]]
    if stored.looks is None:
        return found
    recognised = recognise(evidence, stored.samples, stored.looks.heeded(settings.verification), settings)
    return recognised + unverified(found, recognised, stored.looks.concepts)


HYPOTHESES = Stage("hypotheses", 2, ("surfaces", "cams", "lessons", "verification"), _plan, borrows=("verification",))
