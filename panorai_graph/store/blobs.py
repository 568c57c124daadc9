"""Content-addressed files: photos and bundles of arrays. A blob's name is its SHA-256 and a suffix."""

import hashlib
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from panorai_graph.errors import SiteError
from panorai_graph.geometry.types import Array

NO_ROOM = "All that was committed is kept. If the disk is full, free some space and repeat the command."


@dataclass(frozen=True)
class Blob:
    name: str
    data: bytes

    @classmethod
    def of(cls, data: bytes, suffix: str) -> "Blob":
        return cls(hashlib.sha256(data).hexdigest() + suffix, data)

    @classmethod
    def of_arrays(cls, arrays: dict[str, Array], *, compress: bool = True) -> "Blob":
        buffer = io.BytesIO()
        (np.savez_compressed if compress else np.savez)(buffer, allow_pickle=False, **arrays)
        return cls.of(buffer.getvalue(), ".npz")


@dataclass(frozen=True)
class Blobs:
    """Read access to a site's blobs. It is all that a worker knows of the store."""

    folder: Path

    def place(self, name: str) -> Path:
        return self.folder / name[:2] / Path(name).name

    def path(self, name: str) -> Path:
        """A bundle checks itself as it is read. A photo does not, and a damaged one may well decode."""
        path = self.place(name)
        if not path.is_file():
            _check(path)
        elif path.suffix != ".npz":
            _check_once(path, path.stat().st_ctime_ns)
        return path

    def problem(self, name: str) -> str | None:
        return problem_of(self.place(name), Path(name).stem)

    def arrays(self, name: str, *keys: str) -> list[Array]:
        with opened_bundle(self.path(name)) as bundle:
            return [bundle[key] for key in keys]

    def label(self, name: str, key: str) -> str:
        """A bundle's entry as text, or "" if it has none."""
        with opened_bundle(self.path(name)) as bundle:
            return str(bundle.get(key, ""))

    def bundle(self, name: str) -> dict[str, Array]:
        with opened_bundle(self.path(name)) as bundle:
            return dict(bundle)


@contextmanager
def opened_bundle(path: Path) -> Iterator[Mapping[str, Array]]:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as bundle:
            yield bundle
    except Exception:  # damage shows as any of a dozen errors, and the hash tells it from a bug
        _check(path)
        raise


def problem_of(path: Path, sha256: str) -> str | None:
    """`missing`, `unreadable`, `altered` or None."""
    try:
        with path.open("rb") as file:
            return None if hashlib.file_digest(file, "sha256").hexdigest() == sha256 else "altered"
    except OSError as error:
        return "missing" if isinstance(error, FileNotFoundError) else "unreadable"


def damaged(path: Path, problem: str) -> SiteError:
    return SiteError(f"The site is damaged: {path} is {problem}. `verify` says what it held, and how to get that back.")


def _check(path: Path) -> None:
    if problem := problem_of(path, path.stem):
        raise damaged(path, problem)


@lru_cache(4096)
def _check_once(path: Path, _changed_ns: int) -> None:
    _check(path)


def write_durably(path: Path, data: bytes | memoryview) -> None:
    try:
        with path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        path.unlink(missing_ok=True)
        raise SiteError(f"{path} cannot be written: {error.strerror}. {NO_ROOM}") from error


def sync_folder(folder: Path) -> None:
    """Make a folder's new entries survive a power cut. Windows has no such call, and journals them itself."""
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
