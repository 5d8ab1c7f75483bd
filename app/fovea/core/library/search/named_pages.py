"""Finds the pages that a question names, as in "What is on page 14?", and puts them before the others."""

from collections.abc import Mapping

from fovea.core.base.times import span_in
from fovea.core.library.search import questions
from fovea.core.library.search.query import Query
from fovea.core.library.search.ranking import RankedPages, leans_on_earlier, question_of
from fovea.core.library.search.selection import Selection
from fovea.core.library.store import pages
from fovea.core.library.store.contents import content_of, page_id
from fovea.core.library.store.database import Library

_MAX_NAMED = 10  # so that a long range leaves room for the pages that have the words


def pages_named(question: str, labels: Mapping[int, str], last: int) -> list[int]:
    """Return those of a document's pages that a question names. `labels` has their printed numbers, or their times.

    A number may be the printed one or a place in the file, so both pages are given, in that order.
    """
    times = questions.times_named(question)
    spans = {number: span for number, label in labels.items() if times and (span := span_in(label))}
    timed = [number for time in times for number, (start, end) in spans.items() if start <= time < end]
    order = questions.labels_named(question)
    printed = [number for number, label in labels.items() if label.lower() in order]
    printed.sort(key=lambda number: order[labels[number].lower()])
    placed = [number for number in questions.pages_named(question, last) if number in labels]
    return list(dict.fromkeys([*timed, *printed, *placed]))


def with_named_pages(
    library: Library, selection: Selection, query: Query, ranked: RankedPages
) -> RankedPages:
    """Return the ranking with the named pages first. They are those of the only document, or of the best match's."""
    question = question_of(query)
    if not (questions.labels_named(question) and selection.pages):
        return ranked
    first = content_of(min(selection.pages))
    is_only_one = first == content_of(max(selection.pages))
    # A follow-up's own words match nothing.
    has_match = ranked.ids if leans_on_earlier(query) else ranked.strong
    if not (is_only_one or has_match):
        return ranked
    content = first if is_only_one else content_of(ranked.ids[0])
    with library.reading() as db:
        labels = {number: info.label for number, info in pages.infos(db, content).items()}
    numbers = pages_named(question, labels, max(labels, default=0))
    named = [key for number in numbers if (key := page_id(content, number)) in selection.pages][:_MAX_NAMED]
    return ranked._replace(
        ids=list(dict.fromkeys([*named, *ranked.ids])), strong=len({*named, *ranked.ids[: ranked.strong]})
    )
