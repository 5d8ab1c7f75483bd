"""Words as the layout sees them, and their grouping into lines and phrases.

Coordinates are in a frame in which the text is upright, with y growing downwards. Distances are
compared with the height of the type, so the unit does not matter.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from fovea.core.base.words import PageBox

CJK = "\u2e80-\u30ff\u3400-\u9fff\uf900-\ufaff\uff00-\uff9f\U00020000-\U0003ffff"
RIGHT_TO_LEFT = re.compile("[\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
CAPTION = re.compile(
    r"(?i)(?:tab(?:le|elle|leau|la|ella|el)?|fig(?:ure|ura)?|exhibit|chart|abb(?:ildung)?)\.? +[A-Z]{0,3}[-.]?\d"
    r"|(?:sources?|notes?|quelle) ?:"
)
_IS_CJK = re.compile(f"[{CJK}]").match
_CURRENCY = "$€£¥₹₩"
_FIGURE = re.compile(
    rf"[(\[<>≤≥~±+\-−–{_CURRENCY} ]*(?:[A-Z]{{2,3}} ?)?[+\-−]?[.,]?\d[\d.,'’ ]*"
    rf"[)\]%‰*†‡!+\-−{_CURRENCY}⁰¹²³⁴-⁹ ]*(?:[A-Z]{{2,3}}|Cr|Dr|\^\w|\([\d.,%]+\))?"
)
_YEAR = re.compile(r"(?:19|20)\d\d[*⁰¹²³⁴-⁹]*")
_LEADER = re.compile(r"[.…·_]{4,}|…{2,}|[-=]{5,}")
_LIST_MARK = re.compile(r"[•●○◦▪■□◆❖➢►▶✓·*\ufffd]|\(?(?:\d{1,2}|[a-z]|[ivx]{2,4})[.)]")
# Gaps in heights of the type. A space is about 0.3, and 0.6 in a typewriter font.
_PHRASE_GAP = 0.85
_FIGURE_GAP = 0.45


class Rect(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


class Rule(NamedTuple):
    """A straight line. For a horizontal one, `at` is its y, and `start` and `end` are its x."""

    at: float
    start: float
    end: float


class Rules(NamedTuple):
    horizontal: Sequence[Rule] = ()
    vertical: Sequence[Rule] = ()


@dataclass(slots=True, eq=False)
class Token:
    """A word in the layout's frame. `box` is its place on the page as that is shown."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    box: PageBox
    confidence: float = 1.0
    is_bold: bool = False
    is_struck: bool = False

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    @property
    def centre(self) -> float:
        return (self.left + self.right) / 2


class Phrase:
    """Neighbouring words of one line, from left to right, with no wide gap between them."""

    __slots__ = ("is_figure", "left", "right", "text", "tokens")

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.left = tokens[0].left
        self.right = tokens[-1].right
        self.text = " ".join([token.text for token in tokens])
        self.is_figure = is_figure(self.text)

    def overlaps(self, left: float, right: float) -> bool:
        return self.left < right and self.right > left


