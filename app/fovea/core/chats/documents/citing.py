"""Matches a finished answer to the pages that the model was given, so that any model's answer has citations."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from fovea.core.base.times import time_text
from fovea.core.base.words import box_around, lines_of
from fovea.core.chats.chat import Citation
from fovea.core.chats.documents.claims import Claim, claims_in
from fovea.core.chats.documents.negation import contradicts
from fovea.core.library.documents.index import PageId
from fovea.core.library.evidence import Evidence, EvidenceFinder
from fovea.core.library.search import questions
from fovea.core.library.terms import Term, terms_of
from fovea.core.readers.common import spans
from fovea.core.readers.common.page import Page

_STEM = 5  # letters
_PAGES_TRIED = 4  # for each claim: those with the most of its rarer words
_GOOD_SCORE = 0.8  # below which a sentence's clauses may each have a better passage
_MIN_SCORE_WITHOUT_FIGURES = 0.55
_MIN_WORDS = 3  # that a paraphrase must share with its passage, if it has no figure
_MAX_PLACES_OF_A_FIGURE = 50  # on a page
_CONTEXT = 120  # characters on each side of a figure, in a format with no printed lines
_MAX_LABEL = 6  # words before a table row's figures
_YEAR = re.compile(r"(?:19|20)\d\d")
_NO_FACT = {"yes", "no", "not", "ja", "nein", "oui", "non", "answer", "based", "provided", "states", "stated"}


class Cited(NamedTuple):
    citations: tuple[Citation, ...] = ()
    unsupported: tuple[tuple[int, int], ...] = ()  # the figures that no page bears out


class _Support(NamedTuple):
    place: PageId
    evidence: Evidence


def cite(
    answer: str,
    question: str,
    places: Sequence[PageId],
    read_page: Callable[[PageId], Page],
    check: Callable[[], object] = lambda: None,
) -> Cited:
    """Return the passages that bear out an answer's sentences. Every quote is taken from its page."""
    names = {place.document.name for place in places}
    claims = [claim for claim in claims_in(answer, names) if _telling_terms(claim.text)]
    if not (claims and places):
        return Cited()
    pages = _Pages(places, read_page, check)
    citations: dict[tuple[int, PageId], Citation] = {}
    unsupported = []
    for claim in claims:
        check()
        for part, found in _matched(claim, question, pages):
            if found:
                figures = [found]
            else:
                figures, missing = _figures_of(part, f"{claim.text} {question}", pages)
                unsupported += missing
            for each in figures:
                if not pages.contradicts(part.text, each):
                    citations.setdefault((part.end, each.place), pages.citation(each, part.end))
    return Cited(tuple(citations.values()), tuple(unsupported))


def _matched(claim: Claim, question: str, pages: "_Pages") -> list[tuple[Claim, _Support | None]]:
    """Return the sentence with its passage, or its clauses with theirs if those fit better."""
    whole = pages.passage_for(claim.text, question, is_fragment=not claim.is_line)
    clauses = claim.clauses
    if len(clauses) < 2 or (whole and whole.evidence.score >= _GOOD_SCORE):
        return [(claim, whole)]
    parts = [(clause, pages.passage_for(clause.text, question, is_fragment=True)) for clause in clauses]
    cited_pages = {found.place for _, found in parts if found}
    return [(claim, whole)] if whole and len(cited_pages) < 2 else parts


def _figures_of(claim: Claim, context: str, pages: "_Pages") -> tuple[list[_Support], list[tuple[int, int]]]:
    """Look for each figure on its own, as in a table, whose headings stand far from its rows.

    A short figure is on most pages by chance, so it counts only beside one of the claim's words.
    """
    words = _word_stems(context)
    found = []
    missing = []
    for figure, start, end in _figures_in(claim.text):
        best, shared = pages.line_with(figure, words)
        is_year = bool(_YEAR.fullmatch(figure))
        is_distinct = len(re.sub(r"\D", "", figure).strip("0")) >= 3
        is_misplaced = best and not is_year and pages.names_another_row(claim.text, figure, best)
        if not best or is_misplaced or not (shared or is_distinct or is_year):
            missing.append((claim.start + start, claim.start + end))
        elif not is_year or (shared and len(_figures_in(claim.text)) == 1):
            found.append(best)
    return ([] if missing else found), missing


