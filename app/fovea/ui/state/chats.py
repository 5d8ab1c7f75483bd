"""The stored chats and projects."""

import copy
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal

from fovea.core.chats import projects
from fovea.core.chats.chat import Chat, Message, Project
from fovea.core.chats.saver import Write
from fovea.core.chats.store import ChatStore, Summary, summary_of
from fovea.ui.state.storage import Storage


class Chats(QObject):
    listed = Signal()
    answered = Signal()
    projects_changed = Signal()

    def __init__(self, storage: Storage) -> None:
        super().__init__(storage)
        self._storage = storage
        self.attachments = storage.attachments
        self.summaries: list[Summary] = []
        self._places: dict[str, int] = {}  # in `summaries`, by the chats' ids
        self.projects: list[Project] = []  # by title
        storage.recovered.connect(self.relist)

    def relist(self) -> None:
        def show(summaries: list[Summary], before: list[Summary] = self.summaries) -> None:
            if self.summaries is not before and summaries != self.summaries:  # it was read before a save
                self.relist()
            elif summaries != self.summaries:
                self._set_summaries(summaries)

        def show_projects(stored: list[Project], before: list[Project] = self.projects) -> None:
            if self.projects is before:
                self._set_projects(stored)

        self._storage.read(lambda store: projects.read_all(store.db), show_projects)
        self._storage.read(ChatStore.summaries, show)

    def summaries_of(self, chat_ids: Collection[str]) -> list[Summary]:
        """Return those of these chats that are listed, in the list's order."""
        places = {self._places[chat_id] for chat_id in chat_ids if chat_id in self._places}
        return [self.summaries[place] for place in sorted(places)]

    def _set_summaries(self, summaries: list[Summary]) -> None:
        self.summaries = summaries
        self._places = {summary.id: place for place, summary in enumerate(summaries)}
        self.listed.emit()

    def project(self, project_id: str | None) -> Project | None:
        return next((project for project in self.projects if project.id == project_id), None)

    def save_project(self, project: Project) -> None:
        self._storage.write(Write(lambda store: projects.save(store.db, project), project.id))
        self._set_projects([project, *(other for other in self.projects if other.id != project.id)])

    def delete_project(self, project_id: str) -> None:
        self._set_projects([other for other in self.projects if other.id != project_id])
        self._change(lambda store: projects.delete(store.db, project_id))

    def move(self, chat_ids: Collection[str], project: Project | None) -> None:
        self._change(lambda store: projects.move(store.db, chat_ids, project.id if project else None))

    def _set_projects(self, unsorted: list[Project]) -> None:
        in_order = sorted(unsorted, key=lambda project: (project.title.casefold(), project.id))
        if in_order != self.projects:
            self.projects = in_order
            self.projects_changed.emit()

    def read_chat(self, chat_id: str) -> Chat | None:
        """Load a chat and wait for it. Only a worker thread may call this."""
        return self._storage.read_and_wait(lambda store: store.load(chat_id))

    def tidy(self) -> None:
        self._storage.clean_up(ChatStore.tidy)

    def load(self, chat_id: str, on_success: Callable[[Chat | None], object]) -> None:
        self._storage.read(lambda store: store.load(chat_id), on_success)

    def save(self, chat: Chat, *columns: str, messages: Sequence[Message] = ()) -> None:
        snapshot = copy.copy(chat)
        copies = [copy.copy(message) for message in messages]
        snapshot.messages = dict(chat.messages)
        key = (chat.id, frozenset(columns), *(message.id for message in messages))
        self._storage.write(Write(lambda store: store.save(snapshot, columns, copies), key))
        if messages and messages[-1].ending != "writing":
            self.answered.emit()
        if "updated" in columns:
            others = (summary for summary in self.summaries if summary.id != chat.id)
            self._set_summaries([summary_of(chat), *others])

    def rename(self, chat_id: str, title: str) -> None:
        self._change(lambda store: store.rename(chat_id, title))

    def set_deleted(self, chat_ids: Collection[str], deleted: bool) -> None:
        when = time.time() if deleted else None
        for chat_id in chat_ids:
            self._storage.write(Write(partial(ChatStore.mark_deleted, chat_id=chat_id, when=when)))
        self.relist()

    def erase(self, chat_ids: Collection[str]) -> None:
        for chat_id in chat_ids:
            self._storage.write(Write(partial(ChatStore.erase, chat_id=chat_id)))
        self.relist()
        self._storage.clean_up(ChatStore.scrub)

    def erase_if_blank(self, chat_id: str) -> None:
        self._change(lambda store: store.erase(chat_id, only_if_blank=True))

    def _change(self, change: Callable[[ChatStore], None]) -> None:
        self._storage.write(Write(change))
        self.relist()
