"""The command that draws a splat."""

from pathlib import Path
from typing import Annotated

import pyarrow as pa
import typer

from panorai_graph.cli.options import As, At, SitePath, app, numbers, opened
from panorai_graph.cli.output import Format, show


@app.command()
def render(
    site: SitePath,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .png or .jpg.")],
    view: Annotated[str | None, typer.Option(metavar="NAME", help="Take this view's pose and camera.")] = None,
    pose: Annotated[str | None, typer.Option(metavar="X,Y,Z,QW,QX,QY,QZ", help="As in the table views.")] = None,
    camera: Annotated[
        str | None, typer.Option(metavar="SPEC", help="equirectangular, fisheye:200, pinhole:70, or a calibration.")
    ] = None,
    target: Annotated[str | None, typer.Option("--object", metavar="ID", help="Aim at this object.")] = None,
    alone: Annotated[bool, typer.Option("--alone", help="Draw only that object.")] = False,
    width: Annotated[int | None, typer.Option(metavar="PIXELS", help="Default: as it was trained, or 1024.")] = None,
    splat: Annotated[str | None, typer.Option(metavar="ID", help="Default: that of the view's survey.")] = None,
    at: At = None,
    form: As = Format.table,
) -> None:
    """Draw a splat through any camera from any pose."""
    picture = opened(site, at).render(
        view, pose=numbers(pose), camera=camera, object=target, alone=alone, width=width, splat=splat, out=out
    )
    show(pa.table({"file": [str(out)], "width": [picture.alpha.shape[1]], "height": [picture.alpha.shape[0]]}), form)
