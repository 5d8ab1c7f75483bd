"""Finds the pages of long documents that a question needs, and puts them into its request."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from fovea.core.base.errors import FoveaError
from fovea.core.base.times import span_in, span_text, time_text
from fovea.core.base.wording import counted, pages_text
from fovea.core.chats.chat import Extent, PagesRead
from fovea.core.chats.documents import everything, frames
from fovea.core.chats.documents.packing import PackedPage, Packer
from fovea.core.chats.documents.prompt import (
    MAX_ROOM_FOR_AN_ANSWER,
    TURN_TOKENS,
    RetrievedContext,
    asking_for_a_summary_if_blank,
    last_question,
)
from fovea.core.ipc.client import outcome_of
from fovea.core.ipc.protocol import (
    Answered,
    Ask,
    Event,
    Measure,
    Measured,
    MediaFile,
    Part,
    Request,
    SamplingChoice,
    TextPart,
    Turn,
)
from fovea.core.library.attachments import Attachment
from fovea.core.library.documents import retrieval
from fovea.core.library.documents.index import Coverage, DocumentIndex, PageId, damage_text
from fovea.core.library.search import questions
from fovea.core.library.store.pages import PageInfo
from fovea.core.models.choosing import offer_for

_INTRODUCTION_TOKENS = 48
_MAX_NOTE_TOKENS = 300
_MIN_BUDGET = 64
_MAX_MATCHES = 20  # more would only lengthen the wait, unless the question is about all of them
_SOME = "These are only some of the pages. If the answer is not on them, say so."
_NOTES = "These are notes that were taken on the pages, one part after another."
_TAKE_NOTES = "Write short notes on the text above, with its main facts. They will serve this request: {}"


class DocumentQuestion:
    """Finds the pages for one request. Its methods block, so the window calls them off the UI thread."""

    def __init__(
        self,
        request: Ask,
        attached: Mapping[int, Sequence[Attachment]],
        index: DocumentIndex,
        run: Callable[[Request], Event],
        *,
        sees_pictures: bool,
        retriever: retrieval.Retriever | None = None,
        report: Callable[[str, float], object] = lambda activity, fraction: None,
        transcribe: Callable[[Attachment], object] | None = None,
        share: float = 1.0,
        is_part: bool = False,
    ) -> None:
        """Take a request, and the documents that it is about.

        `attached` has the documents of each turn, by its place. `run` gives an engine job's last event.

        `report` hears of progress, and may raise `Cancelled`. `transcribe` is for a caller with no background:
        it is called if the question needs the text of a document's scanned pages. `share` is the part of the free room
        that the pages may take. `is_part` says that the documents were picked for the question out of more.
        """
        self._index = index
        self._run = run
        self._retriever = retriever or retrieval.Retriever(index)
        self._sees = sees_pictures
        self._report = report
        self._transcribe = transcribe
        self._share = share
        self._is_part = is_part
        self._is_searched = is_part
        self._last = last_question(request)
        self._request = asking_for_a_summary_if_blank(request)
        self._asked = [turn.text for turn in self._request.turns if turn.role == "user"]
        self._first = min(*attached, self._last)
        # A file that was attached again counts once, with its latest choice of pages.
        self._documents = list(
            {item.digest: item for at in sorted(attached) for item in attached[at]}.values()
        )
        self._notes: list[str] = []

    def prepare(self) -> RetrievedContext:
        for document in self._documents:
            while left := not document.path and self._index.index_some(document):
                self._report(f"Reading “{document.name}”", 1 - left / document.pages)
        self._plan_room()
        if self._transcribe and not self._sees:  # text is all that it can be given
            for document in self._documents:
                self._transcribe(document)
        self._survey()
        question = self._asked[-1]
        named = self._named_in(question, list(self._page_infos))
        given = self._whole(named)
        if given is None and not named and self._transcribe and self._sees:
            for document in self._documents:
                self._transcribe(document)
            self._survey()
            given = self._whole(named)
        self._note_gaps(named, is_searched=given is None and not named)
        if given is not None:
            return self._reading(given, is_whole=not self._is_part)
        wanted = [place for place in named if self._packer.can_give(place)]
        if questions.wants_summary(question) and (wanted or not named):
            given = self._packer.whole(wanted, self._budget) if wanted else None
            return self._reading(given) if given else self._summary(wanted or self._scope)
        if not wanted:
            return self._reading(self._best_pages())
        given = self._packer.best(wanted, self._budget, question)
        if left_out := set(wanted) - {page.place for page in given}:
            self._notes.append(f"There was no room for {pages_text([place.page for place in left_out])}.")
        return self._reading(given)

    def if_whole(self) -> RetrievedContext:
        """Return the request with every page, for read-ahead. Raises if the pages would depend on the question."""
        self._plan_room()
        self._survey()
        if (given := self._whole([])) is None:
            raise self._no_room()
        return self._reading(given, is_whole=True)

    def _measure(self, texts: Sequence[str], files: Sequence[MediaFile]) -> Measured:
        request = Measure(self._request.model, list(files), self._request.detail, list(texts))
        return outcome_of(self._run(request), Measured)

    def _plan_room(self) -> None:
        """How many tokens the pages may take. Earlier turns keep up to a quarter of the context."""
        request = self._request
        measured = self._measure([turn.text for turn in request.turns], [])
        sizes = [tokens + TURN_TOKENS for tokens in measured.text_tokens]
        for at, turn in enumerate(request.turns):
            if files := turn.pictures + turn.clips:
                sizes[at] += sum(cost.tokens for cost in self._measure([], files).costs)
        context = min(measured.context, request.context or measured.context)
        answer = min(context // 4, request.max_tokens or context, MAX_ROOM_FOR_AN_ANSWER)
        earlier = sum(sizes[at] for at in range(self._last) if request.turns[at].role != "system")
        kept = min(earlier, context // 4) if request.may_leave_out else earlier
        free = context - answer - measured.template_tokens - _INTRODUCTION_TOKENS - sum(sizes)
        self._budget = int(self._share * (free + earlier - kept))
        self._budget_with_every_turn = free
        self._note_tokens = min(_MAX_NOTE_TOKENS, answer, self._budget // 4)
        self._pictures = measured.max_pictures if self._sees else 0
        if self._pictures:
            stay = request.turns[self._last :] if request.may_leave_out else request.turns
            self._pictures -= sum(len(turn.pictures) for turn in stay)
        if self._budget < _MIN_BUDGET:
            raise self._no_room()

    def _no_room(self) -> FoveaError:
        return FoveaError(
            "The context has no room for a page beside this message. Shorten the message, choose less detail, "
            "or raise the context length in Settings.",
            code="context_length_exceeded",
        )

    def _survey(self) -> None:
        self._page_infos: dict[PageId, PageInfo] = {}
        self._coverage: dict[Attachment, Coverage] = {}
        for document in self._documents:
            page_infos = self._index.page_infos(document)
            self._coverage[document] = Coverage.of(document, page_infos)
            self._page_infos |= {
                PageId(document, n): page_infos[n] for n in document.page_numbers if n in page_infos
            }
        self._packer = Packer(self._index, self._page_infos, self._measure, self._pictures)
        self._scope = [place for place in self._page_infos if self._packer.can_give(place)]
        if not self._scope:
            name = self._documents[-1].name
            if any(coverage.unheard for coverage in self._coverage.values()):
                offer = offer_for("speech").repo
                sentence = f"“{name}” needs a speech model. Download one, such as {offer}, and ask again."
                raise FoveaError(sentence, code="no_speech_model")
            if self._documents[-1].is_recording:
                raise FoveaError(f"No speech or text was found in “{name}”.", code="file_empty")
            if any(coverage.scans or coverage.illegible for coverage in self._coverage.values()):
                raise FoveaError(
                    f"“{name}” is a scan with no text, and {self._request.model.name} cannot look at its pages. "
                    "Choose a model that sees pictures, or wait until one has transcribed them.",
                    code="no_vision",
                )
            raise FoveaError(f"Every page of “{name}” is blank or damaged.", code="file_empty")

    def _whole(self, named: list[PageId]) -> list[PackedPage] | None:
        first = [place for place in named if self._packer.can_give(place)]
        shown = [place for place in self._scope if place.document.format == "video"]
        if self._packer.max_pictures and len(shown) > 1 and not questions.wants_summary(self._asked[-1]):
            first += self._search(shown)[0][:_MAX_MATCHES]
        places = frames.in_order_of_need(first, self._scope, self._page_infos, self._packer.max_pictures)
        return self._packer.whole(places, self._budget)

    def _note_gaps(self, named: list[PageId], *, is_searched: bool) -> None:
        for document, coverage in self._coverage.items():
            if sentence := coverage.damage_text(document.name):
                self._notes.append(sentence)
            if coverage.unheard and not any(turn.clips for turn in self._request.turns):
                self._notes.append(
                    f"What is said in “{document.name}” is left out, as it was not transcribed."
                )
            is_read_in_parts = self._sees and questions.wants_summary(self._asked[-1])
            unread = coverage.scans
            if unread and (not self._sees or (is_searched and not is_read_in_parts)):
                self._notes.append(
                    f"In “{document.name}”, {counted(len(unread), 'scanned page')} had no text to search."
                )
        if blank := [place.page for place in named if self._page_infos[place].kind == "blank"]:
            self._notes.append(f"There is nothing on {pages_text(blank)}.")
        longest = max(document.pages for document in self._documents)
        absent = set(questions.pages_named(self._asked[-1], longest)) - {place.page for place in named}
        if absent and not named:
            self._notes.append(f"The attached pages do not include {pages_text(list(absent))}.")

    def _named_in(self, question: str, scope: list[PageId]) -> list[PageId]:
        """Return the pages that a question names. A time may be the clock's, so those that mention it come first."""
        infos = {place: self._page_infos[place] for place in scope}
        named = retrieval.named_in(question, infos)
        recordings = dict.fromkeys(place.document for place in named if place.document.is_recording)
        mentioning = (
            PageId(recording, page)
            for recording in recordings
            for time in questions.times_named(question)
            for page in self._index.containing(recording, f'"{time_text(time)}"')
        )
        return list(dict.fromkeys([*(place for place in mentioning if place in infos), *named]))

    def _search(self, scope: list[PageId]) -> tuple[list[PageId], list[str]]:
        named = self._named_in(self._asked[-2], scope) if len(self._asked) > 1 else []
        return self._retriever.best_pages(scope, self._asked, self._report, named)

    def _best_pages(self) -> list[PackedPage]:
        question = self._asked[-1]
        matching, notes = self._search(self._scope)
        self._notes += notes
        self._is_searched = True
        if not matching:
            self._notes.append("No page has the question’s words, so the model was given the first pages.")
            return self._packer.best(self._scope, self._budget, question)
        if not everything.needs_every_page(question):
            return self._packer.matches(matching[:_MAX_MATCHES], self._budget, question)
        given = self._packer.matches(matching, self._budget, question)
        if len(given) < len(matching) and not self._is_part:
            self._notes.append(
                f"There was room for {len(given):,} of the {len(matching):,} pages that match."
            )
        return given

    def _summary(self, places: list[PageId]) -> RetrievedContext:
        """Takes notes on each part, and then on the notes until they fit."""
        read: list[PackedPage] = []
        notes = []
        position = {place: at for at, place in enumerate(places)}
        for part in self._packer.in_parts(places, self._budget):
            span = pages_text([page.place.page for page in part])
            if (begin := span_in(part[0].label)) and (end := span_in(part[-1].label)):
                span = span_text(begin[0], end[1])
            self._report(f"Reading {span}", position[part[0].place] / len(places))
            text = self._take_notes([piece for page in part for piece in page.parts])
            notes.append(f"[{part[0].place.document.name}, {span}]\n{text}")
            read += [page._replace(text="", picture=None) for page in part]
        self._notes.append(
            f"The model took notes on {counted(len(notes), 'part')}, and answered from those notes."
        )
        while len(groups := list(self._grouped(notes))) > 1:
            if len(groups) == len(notes):
                raise self._no_room()
            notes = []
            for group in groups:
                self._report("Combining the notes", len(notes) / len(groups))
                notes.append(self._take_notes([TextPart(note) for note in group]))
        return self._with([TextPart(text) for text in (_NOTES, *notes)], self._last, read)

    def _grouped(self, notes: list[str]) -> Iterator[list[str]]:
        group = list[str]()
        used = 0
        for note, tokens in zip(notes, self._measure(notes, []).text_tokens, strict=True):
            if group and used + tokens > self._budget:
                yield group
                group = []
                used = 0
            group.append(note)
            used += tokens + 2
        yield group

    def _take_notes(self, parts: list[Part]) -> str:
        request = self._request
        ask = Ask(
            request.model,
            [Turn("user", (*parts, TextPart(_TAKE_NOTES.format(self._asked[-1]))))],
            request.detail,
            SamplingChoice(temperature=0),
            self._note_tokens,
            force=request.force,
            chat=request.chat,
            speculation=request.speculation,
        )
        return outcome_of(self._run(ask), Answered).text.strip()

    def _reading(self, given: list[PackedPage], *, is_whole: bool = False) -> RetrievedContext:
        order = {document: at for at, document in enumerate(self._documents)}
        given = sorted(given, key=lambda page: (order[page.place.document], page.place.page))
        parts = [part for page in given for part in page.parts]
        if not is_whole:
            return self._with([TextPart(_SOME), *parts], self._last, given)
        # Where it was attached, a follow-up finds it in the KV cache. But only the last turn is never left out.
        is_safe = sum(page.tokens for page in given) <= self._budget_with_every_turn and not self._pictures
        return self._with(parts, self._first if is_safe else self._last, given)

    def _with(self, parts: list[Part], at: int, given: list[PackedPage]) -> RetrievedContext:
        for document in self._documents:
            if damaged := [page for item, page in self._packer.undrawable if item == document]:
                self._notes.append(damage_text(document.name, damaged))
        if not given:
            raise (
                FoveaError(self._notes[-1], code="file_damaged")
                if self._packer.undrawable
                else self._no_room()
            )
        turns = list(self._request.turns)
        turns[at] = replace(turns[at], parts=(*parts, *turns[at].parts))
        sources = []
        for document in self._documents:
            if own := [page for page in given if page.place.document == document]:
                numbers = tuple(sorted({page.place.page for page in own}))
                sources.append(PagesRead(document, numbers, tuple(p.place.page for p in own if p.is_excerpt)))
        return RetrievedContext(
            replace(self._request, turns=turns), tuple(sources), self._notes, self._extent(given)
        )

    def _extent(self, given: list[PackedPage]) -> Extent:
        pages = sum(len(document.page_numbers) for document in self._documents)
        blank = {place for place, info in self._page_infos.items() if info.kind == "blank"}
        # A frame that was not shown counts as read if nothing is said or written in it, and the model cannot see.
        blank |= {
            place
            for place, info in self._page_infos.items()
            if place.document.is_recording
            and not (info.length or info.needs_speech or info.needs_ocr or self._sees)
        }
        whole = blank | {page.place for page in given if not page.is_excerpt}
        has_unheard = any(coverage.unheard for coverage in self._coverage.values())
        return Extent(
            pages,
            len({page.place for page in given}),
            len(self._documents),
            is_whole=len(whole) == pages and not (self._is_part or has_unheard),
            is_searched=self._is_searched,
            characters=sum(info.length for info in self._page_infos.values()),
        )
