"""Sources become arrivals: a view for each photo, each lens of a frame, each keyframe and each picture of a scan."""

import logging
from collections.abc import Hashable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image

from panorai_graph.errors import InputError, some
from panorai_graph.formats import photos
from panorai_graph.formats.captures import Capture
from panorai_graph.formats.folders import files_in
from panorai_graph.formats.hashes import sha256_of
from panorai_graph.formats.optics import Optics
from panorai_graph.formats.rig_files import sort_rig_files
from panorai_graph.formats.side_arrays import read_mask
from panorai_graph.geometry.cameras import Camera
from panorai_graph.geometry.lenses import Lens
from panorai_graph.geometry.poses import Pose
from panorai_graph.geometry.types import Array
from panorai_graph.store.blobs import Blob
from panorai_graph.store.commit import Staging

VIDEOS = {".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".insv", ".mts", ".m2ts"}
SCANS = {".e57"}
FOLDER_MASK = "mask.png"
MOST_UNREADABLE = 10  # named in one message

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    source: str  # the name of its source's folder
    name: str  # its path under that
    path: Path
    mask: Array | None = None
    station: Hashable = None
    lens: int = 0
    file: str | None = None  # the hash of the file, when a view is only a part of it


@dataclass(frozen=True)
class Arrival:
    """Its files are staged already, so it is small. `rasters` gives a blob and its camera, by table."""

    source: str
    path: str
    camera: Camera | InputError  # the error stands unless a model gives the camera, or has given it
    photo: str | None
    taken: str | None = None
    gps: tuple[float, float, float] | None = None
    station: Hashable = None
    lens: str | None = None
    mount: Pose | None = None
    pose: Pose | None = None
    rasters: dict[str, tuple[str, Camera]] = field(default_factory=dict)
    mask: tuple[str, int, int] | None = None  # a blob in the photo's pixels, and its width and height
    file: str | None = None


@dataclass(frozen=True)
class Intake:
    optics: Optics
    staging: Staging
    modelled: bool  # whether a model may give the cameras

    def read(self, sources: list[Path], masks: Path | None, pool: Executor) -> list[Arrival]:
        entries = [entry for source in sources for entry in _entries(source, masks)]
        if sources and not entries:
            raise InputError(f"All the photos are inside {masks}. Give the masks a folder of their own.")
        stills = [entry for entry in entries if entry.path.suffix.lower() in photos.SUFFIXES]
        arrivals: list[Arrival] = []
        faults: list[str] = []
        for result in pool.map(self._still, self._in_rig(stills)):
            if isinstance(result, str):
                faults.append(result)
            else:
                arrivals += result
            if len(faults) == MOST_UNREADABLE:
                break
        if faults:
            raise InputError("\n".join([*faults, "Nothing was ingested."]))
        for entry in entries:  # one at a time, as each may be large
            if entry.path.suffix.lower() in VIDEOS | SCANS:
                arrivals += self._scans(entry) if entry.path.suffix.lower() in SCANS else self._video(entry)
        return self._unstacked(arrivals)

    def _unstacked(self, arrivals: list[Arrival]) -> list[Arrival]:
        """Scans of several files that each stand at the origin were never registered, so their pictures place them."""
        central = [k for k, arrival in enumerate(arrivals) if arrival.pose and not arrival.pose.centre.any()]
        files = sorted({f"{arrivals[k].source}/{arrivals[k].path.rpartition('/')[0]}" for k in central})
        if len(files) < 2:
            return arrivals
        log.warning("%s all stand at the origin, so they are placed by their pictures instead.", some(files))
        for k in central:
            arrivals[k] = replace(arrivals[k], pose=None)
            if depth := arrivals[k].rasters.get("depths"):
                with np.load(self.staging.path(depth[0])) as bundle:
                    arrivals[k].rasters["depths"] = self._staged(depth[1], **dict(bundle) | {"unit": np.array("m")})
        return arrivals

    def _in_rig(self, stills: list[Entry]) -> list[Entry]:
        """Files that each hold one lens of a rig get their station and lens."""
        if len(self.optics.rig) < 2 or not stills:
            return stills
        with photos.opened(stills[0].path) as image:
            if self.optics.side_by_side(*photos.upright_size(image)):
                return stills
        found = sort_rig_files([entry.path for entry in stills], [lens.name for lens in self.optics.rig])
        return [replace(entry, station=key, lens=lens) for entry, (key, lens) in zip(stills, found, strict=True)]

    def _still(self, entry: Entry) -> list[Arrival] | str:
        try:
            return self._views(entry, entry.path.read_bytes())
        except OSError as error:
            return f"{entry.path} cannot be read: {error.strerror}."
        except InputError as error:
            return str(error)

    def _views(self, entry: Entry, data: bytes) -> list[Arrival]:
        photo, rig = photos.inspect_photo(entry.path, data), self.optics.rig
        if entry.mask is not None and not photos.same_shape(
            len(entry.mask.T), len(entry.mask), photo.width / photo.height
        ):
            raise InputError(f"{entry.path} has not the shape of the {FOLDER_MASK} beside it. Move one of them.")
        if len(rig) < 2 or entry.station is not None:
            return [self._view(entry, photo, data)]
        self._check_whole(photo)
        half, views = replace(photo, width=photo.width // len(rig), orientation=1), []
        for lens, part in enumerate(photos.cut_apart(entry.path, data, len(rig))):
            mask = None if entry.mask is None else np.array_split(entry.mask, len(rig), axis=1)[lens]
            own = replace(entry, name=f"{entry.name}#{rig[lens].name}", mask=mask, lens=lens)
            own = replace(own, station=(entry.path, entry.name), file=entry.file or Blob.of(data, "").name)
            views.append(self._view(own, half, part))
        return views

    def _check_whole(self, photo: photos.Photo) -> None:
        if not self.optics.side_by_side(photo.width, photo.height):
            raise InputError(
                f"{photo.path} is {photo.width}×{photo.height}, which is not the {len(self.optics.rig)} pictures of "
                f"{self.optics.spec} side by side. Ingest each kind of camera on its own, and join the videos of two "
                "lenses into one file first."
            )

    def _view(self, entry: Entry, photo: photos.Photo, data: bytes) -> Arrival:
        camera: Camera | InputError
        try:
            camera, mount = self.optics.camera(photo, entry.lens)
        except InputError as error:
            if not self.modelled:
                raise
            camera, mount = error, None
        blob = self.staging.add(Blob.of(data, ""))
        arrival = Arrival(entry.source, entry.name, camera, blob, photo.taken, photo.gps, file=entry.file)
        if entry.station is not None:
            arrival = replace(arrival, station=entry.station, lens=self.optics.rig[entry.lens].name, mount=mount)
        if entry.mask is not None:
            mask = self.staging.add(Blob.of_arrays({"support": entry.mask}))
            arrival = replace(arrival, mask=(mask, len(entry.mask.T), len(entry.mask)))
        return arrival

    def _video(self, entry: Entry) -> Iterator[Arrival]:
        _need("av", "video", entry.path)
        from panorai_graph.formats.video import keyframes

        def camera_of(rgb: Array) -> Camera:
            photo, count = photos.inspect_photo(entry.path, photos.encoded(Image.fromarray(rgb))), len(self.optics.rig)
            if count < 2:
                return self.optics.camera(photo)[0]
            self._check_whole(photo)
            lens = Lens.of(self.optics.camera(replace(photo, width=photo.width // count))[0])  # type: ignore[arg-type]
            return replace(lens, width=photo.width, fx=lens.fx / count, cx=lens.cx / count)

        digest = sha256_of(entry.path)
        for frame in keyframes(entry.path, camera_of):
            named = replace(entry, name=f"{entry.name}/{frame.number:06}.jpg", file=digest)
            views = self._views(named, photos.encoded(Image.fromarray(frame.rgb)))
            yield from (replace(view, taken=frame.taken) for view in views)

    def _scans(self, entry: Entry) -> Iterator[Arrival]:
        _need("pye57", "e57", entry.path)
        from panorai_graph.formats.e57 import read_e57

        for capture in read_e57(entry.path):
            yield self._captured(entry, capture)

    def _captured(self, entry: Entry, capture: Capture) -> Arrival:
        rasters = {}
        if depth := capture.depth:
            unit = np.array("frame" if capture.pose else "m")
            rasters["depths"] = self._staged(depth.camera, range=depth.values, support=depth.support, unit=unit)
        if mask := capture.mask:
            rasters["masks"] = self._staged(mask.camera, support=mask.support)
        photo = self.staging.add(Blob.of(capture.picture, "")) if capture.picture else None
        arrival = Arrival(entry.source, f"{entry.name}/{capture.name}", capture.camera, photo, capture.taken)
        station = (entry.path, capture.station) if capture.lens else None
        return replace(arrival, station=station, lens=capture.lens, pose=capture.pose, rasters=rasters)

    def _staged(self, camera: Camera, **arrays: Array) -> tuple[str, Camera]:
        return self.staging.add(Blob.of_arrays(arrays, compress="range" not in arrays)), camera


def _entries(source: Path, masks: Path | None) -> list[Entry]:
    """A folder gives its photos or, if it has none, its videos and scans: cameras leave stray clips among photos."""
    files = files_in(source, photos.SUFFIXES | VIDEOS | SCANS)
    root = (source.parent if source.is_file() else source).resolve().name
    if masks:
        files = {name: path for name, path in files.items() if not path.resolve().is_relative_to(masks.resolve())}
    named = [path for path in files.values() if path.name.lower() == FOLDER_MASK and path != source]
    shared = {path.parent: read_mask(path)["support"] for path in named}
    entries = [Entry(root, name, path, shared.get(path.parent)) for name, path in files.items() if path not in named]
    stills = [entry for entry in entries if entry.path.suffix.lower() in photos.SUFFIXES]
    if stills and (others := [entry.name for entry in entries if entry.path.suffix.lower() not in photos.SUFFIXES]):
        log.warning("Passed over among the photos of %s: %s. Name them as sources to read them.", source, some(others))
    return stills or entries


def _need(package: str, extra: str, path: Path) -> None:
    if not find_spec(package):
        raise InputError(f'Reading {path} takes the package {package}. In a clone, run: pip install ".[{extra}]"')
