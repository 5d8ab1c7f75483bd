"""Ranks pages for a query: by their words and by their passages' vectors, fused, and then by a reranker."""

import math
from typing import NamedTuple

import numpy as np

from fovea.core.ipc.client import EngineClient, JobFailed
from fovea.core.ipc.protocol import Embed, Embedded, Rerank, Reranked
from fovea.core.jobs.job import Job
from fovea.core.library.embedding import Span, for_model, passages_of, vectors_of
from fovea.core.library.search import words
from fovea.core.library.search.query import Query, SearchModels, fuse
from fovea.core.library.search.questions import ParsedQuery, terms_of
from fovea.core.library.search.selection import Selection
from fovea.core.library.search.snippets import Highlighter
from fovea.core.library.search.vectors import VectorTable, least_related, nearest
from fovea.core.library.store import migration, pages
from fovea.core.library.store.database import Library
from fovea.core.storage.fulltext import phrase

_NEAREST_PASSAGES = 100
_MAX_PAGES_LOADED_APART = 5000  # a larger scope takes the whole library's vectors, which then stay in memory
_PAGES_RERANKED = 20  # with up to two passages each
_MIN_RELEVANCE = 0.5  # the reranker's, for a page that answers a question
_BEST_PAGES = 10  # that a question may find
_ENOUGH_TERMS = 4  # on a page, however long the question is
_MAX_CHECKED_FOR_PHRASES = 2000
_EARLIER_WEIGHTS = (0.6, 0.3)  # of the previous question's words, and of those of the one before
_MIN_SHARE = 0.5  # of the best page's score, for a page that is found through earlier questions
_FEW_TERMS = 2
_MIN_LISTED = 100  # matches, whatever the query's limit
_NO_PAGES = np.zeros(0, np.int64)


class RankedPages(NamedTuple):
    ids: list[int]  # best first
    strong: int  # how many of the first are matches; the rest are merely related
    with_words: set[int]  # the others were found by their meaning alone
    passages: dict[int, Span]  # where a model has found a page's best one
    notes: list[str]
    unlisted: np.ndarray = _NO_PAGES  # further matches, which no limit reaches


def leans_on_earlier(query: Query) -> bool:
    return bool(query.earlier) and len(terms_of(query.words)) <= _FEW_TERMS


def question_of(query: Query) -> str:
    """Return the query's words, after those of the previous question if it leans on that."""
    return f"{query.earlier[-1]} {query.words}" if leans_on_earlier(query) else query.words


