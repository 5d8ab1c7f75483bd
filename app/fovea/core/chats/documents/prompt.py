"""Puts a question's files into its request. The window, Quick Ask, the commands and the server all use this."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from fovea.core.base.prompts import SUMMARY_PROMPT
from fovea.core.base.times import span_in
from fovea.core.chats.chat import Extent, PagesRead
from fovea.core.ipc.client import outcome_of
from fovea.core.ipc.protocol import (
    Ask,
    AudioPart,
    Event,
    ImagePart,
    Measure,
    Measured,
    Part,
    Request,
    TextPart,
    Turn,
)
from fovea.core.library.attachments import Attachment, AttachmentStore
from fovea.core.readers.common.limits import MAX_ATTACHMENTS, ReadError

MAX_PAGES_UNASKED = 10  # that go as pictures, unless the user has chosen the pages
MAX_ROOM_FOR_AN_ANSWER = 1024
TURN_TOKENS = 12  # of a chat template's markup

Attached = Mapping[int, Sequence[Attachment]]  # each turn's files, by its place in the request
Run = Callable[[Request], Event]  # runs an engine job, and returns its last event
Report = Callable[[str, float], object]  # hears of progress, and may raise `Cancelled`


class RetrievedContext(NamedTuple):
    request: Ask
    sources: tuple[PagesRead, ...]
    notes: list[str]  # for the user, on what the model was not given
    extent: Extent | None = None

    def followed_by(self, later: "RetrievedContext") -> "RetrievedContext":
        """Return both together, where `later` has added its pages to this one's request."""
        extent = self.extent.plus(later.extent) if self.extent else later.extent
        return RetrievedContext(later.request, self.sources + later.sources, self.notes + later.notes, extent)


def page_heading(document: Attachment, page: int, label: str) -> str:
    name = document.name
    if label and document.format == "text":  # a slide, a sheet or an attachment
        return f"[{name}, page {page}, {label}]"
    if span_in(label):
        return f"[{name}, {label}]"
    printed = f", printed as page {label}" if label and label != str(page) else ""
    return f"[{name}, page {page}{printed}]"


def last_question(request: Ask) -> int:
    """Return the place of the user's last turn."""
    return max(at for at, turn in enumerate(request.turns) if turn.role == "user")


def asking_for_a_summary_if_blank(request: Ask) -> Ask:
    turns = list(request.turns)
    last = last_question(request)
    if not turns[last].text.strip() and not turns[last].clips:
        turns[last] = Turn.of("user", SUMMARY_PROMPT, turns[last].pictures)
    return replace(request, turns=turns)


def needs_reading(attached: Attached, *, sees_pictures: bool) -> bool:
    """Return whether `build_prompt` would change anything. A model that sees gets a photo with no wait."""
    files = (file for own in attached.values() for file in own)
    return any(file.pages or (file.is_picture and not sees_pictures) for file in files)


def file_parts(
    file: Attachment,
    store: AttachmentStore,
    *,
    sees_pictures: bool,
    notify: Callable[[str], object] = lambda sentence: None,
) -> Iterator[Part]:
    """Yield a whole file as the model gets it. Raises `ReadError` if the model can make nothing of a page.

    A model that sees gets each page as a picture with its text layer, and waits for no OCR. Any other gets the text.
    """
    if file.samples:
        yield AudioPart(store.file_of(file))
    elif file.is_picture and sees_pictures:
        yield ImagePart(store.file_of(file))
    elif file.is_picture and file.text:
        yield TextPart(store.file_of(file).text_for_model)
    elif file.format == "text":
        for page in store.open(file).read_pages(file.page_numbers):
            if page.text:
                yield TextPart(f"{page_heading(file, page.number, page.label)}\n{page.text}".strip())
    else:
        notices: list[str] = []
        for page in store.read_pages(file, ocr=not sees_pictures, notify=notices.append):
            name = f"{file.name}, page {page.number}" if file.pages > 1 else file.name
            if page.kind == "damaged":
                raise ReadError(f"Page {page.number} of “{file.name}” is damaged.", code="file_damaged")
            if sees_pictures:
                yield ImagePart(replace(store.page_file(file, page.number), text=page.text))
            elif page.kind == "scan" and not page.text:
                has_failed = page.source != "ocr" and notices
                cause = notices[-1] if has_failed else f"“{name}” has no text for a text-only model to read."
                raise ReadError(f"{cause} Choose a model that sees pictures.", code="no_vision")
            elif page.text:
                yield TextPart(replace(store.file_of(file), name=name, text=page.text).text_for_model)
        if file.is_picture:
            notices.append(f"The model cannot see pictures, so it was given only the text in “{file.name}”.")
        for sentence in dict.fromkeys(notices):
            notify(sentence)


