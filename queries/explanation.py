"""An object's state, evidence and lineage in plain words."""

import json
from collections.abc import Iterator

import pyarrow as pa

from panorai_graph.errors import some
from panorai_graph.queries.register import find_object
from panorai_graph.store.snapshot import Row, Snapshot
from panorai_graph.store.views.following import REVIEWED

REASONS = {
    "contested": "Another concept scores about as well on the same tracks.",
    "few_tracks": "Fewer than {min_tracks} tracks or samples of depth support it.",
    "few_views": "Fewer than {min_views} views from different places confirm it.",
    "contradicted": "The views that contradict it outweigh those that confirm it; nearer views count more.",
    "shadowed": "Its views show it only as part of a stronger object's region, so it may be a piece or a halo of that.",
    "unsure": "It scores too low to be sure of. If it is one, `teach` it as an example; if not, as a negative.",
    "unverified": "A class map suggests it, but no crop of a group there is recognised as the concept.",
    "no_tracks": "One view shows it, but no track places it. Photograph it again from nearer, and from one side.",
    "rejected": "A person rejected it, so it stays out of plans and exports.",
    "lost": "The last run did not find it as an object of its own. It is listed as it was when it was reviewed.",
}
VERDICTS = {
    "confirms": "Confirmed by {views}.",
    "contradicts": "Contradicted by {views}: in plain sight there, it scores too low.",
    "occluded": "Hidden behind something nearer in {views}.",
    "unseen": "Too small, masked or of unknown visibility in {views}.",
}
LISTED = 12  # views in a sentence


def explain(snapshot: Snapshot, name: str) -> pa.Table:
    """Rows of (topic, text)."""
    found = find_object(snapshot, name)
    names = [name, *snapshot.column("SELECT object FROM aliases WHERE id = ? ORDER BY object", name)]
    sql = "FROM sightings WHERE list_contains(?, object) AND (survey, frame) = (?, ?) ORDER BY view_count DESC, object"
    # What a person made, or what the runs have lost, has no sighting.
    sightings = [row | found for row in snapshot.rows(sql, names, found["survey"], found["frame"])[:1]]
    lines = [
        *(("state", text) for text in _state(snapshot, found, sightings)),
        *(("review", text) for text in _reviews(snapshot, found, names[1:])),
        *(("views", text) for text in _views(snapshot, found)),
        *(("verification", text) for row in sightings for text in _crops(snapshot, row)),
        *(("agreement", text) for row in sightings for text in _agreement(snapshot, row)),
        *(("lineage", text) for row in sightings for text in _lineage(snapshot, row)),
        *(
            ("history", "Version {version}: {kind}; {reason}.".format(**event))
            for event in snapshot.rows("FROM events WHERE node = ? ORDER BY version", name)
        ),
    ]
    return pa.table({"topic": [topic for topic, _ in lines], "text": [text for _, text in lines]})


def _state(snapshot: Snapshot, row: Row, sightings: list[Row]) -> Iterator[str]:
    state = row["review"] or row["state"]
    yield f"{row['id']} is {state} as {row['concept']}, with score {row['score']:.2f}, in survey {row['survey']}."
    if sightings and row["state"] == "confirmed" and not row["review"]:
        tracks = len(sightings[0]["tracks"])
        yield f"{row['view_count']} views agree on it and no concept contests it. It has {tracks} tracks."
    sql = "SELECT parameters FROM history.stage_runs WHERE stage = 'hypotheses' ORDER BY _from DESC LIMIT 1"
    used = snapshot.column(sql) if row["reasons"] else []
    thresholds = {key.removeprefix("hypotheses."): value for text in used for key, value in json.loads(text).items()}
    yield from (REASONS[reason].format(**thresholds) for reason in row["reasons"])
    if row["removed_in"]:
        yield f"Survey {row['removed_in']} shows that it is gone."
    if row["x"] is not None:
        unit = "m" if row["mode"] == "metric_3d" else "in the frame's own unit (it has no scale)"
        size = " × ".join(f"{row[f'max_{axis}'] - row[f'min_{axis}']:.2f}" for axis in "xyz")
        yield f"Its points centre on ({row['x']:.3f}, {row['y']:.3f}, {row['z']:.3f}) and span {size} {unit}."


def _reviews(snapshot: Snapshot, row: Row, others: list[str]) -> Iterator[str]:
    if row["tag"]:
        yield f"Its tag is {row['tag']}."
    if row["note"]:
        yield f"Note: {row['note']}"
    if others:
        yield f"It stands for {some(others)} too."
    for review in snapshot.rows(
        f"{REVIEWED} SELECT r.* FROM reviewed r WHERE id = ? ORDER BY number, object", row["id"]
    ):
        value = "" if review["value"] is None else f" ({review['value']})"
        yield f"{review['reviewed_by']}, {review['reviewed_at']} UTC: {review['action']} {review['object']}{value}."


