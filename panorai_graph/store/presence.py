"""Who is using a site. Each snapshot and staging holds a shared lock on its folder, which ends with its process."""

import gc
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Presence:
    """It lasts until `leave`, or for as long as something refers to it."""

    def __init__(self, root: Path, *, alone: bool = False) -> None:
        self.held = False  # where folders cannot be locked, nobody is ever known to be alone
        self._close = None
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                handle = os.open(root, os.O_RDONLY)
                self._close = weakref.finalize(self, os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
                self.held = True

    def leave(self) -> None:
        if self._close:
            self._close()


@contextmanager
def present(root: Path, *, alone: bool = False) -> Iterator[bool]:
    """With `alone`, whether nobody else is there. Newcomers then wait, so do next to nothing inside."""
    if alone:
        gc.collect()  # this process's own finished snapshots
    presence = Presence(root, alone=alone)
    try:
        yield presence.held
    finally:
        presence.leave()
