"""Saves chats, drafts, captions and settings. A write that the disk refuses stays pending and is retried.

While writes to the database are pending, they are applied to a copy of it in memory, and reads go there.
So listing, opening and searching all show the unsaved work.
"""

import sqlite3
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from fovea.core.base.errors import StorageError
from fovea.core.chats.database import FILE_NAME, StaleConnection, open_in_memory, storage_errors
from fovea.core.chats.store import ChatStore
from fovea.core.library.attachments import AttachmentStore
from fovea.core.storage.schema import memory_copy
from fovea.core.storage.settings import Settings, UnreadableSettings, change_settings, load_settings

T = TypeVar("T")
Target = TypeVar("Target")


class Write(NamedTuple, Generic[Target]):
    apply: Callable[[Target], object]
    key: object = None  # a write replaces the pending one just before it if their keys are the same
    is_work: bool = True  # false for what nobody would miss, such as the window's size


class Problem(NamedTuple):
    text: str
    is_in_settings_file: bool  # a mistake there, and no fault of the disk


class SaveState(NamedTuple):
    problems: tuple[Problem, ...] = ()
    has_unsaved_work: bool = False
    database_is_writable: bool = True


class _Pending(Generic[Target]):
    def __init__(self) -> None:
        self.writes: deque[Write[Target]] = deque()
        self.problem: StorageError | None = None

    @property
    def has_work(self) -> bool:
        return any(write.is_work for write in self.writes)

    def add(self, write: Write[Target]) -> None:
        if write.key is not None and self.writes and self.writes[-1].key == write.key:
            self.writes.pop()
        self.writes.append(write)

    def flush(self, store: Callable[[Write[Target]], object]) -> None:
        """Write what is pending, in order, as far as the disk allows.

        A write that fails otherwise would fail for ever.
        """
        while self.writes:
            write = self.writes.popleft()
            try:
                store(write)
            except StorageError as error:
                self.writes.appendleft(write)
                self.problem = error
                return
        self.problem = None


class Saver:
    """Saves the user's data, and keeps what the disk refuses. It belongs to one thread."""

    def __init__(self, folder: Path, attachments: AttachmentStore) -> None:
        self._folder = folder
        self._attachments = attachments
        self._database = _Pending[ChatStore]()
        self._settings = _Pending[Settings]()
        self._disk: ChatStore | None = None
        self._copy: ChatStore | None = None  # only while the database has a problem
        self._inode = 0
        self._notices: list[str] = []

    @property
    def state(self) -> SaveState:
        errors = filter(None, (self._database.problem, self._settings.problem))
        problems = dict.fromkeys(
            Problem(str(error), isinstance(error, UnreadableSettings)) for error in errors
        )
        has_work = self._database.has_work or self._settings.has_work
        return SaveState(tuple(problems), has_work, self._database.problem is None)

    def take_notices(self) -> list[str]:
        """What was recovered or found damaged since the last call."""
        notices = self._notices
        self._notices = []
        for store in filter(None, (self._disk, self._copy)):
            notices += store.damage.values()
            store.damage.clear()
        return notices

    def read(self, query: Callable[[ChatStore], T]) -> T:
        if not self._copy:
            try:
                return self._on_disk(query)
            except StorageError as error:
                self._database.problem = error
        return query(self._copy or self._make_copy())

    def write(self, write: Write[ChatStore]) -> None:
        self._database.add(write)
        if self._copy:
            write.apply(self._copy)
        else:
            self._flush_database()

    def write_now(self, work: Callable[[ChatStore], T]) -> T:
        """Do work that cannot wait, such as making rows whose numbers are needed. It raises if it is refused."""
        self._flush_database()
        if self._database.problem:
            raise self._database.problem
        return self._on_disk(work)

    def clean_up(self, work: Callable[[ChatStore], object]) -> None:
        """Do work that the next launch does too. It may need much room, so it never holds up the user's writes."""
        if not self._database.problem:
            with suppress(StorageError):
                self._on_disk(work)

    def settings(self) -> Settings:
        settings = load_settings()
        for write in self._settings.writes:
            write.apply(settings)
        return settings

    def write_settings(self, write: Write[Settings]) -> None:
        self._settings.add(write)
        if not self._settings.problem:
            self._flush_settings()

    def retry(self) -> None:
        self._flush_database()
        self._flush_settings()

    def close(self) -> None:
        for store in filter(None, (self._disk, self._copy)):
            store.close()
        self._disk = None
        self._copy = None

    def _flush_settings(self) -> None:
        self._settings.flush(lambda write: change_settings(write.apply))

    def _flush_database(self) -> None:
        if self._database.problem and not self._database.writes:  # it could not be opened
            self._database.add(Write(lambda store: None, is_work=False))
        self._database.flush(lambda write: self._on_disk(write.apply))
        if self._database.problem and not self._copy:
            self._make_copy()
        elif self._copy and not self._database.problem:
            self._copy.close()
            self._copy = None

    def _on_disk(self, work: Callable[[ChatStore], T]) -> T:
        try:
            with storage_errors(self._folder):
                return work(self._opened())
        except StaleConnection:
            self._close_disk()
        with storage_errors(self._folder):
            return work(self._opened())

    def _opened(self) -> ChatStore:
        if self._disk and self._inode != self._inode_now():  # another copy of Fovea has recovered the file
            self._close_disk()
        if not self._disk:
            self._disk = ChatStore(self._folder, self._attachments)
            self._inode = self._inode_now()
            self._notices += filter(None, [self._disk.notice])
        return self._disk

    def _close_disk(self) -> None:
        if self._disk:
            self._disk.db.close()
        self._disk = None

    def _inode_now(self) -> int:
        with suppress(OSError):
            return (self._folder / FILE_NAME).stat().st_ino
        return 0

    def _make_copy(self) -> ChatStore:
        db = None
        with suppress(sqlite3.Error):
            db = memory_copy(self._disk.db) if self._disk else None
        self._copy = ChatStore(self._folder, self._attachments, db or open_in_memory(self._folder))
        for write in self._database.writes:
            write.apply(self._copy)
        return self._copy
