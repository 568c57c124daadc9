import re
import signal
import socket
import subprocess
import sys
from http.client import HTTPConnection

import numpy as np
import pyarrow as pa
import pytest
import viser
from helpers import column
from websockets.sync.client import connect

from panorai_graph.errors import InputError
from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.geometry.poses import Pose
from panorai_graph.site import Site
from panorai_graph.synthetic.survey import write_poses
from panorai_graph.web import viewer_access
from panorai_graph.web.viewer import serve
from panorai_graph.web.viewer_scene import Place, Viewer, places_of, rows_in

GRID = np.array([512_345.678, 7_654_321.123, 12])
HANDSHAKE = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
    "Sec-WebSocket-Protocol": f"viser-v{viser.__version__}",
}


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listener, viewer_access.guarded_server(listener) as server:
        yield server


@pytest.fixture
def walked(site, poses, tmp_path):
    """Only stations, on a map grid."""
    site.ingest(poses=write_poses(tmp_path / "poses.csv", Pose(poses.centre + GRID, poses.world_from_cam)))
    return site


def ask(port, path="/", **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        connection.close()
        return response


def test_only_its_own_page_gets_the_scene(server, monkeypatch):
    port = server.get_port()
    own, other = f"localhost:{port}", f"other.test:{port}"
    assert ask(port, Host=own, Origin=f"http://{own}", **HANDSHAKE).status == 101
    for origin in ({"Origin": f"http://{other}"}, {"Origin": "http://localhost:1"}, {"Origin": "null"}, {}):
        assert ask(port, Host=own, **origin, **HANDSHAKE).status == 403
    assert ask(port, Host=other, Origin=f"http://{other}", **HANDSHAKE).status == 400
    assert ask(port, Host=other).status == 400
    assert ask(port, "/?playbackPath=data:,").headers["Location"] == "/"
    assert re.match("default-src 'self'.*frame-ancestors 'none'", ask(port).headers["Content-Security-Policy"])
    monkeypatch.setattr("viser._viser.ViserTunnel", None)
    assert server.request_share_url() is None


def test_it_says_why_it_cannot_start(site, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="is in use"):
        serve(site, "127.0.0.1", taken.getsockname()[1])
    for host, cause in {"0.0.0.0": "ssh -L", "": "ssh -L", "127.0.0.1": "no splat and no view"}.items():
        with pytest.raises(InputError, match=cause):
            serve(site, host, 0)
    monkeypatch.setitem(sys.modules, "viser", None)
    with pytest.raises(InputError, match=r"\.\[3d\]"):
        serve(site, "127.0.0.1", 0)


def test_a_site_without_a_splat_is_served_until_ctrl_c(walked):
    code = "import sys, signal, panorai_graph.web.viewer as v; signal.signal(2, signal.default_int_handler); "
    code += "import panorai_graph; v.serve(panorai_graph.open(sys.argv[1]), 'localhost', 0)"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, walked.path], **pipes) as child:
        try:
            address = re.search(r"http://(\S+)/", child.stderr.readline())[1]
            assert "run SITE splat" in child.stderr.readline()
            protocols = [HANDSHAKE["Sec-WebSocket-Protocol"]]
            with connect(f"ws://{address}", origin=f"http://{address}", subprotocols=protocols, proxy=None) as page:
                assert page.recv(30)
                child.send_signal(signal.SIGINT)
                assert (*child.communicate(timeout=30), child.returncode) == ("", "", 0)
        finally:
            child.kill()


@pytest.mark.parametrize("size", [1e-5, 300])
def test_gaussians_of_any_size_on_a_map_grid_reach_the_browser_in_place(server, walked, poses, size, monkeypatch):
    count, quarter_turn = len(poses), [2.0, 0, 0, 2]
    scales, turns = np.log(size * np.tile([1, 0.5, 0.25], (count, 1))), np.tile(quarter_turn, (count, 1))
    at_stations = Gaussians(poses.centre + GRID, scales, turns, np.zeros(count), np.zeros((count, 1, 3)))
    monkeypatch.setattr(Site, "splat", lambda *_: at_stations, raising=False)
    (place,) = places_of(walked).values()
    Viewer(server, walked, {"mine": Place(place.space, "mine")})
    splat, stations = (server.scene.get_handle_by_name(name) for name in ("/splat", "/stations"))
    centres = stations.batched_positions
    np.testing.assert_allclose(splat.centers * splat.scale, centres, atol=1e-4)
    step = np.ptp(poses.centre[:, 0]) / np.ptp(centres[:, 0])
    np.testing.assert_allclose((centres - centres[0]) * step, poses.centre - poses.centre[0], atol=1e-4)
    shape = splat.covariances[0].astype(float) * (splat.scale * step / size) ** 2
    np.testing.assert_allclose(shape, np.diag([0.25, 1, 0.0625]), atol=1e-3)
    assert np.isclose(centres, server.initial_camera.position).all(axis=1).any()


def test_objects_have_boxes_and_plain_labels_and_proposals_are_hidden(server, mapped):
    first, second, *_ = column(mapped, "SELECT id FROM objects WHERE state = 'confirmed' ORDER BY id")
    mapped.review("tag", first, value="../<b>{V}</b>")
    mapped.review("reject", second)
    Viewer(server, mapped, places_of(mapped))
    node, confirmed = server.scene.get_handle_by_name, mapped.objects(state="confirmed").to_pylist()
    assert node("/confirmed").visible and node("/confirmed-labels").visible
    assert not node("/proposed").visible and not node("/proposed-labels").visible
    assert f"../<b>{{V}}</b> ({first})" in [node(f"/confirmed-labels/{n}").text for n in range(len(confirmed))]
    drawn = np.ptp(node("/confirmed").points.reshape(len(confirmed), 24, 3), axis=1)
    sides = np.array([[row[f"max_{axis}"] - row[f"min_{axis}"] for axis in "xyz"] for row in confirmed])
    np.testing.assert_allclose(drawn / drawn.max(), sides / sides.max(), atol=1e-4)


def test_removed_and_unplaced_objects_and_other_spaces_are_left_out(mapped, monkeypatch):
    (place,), (kept, removed, unplaced, *_) = places_of(mapped).values(), mapped.objects().to_pylist()
    register = pa.Table.from_pylist([kept, removed | {"removed_in": "later"}, unplaced | {"x": None}])
    monkeypatch.setattr(Site, "objects", lambda _: register)
    assert rows_in(mapped, place.space)[1] == [kept]
    assert rows_in(mapped, "another") == ([], [])
