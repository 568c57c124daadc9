import numpy as np
import pytest
from helpers import column, value
from scipy.spatial.transform import Rotation
from scoring import poses_of

from panorai_graph import QueryError
from panorai_graph.geometry.poses import Similarity
from panorai_graph.store.store import Store


@pytest.mark.parametrize(
    "query",
    [
        "COPY (SELECT 1) TO '{own}'",
        "WITH x AS (COPY (SELECT 1) TO '{own}') SELECT 1",
        "SELECT 1; COPY (SELECT 1) TO '{own}'",
        "SELECT * FROM query('WITH x AS (COPY (SELECT 1) TO ''{own}'') SELECT 1')",
        "SELECT * FROM read_text('{other}')",
        "SELECT * FROM '{other}'",
        "WITH x AS (DELETE FROM objects RETURNING *) SELECT * FROM x",
        "CREATE TABLE t AS SELECT 1",
        "ATTACH '{other}.db'",
        "SET enable_external_access = true",
        "SELEC 1",
        "",
    ],
)
def test_sql_can_only_read_the_site(mapped, tmp_path, query):
    own, other = next(mapped.path.glob("tables/*")), tmp_path / "private.csv"
    other.write_text("a\n1\n")
    with pytest.raises(QueryError):
        mapped.sql(query.format(own=own, other=other))
    assert not len(mapped.verify())


@pytest.mark.parametrize(
    "query",
    [
        'select count(*) from "Objects";',
        "describe objects",
        "show tables",
        "from information_schema.columns where table_name = 'views'",
        "with recursive t as (select 1 as n union all select n + 1 from t where n < 3) from t, range(2)",
        "select properties->>'state' from nodes where kind = 'object' -- copy to",
        "from history.sightings",
    ],
)
def test_ordinary_queries_work(mapped, query):
    assert len(mapped.sql(query))


def test_parameters_stay_text(mapped):
    assert value(mapped, "select ?", "'; drop view objects; --") == "'; drop view objects; --"


def test_public_tables_follow_their_frames_similarity(mapped):
    points = """select [x, y, z] from (select id, x, y, z from tracks union all select id, x, y, z from objects)
                where x notnull order by id"""
    before, poses = np.array(column(mapped, points)), poses_of(mapped)
    turn = Rotation.random(rng=0)
    move = Similarity(2.5, turn.as_matrix(), np.array([5e5, 6e6, 30]))
    placement = dict(
        zip(["qw", "qx", "qy", "qz", *"xyz"], [*turn.as_quat(scalar_first=True), *move.shift], strict=True)
    )
    with Store(mapped.path).commit("test") as commit:
        commit.put("placements", [{"frame": "supplied", "metric": True, "scale": 2.5, **placement}])
    np.testing.assert_allclose(column(mapped, points), move.points(before), atol=1e-6, rtol=0)
    for name, pose in poses_of(mapped).items():
        np.testing.assert_allclose(pose.rows(), move.poses(poses[name]).rows(), atol=1e-6, rtol=0)
    outside = """select count(*) from sightings s, unnest(s.tracks) u(track) join tracks t on t.id = track
                 where t.x not between min_x - 1e-6 and max_x + 1e-6 or t.z not between min_z - 1e-6 and max_z + 1e-6"""
    assert value(mapped, outside) == 0
