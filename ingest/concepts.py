"""What a site looks for: the user's choice of concepts or, without one, what its supplied evidence names."""

from collections.abc import Collection, Iterable
from dataclasses import asdict

from panorai_graph.errors import StageError
from panorai_graph.formats.concepts import DEFAULT, Concept, check_proxies, read_concepts
from panorai_graph.formats.models import class_names
from panorai_graph.settings import Settings
from panorai_graph.store.commit import Commit
from panorai_graph.store.snapshot import Row, Snapshot


class Evidence:
    """The channels of supplied CAMs and the labels of supplied boxes, once a commit has left the site these `views`."""

    def __init__(
        self, before: Snapshot, views: Collection[Row], cams: Iterable[Row] = (), boxes: Iterable[Row] = ()
    ) -> None:
        maps = before.mapping("SELECT view, channels FROM stored.cams WHERE stage_run IS NULL")
        maps |= {row["view"]: row["channels"] for row in cams}
        labels = before.mapping("SELECT view, channels FROM stored.boxes")
        labels |= {row["view"]: row["channels"] for row in boxes}
        self.channels = sorted({name for view in views for own in (maps, labels) for name in own.get(view["name"], ())})
        self._classified = any(view["photo"] and view["name"] not in maps for view in views)

    def check(self, concepts: list[Concept], settings: Settings, origin: str) -> None:
        """Each proxy must be one of them, or a class of the model that looks at the other photos."""
        try:
            classes = class_names(settings.cams.model) if self._classified else []
        except StageError:
            return  # no network; `run` checks the proxies again
        if classes or self.channels:
            check_proxies(concepts, self.channels + classes, origin)


def record_concepts(commit: Commit, chosen: list[Concept] | None, evidence: Evidence) -> tuple[int, int]:
    """A choice stands until the next. Returns how many concepts were set, and how many came, changed or went."""
    current = commit.before.mapping("SELECT id, chosen FROM stored.concepts")
    if chosen is None and any(current.values()):
        return 0, 0
    concepts = chosen or [Concept(name, name, [name], [1.0]) for name in evidence.channels] or read_concepts(DEFAULT)
    dropped = current.keys() - {concept.id for concept in concepts}
    commit.delete("concepts", dropped)
    changed = commit.put("concepts", [asdict(concept) | {"chosen": chosen is not None} for concept in concepts])
    phrases = {concept.id: concept.phrases for concept in concepts if concept.phrases}
    wordless = set(commit.before.column("SELECT concept FROM stored.phrases")) - phrases.keys()
    commit.delete("phrases", wordless)
    changed += commit.put("phrases", [{"concept": name, "phrases": own} for name, own in phrases.items()])
    return len(concepts), min(changed + len(wordless), len(concepts)) + len(dropped)
