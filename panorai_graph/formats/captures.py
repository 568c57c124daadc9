"""The plain records that every reader gives, in our axes and pixel convention (docs/geometry.md)."""

from dataclasses import dataclass
from pathlib import Path

from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.types import Array


@dataclass(frozen=True)
class Capture:
    """One view as a file describes it. What the file does not say is None."""

    name: str
    camera: Camera  # of the pixels as they are stored, before any EXIF turn
    pose: Pose | None = None
    picture: bytes | None = None  # a JPEG, PNG or TIFF
    mask: Raster | None = None
    depth: Raster | None = None  # radial range, in the unit of the pose
    tracks: dict[str, Array] | None = None  # `tracks` (N,) ids as text, and unit `bearings` (N, 3)
    station: str | None = None  # shared by the views that one rig or scanner took from one place
    lens: str | None = None  # which of the rig's cameras it is
    taken: str | None = None  # as EXIF writes a time


@dataclass(frozen=True)
class Reconstruction:
    """Another tool's model."""

    captures: list[Capture]  # without pictures, each named by its path under `photos`
    metric: bool  # whether the file says that it is in metres
    photos: Path | None  # the folder in which that tool keeps the photos, if it is there


@dataclass(frozen=True)
class RigCamera:
    """One camera of a calibration."""

    name: str
    camera: Camera
    rig_from_cam: Pose  # in metres; the rig's axes are those of its first camera
