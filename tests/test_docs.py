import re
import runpy
from pathlib import Path

import pytest
import typer

from panorai_graph import Site
from panorai_graph.cli import app

DOCS = Path(__file__).parents[1] / "docs"


def test_generated_pages_are_current():
    for name, page in runpy.run_path(str(DOCS / "generate.py"))["PAGES"].items():
        assert (DOCS / name).read_text(encoding="utf-8") == page(), "run `make docs`"


def test_every_command_option_and_method_is_documented():
    text = (DOCS / "commands.md").read_text(encoding="utf-8")
    commands = typer.main.get_command(app).commands
    options = {option for command in commands.values() for p in command.params for option in p.opts if "--" in option}
    names = [*(f"`{name} " for name in commands), *options, *(f"`site.{name}" for name in vars(Site) if name[0] != "_")]
    assert [name for name in names if name not in text] == []


@pytest.mark.parametrize("query", re.findall(r"```sql\n(.*?)```", (DOCS / "queries.md").read_text("utf-8"), re.DOTALL))
def test_example_queries_find_something(mapped, query):
    assert len(mapped.sql(query))
