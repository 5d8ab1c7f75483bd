"""Finds the words on a page that bear out a value or a sentence.

Case, accents, spacing, punctuation, ligatures, hyphenation and Markdown are ignored. A figure must be the same figure:
its digits, its decimal point and its sign all count. The cost is linear in the length of the pages.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from fovea.core.base.words import PageBox, Word, box_around, lines_of
from fovea.core.library.terms import Term, terms_of
from fovea.core.readers.common.page import Page

MIN_SCORE = 0.5
_LONG_CODE = 9  # digits: an account or a telephone number may be grouped in any way, and a date may not
_STEM = 5  # letters that two forms of a word must share
_SLACK = 10  # terms by which a passage may exceed twice the sentence's length
_NEIGHBOURS = 4  # terms before a figure that can tie it to a sentence


class Evidence(NamedTuple):
    page: int
    quote: str  # as the page has it
    words: tuple[Word, ...] = ()  # none for a format with no layout
    boxes: tuple[PageBox, ...] = ()  # one for each printed line
    span: tuple[int, int] | None = None  # the quote's place in the page's `text`, if it was found there
    score: float = 1.0  # the share of a sentence's weight that the quote has; 1 for an exact match


class PageText:
    """A page's words, or else its text, as one string and its terms."""

    def __init__(self, number: int, words: Sequence[Word] = (), text: str = "") -> None:
        self.number = number
        self.words = words
        self.text = "\n".join(" ".join(word.text for word in line) for line in lines_of(words)) or text
        self.terms = terms_of(self.text)
        self._word_starts = [0, *accumulate(len(word.text) + 1 for word in words)]
        self._line_ends = [*accumulate(len(line) + 1 for line in self.text.split("\n"))]
        self._key_starts = [0, *accumulate(len(term.key) for term in self.terms)]
        self._keys = "".join(term.key for term in self.terms)

    def word_at(self, offset: int) -> int:
        return bisect_right(self._word_starts, offset) - 1

    def word_start(self, offset: int) -> int:
        """Return the start of the word that holds this offset."""
        return self._word_starts[self.word_at(offset)]

    def word_end(self, offset: int) -> int:
        """Return the end of the word that reaches up to this offset."""
        return self._word_starts[self.word_at(offset - 1) + 1] - 1

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_ends, offset)

    def evidence(self, start: int, end: int, score: float = 1.0) -> Evidence:
        quote = " ".join(self.text[start:end].split())
        if not self.words:
            return Evidence(self.number, quote, span=(start, end), score=score)
        indices = range(self.word_at(start), self.word_at(end - 1) + 1)
        parts = [Word("", self._part_box(index, start, end), self.words[index].line) for index in indices]
        boxes = tuple(box_around(part.box for part in line) for line in lines_of(parts))
        return Evidence(self.number, quote, tuple(self.words[index] for index in indices), boxes, score=score)

    def matches(self, query: list[Term], *, whole_words: bool) -> Iterator[Evidence]:
        wanted = "".join(term.key for term in query)
        at = self._keys.find(wanted) if wanted else -1
        while at >= 0:
            end = at + len(wanted)
            first = bisect_right(self._key_starts, at) - 1
            stop = bisect_left(self._key_starts, end)
            is_whole = (self._key_starts[first], self._key_starts[stop]) == (at, end)
            is_match = (is_whole or not whole_words) and self._has_same_figures(query, first, stop, at)
            if is_match:
                start_offset = self.terms[first].start + at - self._key_starts[first]
                end_offset = self.terms[stop - 1].end - (self._key_starts[stop] - end)
                if start_offset >= end_offset:  # within a ligature
                    start_offset = self.terms[first].start
                    end_offset = max(self.terms[stop - 1].end, start_offset + 1)
                yield self.evidence(start_offset, end_offset)
            at = self._keys.find(wanted, end if is_match else max(at + 1, self._key_starts[first + 1]))

    def _has_same_figures(self, query: list[Term], first: int, stop: int, at: int) -> bool:
        """Return whether both cut their digits alike. Two cells, 491 and 62, do not bear out 49162."""
        terms = self.terms[first:stop]
        printed = _cuts_between_figures(terms, self._key_starts[first] - at)
        typed = _cuts_between_figures(query, 0)
        if printed.keys() == typed.keys():
            return True
        if not (printed.keys() < typed.keys() or typed.keys() < printed.keys()):
            return False
        if not all(self._are_adjacent(*printed[cut]) for cut in printed.keys() - typed.keys()):
            return False
        cuts = {**printed, **typed}
        is_thousands = all(_is_thousands(*cuts[cut]) for cut in printed.keys() ^ typed.keys())
        return is_thousands or sum(len(term.key) for term in query if term.kind == "figure") >= _LONG_CODE

    def _are_adjacent(self, before: Term, after: Term) -> bool:
        if self.text[before.end : after.start] not in (" ", "\xa0", "-", ") "):
            return False
        if not self.words:
            return True
        left = self.words[self.word_at(before.start)]
        right = self.words[self.word_at(after.start)]
        return right.box[0] - left.box[2] < 1.5 * (right.box[2] - right.box[0]) / len(right.text)

    def _part_box(self, index: int, start: int, end: int) -> PageBox:
        """Return a word's box, or a share of it for a part of a long one, such as a line of Chinese."""
        word = self.words[index]
        left, top, right, bottom = word.box
        first = max(start - self._word_starts[index], 0)
        last = min(end - self._word_starts[index], len(word.text))
        if not any(term.kind == "character" for term in terms_of(word.text[:40])):
            return word.box
        shares = first / len(word.text), last / len(word.text)
        if bottom - top > right - left:
            return left, top + shares[0] * (bottom - top), right, top + shares[1] * (bottom - top)
        return left + shares[0] * (right - left), top, left + shares[1] * (right - left), bottom


