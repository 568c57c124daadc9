"""Point clouds as PLY."""

from itertools import takewhile
from pathlib import Path
from typing import Literal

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


def write_cloud(path: Path, points: Floats, colours: Array, comment: str) -> None:
    """Coordinates are doubles, as a plant's grid may be in the millions."""
    columns = dict.fromkeys("xyz", "double") | dict.fromkeys(["red", "green", "blue"], "uchar")
    rows = np.rec.fromarrays([*points.T, *colours.T], [(name, f"<{TYPES[kind]}") for name, kind in columns.items()])
    header = ["ply", "format binary_little_endian 1.0", f"comment {comment}", f"element vertex {len(rows)}"]
    header += [*(f"property {kind} {name}" for name, kind in columns.items()), "end_header", ""]
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        rows.tofile(file)


def read_points(path: Path) -> Floats:
    """The vertices (N, 3), in the file's order. They must be its first element."""
    try:
        with path.open("rb") as file:
            header = takewhile(lambda line: line.strip() != b"end_header", iter(lambda: file.readline(1000), b""))
            lines = [words for line in header if (words := line.decode().split()) and words[0] != "comment"]
            form, (_, element, count) = lines[1][1], lines[2]
            listed = takewhile(lambda words: words[0] == "property", lines[3:])
            kinds = np.dtype(
                [(name, np.dtype(TYPES.get(kind, kind)).newbyteorder(ORDERS[form])) for _, kind, name in listed]
            )
            rows = (
                np.loadtxt(file, kinds, ndmin=1) if form == "ascii" else np.frombuffer(file.read(), kinds, int(count))
            )
        if element != "vertex" or len(rows) != int(count):
            raise ValueError(f"it holds {len(rows)} rows, and announces {count} of {element}")
        return np.column_stack([rows[axis] for axis in "xyz"])
    except (OSError, ValueError, IndexError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a PLY cloud of vertices with x, y and z: {error}.") from error
