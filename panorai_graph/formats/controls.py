"""Points that a person picks in views, on the command line or in a table of control points."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.tables import read_sheet
from panorai_graph.geometry.groups import split_by
from panorai_graph.geometry.types import Floats

PIXEL = re.compile(r"(.+?)@\s*(-?\d+\.?\d*)\s*,\s*(-?\d+\.?\d*)\s*(?:\+|$)")


@dataclass(frozen=True)
class Pick:
    """A pixel of a view's photo or, without one, the view's centre."""

    view: str
    pixel: tuple[float, float] | None
    origin: str  # where the person wrote it


@dataclass(frozen=True)
class Control:
    name: str
    place: Floats
    picks: list[Pick]


def read_picks(text: str) -> list[Pick]:
    """One point: VIEW, VIEW@X,Y or VIEW@X,Y+VIEW@X,Y."""
    origin = f"--between {text}"
    if not (found := PIXEL.findall(text)):
        return [Pick(text, None, origin)]
    if PIXEL.sub("", text):
        raise InputError(f"{origin}: write a point as VIEW, VIEW@X,Y or VIEW@X,Y+VIEW@X,Y.")
    return [Pick(view.strip(), (float(x), float(y)), origin) for view, x, y in found]


def read_controls(path: Path) -> list[Control]:
    """A table point,x,y,z,view, with u,v in the rows that mean a pixel."""
    sheet = read_sheet(path, ["point", "x", "y", "z", "view"], optional=["u", "v"])
    (names, point), (views, view), places = sheet.labels("point"), sheet.labels("view"), sheet.numbers(*"xyz")
    rows = split_by(point, len(names))
    first = places[[own[0] for own in rows]]
    sheet.refuse((places != first[point]).any(1), "it has other coordinates further up. Keep one set.", "point")
    pixels = np.full((len(point), 2), np.nan)
    if columns := [column for column in "uv" if column in sheet.cells.column_names]:
        if len(columns) == 1:
            raise InputError(f"{path} has only the column {columns[0]} of a pixel. Name both u and v.")
        # The coordinates come along, as they may be what shows the decimal mark.
        pixels = sheet.numbers(*"uvxyz", blanks=True)[:, :2]
        for column, blank in zip("uv", np.isnan(pixels).T, strict=True):
            given = (sheet.cells[name].to_numpy() != "" for name in "uv")
            sheet.refuse(blank & np.logical_or(*given), "write a plain number.", column)
    picks = [
        Pick(views[number], None if np.isnan(u) else (u, v), f"{path}, line {line}")
        for number, (u, v), line in zip(view, pixels.tolist(), sheet.lines, strict=True)
    ]
    return [Control(name, places[own[0]], [picks[row] for row in own]) for name, own in zip(names, rows, strict=True)]
