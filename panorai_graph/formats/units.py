"""Units of length, as `--units` names them."""

from panorai_graph.errors import InputError, suggest

METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}


def metres_in(unit: str | None) -> float:
    """Numbers without a unit stay as they are."""
    if unit is not None and unit not in METRES:
        raise InputError(f"{unit!r} is not a unit. {suggest(unit, METRES)}")
    return METRES[unit or "m"]
