"""The application, and the arguments that commands share."""

from pathlib import Path
from typing import Annotated

import typer

import panorai_graph
from panorai_graph.cli.output import Format

app = typer.Typer(
    help=panorai_graph.__doc__,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

SitePath = Annotated[Path, typer.Argument(metavar="SITE", help="The site's folder.")]
At = Annotated[int | None, typer.Option(metavar="VERSION", help="Read the site as it was after this commit.")]
As = Annotated[Format, typer.Option("--format", help="How to print rows.")]


def opened(path: Path, at: int | None) -> panorai_graph.Site:
    site = panorai_graph.open(path)
    return site if at is None else site.at(at)
