"""Extracted fields as XLSX, CSV or JSON Lines. Text stays text in each."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from fovea.core.base.errors import FoveaError
from fovea.core.base.spreadsheet import CsvFormat, not_a_formula
from fovea.core.base.wording import valid_text
from fovea.core.export.exporting import csv_line, line_of
from fovea.core.storage.column import Column
from fovea.core.tasks.extract.cells import Cell, Cells
from fovea.core.tasks.extract.duplicates import Duplicates
from fovea.core.tasks.extract.item_sums import sum_doubt_of
from fovea.core.tasks.extract.workbook import Sheet, workbook
from fovea.core.tasks.store import Item

SUFFIXES = (".csv", ".xlsx", ".jsonl")
_NOT_READ = "Not read yet."


class Row(NamedTuple):
    folder: Path
    item: Item


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise FoveaError(f"The name of {path} must end in .csv, .xlsx or .jsonl.")


class FieldTable:
    """The columns and rows of a job's fields, as they are exported.

    `with_checks` adds a last column that says what should be checked. XLSX also marks those cells.

    `with_evidence` adds a column with each value's page and box.
    """

    def __init__(
        self, columns: Sequence[Column], *, with_checks: bool = False, with_evidence: bool = False
    ) -> None:
        if with_evidence and any(column.name == "evidence" for column in columns):
            raise FoveaError("Fovea adds a column called “evidence” itself. Choose another name.")
        self._columns = columns
        self._items = next((column for column in columns if column.type == "items"), None)
        self._with_checks = with_checks
        self._with_evidence = with_evidence
        self._duplicates = Duplicates[tuple[Path, str]](columns)
        self._header = ["path", "page", *(column.name for column in columns)]
        self._header += ["evidence"] * with_evidence + ["error"] + ["check"] * with_checks

    def content(self, rows: Sequence[Row], suffix: str, *, for_spreadsheet: CsvFormat | None = None) -> bytes:
        """A CSV `for_spreadsheet` has that format, and the byte-order mark without which Excel misreads UTF-8."""
        if suffix.lower() == ".xlsx":
            return self._workbook(rows)
        if suffix.lower() == ".jsonl":
            return "".join(map(self.json_line, rows)).encode()
        separator, decimal_mark = for_spreadsheet or CsvFormat()
        header = list(self._header)
        if items := self._items:
            at = header.index(items.name)
            header[at : at + 1] = [f"item {column.name}" for column in items.columns]
        lines = [csv_line(map(not_a_formula, header), separator)]
        for cells in (cells for row in rows for cells in self._for_each_item(self._cells(row))):
            lines.append(csv_line((_csv_text(cell, decimal_mark) for cell in cells), separator))
        return "".join(lines).encode("utf-8-sig" if for_spreadsheet else "utf-8")

    def json_line(self, row: Row) -> str:
        cells = dict(zip(self._header, self._cells(row), strict=True))
        values = {name: cell.value for name, cell in cells.items()}
        if (items := self._items) and row.item.has_answer and not cells[items.name].is_waiting:
            values[items.name] = [
                {column.name: item.get(column.name, Cell()).value for column in items.columns}
                for item in cells[items.name].items
            ]
        return line_of(values)

    def duplicate_note(self, row: Row) -> str:
        """Return a sentence if the row repeats one that this table was given earlier."""
        original = self._duplicates.original_of((row.folder, row.item.title), row.item.cells)
        return f"This looks like the same document as “{original[1]}”." if original else ""

    def _cells(self, row: Row) -> list[Cell]:
        item = row.item
        has_failed = row.item.state == "failed"
        fields = {
            column.name: Cell() if has_failed else _marked(item.cells.get(column.name, Cell()))
            for column in self._columns
        }
        duplicate = "" if has_failed else self.duplicate_note(row)
        cells = [Cell(str(row.folder / item.name)), Cell(item.page or None, duplicate), *fields.values()]
        if self._with_evidence:
            cells.append(Cell(_evidence_of(fields)))
        cells.append(Cell(item.note if has_failed or (item.is_waiting and item.note) else None))
        if self._with_checks:
            cells.append(
                Cell(None if has_failed else " ".join([*checks_of(item), duplicate]).strip() or None)
            )
        return cells

    def _for_each_item(self, cells: list[Cell]) -> list[list[Cell]]:
        """Return a row's cells once for each of its items, since a CSV file has only one table."""
        if not self._items:
            return [cells]
        at = self._header.index(self._items.name)
        return [
            [
                *cells[:at],
                *(item.get(column.name, Cell()) for column in self._items.columns),
                *cells[at + 1 :],
            ]
            for item in cells[at].items or [{}]
        ]

    def _workbook(self, rows: Sequence[Row]) -> bytes:
        table = [self._cells(row) for row in rows]
        sources = [row.folder / row.item.name for row in rows]
        sheets = [Sheet("Fields", [self._header], table, _date_columns(self._columns, 2), sources=sources)]
        if items := self._items:
            at = self._header.index(items.name)
            listed = [
                (source, line)
                for source, cells in zip(sources, table, strict=True)
                for line in _item_lines(cells, cells[at], items.columns)
            ]
            header = ["path", "page", "item", *(column.name for column in items.columns), "check"]
            dates = _date_columns(items.columns, 3)
            files = [source for source, _ in listed]
            sheets.append(Sheet("Items", [header], [cells for _, cells in listed], dates, sources=files))
            for cells in table:
                cells[at] = Cell(len(cells[at].items) or None, cells[at].doubt)
        return workbook(sheets)


