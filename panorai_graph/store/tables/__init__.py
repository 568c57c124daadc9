"""The stored tables, declared once. Geometry in them is in its frame's own coordinates."""

from panorai_graph.store.tables.findings import FINDINGS
from panorai_graph.store.tables.geometry import GEOMETRY
from panorai_graph.store.tables.given import GIVEN
from panorai_graph.store.tables.ledger import LEDGER
from panorai_graph.store.tables.placing import PLACING
from panorai_graph.store.tables.planning import PLANNING
from panorai_graph.store.tables.reviews import REVIEWS
from panorai_graph.store.tables.semantics import SEMANTICS
from panorai_graph.store.tables.splats import SPLATS
from panorai_graph.store.tables.surveys import SURVEYS

TABLES = GIVEN | GEOMETRY | PLACING | SEMANTICS | FINDINGS | REVIEWS | SURVEYS | PLANNING | SPLATS | LEDGER
