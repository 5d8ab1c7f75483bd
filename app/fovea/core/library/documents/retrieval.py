"""Finds the pages of a chat's documents that bear on a question, through the library's search."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain, zip_longest

from fovea.core.base.errors import StorageError
from fovea.core.ipc.client import EngineClient, JobFailed
from fovea.core.jobs.job import Job
from fovea.core.library.attachments import Attachment
from fovea.core.library.documents.index import DocumentIndex, PageId
from fovea.core.library.embedding import PAGES_IN_A_BATCH, TextEmbedder
from fovea.core.library.search import questions
from fovea.core.library.search.named_pages import pages_named
from fovea.core.library.search.query import Query, Scope, SearchModels
from fovea.core.library.search.ranking import leans_on_earlier
from fovea.core.library.search.searcher import Searcher
from fovea.core.library.store.contents import number_of, page_id
from fovea.core.library.store.pages import PageInfo

_SECONDS_TO_EMBED = 10.0  # that a question waits for vectors, if its words have found pages
_NO_MODELS = SearchModels()


class Retriever:
    """Ranks attached pages by their words, and by whichever of the search models are there."""

    def __init__(
        self,
        index: DocumentIndex,
        engine: EngineClient | None = None,
        models: SearchModels = _NO_MODELS,
        job: Job | None = None,
    ) -> None:
        self._index = index
        self._engine = engine
        self._models = models
        self._job = job or Job()

    def best_pages(
        self,
        scope: Sequence[PageId],
        asked: Sequence[str],
        report: Callable[[str, float], object],
        named: Sequence[PageId] = (),
    ) -> tuple[list[PageId], list[str]]:
        """Return every page that matches, best first, and notes for the user. The last of `asked` is to be answered.

        `named` has the pages that the question before it named, which count as matches.
        """
        query = Query(asked[-1], earlier=tuple(asked[:-1]))
        models = self._models
        notes = []
        try:
            deadline = time.monotonic() + _SECONDS_TO_EMBED
            for document in dict.fromkeys(place.document for place in scope):
                for fraction in self.embed(document, is_urgent=True):
                    report(f"Indexing “{document.name}”", fraction)
                    if time.monotonic() >= deadline and self._rank(query, scope, _NO_MODELS)[0]:
                        raise TimeoutError
        except TimeoutError:
            notes.append("Pages were found by their words alone, as indexing is not finished.")
        except (JobFailed, StorageError) as error:
            notes.append(f"Pages were found by their words alone. {error}")
        found, failures = self._rank(query, scope, models._replace(text=None) if notes else models)
        in_turn = zip_longest(named, found) if leans_on_earlier(query) else zip_longest(found, named)
        return list(dict.fromkeys(filter(None, chain.from_iterable(in_turn)))), notes + failures

    def embed(self, document: Attachment, *, is_urgent: bool = False) -> Iterator[float]:
        """Embed the chosen pages that lack vectors. Before each batch it yields the share that is done."""
        if self._engine and self._models.text:
            embedder = TextEmbedder(self._index.library, self._engine, self._models.text, is_urgent=is_urgent)
            chosen = set(document.page_numbers)
            content = self._index.content_of(document)
            # They are listed anew each time, since a question and the background may both be at it.
            while missing := [key for key in embedder.missing_pages(content) if number_of(key) in chosen]:
                yield 1 - len(missing) / len(chosen)
                embedder.embed_pages(self._job, missing[:PAGES_IN_A_BATCH])

    def _rank(
        self, query: Query, scope: Sequence[PageId], models: SearchModels
    ) -> tuple[list[PageId], list[str]]:
        ids = {document: self._index.content_of(document) for document in {place.document for place in scope}}
        places = {page_id(ids[place.document], place.page): place for place in scope}
        chosen = Scope(pages=tuple((item.digest, page) for item, page in scope))
        with closing(Searcher(self._index.library, self._engine, models)) as searcher:
            ranked = searcher.search_pages(query, chosen, self._job)
        return [places[key] for key in ranked.ids if key in places], ranked.notes


def named_in(question: str, page_infos: Mapping[PageId, PageInfo]) -> list[PageId]:
    """Return the pages that a question names: of the documents that it names, or else of each, the latest first."""
    labels: dict[Attachment, dict[int, str]] = defaultdict(dict)
    for (document, number), info in page_infos.items():
        labels[document][number] = info.label
    meant = [document for document in labels if document.name.lower() in question.lower()] or list(labels)
    return [
        PageId(document, number)
        for document in reversed(meant)
        for number in pages_named(question, labels[document], document.pages)
    ]


def excerpt(text: str, question: str, length: int) -> str:
    """Return the stretch of a page that has the most of the question's words."""
    terms = questions.terms_of(question)
    stretches = (text[start : start + length] for start in range(0, len(text), max(length // 4, 1)))
    return max(stretches, key=lambda part: sum(term in part.lower() for term in terms), default="")
