"""Syntax highlighting. Some lexers are quadratic on odd code, which is then shown plain."""

import re
import time
from collections.abc import Iterable
from functools import cache

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, String

from fovea.core.markdown.blocks import Line
from fovea.core.markdown.parser import Pause, no_pause

_MAX_CHARACTERS = 60_000
_MAX_LINE = 1000
# C's lexer takes minutes over one long gap, within a single match, where no deadline can reach it.
_LONG_GAP = re.compile(r"(?<!\s)\s{300}")
_UNHIGHLIGHTED = ("csv", "tsv", "txt", "plain", "plaintext", "mermaid", "jsonc", "yml")
_KINDS = {
    Comment: "comment",
    Keyword: "keyword",
    String: "string",
    Number: "number",
    Name.Function: "name",
    Name.Class: "name",
    Name.Tag: "keyword",
}


def highlighted(language: str, text: str, deadline: float, pause: Pause = no_pause) -> tuple[Line, ...]:
    """Return the lines of `text`. It stops highlighting once `time.thread_time()` is past the deadline."""
    stretches = []
    done = 0
    is_short = len(text) < _MAX_CHARACTERS and max(map(len, text.split("\n"))) <= _MAX_LINE
    is_safe = is_short and not _LONG_GAP.search(text)
    if is_safe and language.lower() in _languages() and time.thread_time() < deadline:
        for token, stretch in _lexer(language.lower()).get_tokens(text):
            pause()
            # A few lexers rewrite text.
            if not text.startswith(stretch, done) or time.thread_time() > deadline:
                break
            stretches.append(
                (stretch, next((kind for parent, kind in _KINDS.items() if token in parent), ""))
            )
            done += len(stretch)
    return _lines([*stretches, (text[done:], "")])


def is_language(name: str) -> bool:
    return name.lower() in _UNHIGHLIGHTED or name.lower() in _languages()


@cache
def _languages() -> frozenset[str]:
    """Return Pygments' own language names. For any other, it would search the installed packages for plugins."""
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(plugins=False) for alias in aliases)


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False, ensurenl=False)


def _lines(stretches: Iterable[tuple[str, str]]) -> tuple[Line, ...]:
    lines: list[list[tuple[str, str]]] = [[]]
    for stretch, kind in stretches:
        for index, piece in enumerate(stretch.split("\n")):
            if index:
                lines.append([])
            if lines[-1] and lines[-1][-1][1] == kind:
                piece = lines[-1].pop()[0] + piece
            if piece:
                lines[-1].append((piece, kind))
    return tuple(map(tuple, lines))
