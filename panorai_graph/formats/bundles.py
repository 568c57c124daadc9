"""A user's .npz. Unlike `numpy.load`, this believes no header until the file bears it out."""

import lzma
import math
import sys
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from panorai_graph.errors import InputError
from panorai_graph.geometry.types import Array

MOST_BYTES = 4 << 30
# zipfile raises a RuntimeError for a password, and one of its kind for a method that it lacks.
OF_ZIP = OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError
OF_HEADER = ValueError, TypeError, OverflowError, SyntaxError, TokenError  # numpy parses it as Python


def read_bundle(path: Path, *keys: str) -> list[Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MOST_BYTES:
                raise InputError(f"{path} unpacks to more than {MOST_BYTES >> 30} GiB. Scale it down.")
            entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
            if missing := [key for key in keys if key not in entries]:
                raise InputError(f"{path} lacks {', '.join(missing)}. It must hold {', '.join(keys)}.")
            return [_array(archive, entries[key]) for key in keys]
    except (*OF_ZIP, *OF_HEADER, MemoryError) as error:
        raise InputError(
            f"{path} cannot be read: {str(error)[:300]}. Save plain arrays, not objects, with numpy.savez."
        ) from error


def _array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Array:
    with archive.open(entry) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, kind = read_header(file)
        if not kind.hasobject and math.prod(shape) * max(kind.itemsize, 1) > entry.file_size:
            raise ValueError(f"{entry.filename} is too short for its shape, {shape}")
        file.seek(0)
        values: Array = npy.read_array(file, allow_pickle=False)
    if kind.kind == "U":
        codes = np.frombuffer(values.tobytes(), f"{kind.byteorder}u4")
        if ((codes > sys.maxunicode) | (codes >> 11 == 0xD800 >> 11)).any():
            raise ValueError(f"{entry.filename} is not Unicode text")
    return values
