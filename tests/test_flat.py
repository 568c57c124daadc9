"""The whole product on real photos."""

import pytest
from helpers import computed, value
from PIL import Image
from scoring import LABELS, flat_score, labelled_score


@pytest.mark.xdist_group("flat")
def test_the_flat_maps_and_one_more_photo_costs_one_photos_features(flat, data, tmp_path):
    site, photos = flat, sorted((data / "flat/images").iterdir())
    assert value(site, "select count(*) from views where status = 'ok'") == 8
    hits, extras = flat_score(site)
    assert len(hits) == 6
    assert len(extras) <= 1
    assert {"vessel", "piano"}.isdisjoint(extras)
    assert computed(site.run()) == {}
    nodes = " ".join(site.lineage("bed-1")["node"].to_pylist())
    assert all(f"model:{name}" in nodes for name in ("microsoft/resnet-50@", "facebook/dinov2", "google/siglip"))

    depth = site.evaluate("depth").to_pylist()[-1]
    assert (depth["against"], depth["scaling"]) == ("tracks", "none")
    assert depth["median_rel"] < 0.03
    assert depth["sphere"] > 0.8

    said = site.explain("sofa-1", picture=tmp_path / "sofa.png")
    assert said["topic"].to_pylist().count("verification") == 3
    assert Image.open(tmp_path / "sofa.png").width == 1200

    (tmp_path / "words.toml").write_text('[kettle]\nphrases = ["kettle"]\n[valve]\nphrases = ["industrial valve"]')
    site.ingest(concepts=tmp_path / "words.toml")
    assert set(computed(site.run())) <= {"wording", "verification", "hypotheses", "anchors", "fusion", "reduction"}
    assert labelled_score(site, LABELS / "flat-tuning.json")[:2] == (["kettle"], [])

    site.ingest(photos[2])
    counts = computed(site.run("appearance", "depth"))
    assert (counts["features"], counts["appearance"]) == (1, 1)
    assert counts["stereo"] <= 4
    site.withdraw(photos[5].name)
    assert {row["stage"]: row["stale"] for row in site.status().to_pylist()}["groups"] == 1


def test_cars_in_a_row_come_out_once_each_and_the_survey_vehicle_never(site, data):
    site.map(data / "street-three", concepts=LABELS / "street.toml")
    hits, extras, _ = labelled_score(site, LABELS / "street.json")
    assert len(hits) >= 3
    assert extras == []

    before = site.map(settings={"groups.per_view": 25})  # fewer crops for the folds to read
    measures = {row["measure"]: row["value"] for row in site.evaluate().to_pylist()}
    assert measures["repeatability"] > 0.5
    assert measures["centre_percentile"] > 0.9
    assert site.objects() == before
    assert not computed(site.run(settings={"hypotheses.max_views": 63})).keys() & {"crops", "verification"}
    assert site.objects() == before  # though the folds had more crops read
    # Had its own crop counted, a fold would give an object the score that the site gives it.
    sql = "select count(*) from fold_hypotheses f join sightings s using (score) where s.state = 'confirmed'"
    assert value(site, sql) == 0 < value(site, "select count(*) from fold_hypotheses where state = 'confirmed'")