class Line:
    """The words at one height, from left to right. It may run across columns."""

    __slots__ = ("bottom", "height", "phrases", "tokens", "top")

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        typical = sorted(tokens, key=attrgetter("height"))[len(tokens) // 2]
        self.top = typical.top
        self.bottom = typical.bottom
        self.height = typical.height
        self.phrases = _phrases(tokens, self.height)

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2


def is_figure(text: str) -> bool:
    """Return whether this is an amount or a count. A year is not, since years head columns."""
    return len(text) < 30 and bool(_FIGURE.fullmatch(text)) and not _YEAR.fullmatch(text)


def group_by_line(tokens: Iterable[Token]) -> list[list[Token]]:
    """Group words by their height on the page, top to bottom, and sort each group from left to right."""
    groups: list[list[Token]] = []
    middle = 0.0
    height = 0.0
    for token in sorted(tokens, key=lambda token: token.top + token.bottom):
        own_height = token.bottom - token.top
        own_middle = token.top + own_height / 2
        if groups and own_middle - middle < 0.5 * min(max(height, own_height), 1.6 * min(height, own_height)):
            groups[-1].append(token)
            if own_height < 1.15 * height:
                continue
        else:
            groups.append([token])
        # A raised mark comes first, and the larger type after it says where the line is.
        middle = own_middle
        height = own_height
    return [sorted(group, key=attrgetter("left")) for group in groups]


def lines_from(tokens: Iterable[Token]) -> list[Line]:
    return [Line(group) for group in group_by_line(tokens)]


def without_leaders(tokens: list[Token]) -> list[Token]:
    """Leave out the rows of dots or dashes that lead the eye to a value."""
    kept = []
    for is_dots, group in groupby(tokens, lambda token: not token.text.strip(".…·")):
        run = list(group)
        if not is_dots or len(run) < 4:
            kept += [token for token in run if not _LEADER.fullmatch(token.text)]
    return kept


def _phrases(tokens: list[Token], height: float) -> list[Phrase]:
    groups: list[list[Token]] = []
    for token in without_leaders(tokens):
        if groups and _continues(groups[-1], token, height):
            groups[-1].append(token)
        else:
            groups.append([token])
    return [Phrase(group) for group in groups]


def _continues(phrase: list[Token], token: Token, height: float) -> bool:
    last = phrase[-1]
    gap = (token.left - last.right) / height
    if token.text in _CURRENCY and last.text[-1] in "0123456789)—%":
        return gap < _FIGURE_GAP  # otherwise it stands before the next column's figure
    if gap < _FIGURE_GAP:
        return True
    if len(phrase) == 1 and last.text in _CURRENCY:
        return gap < 25 and (token.text in "—–-" or is_figure(token.text))
    if len(phrase) == 1 and gap < 3 and _LIST_MARK.fullmatch(last.text) and not is_figure(token.text):
        return any(map(str.isalpha, token.text))
    if token.text in ("%", ")", ")%"):
        return gap < 1.5
    are_figures = is_figure(token.text) and is_figure(last.text) and all(is_figure(t.text) for t in phrase)
    return gap < _PHRASE_GAP and not are_figures


def is_right_to_left(tokens: Iterable[Token]) -> bool:
    """Return whether most of the letters are of a script such as Arabic or Hebrew."""
    text = "".join([token.text for token in tokens])
    count = len(RIGHT_TO_LEFT.findall(text))
    return bool(count) and 2 * count > sum(map(str.isalpha, text))


def in_reading_order(line: list[Token]) -> list[Token]:
    """Reorder a line's words, given from left to right. A stretch in the other script keeps its direction."""
    if not RIGHT_TO_LEFT.search("".join([token.text for token in line])):
        return line
    backwards = is_right_to_left(line)
    ordered: list[Token] = []
    stretch: list[Token] = []
    neutral: list[Token] = []
    for token in reversed(line) if backwards else line:
        if not any(map(str.isalpha, token.text)):
            (neutral if stretch else ordered).append(token)
        elif bool(RIGHT_TO_LEFT.search(token.text)) == backwards:
            ordered += [*reversed(stretch), *neutral, token]
            stretch = []
            neutral = []
        else:
            stretch += [*neutral, token]
            neutral = []
    return [*ordered, *reversed(stretch), *neutral]


def text_of(tokens: Sequence[Token]) -> str:
    """Join words that are in reading order. What is struck out is put between `~~`."""
    parts = []
    for is_struck, group in groupby(tokens, attrgetter("is_struck")):
        text = ""
        last = None
        for token in group:
            if last and not _needs_no_space(last, token):
                text += " "
            text += token.text
            last = token
        parts.append(f"~~{text}~~" if is_struck else text)
    return " ".join(parts)


def _needs_no_space(last: Token, token: Token) -> bool:
    return (
        bool(_IS_CJK(last.text[-1]) and _IS_CJK(token.text)) and token.left - last.right < 0.3 * last.height
    )
