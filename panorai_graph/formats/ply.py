"""The vertices of a PLY file, and point clouds as such."""

from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.geometry.types import Array, Floats

TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
ORDERS: dict[str, Literal["<", ">", "="]] = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
LONGEST_HEADER = 1 << 20  # bytes


@dataclass(frozen=True)
class Header:
    """It describes the file's first element."""

    form: str
    element: str
    count: int
    kinds: np.dtype[np.void]
    comments: list[str]


def read_header(file: BinaryIO) -> Header:
    """Leaves the file at its first row. As `read_vertices` does, it gives the cause of a failure in a ValueError."""
    if file.readline(10).strip().lower().removeprefix(b"\xef\xbb\xbf") != b"ply":
        raise ValueError("it does not begin with 'ply'")
    lines, comments = [], []
    while (line := file.readline(LONGEST_HEADER)).strip() != b"end_header":
        if not line or file.tell() > LONGEST_HEADER:
            raise ValueError("its header does not end")
        words = [word.decode(errors="replace") for word in line.split()]
        if words[:1] in (["comment"], ["obj_info"]):
            comments.append(" ".join(words[1:]))
        elif words:
            lines.append(words)
    try:
        form, (_, element, count) = lines[0][1], lines[1]
        listed = takewhile(lambda words: words[0] == "property", lines[2:])
        kinds = np.dtype(
            [(name, np.dtype(TYPES.get(kind, kind)).newbyteorder(ORDERS[form])) for _, kind, name in listed]
        )
        return Header(form, element, int(count), kinds, comments)
    except (ValueError, IndexError, KeyError, TypeError, SyntaxError) as error:
        raise ValueError(f"its header does not list a format, an element and plain properties ({error})") from error


def read_vertices(file: BinaryIO, header: Header) -> Array:
    """Records (N,) with a field for each property."""
    if (
        header.element != "vertex"
        or not header.kinds.names
        or any(header.kinds[name].kind not in "iuf" for name in header.kinds.names)
    ):
        raise ValueError("its first element is not vertices of numbers")
    body = file.read()  # the file's size bounds the memory, whatever count it announces
    if header.form == "ascii":
        lines = [line for line in body.splitlines() if line.strip()][: header.count]
        rows = np.loadtxt(lines, header.kinds, ndmin=1) if lines else np.empty(0, header.kinds)
    else:
        rows = np.frombuffer(body, header.kinds, len(body) // header.kinds.itemsize)[: header.count]
    if len(rows) != header.count:
        raise ValueError(f"it holds {len(rows)} vertices, and announces {header.count}")
    return rows


def write_vertices(path: Path, columns: dict[str, tuple[str, Array]], comments: list[str]) -> None:
    """Binary, little endian. Each column has a type of `TYPES` and values (N,)."""
    kinds = [(name, f"<{TYPES[kind]}") for name, (kind, _) in columns.items()]
    rows = np.rec.fromarrays([values for _, values in columns.values()], kinds)
    header = ["ply", "format binary_little_endian 1.0"]
    header += [*(f"comment {' '.join(comment.split())}" for comment in comments), f"element vertex {len(rows)}"]
    header += [*(f"property {kind} {name}" for name, (kind, _) in columns.items()), "end_header", ""]
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        rows.tofile(file)


def write_cloud(path: Path, points: Floats, colours: Array, comment: str) -> None:
    """Coordinates are doubles, as a plant's grid may be in the millions."""
    columns = {axis: ("double", values) for axis, values in zip("xyz", points.T, strict=True)}
    columns |= {name: ("uchar", values) for name, values in zip(["red", "green", "blue"], colours.T, strict=True)}
    write_vertices(path, columns, [comment])


def read_cloud(path: Path) -> Floats:
    """The vertices (N, 3), in the file's order. They must be its first element."""
    try:
        with path.open("rb") as file:
            rows = read_vertices(file, read_header(file))
        return np.column_stack([rows[axis] for axis in "xyz"])
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is not a PLY cloud of vertices with x, y and z: {error}.") from error
