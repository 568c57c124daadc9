"""A picture of an object's evidence: a crop from each view, and the four-column anchor audit."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from panorai_graph.geometry.cameras import Panorama
from panorai_graph.geometry.rasters import Raster
from panorai_graph.geometry.windows import Window
from panorai_graph.queries.pages.crops import scores_of
from panorai_graph.queries.register import find_object
from panorai_graph.shots import shots_of
from panorai_graph.store.schema import CONSENSUS, WINDOW
from panorai_graph.store.snapshot import Row, Snapshot

TILE, CAPTION = 300, 24  # pixels
CROPS, AUDITED = 8, 3  # views
HEADINGS = ["proposals", "NMS: kept, overlap (red), capacity (orange)", "selected across views", "consensus"]
DECISIONS = {"capacity": "orange", "overlap": "red", "kept": "lime"}
VERDICTS = {"confirms": "lime", "contradicts": "red", "occluded": "silver", "unseen": "silver"}


def draw_explanation(snapshot: Snapshot, name: str, out: Path) -> None:
    found = find_object(snapshot, name)
    views = snapshot.rows(
        """
        FROM object_views WHERE object = ? AND survey = ?
        ORDER BY verdict NOT IN ('confirms', 'contradicts'),
                 verdict <> 'contradicts' OR row_number() OVER (PARTITION BY verdict ORDER BY hfov_deg DESC) > 2,
                 verdict, score DESC, view
        LIMIT ?""",
        name,
        found["survey"],
        CROPS,
    )
    views.sort(key=lambda view: view["verdict"])
    audits = _audits(snapshot, found, [view["view"] for view in views])
    crop_rows = -(-len(views) // 4)
    sheet = Image.new("RGB", (4 * TILE, CAPTION + (crop_rows + len(audits)) * (TILE + CAPTION)), "#202020")
    _write(sheet, 0, 0, f"{name}: {found['review'] or found['state']}, score {found['score']:.2f}", "white")
    for number, view in enumerate(views):
        window = Window(*(view[column] for column in WINDOW))
        backdrop, frame = _backdrop(snapshot, view, found["concept"], window, 1.4)
        score = "" if view["score"] is None else f" {view['score']:.2f}"
        tile = _outlined(backdrop, frame, [(window, VERDICTS[view["verdict"]])])
        _place(
            sheet,
            number % 4,
            number // 4,
            tile,
            f"{view['view'][-24:]}  {view['verdict']}{score}",
            VERDICTS[view["verdict"]],
        )
    for row, family in enumerate(audits, crop_rows):
        view = next(view for view in views if view["view"] == family[0]["view"])
        windows = [Window(*(anchor[column] for column in WINDOW)) for anchor in family]
        backdrop, frame = _backdrop(snapshot, view, found["concept"], windows[0], 2.0)
        pairs = list(zip(windows, family, strict=True))
        chosen = [(window, anchor) for window, anchor in pairs if anchor["chosen"]][:1]
        columns = [
            [(window, "cyan") for window in windows],
            [
                (window, colour)
                for decision, colour in DECISIONS.items()
                for window, a in pairs
                if a["decision"] == decision
            ],
            [(window, "gold") for window, _ in chosen],
            [(Window(*(anchor[column] for column in CONSENSUS)), "magenta") for _, anchor in chosen],
        ]
        for column, (heading, outlines) in enumerate(zip(HEADINGS, columns, strict=True)):
            caption = f"{view['view'][-24:]}  {heading}" if column == 0 else heading if outlines else f"{heading}: none"
            _place(sheet, column, row, _outlined(backdrop, frame, outlines), caption, "white")
    sheet.save(out)


def _audits(snapshot: Snapshot, found: Row, views: list[str]) -> list[list[Row]]:
    """The anchor family under the object in its best views. `chosen` marks the anchors of kept, refitted clusters."""
    families = snapshot.mapping(
        """
        SELECT a.view, list(a ORDER BY a.id) FROM (
            SELECT *, consensus_lon_deg NOTNULL AS chosen FROM anchors WHERE region IN (
                SELECT arg_max(r.region, len(h.tracks)) FROM sightings s
                JOIN stored.hypotheses h ON h.id = s.hypothesis OR list_contains(s.members, h.id)
                JOIN stored.hypothesis_regions r ON r.hypothesis = h.id
                WHERE s.object = $1 OR s.object IN (SELECT object FROM aliases WHERE id = $1) GROUP BY r.view)) a
        GROUP BY a.view""",
        found["id"],
    )
    return [families[view] for view in views if view in families][:AUDITED]


def _backdrop(snapshot: Snapshot, view: Row, concept: str, window: Window, zoom: float) -> tuple[Image.Image, Window]:
    """A square look at the window: the photo or, for a view without one, the concept's scores."""
    fov = float(np.clip(zoom * max(window.hfov_deg, window.vfov_deg), 20, 140))
    frame = Window(window.lon_deg, window.lat_deg, fov, fov)
    raster = Raster(Panorama(2, 1), np.zeros((1, 2), np.uint8), np.zeros((1, 2), bool))
    if (shot := shots_of(snapshot)[view["view"]]).photo:
        raster = shot.load(np.radians(fov) / TILE, "RGB")
    elif scores := scores_of(snapshot, shot, concept):
        raster = Raster(scores.camera, (200 * scores.values.clip(0, 1)).astype(np.uint8), scores.support)
    pixels, support = frame.crop(raster, TILE, TILE)
    pixels[~support] = 0
    return Image.fromarray(pixels).convert("RGB"), frame


def _outlined(backdrop: Image.Image, frame: Window, outlines: list[tuple[Window, str]]) -> Image.Image:
    tile = backdrop.copy()
    for window, colour in outlines:
        # A window's edges are great circles, which are straight in any other window.
        corners = window.camera(1, 1).bearings(np.array([[0.0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]))
        pixels, _ = frame.camera(TILE, TILE).pixels(corners @ window.cam_from_window.T @ frame.cam_from_window)
        ImageDraw.Draw(tile).line(pixels.clip(-1e4, 1e4).ravel().tolist(), colour, 2)
    return tile


def _place(sheet: Image.Image, column: int, row: int, tile: Image.Image, caption: str, colour: str) -> None:
    top = CAPTION + row * (TILE + CAPTION)
    _write(sheet, column * TILE, top, caption, colour)
    sheet.paste(tile.crop((0, 0, TILE - 2, TILE)), (column * TILE, top + CAPTION))


def _write(sheet: Image.Image, x: int, y: int, text: str, colour: str) -> None:
    ImageDraw.Draw(sheet).text((x + 4, y + 5), text, colour, ImageFont.load_default(13))
