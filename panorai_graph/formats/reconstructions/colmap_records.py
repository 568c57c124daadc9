"""The fields of COLMAP's files, which come in the same order as text and as binary.

They are not read through pycolmap, which trusts a damaged file's counts and makes an object of each observation.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.checks import reading
from panorai_graph.formats.text import read_text
from panorai_graph.geometry.types import Array

MOST_MB = {".bin": 4096, ".txt": 1024}
POINT = np.dtype([("pixel", "<f8", 2), ("track", "<i8")])  # the track is -1 where there is none


class Binary:
    def __init__(self, path: Path) -> None:
        self.data, self.at = path.read_bytes(), 0

    def __iter__(self) -> Iterator[None]:
        """Steps from record to record."""
        for _ in range(self.take("Q")[0]):
            yield
        if self.at != len(self.data):
            raise ValueError("it goes on after its last record")

    def take(self, codes: str) -> list[Any]:
        """The next fields, by the codes of `struct`."""
        return list(struct.unpack(f"<{codes}", self._bytes(struct.calcsize(f"<{codes}"))))

    def choice(self, names: list[str], first: int = 0) -> str:
        (number,) = self.take("i")
        return names[number - first] if 0 <= number - first < len(names) else str(number)

    def name(self) -> str:
        return self._bytes(self.data.find(b"\0", self.at) + 1 - self.at)[:-1].decode()

    def points(self) -> Array:
        return np.frombuffer(self._bytes(self.take("Q")[0] * POINT.itemsize), POINT)

    def _bytes(self, count: int) -> bytes:
        if not 0 <= count <= len(self.data) - self.at:
            raise ValueError("it is cut short")
        self.at += count
        return self.data[self.at - count : self.at]


class Text:
    def __init__(self, path: Path) -> None:
        text = read_text(path)
        self.stated = re.search(r"^# Number of \w+: (\d+)", text[:2000], re.MULTILINE)
        self.lines, self.rest = iter(text.split("\n")), ""

    def __iter__(self) -> Iterator[None]:
        count = 0
        for line in self.lines:
            self.rest = line.strip()
            if self.rest and not self.rest.startswith("#"):
                count += 1
                yield
                if self.rest:
                    raise ValueError(f"record {count} has too many fields")
        if self.stated and count < int(self.stated[1]):
            raise InputError(
                f"It has {count} records after {self.stated[0]!r}, so it may be cut short. "
                "Export it again or, if you removed some, remove that line too."
            )

    def take(self, codes: str) -> list[Any]:
        words = self._words(len(codes))
        return [float(word) if code == "d" else int(word) for code, word in zip(codes, words, strict=True)]

    def choice(self, names: list[str], first: int = 0) -> str:
        return self._words(1)[0]

    def name(self) -> str:
        name, self.rest = self.rest, ""
        return name

    def points(self) -> Array:
        words = next(self.lines, "").split()
        if len(words) % 3:
            raise ValueError("an image is not followed by a line of points (X, Y, POINT3D_ID), or an empty one")
        points = np.empty(len(words) // 3, POINT)
        points["pixel"], points["track"] = np.array([words[::3], words[1::3]], float).T, np.array(words[2::3], np.int64)
        return points

    def _words(self, count: int) -> list[str]:
        words = self.rest.split(maxsplit=count)
        if len(words) < count:
            raise ValueError("a record has too few fields")
        self.rest = "".join(words[count:])
        return words[:count]


@contextmanager
def records(path: Path) -> Iterator[Binary | Text]:
    with reading(path, "part of a COLMAP model", MOST_MB[path.suffix]):
        yield Binary(path) if path.suffix == ".bin" else Text(path)
