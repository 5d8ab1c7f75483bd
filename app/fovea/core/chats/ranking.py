"""Searches chats and captions, and merges the results with the library's."""

import os
import sqlite3
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from fovea.core.base.wording import valid_text
from fovea.core.chats.store import MAX_RESULTS, ChatStore, Place
from fovea.core.library.search.query import Match, fuse
from fovea.core.library.store import pages
from fovea.core.storage import fulltext

_MAX_CAPTIONS = 2000


class Hit(NamedTuple):
    kind: Literal["picture", "document", "chat"]
    id: str  # a chat's, or a caption's number
    title: str
    text: str
    picture: str = ""  # the file that shows it
    missing: bool = False
    has_words: bool = False  # or else it was found by semantic search alone
    place: Place | None = None  # in a chat
    match: Match | None = None  # if the library found it

    @property
    def is_weak(self) -> bool:
        return bool(self.match and self.match.is_weak)


def find(chats: ChatStore, query: str, near: Sequence[int] = ()) -> list[Hit]:
    """Return the chats and captions that match. `near` is the row ids that semantic search found, best first."""
    if not (terms := fulltext.terms_of(query)):
        return []
    captions = chats.db.execute(
        "SELECT rowid FROM words WHERE words MATCH ? AND rowid > ? ORDER BY rank LIMIT ?",
        (" ".join(terms), fulltext.CAPTIONS, MAX_RESULTS),
    ).fetchall()
    lists = (
        (True, [_chat(chats, summary.id, summary.snippet, summary.place) for summary in chats.search(query)]),
        (True, [_at(chats, row) for (row,) in captions]),
        (False, [_at(chats, row) for row in near]),
    )
    rankings = [[hit._replace(has_words=has_words) for hit in found if hit] for has_words, found in lists]
    return _fused(rankings)[:MAX_RESULTS]


def captions_with(main: sqlite3.Connection, words: str) -> dict[str, str]:
    """Return folder jobs' results that hold these words, by their files' paths. `main` is the chats' file."""
    if not (terms := fulltext.terms_of(words)):
        return {}
    rows = main.execute(
        "SELECT path, name, c.text FROM (SELECT rowid AS row FROM words(?1) WHERE rowid > ?2 ORDER BY rank LIMIT ?3) "
        "JOIN captions c ON c.number = row - ?2 JOIN folder_jobs j ON j.number = job",
        (" ".join(terms), fulltext.CAPTIONS, _MAX_CAPTIONS),
    )
    return {str(Path(os.fsdecode(folder), os.fsdecode(name))): text for folder, name, text in rows}


def as_hit(match: Match) -> Hit:
    is_missing = not os.path.isfile(match.path)  # noqa: PTH113  (that one can raise)
    return Hit(match.kind, "", match.name, match.text, match.path, is_missing, match.has_words, match=match)


def merged(hits: list[Hit], matches: list[Match]) -> list[Hit]:
    """Return one ranking of chats, captions and the library's matches. What is merely related comes last."""
    own = [*map(as_hit, matches)]
    found = _fused([hits, [hit for hit in own if not hit.is_weak]])
    if any(match.has_words for match in matches):  # some chat or caption is always the nearest in meaning
        found.sort(key=lambda hit: not (hit.has_words or hit.match))
    listed = set(map(_key_of, found))
    return found + [hit for hit in own if _key_of(hit) not in listed]


def _fused(rankings: list[list[Hit]]) -> list[Hit]:
    hits: dict[tuple[str, int], Hit] = {}
    for ranking in rankings:
        for hit in ranking:
            if (first := hits.setdefault(_key_of(hit), hit)) is not hit:
                has_words = first.has_words or hit.has_words
                hits[_key_of(hit)] = first._replace(has_words=has_words, match=first.match or hit.match)
    return [hits[key] for key in fuse(*(map(_key_of, ranking) for ranking in rankings))]


def _key_of(hit: Hit) -> tuple[str, int]:
    """A picture is listed once, however many captions it has, and so is a page."""
    page = hit.match.page if hit.match else 0
    return hit.id if hit.kind == "chat" else hit.picture, 0 if hit.kind == "picture" and page == 1 else page


def _at(chats: ChatStore, row: int) -> Hit | None:
    if row < fulltext.CAPTIONS:
        found = chats.db.execute("SELECT chat, id FROM messages WHERE number = ?", (row,)).fetchone()
        return found and _chat(
            chats, found[0], fulltext.snippet_of(fulltext.text_of(chats.db, row), ""), Place(found[1])
        )
    query = (
        "SELECT path, name, text FROM captions JOIN folder_jobs j ON j.number = job WHERE captions.number = ?"
    )
    if not (found := chats.db.execute(query, (row - fulltext.CAPTIONS,)).fetchone()):
        return None
    path = os.path.join(*map(os.fsdecode, found[:2]))  # noqa: PTH118  (a `Path` for each hit is slow)
    is_missing = not os.path.isfile(path)  # noqa: PTH113  (that one raises for a folder that may not be read)
    return Hit(
        "picture",
        str(row - fulltext.CAPTIONS),
        valid_text(path.rpartition("/")[2]),
        found[2],
        path,
        is_missing,
    )


def _chat(chats: ChatStore, chat_id: str, snippet: str, place: Place | None) -> Hit | None:
    summary = chats.summary(chat_id)
    if summary is None or summary.deleted:
        return None
    digests = (digest for (digest,) in chats.db.execute("SELECT digest FROM uses WHERE chat = ?", (chat_id,)))
    first = next(
        (digest for digest in digests if not chats.in_library(partial(pages.is_text, digest=digest))), None
    )
    return Hit(
        "chat",
        chat_id,
        summary.title,
        snippet,
        str(chats.attachments.path_of(first)) if first else "",
        place=place,
    )
