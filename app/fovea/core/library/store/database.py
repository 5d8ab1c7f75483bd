"""Opens the library's file: creating it, migrating it, or recovering it if it is damaged."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fovea.core.base.deferred import deferred
from fovea.core.base.errors import StorageError
from fovea.core.base.paths import draft_beside, make_private
from fovea.core.library.store.schema import AFTER_RECOVERY, COLUMN_TYPES, MIGRATIONS
from fovea.core.storage.pages import has_types, rows_in
from fovea.core.storage.refusals import cause_of, is_damage, open_read_only
from fovea.core.storage.schema import connect, version_of

if TYPE_CHECKING:
    import filelock
else:
    [filelock] = deferred("filelock")

FILE_NAME = "library.sqlite"
# At most. A search looks up thousands of rows all over the file, and SQLite's usual 2 MB would read each again.
_CACHE_KB = 64_000


class LibraryError(StorageError):
    code = "index_unusable"


class Library:
    """A connection to the library, opened at its first use. Threads may share one, and then take turns.

    With no folder the library is in memory, which is for what must not be kept.
    """

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.path = folder and folder / FILE_NAME
        self._db: sqlite3.Connection | None = None
        self._inode = 0
        self._openings = 0
        self._lock = threading.RLock()

    def __enter__(self) -> "Library":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
            self._db = None

    @property
    def exists(self) -> bool:
        return self.path is None or bool(self._inode_now())

    def reading(self) -> AbstractContextManager[sqlite3.Connection]:
        """Give one view of the file, whatever another process writes meanwhile. Raises `LibraryError`."""
        return self._transaction("BEGIN")

    def writing(self) -> AbstractContextManager[sqlite3.Connection]:
        """Give a transaction, which is stored whole or not at all. Raises `LibraryError`."""
        return self._transaction("BEGIN IMMEDIATE")

    def version(self) -> tuple[int, ...]:
        """Return a value that changes whenever the file may have. Its first item does if the file was replaced."""
        with self.reading() as db:
            [(by_others,)] = db.execute("PRAGMA data_version")
            return self._inode_now(), self._openings, by_others, db.total_changes

    def flush(self) -> None:
        """Put all that was written on the drive itself, so that not even a power cut loses it."""
        with self._lock, self._errors():
            self._opened().executescript(
                f"PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA user_version = {len(MIGRATIONS)};"
                "PRAGMA synchronous = NORMAL; PRAGMA fullfsync = OFF"
            )

    def scrub(self) -> None:
        """Remove erased words from the full-text indexes and the log, which keep them until they are rewritten."""
        with self._lock, self._errors():
            with self.writing() as db:
                for (name,) in db.execute("DELETE FROM unscrubbed RETURNING name").fetchall():
                    db.execute(f"INSERT INTO {name} ({name}) VALUES ('optimize')")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._db and self._db.in_transaction:
                yield self._db
                return
            with self._errors():
                db = self._opened(may_be_read_only=begin == "BEGIN")
                with db:
                    db.execute(begin)
                    yield db

    def _opened(self, *, may_be_read_only: bool = False) -> sqlite3.Connection:
        if self.path is None:
            self._db = self._db or connect(":memory:", MIGRATIONS)
            return self._db
        # Another inode means that another process has recovered the file.
        if self._db and self._inode and self._inode == self._inode_now():
            return self._db
        self.close()
        self._openings += 1
        try:
            make_private(self.path.parent)
            with self._file_lock():
                if not self._inode_now():
                    self.path.touch(0o600)  # SQLite gives its log the same mode
                self._db = connect(self.path, MIGRATIONS)
                self._db.execute(f"PRAGMA cache_size = -{_CACHE_KB}")
                self._inode = self._inode_now()
        except (sqlite3.OperationalError, OSError):
            if not (may_be_read_only and self.exists):
                raise
            self._db = open_read_only(self.path)  # the disk is full, and what is there can still be searched
            self._inode = 0
            if version_of(self._db) < len(MIGRATIONS):
                raise
        if version_of(self._db) > len(MIGRATIONS):
            self.close()
            raise LibraryError(
                "The library was saved by a newer Fovea, and is left untouched. Update to use it."
            )
        return self._db

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if (cause := cause_of(error)) is None:
                raise
            damaged = self._inode if self._db else self._inode_now()
            if self.path:
                self.close()
            if is_damage(error):
                with suppress(sqlite3.Error, OSError):  # with no room for it, the next use tries again
                    self._recover(damaged)
                    message = (
                        "The library’s file was damaged, and has been repaired. Index the folders again."
                    )
                    raise LibraryError(message, code="index_damaged") from error
            raise LibraryError(f"The library in {self.folder} cannot be used: {cause}.") from error

    def _recover(self, inode: int) -> None:
        """Replace the file by a new one with every row that is still whole."""
        assert self.path
        with self._file_lock(), draft_beside(self.path) as draft:
            if self._inode_now() != inode:  # another connection was first
                return
            draft.touch(0o600)
            with closing(connect(draft, MIGRATIONS)) as db:
                db.execute("PRAGMA journal_mode = MEMORY")
                with db:
                    for rowid, values in rows_in(self.path):
                        for table, types in COLUMN_TYPES.items():
                            if has_types(values, types):
                                marks = ", ".join("?" * len(values))
                                db.execute(
                                    f"INSERT OR IGNORE INTO {table} VALUES ({marks})", (rowid, *values[1:])
                                )
                db.executescript(AFTER_RECOVERY)
            for ending in ("-wal", "-shm"):
                Path(f"{self.path}{ending}").unlink(missing_ok=True)
            draft.replace(self.path)

    def _file_lock(self) -> "filelock.BaseFileLock":
        assert self.folder
        return filelock.FileLock(self.folder / ".library.lock", mode=0o600)

    def _inode_now(self) -> int:
        with suppress(OSError):
            return self.path.stat().st_ino if self.path else 0
        return 0
