"""Which chat is shown. Others stay open only while something is still happening in them."""

import time
from collections.abc import Callable, Collection
from functools import partial

from PySide6.QtCore import QObject, Signal

from fovea.core.chats.chat import Chat, ChatSettings, Project
from fovea.core.models.local import LocalModel
from fovea.ui.chat.conversation import Conversation
from fovea.ui.chat.services import ChatServices

_PASSED_ON = ("thread_changed", "answer_changed", "draft_changed", "settings_changed", "edit_began")


class OpenChats(QObject):
    """The open conversations. The shown one's signals are passed on, so that one page serves every chat."""

    switched = Signal()
    thread_changed = Signal()
    answer_changed = Signal(object)
    draft_changed = Signal()
    settings_changed = Signal()
    edit_began = Signal()

    def __init__(self, services: ChatServices, parent: QObject) -> None:
        super().__init__(parent)
        self._services = services
        self._open: dict[str, Conversation] = {}
        self._wanted: str | None = None
        self.current = self._opened(self._new_chat())
        services.chats.projects_changed.connect(self._follow_projects)

    def start_new(self) -> None:
        self.start_in(None)

    def start_in(self, project: Project | None) -> None:
        if self.current.is_blank and not self.current.arriving and not (project or self.current.chat.project):
            self._wanted = None
            self.switched.emit()
        else:
            chat = self._new_chat(self.current.model)
            chat.set_project(project)
            self._show(self._opened(chat))

    def move(self, chat_ids: Collection[str], project: Project | None) -> None:
        for chat_id in self._open.keys() & set(chat_ids):
            self._open[chat_id].set_project(project)
        self._services.chats.move(chat_ids, project)

    def show(self, chat_id: str, on_success: Callable[[], object] = lambda: None) -> None:
        def loaded(chat: Chat | None) -> None:
            if self._wanted == chat_id and chat:
                self._show(self._open.get(chat_id) or self._opened(chat))
            elif chat is None:
                self._services.chats.relist()
            on_success()

        self._wanted = chat_id
        if chat_id in self._open:
            loaded(self._open[chat_id].chat)
        else:
            self._services.chats.load(chat_id, loaded)

    def adopt(self, conversation: Conversation) -> None:
        conversation.setParent(self)
        self._show(self._watched(conversation))

    def rename(self, chat_id: str, title: str) -> None:
        if chat_id in self._open:
            self._open[chat_id].chat.title = title
        self._services.chats.rename(chat_id, title)

    def pin(self, chat_id: str, is_pinned: bool) -> None:
        preferences = self._services.preferences
        others = tuple(other for other in preferences.values.pinned_chats if other != chat_id)
        preferences.set(pinned_chats=(*others, chat_id) if is_pinned else others)

    def delete(self, *chat_ids: str) -> None:
        for chat_id in self._open.keys() & set(chat_ids):
            conversation = self._open[chat_id]
            conversation.stop()
            conversation.save_now()
            conversation.chat.deleted = time.time()
        self._services.chats.set_deleted(chat_ids, True)
        self._leave(chat_ids)

    def put_back(self, *chat_ids: str) -> None:
        for chat_id in self._open.keys() & set(chat_ids):
            self._open[chat_id].put_back()
        self._services.chats.set_deleted(chat_ids, False)

    def erase(self, *chat_ids: str) -> None:
        self._leave(chat_ids)
        self._services.chats.erase(chat_ids)
        for chat_id in chat_ids:
            self.pin(chat_id, False)
            self._services.engine.forget(chat_id)

    def save(self) -> None:
        for conversation in self._open.values():
            conversation.save_now()

    def close(self) -> None:
        for conversation in self._open.values():
            conversation.stop()
        self.save()

    def _follow_projects(self) -> None:
        for conversation in self._open.values():
            before = conversation.chat.project
            if before and (now := self._services.chats.project(before.id)) != before:
                conversation.set_project(now)

    def _leave(self, chat_ids: Collection[str]) -> None:
        for chat_id in self._open.keys() & set(chat_ids):
            self._open[chat_id].arriving.clear()  # a file that came later would bring the chat back
        if self.current.chat.id in chat_ids:
            self._show(self._opened(self._new_chat()))

    def _new_chat(self, model: LocalModel | None = None) -> Chat:
        return Chat(
            model=model.id if model else None,
            settings=ChatSettings(detail=self._services.preferences.values.detail),
        )

    def _opened(self, chat: Chat) -> Conversation:
        return self._watched(Conversation(chat, self._services, self))

    def _watched(self, conversation: Conversation) -> Conversation:
        chat = conversation.chat
        self._open[chat.id] = conversation
        for name in _PASSED_ON:
            getattr(conversation, name).connect(partial(self._pass_on, chat.id, name))
        return conversation

    def _pass_on(self, chat_id: str, name: str, *arguments: object) -> None:
        if chat_id == self.current.chat.id:
            getattr(self, name).emit(*arguments)

    def _show(self, conversation: Conversation) -> None:
        self.current = conversation
        self._wanted = None
        self.switched.emit()
        for chat_id, other in list(self._open.items()):
            if other is not conversation and not other.is_in_use:
                other.save_now()
                self._open.pop(chat_id).deleteLater()
