"""A short run of benchmarks/fuzz.py, and faults that longer ones have found."""

import struct

import numpy as np
import pytest
from fuzz import campaign, write_forms, write_site

from panorai_graph import InputError

SLOW = ("kalibr", "basalt", "opencv-yml", "workbook", "e57-spherical", "e57-pinhole")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("forms")


@pytest.fixture(scope="module")
def forms(root):
    return write_forms(root)


def test_a_damaged_file_gives_valid_data_or_an_error_that_names_it(forms):
    outcomes = {name: set(campaign(name, form, 3 if name in SLOW else 12)) for name, form in forms.items()}
    assert set().union(*outcomes.values()) == {"read", "refused"}, outcomes


def test_an_ingest_takes_a_damaged_file_or_leaves_the_site_alone(root, forms):
    counts = campaign("cams", forms["cams"], 20, site=write_site(root), ingest_every=100)
    assert counts.keys() == {"read", "refused", "ingested", "ingest refused"}


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "cause"),
    [
        ("colmap-text", "cameras.txt", b"51.2", b"1e-320", "describe no lens"),
        ("nerfstudio-sphere", "transforms.json", b'"fl_x": 8.0', b'"fl_x": 1e14', "describe no panorama"),
        ("opensfm", "reconstruction.json", b"view0001", rb"\ud800", "not text"),
        ("controls", "c.csv", b"1,5", b"1e200", "too large"),
        ("concepts", "c.toml", b"0.5", b"[" * 3000, "not valid TOML"),
        ("e57-spherical", "s.e57", b"UTF-8", b"UTF-9", "unknown encoding"),
        ("depth.tif", "*.tif", struct.pack("<HHII", 257, 4, 1, 8), struct.pack("<HHII", 257, 4, 1, 80), "do not fill"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rare_damage_is_refused_with_its_cause(root, forms, name, file, old, new, cause):
    (path,) = (root / name).rglob(file)
    path.write_bytes((sound := path.read_bytes()).replace(old, new))
    try:
        with pytest.raises(InputError, match=cause):
            forms[name].read(forms[name].path)
    finally:
        path.write_bytes(sound)


def test_a_lesson_needs_a_positive_example(forms, tmp_path):
    np.savez(path := tmp_path / "l.npz", **dict(np.load(forms["lessons"].path)) | {"positive": np.zeros(6, bool)})
    with pytest.raises(InputError, match="not a file of taught concepts"):
        forms["lessons"].read(path)
