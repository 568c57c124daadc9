"""The history, the changes between surveys, and the plant's own list against the register."""

from collections import Counter

from fastapi import APIRouter, Response

from panorai_graph.queries.changes import KINDS
from panorai_graph.web.visit import Visiting, paged

router = APIRouter()
BY_PEOPLE = ["ingest", "withdraw", "teach", "scale", "review", "settings"]


@router.get("/history")
def history(visit: Visiting, page: int = 1, every: bool = False) -> Response:
    """Without `every`, only the commits that a person made or that changed an object."""
    rows = visit.edition.snapshot.rows(
        """
        SELECT c.*, events FROM commits c LEFT JOIN (
            SELECT version, list({kind: kind, count: count, nodes: nodes} ORDER BY kind) AS events FROM (
                SELECT version, kind, count(*) AS count, min(node, 3) AS nodes FROM events GROUP BY ALL)
            GROUP BY version) USING (version)
        WHERE ? OR events NOTNULL OR list_contains(?, kind) ORDER BY version DESC""",
        every,
        BY_PEOPLE,
    )
    return visit.render("history", every=every or None, **paged(rows, page))


@router.get("/changes")
def changes(visit: Visiting, before: str = "", after: str = "", change: str = "", page: int = 1) -> Response:
    surveys = ["", "", *visit.edition.surveys]
    chosen = {"before": before or surveys[-2], "after": after or surveys[-1], "change": change}
    return visit.render("changes", chosen=chosen, kinds=KINDS, page=page)


@router.get("/changed")
def changed(visit: Visiting, before: str, after: str, change: str = "", page: int = 1) -> Response:
    edition = visit.edition
    found = edition.once(("changes", before, after), lambda: edition.site.changes(before, after).to_pylist())
    rows = [row for row in found if change in ("", row["change"])]
    counts = Counter(row["change"] for row in found)
    chosen = {"before": before, "after": after, "change": change}
    return visit.render("changed", counts={kind: counts[kind] for kind in KINDS}, chosen=chosen, **paged(rows, page))


@router.get("/assets")
def assets(visit: Visiting, page: int = 1) -> Response:
    return visit.render("assets", page=page, listed=visit.edition.snapshot.column("SELECT count(*) FROM assets")[0])


@router.get("/listed")
def listed(visit: Visiting, page: int = 1) -> Response:
    edition = visit.edition
    rows = edition.once("assets", lambda: edition.site.assets().to_pylist())
    return visit.render("listed", counts=Counter(row["status"] for row in rows), **paged(rows, page))
