"""Finding files in the folders that users name."""

import re
from collections.abc import Collection
from pathlib import Path

from panorai_graph.errors import InputError
from panorai_graph.formats.limits import UNSTORABLE

SITE_MARK = "catalog.sqlite"
LITTER = (".", "__MACOSX", "@eaDir")


def files_in(source: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """Files of the given kinds by their path under `source`, in natural order. Hidden files and sites are left out."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Check the path.")
    paths = [source] if source.is_file() else list(_walk(source, set()))
    root = source.parent if source.is_file() else source
    found = {path.relative_to(root).as_posix(): path for path in paths if path.suffix.lower() in suffixes}
    for path in found.values():
        if UNSTORABLE.search(str(path.absolute())):
            raise InputError(f"{str(path)!a} has a name that is not UTF-8. Rename it.")
    if not found:
        raise InputError(f"{source} holds no {', '.join(sorted(suffixes))} file. Check the path.")
    return {name: found[name] for name in sorted(found, key=natural)}


def natural(name: str) -> list[tuple[str, int]]:
    """A sort key that puts 2 before 10."""
    return [(text, int(number or -1)) for text, number in re.findall(r"(\D*)(\d{0,30})", name)]


def _walk(folder: Path, seen: set[Path]) -> list[Path]:
    if folder.resolve() in seen or (folder / SITE_MARK).exists():
        return []
    seen.add(folder.resolve())
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(LITTER)]
    return [path for entry in entries for path in (_walk(entry, seen) if entry.is_dir() else [entry])]
