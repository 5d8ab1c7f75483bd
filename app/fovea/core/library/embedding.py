"""Has the engine make vectors: of pages' passages, of messages and captions, and of pictures that were named."""

import re
import sqlite3
from collections.abc import Mapping, Sequence

import numpy as np

from fovea.core.base.errors import FoveaError
from fovea.core.ipc.client import EngineClient, outcome_of
from fovea.core.ipc.protocol import Done, Embed, Embedded, EmbedPictures, ModelSpec, PicturesEmbedded
from fovea.core.jobs.job import Job
from fovea.core.library.store import migration, pages, spaces
from fovea.core.library.store.database import Library
from fovea.core.storage import fulltext

# In characters. The smallest model reads about a thousand.
_PASSAGE = 900
_OVERLAP = 100
_MAX_PASSAGES = 64
_TEXTS_IN_A_BATCH = 32
PAGES_IN_A_BATCH = 8
_MARKUP = re.compile(r"(?:[\s|#*]|:?-{3,}:?)+")

Span = tuple[int, int]


def passages_of(text: str) -> list[Span]:
    """Cut a text into overlapping passages of about the same length, between words where it has spaces."""

    def after_space(at: int) -> int:
        space = max(text.rfind(mark, max(at - _OVERLAP // 2, 0), at) for mark in " \n")
        return space + 1 if space >= 0 and at < len(text) else at

    count = max(-(-(len(text) - _OVERLAP) // (_PASSAGE - _OVERLAP)), 1)
    starts = [at * max(len(text) - _OVERLAP, 0) // count for at in range(count + 1)]
    return [
        (after_space(starts[at]), after_space(min(starts[at + 1] + _OVERLAP, len(text))))
        for at in range(min(count, _MAX_PASSAGES))
    ]


def for_model(text: str) -> str:
    """Return a passage without Markdown's marks, which would take up much of a small model's input."""
    return _MARKUP.sub(" ", fulltext.without_gaps(fulltext.normalized(text))).strip()


def vectors_of(embedded: Embedded) -> np.ndarray:
    return np.frombuffer(embedded.vectors, np.float32).reshape(-1, embedded.dimensions)


class TextEmbedder:
    """Fills one model's spaces for text. Each batch is saved as it comes, so a kill loses only one."""

    def __init__(
        self, library: Library, engine: EngineClient, model: ModelSpec, *, is_urgent: bool = False
    ) -> None:
        """Make an embedder for one model.

        Unless someone is waiting for it, every other job of the engine goes first.
        """
        self._library = library
        self._engine = engine
        self._model = model
        self._is_urgent = is_urgent
        self._key = spaces.model_key(model)

    def missing_pages(self, content: int) -> list[int]:
        """Return the ids of a content's pages that have text and no vectors."""
        migration.move_text_vectors(self._library)
        with self._library.reading() as db:
            return spaces.pages_to_embed(db, spaces.find(db, self._key, "passages"), content)

    def embed_pages(self, job: Job, keys: Sequence[int]) -> None:
        with self._library.reading() as db:
            texts = {key: pages.text_of(db, key) for key in keys}
        rows = self._embed(job, texts)
        with self._library.writing() as db:  # a page may have been erased or read again meanwhile
            current = [row for row in rows if pages.text_of(db, row[0]) == texts[row[0]]]
            spaces.add_vectors(db, spaces.use(db, self._key, "passages"), current)

    def embed_messages(self, job: Job, main: sqlite3.Connection) -> int:
        """Embed the messages and captions of the chats' file that have no vectors. Return their number."""
        migration.move_text_vectors(self._library)
        wanted = fulltext.digests_in(main)
        with self._library.writing() as db:
            spaces.keep_messages(db, wanted)
            missing = list(wanted - spaces.owners_in(db, spaces.find(db, self._key, "messages")))
        for start in range(0, len(missing), _TEXTS_IN_A_BATCH):
            job.step(start, len(missing), "Indexing")
            rows = self._embed(
                job, {key: _message(main, key) for key in missing[start : start + _TEXTS_IN_A_BATCH]}
            )
            with self._library.writing() as db:
                spaces.add_vectors(db, spaces.use(db, self._key, "messages"), rows)
        return len(missing)

    def _embed(self, job: Job, texts: Mapping[int, str]) -> list[tuple[int, int, int, bytes]]:
        places = [(owner, *span) for owner, text in texts.items() for span in passages_of(text)]
        vectors = list[bytes]()
        for at in range(0, len(places), _TEXTS_IN_A_BATCH):
            batch = [
                for_model(texts[key][start:stop]) for key, start, stop in places[at : at + _TEXTS_IN_A_BATCH]
            ]
            request = Embed(
                self._model, [text or "." for text in batch], "document", is_indexing=not self._is_urgent
            )
            vectors += map(bytes, vectors_of(job.ask(self._engine, request, Embedded)).astype(np.float16))
        return [(*place, vector) for place, vector in zip(places, vectors, strict=True)]


def _message(main: sqlite3.Connection, digest: int) -> str:
    found = main.execute("SELECT row FROM entries WHERE digest = ?", (digest,)).fetchone()
    text = fulltext.text_of(main, found[0]) if found else ""
    is_caption = found and found[0] > fulltext.CAPTIONS
    return text.rpartition("\n")[0] if is_caption else text  # its file's name says little of what it shows


def picture_vectors(engine: EngineClient, request: EmbedPictures) -> list[bytes]:
    """Return the pictures' vectors, in float32. A file that cannot be read is an error."""
    vectors = []
    for event in engine.run(request):
        for picture in event.pictures if isinstance(event, PicturesEmbedded) else ():
            if picture.error:
                raise FoveaError(picture.error)
            vectors.append(picture.vector)
    outcome_of(event, Done)
    return vectors
