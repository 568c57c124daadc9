import os
import shutil

import pytest
from halls import CONDITIONS, write_hall
from scoring import DATA

import panorai_graph
from panorai_graph.geometry.cameras import Panorama
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.plant import build_plant, walk

os.environ["PANORAI_GRAPH_FLOAT32"] = "1"  # so that every CPU gives the tests the same results
SLOWEST = ["flat", "test_teaching.py"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share its fixtures, so they share a worker. The slowest start first, or one worker ends alone."""
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.path.name))
    items.sort(key=lambda item: [*SLOWEST, group := item.get_closest_marker("xdist_group").args[0]].index(group))


@pytest.fixture
def site(tmp_path):
    return panorai_graph.open(tmp_path / "test.site", create=True)


@pytest.fixture(scope="session")
def data():
    if not (DATA / "flat").is_dir():
        pytest.skip(f"no real data at {DATA}; set PANORAI_GRAPH_DATA")
    return DATA


@pytest.fixture(scope="session")
def plant():
    return build_plant(3, length=16)


@pytest.fixture(scope="session")
def poses(plant):
    return walk(plant, 10, 3)


@pytest.fixture(scope="session")
def photos(tmp_path_factory, plant, poses):
    """Ten rendered panoramas, as sorted paths."""
    return sorted(survey.write_photos(tmp_path_factory.mktemp("photos"), plant, poses, Panorama(1024, 512)).iterdir())


@pytest.fixture(scope="session")
def supplied(tmp_path_factory, plant):
    """Ingest options for the same walk without photos: poses, tracks, CAMs and depth."""
    return write_hall(tmp_path_factory.mktemp("supplied"), plant, CONDITIONS["clean"], 3, 10, 2500)[0]


@pytest.fixture(scope="session")
def _mapped(tmp_path_factory, supplied):
    site = panorai_graph.open(tmp_path_factory.mktemp("mapped") / "plant.site", create=True)
    site.map(**supplied)
    return site


@pytest.fixture
def mapped(_mapped, tmp_path):
    """A private copy of that survey's finished site. Copying it also shows that a site can be moved."""
    return panorai_graph.open(shutil.copytree(_mapped.path, tmp_path / "mapped.site"))


@pytest.fixture(scope="session")
def _flat(tmp_path_factory, data):
    site = panorai_graph.open(tmp_path_factory.mktemp("flat") / "flat.site", create=True)
    site.map(sorted((data / "flat/images").iterdir())[3:], concepts=data / "flat/concepts.toml")
    return site


@pytest.fixture
def flat(_flat, tmp_path):
    """A private copy of the flat's last eight photos, mapped. Its tests are in the `xdist_group` "flat"."""
    return panorai_graph.open(shutil.copytree(_flat.path, tmp_path / "flat.site"))