class EvidenceFinder:
    """Searches some pages. Keep it for several searches, since each page is prepared only once."""

    def __init__(self, pages: Iterable[Page]) -> None:
        self._pages = [_Views(page) for page in pages]

    def find_all(self, text: str, *, whole_words: bool = True) -> Iterator[Evidence]:
        """Yield each place that has this text, in order. Without `whole_words` it may lie inside a word or figure."""
        query = terms_of(text)
        for page in self._pages:
            yield from list(page.printed.matches(query, whole_words=whole_words)) or [
                page.with_boxes(found) for found in page.written.matches(query, whole_words=whole_words)
            ]

    def find_value(self, value: str) -> Evidence | None:
        """Return the first place that has exactly this value."""
        return next(self.find_all(value), None)

    def find_sentence(self, sentence: str, *, min_score: float = MIN_SCORE) -> Evidence | None:
        """Return the passage that has all of a sentence's figures and most of its words. Meaning is not judged."""
        if exact := self.find_value(sentence):
            return exact
        query = terms_of(sentence)
        passages = (
            _best_passage(query, view) for page in self._pages for view in (page.printed, page.written)
        )
        good = [passage for passage in passages if passage and passage.score >= min_score]
        with_boxes = {passage.page for passage in good if passage.boxes}
        good = [passage for passage in good if passage.boxes or passage.page not in with_boxes]
        return max(good, key=lambda passage: passage.score, default=None)


class _Views:
    """A page's words and its text. Only the text has a form's values, and has a wrapped cell in one piece."""

    def __init__(self, page: Page) -> None:
        self._page = page

    @cached_property
    def printed(self) -> PageText:
        return PageText(self._page.number, self._page.words)

    @cached_property
    def written(self) -> PageText:
        return PageText(self._page.number, text=self._page.text)

    def with_boxes(self, found: Evidence) -> Evidence:
        passage = _best_passage(terms_of(found.quote), self.printed)
        return (
            found._replace(words=passage.words, boxes=passage.boxes)
            if passage and passage.score > 0.99
            else found
        )


