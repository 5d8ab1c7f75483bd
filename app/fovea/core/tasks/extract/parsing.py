"""Makes cells from what is printed, from the model's JSON, or from what the user types."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from fovea.core.base.errors import FoveaError
from fovea.core.base.wording import valid_text
from fovea.core.storage.column import Column
from fovea.core.tasks.extract.cells import Cell, Cells
from fovea.core.tasks.extract.clues import NO_CLUES, Clues, clues_in
from fovea.core.tasks.extract.dates import NO_EVIDENCE, OrderEvidence, read_date, readings_of
from fovea.core.tasks.extract.numbers import read_number

_NOTHING = re.compile(r"|n/a|null|unknown|not (shown|available|specified|provided)|[-–—]+", re.IGNORECASE)
_HARD_TO_READ = "This was hard to read. Compare it with the page."
_TRUTH = {
    "yes": True,
    "true": True,
    "y": True,
    "1": True,
    "no": False,
    "false": False,
    "n": False,
    "0": False,
}


def cell_from_print(value: Any, column: Column, page: Clues = NO_CLUES) -> Cell:
    """Return the cell for a value as it is printed, or as the model's JSON has it."""
    cell = replace(_normalized(value, column, page), is_extracted=True)
    return date_read_again(cell, column, page) if column.type == "date" and cell.doubt else cell


def clues_of(cells: Cells) -> Clues:
    return clues_in(_texts_of(cells))


def date_read_again(cell: Cell, column: Column, page: Clues, evidence: OrderEvidence = NO_EVIDENCE) -> Cell:
    """Return the cell with its print read anew. If that could be two dates, the other is its rival."""
    value, doubt = read_date(cell.printed, hint=column.hint, page=page, evidence=evidence)
    if cell.is_disputed:
        return replace(cell, value=value)
    dates = (reading.date.isoformat() for reading in readings_of(cell.printed, column.hint, page))
    other = next((date for date in dates if doubt and date != value), None)
    rival = Cell(other, printed=cell.printed, evidence=cell.evidence) if other else None
    doubt = doubt or (_HARD_TO_READ if cell.is_hard_to_read else "")
    return replace(cell, value=value, doubt=doubt, rival=rival)


def cell_from_typing(typed: str, column: Column) -> Cell:
    """Return the cell for what the user has typed.

    Raises if the text is not of the column's type. What a person typed needs no checking.
    """
    typed = valid_text(typed).strip()
    if not typed:
        return Cell()
    match column.type:
        case "number" | "integer" | "date":
            cell = _normalized(typed, column)
            if cell.value is None and cell.doubt:
                raise FoveaError(cell.doubt, code="invalid_value")
            is_as_shown = re.fullmatch(r"-?\d+\.\d+", typed) and column.type == "number"
            return Cell(cell.value, "" if is_as_shown else cell.doubt)
        case "boolean":
            options: Mapping[str, Any] = _TRUTH
        case "choice":
            options = {choice.casefold(): choice for choice in column.choices}
        case "list":
            return Cell([entry for entry in map(str.strip, typed.split(";")) if entry])
        case "items":
            raise FoveaError(f"Change “{column.name}” one item at a time.", code="invalid_value")
        case "json":
            try:
                return Cell(_DECODER.decode(typed))
            except (ValueError, RecursionError):
                return Cell(typed)
        case _:
            return Cell(typed)
    if typed.casefold() not in options:
        allowed = " or ".join(column.choices or ("Yes", "No"))
        raise FoveaError(f"“{column.name}” must be {allowed}.", code="invalid_value")
    return Cell(options[typed.casefold()])


def _texts_of(cells: Cells) -> list[str]:
    texts = [
        cell.printed or cell.value for cell in cells.values() if cell.printed or isinstance(cell.value, str)
    ]
    return texts + [clue for cell in cells.values() for clue in cell.clues]


def _normalized(value: Any, column: Column, page: Clues = NO_CLUES) -> Cell:
    if isinstance(value, list):
        return Cell([entry for entry in map(str.strip, value) if not _NOTHING.fullmatch(entry)])
    if not isinstance(value, str):
        return Cell(value)
    if column.type == "choice":
        return Cell(value or None)
    if _NOTHING.fullmatch(value := value.strip()):
        return Cell()
    if column.type == "date":
        return Cell(*read_date(value, hint=column.hint, page=page), printed=value)
    if column.type in ("number", "integer"):
        return Cell(*read_number(value, is_whole=column.type == "integer", page=page), printed=value)
    return Cell(value)


def _finite(literal: str) -> float | str:
    """JSON has no infinity, so 1e999 stays text."""
    return number if math.isfinite(number := float(literal)) else literal


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=str)


def members_of(answer: str) -> Iterator[tuple[str, Any, int, int]]:
    """Yield each name and value, with where the value is. The grammar fixes the separators."""
    at = 1
    while answer[at : at + 1] == '"':
        name, at = _DECODER.raw_decode(answer, at)
        value, end = _DECODER.raw_decode(answer, at + len(": "))
        yield name, value, at + len(": "), end
        at = end + len(", ")
