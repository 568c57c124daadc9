import json

from panorai_graph.store.store import Store
from panorai_graph.store.views import VIEWS


def test_a_site_of_an_earlier_release_reads_as_it_did_and_runs(stored):
    seen, snapshot = json.loads(stored.path.with_name("seen.json").read_text()), Store(stored.path).snapshot()
    rows = {table: len(snapshot.query(f"FROM {table}")) for table in VIEWS}
    assert {table: rows[table] for table in seen["rows"]} == seen["rows"]
    assert snapshot.rows("SELECT id, concept, state, review, tag, x FROM objects ORDER BY id") == seen["objects"]
    assert not len(stored.verify())
    stored.run()  # test_damage.py has stages compute on it as well
    tags = {row["tag"]: row["id"] for row in stored.objects().to_pylist()}
    assert tags["V-102"] == next(row["id"] for row in seen["objects"] if row["tag"])
