"""The application, and the arguments that commands share."""

from pathlib import Path
from typing import Annotated

import typer

import panorai_graph
from panorai_graph.cli.output import Format
from panorai_graph.errors import InputError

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


def numbers(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.replace(",", " ").split()]
    except ValueError as error:
        raise InputError(f"{text!r} is not a list of numbers. Write them with commas between, as in 120,80.") from error
