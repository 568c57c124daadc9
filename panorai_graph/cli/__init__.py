"""The command line: a thin call to `Site` for each command."""

import io
import logging
import signal
import sys

# They add their commands to `app`.
from panorai_graph.cli import building, placing, reading, reviewing, rounds, serving, splats, surveys, upkeep  # noqa: F401
from panorai_graph.cli.options import app
from panorai_graph.cli.output import Notices, say
from panorai_graph.errors import PanoraiError


def main() -> None:
    logging.getLogger("panorai_graph").addHandler(Notices())
    logging.getLogger("panorai_graph").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        app(prog_name="panorai-graph")
    except BaseException as error:
        # DuckDB, numba and imports each turn Ctrl-C into an error of their own. For `serve` it is the normal end.
        if interrupted and not (isinstance(error, SystemExit) and not error.code):
            say("Interrupted. All that was committed is kept; repeat the command to finish.")
            sys.exit(130)
        if not isinstance(error, PanoraiError | OSError):
            raise
        say(f"Error: {error}")
        sys.exit(2)
