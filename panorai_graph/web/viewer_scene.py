"""What the 3-D view shows, and its controls.

Users' text goes only into labels and menus, which are plain. viser runs markdown as code and reads node names as paths.
"""

import threading
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import trimesh
import viser
from scipy.spatial import KDTree

from panorai_graph.errors import InputError
from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.geometry.poses import Pose, rotation_from_quaternion
from panorai_graph.geometry.sphere import length, unit
from panorai_graph.geometry.types import Floats
from panorai_graph.site import Site
from panorai_graph.store.snapshot import Row

NO_SPLAT = "There is no splat to show. `panorai-graph run SITE splat` trains one."
OVERVIEW = "(overview)"
COLOURS = {"confirmed": (30, 190, 100), "ambiguous": (255, 165, 30), "proposed": (150, 150, 150)}
BOX = [f"{end}_{axis}" for end in ("min", "max") for axis in "xyz"]
# A box's edges (12, 2, 3): whether each end takes the maximum along each axis.
EDGES = np.array([ends for ends in combinations(product((0, 1), repeat=3), 2) if np.not_equal(*ends).sum() == 1])
# In the scene's unit, the usual distance between stations.
MARKER, MARKER_FROM_AFAR, PIVOT = 0.08, 0.3, 0.02


@dataclass(frozen=True)
class Place:
    """Coordinates compare only within a space, so one is shown at a time."""

    space: str | None
    splat: str | None


def places_of(site: Site) -> dict[str, Place]:
    """By their names in the menu: the splats, largest first, and then the spaces that have none."""
    splats = site.sql("""
        SELECT s.id, space, gaussians, psnr FROM splats s LEFT JOIN frames f ON f.id = s.frame
        ORDER BY gaussians DESC, s.id""").to_pylist()
    places = {}
    for row in splats:
        score = "" if row["psnr"] is None else f", {row['psnr']:.1f} dB"
        places[f"{row['id']} ({row['gaussians']:,} Gaussians{score})"] = Place(row["space"], row["id"])
    spaces = site.sql("""
        SELECT space FROM views v JOIN frames f ON f.id = v.frame WHERE status = 'ok'
        GROUP BY space ORDER BY count(*) DESC, space""")["space"].to_pylist()
    covered = {row["space"] for row in splats}
    places |= {f"{space} (no splat)": Place(space, None) for space in spaces if space not in covered}
    if not places:
        raise InputError(f"{site.path} has no splat and no view with a pose to show. Run `map` on its photos first.")
    return places


def rows_in(site: Site, space: str | None) -> tuple[list[Row], list[Row]]:
    """A space's stations, as one view each, and the objects that stand in it."""
    frames = site.sql("SELECT id FROM frames WHERE space = ?", space)["id"].to_pylist()
    views = site.sql("""
        FROM views WHERE status = 'ok'
        QUALIFY row_number() OVER (PARTITION BY coalesce(station, name) ORDER BY name) = 1 ORDER BY name""").to_pylist()
    objects = [row for row in site.objects().to_pylist() if not row["removed_in"] and row["x"] is not None]
    return [row for row in views if row["frame"] in frames], [row for row in objects if row["frame"] in frames]


