"""The list of views, and the 360° page of one."""

import math
from operator import itemgetter

import numpy as np
from fastapi import APIRouter, Response

from panorai_graph.geometry.cameras import camera_from_json
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.sphere import length, lon_lat
from panorai_graph.geometry.types import Floats
from panorai_graph.geometry.windows import Window
from panorai_graph.store.schema import WINDOW
from panorai_graph.store.snapshot import Row
from panorai_graph.web.visit import Visit, Visiting, paged

router = APIRouter()
NEIGHBOURS = 4
PLACE = itemgetter("x", "y", "z")
CORNERS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])


@router.get("/views")
def views(visit: Visiting, page: int = 1) -> Response:
    shown = visit.edition.snapshot.mapping(
        "SELECT view, count(*) FROM object_views WHERE verdict = 'confirms' GROUP BY 1"
    )
    return visit.render("views", shown=shown, **paged(list(visit.edition.views.values()), page))


@router.get("/view")
def view(visit: Visiting, name: str, object: str | None = None) -> Response:
    """With `object`, it starts turned to that."""
    edition, own = visit.edition, visit.view(name)
    (row,) = edition.snapshot.rows("FROM views WHERE name = ?", name)
    regions = [
        _region(visit, seen, edition.objects[seen["object"]])
        for seen in edition.snapshot.rows("FROM object_views WHERE view = ? AND lon_deg NOTNULL ORDER BY object", name)
        if seen["object"] in edition.objects
        and (
            seen["object"] == object
            or (seen["verdict"] == "confirms" and edition.objects[seen["object"]]["standing"] != "rejected")
        )
    ]
    centre = np.array([0.0, 0, 1])
    if row["camera"]:
        camera = camera_from_json(row["camera"])
        centre = camera.bearings(np.array([camera.width, camera.height]) / 2)
    if (sought := edition.objects.get(object or "")) and sought["x"] is not None and row["status"] == "ok":
        # Where it stands, for a view that has no window on it, as when it has gone.
        centre = Pose.of([row])[0].bearings_to(np.array([sought[axis] for axis in "xyz"]))[0]
    names = list(edition.views)
    return visit.render(
        "view",
        row=row,
        photo=own["photo"],
        regions=sorted(regions, key=lambda region: region["standing"] == "proposed"),
        scene={"regions": regions, "focus": object, "ahead": _angles(centre), "doors": _doors(visit, own)},
        concepts=edition.snapshot.column("SELECT id FROM concepts ORDER BY id"),
        before=visit.look(names[names.index(name) - 1]),
        after=visit.look(names[(names.index(name) + 1) % len(names)]),
    )


def _region(visit: Visit, seen: Row, row: Row) -> Row:
    window = Window(*(seen[key] for key in WINDOW))
    return {
        "id": row["id"],
        "label": row["tag"] or row["id"],
        "standing": row["standing"],
        "verdict": seen["verdict"],
        "address": visit.link(row["id"]),
        "window": [seen[key] for key in WINDOW],
        "corners": (window.camera(1, 1).bearings(CORNERS) @ window.cam_from_window.T).round(5).tolist(),
    }


def _doors(visit: Visit, row: Row) -> list[Row]:
    """The nearest other stations of the same walk. Each opens facing the way that one has come."""
    if row["status"] != "ok":
        return []
    stations = {
        view["station"]: view
        for view in visit.edition.views.values()
        if (view["frame"], view["survey"], view["status"]) == (row["frame"], row["survey"], "ok")
    }
    here = PLACE(row)
    apart = [(math.dist(here, PLACE(view)), name) for name, view in stations.items() if name != row["station"]]
    others = [stations[name] for distance, name in sorted(apart) if distance][:NEIGHBOURS]
    poses = Pose.of([row, *others])
    doors = []
    for number, other in enumerate(others, 1):
        step = poses.centre[number] - poses.centre[0]
        lon, lat = _angles(step @ poses.world_from_cam[number])
        bearing = step @ poses.world_from_cam[0] / length(step)
        address = f"{visit.look(other['name'])}#{lon:.1f},{lat:.1f}"
        doors.append({"label": other["name"], "address": address, "bearing": bearing.round(4).tolist()})
    return doors


def _angles(direction: Floats) -> list[float]:
    return [float(np.degrees(angle)) for angle in lon_lat(direction)]
