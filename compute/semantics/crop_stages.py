"""`crops` takes a first look at every group, `wording` reads the concepts, and `verification` looks again at the
groups that may be one of them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from panorai_graph.compute.blocks import blocks_of
from panorai_graph.compute.semantics.looks import GROUPS_IN, MARGIN, SQUASH, crops_in, log_odds, promising, words_of
from panorai_graph.compute.stage import Job, Result, Stage, Unit, content_hash, digests, ready, table_of
from panorai_graph.formats import models
from panorai_graph.formats.concepts import RIVALS
from panorai_graph.geometry.windows import Window
from panorai_graph.lexicon import to_verify
from panorai_graph.settings import Crops, Settings
from panorai_graph.shots import Shot, shots_of
from panorai_graph.store.schema import WINDOW
from panorai_graph.store.snapshot import Row, Snapshot

Key = tuple[float, ...]  # a window


def _plan_every(place: int, snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    """Every group's look at that place in its order."""
    looks = snapshot.rows(f"SELECT unnest(looks[{place}]), stage_run FROM stored.groups")
    return _units(snapshot, looks, settings.crops)


def _plan_likely(place: int, snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    """The later looks of the groups in which the look at that place may show a concept."""
    concepts, grouped, wanted = to_verify(snapshot, settings), digests(snapshot, "groups"), []
    for block in blocks_of(snapshot) if concepts else []:
        if (run := f"groups:{block.name}") not in grouped:
            continue
        crops = crops_in(snapshot, block, f"place = {place}")
        likely = promising(log_odds(snapshot, crops, concepts)[0], settings.verification)
        sql = f"SELECT unnest(looks[{place + 1}:], recursive := true), stage_run {GROUPS_IN} AND number IN ?"
        wanted += snapshot.rows(sql, run, crops["number"].to_numpy()[likely].tolist()) if likely.any() else []
    return _units(snapshot, wanted, settings.crops)


def _units(snapshot: Snapshot, looks: list[Row], options: Crops) -> Iterator[Unit]:
    """One for each view. A crop that was ever read before is not read again."""
    shots, revision = shots_of(snapshot), models.revision(options.model) if looks else ""
    by_view = defaultdict(list)
    for look in (look for look in looks if look["view"] in shots):  # `groups` may not yet know of a withdrawal
        by_view[look["view"]].append(look)

    def prepare(shot: Shot, windows: list[Key], basis: str) -> Job:
        sql = "FROM history.crops WHERE view = ? AND basis = ? ORDER BY _from DESC"
        earlier = snapshot.query(sql, shot.name, basis).to_pylist()
        known = {tuple(row[column] for column in WINDOW): row["embedding"] for row in earlier}
        return partial(_embed, shot, windows, known, basis, revision, options)

    for name, own in sorted(by_view.items()):
        windows = sorted({tuple(look[column] for column in WINDOW) for look in own})
        basis, inputs = (
            content_hash([shots[name].reads, revision, options.pixels]),
            [*shots[name].inputs, *sorted({f"run:{look['stage_run']}" for look in own})],
        )
        yield Unit(name, [basis, windows], inputs, partial(prepare, shots[name], windows, basis), revision)


def _embed(
    shot: Shot, windows: list[Key], known: dict[Key, bytes], basis: str, revision: str, options: Crops
) -> Result:
    if new := [window for window in windows if window not in known]:
        from panorai_graph.compute.semantics.reader import load_reader  # loads torch

        crops = shot.crops([Window(*window).framed(MARGIN, SQUASH) for window in new], options.pixels)
        vectors = load_reader(options.model, revision, options.device).see(*crops)
        known = known | {window: vector.astype("<f2").tobytes() for window, vector in zip(new, vectors, strict=True)}
    rows = [
        dict(zip(WINDOW, window, strict=True), view=shot.name, basis=basis, embedding=known[window])
        for window in windows
    ]
    return Result({"crops": table_of("crops", rows)})


def _plan_wording(snapshot: Snapshot, settings: Settings) -> Iterator[Unit]:
    concepts = to_verify(snapshot, settings) if digests(snapshot, "crops") else []
    revision = models.revision(settings.crops.model) if concepts else ""
    if concepts:
        yield Unit("rivals", RIVALS, [], ready(_word_rivals, revision, settings.crops), revision)
    for concept in concepts:
        phrases, node = sorted({text for texts in words_of(concept) for text in texts}), f"concept:{concept.id}"
        yield Unit(node, phrases, [node], ready(_word, phrases, revision, settings.crops), revision)


def _word_rivals(revision: str, options: Crops) -> Result:
    """They are the same for every site and take ten seconds, so they are kept beside the models."""
    import huggingface_hub.constants  # slow to load

    name = content_hash([WORDING.version, revision, RIVALS])
    path = Path(huggingface_hub.constants.HF_ASSETS_CACHE, "panorai-graph", f"rivals-{name}.parquet")
    with suppress(OSError, pa.ArrowInvalid):
        return Result({"wordings": pq.read_table(path, page_checksum_verification=True)})
    result = _word(RIVALS, revision, options)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(result.rows["wordings"], path, write_page_checksum=True)
    return result


def _word(phrases: list[str], revision: str, options: Crops) -> Result:
    from panorai_graph.compute.semantics.reader import load_reader

    vectors = load_reader(options.model, revision, options.device).read(phrases).astype("<f2")
    rows = [{"phrase": phrase, "embedding": vector.tobytes()} for phrase, vector in zip(phrases, vectors, strict=True)]
    return Result({"wordings": table_of("wordings", rows)})


CROPS = Stage("crops", 1, ("groups",), partial(_plan_every, 1), parallel=False)
WORDING = Stage("wording", 2, ("crops",), _plan_wording, parallel=False)
VERIFICATION = Stage("verification", 1, ("wording",), partial(_plan_likely, 1), parallel=False)
# When a group's first view is held out, its second must decide instead whether the third is read.
SPARE_CROPS = Stage("spare_crops", 1, ("verification",), partial(_plan_every, 2), parallel=False)
SPARE_VERIFICATION = Stage("spare_verification", 1, ("spare_crops",), partial(_plan_likely, 2), parallel=False)
