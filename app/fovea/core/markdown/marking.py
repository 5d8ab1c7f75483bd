"""Puts citations' numbers, and marks on doubtful figures, into an answer's blocks."""

import dataclasses
import html
import re
from collections.abc import Callable, Sequence

from fovea.core.markdown import rendering
from fovea.core.markdown.blocks import BADGE, CITATION, Block, Mark, Prose, Table, html_of
from fovea.core.markdown.parser import Pause, no_pause

# Noncharacters, which carry each mark's index through the parser. It takes them for letters.
_OPEN = "\ufdd1"
_CLOSE = "\ufdd2"
_END = "\ufdd3"
_SIGN = re.compile(f"([{_OPEN}{_CLOSE}])(\\d+){_END}")
_SIGN_IN_A_TAG = re.compile(f"<[^<>]*{_END}")


def marked_blocks(markdown: str, marks: Sequence[Mark], pause: Pause = no_pause) -> list[Block]:
    """Return the blocks with their marks. If those would change how the text is shown, they are left out."""
    plain = rendering.blocks_of(markdown, pause)
    if not marks or _END in markdown:
        return plain
    signs = [(mark.end, bool(mark.number), f"{_CLOSE}{at}{_END}") for at, mark in enumerate(marks)]
    signs += [(mark.start, True, f"{_OPEN}{at}{_END}") for at, mark in enumerate(marks) if not mark.number]
    pieces = []
    done = 0
    for offset, _, sign in sorted(signs, key=lambda sign: sign[:2]):
        pieces += [markdown[done:offset], sign]
        done = offset
    signed = rendering.blocks_of("".join(pieces) + markdown[done:], pause)
    markup = "".join(map(html_of, signed))
    is_in_code = any(_END in html_of(block) for block in signed if not isinstance(block, Prose | Table))
    if is_in_code or _SIGN_IN_A_TAG.search(markup) or _SIGN.sub("", markup) != "".join(map(html_of, plain)):
        return plain
    return [_with_html(block, lambda sign: _html_of(marks[int(sign[2])], sign[1])) for block in signed]


def _html_of(mark: Mark, sign: str) -> str:
    tip = html.escape(f"<qt>{html.escape(mark.tip)}</qt>")  # a tooltip is itself HTML
    if mark.number:
        badge = f'<img src="{BADGE}{mark.number}" style="vertical-align: middle" title="{tip}">'
        return f'<a href="{CITATION}{mark.citation}">{badge}</a>'
    return f'<span class="doubt" title="{tip}">' if sign == _OPEN else "</span>"


def _with_html(block: Block, html_for: Callable[[re.Match[str]], str]) -> Block:
    if isinstance(block, Prose):
        return Prose(_SIGN.sub(html_for, block.html))
    if isinstance(block, Table):
        cells = tuple(tuple(_SIGN.sub("", cell) for cell in row) for row in block.cells)
        rich = tuple(tuple(_SIGN.sub(html_for, cell) for cell in row) for row in block.html)
        return dataclasses.replace(block, cells=cells, html=rich)
    return block
