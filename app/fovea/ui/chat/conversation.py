"""An open chat's answers: sending, finding pages, writing, comparing and citing."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal

from fovea.core.base import log
from fovea.core.base.deferred import deferred
from fovea.core.chats import answering, comparing, exact_questions, prompt_choices
from fovea.core.chats.chat import Chat, Ending, Message
from fovea.core.chats.documents import everything
from fovea.core.chats.documents.prompt import RetrievedContext, needs_reading
from fovea.core.ipc.protocol import (
    Answered,
    Ask,
    Event,
    Failed,
    Prepared,
    Progress,
    Reasoning,
    Text,
)
from fovea.core.jobs.job import Job
from fovea.core.library.attachments import Attachment, AttachmentStore
from fovea.core.library.documents.index import DocumentIndex
from fovea.core.library.store.database import Library
from fovea.core.models.local import LocalModel
from fovea.ui.chat.chat_state import ChatState
from fovea.ui.chat.services import ChatServices

if TYPE_CHECKING:
    from fovea.core.chats.documents.citing import Cited
    from fovea.core.chats.documents.sources import Sources
    from fovea.core.tasks.tally import reading
    from fovea.core.tasks.tally.totals import Tally
else:
    [reading] = deferred("fovea.core.tasks.tally.reading")


class Placeholder:
    """A file's place in a draft while it is being opened. A message waits for it, unless it is removed."""

    def __init__(self, conversation: "Conversation", name: str) -> None:
        self.conversation = conversation
        self.name = name
        conversation.arriving.append(self)

    @property
    def is_held(self) -> bool:
        return self in self.conversation.arriving

    def remove(self) -> None:
        if self.is_held:
            self.hand_over()
            self.conversation.draft_changed.emit()

    def hand_over(self) -> None:
        """Leave the draft with no signal, which would send a waiting message before the files take this place."""
        if self.is_held:
            self.conversation.arriving.remove(self)


