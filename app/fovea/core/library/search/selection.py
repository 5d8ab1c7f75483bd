"""Turns a scope into the contents and pages that it covers."""

import os
import sqlite3
import time
from functools import cached_property

import numpy as np

from fovea.core.library.search.query import Scope
from fovea.core.library.search.vectors import integers_in
from fovea.core.library.store import contents, files
from fovea.core.library.store.database import Library
from fovea.core.library.store.schema import PAGE_BITS

_BROAD = Scope(), Scope(kind="picture")  # most files are in these, so it is quicker to list the others
_MAX_LISTED = 2000
_KIND_CONDITIONS = {
    "picture": f"+{files.IS_PICTURE}",  # the plus sign keeps SQLite from an index that would narrow little
    "document": f"{files.IS_DOCUMENT} AND NOT {files.IS_RECORDING}",
    "recording": files.IS_RECORDING,
}


class Selection:
    """A scope, as the library stood at one moment. `condition` and `values` are its test of a row in `files`."""

    def __init__(self, library: Library, scope: Scope) -> None:
        self.scope = scope
        self.condition, self.values = _condition_of(scope)
        self._library = library
        self._chosen: set[int] | None = None  # pages
        self.page_condition = "is_selected(rowid)"  # for `page_words`, within `bounds`
        with library.reading() as db:
            self.version = library.version()
            [(last,)] = db.execute("SELECT coalesce(max(id), 0) FROM contents")
            self._is_content_in = np.zeros(last + 2, bool)  # the last stands for all that are added later
            if scope.pages:
                ids = {digest: contents.find(db, digest) for digest in {digest for digest, _ in scope.pages}}
                self._chosen = {contents.page_id(ids[digest], page) for digest, page in scope.pages}
                self._is_content_in[list(ids.values())] = True
            elif scope in _BROAD:
                self._is_content_in[:-1] = True
                left_out = self._left_out(db)
                self._is_content_in[left_out] = False
                if len(left_out) <= _MAX_LISTED:  # SQLite then needs no call into Python for each match
                    self.page_condition = f"rowid >> {PAGE_BITS} NOT IN ({','.join(map(str, left_out))})"
            else:
                found = integers_in(db, f"SELECT content FROM files WHERE {self.condition}", self.values)
                self._is_content_in[found] = True

    def mask_of(self, pages: np.ndarray) -> np.ndarray:
        """Return for each page's id whether that page is in the scope."""
        if self._chosen is not None:
            return np.isin(pages, list(self._chosen))
        return self._is_content_in.take(pages >> PAGE_BITS, mode="clip")

    @cached_property
    def file_count(self) -> int:
        query = f"SELECT count(*) FROM files WHERE {self.condition}"
        if self.scope in _BROAD:  # SQLite counts a whole table without reading its rows
            others = f"- (SELECT count(*) FROM files WHERE {files.IS_DOCUMENT})" if self.scope.kind else ""
            query = f"SELECT (SELECT count(*) FROM files) {others}"
        with self._library.reading() as db:
            return db.execute(query, self.values).fetchone()[0]

    @cached_property
    def pages(self) -> set[int]:
        """The ids of the pages that have text."""
        with self._library.reading() as db:
            ids = integers_in(db, "SELECT id FROM page_words_docsize WHERE id BETWEEN ? AND ?", self.bounds)
        return set(ids[self.mask_of(ids)].tolist())

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest id that a page in the scope can have."""
        ids = np.flatnonzero(self._is_content_in)
        return (int(ids[0]) << PAGE_BITS, contents.page_range(int(ids[-1]))[1]) if len(ids) else (0, 0)

    def _left_out(self, db: sqlite3.Connection) -> np.ndarray:
        others = f"UNION SELECT content FROM files WHERE {files.IS_DOCUMENT}" if self.scope.kind else ""
        return integers_in(
            db,
            f"SELECT content FROM (SELECT content FROM holds {others}) other WHERE NOT EXISTS "
            f"(SELECT 1 FROM files INDEXED BY files_by_content WHERE content = other.content AND {self.condition})",
        )


def _condition_of(scope: Scope) -> tuple[str, list[object]]:
    conditions = ["1"]
    values = list[object]()
    if scope.kind:
        conditions.append(_KIND_CONDITIONS[scope.kind])
    if scope.folder:
        conditions.append(files.BELOW)
        values += files.bounds_of(scope.folder)
    if scope.folders:
        conditions.append(f"({' OR '.join([files.BELOW] * len(scope.folders))})")
        values += [bound for folder in scope.folders for bound in files.bounds_of(folder)]
    if scope.files:
        conditions.append(f"path IN ({', '.join('?' * len(scope.files))})")
        values += map(os.fsencode, scope.files)
    for comparison, day, later in ((">=", scope.since, 0), ("<", scope.until, 1)):
        if day:
            conditions.append(f"taken {comparison} ?")
            values.append(time.mktime((day.year, day.month, day.day + later, 0, 0, 0, 0, 0, -1)))
    return " AND ".join(conditions), values
