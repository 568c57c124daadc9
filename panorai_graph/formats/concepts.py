"""Concepts: fixed, weighted proxies among the channels of a CAM."""

import math
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError, suggest
from panorai_graph.formats.limits import HUGE
from panorai_graph.formats.text import read_text
from panorai_graph.geometry.types import Array, Floats

BUILT_IN = {path.stem: path for path in sorted((Path(__file__).parent / "vocabularies").glob("*.toml"))}
DEFAULT = "industrial"
# Everyday things that a crop may show instead of a concept.
RIVALS = read_text(Path(__file__).parent / "vocabularies" / "rivals.txt").splitlines()


@dataclass(frozen=True)
class Concept:
    id: str
    name: str
    proxies: list[str]
    weights: list[float]  # sum to 1
    phrases: list[str] = field(default_factory=list)  # that describe it in English


def read_concepts(source: str | Path) -> list[Concept]:
    """From a TOML file, or a built-in vocabulary by name."""
    path = Path(source) if Path(source).is_file() else BUILT_IN.get(str(source))
    if path is None:
        raise InputError(f"{source} is neither a file nor a built-in vocabulary. {suggest(str(source), BUILT_IN)}")
    try:
        entries = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:  # its own error, a number of thousands of digits, or deep nesting
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    if not entries:
        raise InputError(f"{path} names no concept. Write [vessel], and under it proxies = {{ barrel = 1.0 }}.")
    return [_concept(f"{path}, [{name}]", name, entry) for name, entry in sorted(entries.items())]


def channels_for(proxy: str, channels: Sequence[str]) -> list[int]:
    """The channels that a proxy names: in full, or else by first synonym, or else by any ("refrigerator, icebox")."""
    if proxy in channels:
        return [number for number, channel in enumerate(channels) if channel == proxy]
    return next((tier[_plain(proxy)] for tier in _synonyms(tuple(channels)) if _plain(proxy) in tier), [])


def check_proxies(concepts: Iterable[Concept], channels: Sequence[str], origin: str) -> None:
    for concept in concepts:
        for proxy in concept.proxies:
            if not channels_for(proxy, channels):
                known = _synonyms(tuple(channels))[-1]
                raise InputError(
                    f"{origin}: no evidence offers {proxy!r}, a proxy of [{concept.id}]. {suggest(proxy, known)}"
                )


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").lower().split())


@lru_cache(maxsize=8)
def _synonyms(channels: tuple[str, ...]) -> tuple[dict[str, list[int]], ...]:
    first, every = defaultdict(list), defaultdict(list)
    for number, channel in enumerate(channels):
        names = [_plain(name) for name in channel.split(",")]
        first[names[0]].append(number)
        for name in dict.fromkeys(names):
            every[name].append(number)
    return dict(first), dict(every)


def _concept(where: str, name: str, entry: object) -> Concept:
    example = 'Write proxies = { barrel = 0.5, "milk can" = 0.5 }.'
    if not isinstance(entry, dict) or not name.strip():
        raise InputError(f"{where}: a concept is a named table, such as [vessel]. {example}")
    for key in entry.keys() - {"name", "proxies", "phrases"}:
        raise InputError(f"{where}: unknown key {key!r}. {suggest(key, ['name', 'proxies', 'phrases'])}")
    proxies, phrases = entry.get("proxies", {}), entry.get("phrases", [])
    if not isinstance(phrases, list) or not all(
        isinstance(text, str) and 0 < len(text.strip()) <= 200 for text in phrases
    ):
        raise InputError(
            f'{where}: phrases must be a list of short texts. Write phrases = ["gate valve", "ball valve"].'
        )
    if not isinstance(proxies, dict) or not (proxies or phrases):
        raise InputError(f'{where}: proxies is missing, or not a table. {example} Or write phrases = ["steel drum"].')
    for proxy, weight in proxies.items():
        if type(weight) not in (int, float) or not 0 < weight < HUGE:
            raise InputError(f"{where}: the weight of {proxy!r} is {weight!r}, not a positive number. {example}")
    weights = [proxies[proxy] / math.fsum(proxies.values()) for proxy in sorted(proxies)]
    return Concept(
        name, str(entry.get("name", "")).strip() or name, sorted(proxies), weights, [text.strip() for text in phrases]
    )


def proxy_weights(concepts: Sequence[Concept], channels: Sequence[str], *, exclusive: bool) -> Floats:
    """Weights (channels, concepts). A proxy that the channels lack adds nothing.

    `exclusive` channels, such as a classifier's, cannot fire together, so the heaviest alone gives the full score.
    """
    weights = np.zeros((len(channels), len(concepts)), np.float32)
    for column, concept in enumerate(concepts):
        for proxy, weight in zip(concept.proxies, concept.weights, strict=True):
            weights[channels_for(proxy, channels), column] += weight / (max(concept.weights) if exclusive else 1)
    return weights


def concept_maps(cam: Mapping[str, Array], channels: Sequence[str], concepts: Sequence[Concept]) -> Floats:
    """Scores (concepts, H, W) from a stored CAM's arrays; NaN for a concept with no proxy among its channels."""
    weights = proxy_weights(concepts, channels, exclusive="classes" in cam) / 255
    if "classes" in cam:
        maps: Floats = np.einsum("khw,khwc->chw", cam["scores"], weights[cam["classes"]])
    else:
        used = weights.any(1)
        maps = np.einsum("khw,kc->chw", cam["scores"][used], weights[used])
    maps[~weights.any(0)] = np.nan
    return maps