def _views(snapshot: Snapshot, row: Row) -> Iterator[str]:
    views = snapshot.rows(
        "FROM object_views WHERE object = ? AND survey = ? ORDER BY score DESC, view", row["id"], row["survey"]
    )
    for verdict, sentence in VERDICTS.items():
        named = [
            v["view"] + ("" if v["score"] is None else f" ({v['score']:.2f})") for v in views if v["verdict"] == verdict
        ]
        if named:
            yield sentence.format(views=some(named, LISTED))


def _crops(snapshot: Snapshot, row: Row) -> Iterator[str]:
    for crop in snapshot.rows("FROM verifications WHERE hypothesis = ? ORDER BY score DESC, view", row["hypothesis"]):
        yield "Its crop in {view} shows one with probability {score:.2f}; next comes {rival!r}.".format(**crop)


def _agreement(snapshot: Snapshot, row: Row) -> Iterator[str]:
    members = [row["hypothesis"], *row["members"]]
    (medians,) = snapshot.rows(
        """
        SELECT median(track_jaccard) AS "track Jaccard", median(transfer_iou) AS "transfer IoU",
               median(angular_overlap) AS "angular overlap (no depth)", median(embedding_cosine) AS "embedding cosine"
        FROM consistency WHERE list_contains(?, hypothesis)""",
        members,
    )
    if figures := [f"{name} {value:.2f}" for name, value in medians.items() if value is not None]:
        yield f"Medians between its best views: {', '.join(figures)}."
    (linked,) = snapshot.column(
        "SELECT max(view_count) FROM anchor_clusters WHERE list_contains(?, hypothesis)", members
    )
    if linked and linked > 1:
        yield f"Regions that {linked} views found by themselves form one cluster on it."
    for mask in snapshot.rows(
        "FROM masks WHERE object = ? AND survey = ? AND area NOTNULL", row["object"], row["survey"]
    ):
        unit = "m²" if row["mode"] == "metric_3d" else "square units of the frame"
        yield f"Its outline in {mask['view']} covers {mask['area']:.2f} {unit}."
    if row["members"]:
        yield f"It is fused from {len(row['members'])} hypotheses: {some(row['members'])}."
    if row["rank_score"] < row["score"] - 0.005:
        yield f"It overlaps a stronger object, so it ranks at {row['rank_score']:.2f}."


def _lineage(snapshot: Snapshot, row: Row) -> Iterator[str]:
    for concept in snapshot.rows("FROM concepts WHERE id = ?", row["concept"]):
        proxies = (
            f"{proxy} ({weight:.2g})" for proxy, weight in zip(concept["proxies"], concept["weights"], strict=True)
        )
        if concept["examples"]:
            yield f"The concept was taught from {concept['examples']} examples."
        else:
            yield f"The concept stands on {', '.join([*map(repr, concept['phrases']), *proxies])}."
    sources = snapshot.column(
        """
        SELECT DISTINCT label FROM (
            SELECT view, CASE WHEN stage_run IS NULL THEN 'supplied CAMs' ELSE 'CAMs of ' || source END AS label
            FROM cams UNION ALL SELECT view, 'supplied boxes' FROM stored.boxes
            UNION ALL SELECT view, 'features of ' || source FROM appearances
            UNION ALL SELECT view, split_part(source, '+', 1) || ' depth' FROM depths
            WHERE stage_run IS NULL OR starts_with(source, 'stereo'))
        WHERE view IN (SELECT view FROM object_views WHERE object = ?) ORDER BY label""",
        row["id"],
    )
    yield f"Its evidence is {' and '.join(sources)}."
    kinds = {"refined": "landmarks refined with the poses", "bearings": "triangulated from bearings and given poses"}
    for source in snapshot.column(
        "SELECT DISTINCT source FROM stored.tracks WHERE id IN (SELECT unnest(?::VARCHAR[]))", row["tracks"]
    ):
        yield f"Its points are {kinds[source]}, in frame {row['frame']}."
    if len(frames := snapshot.column("SELECT DISTINCT frame FROM sightings WHERE object = ?", row["object"])) > 1:
        yield f"The frames {some(sorted(frames))} are on one grid, and each shows it at this place."
    yield f"It comes from hypothesis {row['hypothesis']}; `lineage` lists the runs, models and photos behind it."
