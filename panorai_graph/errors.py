"""Errors that a user can fix. Each message gives the file or name, the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class PanoraiError(Exception):
    """Base of every error that this package raises on purpose."""


class InputError(PanoraiError):
    """A file, option or name cannot be used."""


class SiteError(PanoraiError):
    """A site is missing, damaged or of another format."""


class QueryError(PanoraiError):
    """SQL is invalid, or does more than read."""


class StageError(PanoraiError):
    """A stage cannot go on. What was committed before it stays."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A closing sentence that offers the known names nearest to `word`."""
    names = sorted(set(known))
    near = get_close_matches(word, names, n=3) + [name for name in names if word.lower() in name.lower()]
    if near:
        return f"Did you mean {' or '.join(repr(name) for name in list(dict.fromkeys(near))[:3])}?"
    return f"Known: {some(names, 12)}." if names else "There are none yet."


def some(names: Iterable[str], most: int = 5) -> str:
    """A list of names that stays short."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
