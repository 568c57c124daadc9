import shutil

import numpy as np
import pytest
from helpers import column, computed, edit_arrays, value
from PIL import Image

from panorai_graph import InputError, SiteError


def folder(path, **files):
    path.mkdir()
    for name, source in files.items():
        shutil.copy(source, path / f"{name}.jpg")
    return path


def pose_table(path, *names):
    path.write_text("name,x,y,z,qw,qx,qy,qz\n" + "".join(f"{name},{x},0,0,1,0,0,0\n" for x, name in enumerate(names)))
    return path


def test_two_folders_may_hold_the_same_name_and_content_counts_once(site, photos, tmp_path):
    site.ingest(folder(tmp_path / "monday", IMG_0001=photos[0], copy=photos[0]))
    site.ingest(folder(tmp_path / "tuesday", IMG_0001=photos[1]), poses=pose_table(tmp_path / "p.csv", "IMG_0001"))
    assert site.sql("select name, registered from views order by name").to_pydict() == {
        "name": ["IMG_0001.jpg", "tuesday/IMG_0001.jpg"],
        "registered": [False, True],
    }
    site.ingest(tmp_path / "monday", tmp_path / "tuesday")
    assert site.version == 2


def test_unreadable_photos_are_named_and_nothing_is_ingested(site, photos, tmp_path):
    source = folder(tmp_path / "photos", good=photos[0])
    (source / "cut.jpg").write_bytes(photos[1].read_bytes()[:20_000])
    (source / "text.png").write_text("no picture")
    with pytest.raises(InputError, match=r"(?s)cut\.jpg.*text\.png"):
        site.ingest(source)
    assert site.version == 0
    assert [path.name for path in site.path.iterdir()] == ["catalog.sqlite"]


def test_litter_is_passed_over_and_subfolders_are_not(site, photos, tmp_path):
    source = folder(tmp_path / "photos", **{"é 1": photos[0]})
    folder(source / "deck", b=photos[1])
    for name in (".DS_Store", "._é 1.jpg", "é 1.xmp"):
        (source / name).write_text("litter")
    site.ingest(source)
    assert column(site, "select name from views order by name") == ["deck/b.jpg", "é 1.jpg"]


def test_survey_and_concepts_stay_until_changed(site, photos):
    site.ingest(photos[0])
    assert "vessel" in column(site, "select id from concepts")
    site.ingest(photos[1], survey="2027", concepts="indoor")
    site.ingest(photos[2])
    assert column(site, "select survey from views order by name") == ["first", "2027", "2027"]
    assert "vessel" not in column(site, "select id from concepts")


def test_supplied_poses_keep_their_coordinates_and_register_at_once(site, supplied, poses):
    site.ingest(**supplied)
    assert column(site, "select distinct status from views") == ["ok"]
    np.testing.assert_allclose(column(site, "select [x, y, z] from views order by name"), poses.centre, atol=1e-6)
    assert sorted(column(site, "select id from concepts")) == ["cabinet", "drum", "pipe", "tank", "valve"]
    depth = site.depth("view0003")
    assert (depth.range == np.load(supplied["depth"] / "view0003.npz")["range"])[depth.support].all()


def test_stating_the_unit_makes_a_frame_metric_without_recomputing(site, supplied):
    site.map(**supplied | {"units": None})
    assert column(site, "select distinct mode from objects where x notnull") == ["scale_free_3d"]
    before = value(site, "select max(x) from objects")
    site.ingest(units="ft")
    assert column(site, "select distinct mode from objects where x notnull") == ["metric_3d"]
    assert value(site, "select max(x) from objects") == pytest.approx(0.3048 * before)
    assert computed(site.run()) == {}


def test_photos_attach_to_views_that_came_without(mapped, photos):
    mapped.ingest(photos[0].parent)
    assert mapped.sql("select count(*) n, count(photo) photos from views").to_pylist() == [{"n": 10, "photos": 10}]