class PageRanker:
    """Ranks the pages of a folder, of the whole library or of a chat's documents. It serves one thread at a time."""

    def __init__(self, library: Library, engine: EngineClient | None, models: SearchModels) -> None:
        self._library = library
        self._engine = engine
        self._models = models
        self._table: VectorTable | None = None
        self._own_table: tuple[Selection, VectorTable] | None = None
        self.highlighter = Highlighter()

    def close(self) -> None:
        self.highlighter.close()

    def rank(self, query: Query, selection: Selection, job: Job) -> RankedPages:
        parsed = ParsedQuery.of(query.words)
        if query.earlier or selection.scope.pages:  # in a chat, whatever is typed is a question
            parsed = parsed._replace(terms=terms_of(query.words), is_question=True)
        if not selection.pages or not (parsed.terms or query.earlier):
            return RankedPages([], 0, set(), {}, [])
        by_words = self._by_words(query, parsed, selection)
        with_words = {page for ranking in by_words for page in ranking}
        all_exact = self._exact(parsed, selection, by_words[0], is_preview=query.is_preview)
        text = question_of(query)
        notes = []
        passages = dict[int, Span]()
        related = set[int]()
        try:
            passages, related = self._by_meaning(text, selection, job)
        except JobFailed as error:
            notes.append(f"Pages were found by their words alone. {error}")
        is_listed = np.isin(all_exact, [*with_words, *passages])
        is_listed[np.flatnonzero(~is_listed)[: max(query.limit, _MIN_LISTED)]] = True
        exact = set(all_exact[is_listed].tolist())
        ids = [
            page
            for page in fuse(*by_words, passages, sorted(exact - with_words))
            if page in with_words or page in related or page in exact
        ]
        ids.sort(key=lambda page: page not in exact)
        relevance = dict[int, float]()
        try:
            if parsed.is_question or query.weaker or len(exact) > 1:
                relevance = self._rerank(text, ids[:_PAGES_RERANKED], passages, job)
        except JobFailed as error:
            notes.append(f"The pages were not reranked. {error}")
        ids[: len(relevance)] = sorted(relevance, key=lambda page: (page not in exact, -relevance[page]))
        strong = self._answering(parsed, ids, exact, relevance) if parsed.is_question else len(exact)
        return RankedPages(ids, strong, with_words | exact, passages, notes, all_exact[~is_listed])

    def _by_words(self, query: Query, parsed: ParsedQuery, selection: Selection) -> list[list[int]]:
        """Return the ranking by the query's own words, and for a follow-up another with the earlier questions'."""
        weights = dict.fromkeys(parsed.terms, 1.0)
        with self._library.reading() as db:
            needs_all = not (parsed.is_question or query.weaker)
            own = list(words.scores(db, selection, weights, needs_all=needs_all, is_preview=query.is_preview))
            if not query.earlier:
                return [own]
            for text, weight in zip(reversed(query.earlier), _EARLIER_WEIGHTS, strict=False):
                weights = dict.fromkeys(terms_of(text), weight) | weights
            joined = words.scores(db, selection, weights)
        if leans_on_earlier(query):
            return [list(joined)]
        least = _MIN_SHARE * max(joined.values(), default=0)
        return [own, [page for page, score in joined.items() if score >= least]]

    def _exact(
        self, parsed: ParsedQuery, selection: Selection, best: list[int], *, is_preview: bool
    ) -> np.ndarray:
        """Return the pages that have every word; or for a question, its codes and quoted phrases."""
        wanted = [
            *parsed.phrases,
            *(parsed.codes if parsed.is_question else (*parsed.terms, *parsed.numbers)),
        ]
        if not wanted:
            return _NO_PAGES
        with self._library.reading() as db:
            found = words.with_all(db, selection, wanted, is_preview=is_preview)
            if not parsed.phrases:
                return found
            has_all = set(found.tolist())
            in_order = dict.fromkeys([*(page for page in best if page in has_all), *found.tolist()])
            checked = list(in_order)[:_MAX_CHECKED_FOR_PHRASES]
            kept = (
                page
                for page in checked
                if self.highlighter.has_phrases(pages.text_of(db, page), parsed.phrases)
            )
            return np.array(sorted(kept), np.int64)

    def _by_meaning(self, text: str, selection: Selection, job: Job) -> tuple[dict[int, Span], set[int]]:
        """Return the nearest pages, best first, each with its nearest passage; and those that stand out."""
        if not (self._engine and self._models.text):
            return {}, set()
        table = self._table_for(selection).refresh()
        among = table.is_live & selection.mask_of(table.owners)
        if not among.any():
            return {}, set()
        [vector] = vectors_of(job.ask(self._engine, Embed(self._models.text, [text], "query"), Embedded))
        scores = table.vectors @ vector
        rows = nearest(scores, among, _NEAREST_PASSAGES)
        passages = dict[int, Span]()
        with self._library.reading() as db:
            for key in table.ids[rows].tolist():
                for page, start, stop in db.execute(
                    "SELECT owner, start, stop FROM vectors WHERE id = ?", (key,)
                ):
                    passages.setdefault(page, (start, stop))
        standing_out = rows[scores[rows] >= least_related(scores, among, rows[0])]
        return passages, set(np.unique(table.owners[standing_out]).tolist())

    def _table_for(self, selection: Selection) -> VectorTable:
        assert self._models.text
        migration.move_text_vectors(self._library)
        if self._table or len(selection.pages) > _MAX_PAGES_LOADED_APART:
            self._table = self._table or VectorTable(self._library, self._models.text, "passages")
            return self._table
        if not self._own_table or self._own_table[0].pages != selection.pages:
            table = VectorTable(self._library, self._models.text, "passages", sorted(selection.pages))
            self._own_table = selection, table
        return self._own_table[1]

    def _rerank(self, text: str, ids: list[int], passages: dict[int, Span], job: Job) -> dict[int, float]:
        """Return each page's relevance, from its nearest passage and the one with the most of the words."""
        if not (self._engine and self._models.reranker and ids):
            return {}
        any_word = " OR ".join(map(phrase, terms_of(text)))
        candidates = {}
        with self._library.reading() as db:
            for page in ids:
                own = pages.text_of(db, page)
                by_words = self.highlighter.best_span(own, any_word, passages_of(own))
                for start, stop in (passages.get(page, by_words), by_words):
                    candidates[page, (start, stop)] = for_model(own[start:stop]) or "."
        reranked = job.ask(
            self._engine, Rerank(self._models.reranker, text, [*candidates.values()]), Reranked
        )
        relevance = dict.fromkeys(ids, -1.0)
        for (page, span), score in zip(candidates, reranked.scores, strict=True):
            if score > relevance[page]:
                relevance[page] = score
                passages[page] = span
        return relevance

    def _answering(
        self, parsed: ParsedQuery, ids: list[int], exact: set[int], relevance: dict[int, float]
    ) -> int:
        """Return how many of a question's first pages are its matches: up to the last that may well answer it."""
        if exact or parsed.phrases:
            return len(exact)
        enough = min(max(math.ceil(len(parsed.terms) / 2), 1), _ENOUGH_TERMS)
        has_term = "SELECT 1 FROM page_words(?) WHERE rowid = ?"
        with self._library.reading() as db:
            for count in range(min(len(ids), _BEST_PAGES), 0, -1):
                page = ids[count - 1]
                terms = (db.execute(has_term, (phrase(term), page)).fetchone() for term in parsed.terms)
                if relevance.get(page, 0) >= _MIN_RELEVANCE or sum(map(bool, terms)) >= enough:
                    return count
        return 0
