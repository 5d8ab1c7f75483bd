"""The library's one search: by the text of pages, file names, captions, meaning and pixels, in one list."""

import json
import os
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fovea.core.base.errors import FoveaError
from fovea.core.ipc.client import EngineClient
from fovea.core.ipc.protocol import Embed, Embedded, EmbedPictures
from fovea.core.jobs.job import Job
from fovea.core.library.embedding import picture_vectors, vectors_of
from fovea.core.library.search.named_pages import with_named_pages
from fovea.core.library.search.query import Match, Query, Results, Scope, SearchModels, fuse
from fovea.core.library.search.questions import ParsedQuery
from fovea.core.library.search.ranking import PageRanker, RankedPages
from fovea.core.library.search.selection import Selection
from fovea.core.library.search.vectors import VectorTable, integers_in, least_related, nearest
from fovea.core.library.store import files, migration, pages, spaces
from fovea.core.library.store.contents import content_of, number_of, page_id
from fovea.core.library.store.database import Library
from fovea.core.library.store.schema import PAGE_BITS
from fovea.core.library.walking import named_file
from fovea.core.storage import fulltext

# The model's own log-odds that a text describes a picture. They are far below zero even for a true match,
# since it was trained to pick one caption out of thousands.
_MIN_LOG_ODDS = -7.0
_MIN_SIMILARITY = 0.75  # the cosine of two pictures
_WORDS_BONUS = 0.06  # added to the cosine, about the gap between a true match and an unrelated picture
_WEAKER = 60  # how many are shown below the cut-off
_NEAREST_MESSAGES = 60
_FILES = (
    f"SELECT path, iif({files.IS_DOCUMENT}, 'document', 'picture'), digest, width, height, taken, content, role "
    "FROM files CROSS JOIN contents ON contents.id = content"
)
_EVERYTHING = Scope()


class _Contents(NamedTuple):
    """A ranking of whole files, by their contents' ids."""

    strong: Sequence[int] = ()
    weak: Sequence[int] = ()
    found: int = 0  # may be more than are listed


