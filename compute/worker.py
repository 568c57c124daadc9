"""What runs on a dask worker. It imports little, as `inspect` holds up the worker's event loop."""

import logging
import pickle
import sys
import threading
import traceback
from contextlib import nullcontext
from contextvars import ContextVar
from importlib.metadata import version
from pathlib import Path

from distributed import Worker, get_worker

from panorai_graph.errors import PanoraiError

# Read once, so that a worker that outlives an upgrade still tells what it has loaded. Closures travel as bytecode.
RELEASE = f"panorai-graph {version('panorai-graph')} on Python {sys.version_info.major}.{sys.version_info.minor}"
WHOLE = "panorai-whole"  # begins the key of a task that uses every core

_loading, _cores = threading.Lock(), threading.Lock()
_task: ContextVar[tuple[Worker, str, str] | None] = ContextVar("task", default=None)  # with its key and topic


class Abandoned(BaseException):
    """Nobody waits for this unit any more. Like Ctrl-C, it passes a job's `except Exception`."""


def inspect(marker: str, dask_worker: Worker) -> tuple[str, bool, bool]:
    """Its release, whether it sees that path, and whether it still works on a whole unit of a run that has ended."""
    ending = any(str(task.key).startswith(WHOLE) and task.state == "cancelled" for task in dask_worker.state.executing)
    return RELEASE, Path(marker).exists(), ending


def work(parcel: bytes, name: str, topic: str) -> bytes:
    """The job's result or our own error, pickled. dask would shorten an error, or change its type."""
    package = logging.getLogger("panorai_graph")
    with _loading:  # this imports the stage's libraries, and some cannot be imported by two threads at once
        package.setLevel(logging.INFO)
        package.addHandler(_RELAY)
        job = pickle.loads(parcel)
    token = _task.set((get_worker(), name, topic))
    try:
        with _cores if name.startswith(WHOLE) else nullcontext():  # other runs may share the worker
            return pickle.dumps(job(), pickle.HIGHEST_PROTOCOL)
    except PanoraiError as error:
        plain = type(error)(str(error))
        plain.add_note(f"On {get_worker().address}:\n{traceback.format_exc()}")
        return pickle.dumps(plain)
    except Abandoned:
        return b""
    finally:
        _task.reset(token)


class _Relay(logging.Handler):
    """Sends a job's notices to its run.

    dask cannot stop a thread. A training gives notice after each checkpoint, so that is where an abandoned one ends.
    """

    def emit(self, record: logging.LogRecord) -> None:
        if task := _task.get():
            worker, key, topic = task
            if getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled":
                raise Abandoned
            worker.log_event(topic, [record.name, record.levelno, record.getMessage()])


_RELAY = _Relay()
