"""Ranks a selection's pages by their words."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from heapq import nlargest
from itertools import combinations

import numpy as np

from fovea.core.library.search.selection import Selection
from fovea.core.library.search.vectors import integers_in
from fovea.core.storage.fulltext import phrase

_MAX_PAGES_SCORED_BY_TERM = 20_000
_MAX_RANKED = 500  # among more pages than that
_NEWEST = "ORDER BY rowid DESC LIMIT 100"
_TERMS_PAIRED = 6
_NEAR_WORDS = 6


def scores(
    db: sqlite3.Connection,
    selection: Selection,
    weights: Mapping[str, float],
    *,
    needs_all: bool = False,
    is_preview: bool = False,
) -> dict[int, float]:
    """Return the BM25 of the pages that have a term, best first, with more where strong terms stand close together.

    FTS5 takes a term's rarity from the whole library, so that a company's name would decide among the pages of its
    own report. Here it is taken from the selection, unless that is so large that the two agree.
    With `needs_all`, pages that lack a term may be left out. In a preview, so may all but the newest of the rest.
    """
    count = len(selection.pages)
    if weights and count > _MAX_PAGES_SCORED_BY_TERM:
        query = (" AND " if needs_all else " OR ").join(map(phrase, weights))
        end = _NEWEST if needs_all and is_preview else f"ORDER BY 2 DESC LIMIT {_MAX_RANKED}"
        rows = _select(db, selection, "rowid, -bm25(page_words)", query, end)
        return dict(sorted(rows, key=lambda row: -row[1]))
    total: dict[int, float] = defaultdict(float)
    strengths = {}
    for term, weight in weights.items():
        if found := dict(_select(db, selection, "rowid, -bm25(page_words)", phrase(term))):
            strengths[term] = weight * math.log(1 + (count - len(found) + 0.5) / (len(found) + 0.5))
            best = max(found.values())
            for page, score in found.items():
                total[page] += strengths[term] * (1 + score / best)
    for first, second in combinations(nlargest(_TERMS_PAIRED, strengths, strengths.__getitem__), 2):
        for (page,) in _select(
            db, selection, "rowid", f"NEAR({phrase(first)} {phrase(second)}, {_NEAR_WORDS})"
        ):
            total[page] += min(strengths[first], strengths[second])
    return dict(sorted(total.items(), key=lambda item: -item[1]))


def with_all(
    db: sqlite3.Connection, selection: Selection, phrases: Iterable[str], *, is_preview: bool = False
) -> np.ndarray:
    """Return the pages that have each of these words or phrases, in the order of their ids."""
    query = " ".join(map(phrase, phrases))
    end = _NEWEST if is_preview and len(selection.pages) > _MAX_PAGES_SCORED_BY_TERM else ""
    return np.sort(integers_in(db, _statement(db, selection, "rowid", end), (query, *selection.bounds)))


def _select(
    db: sqlite3.Connection, selection: Selection, columns: str, query: str, end: str = ""
) -> sqlite3.Cursor:
    return db.execute(_statement(db, selection, columns, end), (query, *selection.bounds))


def _statement(db: sqlite3.Connection, selection: Selection, columns: str, end: str) -> str:
    """Return SQL whose values are a full-text query and the selection's bounds."""
    db.create_function("is_selected", 1, selection.pages.__contains__)
    return f"SELECT {columns} FROM page_words(?) WHERE rowid BETWEEN ? AND ? AND {selection.page_condition} {end}"
