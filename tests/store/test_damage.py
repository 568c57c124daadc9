import pytest
from helpers import computed, value
from PIL import Image

from panorai_graph import SiteError
from panorai_graph.store.store import Store


def spoil(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


def damage(site, **options):
    return sorted((row["kind"], row["holds"]) for row in site.verify(**options).to_pylist())


def test_a_repair_and_a_run_bring_back_the_same_objects_and_ids(stored):
    def register():
        return [stored.sql(f"{sql} ORDER BY ALL") for sql in ("SELECT id, state, tag, x FROM objects", "FROM events")]

    stored.run()  # whatever later releases have made stale
    before, version = register(), stored.version
    samples = value(stored, "SELECT arrays FROM stored.surfaces WHERE survey = 'spring'")
    spoil(stored.path / "blobs" / samples[:2] / samples)
    with pytest.raises(SiteError, match=f"{samples} is altered"):
        Store(stored.path).snapshot().blobs.bundle(samples)
    max(stored.path.glob("tables/sightings-*")).unlink()
    (tracks := max(stored.path.glob("tables/tracks-*"))).write_bytes(bytes(99) + tracks.read_bytes()[99:])
    with pytest.raises(SiteError, match=f"{tracks.name} is altered"):
        stored.sql("FROM tracks")
    assert [kind for kind, _ in damage(stored)] == ["derived"] * 3
    stored.verify(repair=True)
    assert computed(stored.run()) == {"triangulate": 2, "surfaces": 1, "reduction": 1}  # one file held both surveys
    assert register() == before
    assert damage(stored) == [("history", "sightings"), ("history", "tracks")]
    with pytest.raises(SiteError, match="is altered"):
        stored.at(version).sql("FROM tracks")
    stored.compact(drop_before=stored.version)
    assert not damage(stored)


def test_what_a_person_gave_is_never_repaired_away(stored):
    version = stored.version
    for table in ("poses", "reviews"):
        min(stored.path.glob(f"tables/{table}-*")).unlink()
    assert damage(stored, repair=True) == [("original", "poses"), ("original", "reviews")]
    assert stored.version == version


def test_a_damaged_photo_is_named_and_ingesting_it_again_mends_it(site, tmp_path):
    Image.effect_noise((512, 256), 40).save(photo := tmp_path / "a.jpg")
    site.ingest(photo)
    spoil(next(site.path.glob("blobs/*/*")))
    with pytest.raises(SiteError, match="is altered"):
        site.run("features")
    assert damage(site, repair=True) == [("original", "views.photo of a.jpg")]
    site.ingest(photo)
    assert not damage(site)