class Conversation(ChatState):
    thread_changed = Signal()
    answer_changed = Signal(object)  # the Message

    def __init__(
        self,
        chat: Chat,
        services: ChatServices,
        parent: QObject,
        private_store: AttachmentStore | None = None,
    ) -> None:
        """Open a chat. With a `private_store`, its pictures are kept there and the chat is saved nowhere."""
        super().__init__(chat, services, parent, private_store)
        self._private_index = DocumentIndex(Library(None), private_store) if private_store else None
        self.waiting: Message | None = None  # the second model's, which is written next
        self.failures: dict[str, Failed] = {}  # by the answers' ids
        self.progress: Progress | None = None  # of that answer, before its first word
        self.arriving: list[Placeholder] = []  # the files that are still being opened
        self.activity = ""  # what is being done to find the answer's pages
        self._preparation: Job | None = None
        self._sources: Sources | None = None  # of the latest answer
        self._citing: dict[str, Job] = {}  # by the answers' ids
        self._rows_read: reading.SavedAnswers = {}  # so that a stopped reading of every page can go on
        self._prepared: tuple[str, Ask] | None = None  # the latest answer about documents, and its request
        self._job = 0

    @property
    def is_in_use(self) -> bool:
        """Whether it must stay open although another chat is shown."""
        return bool(self.answer or self.arriving or self._dialogs or self._citing)

    def rival_of(self, answer: Message) -> Message | None:
        return comparing.rival_of(self.chat, answer) if answer.rival and self.rival_model else None

    def is_rival(self, answer: Message) -> bool:
        return bool(self.rival_model and comparing.first_beside(self.chat, answer))

    def is_latest(self, answer: Message) -> bool:
        last = self.chat.messages.get(self.chat.leaf or "")
        return last is not None and answer.id in (last.id, last.rival)

    def model_for(self, answer: Message) -> LocalModel | None:
        return self.rival_model if self.is_rival(answer) else self.model

    def compare_with(self, model: LocalModel) -> None:
        """Have a second model answer the latest question, and each one after it."""
        if self.answer and self.is_rival(self.answer):
            self.stop()
        if not self.rival_model:
            self.save_now(*comparing.unpair(self.chat))
        self.change_settings(rival_model=model.id)
        last = self.chat.messages.get(self.chat.leaf or "")
        if last and last.role == "assistant" and last.parent:
            self.waiting = self._add_rival(last, model)
            if not self.answer:
                self._write_waiting()
        self.thread_changed.emit()

    def continue_with(self, answer: Message | None = None) -> None:
        """Stop comparing, and go on from this answer with its model. The other stays as a version."""
        if self.answer and self.is_rival(self.answer):
            self.stop()
        model = self._services.models.by_id(answer.model_id) if answer else None
        self.waiting = None
        self.change_settings(rival_model=None)
        self.save_now(*comparing.unpair(self.chat))
        if model:
            self.use_model(model)
        if answer:
            self.show_version(answer)
        self.thread_changed.emit()

    def _branch(self, answer: Message | None) -> Chat:
        """Return the chat as it leads to this answer, which is off the thread if it is the second model's."""
        return replace(self.chat, leaf=answer.id) if answer else self.chat

    def _attached(self, answer: Message, model: LocalModel) -> dict[int, list[Attachment]]:
        """Return each turn's files. An earlier sound that this model cannot hear is transcribed, if it can be."""
        attached = self._branch(answer).attachments()
        if not self._services.models.for_search.speech:
            return attached
        return {
            at: [self._for_model(file, model) if file.samples else file for file in files]
            for at, files in attached.items()
        }

    def send(self) -> None:
        chat = self.chat
        draft = self.chat.draft
        if draft.is_empty or self.answer or not self.model:
            return
        if not chat.title:
            saved = self._services.preferences.values.quick_prompts
            prompts = prompt_choices.prompts_for(prompt_choices.subjects_in(chat), saved)
            chat.title = answering.title_for(draft, prompts)
            self._unsaved.add("title")
        text = draft.text.strip("\n")
        question = chat.add(
            Message(
                "user",
                text,
                draft.attachments,
                chat.draft_parent,
                is_exact=draft.is_exact,
                collection=draft.collection,
            )
        )
        self.cancel_edit()
        answer = chat.add(Message("assistant", parent=question.id))
        if rival_model := self.rival_model:
            self.waiting = self._add_rival(answer, rival_model)
        self._write(answer, also_save=[question])

    def retry(self, answer: Message) -> None:
        """Write an answer again. An answer with text stays as an earlier version."""
        if not self.answer and self.model:
            again = Message("assistant", parent=answer.parent, reads_all=answer.reads_all)
            self._write_version(answer, again if answer.has_begun else answer)

    def retry_with(self, answer: Message, model: LocalModel) -> None:
        """Have another model write an answer again, and go on with that model."""
        if self.answer:
            return
        if self.is_rival(answer):
            self.change_settings(rival_model=model.id)
        else:
            self.use_model(model)
        self.retry(answer)

    def read_all(self, answer: Message) -> None:
        """Answer its question again from every page, as a new version."""
        if not self.answer and self.model:
            self._write_version(answer, Message("assistant", parent=answer.parent, reads_all=True))

    def retry_last(self) -> None:
        if self.chat.leaf in self.chat.messages:
            self.retry(self.chat.messages[self.chat.leaf])

    def go_on(self, answer: Message) -> None:
        if not self.answer and self.model:
            self._write_version(answer, answer)

    def stop(self) -> None:
        """End the answer on screen at once. The engine follows at its next layer."""
        if self.answer:
            self._services.engine.client.cancel(self._job)
            if self._preparation:
                self._preparation.stop()
            self._finish("stopped")

    def show_version(self, message: Message) -> None:
        if not self.answer:
            self.chat.show_version(message)
            self._changed("leaf")
            self.thread_changed.emit()

    def question(self, model: LocalModel, *, for_draft: bool = False) -> Ask:
        services = self._services
        settings = self.chat.settings
        return Ask(
            services.models.spec_of(model, settings.adapter if model == self.model else None),
            self._branch(self.answer).turns(
                (self._private_store or services.chats.attachments).file_of, for_draft=for_draft
            ),
            settings.detail,
            exact_questions.sampling_for(self.chat, self.answer) if self.answer else settings.sampling,
            settings.max_tokens,
            may_leave_out=True,
            think=settings.think,
            force=model.id in services.models.forced,
            context=services.preferences.values.context,
            chat=self.chat.id,
            is_private=self._private_store is not None,
            is_compared=self.rival_model is not None,
            reports_pictures=model.box_format is not None,
            drafts=self.chat.last_version_of(self.answer) if self.answer else (),
        )

    def put_boxes_on(self, answer: Message, picture: int) -> None:
        if answer.grounding:
            answer.grounding = replace(answer.grounding, chosen=picture)
            self.save_now(answer)
            self.thread_changed.emit()

    def make_lasting(self) -> None:
        """Turn a private chat into a saved one. Its pictures must be in the usual store by now."""
        self._private_store = None
        self._private_index = None
        self._unsaved.update(("title", "draft", "leaf", "updated"))
        self.save_now(*self.chat.messages.values())
        self._sources = None  # they were in the private store
        for message in self.chat.thread():
            if message.role == "assistant" and message is not self.answer:
                self._cite(message)

    def _add_rival(self, answer: Message, model: LocalModel) -> Message:
        *added, rival = comparing.add_rival(self.chat, answer)
        answering.sign(rival, model, self._services.models.usable)
        self.save_now(self.chat.messages[answer.parent or ""], answer, *added, rival)  # parents first
        return rival

    def _write_waiting(self) -> None:
        answer = self.waiting
        self.waiting = None
        if answer and self.is_rival(answer):
            self._write(answer)

    def _write_version(self, old: Message, new: Message) -> None:
        self._write(new, also_save=comparing.add_version(self.chat, old, new))

    def _write(self, answer: Message, *, also_save: list[Message] | None = None) -> None:
        model = self.model_for(answer)
        chat = self.chat
        assert model
        answering.sign(answer, model, self._services.models.usable)
        answer.ending = "writing"
        answer.error = ""
        self.answer = answer
        self.failures.pop(answer.id, None)
        if not self.is_rival(answer):
            chat.model = model.id
        chat.deleted = None
        self._unsaved.update(("leaf", "updated", "model", "deleted"))
        self.save_now(*(also_save or []), answer)
        if citing := self._citing.pop(answer.id, None):
            citing.stop()
        answer.citations = ()
        answer.unsupported = ()
        self._job = 0
        request = self.question(model)
        attached = self._attached(answer, model)
        answer_id, before = self._prepared or ("", request)
        if answer.reads_all:
            self._read_every_page(answer, request, model)
        elif not (chat.collection() or needs_reading(attached, sees_pictures=model.sees_pictures)):
            self._sources = None
            self._submit(request)
        elif answer.has_begun and answer_id == answer.id and before.model == request.model:
            self._submit(replace(request, turns=[*before.turns, request.turns[-1]]))  # with the same pages
        else:
            self._find_pages(answer, request, model)
        self.thread_changed.emit()

    def _sources_for(self, answer: Message, model: LocalModel) -> "Callable[[Job], Sources]":
        chat = self.chat
        return self._services.documents.sources_for(
            self._attached(answer, model), chat.collection(), model, self._private_index
        )

    def _find_pages(self, answer: Message, request: Ask, model: LocalModel) -> None:
        def work(job: Job) -> tuple["Sources", RetrievedContext]:
            sources = open_sources(job)
            return sources, sources.prompt(request)

        open_sources = self._sources_for(answer, model)
        has_pages = self.chat.documents() or self.chat.collection()
        self.activity = "Finding the pages…" if has_pages else "Reading the text…"
        self._sources = None
        if not answer.has_begun:
            answer.sources = ()
            answer.sources_note = ""
            answer.extent = None
        self._preparation = self._services.documents.start(
            work, lambda found: self._ask_with_pages(*found), self._found_no_pages, self._show_activity
        )

    def _read_every_page(self, answer: Message, request: Ask, model: LocalModel) -> None:
        def finish(tally: "Tally") -> None:
            tally.put_into(answer)
            saved.clear()
            self._finish("stop")

        open_sources = self._sources_for(answer, model)
        saved = self._rows_read
        self.activity = "Reading every page…"
        self._preparation = self._services.documents.start(
            lambda job: reading.read_all(request, open_sources(job), saved),
            finish,
            self._found_no_pages,
            self._show_activity,
        )

    def _cite(self, answer: Message) -> None:
        """Match a finished answer to its pages and pictures, if it had any."""

        def work(job: Job) -> "Cited":
            sources = dataclasses.replace(prepared, job=job) if prepared else open_sources(job)
            return sources.cite(text, question, given, earlier)

        def finish(cited: "Cited") -> None:
            del self._citing[answer.id]
            if any(cited):
                answer.citations, answer.unsupported = cited
                if not self.chat.deleted:
                    self.save_now(answer)
                self.answer_changed.emit(answer)

        def fail(error: Exception) -> None:
            del self._citing[answer.id]
            log.unexpected(error)

        model = self.model_for(answer)
        thread = self._branch(answer).thread()
        has_pictures = any(file.is_picture for each in thread for file in each.attachments)
        has_pages = answer.sources or self._sources or has_pictures
        if not (model and has_pages and answer.text and not answer.reads_all) or self._private_store:
            return
        prepared = self._sources
        open_sources = self._sources_for(answer, model)
        text = answer.text
        given = answer.sources
        question = self.chat.messages[answer.parent].text if answer.parent else ""
        earlier = [citation for message in thread for citation in message.citations]
        self._citing[answer.id] = self._services.documents.start(work, finish, fail, owner=self)

    def _submit(self, request: Ask) -> None:
        self._job = self._services.engine.submit(request, self._on_event)

    def _show_activity(self, activity: str) -> None:
        self.activity = activity
        self.answer_changed.emit(self.answer)

    def _ask_with_pages(self, sources: "Sources", context: RetrievedContext) -> None:
        answer = self.answer
        request = context.request
        assert answer
        self._sources = sources
        answer.sources = context.sources
        answer.sources_note = " ".join(context.notes)
        answer.extent = context.extent
        self._prepared = None if answer.has_begun else (answer.id, request)
        self._submit(request)
        self._show_activity("")

    def _found_no_pages(self, error: Exception) -> None:
        self._on_event(answering.end_for(error))

    def _on_event(self, event: Event) -> None:
        answer = self.answer
        if answer is None or event.job != self._job:
            return
        model = self.model_for(answer) if isinstance(event, Prepared) else None
        if isinstance(event, Answered) and answer.extent:
            answer.extent = everything.with_estimate(answer.extent, event)
        if ending := answering.record(answer, event, model.box_format if model else None):
            if isinstance(event, Failed):
                self.failures[answer.id] = event
            self._finish(ending)
        elif isinstance(event, Progress):
            self.progress = event
            self.answer_changed.emit(answer)
        elif isinstance(event, Text | Reasoning):
            self._changed()
            self.answer_changed.emit(answer)

    def _finish(self, ending: Ending) -> None:
        answer = self.answer
        self.answer = None
        assert answer
        answer.ending = ending
        self.progress = None
        self.activity = ""
        self._preparation = None
        self.save_now(answer)
        self._cite(answer)
        if ending == "stopped":
            self.waiting = None
        self._write_waiting()
        self.thread_changed.emit()
