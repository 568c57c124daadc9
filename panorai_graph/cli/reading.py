"""Commands that only read a site."""

from pathlib import Path
from typing import Annotated

import pyarrow as pa
import typer

import panorai_graph
from panorai_graph.cli.options import As, At, SitePath, app, opened
from panorai_graph.cli.output import Format, say, show

Object = Annotated[str, typer.Argument(metavar="OBJECT")]
OBJECT_COLUMNS = [
    "id",
    "concept",
    "tag",
    "state",
    "review",
    "mode",
    "score",
    "x",
    "y",
    "z",
    "view_count",
    "removed_in",
    "reasons",
]


@app.command()
def objects(
    site: SitePath,
    concept: Annotated[str | None, typer.Option(help="Only this concept.")] = None,
    state: Annotated[str | None, typer.Option(help="confirmed, ambiguous, proposed or rejected.")] = None,
    at: At = None,
    form: As = Format.table,
) -> None:
    """List the asset register, confirmed objects first."""
    show(opened(site, at).objects(concept, state), form, OBJECT_COLUMNS)


@app.command()
def views(
    site: SitePath,
    target: Annotated[str, typer.Argument(metavar="OBJECT|CONCEPT")],
    every: Annotated[bool, typer.Option("--all", help="Also the views that do not confirm it.")] = False,
    at: At = None,
    form: As = Format.table,
) -> None:
    """List the views that confirm an object, best first."""
    show(opened(site, at).views(target, every=every), form)


@app.command()
def explain(
    site: SitePath,
    name: Object,
    picture: Annotated[Path | None, typer.Option(metavar="FILE", help="Write crops and the anchor audit here.")] = None,
    at: At = None,
    form: As = Format.table,
) -> None:
    """Say why an object has its state, what each view says of it, and where it came from."""
    show(opened(site, at).explain(name, picture=picture), form)


@app.command()
def near(
    site: SitePath,
    name: Object,
    within: Annotated[float | None, typer.Option(help="Largest distance, in site units.")] = None,
    limit: Annotated[int, typer.Option(help="Most objects.")] = 10,
    at: At = None,
    form: As = Format.table,
) -> None:
    """List the objects nearest to an object."""
    show(opened(site, at).near(name, within=within, limit=limit), form)


@app.command()
def covisible(site: SitePath, view: str, at: At = None, form: As = Format.table) -> None:
    """List the views that share tracks with a view."""
    show(opened(site, at).covisible(view), form)


@app.command()
def export(
    site: SitePath,
    what: Annotated[str, typer.Argument(metavar="WHAT")],
    out: Annotated[Path, typer.Option(metavar="PATH", help="A file, or a new folder.")],
    view: Annotated[str | None, typer.Option(metavar="NAME", help="Whose depth, or whose survey.")] = None,
    source: Annotated[str | None, typer.Option(help="One source's own depth, such as damo.")] = None,
    crs: Annotated[str | None, typer.Option(metavar="EPSG:N", help="For geojson: the site's map grid.")] = None,
    splat: Annotated[str | None, typer.Option(metavar="ID", help="For splat: which one.")] = None,
    target: Annotated[str | None, typer.Option("--object", metavar="ID", help="For splat: only this object.")] = None,
    at: At = None,
    form: As = Format.table,
) -> None:
    """Write report, csv, xlsx, geojson, graphml, parquet, crops, depth, cloud, splat, taught, colmap or nerfstudio."""
    show(opened(site, at).export(what, out, view=view, source=source, crs=crs, splat=splat, object=target), form)


@app.command()
def sql(site: SitePath, query: str, at: At = None, form: As = Format.table) -> None:
    """Run one read-only SQL statement."""
    show(opened(site, at).sql(query), form)


@app.command()
def status(site: SitePath, at: At = None, form: As = Format.table) -> None:
    """Show what the site holds, and what is stale in each stage."""
    reader = opened(site, at)
    views = reader.sql("SELECT count(*) AS n, count(*) FILTER (status = 'ok') AS ok FROM views").to_pylist()[0]
    confirmed = reader.objects(state="confirmed")["removed_in"].null_count
    say(f"Version {reader.version}: {views['n']} views, {views['ok']} of them usable; {confirmed} confirmed objects.")
    show(reader.status(), form)


@app.command()
def settings(site: SitePath, at: At = None, form: As = Format.table) -> None:
    """List the site's settings; `run --set` changes them."""
    values = opened(site, at).settings()
    show(pa.table({"key": list(values), "value": [str(value) for value in values.values()]}), form)


@app.command()
def models(
    site: Annotated[Path | None, typer.Argument(metavar="[SITE]", help="Default: the models of a new site.")] = None,
    download: Annotated[bool, typer.Option("--download", help="Fetch them, for work without a network.")] = False,
    form: As = Format.table,
) -> None:
    """List the pretrained models, with their sizes and licences."""
    show(panorai_graph.models(site, download=download), form)


@app.command()
def history(
    site: SitePath,
    node: Annotated[str | None, typer.Argument(metavar="[OBJECT]")] = None,
    at: At = None,
    form: As = Format.table,
) -> None:
    """List the commits, or an object's lifecycle events."""
    show(opened(site, at).history(node), form)


@app.command()
def diff(
    site: SitePath,
    before: int,
    after: Annotated[int | None, typer.Argument(help="Default: the newest.")] = None,
    kind: Annotated[list[str] | None, typer.Option(help="Only this kind of node; may be repeated.")] = None,
    form: As = Format.table,
) -> None:
    """List the nodes that differ between two versions."""
    show(opened(site, None).diff(before, after, kinds=kind), form, ["node", "kind", "change", "fields"])


@app.command()
def lineage(site: SitePath, node: str, at: At = None, form: As = Format.table) -> None:
    """Trace a node back to its stage runs, models and photos."""
    show(opened(site, at).lineage(node), form, ["depth", "kind", "node", "via"])