def build_prompt(
    request: Ask,
    attached: Attached,
    store: AttachmentStore,
    run: Run,
    *,
    sees_pictures: bool,
    search: Callable[[Ask, Attached], RetrievedContext],
    report: Report = lambda *_: None,
    share: float = 1.0,
) -> RetrievedContext:
    """Return the request with its files. A short PDF or TIFF goes whole if it fits, as `file_parts` gives it.

    `search` is given the other documents, and adds the pages that the question needs. `share` is the part of the
    context that the files may take.
    """
    attached = _without_repeats(attached)
    last = last_question(request)
    documents = [file for at in sorted(attached) for file in attached[at] if file.pages]
    if documents:
        request = asking_for_a_summary_if_blank(request)

    whole: dict[Attachment, list[Part]] = {}
    notes: list[str] = []
    for at, files in attached.items():
        for file in files:
            if file in whole or (file.pages and not _is_short(file)):
                continue
            try:
                parts: list[Part] = []
                for part in file_parts(file, store, sees_pictures=sees_pictures, notify=notes.append):
                    parts.append(part)
                    report(f"Reading “{file.name}”", len(parts) / max(len(file.page_numbers), 1))
                whole[file] = parts
            except ReadError as error:
                if file.pages:
                    continue  # the search names the page, and goes on with the rest
                if error.code != "no_vision" or at == last or not request.may_leave_out:
                    raise
                whole[file] = [ImagePart(store.file_of(file))]  # the engine leaves it out

    filled = _with_files(request, attached, whole)
    short = [file for file in documents if file in whole]
    share *= 1.0 if all(file in whole for file in documents) else 0.5
    if short and not _fits(filled, run, share):
        whole = {file: parts for file, parts in whole.items() if not file.pages}
        filled = _with_files(request, attached, whole)
        short = []
    sources = tuple(PagesRead(file, tuple(file.page_numbers)) for file in short)
    pages = sum(len(read.pages) for read in sources)
    extent = Extent(pages, pages, len(sources), is_whole=True) if sources else None

    of_turns = {at: [file for file in files if file not in whole] for at, files in attached.items()}
    if long := {at: files for at, files in of_turns.items() if files}:
        found = search(filled, long)
        return RetrievedContext(filled, sources, notes, extent).followed_by(found)
    return RetrievedContext(filled, sources, notes, extent)


def _without_repeats(attached: Attached) -> Attached:
    """Return each document once, where it was first attached, with its latest choice of pages."""
    latest = {file.digest: file for at in sorted(attached) for file in attached[at] if file.pages}
    kept: dict[int, list[Attachment]] = {at: [] for at in sorted(attached)}
    for at, files in kept.items():
        for file in attached[at]:
            if not file.pages:
                files.append(file)
            elif file.digest in latest:
                files.append(latest.pop(file.digest))
    return kept


def _is_short(document: Attachment) -> bool:
    most = MAX_ATTACHMENTS if document.chosen else MAX_PAGES_UNASKED
    return document.format in ("pdf", "tiff") and len(document.page_numbers) <= most


def _with_files(request: Ask, attached: Attached, whole: Mapping[Attachment, list[Part]]) -> Ask:
    """Return the request with these files before each turn's text: pictures and pages in order, then sounds."""
    turns = list(request.turns)
    for at, files in attached.items():
        in_order = sorted((file for file in files if file in whole), key=lambda file: bool(file.samples))
        parts = [part for file in in_order for part in whole[file]]
        parts += [part for part in turns[at].parts if not isinstance(part, ImagePart | AudioPart)]
        turns[at] = replace(turns[at], parts=tuple(parts))
    return replace(request, turns=turns)


def _fits(request: Ask, run: Run, share: float) -> bool:
    """Return whether every turn fits in this share of the context, with room for an answer."""
    if any(len(turn.pictures + turn.clips) > MAX_ATTACHMENTS for turn in request.turns):
        return False
    pictures = [file for turn in request.turns for file in turn.pictures]
    clips = [file for turn in request.turns for file in turn.clips]
    texts = [turn.text for turn in request.turns]
    measured = outcome_of(run(Measure(request.model, pictures + clips, request.detail, texts)), Measured)
    if measured.refusal or (measured.max_pictures is not None and len(pictures) > measured.max_pictures):
        return False
    context = min(measured.context, request.context or measured.context)
    answer = min(context // 8, request.max_tokens or context, MAX_ROOM_FOR_AN_ANSWER)
    tokens = measured.template_tokens + TURN_TOKENS * len(texts) + sum(measured.text_tokens)
    return tokens + sum(cost.tokens for cost in measured.costs) <= share * context - answer
