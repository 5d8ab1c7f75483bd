"""markdown-it, held to linear cost and made to keep all the text.

On its own it drops what is nested too deeply and the cells beyond a table's header, pads every short row,
and rescans some quotes once for each line.
"""

import re
from collections.abc import Callable
from itertools import accumulate, zip_longest

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, paragraph, table
from markdown_it.rules_block.table import escapedSplit, getLine
from markdown_it.rules_core import StateCore
from markdown_it.token import Token

_MAX_LEVEL = 40  # a list takes two
_MAX_EMPHASIS_DEPTH = 20
_MAX_INLINE_CHARACTERS = 50_000
_MAX_INLINE_TOKENS = 5_000
_MAX_COLUMNS = 100
_STEPS_PER_LINE = 6
_FORMULA = re.compile(r"\$[^$\s\d][^$]{0,300}(?<!\s)\$(?!\d)")


Pause = Callable[[], object]  # which lets another thread have the interpreter for a while


class TooComplex(Exception):
    pass


def no_pause() -> None:
    pass


def bounded_parser(*, indented_code: bool) -> MarkdownIt:
    """Make a parser that reads only formatting: HTML, links, pictures, entities and backslashes stay characters.

    If a parse's environment has a "pause", it is called between the steps.
    """
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 2 * _MAX_LEVEL})
    parser.enable(["table", "strikethrough"])
    parser.disable(["link", "image", "autolink", "reference", "entity", "escape", "lheading"])
    if not indented_code:
        parser.disable("code")
    parser.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})
    parser.block.ruler.before("table", "too_deep", _too_deep)
    parser.core.ruler.at("inline", _inline)
    return limit_steps(parser)


def limit_steps(parser: MarkdownIt) -> MarkdownIt:
    """Make a parser raise `TooComplex` when it has looked at the lines too many times."""

    def count(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        _pause(state)
        state.env["steps"] = state.env.get("steps", 0) + 1
        if state.env["steps"] > _STEPS_PER_LINE * len(state.bMarks) + len(state.src) // 4 + 1000:
            raise TooComplex
        return False

    parser.block.ruler.before("table", "count", count, {"alt": ["paragraph", "blockquote", "list"]})
    return parser


def _pause(state: StateBlock | StateCore) -> None:
    state.env.get("pause", no_pause)()


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return state.level >= _MAX_LEVEL and paragraph(state, start, end, silent)


def _inline(state: StateCore) -> None:
    for token in state.tokens:
        if token.type != "inline":
            continue
        _pause(state)
        children: list[Token] = []
        if len(token.content) <= _MAX_INLINE_CHARACTERS:
            state.md.inline.parse(token.content, state.md, state.env, children)
        depth = max(accumulate(child.nesting for child in children), default=0)
        if not children or len(children) > _MAX_INLINE_TOKENS or depth > _MAX_EMPHASIS_DEPTH:
            children = [Token("text", "", 0, content=token.content)]
        token.children = children


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table as wide as its longest row; or a fence marked "plain", if it would be mostly padding."""
    is_table = table(state, start, end, True)
    if silent or not is_table:
        return is_table
    state.line = stop = _end_of_table(state, start + 2, end)
    header, rule, *body = (_cells(getLine(state, line)) for line in range(start, stop))
    for at, row in enumerate(body):
        if len(row) > len(header):  # perhaps for the bars of $P(A|B)$
            whole = _cells(
                _FORMULA.sub(lambda found: found[0].replace("|", "\\|"), getLine(state, start + 2 + at))
            )
            body[at] = whole if len(whole) == len(header) else row
    rows = [header, *body]
    columns = max(map(len, rows))
    if columns > _MAX_COLUMNS or columns * len(rows) > 4 * sum(map(len, rows)) + 100:
        token = state.push("fence", "code", 0)
        token.content = state.getLines(start, stop, state.blkIndent, True)
        token.meta = {"plain": True}
        return True
    sides = [("center" if cell[0] == ":" else "right") if cell.endswith(":") else "left" for cell in rule]
    sides += ["left"] * (columns - len(sides))
    state.push("table_open", "table", 1)
    for index, row in enumerate(rows):
        _pause(state)
        tag = "td" if index else "th"
        state.push("tr_open", "tr", 1)
        for cell, side in zip_longest(row, sides, fillvalue=""):
            state.push(f"{tag}_open", tag, 1).attrs = {"align": side}
            state.push("inline", "", 0).content = cell
            state.push(f"{tag}_close", tag, -1)
        state.push("tr_close", "tr", -1)
    state.push("table_close", "table", -1)
    return True


def _end_of_table(state: StateBlock, first_row: int, end: int) -> int:
    terminators = state.md.block.ruler.getRules("blockquote")
    for line in range(first_row, end):
        if state.sCount[line] < state.blkIndent or state.is_code_block(line):
            return line
        if not getLine(state, line).strip() or any(rule(state, line, end, True) for rule in terminators):
            return line
    return end


def _cells(line: str) -> list[str]:
    cells = escapedSplit(line.strip())
    if cells and not cells[0]:
        del cells[0]
    if cells and not cells[-1]:
        del cells[-1]
    return [cell.strip() for cell in cells]
