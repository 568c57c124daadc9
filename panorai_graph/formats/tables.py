"""The one reader of tables, delimited or in a workbook, as people and spreadsheets save them."""

import csv
import io
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from panorai_graph.errors import InputError, some
from panorai_graph.formats import workbooks
from panorai_graph.formats.limits import HUGE
from panorai_graph.formats.text import read_text
from panorai_graph.geometry.types import Bools, Floats, Ints

log = logging.getLogger(__name__)

HEADER_WITHIN = 50  # lines
DECIMAL_COMMA = r"^\D?(0|\d{4,})?,|,(\d{1,2}|\d{4,})($|\D)"
NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
NOTHING = r"(?i)^([-–—?]*|#?n/?a|null|none|nan|tb[cd]|unknown)$"


@dataclass(frozen=True)
class Sheet:
    """Trimmed text cells, and the line of the file that each row came from."""

    path: Path
    cells: pa.Table
    lines: Ints
    delimiter: str

    def refuse(self, bad: Bools, cause: str, column: str | None = None) -> None:
        """Stop at the first bad row, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            cell = f"{column} is {self.cells[column][row].as_py()!r}: " if column else ""
            raise InputError(f"{self.path}, line {self.lines[row]}: {cell}{cause}")

    def labels(self, column: str) -> tuple[list[str], Ints]:
        """A text column's distinct values, and each row's index among them."""
        self.refuse(pc.equal(self.cells[column], "").to_numpy(), "it must not be empty.", column)
        coded = self.cells[column].combine_chunks().dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    def numbers(self, *columns: str, blanks: bool = False) -> Floats:
        """Finite numbers (rows, columns), with decimal points or commas throughout. `blanks` may be, and are NaN."""
        points = self._any(columns, r"\.")
        # "1,500" is a decimal only where semicolons, or a cell such as "0,5", say that commas are.
        commas = not points and (self.delimiter == ";" or self._any(columns, DECIMAL_COMMA))
        values = []
        for column in columns:
            cells = pc.replace_substring(self.cells[column], "−", "-")
            empty = pc.match_substring_regex(cells, NOTHING).to_numpy() & blanks
            self.refuse(~pc.match_substring_regex(cells, NUMBER).to_numpy() & ~empty, "write a plain number.", column)
            cells = pc.if_else(empty, "nan", cells)
            if not commas:
                cause = "the comma is ambiguous. Use one decimal mark throughout, and no thousands separators."
                self.refuse(pc.match_substring(cells, ",").to_numpy(), cause, column)
            values.append(pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy())
            self.refuse(np.abs(values[-1]) >= HUGE, "the number is too large.", column)
        return np.stack(values, axis=1)

    def _any(self, columns: Sequence[str], pattern: str) -> bool:
        return any(pc.any(pc.match_substring_regex(self.cells[column], pattern)).as_py() for column in columns)


def read_sheet(path: Path, columns: list[str], optional: Sequence[str] = ()) -> Sheet:
    """The named columns, in any order and letter case. Other columns, title lines and empty rows are passed over."""
    if path.suffix.lower() in workbooks.OTHERS:
        raise InputError(f"{path} is in a format that is not read. Save it as .xlsx, or as 'CSV UTF-8'.")
    if path.suffix.lower() not in workbooks.SUFFIXES:
        return _parse(path, read_text(path), columns, optional)
    texts = workbooks.read_workbook(path)
    fitting = [name for name, text in texts.items() if _has_header(path, text, columns)]
    if len(fitting) > 1:
        log.warning("%s: the sheet %r is read, and not %s.", path, fitting[0], some(fitting[1:]))
    sheet = _parse(path, texts[fitting[0]] if fitting else next(iter(texts.values()), ""), columns, optional)
    for column in sheet.cells.column_names:
        cause = f"{column} is a formula without a saved value. Open the workbook in a spreadsheet, and save it."
        sheet.refuse(pc.equal(sheet.cells[column], workbooks.UNSAVED).to_numpy(), cause)
    return sheet


def _has_header(path: Path, text: str, columns: list[str]) -> bool:
    try:
        return bool(_find_header(path, text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN], columns))
    except InputError:
        return False


def _parse(path: Path, text: str, columns: list[str], optional: Sequence[str]) -> Sheet:
    *head, rest = (text + "\n").split("\n", HEADER_WITHIN)
    start, delimiter, names = _find_header(path, head, columns)
    columns = [*columns, *(column for column in optional if column in names)]
    skipped, ragged = [], []

    def odd_row(row: pyarrow.csv.InvalidRow) -> str:
        skipped.append(row.number)
        if row.text.strip(f"{delimiter} \t")[:1] not in ("", "#"):
            ragged.append(f"line {start + row.number}: {row.actual_columns} cells, where the header has {len(names)}")
        return "skip"

    places = [str(names.index(column)) for column in columns]
    try:
        cells = pyarrow.csv.read_csv(
            io.BytesIO("\n".join([*head[start:], rest, ""]).encode()),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=[str(place) for place in range(len(names))]),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=True, invalid_row_handler=odd_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string()), include_columns=places),
        )
    except pa.ArrowInvalid as error:
        raise InputError(f"{path} is not a readable table: {error}") from error
    if ragged:
        raise InputError(f"{path}, {ragged[0]}. Quote any cell that holds {delimiter!r}.")
    cells = pa.table([pc.utf8_trim_whitespace(column) for column in cells.columns], names=columns)
    lines = start + np.delete(np.arange(1, len(cells) + len(skipped) + 1), np.array(skipped, int) - 1)
    filled = np.any([pc.not_equal(column, "").to_numpy() for column in cells.columns], axis=0)
    if not filled.any():
        raise InputError(f"{path} has no rows under its header.")
    return Sheet(path, cells.filter(filled), lines[filled], delimiter)


def _find_header(path: Path, lines: list[str], columns: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter and the column names."""
    missing = columns
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t| ":
            cells = next(csv.reader([line[:10_000].removeprefix("# ")], delimiter=delimiter), [])
            names = [cell.strip().strip('#"').lower() for cell in cells]
            absent = [column for column in columns if column not in names]
            if not absent:
                if twice := [column for column in columns if names.count(column) > 1]:
                    raise InputError(f"{path}, line {number}: two columns are named {twice[0]}. Rename one.")
                return number, delimiter, names
            missing = min(missing, absent, key=len)
    raise InputError(f"{path} lacks the columns {', '.join(missing)}. Its header should name {','.join(columns)}.")
