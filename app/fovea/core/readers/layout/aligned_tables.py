"""Finds tables by how their words line up. Horizontal rules help, but none is needed.

A table grows from its fullest line, up and down, for as long as the lines fit its columns.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from fovea.core.readers.layout.columns import is_prose
from fovea.core.readers.layout.grid import (
    Column,
    Grid,
    Row,
    columns_of,
    compact,
    holds_drawing,
    overlapped,
    rect_around,
)
from fovea.core.readers.layout.table_rows import row_starts, rule_between
from fovea.core.readers.layout.tokens import CAPTION, Line, Phrase, Rect, Rule, is_figure

_MONEY = re.compile(r"\d[.,]\d\d\b")
_MAX_GAP = 3.0  # between lines, in heights of the type
_MAX_HEADING_LINES = 7
_MAX_LABEL_LINES = 4  # in a row, with nothing beside them


class AlignedTable(NamedTuple):
    """A table, and the lines that it takes the place of."""

    start: int
    stop: int
    grid: Grid


def aligned_tables(lines: list[Line], rules: Sequence[Rule], drawings: Sequence[Rect]) -> list[AlignedTable]:
    """Return the tables among the lines of one region, from top to bottom."""
    found = []
    is_free = [bool(line.phrases) for line in lines]
    untried = {at for at, line in enumerate(lines) if len(line.phrases) > 1}
    for seed in sorted(untried, key=lambda at: (-_figures(lines[at]), -len(lines[at].phrases), at)):
        if seed not in untried:
            continue
        columns = [Column(phrase.left, phrase.right) for phrase in lines[seed].phrases]
        stop = _grow(lines, is_free, seed, 1, columns) + 1
        start = _grow(lines, is_free, seed, -1, columns)
        untried -= set(range(start, stop))
        grid = _grid([line for line in lines[start:stop] if line.phrases], rules)
        if grid and not holds_drawing(rect_around(grid.tokens), drawings, lines[seed].height):
            found.append(AlignedTable(start, stop, grid))
            is_free[start:stop] = [False] * (stop - start)
    return sorted(found, key=lambda table: table.start)


def _figures(line: Line) -> int:
    return sum(phrase.is_figure for phrase in line.phrases[1:])


def _is_heading(line: Line, columns: list[Column]) -> bool:
    """Return whether the line has words, and no figure, over the last column."""
    if _figures(line) or len(line.phrases) < 2:
        return False
    last = line.phrases[-1]
    return last.right > columns[-1].left and sum(map(str.isalnum, last.text)) > 2


def _grow(lines: list[Line], is_free: list[bool], seed: int, step: int, columns: list[Column]) -> int:
    """Return the index of the table's last line in this direction, and widen the columns on the way."""
    has_figures = _figures(lines[seed]) > 0
    end = last = seed
    misfits = 0
    labels = 0
    in_headings = False
    for at in range(seed + step, len(lines) if step > 0 else -1, step):
        line = lines[at]
        if not line.phrases:  # a rule that is typed
            continue
        height = min(line.height, lines[seed].height)
        gap = (abs(line.middle - lines[last].middle) - (line.height + lines[last].height) / 2) / height
        if not is_free[at] or gap > _MAX_GAP or CAPTION.match(line.phrases[0].text):
            break
        if line.height > 1.45 * lines[seed].height:
            break
        first = line.phrases[0]
        is_heading = has_figures and _is_heading(line, columns)
        if step > 0 and is_heading and gap > 1.3:
            break
        if in_headings and (gap > 1.3 or (_figures(line) and first.left < columns[0].right)):
            break
        fits = _fits(line, columns)
        beside_labels = first.left > columns[0].right
        if len(line.phrases) > 1 and fits:
            _widen(columns, line, may_add=not is_heading)
            in_headings |= step < 0 and is_heading
            end = at
            misfits = 0
            labels = 0
        elif step < 0 and gap < 1.3 and not misfits and _spans_as_heading(line, columns):
            end = at
        elif fits:
            labels += not beside_labels
            is_wrapped = step > 0 and end == last and gap < 0.5 and (beside_labels or first.text[0].islower())
            is_total = step > 0 and end == last and gap < 1.2 and beside_labels and first.is_figure
            if is_wrapped or is_total:
                end = at
            elif labels > _MAX_LABEL_LINES:
                break
        else:
            misfits += 1
            is_paragraph = first.right - first.left > 0.7 * (columns[-1].right - columns[0].left)
            if misfits > 2 or in_headings or (is_paragraph and not beside_labels):
                break
        last = at
    return end


