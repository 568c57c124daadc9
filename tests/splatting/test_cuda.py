"""On a card if there is one, and otherwise in Triton's interpreter."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace

import pytest
import torch
from splat_reference import blended, check_rasteriser, projected, scattered

from panorai_graph.geometry.cameras import Fisheye, Panorama
from panorai_graph.splatting import cpu
from panorai_graph.splatting.blending import CHANNELS, FAINT, PIXELS, ROWS
from panorai_graph.splatting.tiles import Level

triton = pytest.importorskip("triton", reason="triton is not installed")

from panorai_graph.splatting import cuda  # noqa: E402

pytestmark = pytest.mark.xdist_group("splats")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Cameras and counts are small, as the interpreter is slow.
SCENES = {"panorama": (Panorama(24, 12), 30), "fisheye": (Fisheye.inscribed(20, 16, 200), 27)}


@pytest.fixture(scope="module")
def backend():
    """Triton chooses to interpret when it is first imported, which torch.optim and transformers may have done."""
    if DEVICE == "cuda":
        yield cuda
        return
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TRITON_INTERPRET", "1")
            fresh.submit(int)  # starts the process
        yield SimpleNamespace(
            assign=cuda.assign,
            forward=lambda *parts: fresh.submit(cuda.forward, *parts).result(),
            backward=lambda *parts: fresh.submit(cuda.backward, *parts).result(),
        )


@pytest.mark.parametrize("projection", ["ray", "jacobian"])
@pytest.mark.parametrize("name", SCENES)
def test_sums_and_gradients_are_those_of_the_reference(backend, name, projection):
    camera, count = SCENES[name]
    check_rasteriser(backend, camera, projection, count, DEVICE)


def test_faint_solid_and_dark_hold_and_a_dark_tile_reads_no_further_with_any_strides(backend):
    generator = torch.Generator().manual_seed(0)
    rays = torch.cat([torch.rand(1, PIXELS, 2, generator=generator) - 0.5, torch.ones(1, PIXELS, 1)], 2).mT.to(DEVICE)
    splats = torch.rand(40, ROWS, generator=generator).T
    splats[:9] = torch.eye(3).view(9, 1) + 0.1 * splats[:9]
    splats[:6, 1] *= 0.1  # wide, so solid at every pixel
    splats[6:9, 2] *= -1  # behind the camera
    splats[10, :4], splats[10, 4:], splats[14] = torch.tensor([1.1 * FAINT, 1, 1, 0.3]), 0.6, torch.arange(1, 41)
    splats, wanted = (
        splats.to(DEVICE),
        torch.randn(PIXELS, 1, CHANNELS, generator=generator).permute(2, 1, 0).to(DEVICE),
    )
    plain = splats.double().requires_grad_()
    expected = blended(plain, rays)
    (expected * wanted).sum().backward()
    splats[11, -1] = torch.nan  # would spoil the sums even with no weight
    lists = torch.tensor([0, 40], device=DEVICE), torch.arange(40, dtype=torch.int32, device=DEVICE)
    sums = backend.forward(splats, *lists, rays)
    gradient = backend.backward(splats, *lists, rays, sums, wanted)
    assert torch.allclose(sums.double(), expected, rtol=1e-5, atol=1e-6)
    assert torch.allclose(gradient.double(), plain.grad, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("projection", ["ray", "jacobian"])
@pytest.mark.parametrize("camera", [Panorama(200, 100), Fisheye.inscribed(75, 61, 200)])
def test_the_lists_are_those_of_the_cpu_in_any_chunks(camera, projection, monkeypatch):
    monkeypatch.setattr(cuda, "CHUNK", 150)
    seen, tiles = projected(scattered(200), camera, projection)
    levels = tiles.only(torch.arange(len(tiles.rays)) % 3 > 0)
    moved = [Level(level.first.to(DEVICE), level.nodes.to(DEVICE)) for level in levels]
    found = cuda.assign(seen.prints.to(DEVICE), seen.splats[-1].to(DEVICE), moved)
    torch.testing.assert_close(found, cpu.assign(seen.prints, seen.splats[-1], levels), check_device=False)


@pytest.mark.parametrize("count", [0, 10])
def test_no_gaussians_or_no_wanted_tiles_draw_nothing(backend, count):
    seen, tiles = projected(scattered(10)[:count], Panorama(40, 20), "ray", DEVICE)
    levels = tiles.only(torch.full((len(tiles.rays),), count == 0, device=DEVICE))
    starts, members = backend.assign(seen.prints, seen.splats[-1], levels)
    assert starts.tolist() == [0] * (len(tiles.rays) + 1)
    sums = backend.forward(seen.splats, starts, members, tiles.rays)
    gradient = backend.backward(seen.splats, starts, members, tiles.rays, sums, sums + 1)
    assert torch.equal(sums.cpu(), torch.zeros(CHANNELS, len(tiles.rays), PIXELS))
    assert torch.equal(gradient.cpu(), torch.zeros(ROWS, count))


@pytest.mark.skipif(not isinstance(cuda._blend, triton.JITFunction), reason="TRITON_INTERPRET is set")
@pytest.mark.parametrize("capability", [80, 90])
def test_the_kernels_compile_for_real_cards(capability):
    """The interpreter accepts code that the compiler refuses."""
    target = triton.backends.compiler.GPUTarget("cuda", capability, 32)
    for kernel in (cuda._blend, cuda._unblend):
        types = dict.fromkeys(kernel.arg_names, "*fp32") | {"starts": "*i64", "members": "*i32"}
        assert triton.compile(triton.compiler.ASTSource(kernel, types), target, {"num_warps": cuda.WARPS}).asm["cubin"]
