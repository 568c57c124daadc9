"""A plant's own list of assets."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.tables import read_sheet
from panorai_graph.geometry.types import Floats

LONGEST_NAME = 200  # characters of a tag, a type or a reviewer
TOTALS = ("total", "grand total", "sum", "count")


def tag_key(tag: str) -> str:
    """What stays of a tag however it is typed: `V-101`, `v 101` and `V101` are one, but `1-11` is not `11-1`."""
    runs = re.findall(r"\d+|[^\W\d_]+", unicodedata.normalize("NFKC", tag).casefold())
    return " ".join(runs) or tag


def read_asset_list(path: Path) -> tuple[list[str], list[str], Floats]:
    """Tags, types, and positions (N, 3), which are NaN where the list has none."""
    sheet = read_sheet(path, ["tag", "type"], optional=[*"xyz"])
    (last,) = sheet.cells[-1:].to_pylist()
    if len(sheet.lines) > 1 and not last["type"] and tag_key(last["tag"]) in TOTALS:
        sheet = replace(sheet, cells=sheet.cells[:-1], lines=sheet.lines[:-1])
    given, places = sheet.cells.to_pydict(), np.full((len(sheet.lines), 3), np.nan)
    tags, types = ([" ".join(cell.split()) for cell in given[column]] for column in ("tag", "type"))
    sheet.labels("tag")
    long = np.array([max(map(len, cells)) > LONGEST_NAME for cells in zip(tags, types, strict=True)])
    sheet.refuse(long, f"a tag or type has at most {LONGEST_NAME} characters. Shorten it.")
    first: dict[str, int] = {}
    again = np.array([first.setdefault(tag_key(tag), row) != row for row, tag in enumerate(tags)])
    sheet.refuse(again, "an earlier row has this tag too. Keep one.", "tag")
    if axes := "".join(axis for axis in "xyz" if axis in given):
        if not axes.startswith("xy"):
            raise InputError(f"{path} has only the column {' and '.join(axes)} of a position. Name x, y and perhaps z.")
        places[:, : len(axes)] = sheet.numbers(*axes, blanks=True)
        x, y, z = np.isnan(places).T
        sheet.refuse((x != y) | (x & ~z), "the position is incomplete. Give x, y and perhaps z, or none of them.")
    return tags, types, places