def _fits(line: Line, columns: list[Column]) -> bool:
    """Return whether the line's phrases stand in the columns, and each in only one."""
    hits = [overlapped(phrase, columns) for phrase in line.phrases]
    spanning = sum(len(hit) > 1 for hit in hits)
    inside = len({hit[0] for hit in hits if len(hit) == 1})
    if len(hits) == 1:
        return not spanning and line.phrases[0].left < columns[-1].right
    return spanning <= inside // 4 and (inside >= 2 or (inside == 1 and len(hits) == 2 and len(columns) > 2))


def _spans_as_heading(line: Line, columns: list[Column]) -> bool:
    if len(line.phrases) > 1:
        first = line.phrases[0]
        return len(overlapped(first, columns)) < 2 or first.left > columns[0].right
    [phrase] = line.phrases
    # A title is centred over the whole table, and a heading only over the columns beside the labels.
    off_centre = phrase.left + phrase.right - columns[0].left - columns[-1].right
    return (
        phrase.left > columns[0].right
        and phrase.right < columns[-1].right + 3 * line.height
        and off_centre > 2 * line.height
    )


def _widen(columns: list[Column], line: Line, *, may_add: bool) -> None:
    for phrase in line.phrases:
        hits = overlapped(phrase, columns)
        if len(hits) == 1:
            column = columns[hits[0]]
            column.left = min(column.left, phrase.left)
            column.right = max(column.right, phrase.right)
        elif not hits and (may_add or phrase.right < columns[0].left):
            columns.append(Column(phrase.left, phrase.right))
            columns.sort(key=lambda column: column.left)


def _grid(lines: list[Line], rules: Sequence[Rule]) -> Grid | None:
    if sum(len(line.phrases) > 1 for line in lines) < 2:
        return None
    columns = columns_of(lines)
    if len(columns) < 2:
        return None
    rules = [rule for rule in rules if lines[0].top < rule.at < lines[-1].bottom]
    count = _heading_lines(lines, columns, rules)
    rows = _heading_rows(lines[:count], columns, rules)
    heading_rows = len(rows)
    cells = [cells_of(line, columns) for line in lines[count:]]
    for start, stop in pairwise([*row_starts(lines[count:], cells, rules), len(cells)]):
        rows.append([[token for row in cells[start:stop] for token in row[at]] for at in range(len(columns))])
    grid = compact(rows, heading_rows)
    return grid if _is_table(grid, lines, columns) else None


def _is_table(grid: Grid, lines: list[Line], columns: list[Column]) -> bool:
    """Tell a table from a list, an address beside a date, or text whose wide spaces happen to line up."""
    full_rows = [row for row in grid.rows if sum(map(bool, row)) > 1]
    width = len(grid.rows[0])
    figures = sum(is_figure(" ".join(token.text for token in cell)) for row in full_rows for cell in row[1:])
    phrases = [phrase for line in lines for phrase in line.phrases]
    if (
        len(full_rows) < 2
        or sum(len(overlapped(phrase, columns)) > 1 for phrase in phrases) > len(phrases) / 4
    ):
        return False
    if sum(bool(cell) for row in full_rows for cell in row) < 0.4 * width * len(full_rows):
        return False
    if figures >= max(2, len(full_rows) / 2):
        return len(full_rows) >= 3 or width >= 3
    gaps = [second.left - first.right for first, second in pairwise(columns)]
    if median(gaps) < lines[0].height or len(full_rows) < 3:
        return False
    return width >= 3 or (len(full_rows) >= 4 and sum(map(is_prose, phrases)) < len(phrases) / 3)


def _is_record(line: Line, columns: list[Column]) -> bool:
    """Return whether a line with figures is a row. Headings have figures too, but no label before them."""
    first = line.phrases[0]
    return first.left < columns[0].right or (
        not first.is_figure and bool(_MONEY.search(line.phrases[-1].text))
    )


