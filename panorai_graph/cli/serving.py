"""The command that shows a site in a browser."""

from typing import Annotated

import typer

from panorai_graph.cli.options import At, SitePath, app, opened


@app.command()
def serve(
    site: SitePath,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs --token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="NUMBER", help="0 picks a free one.")] = 8360,
    token: Annotated[
        str | None, typer.Option(metavar="SECRET", envvar="PANORAI_GRAPH_TOKEN", help="What a visitor must enter.")
    ] = None,
    in_3d: Annotated[bool, typer.Option("--3d", help="Walk through the splat, stations and boxes instead.")] = False,
    at: At = None,
) -> None:
    """Show the plan, the register and the photos in a browser, to review objects and teach concepts."""
    opened(site, at).serve(host=host, port=port, token=token, in_3d=in_3d)
