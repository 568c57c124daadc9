import numpy as np
import pytest
from halls import CONDITIONS, hall, write_hall
from helpers import column, edit_arrays, places, value
from scoring import confirmed, plant_f1

from panorai_graph import InputError
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.windows import Window
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import empty_plant
from panorai_graph.synthetic.render import render

CLEAN, CAMERA = CONDITIONS["clean"], Panorama(512, 256)
WINDOW = "[lon_deg, lat_deg, hfov_deg, vfov_deg]"


@pytest.fixture(scope="module")
def lone_tank(tmp_path_factory):
    plant = empty_plant(14, 12)
    plant.tank(7, 4, 1, 2.5)
    return plant, *write_hall(tmp_path_factory.mktemp("tank"), plant, CLEAN, 0, 6, 1200)


def detect(path, plant, poses, extra=lambda asset: ""):
    """A perfect detector's boxes, in the pixels of a view without a photo."""
    rows = []
    for view in range(len(poses)):
        instance = render(plant, poses[view], CAMERA).instance
        for asset in (asset for asset, concept in enumerate(plant.concepts) if concept != "pipe"):
            v, u = np.nonzero(instance == asset)
            if len(u) > 20:
                u = u + 512 * (u < 256) * (np.ptp(u) > 256)
                box = 4 * u.min(), 4 * v.min(), 4 * (u.max() % 512 + 1), 4 * (v.max() + 1)
                rows.append(
                    f"{survey.view_name(view)},{plant.concepts[asset]},{','.join(map(str, box))},0.9{extra(asset)}"
                )
    path.write_text(
        "\n".join([f"view,label,left,top,right,bottom,score{',encoder,embedding' * bool(extra(0))}", *rows])
    )
    return path


def test_twenty_objects_keep_their_anchors_and_each_gets_a_cluster(site, tmp_path):
    plant = hall(21)
    site.map(**write_hall(tmp_path, plant, CLEAN, 21, 16, 3000)[0])
    assert (
        value(site, "select max(n) from (select count(*) n from anchors where decision = 'kept' group by region)") == 3
    )
    assert value(site, "select count(*) from anchors where (scale, aspect, decision) = (1, 1, 'capacity')") == 0
    linked = """select count(distinct object) from anchor_clusters c join sightings s using (hypothesis)
                where c.state = 'confirmed' and s.state = 'confirmed' and decision = 'kept'"""
    assert value(site, linked) >= 0.85 * len(plant.concepts)


def test_every_keep_or_drop_is_a_row_that_names_its_cause(mapped):
    assert column(mapped, "select distinct count(*) from anchors group by region") == [9]
    assert set(column(mapped, "select decision from anchors")) == {"kept", "overlap", "capacity"}
    assert not column(mapped, "from anchors where (decision = 'kept') <> (cluster notnull)")
    causes = """select distinct b.decision from anchors a left join anchors b on b.id = a.absorbed_by
                where a.decision = 'overlap'"""
    assert column(mapped, causes) == ["kept"]
    causes = """select distinct b.decision from anchor_clusters a left join anchor_clusters b on b.id = a.suppressed_by
                where a.decision = 'suppressed'"""
    assert column(mapped, causes) == ["kept"]


def test_clusters_are_complete_link_with_one_anchor_a_view(mapped):
    assert not column(
        mapped, "select cluster from anchors where cluster notnull group by cluster, view having count(*) > 1"
    )
    within = """select min(affinity) from region_pairs p join anchors a on a.region = region_a
                join anchors b on b.region = region_b and a.cluster = b.cluster"""
    assert value(mapped, within) >= 0.2 > value(mapped, "select min(affinity) from region_pairs")


def test_transfer_needs_depth_and_is_named_otherwise_without_it(site, lone_tank):
    _, options, _ = lone_tank
    site.map(**options | {"depth": None})
    assert value(site, "select count(transfer_iou) + count(embedding_cosine) from consistency") == 0
    assert value(site, "select median(angular_overlap) from consistency") > 0.6
    site.map(depth=options["depth"])
    assert value(site, "select count(angular_overlap) from consistency") == 0
    assert value(site, "select median(transfer_iou) from consistency") > 0.8


def test_transfer_falls_when_a_view_finds_only_half_of_the_object_and_consensus_restores_it(site, lone_tank, tmp_path):
    plant, options, poses = lone_tank
    rows = np.nonzero(render(plant, poses[2], CAMERA).instance == 0)[0]

    def halve(view, arrays):
        arrays["scores"][:, : int(np.median(rows)) * (view == 2)] = 0

    site.map(**options | {"cams": edit_arrays(options["cams"], tmp_path / "cams", halve)})
    halved = "select median(transfer_iou) from consistency where ('view0002' in (view_a, view_b)) = ?"
    assert 0.35 < value(site, halved, True) < 0.65 < value(site, halved, False)
    centre = "select lat_deg, consensus_lat_deg from anchors where view = 'view0002' and consensus_lat_deg notnull"
    (row,) = site.sql(centre).to_pylist()
    assert row["consensus_lat_deg"] > row["lat_deg"] + 0.5


