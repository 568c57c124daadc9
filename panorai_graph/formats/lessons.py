"""Taught concepts as a file that another site can load: features of the examples, and no pictures."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panorai_graph.errors import InputError
from panorai_graph.formats.bundles import read_bundle
from panorai_graph.formats.limits import HUGE
from panorai_graph.geometry.types import Floats


@dataclass(frozen=True)
class Lesson:
    concept: str
    encoder: str
    positives: Floats  # (N, D)
    negatives: Floats


def write_lessons(path: Path, lessons: list[Lesson]) -> None:
    """`owner` is a feature's concept by number, and `positive` says whether it is of that concept."""
    parts = [part for lesson in lessons for part in (lesson.positives, lesson.negatives)]
    kinds = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    names, encoder = [lesson.concept for lesson in lessons], lessons[0].encoder
    with path.open("wb") as file:
        np.savez_compressed(
            file, features=np.vstack(parts), owner=kinds // 2, positive=kinds % 2 == 0, concepts=names, encoder=encoder
        )


def read_lessons(path: Path) -> list[Lesson]:
    concepts, encoder, features, owner, positive = read_bundle(
        path, "concepts", "encoder", "features", "owner", "positive"
    )
    shapes = concepts.ndim == 1 and features.ndim == 2 and owner.shape == positive.shape == features.shape[:1]
    kinds = [values.dtype.kind for values in (concepts, encoder, features, owner, positive)]
    if not (
        shapes
        and kinds == list("UUfib")
        and features.size
        and (np.abs(features) < np.float64(HUGE)).all()
        and set(owner[positive].tolist()) == set(range(len(concepts)))
        and len({name.strip() for name in concepts.tolist()} - {""}) == len(concepts)
    ):
        raise InputError(f"{path} is not a file of taught concepts. `export SITE taught` writes one.")
    return [
        Lesson(name, str(encoder), features[(owner == number) & positive], features[(owner == number) & ~positive])
        for number, name in enumerate(concepts.tolist())
    ]