def _cuts_between_figures(terms: Sequence[Term], start: int) -> dict[int, tuple[Term, Term]]:
    cuts = {}
    for before, after in pairwise(terms):
        start += len(before.key)
        if before.kind == after.kind == "figure":
            cuts[start] = before, after
    return cuts


def _is_thousands(before: Term, after: Term) -> bool:
    """Return whether two figures read as one that is grouped by spaces, such as 12 500."""
    head = before.key.lstrip("-")
    return head.isdigit() and len(head) <= 3 and len(after.key.partition(".")[0]) == 3


def _stems(terms: Sequence[Term]) -> list[str]:
    """Return each term’s key for a paraphrase. A lone Chinese character says little, so they go in pairs."""
    stems = []
    for at, term in enumerate(terms):
        if term.kind == "character":
            following = terms[at + 1 : at + 2]
            stems.append(
                term.key + following[0].key if following and following[0].kind == "character" else ""
            )
        else:
            stems.append(term.key[:_STEM].removesuffix("s") if term.kind == "word" else term.key)
    return stems


def _best_passage(query: list[Term], page: PageText) -> Evidence | None:
    stems = _stems(page.terms)
    figures = {term.key for term in query if term.kind == "figure"}
    counts = Counter(stems)
    if not figures <= counts.keys():
        return None
    # Long words and figures say most, and a word that is all over the page says little.
    weights = {
        stem: (min(len(term.key), 8) if term.kind == "word" else 1 if term.kind == "symbol" else 6)
        / (1 + math.log(counts[stem] or 1) / 2)
        for term, stem in zip(query, _stems(query), strict=True)
        if stem
    }
    hits = _hits(page, stems, weights.keys() - figures, figures)
    window: deque[int] = deque()
    inside: Counter[str] = Counter()
    weight = 0.0
    lacking = len(figures)
    best = 0.0, 0, 0, 0
    for at in hits:
        window.append(at)
        inside[stems[at]] += 1
        if inside[stems[at]] == 1:
            weight += weights[stems[at]]
            lacking -= stems[at] in figures
        while inside[stems[window[0]]] > 1 or at - window[0] > 2 * len(query) + _SLACK:
            left = stems[window.popleft()]
            inside[left] -= 1
            if not inside[left]:
                weight -= weights[left]
                lacking += left in figures
        if not lacking and len(window) > 1:
            best = max(best, (round(weight, 6), window[0] - at, -window[0], at))
    weight, _, first, last = best
    if not weight:
        return None
    last += page.terms[last].kind == "character"
    return page.evidence(
        page.terms[-first].start, page.terms[last].end, min(weight / sum(weights.values()), 1)
    )


def _hits(page: PageText, stems: list[str], words: set[str], figures: set[str]) -> list[int]:
    """Return the indices of a sentence's terms on a page, and mend the `stems` of words that a line's end breaks.

    A figure counts only near one of the sentence's words, so that a table's next row does not bear it out.
    """
    terms = page.terms
    for at, (before, after) in enumerate(pairwise(terms)):
        if page.text[before.end : after.start] == "-\n" and before.kind == after.kind == "word":
            [whole] = _stems([before._replace(key=before.key + after.key)])
            stems[at] = whole if whole in words else stems[at]
    found = {at for at, stem in enumerate(stems) if stem in words}
    telling = {at for at in found if terms[at].kind != "symbol"}
    lines = {page.line_at(terms[at].start) for at in telling}

    def follows_a_word(at: int) -> bool:
        for before in range(at - 1, max(at - 1 - _NEIGHBOURS, -1), -1):
            if before in telling or (terms[before].kind == "figure" and stems[before] not in figures):
                return before in telling
        return False

    for at, stem in enumerate(stems):
        if stem in figures and (page.line_at(terms[at].start) in lines or follows_a_word(at)):
            found.add(at)
    return sorted(found)