class Searcher:
    """Serves one thread at a time. Vectors stay in memory from the first query that needs them."""

    def __init__(self, library: Library, engine: EngineClient | None, models: SearchModels) -> None:
        self.library = library
        self.models = models
        self._engine = engine
        self._ranker = PageRanker(library, engine, models)
        self._pictures = models.pictures and VectorTable(library, models.pictures, "pictures")
        self._messages = models.text and VectorTable(library, models.text, "messages")
        self._selection: Selection | None = None
        self._text_vector = lru_cache(maxsize=8)(self._embed_text)  # a change of scope needs no model
        self._picture_vector = lru_cache(maxsize=8)(self._embed_picture)

    def close(self) -> None:
        self._ranker.close()

    def search(
        self,
        query: Query,
        scope: Scope = _EVERYTHING,
        captions: Mapping[str, str] | None = None,
        job: Job | None = None,
    ) -> Results:
        """Return the best matches, each page once. `captions` has jobs' results with the query's words, by path."""
        captions = captions or {}
        selection = self._select(scope)
        if not (query.words or query.like):
            return self._by_date(query, selection)
        parsed = ParsedQuery.of(query.words)
        ranked = self._rank(query, parsed, selection, job or Job())
        in_text = ranked.ids[: ranked.strong]
        named, captioned = self._with_words(query.words, captions, selection)
        by_text = np.concatenate([np.array(in_text, np.int64), ranked.unlisted]) >> PAGE_BITS
        pixels, unseen = self._by_pixels(query, parsed, selection, [named, captioned, by_text])

        # A whole file counts as its page 0, unless one of its pages is a match.
        has_words = set(np.concatenate([named, captioned]).tolist())
        is_whole_match = np.isin(ranked.unlisted >> PAGE_BITS, [*has_words, *pixels.strong])
        in_text += ranked.unlisted[is_whole_match].tolist()
        best_page = {content_of(page): page for page in reversed(in_text)}

        def as_pages(ids: Iterable[int]) -> list[int]:
            return [best_page.get(content) or page_id(content, 0) for content in ids]

        listed_apart = unseen[np.isin(unseen, list(has_words))].tolist()
        if query.like:
            strong = as_pages(pixels.strong)
        elif parsed.is_question:  # a PDF's cover says nothing of which page answers it
            strong = fuse(in_text, as_pages(c for c in (*pixels.strong, *listed_apart) if c not in best_page))
        else:
            strong = fuse(as_pages(listed_apart[: query.limit]), as_pages(pixels.strong), in_text)
        found = pixels.found if query.like else len(strong) + pixels.found - len(pixels.strong)
        found += 0 if query.like else int((~is_whole_match).sum())
        found += 0 if query.like or parsed.is_question else max(len(listed_apart) - query.limit, 0)
        weak = []
        if query.weaker and found <= query.limit:
            related = [] if query.like else ranked.ids[ranked.strong :][:_WEAKER]
            taken = {*map(content_of, strong), *map(content_of, related)}
            weak = fuse(related, as_pages(content for content in pixels.weak if content not in taken))[
                :_WEAKER
            ]
        strong = strong[: query.limit]
        matches = self._matches([*strong, *weak], len(strong), selection, parsed, ranked, has_words, captions)
        # Copies of a picture are listed too.
        found += sum(not match.is_weak for match in matches) - len(strong)
        if query.order != "match":
            direction = -1 if query.order == "newest" else 1
            matches.sort(key=lambda match: (match.is_weak, direction * match.taken))
        return Results(matches, found, selection.file_count, tuple(ranked.notes))

    def search_pages(self, query: Query, scope: Scope, job: Job) -> RankedPages:
        """Return the pages that `search` finds by their text, as ids. A chat fills its prompt from them."""
        return self._rank(query, ParsedQuery.of(query.words), self._select(scope), job)

    def messages_near(self, main: sqlite3.Connection, words: str, job: Job | None = None) -> list[int]:
        """Return the rows of the chats' full-text index whose meaning is near to these words, best first."""
        migration.move_text_vectors(self.library)
        if not (
            self._engine and self.models.text and self._messages and self._messages.refresh().is_live.any()
        ):
            return []
        request = Embed(self.models.text, [words], "query")
        scores = self._messages.vectors @ vectors_of((job or Job()).ask(self._engine, request, Embedded))[0]
        rows = nearest(scores, self._messages.is_live, _NEAREST_MESSAGES)
        rows = rows[scores[rows] >= least_related(scores, self._messages.is_live, rows[0])]
        lookup = "SELECT row FROM entries WHERE digest = ? ORDER BY row DESC LIMIT 20"
        digests = dict.fromkeys(self._messages.owners[rows].tolist())
        return [row for digest in digests for (row,) in main.execute(lookup, (digest,))]

    def _rank(self, query: Query, parsed: ParsedQuery, selection: Selection, job: Job) -> RankedPages:
        ranked = self._ranker.rank(query, selection, job)
        # Whoever names the pages to search has seen to those that the question names.
        if selection.scope.pages or parsed.phrases or not (parsed.is_question or query.earlier):
            return ranked
        return with_named_pages(self.library, selection, query, ranked)

    def _select(self, scope: Scope) -> Selection:
        if not scope.pages:
            migration.move_pictures(self.library)
        last = self._selection
        if last is None or (last.scope, last.version) != (scope, self.library.version()):
            last = self._selection = Selection(self.library, scope)
        return last

    def _by_date(self, query: Query, selection: Selection) -> Results:
        direction = "ASC" if query.order == "oldest" else "DESC"
        with self.library.reading() as db:
            rows = db.execute(
                f"{_FILES} WHERE {selection.condition} ORDER BY taken {direction} LIMIT ?",
                (*selection.values, query.limit),
            )
            matches = [Match(os.fsdecode(row[0]), *row[1:6]) for row in rows]
        return Results(matches, selection.file_count, selection.file_count)

    def _with_words(
        self, words: str, captions: Mapping[str, str], selection: Selection
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the contents whose files have these words in their names, and those that have a caption."""
        with self.library.reading() as db:
            named = integers_in(
                db,
                f"SELECT content FROM names(?) CROSS JOIN files ON id = names.rowid WHERE {selection.condition}",
                (" ".join(fulltext.terms_of(words)) or '""', *selection.values),
            )
            lookup = f"SELECT content FROM files WHERE path = ? AND {selection.condition}"
            captioned = (db.execute(lookup, (os.fsencode(path), *selection.values)) for path in captions)
            return named, np.array([row[0] for rows in captioned for row in rows], np.int64)

    def _by_pixels(
        self, query: Query, parsed: ParsedQuery, selection: Selection, with_words: list[np.ndarray]
    ) -> tuple[_Contents, np.ndarray]:
        """Rank the pictures that have a vector. Also return the contents that have the words and no vector."""
        # For each content, in how many ways it has the words. The last stands for all with higher ids.
        ways = np.zeros(max(contents.max(initial=0) for contents in with_words) + 2, np.int8)
        for contents in with_words:
            ways[contents] += 1
        table = self._pictures and self._pictures.refresh()
        if not table or not (allowed := table.is_live & selection.mask_of(table.owners)).any():
            return _Contents(), np.flatnonzero(ways)
        ids = table.owners >> PAGE_BITS
        is_strong = allowed.copy()
        if query.words:
            vector, least = self._text_vector(query.words)
            scores = table.vectors @ vector
            bonuses = ways.take(ids, mode="clip")
            scores += np.float32(_WORDS_BONUS) * bonuses
            has_words = bonuses > 0
            # A picture that only looks like one with a code or a phrase is the wrong one.
            is_strong &= has_words if parsed.codes or parsed.phrases else has_words | (scores >= least)
            ways[ids[allowed & has_words]] = 0
        if query.like:  # with words as well, those decide what matches and the picture decides the order
            scores = table.vectors @ self._picture_vector(query.like, query.like_name, _signature(query.like))
            if not query.words:
                is_strong &= scores >= _MIN_SIMILARITY
        strong = ids[nearest(scores, is_strong, query.limit)].tolist()
        weak = ids[nearest(scores, allowed & ~is_strong, _WEAKER)].tolist() if query.weaker else []
        return _Contents(strong, weak, int(np.count_nonzero(is_strong))), np.flatnonzero(ways)

    def _matches(
        self,
        keys: list[int],
        strong: int,
        selection: Selection,
        parsed: ParsedQuery,
        ranked: RankedPages,
        has_words: set[int],
        captions: Mapping[str, str],
    ) -> list[Match]:
        """Describe these pages and whole files. Each copy of a picture is listed, and one of a document."""
        matches = []
        any_word = parsed.any_word
        with self.library.reading() as db:
            copies: dict[int, list[tuple]] = {}
            for row in db.execute(
                f"{_FILES} WHERE content IN (SELECT value FROM json_each(?)) AND {selection.condition}",
                (json.dumps([*map(content_of, keys)]), *selection.values),
            ):
                copies.setdefault(row[6], []).append(row)
            for rank, key in enumerate(keys):
                page = pages.read(db, key) if number_of(key) else None
                for path, *facts, content, role in copies.get(content_of(key), ()):
                    path = os.fsdecode(path)
                    is_worded = content in has_words or key in ranked.with_words
                    match = Match._make(
                        (path, *facts, is_worded, rank >= strong, captions.get(path, ""), (), 0, "", ())
                    )
                    if page and role == "cover":
                        continue
                    if page:
                        snippet = self._ranker.highlighter.snippet(page, any_word, ranked.passages.get(key))
                        match = match._replace(page=page.number, label=page.label, **snippet._asdict())
                    matches.append(match)
                    if match.kind == "document":
                        break
        return matches

    def _embed_text(self, words: str) -> tuple[np.ndarray, float]:
        """Return the vector of a description, and the least cosine that counts as a match."""
        assert self._engine and self.models.pictures
        embedded = Job().ask(self._engine, Embed(self.models.pictures, [words]), Embedded)
        assert embedded.calibration
        scale, bias = embedded.calibration
        return vectors_of(embedded)[0], (_MIN_LOG_ODDS - bias) / scale

    def _embed_picture(self, path: Path, name: str, signature: str | None) -> np.ndarray:
        """Return a picture's vector. An indexed one is not read, so it may be in the cloud or offline."""
        model = self.models.pictures
        assert model
        with self.library.reading() as db:
            stored = db.execute(
                f"SELECT vector FROM files JOIN vectors ON space = ? AND owner = (content << {PAGE_BITS}) + 1 "
                "WHERE path = ? AND signature = coalesce(?, signature)",
                (spaces.find(db, spaces.model_key(model), "pictures"), os.fsencode(path), signature),
            ).fetchone()
        if stored:
            return np.frombuffer(stored[0], np.float16).astype(np.float32)
        assert self._engine
        [vector] = picture_vectors(self._engine, EmbedPictures(model, [os.fsencode(path)], name=name))
        return np.frombuffer(vector, np.float32)


def _signature(path: Path) -> str | None:
    try:
        return named_file(path).signature
    except FoveaError:
        return None