def _heading_lines(lines: list[Line], columns: list[Column], rules: Sequence[Rule]) -> int:
    """Return the number of lines that the headings take."""
    most = min(len(lines) - 1, _MAX_HEADING_LINES)
    with_figures = [at for at, line in enumerate(lines) if _figures(line)]
    records = [at for at in with_figures if _is_record(lines[at], columns)]
    first_values = (records or with_figures or [len(lines)])[0]
    for at in range(1, min(most, first_values) + 1):
        is_underlined = rule_between(rules, lines[at - 1], lines[at], columns[0].left, columns[-1].right)
        has_label = lines[at].phrases[0].left < columns[0].right
        if is_underlined and has_label and any(len(line.phrases) > 1 for line in lines[:at]):
            return at
    if first_values > most or 3 * len(with_figures) < sum(len(line.phrases) > 1 for line in lines):
        return int(len(lines[0].phrases) > 1 and first_values > 0)
    count = first_values
    # A section's label, or the first line of a row whose figures come on its last, is no heading.
    last_text = max((at for at, phrase in enumerate(lines[count].phrases) if not phrase.is_figure), default=0)
    labels_end = columns[_span(lines[count].phrases[last_text], columns)[0]].right
    if last_text == len(lines[count].phrases) - 1:
        labels_end = columns[0].right
    while count and lines[count - 1].phrases[-1].left < labels_end:
        count -= 1
    return count


class _Heading(NamedTuple):
    span: tuple[int, int]
    level: int
    line: Line


def _heading_rows(lines: list[Line], columns: list[Column], rules: Sequence[Rule]) -> list[Row]:
    """Stack the lines of each heading into one cell. Those under a wider heading go a row lower."""
    rows: list[Row] = []
    lowest: dict[int, _Heading] = {}
    for number, line in enumerate(lines):
        for phrase in _split_at_columns(line, columns):
            span = _span(phrase, columns)
            if number + 1 < len(lines):
                span = _underlined_span(phrase, line, lines[number + 1], columns, rules) or span
            above = [lowest[at] for at in range(span[0], span[1] + 1) if at in lowest]
            level = max((heading.level + (heading.line is not line) for heading in above), default=0)
            if above and all(heading.span == span for heading in above):
                is_ruled_off = rule_between(rules, above[0].line, line, phrase.left, phrase.right)
                level = above[0].level + is_ruled_off
            if level == len(rows):
                rows.append([[] for _ in columns])
            rows[level][span[0]] += phrase.tokens
            lowest |= dict.fromkeys(range(span[0], span[1] + 1), _Heading(span, level, line))
    return rows


def _underlined_span(
    phrase: Phrase, line: Line, below: Line, columns: list[Column], rules: Sequence[Rule]
) -> tuple[int, int] | None:
    """Return the columns of the rule under a heading, if that rule is under no other heading."""
    for rule in rules:
        if line.middle < rule.at < below.middle and phrase.overlaps(rule.start, rule.end):
            under = [other for other in line.phrases if other.overlaps(rule.start, rule.end)]
            hits = [at for at, c in enumerate(columns) if rule.start < (c.left + c.right) / 2 < rule.end]
            if under == [phrase] and hits:
                return max(hits[0], min(1, _span(phrase, columns)[0])), hits[-1]
    return None


def _span(phrase: Phrase, columns: Sequence[Column]) -> tuple[int, int]:
    """Return the first and last column that a phrase reaches into, or else the nearest."""
    if hits := overlapped(phrase, columns):
        return hits[0], hits[-1]
    distances = [max(column.left - phrase.right, phrase.left - column.right) for column in columns]
    nearest = distances.index(min(distances))
    return nearest, nearest


def _split_at_columns(line: Line, columns: Sequence[Column]) -> list[Phrase]:
    """Return the line's phrases. One that ran together from two cells is parted again."""
    phrases = []
    for phrase in line.phrases:
        start = 0
        if len(overlapped(phrase, columns)) > 1:
            gaps = [after.left - before.right for before, after in pairwise(phrase.tokens)]
            for at, (before, after) in enumerate(pairwise(phrase.tokens)):
                is_wide = gaps[at] > 0.4 * line.height and (len(gaps) == 1 or gaps[at] > 1.3 * min(gaps))
                are_figures = before.text[-1].isdigit() and after.text[0].isdigit()
                is_across = set(overlapped(before, columns)).isdisjoint(overlapped(after, columns))
                if is_across and (is_wide or are_figures):
                    phrases.append(Phrase(phrase.tokens[start : at + 1]))
                    start = at + 1
        phrases.append(Phrase(phrase.tokens[start:]) if start else phrase)
    return phrases


def cells_of(line: Line, columns: Sequence[Column]) -> Row:
    """Sort a line's words into the columns."""
    cells: Row = [[] for _ in columns]
    for phrase in _split_at_columns(line, columns):
        cells[_span(phrase, columns)[0]] += phrase.tokens
    return cells
