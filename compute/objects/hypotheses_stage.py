"""`hypotheses`: what each scene's tracks and CAMs say stands where."""

from collections.abc import Iterator
from functools import partial

from panorai_graph.compute.objects.judging import hypothesise
from panorai_graph.compute.objects.loading import Case, StoredEvidence, cases_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit
from panorai_graph.settings import Hypotheses, Settings
from panorai_graph.store.snapshot import Snapshot


def _plan(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    def prepare(case: Case) -> Job:
        return partial(_hypotheses, case.fetch(), settings.hypotheses)

    for case in cases_of(snapshot):
        yield Unit(case.scene.name, case.reads, case.inputs, partial(prepare, case))


def _hypotheses(stored: StoredEvidence, options: Hypotheses) -> Result:
    return Result(stored.names.tables(hypothesise(stored.load(), options)))


HYPOTHESES = Stage("hypotheses", 2, ("surfaces", "cams"), _plan)
