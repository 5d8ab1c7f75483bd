"""An answer's Markdown, as blocks for the window to show.

Only formatting, maths and web links are read. HTML, pictures, entities and backslashes stay the characters that
they are, so an answer shows what the model wrote and can load nothing. A list's numbers are text too: Qt's own
are counted afresh, cannot be selected or found, and are not drawn beside an empty item.
"""

import html
import re
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from markdown_it.token import Token

from fovea.core.markdown.blocks import Block, Code, Line, Prose, Table, formula_name, latex_of, text_in
from fovea.core.markdown.highlighting import highlighted, is_language
from fovea.core.markdown.parser import Pause, TooComplex, bounded_parser, no_pause
from fovea.core.markdown.rules import add_rules, is_wide

_Highlighter = Callable[[str, str], tuple[Line, ...]]  # of a language and its code
_PARSER = add_rules(bounded_parser(indented_code=False))
_PROSE_PIECE = 3000  # characters of HTML that lay out in a few milliseconds
_MAX_PROSE_PARTS = 5000  # tags and lines; Qt lays out more in worse than linear time
_MAX_BLOCKS = 1000  # each is a widget
_HIGHLIGHT_SECONDS = 2.0  # of CPU time, for a whole answer
_TYPESET_SECONDS = 5.0
_TAGS = {"strong": "b", "em": "i", "s": "s"}
_TASKS = {"[ ] ": "unchecked", "[x] ": "checked", "[X] ": "checked"}
_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
_AMOUNT = re.compile(r"[$€£¥]?\.?\d")


class _Node(NamedTuple):
    """A node of the parsed text. Unlike markdown-it's own it has no parent, and so leaves no cycles."""

    type: str
    token: Token
    children: list["_Node"]


def _tree(tokens: Sequence[Token]) -> list[_Node]:
    open_lists: list[list[_Node]] = [[]]
    for token in tokens:
        if token.nesting < 0:
            open_lists.pop()
            continue
        node = _Node(token.type.removesuffix("_open"), token, _tree(token.children) if token.children else [])
        open_lists[-1].append(node)
        if token.nesting > 0:
            open_lists.append(node.children)
    return open_lists[0]


def blocks_of(markdown: str, pause: Pause = no_pause) -> list[Block]:
    """Return Markdown as blocks to show. It calls `pause` between its steps."""
    try:
        blocks = _formatted(markdown, pause)
    except TooComplex:
        return plain_blocks(markdown)
    return plain_blocks(markdown.strip()) if markdown.strip() and all(map(_is_blank, blocks)) else blocks


def _is_blank(block: Block) -> bool:
    """Whether it is only markup, as `---` is."""
    if isinstance(block, Prose):
        return "<img" not in block.html and not text_in(block.html).strip()
    return isinstance(block, Code) and not block.text.strip()


def plain_blocks(text: str) -> list[Block]:
    """Return text that is not read as Markdown, with its lines."""
    pieces: list[list[str]] = [[]]
    size = 0
    for line in text.split("\n"):
        if size > _PROSE_PIECE:
            pieces.append([])
            size = 0
        pieces[-1].append(html.escape(line))
        size += len(line) + 1
    return [Prose(f"<p>{'<br>'.join(lines)}</p>") for lines in pieces]


def _formatted(markdown: str, pause: Pause) -> list[Block]:
    blocks: list[Block] = []
    tokens = _PARSER.parse(markdown, {"pause": pause})
    _typeset(tokens, time.thread_time() + _TYPESET_SECONDS)
    nodes = _tree(tokens)
    highlight = partial(highlighted, deadline=time.thread_time() + _HIGHLIGHT_SECONDS, pause=pause)
    for block in _blocks(nodes, highlight):
        pause()
        if isinstance(block, Prose) and block.html.count("<") + block.html.count("\n") > _MAX_PROSE_PARTS:
            raise TooComplex
        last = blocks[-1] if blocks else None
        if isinstance(block, Prose) and isinstance(last, Prose) and len(last.html) < _PROSE_PIECE:
            blocks[-1] = Prose(last.html + block.html)
        else:
            blocks.append(block)
        if len(blocks) > _MAX_BLOCKS:
            raise TooComplex
    return blocks


def _typeset(tokens: Sequence[Token], deadline: float) -> None:
    """Marks each formula that can be drawn."""
    for token in tokens:
        if token.type in ("maths", "maths_block") and time.thread_time() < deadline:
            from fovea.core.markdown.maths import typeset  # half a second, which most answers do not need

            token.meta["is_typeset"] = typeset(*latex_of(token.content)) is not None
        _typeset(token.children or (), deadline)


def _formula(token: Token) -> str:
    if not token.meta.get("is_typeset"):
        return html.escape(token.content)
    return f'<img src="{formula_name(token.content)}" style="vertical-align: middle">'


def _blocks(nodes: Sequence[_Node], highlight: _Highlighter) -> Iterator[Block]:
    for node in nodes:
        if node.type == "fence":
            language = node.token.info.strip().partition(" ")[0]
            text = node.token.content.removesuffix("\n")
            if words := _fence_words(node.token):
                yield Prose(words)
            yield Code("" if words else language, text, highlight(language, text))
        elif node.type == "table":
            yield _table(node)
        elif node.type.endswith("_list") and not _is_text(node):
            yield from _list(node, highlight)
        else:
            yield Prose(_html(node))


