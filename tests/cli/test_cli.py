import csv
import io
import json
import subprocess
import sys

import pytest
from helpers import cli
from typer.testing import CliRunner

import panorai_graph
from panorai_graph.cli import app


def test_models_are_listed_with_their_licences_and_a_missing_one_is_named(site):
    rows = json.loads(cli("models", "--format=json").stdout)
    assert {row["licence"] for row in rows} == {"Apache-2.0"}
    assert len(rows) == 4
    site.ingest(settings={"cams.model": str(site.path / "nowhere")})
    assert panorai_graph.models(site.path)["downloaded"][0].as_py() is False
    with pytest.raises(panorai_graph.StageError, match="nowhere"):
        panorai_graph.models(site.path, download=True)


def test_map_prints_json_alone_on_stdout(supplied, tmp_path):
    done = cli("map", tmp_path / "s.site", *(f"--{key}={value}" for key, value in supplied.items()), "--format=json")
    assert json.loads(done.stdout) == panorai_graph.open(tmp_path / "s.site").objects().to_pylist()
    assert "hypotheses" in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        ["objects"],
        ["views", "tank"],
        ["status"],
        ["history"],
        ["diff", "1"],
        ["lineage", "tank-1"],
        ["run"],
        ["settings"],
        ["explain", "tank-1"],
        ["near", "tank-1"],
        ["covisible", "view0001"],
    ],
)
def test_formats_hold_the_same_rows(mapped, command):
    table, as_json, as_csv = (
        CliRunner().invoke(app, [command[0], str(mapped.path), *command[1:], "--format", form]).stdout
        for form in ("table", "json", "csv")
    )
    assert len(table.splitlines()) - 1 == len(json.loads(as_json)) == len(list(csv.DictReader(io.StringIO(as_csv)))) > 0


def test_text_stays_text_in_spreadsheets_and_terminals(mapped):
    query = "select '=1+1' as a, -2 as b, '[red]' || chr(27) as c, 'nan'::double as d, sum(1) as e"
    assert cli("sql", mapped.path, query, "--format", "csv").stdout.splitlines()[1].startswith("'=1+1,-2,")
    assert "[red]\\x1b" in cli("sql", mapped.path, query).stdout
    assert json.loads(cli("sql", mapped.path, query, "--format", "json").stdout) == [
        {"a": "=1+1", "b": -2, "c": "[red]\x1b", "d": None, "e": 1}
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["sql", "{site}", "select nothing from objects"], "nothing"),
        (["objects", "{site}", "--at", "99"], "no version 99"),
        (["objects", "{new}"], "not a site"),
        (["run", "{site}", "--set", "min_score=1"], "hypotheses.min_score"),
        (["map", "{site}", "--survey", "b", "--set", "nonsense=1"], "not a setting"),
        (["map", "{new}", "no-such-folder"], "no-such-folder does not exist"),
        (["demo", "{site}"], "real survey"),
    ],
)
def test_a_mistake_is_one_message_and_changes_nothing(mapped, tmp_path, command, message):
    version = mapped.version
    done = cli(*(word.format(site=mapped.path, new=tmp_path / "new.site") for word in command))
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert mapped.version == version
    assert not (tmp_path / "new.site").exists()


def test_verify_exits_1_on_damage(mapped):
    assert cli("verify", mapped.path).returncode == 0
    next(mapped.path.glob("blobs/*/*")).unlink()
    assert cli("verify", mapped.path).returncode == 1


def test_queries_load_nothing_heavy_and_ignore_a_users_own_modules(mapped, tmp_path):
    (tmp_path / "queries.py").write_text("raise SystemExit('shadowed')")
    heavy = {"torch", "cv2", "scipy", "pycolmap", "numba", "transformers", "networkx", "pydantic", "PIL", "jinja2"}
    script = (
        "import sys, panorai_graph.cli; site = panorai_graph.open(sys.argv[1]); "
        f"site.objects(); site.export('csv', 'register.csv'); print({heavy} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, mapped.path], cwd=tmp_path, text=True) == "set()\n"
