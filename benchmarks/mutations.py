"""Seeded damage to a valid file: to its bytes, to its words, or to its structure where the wrapping would hide both."""

import io
import json
import re
import struct
import zipfile
from functools import cache

import numpy as np
import yaml

NUMBER = rb"-?\d+\.?\d*(?:e[-+]?\d+)?"
NUMBERS = ["0", "-1", "-0.0", "0.5", "2", "1e-320", "1e-30", "1e14", "1e39", "1e200", "1e308", "-1e308", "1e999"]
NUMBERS += ["nan", "NaN", ".nan", "inf", "-Infinity", str(2**31), str(2**32 + 1), str(2**63), "9" * 400, "9" * 5000]
WORDS = ["", "null", "true", "[]", "{}", '"', "'", "\0", "\r", "\n", "é", "٣", "\\ud800", "..", "/", "#", "x" * 70_000]
VALUES = [None, True, 0, -1, 1e308, 10**400, float("nan"), "", "x", "\ud800", "a\0b", [], {}, [[]], [None], {"": {}}]
FIELDS = [struct.pack("<q", n) for n in (-1, 0, 2**31, 2**40, 2**63 - 1)] + [b"\xff\xff\xff\x7f", bytes(4)]
FIELDS += [struct.pack(f"<{code}", x) for code in "fd" for x in (np.nan, np.inf, 3e38, 1e-40)]
NESTS = [(b"[", b"]"), (b'{"a":', b"}"), (b"<a>", b"</a>"), (b"{a=", b"}"), (b"(", b")")]
PAGE = 1020  # bytes of an E57 page before its checksum


def mutate(rng, data, suffix):
    if suffix in STRUCTURED and rng.random() < 0.6:
        return STRUCTURED[suffix](rng, data)
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        data = data and rng.choice(OF_BYTES + 3 * OF_WORDS if b"\0" not in data[:60] else OF_BYTES)(rng, data)
    return data


def _place(rng, data):
    """Often near the start, where the counts are."""
    return rng.randrange(min(len(data), rng.choice([200, len(data)])))


def _truncate(rng, data):
    return data[: _place(rng, data)]


def _flip(rng, data):
    at = _place(rng, data)
    return data[:at] + bytes([data[at] ^ rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])]) + data[at + 1 :]


def _overwrite(rng, data):
    at, field = _place(rng, data) // (step := rng.choice([1, 4])) * step, rng.choice(FIELDS)
    return data[:at] + field + data[at + len(field) :]


def _splice(rng, data):
    start, end = sorted(rng.randrange(len(data)) for _ in range(2))
    return data[:start] + data[start:end] * rng.choice([0, 2]) + data[end:]


def _replace(rng, data, pattern, new):
    start, end = rng.choice([found.span() for found in re.finditer(pattern, data)] or [(0, 0)])
    return data[:start] + new(data[start:end]) + data[end:]


def _number(rng, data):
    return _replace(rng, data, NUMBER, lambda _: rng.choice(NUMBERS).encode())


def _word(rng, data):
    return _replace(rng, data, rb"[\w.]+", lambda _: rng.choice(WORDS).encode())


def _swap(rng, data):
    return _replace(rng, data, rb"[\w.]+", lambda _: rng.choice(re.findall(rb"[\w.]+", data) or [b""]))


def _line(rng, data):
    return _replace(rng, data, rb".*\n", lambda line: line * rng.choice([0, 2]))


def _nest(rng, data):
    (left, right), depth = rng.choice(NESTS), rng.choice([1, 40, 3000])
    return _replace(rng, data, NUMBER, lambda number: left * depth + number + right * depth)


def _retyped(rng, tree):
    """One node is dropped, or becomes a value of another type or another node."""
    nodes, slots = [holder := [tree]], []
    for node in nodes:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        slots += [(node, key) for key in (keys if isinstance(node, dict) else keys[:2])]
        nodes += [node[key] for key in keys if isinstance(node[key], dict | list)]
    (node, key), (other, its) = rng.choice(slots), rng.choice(slots)
    if rng.random() < 0.2 and node is not holder:
        del node[key]
    else:
        node[key] = rng.choice([*VALUES, [node[key]], json.loads(json.dumps(other[its]))])
    return holder[0]


def _json(rng, data):
    return json.dumps(_retyped(rng, json.loads(data))).encode()


def _yaml(rng, data):
    return yaml.safe_dump(_retyped(rng, yaml.safe_load(data))).encode()


def _member(rng, data):
    """Under a sound checksum."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        chosen = rng.choice([name for name in old.namelist() if name.endswith(".npy") or "sheet" in name])
        for name in old.namelist():
            new.writestr(name, mutate(rng, old.read(name), name[-4:]) if name == chosen else old.read(name))
    return out.getvalue()


def _array(rng, data):
    values = np.load(io.BytesIO(data))
    if (kind := rng.randrange(4)) == 0:
        values = rng.choice([values[None], values.ravel()[0], values.ravel(), values.T, np.atleast_1d(values)[:0]])
    elif kind == 1:
        values = np.ones(values.shape).astype(
            rng.choice(["?", "i1", "u8", "f2", ">f8", "g", "c8", "U3", "S3", "f4,f4"])
        )
    elif kind == 2:
        values = values.astype("U9" if values.dtype.kind == "U" else float)
        odd = ["", " ", "\ud800", values.flat[0]] if values.dtype.kind == "U" else [np.nan, np.inf, -1, 0, 1e30, 1e300]
        values.flat[rng.choice([-1, slice(None)])] = rng.choice(odd)
    else:
        header = np.lib.format.header_data_from_array_1_0(values)
        header["shape"] = tuple(rng.choice([side, 0, -1, 30_000, 2**40, 2**70]) for side in values.shape)
        np.lib.format.write_array_header_1_0(out := io.BytesIO(), header)
        return out.getvalue() + values.tobytes()
    np.save(out := io.BytesIO(), values)
    return out.getvalue()


def _e57(rng, data):
    """Its XML, which comes last, in pages with sound checksums."""
    start, size = struct.unpack_from("<2Q", data, 24)
    plain = b"".join(data[at : at + PAGE] for at in range(0, len(data), PAGE + 4))
    begin = start - 4 * (start // (PAGE + 4))
    xml = rng.choice([_number, _number, _line, _swap, _word])(rng, plain[begin : begin + size])
    pages = -(-(begin + len(xml)) // PAGE)
    plain = plain[:16] + struct.pack("<3Q", pages * (PAGE + 4), start, len(xml)) + plain[40:begin] + xml
    return b"".join(_summed(plain[page * PAGE :][:PAGE].ljust(PAGE, b"\0")) for page in range(pages))


@cache
def _summed(page):
    """CRC-32C."""
    total = 0xFFFFFFFF
    for byte in page:
        total ^= byte
        for _ in range(8):
            total = total >> 1 ^ 0x82F63B78 * (total & 1)
    return page + struct.pack(">I", total ^ 0xFFFFFFFF)


OF_BYTES = [_truncate, _flip, _overwrite, _overwrite, _splice]
OF_WORDS = [_number, _number, _word, _swap, _line, _nest]
STRUCTURED = {".json": _json, ".yaml": _yaml, ".npz": _member, ".xlsx": _member, ".npy": _array, ".e57": _e57}
