import pytest
from helpers import computed, value

from panorai_graph import InputError, StageError
from panorai_graph.compute.runner import run_stage
from panorai_graph.compute.stage import Result, Stage, Unit, ready, table_of
from panorai_graph.settings import Settings
from panorai_graph.store.store import Store


class Doubler:
    """A small real stage: a `features` row with twice each survey's number."""

    def __init__(self, store):
        self.store, self.during = store, lambda name: None

    def set(self, **numbers):
        with self.store.commit("test") as commit:
            commit.put("surveys", [{"name": name, "number": n} for name, n in numbers.items() if n])
            commit.delete("surveys", [name for name, n in numbers.items() if not n])

    def plan(self, snapshot, settings):
        for name, number in snapshot.mapping("SELECT name, number FROM surveys ORDER BY name").items():
            yield Unit(name, number, [], ready(self.job, name, number))

    def job(self, name, number):
        self.during(name)
        return Result({"features": table_of("features", [{"view": name, "keypoints": 2 * number}])})

    def run(self, parallel=False):
        stage = Stage("features", 1, (), self.plan, parallel)
        return len(run_stage(self.store, self.store.snapshot(), stage, Settings(), lambda *_: None).stale)

    def results(self):
        return sorted(self.store.snapshot().column("SELECT view || keypoints FROM stored.features"))


@pytest.fixture
def doubler(site):
    stage = Doubler(Store(site.path))
    stage.set(a=1, b=2, c=3)
    return stage


@pytest.mark.parametrize("parallel", [False, True])
def test_only_stale_units_are_computed_and_vanished_ones_are_dropped(doubler, parallel):
    assert [doubler.run(parallel), doubler.run(parallel)] == [3, 0]
    doubler.set(a=None, b=4)
    assert doubler.run(parallel) == 1
    assert doubler.results() == ["b8", "c6"]


@pytest.mark.parametrize(("fault", "seen"), [(KeyboardInterrupt, KeyboardInterrupt), (ValueError, StageError)])
def test_a_stopped_run_keeps_its_finished_units(doubler, fault, seen):
    def stop(name):
        if name == "c":
            raise fault

    doubler.during = stop
    with pytest.raises(seen):
        doubler.run()
    assert doubler.results() == ["a2", "b4"]
    doubler.during = lambda name: None
    assert doubler.run() == 1


def test_a_result_whose_input_changed_meanwhile_is_never_committed(doubler):
    doubler.during = lambda name: name == "c" and doubler.set(a=5)
    assert [doubler.run(), doubler.run()] == [3, 1]
    assert doubler.store.snapshot().column("SELECT keypoints FROM history.features WHERE view = 'a'") == [10]


def test_two_runs_at_once_commit_each_unit_once(doubler):
    doubler.during = lambda name: name == "c" and Doubler(doubler.store).run()
    doubler.run()
    assert len(doubler.store.snapshot().rows("FROM history.features")) == 3


def test_an_ingest_during_a_run_is_taken_up(site, supplied, tmp_path):
    (tmp_path / "c.toml").write_text("[drum]\nproxies = { drum = 1 }")
    site.ingest(**supplied)
    site.run(progress=lambda stage, *_: stage == "anchors" and site.ingest(concepts=tmp_path / "c.toml"))
    assert value(site, "select distinct concept from history.sightings") == "drum"
    assert computed(site.run()) == {}


def test_a_second_run_computes_nothing_and_makes_no_version(mapped):
    version = mapped.version
    assert computed(mapped.run()) == {}
    assert mapped.version == version
    assert set(mapped.status()["stale"].to_pylist()) == {0}


def test_settings_are_remembered_and_rerun_only_what_uses_them(mapped):
    version, change = mapped.version, {"hypotheses.min_score": "0.4"}
    assert computed(mapped.run(settings=change, dry_run=True)) == {"hypotheses": 1, "anchors": 1}
    assert mapped.version == version
    assert "triangulate" not in computed(mapped.run(settings=change))
    assert computed(mapped.run()) == {}
    assert (
        value(mapped, "select parameters->>'hypotheses.min_score' from stage_runs where stage = 'hypotheses'") == "0.4"
    )


@pytest.mark.parametrize(
    ("stages", "settings", "message"),
    [
        ([], {"hypotheses.min_scor": 1}, "Did you mean 'hypotheses.min_score'"),
        ([], {"features.keypoints": "many"}, "features.keypoints cannot be 'many'"),
        (["regster"], {"features.keypoints": 5}, "Did you mean 'register'"),
    ],
)
def test_a_mistaken_run_changes_nothing(mapped, stages, settings, message):
    version = mapped.version
    with pytest.raises(InputError, match=message):
        mapped.run(stages, settings=settings)
    assert mapped.version == version
