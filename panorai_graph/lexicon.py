"""A site's concepts, and which evidence speaks for each."""

from panorai_graph.formats.concepts import Concept, channels_for
from panorai_graph.settings import Settings
from panorai_graph.store.snapshot import Snapshot


def concepts_of(snapshot: Snapshot) -> list[Concept]:
    return [
        Concept(**row) for row in snapshot.rows("SELECT id, name, proxies, weights, phrases FROM concepts ORDER BY id")
    ]


def taught(snapshot: Snapshot) -> list[str]:
    return snapshot.column("SELECT DISTINCT concept FROM stored.examples ORDER BY concept")


def to_verify(snapshot: Snapshot, settings: Settings) -> list[Concept]:
    """The concepts that crops are asked about: those that the user has neither taught nor supplied evidence for."""
    supplied = snapshot.column("""
        SELECT DISTINCT unnest(channels) FROM (
            SELECT channels FROM stored.cams WHERE stage_run IS NULL UNION SELECT channels FROM stored.boxes)""")
    return [
        concept
        for concept in concepts_of(snapshot)
        if settings.verification.enabled
        and concept.id not in taught(snapshot)
        and not any(channels_for(proxy, supplied) for proxy in concept.proxies)
    ]


def needs_appearance(snapshot: Snapshot, settings: Settings) -> bool:
    return bool(taught(snapshot) or to_verify(snapshot, settings))
