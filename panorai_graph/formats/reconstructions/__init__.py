"""Other tools' models."""

from collections import Counter
from pathlib import Path

from panorai_graph.errors import InputError, some
from panorai_graph.formats.captures import Reconstruction
from panorai_graph.formats.checks import check_names, reading
from panorai_graph.formats.reconstructions import colmap, metashape, nerfstudio, opensfm

__all__ = ["read_model"]

# A nerfstudio or OpenSfM folder may also hold the COLMAP model that it came from or went to, so these come first.
FILES = ["transforms.json", "reconstruction.json", "opensfm/reconstruction.json", "transforms_train.json"]
KINDS = "a COLMAP model, OpenSfM's reconstruction.json, nerfstudio's transforms.json or Metashape's cameras.xml"


def read_model(path: Path) -> Reconstruction:
    """`path` is the model's file, one of its files, or the tool's data folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    model = _read(path.absolute())
    with reading(path, "a model"):
        check_names(name for capture in model.captures for name in (capture.name, capture.station, capture.lens))
    if twice := [name for name, count in Counter(capture.name for capture in model.captures).items() if count > 1]:
        raise InputError(f"{path} has several views named {some(twice)}. Give each photo its own name.")
    return model


def _read(path: Path) -> Reconstruction:
    if path.is_dir():
        path = next((path / name for name in FILES if (path / name).is_file()), path)
    if models := colmap.models_at(path):
        return colmap.read(models, path)
    if path.is_dir() and len(exports := list(path.glob("*.xml"))) == 1:
        path = exports[0]
    if path.is_file() and path.suffix.lower() == ".xml":
        return metashape.read(path)
    if path.is_file() and path.suffix.lower() == ".json":
        with reading(path, "a model", opensfm.MOST_MB), path.open("rb") as file:
            listed = file.read(4096).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
        return opensfm.read(path) if listed or path.stem == "reconstruction" else nerfstudio.read(path)
    raise InputError(f"{path} is not a model that can be read. Name {KINDS}.")