class Viewer:
    def __init__(self, server: viser.ViserServer, site: Site, places: dict[str, Place]) -> None:
        self._server, self._site, self._places, self._lock = server, site, places, threading.Lock()
        gui = server.gui
        gui.configure_theme(show_logo=False, show_share_button=False, control_width="large")
        server.scene.configure_default_lights(cast_shadow=False)
        gui.set_panel_label(site.path.name)
        self._choice = gui.add_dropdown("Scene", list(places))
        self._notice = gui.add_markdown(NO_SPLAT)
        # Any, as mypy takes the value of a control to be read-only.
        self._station: Any = gui.add_dropdown("Stand at", [OVERVIEW], hint="Or click a station.")
        names = ["Splat", "Stations", "Objects", "Proposed", "Labels"]
        self._toggles = {name: gui.add_checkbox(name, name != "Proposed") for name in names}
        self._nodes: list[tuple[viser.SceneNodeHandle, list[str]]] = []  # each with the toggles that it needs
        self._cameras: dict[str, tuple[Floats, Floats]] = {}  # position and target, by name in the menu
        self._show()
        server.on_client_connect(lambda client: self._stand(client, self._station.value))
        self._choice.on_update(lambda _: self._show())
        self._station.on_update(lambda event: self._stand(event.client, self._station.value))
        for control in (self._station, *self._toggles.values()):
            control.on_update(lambda _: self._refresh())

    def _show(self) -> None:
        with self._lock:
            place = self._places[self._choice.value]
            stations, objects = rows_in(self._site, place.space)
            gaussians = self._site.splat(place.splat) if place.splat else None
            poses = Pose.of(stations)
            points = np.concatenate([poses.centre, _columns(objects, ["x", "y", "z"])])
            origin, step, reach = _placing(poses.centre, gaussians.means if gaussians else points)
            for node, _ in self._nodes:
                node.remove()
            self._nodes = []
            self._notice.visible = not gaussians
            if gaussians:
                self._add_splat(gaussians, origin, step)
            for state in COLOURS:
                self._add_objects(state, [row for row in objects if row["state"] == state], origin, step)
            names, centres = [row["name"] for row in stations], (poses.centre - origin) / step
            self._add_stations(names, centres)
            # The camera orbits its target, so with a target this near, a drag looks round.
            ahead = unit(poses.world_from_cam[:, :, 2] * [1, 1, 0] + [1e-6, 0, 0])
            self._cameras = {OVERVIEW: (np.array([0, -1.1, 1.1]) * reach / step, np.zeros(3))}
            self._cameras |= zip(names, zip(centres, centres + PIVOT * ahead, strict=True), strict=True)
            # From outside, a splat of a room shows only the back of its walls.
            first = names[int(length(centres).argmin())] if gaussians and names else OVERVIEW
            self._station.options, self._station.value = list(self._cameras), first
            start = self._server.initial_camera
            start.position, start.look_at = self._cameras[first]
            start.far = 1e5
        self._refresh()
        for client in self._server.get_clients().values():
            self._stand(client, first)

    def _add_splat(self, gaussians: Gaussians, origin: Floats, step: float) -> None:
        # viser holds covariances as float16, so they are sent in units of a typical Gaussian, and clipped to fit.
        size = float(np.exp(np.median(gaussians.log_scales.max(axis=1))))
        scales = np.exp(gaussians.log_scales - np.log(size)).clip(max=250)
        axes = rotation_from_quaternion(unit(gaussians.quaternions)) * scales[:, None]
        means, covariances = (gaussians.means - origin) / size, axes @ axes.swapaxes(1, 2)
        node = self._server.scene.add_gaussian_splats(
            "/splat", means, covariances, gaussians.colours, gaussians.opacities[:, None], scale=size / step
        )
        self._nodes.append((node, ["Splat"]))

    def _add_objects(self, state: str, rows: list[Row], origin: Floats, step: float) -> None:
        if not rows:
            return
        scene, needs = self._server.scene, ["Objects"] + ["Proposed"] * (state == "proposed")
        # An object that a person added may have a position and no box.
        boxes = _columns(rows, BOX).reshape(-1, 2, 3)
        boxes = (np.where(np.isnan(boxes), _columns(rows, ["x", "y", "z"])[:, None], boxes) - origin) / step
        edges = boxes[:, EDGES, np.arange(3)].reshape(-1, 2, 3)
        lines = scene.add_line_segments(
            f"/{state}", edges, COLOURS[state], thickness=2, thickness_units="screen", visible=False
        )
        labels = scene.add_frame(f"/{state}-labels", show_axes=False, visible=False)
        self._nodes += [(lines, needs), (labels, [*needs, "Labels"])]
        for number, (row, box) in enumerate(zip(rows, boxes, strict=True)):
            text = f"{row['tag']} ({row['id']})" if row["tag"] else row["id"]
            top = np.append(box.mean(axis=0)[:2], box[1, 2])
            scene.add_label(f"{labels.name}/{number}", text, position=top, anchor="bottom-center")

    def _add_stations(self, names: list[str], centres: Floats) -> None:
        if not names:
            return
        ball, upright = trimesh.creation.icosphere(2), np.tile([1.0, 0, 0, 0], (len(names), 1))
        node = self._server.scene.add_batched_meshes_simple(
            "/stations", ball.vertices, ball.faces, upright, centres, batched_colors=(40, 110, 230), lod="off"
        )
        self._nodes.append((node, ["Stations"]))

        @node.on_click
        def _(event: viser.SceneNodePointerEvent[viser.BatchedMeshHandle]) -> None:
            self._station.value = name = names[event.instance_index or 0]
            self._stand(event.client, name)

    def _stand(self, client: viser.ClientHandle | None, name: str) -> None:
        if client and name in self._cameras:
            with client.atomic():
                client.camera.position, client.camera.look_at = self._cameras[name]

    def _refresh(self) -> None:
        with self._lock:
            for node, needs in self._nodes:
                node.visible = all(self._toggles[name].value for name in needs)
                if isinstance(node, viser.BatchedMeshHandle):
                    radius = MARKER_FROM_AFAR if self._station.value == OVERVIEW else MARKER
                    # From within a marker, its outline under the pointer would tint the whole view.
                    here = np.array(self._station.options[1:]) == self._station.value
                    node.batched_scales = np.where(here, 1e-4, radius).astype(np.float32)


def _columns(rows: list[Row], names: list[str]) -> Floats:
    return np.array([[row[name] for name in names] for row in rows], float).reshape(-1, len(names))


def _placing(stations: Floats, points: Floats) -> tuple[Floats, float, float]:
    """The scene's origin and unit in site coordinates, and the radius that holds most of it.

    A browser has only float32, and viser's near plane and walking speed expect a unit of about a pace.
    """
    origin = np.median(points, axis=0)
    reach = float(np.quantile(length(points - origin), 0.9)) or 1.0
    apart = np.unique(stations, axis=0)
    step = np.median(KDTree(apart).query(apart, 2)[0][:, 1]) if len(apart) > 1 else reach / 5
    return origin, float(np.clip(step, reach / 200, reach / 3)), reach
