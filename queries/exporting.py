"""What `export` can write, and the checks that come before."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from panorai_graph.errors import InputError, suggest
from panorai_graph.queries import clouds, exports, lessons, splats
from panorai_graph.queries.depth import read_depth
from panorai_graph.queries.outputs import checked_file, whole_file
from panorai_graph.queries.pages.crops import export_crops
from panorai_graph.queries.pages.report import write_report
from panorai_graph.store.snapshot import Snapshot


@dataclass(frozen=True)
class Export:
    write: Callable[..., int]  # takes the snapshot, the path and its options, and returns a count
    suffixes: tuple[str, ...]  # none for a folder
    options: tuple[str, ...] = ()


def _depth(snapshot: Snapshot, out: Path, view: str | None, source: str | None) -> int:
    if view is None:
        raise InputError("Exporting `depth` takes --view.")
    clouds.draw_depth(depth := read_depth(snapshot, view, source), out)
    return int(depth.support.sum())


def _model(form: str) -> Export:
    def write(snapshot: Snapshot, out: Path, view: str | None) -> int:
        from panorai_graph.queries.reconstructions import export_model

        return export_model(snapshot, form, view, out)

    return Export(write, (), ("view",))


EXPORTS = {
    "report": Export(write_report, (".html", ".htm")),
    "csv": Export(exports.export_csv, (".csv",)),
    "xlsx": Export(exports.export_xlsx, (".xlsx",)),
    "geojson": Export(exports.export_geojson, (".geojson", ".json"), ("crs",)),
    "graphml": Export(exports.export_graphml, (".graphml",)),
    "parquet": Export(exports.export_parquet, ()),
    "crops": Export(export_crops, ()),
    "depth": Export(_depth, (".png", ".jpg", ".jpeg"), ("view", "source")),
    "cloud": Export(lambda snapshot, out, view: clouds.export_cloud(snapshot, view, out), (".ply",), ("view",)),
    "splat": Export(splats.export_splat, (".ply",), ("splat", "object")),
    "taught": Export(lessons.export_taught, (".npz",)),
    "colmap": _model("colmap"),
    "nerfstudio": _model("nerfstudio"),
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
