import gzip
from dataclasses import replace

import numpy as np
import pytest

from panorai_graph.errors import InputError
from panorai_graph.formats.ply import read_cloud, write_cloud
from panorai_graph.formats.splat_files import read_splat, write_splat
from panorai_graph.geometry.gaussians import Gaussians

SAMPLE = "formats/3dgs/test-splat.3-points-from-train"


def gaussians(degree=1, count=20):
    rng = np.random.default_rng(0)
    shapes = [(3,), (3,), (4,), (), ((degree + 1) ** 2, 3)]
    means, scales, *rest = (rng.normal(size=(count, *shape)).astype(np.float32) for shape in shapes)
    return Gaussians(means.astype(float), scales - 4, *rest)


def assert_same(found, expected):
    for name, values in vars(found).items():
        assert values.dtype == (np.float64 if name == "means" else np.float32)
        np.testing.assert_array_equal(values, getattr(expected, name))


def split(path):
    """A float32 file's property names and rows."""
    header, body = path.read_bytes().split(b"end_header\n")
    names = [line.split()[2] for line in header.decode().splitlines() if line.startswith("property")]
    return names, np.frombuffer(body, "<f4").reshape(-1, len(names))


@pytest.fixture
def path(tmp_path):
    write_splat(tmp_path / "splat.ply", gaussians(), "a test")
    return tmp_path / "splat.ply"


def test_real_file_agrees_with_its_twins_in_other_formats(data):
    found = read_splat(data / f"{SAMPLE}.ply")
    twin = np.fromfile(
        data / f"{SAMPLE}.splat", [("mean", "f4", 3), ("size", "f4", 3), ("rgba", "u1", 4), ("q", "u1", 4)]
    )
    np.testing.assert_allclose(found.means, twin["mean"])
    np.testing.assert_allclose(np.exp(found.log_scales), twin["size"], rtol=1e-5)
    np.testing.assert_allclose(255 * np.column_stack([found.colours, found.opacities]), twin["rgba"], atol=1)
    turns = found.quaternions / np.linalg.norm(found.quaternions, axis=1, keepdims=True)
    np.testing.assert_allclose(128 * turns + 128, twin["q"], atol=1.5)
    # An SPZ ends with the higher harmonics, channel last, in steps of up to 1/8. Its axes may flip their signs.
    coarse = np.frombuffer(gzip.decompress((data / f"{SAMPLE}.spz").read_bytes())[-135:], "u1") / 128 - 1
    np.testing.assert_allclose(abs(found.harmonics[:, 1:]).ravel(), abs(coarse), atol=0.067)


def test_real_file_is_written_back_as_its_trainer_laid_it_out(data, path):
    write_splat(path, read_splat(data / f"{SAMPLE}.ply"), "again")
    (names, rows), (real_names, real_rows) = split(path), split(data / f"{SAMPLE}.ply")
    assert names == real_names
    np.testing.assert_array_equal(np.delete(rows, [3, 4, 5], 1), np.delete(real_rows, [3, 4, 5], 1))


@pytest.mark.parametrize("degree", range(4))
def test_every_degree_survives_a_round_trip(path, degree, caplog):
    write_splat(path, gaussians(degree), "two\nlines")
    assert_same(read_splat(path), gaussians(degree))
    np.testing.assert_array_equal(read_cloud(path), gaussians().means)
    assert not caplog.records


@pytest.mark.parametrize(
    ("form", "kind", "code"),
    [("ascii", "float", None), ("binary_big_endian", "double", ">f8"), ("binary_little_endian", "float32", "<f4")],
)
def test_other_writers_dialects_read_alike(path, form, kind, code):
    names, rows = split(path)
    names[3] = "confidence"
    order = np.random.default_rng(0).permutation([n for n, name in enumerate(names) if name not in ("ny", "nz")])
    header = ["ply", f"format {form} 1.0", "comment " + "Größe " * 500, "obj_info à", f"element vertex {len(rows)}"]
    header += [f"property {kind} {names[n]}" for n in order]
    header += ["element face 1", "property list uchar int vertex_indices", "end_header", ""]
    text = "".join(" ".join(map(str, row)) + "\r\n" for row in rows[:, order].tolist())
    body = rows[:, order].astype(code).tobytes() if code else text.encode()
    path.write_bytes("\r\n".join(header).encode("latin-1") + body + b"3 0 1 2\r\n")
    assert_same(read_splat(path), gaussians())


def test_map_grid_keeps_its_precision_and_says_how(path, caplog):
    far = replace(gaussians(), means=gaussians().means + np.array([512_345.678, -7_654_321.123, 12]))
    far.means[0] += 1e5  # the sky
    write_splat(path, far, "grid")
    np.testing.assert_allclose(read_splat(path).means[1:], far.means[1:], rtol=0, atol=1e-6)
    assert b"origin 512350 -7654320 10\n" in path.read_bytes()
    assert "512350 -7654320 10" in caplog.text


def test_local_coordinates_are_not_shifted_for_a_distant_sky(path):
    near = replace(gaussians(), means=gaussians().means + 30.1)
    near.means[0] += 1e6
    write_splat(path, near, "local")
    np.testing.assert_allclose(read_cloud(path), near.means, rtol=1e-6)


def test_infinite_logits_are_clamped_and_broken_gaussians_left_out(path, caplog):
    odd = gaussians()
    odd.logits[:2], odd.log_scales[2, 0] = [np.inf, -np.inf], -np.inf
    odd.harmonics[16, 2, 1], odd.quaternions[17], odd.logits[18], odd.log_scales[19] = np.nan, 0, np.nan, 1e3
    write_splat(path, odd, "diverged")
    found = read_splat(path)
    np.testing.assert_array_equal(found.means, odd.means[:16])
    np.testing.assert_allclose(found.opacities[:2], [1, 0], atol=1e-6)
    assert all(np.isfinite(values).all() for values in vars(found).values())
    assert "4 of 20" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda file: file[:-5], "holds 19 vertices, and announces 20"),
        (lambda file: file[:200], "header does not end"),
        (lambda file: b"", "does not begin with 'ply'"),
        (lambda file: file.replace(b"vertex 20", b"vertex " + b"9" * 30), "announces 9999"),
        (lambda file: file.replace(b"vertex 20", b"vertex -1"), "announces -1"),
        (lambda file: file.replace(b"vertex 20", b"vertex 0"), "no Gaussians"),
        (lambda file: file.replace(b"element vertex", b"element chunk"), "compressed.*Convert"),
        (lambda file: file.replace(b"f_rest_8", b"other"), "8 f_rest"),
        (lambda file: file.replace(b"f_rest_8", b"f_rest_9"), "numbered from 0"),
        (lambda file: file.replace(b"scale_2", b"other"), "lacks the properties scale_2"),
        (lambda file: file.replace(b"float nx", b"half-float nx"), "header"),
        (lambda file: file.replace(b"float nx", b"object nx"), "of numbers"),
        (lambda file: file.split(b"end_header")[0] + b"end_header\n" + bytes(9999), "No Gaussian .* a rotation"),
    ],
)
def test_unusable_file_is_named_with_the_cause(path, spoil, cause):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=cause) as error:
        read_splat(path)
    assert str(path) in str(error.value)


def test_other_kinds_of_file_are_told_apart(path):
    write_cloud(path, np.zeros((2, 3)), np.zeros((2, 3)), "cloud")
    causes = {"splat.ply": "point cloud", "a.splat": "Convert", "a.SPZ": "Convert", "absent.ply": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_splat(path.with_name(name))
