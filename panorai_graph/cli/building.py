"""Commands that add to a site."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import pyarrow as pa
import typer

import panorai_graph
from panorai_graph.cli.options import As, At, SitePath, app, numbers, opened
from panorai_graph.cli.output import Format, progress_bars, say, show
from panorai_graph.cli.reading import OBJECT_COLUMNS
from panorai_graph.errors import InputError

Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; the site keeps it.")
]
DEMO_SURVEY = "demo"


def _ingest(
    context: typer.Context,
    site: SitePath,
    sources: Annotated[
        list[Path] | None, typer.Argument(metavar="[SOURCE...]", help="Photos, videos, E57 scans, or their folders.")
    ] = None,
    concepts: Annotated[str | None, typer.Option(metavar="FILE|NAME", help="TOML, industrial or indoor.")] = None,
    survey: Annotated[str | None, typer.Option(metavar="NAME", help="The visit. Default: the current one.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="PATH", help="COLMAP, OpenSfM, nerfstudio, Metashape.")] = None,
    poses: Annotated[Path | None, typer.Option(metavar="FILE", help="Table: name,x,y,z[,qw,qx,qy,qz]; NavVis.")] = None,
    tracks: Annotated[Path | None, typer.Option(metavar="FILE", help="Table: track,view,bx,by,bz.")] = None,
    cams: Annotated[Path | None, typer.Option(metavar="DIR", help="A .npz a view: scores, channels, support.")] = None,
    depth: Annotated[Path | None, typer.Option(metavar="DIR", help="A .npz, 16-bit PNG or float TIFF a view.")] = None,
    depth_divisor: Annotated[float | None, typer.Option(metavar="N", help="A metre's value: 1000 for mm.")] = None,
    z_depth: Annotated[bool, typer.Option("--z-depth", help="Depth is along the camera's axis, not radial.")] = False,
    points: Annotated[Path | None, typer.Option(metavar="DIR", help="A .ply or .npz a view, from UniK3D.")] = None,
    masks: Annotated[Path | None, typer.Option(metavar="DIR", help="An image a view; black is left out.")] = None,
    anchors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Table: view,label,left,top,right,bottom.")
    ] = None,
    taught: Annotated[Path | None, typer.Option(metavar="FILE", help="Concepts that another site exported.")] = None,
    assets: Annotated[Path | None, typer.Option(metavar="FILE", help="The plant's list: tag,type,x,y,z.")] = None,
    splat: Annotated[Path | None, typer.Option(metavar="FILE", help="Gaussians, as a standard 3DGS .ply.")] = None,
    camera: Annotated[
        str | None,
        typer.Option(
            metavar="SPEC", help="equirectangular, fisheye:200, dual-fisheye:200, pinhole:70, or a calibration file."
        ),
    ] = None,
    units: Annotated[str | None, typer.Option(metavar="UNIT", help="Of supplied poses: m, cm, mm or ft.")] = None,
    changes: Set = None,
    form: As = Format.table,
) -> None:
    settings = _settings(changes)
    with _started(site) as started:
        added = started.ingest(
            sources or [],
            concepts=concepts,
            survey=survey,
            model=model,
            poses=poses,
            tracks=tracks,
            cams=cams,
            depth=depth,
            depth_divisor=depth_divisor,
            z_depth=z_depth,
            points=points,
            masks=masks,
            anchors=anchors,
            taught=taught,
            assets=assets,
            splat=splat,
            camera=camera,
            units=units,
            settings=settings,
        )
    if context.info_name == "map":
        _map(started, form)
    else:
        show(added, form)


app.command("map", help="Ingest, run every stage and list the objects.")(_ingest)
app.command("ingest", help="Add photos and side data to a site, starting it if need be.")(_ingest)


@app.command()
def withdraw(
    site: SitePath,
    views: Annotated[list[str], typer.Argument(metavar="VIEW...", help="Views, or side-by-side frames.")],
    form: As = Format.table,
) -> None:
    """Take views out of a site, with all that was given for them. Earlier versions keep them."""
    show(panorai_graph.open(site).withdraw(views), form)
    say("`run` brings the objects up to date.")


@app.command()
def run(
    site: SitePath,
    stages: Annotated[
        list[str] | None, typer.Argument(metavar="[STAGE...]", help="Default: all that `map` runs.")
    ] = None,
    changes: Set = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the stale units and change nothing.")] = False,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Compute on this dask cluster.")] = None,
    form: As = Format.table,
) -> None:
    """Compute what is stale in these stages and in those they need."""
    with progress_bars() as progress:
        rows = panorai_graph.open(site).run(
            stages or [], settings=_settings(changes), dry_run=dry_run, scheduler=scheduler, progress=progress
        )
    show(rows, form)


@app.command()
def evaluate(
    site: SitePath,
    protocol: Annotated[str, typer.Option(help="fixed_geometry, rebuilt_registration or depth.")] = "fixed_geometry",
    reference: Annotated[Path | None, typer.Option(metavar="FILE", help="Table: concept,x,y,z, in metres.")] = None,
    at: At = None,
    form: As = Format.table,
) -> None:
    """Hold out each view in turn, and measure how well the others predict it; or measure depth."""
    with progress_bars() as progress:
        rows = opened(site, at).evaluate(protocol, reference=reference, progress=progress)
    show(rows, form)


@app.command()
def teach(
    site: SitePath,
    concept: str,
    view: Annotated[str | None, typer.Option(metavar="NAME", help="The view that the mark is in.")] = None,
    box: Annotated[str | None, typer.Option(metavar="LEFT,TOP,RIGHT,BOTTOM", help="In the photo's pixels.")] = None,
    point: Annotated[str | None, typer.Option(metavar="X,Y", help="In the photo's pixels.")] = None,
    crops: Annotated[Path | None, typer.Option(metavar="DIR", help="Pictures that each show one, tightly.")] = None,
    negative: Annotated[bool, typer.Option("--negative", help="These are not of the concept.")] = False,
    forget: Annotated[bool, typer.Option("--forget", help="Drop the concept's examples.")] = False,
    form: As = Format.table,
) -> None:
    """Show one example of a concept, and list all such objects."""
    marks = {"view": view, "box": numbers(box), "point": numbers(point), "crops": crops}
    with progress_bars() as progress:
        found = panorai_graph.open(site).teach(concept, **marks, negative=negative, forget=forget, progress=progress)  # type: ignore[arg-type]
    _list(found, form)


@app.command()
def train(
    what: Annotated[str, typer.Argument(metavar="depth")],
    site: SitePath,
    data: Annotated[
        str | None, typer.Option(metavar="site|plant|FOLDER", help="Default: as last time, or site.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="Batches to learn from.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the weights here.")] = None,
    changes: Set = None,
    form: As = Format.table,
) -> None:
    """Train the DAMO depth network. After an interrupt, the same command goes on from where it was."""
    settings = _settings(changes)
    with _started(site) as started:
        rows = started.train(what, data=data, steps=steps, out=out, settings=settings)
    show(rows, form)


@app.command()
def demo(site: Annotated[Path, typer.Argument(metavar="[SITE]")] = Path("demo.site"), form: As = Format.table) -> None:
    """Render a sample plant, teach it one object of each kind, and list all its objects."""
    from panorai_graph.geometry.cameras import Panorama
    from panorai_graph.synthetic import plant, render, survey

    with _started(site) as started, tempfile.TemporaryDirectory() as folder:
        if len(started.sql("FROM surveys WHERE name <> ?", DEMO_SURVEY)):
            raise InputError(f"{site} holds a real survey. Name a new folder for the demo.")
        hall, poses = plant.demo_walk()
        kinds = ", ".join(f"{hall.concepts.count(concept)} {concept}s" for concept in sorted(set(hall.concepts)))
        say(f"Rendering {len(poses)} panoramas of a hall with {kinds}.")
        camera, words = Panorama(2048, 1024), Path(folder, "concepts.toml")
        words.write_text("".join(f'[{kind}]\nphrases = ["{kind}"]\n' for kind in sorted(set(hall.concepts))))
        photos = survey.write_photos(Path(folder, "photos"), hall, poses, camera)
        started.ingest(photos, concepts=words, survey=DEMO_SURVEY, settings={"verification.enabled": False})
    with progress_bars() as progress:
        for kind in sorted(set(hall.concepts)):
            view, box = render.example_box(hall, poses, camera, hall.concepts.index(kind))
            say(f"Teaching {kind} from one box in {survey.view_name(view)}.jpg.")
            started.teach(kind, view=f"{survey.view_name(view)}.jpg", box=box, progress=progress)
    _map(started, form)
    say(f"Next: panorai-graph views {site} tank")


def _map(site: panorai_graph.Site, form: Format) -> None:
    with progress_bars() as progress:
        site.run(progress=progress)
    _list(site.objects(), form)


def _list(found: pa.Table, form: Format) -> None:
    states = found["state"].to_pylist()
    if form is Format.table:
        found = found.filter(pa.array([state != "proposed" for state in states], pa.bool_()))
    show(found, form, OBJECT_COLUMNS)
    counts = ", ".join(f"{states.count(state)} {state}" for state in ("confirmed", "ambiguous", "proposed"))
    say(f"{counts}. `objects` lists them all.")


@contextmanager
def _started(path: Path) -> Iterator[panorai_graph.Site]:
    """The site, new if need be. If its first ingest fails, no empty site is left behind."""
    new = not path.exists()
    site = panorai_graph.open(path, create=True)
    try:
        yield site
    finally:
        if new and site.version == 0:
            shutil.rmtree(site.path)


def _settings(changes: list[str] | None) -> dict[str, object]:
    pairs = [change.partition("=") for change in changes or []]
    for key, equals, _ in pairs:
        if not equals:
            raise InputError(f"--set {key} has no value. Write KEY=VALUE; `settings` lists the keys.")
    return {key.strip(): value.strip() for key, _, value in pairs}
