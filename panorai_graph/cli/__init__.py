"""The command line: a thin call to `Site` for each command."""

import io
import logging
import sys

# They add their commands to `app`.
from panorai_graph.cli import building, placing, reading, reviewing, rounds, serving, splats, surveys  # noqa: F401
from panorai_graph.cli.options import app
from panorai_graph.cli.output import Notices, say
from panorai_graph.errors import PanoraiError


def main() -> None:
    logging.getLogger("panorai_graph").addHandler(Notices())
    logging.getLogger("panorai_graph").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    try:
        app(prog_name="panorai-graph")
    except (PanoraiError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(2)
