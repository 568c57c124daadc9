"""Rendered rooms as sites, and their depth against the truth."""

import numpy as np

from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.depth_errors import depth_errors
from panorai_graph.synthetic import survey
from panorai_graph.synthetic.render import render

CAMERA = Panorama(1024, 512)


def write_room(folder, room, poses, camera=CAMERA):
    """The photos' folder, and the other options of `Site.ingest`."""
    photos = survey.write_photos(folder / "photos", room, poses, camera)
    return photos, {"poses": survey.write_poses(folder / "poses.csv", poses), "units": "m"}


def errors_of(maps, room, poses, camera=CAMERA):
    """Over all pixels of all views. A map is NaN where it has no range."""
    truths = [render(room, poses[view], camera.resized(*maps[0].shape[::-1])).range for view in range(len(maps))]
    return depth_errors(np.array(maps), np.array(truths))


def maps_of(site, count, least=0.0):
    depths = [site.depth(f"{survey.view_name(view)}.jpg") for view in range(count)]
    return [np.where(depth.support & (depth.confidence >= least), depth.range, np.nan) for depth in depths]