def _item_lines(row: list[Cell], items: Cell, columns: Sequence[Column]) -> Iterator[list[Cell]]:
    about_the_sum = sum_doubt_of(items)
    for number, item in enumerate(items.items, start=1):
        page = next((cell.evidence.page for cell in item.values() if cell.evidence), row[1].value)
        doubts = (f"{name}: {cell.doubt}" for name, cell in item.items() if cell.doubt)
        check = " ".join([about_the_sum, *doubts]).strip()
        values = (item.get(column.name, Cell()) for column in columns)
        yield [row[0], Cell(page), Cell(number), *values, Cell(check)]


def _date_columns(columns: Sequence[Column], start: int) -> set[int]:
    return {at for at, column in enumerate(columns, start) if column.type == "date"}


def _evidence_of(cells: Cells) -> dict[str, object]:
    """Return the page and box of each value that has a place. For items, it is a list of such."""
    evidence: dict[str, object] = {}
    for name, cell in cells.items():
        if cell.items:
            evidence[name] = [_evidence_of(item) for item in cell.items]
        elif cell.evidence:
            evidence[name] = {"page": cell.evidence.page, "box": cell.evidence.box}
    return evidence


def checks_of(item: Item) -> list[str]:
    notes = [item.note] if item.note else []
    doubts = {name: _marked(cell).doubt for name, cell in item.cells.items()}
    return notes + [f"{name}: {doubt}" for name, doubt in doubts.items() if doubt]


def spreadsheet_text(cell: Cell, decimal_mark: str) -> str:
    """Return the cell as text that a spreadsheet takes for its value, and never runs."""
    if isinstance(cell.value, float):
        return cell.text.replace(".", decimal_mark)
    return cell.text if isinstance(cell.value, int) else not_a_formula(valid_text(cell.text))


def _marked(cell: Cell) -> Cell:
    """An export must not pass off a field that is still to be read as one that the page lacks."""
    return replace(cell, doubt=_NOT_READ) if cell.is_waiting else cell


def _csv_text(cell: Cell, decimal_mark: str) -> str:
    return json.dumps(cell.value) if isinstance(cell.value, bool) else spreadsheet_text(cell, decimal_mark)
