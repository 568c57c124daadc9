"""The plant's own list of assets, into the table `assets`."""

import logging
import math
from pathlib import Path

from panorai_graph.formats.assets import read_asset_list
from panorai_graph.store.commit import Commit
from panorai_graph.store.snapshot import Row

log = logging.getLogger(__name__)


def read_assets(path: Path, metres: float) -> list[Row]:
    """`metres` is the length of the list's unit."""
    tags, types, places = read_asset_list(path)
    rows = [
        {"tag": tag, "type": kind or None}
        | {a: None if math.isnan(v) else v for a, v in zip("xyz", place, strict=True)}
        for tag, kind, place in zip(tags, types, (places * metres).tolist(), strict=True)
    ]
    if all(row["x"] is None for row in rows):
        log.warning("%s has no positions in columns x, y and z, so only reviewers' tags can match its assets.", path)
    if not any(types):
        log.warning("%s has no types, so its assets match objects of any concept.", path)
    return rows


def record_assets(commit: Commit, assets: list[Row]) -> int:
    """A new list replaces the old. Returns how many rows came, changed or went."""
    dropped = set(commit.before.column("SELECT tag FROM stored.assets")) - {row["tag"] for row in assets}
    commit.delete("assets", sorted(dropped))
    return commit.put("assets", assets) + len(dropped)
