"""The whole product on real photos."""

from helpers import computed, places, value
from PIL import Image
from scoring import flat_score


def test_the_flat_maps_and_its_eleventh_photo_costs_one_photos_work(site, data):
    *first, last = sorted((data / "flat/images").iterdir())
    site.map(first, concepts=data / "flat/concepts.toml")
    before = places(site)
    site.ingest(last)
    counts = computed(site.run())
    assert (counts["features"], counts["cams"]) == (1, 1)
    assert value(site, "select count(*) from views where status = 'ok'") == 11
    hits, extras = flat_score(site)
    assert len(hits) >= 4
    assert len(extras) <= 8
    assert all(f"{concept}-1" in before.keys() & places(site).keys() for concept in hits)
    assert computed(site.run()) == {}
    assert any(node.startswith("model:microsoft/resnet-50@") for node in site.lineage("bed-1")["node"].to_pylist())

    measures = {row["measure"]: row["value"] for row in site.evaluate().to_pylist()}
    assert measures["repeatability"] > 0.7
    assert measures["centre_percentile"] > 0.9
    assert measures["embedding_cosine"] > 0.7
    assert measures["transfer_iou"] is None  # there is no depth
    site.explain("bed-1", picture=site.path.parent / "bed.png")
    assert Image.open(site.path.parent / "bed.png").height > 1200

    site.ingest(concepts="indoor")
    assert computed(site.run()).keys().isdisjoint({"features", "match", "register", "triangulate", "cams"})
    assert "bed-1" in places(site)
