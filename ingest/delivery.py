"""Everything that one ingest brings, read and checked before the site is locked."""

from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from os import cpu_count
from pathlib import Path

from panorai_graph.errors import InputError
from panorai_graph.formats import photos, side_arrays
from panorai_graph.formats.boxes import Boxes, read_boxes
from panorai_graph.formats.captures import Reconstruction
from panorai_graph.formats.concepts import Concept, read_concepts
from panorai_graph.formats.folders import files_in
from panorai_graph.formats.optics import Optics, read_optics
from panorai_graph.formats.poses_and_tracks import PoseTable, read_poses, read_tracks
from panorai_graph.formats.splat_files import read_splat
from panorai_graph.formats.units import metres_in
from panorai_graph.geometry.gaussians import Gaussians
from panorai_graph.geometry.types import Array
from panorai_graph.ingest.assets import read_assets
from panorai_graph.ingest.sources import Arrival, Intake
from panorai_graph.ingest.teaching import lesson_rows
from panorai_graph.store.blobs import Blob
from panorai_graph.store.commit import Staging
from panorai_graph.store.snapshot import Row


@dataclass(frozen=True)
class Request:
    """The options of `Site.ingest`."""

    sources: list[Path]
    concepts: str | Path | None = None
    survey: str | None = None
    poses: Path | None = None
    tracks: Path | None = None
    cams: Path | None = None
    depth: Path | None = None
    points: Path | None = None
    masks: Path | None = None
    anchors: Path | None = None
    taught: Path | None = None
    camera: str | None = None
    units: str | None = None
    model: Path | None = None
    assets: Path | None = None
    splat: Path | None = None
    depth_divisor: float | None = None
    z_depth: bool = False
    settings: list[Row] = field(default_factory=list)


@dataclass(frozen=True)
class SideFile:
    path: Path
    blob: str
    width: int
    height: int
    channels: list[str]


@dataclass(frozen=True)
class Delivery:
    """Side data is keyed by the user's own name for each view."""

    request: Request
    staging: Staging
    optics: Optics
    arrivals: list[Arrival]
    model: Reconstruction | None
    concepts: list[Concept] | None
    table: PoseTable
    tracks: dict[str, str]
    boxes: Boxes | None
    examples: list[Row]
    assets: list[Row] | None
    gaussians: Gaussians | None
    cams: dict[str, SideFile]
    depths: dict[str, SideFile]
    points: dict[str, SideFile]
    masks: dict[str, SideFile]

    def makes_views(self, has_photos: bool) -> bool:
        """Whether a pose without a photo makes a view: with evidence for one, or in a survey without photos."""
        evidence = self.cams or self.boxes or (self.tracks and not self.model)
        return not self.arrivals and (bool(evidence) or not has_photos)


def receive(request: Request, staging: Staging, awaited: bool) -> Delivery:
    """The cheap checks come first, so that a typo is refused before any photo is copied.

    `awaited` says that the site has calibrated views without photos.
    """
    metres = metres_in(request.units)
    if request.survey is not None and not request.survey.strip():
        raise InputError("A survey's name must not be empty.")
    if request.depth is None and (request.depth_divisor is not None or request.z_depth):
        raise InputError("--depth-divisor and --z-depth describe the files of --depth. Give that too.")
    if request.depth_divisor is not None and not 1e-9 < request.depth_divisor < 1e9:
        raise InputError("--depth-divisor is the stored value of one metre, such as 1000. It must be positive.")
    if request.model and request.poses:
        raise InputError("--model and --poses both give poses. Keep one.")
    optics = read_optics(request.camera)
    concepts = read_concepts(request.concepts) if request.concepts is not None else None
    table = read_poses(request.poses) if request.poses else PoseTable()
    model = _model(request.model) if request.model else None
    sources = request.sources or ([model.photos] if model and model.photos else [])
    read_depth = partial(side_arrays.read_depth, divisor=request.depth_divisor)
    tracks = read_tracks(request.tracks) if request.tracks else {}
    pool = ThreadPoolExecutor(min(cpu_count() or 1, 8))
    try:
        return Delivery(
            request,
            staging,
            optics,
            model=model,
            concepts=concepts,
            assets=read_assets(request.assets, metres) if request.assets else None,
            gaussians=read_splat(request.splat) if request.splat else None,
            table=table,
            examples=lesson_rows(request.taught, staging) if request.taught else [],
            boxes=read_boxes(request.anchors) if request.anchors else None,
            tracks={view: staging.add(Blob.of_arrays(arrays, compress=False)) for view, arrays in tracks.items()},
            cams=_side_files(request.cams, {".npz"}, side_arrays.read_cams, staging, pool),
            depths=_side_files(request.depth, {".npz", ".png", ".tif", ".tiff"}, read_depth, staging, pool),
            points=_side_files(request.points, {".npz", ".ply"}, side_arrays.read_points, staging, pool),
            masks=_side_files(request.masks, {".npz", *photos.SUFFIXES}, side_arrays.read_mask, staging, pool),
            arrivals=Intake(optics, staging, awaited or bool(model)).read(sources, request.masks, pool),
        )
    finally:
        pool.shutdown(cancel_futures=True)


def _model(path: Path) -> Reconstruction:
    from panorai_graph.formats.reconstructions import read_model

    return read_model(path)


def _side_files(
    folder: Path | None, suffixes: set[str], read: Callable[[Path], dict[str, Array]], staging: Staging, pool: Executor
) -> dict[str, SideFile]:
    def stage(path: Path) -> SideFile:
        arrays = read(path)
        channels = arrays.pop("channels").tolist() if "channels" in arrays else []
        height, width = arrays["support"].shape
        # Measured ranges hardly compress, and trying takes most of an ingest's time.
        return SideFile(
            path, staging.add(Blob.of_arrays(arrays, compress="range" not in arrays)), width, height, channels
        )

    paths: dict[str, Path] = {}
    found = files_in(folder, suffixes) if folder else {}
    # Pictures among depth arrays are their previews.
    arrays_only = ".jpg" not in suffixes and ".png" in suffixes and any(p.suffix == ".npz" for p in found.values())
    for name, path in found.items():
        if arrays_only and path.suffix != ".npz":
            continue
        if (twin := paths.setdefault(name.removesuffix(path.suffix), path)) != path:
            raise InputError(f"{twin} and {path} are for the same view. Keep one.")
    return dict(zip(paths, pool.map(stage, paths.values()), strict=True))
