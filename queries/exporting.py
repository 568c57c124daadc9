"""What `export` can write, and the checks that come before."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from panorai_graph.errors import InputError, suggest
from panorai_graph.queries import exports, lessons, splats
from panorai_graph.queries.depth import read_depth
from panorai_graph.queries.outputs import checked_file, whole_file
from panorai_graph.store.snapshot import Snapshot


@dataclass(frozen=True)
class Export:
    write: Callable[..., int]  # takes the snapshot, the path and its options, and returns a count
    suffixes: tuple[str, ...]  # none for a folder
    options: tuple[str, ...] = ()


# Pictures and pages are imported on use, so that a table loads neither OpenCV nor Jinja2.
def _report(snapshot: Snapshot, out: Path) -> int:
    from panorai_graph.queries.pages.report import write_report

    return write_report(snapshot, out)


def _crops(snapshot: Snapshot, out: Path) -> int:
    from panorai_graph.queries.pages.crops import export_crops

    return export_crops(snapshot, out)


def _cloud(snapshot: Snapshot, out: Path, view: str | None) -> int:
    from panorai_graph.queries.clouds import export_cloud

    return export_cloud(snapshot, view, out)


def _model(form: str, snapshot: Snapshot, out: Path, view: str | None) -> int:
    from panorai_graph.queries.reconstructions import export_model

    return export_model(snapshot, form, view, out)


def _depth(snapshot: Snapshot, out: Path, view: str | None, source: str | None) -> int:
    from panorai_graph.queries.clouds import draw_depth

    if view is None:
        raise InputError("Exporting `depth` takes --view.")
    draw_depth(depth := read_depth(snapshot, view, source), out)
    return int(depth.support.sum())


EXPORTS = {
    "report": Export(_report, (".html", ".htm")),
    "csv": Export(exports.export_csv, (".csv",)),
    "xlsx": Export(exports.export_xlsx, (".xlsx",)),
    "geojson": Export(exports.export_geojson, (".geojson", ".json"), ("crs",)),
    "graphml": Export(exports.export_graphml, (".graphml",)),
    "parquet": Export(exports.export_parquet, ()),
    "crops": Export(_crops, ()),
    "depth": Export(_depth, (".png", ".jpg", ".jpeg"), ("view", "source")),
    "cloud": Export(_cloud, (".ply",), ("view",)),
    "splat": Export(splats.export_splat, (".ply",), ("splat", "object")),
    "taught": Export(lessons.export_taught, (".npz",)),
    "colmap": Export(partial(_model, "colmap"), (), ("view",)),
    "nerfstudio": Export(partial(_model, "nerfstudio"), (), ("view",)),
}


def export(snapshot: Snapshot, what: str, out: Path, options: dict[str, str | None]) -> int:
    if what not in EXPORTS:
        raise InputError(f"{what!r} cannot be exported. {suggest(what, EXPORTS)}")
    kind = EXPORTS[what]
    if idle := [f"--{name}" for name, value in options.items() if value is not None and name not in kind.options]:
        raise InputError(f"Exporting `{what}` takes no {' and no '.join(idle)}.")
    own = [options[name] for name in kind.options]
    if not kind.suffixes:
        return kind.write(snapshot, out, *own)
    with whole_file(checked_file(out, snapshot.root, *kind.suffixes)) as path:
        return kind.write(snapshot, path, *own)
