"""One Quick Ask. Its picture or document lies in a temporary folder, and its chat only in memory."""

import shutil
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QObject, Signal

from fovea.core.base.errors import FoveaError, sentence_of
from fovea.core.base.prompts import TEXT_PROMPT
from fovea.core.base.temporary import lasting_temporary_folder
from fovea.core.chats import quick_ask
from fovea.core.chats.chat import Chat, ChatSettings, Draft, Message, title_from
from fovea.core.chats.sending import check_draft
from fovea.core.ipc.protocol import SamplingChoice
from fovea.core.jobs.job import Job
from fovea.core.library.attachments import Attachment, AttachmentStore
from fovea.core.markdown.blocks import Block
from fovea.core.readers.document import Document
from fovea.ui.chat.conversation import Conversation
from fovea.ui.chat.services import ChatServices
from fovea.ui.quick import copying
from fovea.ui.widgets.basic import set_clipboard
from fovea.ui.widgets.drops import Arrival


class Session(QObject):
    changed = Signal()

    def __init__(self, services: ChatServices, parent: QObject) -> None:
        super().__init__(parent)
        self._services = services
        self._folder = lasting_temporary_folder()
        self.store = AttachmentStore(self._folder / "attachments", self._folder / "thumbnails")
        chat = Chat(settings=ChatSettings(detail=services.preferences.values.detail))
        self.conversation = Conversation(chat, services, self, self.store)
        self.picture: Attachment | None = None
        self.problem = ""  # why it cannot be asked about
        self.outcome = ""  # what an action did
        self.shortfall = ""  # what an action did not do
        self._waiting: Callable[[], object] | None = None  # asked for while the picture was being opened
        self._on_success: Callable[[Message], object] | None = None  # for the answer that is being written
        self.copied: list[Block] | None = None  # what was copied without a model, in place of the answer
        self.reading: Job | None = None
        self._original: Document | None = None  # a PDF, whose only page is attached as a picture
        self._read_ahead = 0
        self._is_kept = False
        self._reply: Callable[[str], object] = lambda problem: None
        self.conversation.thread_changed.connect(self._thread_changed)
        self.conversation.answer_changed.connect(self._pass_on)

    @property
    def answer(self) -> Message | None:
        return self.conversation.chat.messages.get(self.conversation.chat.leaf or "")

    def open(self, arrival: Arrival, on_success: Callable[[str], object]) -> None:
        """Open the picture. `on_success` gets why that failed, or nothing."""

        def opened(taken: tuple[Attachment, list[str]]) -> None:
            picture, notices = taken
            self.shortfall = " ".join(notices)
            conversation = self.conversation
            conversation.attach(picture)
            self.picture = conversation.chat.draft.attachments[-1]  # a sound is now as the model takes it
            self._tell("")
            if self._waiting:
                self._waiting()
            elif (
                conversation.model
                and conversation.model.sees_pictures
                and picture.is_picture
                and not self.objection()
            ):
                question = conversation.question(conversation.model, for_draft=True)
                self._read_ahead = self._services.engine.read_ahead(question, lambda event: None)
            self.changed.emit()

        def refused(error: Exception) -> None:
            self.problem = sentence_of(error)
            self._tell(self.problem)
            self.changed.emit()

        self._reply = on_success
        self._services.tasks.run("intake", partial(self._take, arrival), opened, on_error=refused, owner=self)

    def objection(self) -> str:
        model = self.conversation.model
        if model is None:
            return (
                "Fovea needs a model to answer, and its window offers some. Copying works without one."
                if self._services.models.scanned
                else ""
            )
        objection = check_draft(self.conversation.chat, model, None)
        return (objection.text if objection and objection.blocks else model.chat_warning) or ""

    def ask(
        self, text: str, on_success: Callable[[Message], object] | None = None, *, is_action: bool = False
    ) -> None:
        """Ask about the picture. An action starts afresh from the picture, and does not sample."""
        conversation = self.conversation
        chat = self.conversation.chat
        if self.picture is None:
            self._waiting = partial(self.ask, text, on_success, is_action=is_action)
            return
        if self.objection():
            return
        self._stop_reading()
        self._on_success = None
        self.copied = None
        conversation.stop()
        if is_action and chat.messages:
            chat.draft = Draft(attachments=(self.picture,), editing=chat.thread()[0].id)
        if not chat.title and is_action:
            chat.title = title_from("", (self.picture,))
        self._on_success = on_success
        self.outcome = ""
        self.shortfall = ""
        conversation.change_draft(text=text)
        conversation.change_settings(sampling=SamplingChoice(temperature=0 if is_action else None))
        conversation.send()
        conversation.change_settings(sampling=SamplingChoice())

    def copy_text(self) -> None:
        self._read("text")

    def copy_table(self) -> None:
        self._read("table")

    def stop(self) -> None:
        self._stop_reading()
        self.conversation.stop()
        self.changed.emit()

    def keep(self, on_success: Callable[[Conversation], object]) -> None:
        """Make a usual chat of it. An answer that is being written goes on."""

        def kept(_: None) -> None:
            conversation.make_lasting()
            on_success(conversation)
            if conversation.answer:  # the engine may still have to read the temporary file
                conversation.thread_changed.connect(self._end_when_answered)
            else:
                self._end()

        conversation = self.conversation
        usual = self._services.chats.attachments

        def failed(error: Exception) -> None:
            self._is_kept = False
            self.outcome = ""
            self.problem = sentence_of(error)
            self.changed.emit()

        if self.picture and not self._is_kept:
            self._is_kept = True
            self._services.tasks.run(
                "intake",
                partial(usual.copy_from, self.store, self.picture),
                kept,
                on_error=failed,
                owner=self,
            )

    def dismiss(self) -> None:
        """Discard the session as its panel closes, unless it is being continued as a chat."""
        if not self._is_kept:
            self.discard()

    def discard(self) -> None:
        self._on_success = None
        self._waiting = None
        self._tell("")
        if self.conversation.parent() is self:
            self.conversation.stop()
        self._end()

    def _tell(self, problem: str) -> None:
        reply = self._reply
        self._reply = lambda problem: None
        reply(problem)

    def _end_when_answered(self) -> None:
        if not self.conversation.answer:
            self._end()

    def _end(self) -> None:
        self._stop_reading()
        engine = self._services.engine
        engine.client.cancel(self._read_ahead)
        if self.conversation.parent() is self:
            engine.forget(self.conversation.chat.id, with_pictures=False, is_private=True)
        remove = partial(shutil.rmtree, self._folder, ignore_errors=True)
        self._services.tasks.run("database", remove)  # the one lane whose work is done even at Quit
        self._services.tasks.run("intake", remove)  # again, after a copy that may be under way
        self.deleteLater()

    def _take(self, arrival: Arrival) -> tuple[Attachment, list[str]]:
        """Return the kept file, and the notices of what was left out of it."""
        source = arrival.copy()
        try:
            document = source.open()
            picture = self.store.attach(document)
            if document.format == "pdf" and picture.is_picture:
                self._original = self.store.open(self.store.add_document(document))
            return picture, source.notices
        finally:
            source.close()

    def _pass_on(self) -> None:
        self.changed.emit()

    def _thread_changed(self) -> None:
        if self._on_success and not self.conversation.answer and (answer := self.answer):
            on_success = self._on_success
            self._on_success = None
            if answer.text.strip() and answer.ending == "stop":
                on_success(answer)
            else:
                self.shortfall = "Nothing was copied."
        self.changed.emit()

    def _stop_reading(self) -> None:
        if self.reading:
            self.reading.stop()
            self.reading = None

    def _read(self, noun: str) -> None:
        """Copy the text or the tables. A model is asked only if OCR fails."""
        picture = self.picture
        if picture is None:
            self._waiting = partial(self._read, noun)
            return

        def read() -> copying.Copied:
            document = self._original or self.store.open(picture)
            document.is_cancelled = lambda: self.reading is not job
            return (copying.tables_of if noun == "table" else copying.text_of)(document, job)

        def copy(found: copying.Copied) -> None:
            if self.reading is job:
                self.reading = None
                self.copied = list(found.shown)
                self.shortfall = (
                    found.warning if found.text else f"No {noun} was found, so nothing was copied."
                )
                if found.text:
                    self._put_on_clipboard(noun, found.text, found.html)
                self.changed.emit()

        def failed(error: Exception) -> None:
            if self.reading is not job:
                return
            self.reading = None
            model = self.conversation.model
            can_ask = model and model.sees_pictures and picture.is_picture and not self.objection()
            if can_ask and isinstance(error, FoveaError) and error.code == "ocr_failed":
                prompt = quick_ask.TABLE_PROMPT if noun == "table" else TEXT_PROMPT
                self.ask(prompt, partial(self._copy, noun), is_action=True)
            else:
                self.shortfall = f"{sentence_of(error)} Nothing was copied."
            self.changed.emit()

        self._on_success = None
        self.stop()
        self.reading = job = Job()
        self.copied = []
        self.outcome = ""
        self.shortfall = ""
        self._services.tasks.run("quick", read, copy, on_error=failed, owner=self)
        self.changed.emit()

    def _put_on_clipboard(self, noun: str, text: str, html: str) -> None:
        self.outcome = f"Copied the {noun}."
        set_clipboard(text, html)

    def _copy(self, noun: str, answer: Message) -> None:
        def copy(found: tuple[str, str] | None) -> None:
            if answer is not self.answer:  # something else was asked meanwhile
                return
            if not found:
                self.shortfall = "The model found no table, so nothing was copied."
            else:
                self.shortfall = "OCR failed, so the model read this. Compare it with the original."
                self._put_on_clipboard(noun, *found)
            self.changed.emit()

        def find() -> tuple[str, str] | None:
            return (
                quick_ask.table_in(answer.text) if noun == "table" else (quick_ask.text_in(answer.text), "")
            )

        self._services.tasks.run("markdown", find, copy, owner=self)