def test_consistency_and_utility_match_a_plain_count(site, lone_tank):
    _, options, _ = lone_tank
    site.map(**options)
    tracks = set(value(site, "select tracks from sightings where object = 'tank-1'"))
    for row in site.sql("from consistency join sightings using (hypothesis) where object = 'tank-1'").to_pylist():
        a, b = (
            tracks & set(column(site, "select track from observations where view = ?", row[k]))
            for k in ("view_a", "view_b")
        )
        assert (row["shared_tracks"], row["track_jaccard"]) == (len(a & b), len(a & b) / len(a | b))
        assert row["smaller_view_coverage"] == len(a & b) / min(len(a), len(b))
    for row in site.sql(f"select *, {WINDOW} as w from object_views where object = 'tank-1'").to_pylist():
        mass = np.load(options["cams"] / f"{row['view']}.npz")["scores"][0] * CAMERA.solid_angles()
        inside = Window(*row["w"]).contains(CAMERA.grid())
        assert row["mass_recall"] == pytest.approx(mass[inside].sum() / mass.sum(), rel=0.15)
        assert row["sphere_fraction"] == pytest.approx(CAMERA.solid_angles()[inside].sum() / (4 * np.pi), rel=0.06)


def test_a_detectors_boxes_alone_give_anchors_and_objects(site, supplied, plant, poses, tmp_path):
    boxes = detect(tmp_path / "boxes.csv", plant, poses, lambda asset: f",my-encoder/1,{asset} 1 0.5")
    site.map(poses=supplied["poses"], tracks=supplied["tracks"], anchors=boxes)
    assert column(site, "select distinct source from anchors") == ["supplied"]
    assert plant_f1(confirmed(site), plant) > 0.85  # it was shown no pipes
    assert value(site, "select median(embedding_cosine) from consistency") == pytest.approx(1)
    assert not column(site, "select source from edges union select target from edges except select id from nodes")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["view0001,tank,10,10,90,90,0.9,a,1 2", "view0002,tank,10,10,90,90,0.9,b,1 2"], "line 3.*two encoders"),
        (["view0001,tank,10,10,90,90,0.9,a,1 2", "view0002,tank,10,10,90,90,0.9,a,1"], "line 3.*as many"),
        (["view0001,tank,0.1,0.1,0.3,0.3,0.9,a,1"], "Give pixels"),
        (["view0001,tank,10,10,90,2000,0.9,a,1"], "line 2.*2048×1024"),
        (["view0001,tank,10,10,90,90,90,a,1"], "line 2.*score"),
    ],
)
def test_bad_boxes_are_refused(mapped, tmp_path, rows, message):
    (tmp_path / "b.csv").write_text("\n".join(["view,label,left,top,right,bottom,score,encoder,embedding", *rows]))
    with pytest.raises(InputError, match=message):
        mapped.ingest(anchors=tmp_path / "b.csv")


def test_clumps_of_tracks_on_one_plain_object_are_fused_with_their_lineage(site, lone_tank, tmp_path):
    _, options, _ = lone_tank
    site.map(**options)
    clumps = """select id from tracks where z > 0.1
                and (abs(x - 7) > 1.1 or abs(y - 4) > 1.1 or y < 3.3 and abs(z - 1.3) between 0.7 and 1)"""
    kept, (header, *rows) = set(column(site, clumps)), options["tracks"].read_text().splitlines()
    (tmp_path / "t.csv").write_text("\n".join([header, *(row for row in rows if row.split(",")[0] in kept)]))
    site.map(tracks=tmp_path / "t.csv", settings={"hypotheses.max_separated": 0.05})
    assert list(places(site)) == ["tank-1"]
    members = value(site, "select members from sightings where object = 'tank-1'")
    assert len(members) >= 2
    assert {f"hypothesis:{member}" for member in members} <= set(site.lineage("tank-1")["node"].to_pylist())
    pooled = column(site, "select unnest(tracks) from hypotheses where list_contains(?, id)", members)
    assert sorted(pooled) == value(site, "select tracks from sightings where object = 'tank-1'")


def test_rival_concepts_never_fuse_and_soft_nms_keeps_the_score(mapped, tmp_path):
    (tmp_path / "c.toml").write_text("[a]\nproxies = { tank = 1 }\n[b]\nproxies = { tank = 0.98, pipe = 0.02 }")
    mapped.map(concepts=tmp_path / "c.toml")
    twins = "select distinct (contradiction, affinity, fused)::text from affinities where geometry > 0.99"
    assert column(mapped, twins) == ["(concept, 0.0, false)"]
    assert not column(mapped, "from sightings s join hypotheses h on h.id = s.hypothesis where s.score <> h.score")
    decayed = "select count(*) from objects where state = 'ambiguous' and rank_score < 0.2 * score"
    assert value(mapped, decayed) == len(places(mapped, "ambiguous")) / 2


def test_boxes_in_batches_say_the_same_as_in_one_table(site, supplied, plant, poses, tmp_path):
    header, *rows = detect(tmp_path / "all.csv", plant, poses).read_text().splitlines()
    tanks = [row for row in rows if ",tank," in row and row < "view0002"]
    drums = [row for row in rows if ",drum," in row and row > "view0002"]
    site.ingest(poses=supplied["poses"], tracks=supplied["tracks"])
    said = []
    for batches in ([tanks, drums], [tanks + drums]):
        for batch in batches:
            (tmp_path / "b.csv").write_text("\n".join([header, *batch]))
            site.map(anchors=tmp_path / "b.csv")
        said.append(site.sql("select id, state, score from hypotheses order by id"))
    assert said[0] == said[1]


def test_a_wide_box_stays_where_it_was_drawn(mapped, tmp_path):
    (tmp_path / "b.csv").write_text("view,label,left,top,right,bottom\nview0001,pipe,100,300,1100,360")
    mapped.ingest(anchors=tmp_path / "b.csv")
    boxes = value(mapped, "select boxes from stored.boxes where view = 'view0001'")
    assert all(27 < box["lat_deg"] < 37 for box in boxes)
    assert boxes[0]["lon_deg"] < -125 and boxes[-1]["lon_deg"] > -25
