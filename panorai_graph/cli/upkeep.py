"""Commands that look after a site's files."""

from typing import Annotated

import typer

import panorai_graph
from panorai_graph.cli.options import As, SitePath, app
from panorai_graph.cli.output import Format, say, show


@app.command()
def verify(
    site: SitePath,
    repair: Annotated[bool, typer.Option("--repair", help="Drop damaged results, for `run` to compute again.")] = False,
    form: As = Format.table,
) -> None:
    """Check every file against its hash. Exit status 1 means damage."""
    problems = panorai_graph.open(site).verify(repair=repair)
    kinds = problems["kind"].to_pylist()
    if kinds or form is not Format.table:
        show(problems, form)
    if set(kinds) == {"history"}:
        say(f"The newest version is sound. Damaged files of earlier ones: {len(kinds)}.")
    else:
        say(f"Damaged files: {len(kinds)}." if kinds else "The site is sound.")
    raise typer.Exit(1 if kinds else 0)


@app.command()
def compact(
    site: SitePath,
    drop_before: Annotated[
        int | None, typer.Option(metavar="VERSION", help="Give up all earlier versions, for good.")
    ] = None,
    form: As = Format.table,
) -> None:
    """Merge table files and remove what nothing needs. History stays, unless --drop-before is given."""
    show(panorai_graph.open(site).compact(drop_before=drop_before), form)
