"""How a public table is declared, and the SQL that carries rows from a frame to site coordinates."""

from dataclasses import dataclass, field

from panorai_graph.store.tables import TABLES

AXES = "xyz"
# Rows of the rotation matrix of frame f's quaternion.
ROTATION = [
    ["1 - 2*(f.qy*f.qy + f.qz*f.qz)", "2*(f.qx*f.qy - f.qw*f.qz)", "2*(f.qx*f.qz + f.qw*f.qy)"],
    ["2*(f.qx*f.qy + f.qw*f.qz)", "1 - 2*(f.qx*f.qx + f.qz*f.qz)", "2*(f.qy*f.qz - f.qw*f.qx)"],
    ["2*(f.qx*f.qz - f.qw*f.qy)", "2*(f.qy*f.qz + f.qw*f.qx)", "1 - 2*(f.qx*f.qx + f.qy*f.qy)"],
]


@dataclass(frozen=True)
class View:
    """`meanings` describes the columns that the stored tables named in `like` do not."""

    meaning: str
    sql: str
    like: tuple[str, ...] = ()
    meanings: dict[str, str] = field(default_factory=dict)


def _coordinate(axis: int, point: str = "r.{0}") -> str:
    turned = " + ".join(f"({entry}) * {point.format(name)}" for entry, name in zip(ROTATION[axis], AXES, strict=True))
    return f"f.{AXES[axis]} + f.scale * ({turned})"


def _half_size(axis: int) -> str:
    spans = (f"abs({entry}) * (r.max_{name} - r.min_{name})" for entry, name in zip(ROTATION[axis], AXES, strict=True))
    return f"f.scale * ({' + '.join(spans)}) / 2"


# Row r carried to the site by frame f.
POINT = ", ".join(f"{_coordinate(axis)} AS {name}" for axis, name in enumerate(AXES))
BOX = ", ".join(
    f"{_coordinate(axis, '(r.min_{0} + r.max_{0}) / 2')} {sign} {_half_size(axis)} AS {end}_{name}"
    for end, sign in (("min", "-"), ("max", "+"))
    for axis, name in enumerate(AXES)
)
TURN = """f.qw*r.qw - f.qx*r.qx - f.qy*r.qy - f.qz*r.qz AS qw, f.qw*r.qx + f.qx*r.qw + f.qy*r.qz - f.qz*r.qy AS qx,
          f.qw*r.qy - f.qx*r.qz + f.qy*r.qw + f.qz*r.qx AS qy, f.qw*r.qz + f.qx*r.qy - f.qy*r.qx + f.qz*r.qw AS qz"""
# A stage's rows name a withdrawn view until the stage runs again, and a review's for good.
IN_SITE = "IN (SELECT name FROM stored.views)"
MODE = {"mode": "`metric_3d`, `scale_free_3d`, or `bearing_only` when no point supports it."}


def plain(table: str) -> View:
    return View(TABLES[table].meaning, f"SELECT * FROM stored.{table}", (table,))


def supplied_first(table: str) -> View:
    sql = f"""
        SELECT * FROM stored.{table} WHERE view {IN_SITE}
        QUALIFY row_number() OVER (PARTITION BY view ORDER BY stage_run NULLS FIRST) = 1"""
    return View(TABLES[table].meaning, sql, (table,))


def claims(table: str) -> View:
    sql = f"""
        SELECT r.* REPLACE ({POINT}, {BOX}, f.scale * radius AS radius),
               CASE WHEN r.x IS NULL THEN 'bearing_only' ELSE f.mode END AS mode
        FROM stored.{table} r LEFT JOIN frames f ON f.id = r.frame"""
    return View(TABLES[table].meaning, sql, (table,), MODE)