def test_an_ambiguous_or_stray_name_is_refused(site, photos, tmp_path):
    source = folder(tmp_path / "photos")
    folder(source / "a", one=photos[0])
    folder(source / "b", one=photos[1])
    with pytest.raises(InputError, match=r"could mean a/one\.jpg, b/one\.jpg"):
        site.ingest(source, poses=pose_table(tmp_path / "p.csv", "one"))
    with pytest.raises(InputError, match="names no view"):
        site.ingest(source, poses=pose_table(tmp_path / "p.csv", "two"))
    site.ingest(source, poses=pose_table(tmp_path / "p.csv", "C:\\survey\\photos\\b\\one.JPG", "later"))
    assert column(site, "select name from views where registered") == ["b/one.jpg"]


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("cams", lambda a: a.update(scores=a["scores"] * 9), r"in \[0, 1\]"),
        ("cams", lambda a: a.update(scores=a["scores"].T), "channels, H, W"),
        ("cams", lambda a: a.update(channels=a["channels"].astype(object)), "plain arrays"),
        ("cams", lambda a: a.pop("support"), "lacks support"),
        ("depth", lambda a: a.update(range=-a["range"]), "positive"),
        ("depth", lambda a: a.update(range=a["range"].T, support=a["support"].T), "neither the shape"),
    ],
)
def test_bad_side_arrays_are_named(site, supplied, tmp_path, kind, change, message):
    broken = edit_arrays(supplied[kind], tmp_path / kind, lambda view, arrays: view == 4 and change(arrays))
    with pytest.raises(InputError, match=f"view0004.npz.*{message}"):
        site.ingest(**supplied | {kind: broken})
    assert site.version == 0


def test_a_proxy_that_no_evidence_offers_changes_nothing(site, photos, tmp_path):
    (tmp_path / "c.toml").write_text("[fridge]\nproxies = { refridgerator = 1 }")
    with pytest.raises(InputError, match="Did you mean 'refrigerator'"):
        site.ingest(photos[0], concepts=tmp_path / "c.toml")
    assert site.version == 0


def test_a_mask_keeps_its_pixels_out_of_tracks(mapped, tmp_path):
    left = "select count(*) from observations where view = 'view0002' and bx < -0.01"
    assert value(mapped, left) > 50
    (tmp_path / "masks").mkdir()
    Image.fromarray(np.tile(np.arange(64) >= 32, (32, 1))).save(tmp_path / "masks" / "view0002.jpg.png")
    mapped.map(masks=tmp_path / "masks")
    assert value(mapped, left) == 0


def test_a_past_version_is_read_only(mapped):
    with pytest.raises(SiteError, match="read-only"):
        mapped.at(1).ingest(units="m")


XS = "select name, x from views order by name"


def test_side_data_never_reaches_another_survey(site, tmp_path):
    site.ingest(poses=pose_table(tmp_path / "p.csv", "a", "b"))
    site.ingest(poses=pose_table(tmp_path / "p.csv", "a"), survey="second")
    site.ingest(poses=pose_table(tmp_path / "p.csv", "b"))
    assert site.sql(XS).to_pydict() == {"name": ["a", "b", "second/a", "second/b"], "x": [0, 1, 0, 0]}


def test_rows_for_another_folder_do_not_move_this_ones_photos(site, photos, tmp_path):
    site.ingest(folder(tmp_path / "jan", one=photos[0], two=photos[1]))
    site.ingest(poses=pose_table(tmp_path / "p.csv", "feb/one.jpg", "jan/two.jpg", "feb/two.jpg"))
    assert site.sql(XS)["x"].to_pylist() == [None, 1]
    site.ingest(folder(tmp_path / "feb", one=photos[2]), poses=pose_table(tmp_path / "p.csv", "two", "x", "one"))
    assert site.sql(XS).to_pydict() == {"name": ["feb/one.jpg", "one.jpg", "two.jpg"], "x": [2, None, 1]}


def test_a_corrected_lens_needs_its_rasters_again(site, tmp_path):
    Image.new("L", (64, 64), 255).save(picture := tmp_path / "a.png")
    mask = shutil.copy(picture, folder(tmp_path / "masks"))
    site.ingest(picture, masks=mask, camera="fisheye:180")
    with pytest.raises(InputError, match="masks for its old camera"):
        site.ingest(picture, camera="fisheye:200")
    site.ingest(picture, masks=mask, camera="fisheye:200")
    assert value(site, "select mask_camera->>'fov_deg' from stored.views") == "200.0"


def test_a_view_without_a_photo_takes_its_shape_from_a_later_raster(site, tmp_path):
    site.ingest(poses=pose_table(tmp_path / "p.csv", "a"), camera="pinhole:70")
    np.savez(tmp_path / "a.npz", range=np.ones((30, 40)), support=np.ones((30, 40), bool))
    site.ingest(depth=tmp_path / "a.npz", camera="pinhole:70")
    assert value(site, "select camera from depths") == value(site, "select camera from views")


def test_a_name_that_is_not_utf8_is_a_clear_error(site, photos, tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        site.ingest(folder(tmp_path / "photos", **{"K\udcfchler": photos[0]}))