def _figures_in(text: str) -> list[tuple[str, int, int]]:
    """Return each figure with its start and end. The parts of a date or a code are taken together."""
    spans: list[tuple[int, int]] = []
    for term in terms_of(text):
        if term.kind != "figure":
            continue
        if spans and text[spans[-1][1] : term.start] in (".", "/", ":", ","):
            spans[-1] = spans[-1][0], term.end
        else:
            spans.append((term.start, term.end))
    return [(text[start:end], start, end) for start, end in spans]


def _telling_terms(text: str) -> list[Term]:
    """Return a text's terms without the words that any sentence may have."""
    return [
        term
        for term in terms_of(text)
        if term.kind != "word"
        or (term.key not in _NO_FACT and questions.terms_of(text[term.start : term.end]))
    ]


def _stem(term: Term) -> str:
    return term.key[:_STEM].removesuffix("s") if term.kind == "word" else term.key


def _word_stems(text: str) -> set[str]:
    return {_stem(term) for term in _telling_terms(text) if term.kind != "figure"}


class _Pages:
    """The pages that an answer may cite. Only the likeliest are searched for each claim, however many there are."""

    def __init__(
        self, places: Sequence[PageId], read_page: Callable[[PageId], Page], check: Callable[[], object]
    ) -> None:
        self._page = lru_cache(maxsize=64)(read_page)
        self._finder = lru_cache(maxsize=64)(lambda place: EvidenceFinder([self._page(place)]))
        self._rows = lru_cache(maxsize=64)(self._rows_of)
        self._with_stem: dict[str, list[PageId]] = defaultdict(list)
        self._digits: dict[PageId, str] = {}
        for place in dict.fromkeys(places):
            check()
            page = self._page(place)
            text = (
                page.text if page.source != "model" else " ".join([page.text, *(w.text for w in page.words)])
            )
            terms = terms_of(text)
            self._digits[place] = re.sub(r"\D", "", "".join(term.key for term in terms))
            for stem in set(map(_stem, terms)):
                self._with_stem[stem].append(place)

    def citation(self, found: _Support, end: int) -> Citation:
        document, number = found.place
        boxes = tuple(
            (round(left, 4), round(top, 4), round(right, 4), round(bottom, 4))
            for left, top, right, bottom in found.evidence.boxes
        )
        page = self._page(found.place)
        label = time_text(spans.time_of(page, found.evidence.quote)) if page.span else page.label
        return Citation(
            replace(document, text="", chosen=()), number, found.evidence.quote, boxes, label, end
        )

    def passage_for(self, claim: str, question: str, *, is_fragment: bool = False) -> _Support | None:
        terms = _telling_terms(claim)
        words = [term for term in terms if term.kind in ("word", "character")]
        has_figures = any(term.kind == "figure" for term in terms)
        if not words or (is_fragment and len(words) == 1 and not has_figures):
            return None
        is_short = len(terms) < _MIN_WORDS
        stems = set(map(_stem, terms))
        places = self._likeliest(stems, _word_stems(question))
        # The same sentence without its filler, which a paraphrase changes freely.
        gist = _gist(claim, terms)
        found = []
        for place in places:
            finder = self._finder(place)
            if is_short and not has_figures:
                evidence = finder.find_value(claim) or finder.find_value(gist)
            elif has_figures:
                evidence = finder.find_value(claim) or finder.find_sentence(gist)
            else:
                evidence = finder.find_value(claim) or finder.find_sentence(
                    gist, min_score=_MIN_SCORE_WITHOUT_FIGURES
                )
            if evidence and len(stems & set(map(_stem, terms_of(evidence.quote)))) >= min(
                len(stems), _MIN_WORDS - has_figures
            ):
                found.append(_Support(place, evidence))
        figures = [figure for figure, _, _ in _figures_in(claim) if not _YEAR.fullmatch(figure)]
        found = [each for each in found if not any(self.names_another_row(claim, f, each) for f in figures)]
        return max(found, key=lambda each: round(each.evidence.score, 1), default=None)

    def contradicts(self, claim: str, found: _Support) -> bool:
        page = self._page(found.place)
        text = " ".join(word.text for word in page.words) if found.evidence.boxes else page.text
        return contradicts(claim, found.evidence.quote, text)

    def names_another_row(self, claim: str, figure: str, found: _Support) -> bool:
        """Return whether a claim has all of one row's label, and none of the label of the row with its figure."""
        keys = {term.key for term in terms_of(figure)}
        words = _word_stems(claim)
        rows = self._rows(found.place)
        own = [label for label, figures in rows if keys <= figures]
        if not own or any(label is None or label & words for label in own):
            return False
        return any(label and label <= words for label, _ in rows)

    def _rows_of(self, place: PageId) -> list[tuple[set[str] | None, set[str]]]:
        """Return each line's label and figures. Only a row of a table, which ends in its figures, has a label."""
        page = self._page(place)
        lines = [" ".join(word.text for word in line) for line in lines_of(page.words)] or page.text.split(
            "\n"
        )
        rows = []
        for line in lines:
            terms = [term for term in terms_of(line) if term.kind != "symbol"]
            figures = [term for term in terms if term.kind == "figure"]
            if figures:
                label = terms[: -len(figures)]
                is_row = (
                    terms[-len(figures) :] == figures and 0 < len(label) <= _MAX_LABEL and line[-1] != "."
                )
                stems = _word_stems(line[: figures[0].start]) if is_row else None
                rows.append((stems or None, {term.key for term in figures}))
        return rows

    def line_with(self, figure: str, words: set[str]) -> tuple[_Support | None, int]:
        """Return the line that has a figure and the most of these words about it, and how many of them it has."""
        keys = [term.key for term in terms_of(figure)]
        digits = re.sub(r"\D", "", "".join(keys))
        places = self._with_stem.get(keys[-1]) or [at for at, own in self._digits.items() if digits in own]
        scores = self._scores(words)
        best: tuple[_Support | None, int] = None, 0
        for place in sorted(places, key=lambda place: -scores[place])[: 2 * _PAGES_TRIED]:
            for line, around in self._lines_with(place, figure):
                shared = len(words & set(map(_stem, terms_of(around))))
                if best[0] is None or shared > best[1]:
                    best = _Support(place, line), shared
        return best

    def _lines_with(self, place: PageId, figure: str) -> Iterator[tuple[Evidence, str]]:
        """Yield each line that has the figure, with the text around the figure."""
        page = self._page(place)
        for _, found in zip(
            range(_MAX_PLACES_OF_A_FIGURE), self._finder(place).find_all(figure), strict=False
        ):
            if found.words:
                number = found.words[0].line
                line = [word for word in page.words if word.line == number]
                before = [word for word in page.words if word.line == number - 1]
                quote = " ".join(word.text for word in line)
                box = box_around(word.box for word in line)
                yield Evidence(page.number, quote, boxes=(box,)), " ".join(w.text for w in before + line)
            elif found.span:
                start, end = found.span
                before_it = page.text[max(start - _CONTEXT, 0) : start]
                after_it = page.text[end : end + _CONTEXT]
                opening = re.split(r"\n|[.!?] ", before_it)
                ending = re.split(r"\n|[.!?] ", after_it)
                # A word that the context's edge has cut is left out.
                head = opening[-1] if len(opening) > 1 or start <= _CONTEXT else opening[0].partition(" ")[2]
                tail = (
                    ending[0] if len(ending) > 1 or len(after_it) < _CONTEXT else ending[0].rpartition(" ")[0]
                )
                quote = " ".join(f"{head}{page.text[start:end]}{tail}".split())
                yield Evidence(page.number, quote), " ".join([*opening[-2:-1], quote])

    def _scores(self, stems: set[str]) -> Counter[PageId]:
        scores: Counter[PageId] = Counter()
        for stem in sorted(stems):
            places = self._with_stem.get(stem, [])
            weight = round(100 * math.log(1 + len(self._digits) / max(len(places), 1)))
            scores.update(dict.fromkeys(places, weight))
        return scores

    def _likeliest(self, stems: set[str], asked: set[str]) -> list[PageId]:
        """Return the pages with the most of a claim's terms. The question's words decide between equals."""
        scores = self._scores(stems)
        for_question = self._scores(asked)
        return sorted(scores, key=lambda place: (-scores[place], -for_question[place]))[:_PAGES_TRIED]


def _gist(claim: str, terms: Sequence[Term]) -> str:
    """Return a claim with spaces in place of its other words."""
    kept = {term.start for term in terms}
    letters = list(claim)
    for term in terms_of(claim):
        if term.kind == "word" and term.start not in kept:
            letters[term.start : term.end] = " " * (term.end - term.start)
    return "".join(letters)