def _fence_words(fence: Token) -> str:
    """Return what follows the backticks as a paragraph, unless it only names a language."""
    info = fence.info.strip()
    return f"<p>{html.escape(info)}</p>" if info and not is_language(info) else ""


def _is_text(listing: _Node) -> bool:
    """Whether a list is more likely a short answer: `742.`, `-` or `- 5.00`."""
    first, *others = listing.children
    if others:
        return False
    if not first.children:
        return True
    is_line = len(first.children) == 1 and first.children[0].type == "paragraph"
    is_signed = is_line and first.token.markup in "-+"
    return is_signed and bool(_AMOUNT.match(first.children[0].children[0].token.content))


def _list(node: _Node, highlight: _Highlighter) -> Iterator[Block]:
    """A long list comes in pieces, and code in an item comes out of it, to have its own Copy."""
    items = ""
    for item in node.children:
        split = next((at for at, part in enumerate(item.children) if part.type in ("fence", "table")), None)
        items += _item(item.token, item.children[:split])
        if item is node.children[-1] or split is not None or len(items) > _PROSE_PIECE:
            yield Prose(_list_html(node, items))
            items = ""
        if split is not None:
            yield from _blocks(item.children[split:], highlight)


def _list_html(node: _Node, items: str) -> str:
    if node.type == "ordered_list":
        return f'<ol style="list-style-type: none">{items}</ol>'
    return f"<ul>{items}</ul>"


def _item(item: Token, parts: Sequence[_Node]) -> str:
    inner = "".join(map(_html, parts))
    if item.info or not inner:
        marker = f"{item.info}{item.markup} "
        if inner.startswith("<p>"):
            return f"<li><p>{marker}{inner.removeprefix('<p>')}</li>"
        return f"<li>{marker}{inner}</li>"
    words = inner.removeprefix("<p>")
    if state := _TASKS.get(words[:4]):
        return f'<li class="{state}">{inner.replace(words[:4], "", 1)}</li>'
    return f"<li>{inner}</li>"


def _html(node: _Node) -> str:
    if node.type == "maths_block":
        style = ' align="center"' if node.token.meta.get("is_typeset") else ""
        return f"<p{style}>{_formula(node.token)}{node.token.info}</p>"
    if node.type == "list_item":
        return _item(node.token, node.children)
    if node.type.endswith("_list"):
        if not _is_text(node):
            return _list_html(node, "".join(map(_html, node.children)))
        [item] = node.children
        words = [_html(paragraph.children[0]) for paragraph in item.children]
        return f"<p>{' '.join([item.token.info + item.token.markup, *words])}</p>"
    if node.type == "inline":
        return _inline(node, as_html=True)
    if node.type == "fence":
        return f"{_fence_words(node.token)}<pre>{html.escape(node.token.content.rstrip())}</pre>"
    if node.type == "hr":
        return "<hr>"
    inner = "".join(map(_html, node.children))
    if not inner and node.type in ("heading", "blockquote"):
        return f"<p>{html.escape(node.token.markup)}</p>"
    return inner if node.token.hidden else f"<{node.token.tag}>{inner}</{node.token.tag}>"


def _inline(node: _Node, *, as_html: bool, in_cell: bool = False) -> str:
    parts = []
    for before, child in pairwise([node, *node.children]):
        if child.type in _TAGS:
            inner = _inline(child, as_html=as_html, in_cell=in_cell)
            tag = _TAGS[child.type]
            if _is_literal(child, before):
                parts.append(child.token.markup + inner + child.token.markup)
            else:
                parts.append(f"<{tag}>{inner}</{tag}>" if as_html else inner)
        elif child.type.endswith("break"):
            parts.append("<br>" if as_html else "\n")
        elif child.type == "link":
            address = _inline(child, as_html=False)
            parts.append('<a href="{0}">{0}</a>'.format(html.escape(address)) if as_html else address)
        elif child.type == "text" and in_cell:
            lines = _BREAK.split(child.token.content)
            parts.append("<br>".join(map(html.escape, lines)) if as_html else "\n".join(lines))
        elif child.type == "maths" and as_html:
            parts.append(_formula(child.token))
        elif not as_html:
            parts.append(child.token.content)
        else:
            text = html.escape(child.token.content)
            parts.append(f"<code>{text}</code>" if child.type == "code_inline" else text)
    return "".join(parts)


def _is_literal(emphasis: _Node, before: _Node) -> bool:
    """Return whether the marks of an emphasis are meant as characters.

    `__init__`, `2*3*4` and `*.txt` are far commoner in answers than emphasis that is written so.
    """
    last = before.token.content[-1:] if before.type == "text" else ""
    first = emphasis.children[0].token.content[:1] if emphasis.children else ""
    if emphasis.token.markup == "*" and (last in (")", "]", "/", ".") or first in (".", "/")):
        return True
    return emphasis.token.markup.startswith("_") or (last.isascii() and last.isalnum() and not is_wide(first))


def _table(node: _Node) -> Table:
    rows = [row.children for row in node.children]
    plain, rich = (
        tuple(tuple(_inline(cell.children[0], as_html=as_html, in_cell=True) for cell in row) for row in rows)
        for as_html in (False, True)
    )
    return Table(plain, rich, tuple(str(cell.token.attrs["align"]) for cell in rows[0]))
