"""`Site`, the public API. Ingest and compute are imported on use, so that a query loads nothing heavy."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from panorai_graph.errors import InputError, SiteError, suggest
from panorai_graph.queries import explanation, graph, register
from panorai_graph.queries.depth import Depth as Depth
from panorai_graph.queries.depth import read_depth
from panorai_graph.queries.outputs import checked_file
from panorai_graph.queries.register import Mask
from panorai_graph.store.compaction import compact
from panorai_graph.store.guard import run_query
from panorai_graph.store.repair import drop_damaged
from panorai_graph.store.schema import FIXED, REBUILT
from panorai_graph.store.snapshot import Snapshot
from panorai_graph.store.store import Store
from panorai_graph.store.verify import verify

if TYPE_CHECKING:
    import networkx

    from panorai_graph.geometry.gaussians import Gaussians
    from panorai_graph.splatting.picture import Picture

File = str | PathLike[str]
Progress = Callable[[str, int, int], None]


def open(path: File, *, create: bool = False) -> "Site":
    """Open a site. With `create`, start one if the folder is missing or empty."""
    return Site(Store(Path(path), create=create))


def models(site: File | None = None, *, download: bool = False) -> pa.Table:
    """The pretrained models in use by default, or in a site. `download` fetches them, for work without a network."""
    from panorai_graph.queries.models import list_models
    from panorai_graph.settings import Settings

    return list_models(Settings().flat() if site is None else open(site).settings(), download)


class Site:
    """A folder holding a versioned graph. Each call sees the newest version, unless the site came from `at`."""

    def __init__(self, store: Store, version: int | None = None) -> None:
        self._store, self._version = store, version

    def __repr__(self) -> str:
        return f"<Site {self.path} at version {self.version}>"

    @property
    def path(self) -> Path:
        return self._store.root

    @property
    def version(self) -> int:
        return self._store.head() if self._version is None else self._version

    @property
    def read_only(self) -> bool:
        """Whether it came from `at`."""
        return self._version is not None

    def at(self, version: int) -> "Site":
        """The site as it was after that commit, read-only."""
        return Site(self._store, self._store.snapshot(version).version)

    def ingest(
        self,
        *sources: File | Sequence[File],
        concepts: File | None = None,
        survey: str | None = None,
        model: File | None = None,
        poses: File | None = None,
        tracks: File | None = None,
        cams: File | None = None,
        depth: File | None = None,
        points: File | None = None,
        masks: File | None = None,
        anchors: File | None = None,
        taught: File | None = None,
        assets: File | None = None,
        splat: File | None = None,
        camera: File | None = None,
        units: str | None = None,
        depth_divisor: float | None = None,
        z_depth: bool = False,
        settings: Mapping[str, object] | None = None,
    ) -> pa.Table:
        """Add photos, videos or scans, and side data, in one commit, or change nothing. See docs/inputs.md."""
        from panorai_graph.ingest.delivery import Request
        from panorai_graph.ingest.ingesting import ingest
        from panorai_graph.settings import setting_rows

        files = {"poses": poses, "tracks": tracks, "cams": cams, "depth": depth, "points": points}
        files |= {
            "masks": masks,
            "anchors": anchors,
            "taught": taught,
            "model": model,
            "assets": assets,
            "splat": splat,
        }
        request = Request(
            [Path(path) for source in sources for path in ([source] if isinstance(source, str | PathLike) else source)],
            concepts=None if concepts is None else Path(concepts),
            survey=survey,
            camera=None if camera is None else str(camera),
            units=units,
            depth_divisor=depth_divisor,
            z_depth=z_depth,
            settings=setting_rows(settings or {}),
            **{name: Path(path) for name, path in files.items() if path is not None},
        )
        return ingest(self._writable(), request)

    def withdraw(self, *views: str | Sequence[str]) -> pa.Table:
        """Take views out, with all that was given for them, in one commit. The next `run` drops what came of them.

        Rows: view, survey, and how many objects it confirmed. See docs/inputs.md.
        """
        from panorai_graph.ingest.withdrawing import withdraw

        return withdraw(self._writable(), _flat(views))

    def run(
        self,
        *stages: str | Sequence[str],
        settings: Mapping[str, object] | None = None,
        dry_run: bool = False,
        scheduler: str | None = None,
        progress: Progress | None = None,
    ) -> pa.Table:
        """Compute what is stale in these stages (default: all that `map` runs) and in those they need.

        `settings`, such as {"features.keypoints": 8000}, are remembered. `progress` is called with the stage, the units
        done and the units to do. `scheduler` is the address of a dask cluster to compute on; see docs/cluster.md.
        Rows: stage, units, computed, seconds.
        """
        from panorai_graph.compute import pipeline

        names = _flat(stages)
        if dry_run:
            return pipeline.preview(self._snapshot(), names, settings or {})
        return pipeline.run(self._writable(), names, settings or {}, progress or (lambda *_: None), scheduler)

    def map(self, *sources: File | Sequence[File], **options: Any) -> pa.Table:
        """`ingest` with these options, then `run`, then `objects`."""
        self.ingest(*sources, **options)
        self.run()
        return self.objects()

    def teach(
        self,
        concept: str,
        *,
        view: str | None = None,
        box: Sequence[float] | None = None,
        point: Sequence[float] | None = None,
        crops: File | None = None,
        negative: bool = False,
        forget: bool = False,
        progress: Progress | None = None,
    ) -> pa.Table:
        """Show one example of a concept, or with `negative` of what it is not, and get its objects.

        `box` is (left, top, right, bottom) and `point` is (x, y), in the pixels of the view's photo. `crops` is a
        picture or a folder of them. Examples add up until `forget` drops them.
        """
        from panorai_graph.ingest import teaching

        marks = [mark for mark in (box, point) if mark is not None]
        if forget and (marks or view or crops or negative):
            raise InputError("--forget drops all of a concept's examples, and takes no others.")
        if forget:
            teaching.forget(self._writable(), concept)
        else:
            teaching.teach(self._writable(), concept, view, marks, None if crops is None else Path(crops), not negative)
        self.run(progress=progress)
        return (found := self.objects()).filter(
            pa.array([name == concept for name in found["concept"].to_pylist()], pa.bool_())
        )

    def scale(
        self,
        *,
        distance: float | None = None,
        between: Sequence[str] | None = None,
        height: float | None = None,
        control: File | None = None,
        units: str = "m",
        frame: str | None = None,
        forget: bool = False,
    ) -> pa.Table:
        """Give a frame metres, or tie frames to the plant grid, in one commit. See docs/scale.md.

        `between` is two points, each "VIEW", "VIEW@X,Y" or "VIEW@X,Y+VIEW@X,Y". `forget` drops what was said before.
        Rows: the residuals in metres of what was said or, when nothing is said now, of positions and GPS too.
        """
        stating = forget or any(given is not None for given in (distance, between, height, control))
        if stating:
            from panorai_graph.compute.pipeline import settings_of
            from panorai_graph.compute.registration.place_stage import place_now, tell
            from panorai_graph.ingest.scaling import Request, record

            path = None if control is None else Path(control)
            request = Request(distance, between, height, path, units, frame, forget)
            with self._writable().commit("scale") as commit:
                statements, fresh = record(commit, request)
                place_now(commit, settings_of(commit.before), statements, fresh, str(path or "--distance"))
            tell(self._snapshot())
        return register.residuals(self._snapshot(), frame, stating)

    def objects(self, concept: str | None = None, state: str | None = None) -> pa.Table:
        """The asset register, confirmed objects first."""
        return register.objects(self._snapshot(), concept, state)

    def views(self, target: str, *, every: bool = False) -> pa.Table:
        """The views that confirm an object or a concept's objects, best first. With `every`, all verdicts."""
        return register.views(self._snapshot(), target, every)

    def explain(self, name: str, *, picture: File | None = None) -> pa.Table:
        """Rows (topic, text): why an object has its state, what each view says, and where it came from.

        `picture` names a .png or .jpg to write, with crops and the anchor audit.
        """
        snapshot = self._snapshot()
        if picture is not None:
            from panorai_graph.queries.picture import draw_explanation

            draw_explanation(snapshot, name, checked_file(Path(picture), self.path, ".png", ".jpg", ".jpeg"))
        return explanation.explain(snapshot, name)

    def review(
        self,
        action: str,
        *objects: str,
        value: str | None = None,
        boxes: Sequence[tuple[str, Sequence[float]]] = (),
        by: str | None = None,
    ) -> pa.Table:
        """Record what a person says, in one commit, and get the objects that it leaves. See docs/reviews.md.

        `action` is accept, reject, relabel, merge, split, tag, note, add or undo. `value` is the concept, tag or note.
        `boxes` are (view, (left, top, right, bottom)) in the photos' pixels. `by` is the login name by default.
        """
        from panorai_graph.ingest.reviewing import review

        changed = review(self._writable(), action, list(objects), value, list(boxes), by)
        return self.sql("SELECT * EXCLUDE (stage_run) FROM objects WHERE list_contains(?, id) ORDER BY id", changed)

    def assets(self, *, within: float | None = None) -> pa.Table:
        """The plant's own list against the register: each asset `matched` or `missing`, and `unlisted` objects."""
        from panorai_graph.queries.assets import compare_assets

        return compare_assets(self._snapshot(), within)

    def changes(self, before: str, after: str) -> pa.Table:
        """Each object as `added`, `removed`, `moved`, `unchanged` or `not_observed` between two surveys."""
        from panorai_graph.queries.changes import changes

        return changes(self._snapshot(), before, after)

    def plan(
        self,
        concept: str | Sequence[str] | None = None,
        *,
        objects: Sequence[str] = (),
        max_range: float | None = None,
        min_size_deg: float | None = None,
        sides: int = 1,
        start: str | None = None,
        avoid: Sequence[str | Sequence[float]] = (),
        recapture: bool = False,
        time_limit: float = 4.0,
    ) -> pa.Table:
        """Few stops that show every confirmed object well, in walking order. See docs/planning.md.

        With `recapture`, new places from which photos would settle the doubtful objects.
        """
        from panorai_graph.queries.planning.rounds import Request, plan

        concepts = [concept] if isinstance(concept, str) else list(concept or ())
        request = Request(
            concepts, list(objects), max_range, min_size_deg, sides, start, list(avoid), recapture, time_limit
        )
        return plan(self._snapshot(), request)

    def serve(
        self, *, host: str = "127.0.0.1", port: int = 8360, token: str | None = None, in_3d: bool = False
    ) -> None:
        """Serve the site's pages, or its 3-D view, until interrupted. See docs/browser.md.

        Any host but loopback needs a `token`. The 3-D view is for loopback only.
        """
        # By name, as the front ends are a layer above this one.
        import_module(f"panorai_graph.web.{'viewer' if in_3d else 'server'}").serve(self, host, port, token)

    def render(
        self,
        view: str | None = None,
        *,
        pose: Sequence[float] | None = None,
        camera: File | None = None,
        object: str | None = None,
        alone: bool = False,
        width: int | None = None,
        splat: str | None = None,
        out: File | None = None,
    ) -> "Picture":
        """A splat from a view's pose and camera, or from `pose`, (x, y, z, qw, qx, qy, qz). See docs/splats.md.

        `object` aims at an object, from its best view by default. `out` names a .png or .jpg to write.
        """
        from panorai_graph.queries.renderings import Request, render

        lens, file = None if camera is None else str(camera), None if out is None else Path(out)
        return render(self._snapshot(), Request(view, pose, lens, object, alone, width, splat, file))

    def splat(self, id: str | None = None, *, object: str | None = None) -> "Gaussians":
        """The Gaussians of a splat, by default the newest survey's, or of one object in it. In site coordinates."""
        from panorai_graph.queries.splats import gaussians_of

        return gaussians_of(self._snapshot(), id, object)[0]

    def near(self, name: str, *, within: float | None = None, limit: int = 10) -> pa.Table:
        """The objects nearest to an object; `within` is in site units."""
        return register.near(self._snapshot(), name, within, limit)

    def covisible(self, view: str) -> pa.Table:
        """The views that share tracks with a view, most first."""
        return graph.covisible(self._snapshot(), view)

    def evaluate(
        self, protocol: str = FIXED, *, reference: File | None = None, progress: Progress | None = None
    ) -> pa.Table:
        """Leave-one-view-out, running the folds that are stale. Rows: protocol, measure, value, cases.

        `protocol` is "fixed_geometry" or "rebuilt_registration". `reference` is a table concept,x,y,z in metres.
        The protocol "depth" measures each source of depth instead; see docs/depth.md.
        """
        from panorai_graph.queries import depth_evaluation, evaluation

        stages = {FIXED: "holdout", REBUILT: "holdout_rebuilt", "depth": "depth"}
        if protocol not in stages:
            raise InputError(f"{protocol!r} is not a protocol. {suggest(protocol, stages)}")
        if protocol == "depth":
            if reference is not None:
                raise InputError("Depth is measured against the site's supplied depth. Give it to `ingest --depth`.")
            if self._version is None:
                supplied = len(
                    self.sql("FROM depths JOIN views ON name = view WHERE stage_run IS NULL AND photo NOTNULL")
                )
                self.run("depth", settings={"depth.beside_supplied": True} if supplied else {}, progress=progress)
            return depth_evaluation.evaluate_depth(self._snapshot())
        truth = None if reference is None else evaluation.read_reference(Path(reference))
        if self._version is None:
            self.run(stages[protocol], progress=progress)
        elif any(self.run(stages[protocol], dry_run=True)["computed"].to_pylist()):
            raise InputError(f"Version {self._version} has no current {protocol} folds. Evaluate without `at`.")
        return evaluation.evaluate(self._snapshot(), protocol, truth)

    def sql(self, query: str, *parameters: object) -> pa.Table:
        """One read-only DuckDB statement, with a `?` for each parameter."""
        return run_query(self._snapshot(), query, *parameters)

    def status(self) -> pa.Table:
        """Rows: stage, units, stale, waits_for."""
        rows = self.run(dry_run=True).drop_columns("seconds")
        return rows.rename_columns({"computed": "stale"})

    def settings(self) -> dict[str, object]:
        """Every setting's value in this site."""
        from panorai_graph.compute.pipeline import settings_of

        return settings_of(self._snapshot()).flat()

    def history(self, node: str | None = None) -> pa.Table:
        """The commits or, given an object, its lifecycle events."""
        if node is None:
            return self.sql("FROM commits ORDER BY version")
        events = self.sql("FROM events WHERE node = ? ORDER BY version", node)
        if not len(events):
            raise InputError(
                f"{node!r} was never an object. {suggest(node, self._snapshot().column('SELECT node FROM events'))}"
            )
        return events

    def diff(self, before: int, after: int | None = None, *, kinds: Sequence[str] | None = None) -> pa.Table:
        """Nodes that differ between two versions. Tracks, runs and hypotheses count only when `kinds` names them."""
        newer = self._snapshot() if after is None else self._store.snapshot(after)
        return graph.diff(self._store.snapshot(before), newer, kinds)

    def lineage(self, node: str) -> pa.Table:
        """The stage runs, with their parameters, and the models, concepts and views behind a node."""
        return graph.lineage(self._snapshot(), node)

    def to_networkx(self, kinds: Sequence[str] | None = None) -> "networkx.MultiDiGraph":
        """`nodes` and `edges` as a graph, or only the nodes of some kinds and the edges among them."""
        return graph.to_networkx(self._snapshot(), kinds)

    def depth(self, view: str, source: str | None = None) -> Depth:
        """The range map in use, or one source's own. It is in site units or, if supplied, as it came."""
        return read_depth(self._snapshot(), view, source)

    def mask(self, name: str) -> Mask:
        """An object's outline in its best view, once `run("masks")` has made it."""
        return register.mask(self._snapshot(), name)

    def train(
        self,
        what: str = "depth",
        *,
        data: File | None = None,
        steps: int | None = None,
        out: File | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> pa.Table:
        """Train DAMO on "site", "plant" or a 3D60 folder. The next `run` uses it. `out` gets a copy of the weights."""
        if what != "depth":
            raise InputError(f"{what!r} cannot be trained. Write: train depth SITE.")
        if data not in (None, "site", "plant"):
            from panorai_graph.formats.dataset_3d60 import find_pairs

            find_pairs(data := Path(str(data)).resolve())
        target = None if out is None else checked_file(Path(out), self.path, ".safetensors")
        given = {"training.data": data and str(data), "training.steps": steps}
        self.run("training", settings={**(settings or {}), **{k: v for k, v in given.items() if v is not None}})
        snapshot = self._snapshot()
        if target:
            shutil.copyfile(snapshot.blobs.path(snapshot.column("SELECT weights FROM depth_models")[0]), target)
        return snapshot.query("SELECT id, data, examples, steps, abs_rel FROM depth_models")

    def export(
        self,
        what: str,
        out: File,
        *,
        view: str | None = None,
        source: str | None = None,
        crs: str | None = None,
        splat: str | None = None,
        object: str | None = None,
    ) -> pa.Table:
        """Write a file or a new folder. Rows: file, and a count of what it holds. See docs/exports.md.

        `what` is report, csv, xlsx, geojson, graphml, parquet, crops, depth, cloud, splat, taught, colmap or
        nerfstudio.
        """
        from panorai_graph.queries.exporting import export

        options = {"view": view, "source": source, "crs": crs, "splat": splat, "object": object}
        count = export(self._snapshot(), what, Path(out), options)
        return pa.table({"file": [str(out)], "count": [count]})

    def verify(self, *, repair: bool = False) -> pa.Table:
        """Rows (file, problem, kind, holds, fix) for each missing or altered file; none when the site is sound.

        `repair` first drops the damaged results of stages, for `run` to compute again. See docs/faults.md.
        """
        if repair:
            drop_damaged(self._writable().root)
        return verify(self.path)

    def compact(self, *, drop_before: int | None = None) -> pa.Table:
        """Merge table files and remove what nothing needs. Rows (item, files, bytes) of what was freed.

        Every version stays, unless `drop_before` names the oldest one to keep. See docs/faults.md.
        """
        return compact(self._writable().root, drop_before)

    def _snapshot(self) -> Snapshot:
        return self._store.snapshot(self._version)

    def _writable(self) -> Store:
        if self._version is not None:
            raise SiteError(
                f"Version {self._version} of {self.path} is read-only. Open the site without `at` to change it."
            )
        return self._store


def _flat(names: Sequence[str | Sequence[str]]) -> list[str]:
    return [name for part in names for name in ([part] if isinstance(part, str) else part)]
