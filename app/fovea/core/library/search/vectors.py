"""The one vector search: a space's vectors in memory, and the rows that are nearest to a query."""

import json
import sqlite3
from collections.abc import Sequence

import numpy as np

from fovea.core.ipc.protocol import ModelSpec
from fovea.core.library.store import spaces
from fovea.core.library.store.database import Library

_ROWS_AT_ONCE = 2048
_GROWTH = 1.25
_MIN_SIMILARITY = 0.2  # of two texts
_SAMPLE = 1000
# Of all spaces, ever. SQLite counts a whole table without reading its rows, which it cannot do for one space.
_COUNT_DELETED = (
    "SELECT max(seq) - (SELECT count(*) FROM vectors) FROM sqlite_sequence WHERE name = 'vectors'"
)


class VectorTable:
    """A copy in memory of a space's vectors, or of some owners'. After a change, only what has changed is read.

    A deleted row keeps its place, marked in `is_live`, until half of all rows are deleted ones.
    """

    def __init__(
        self, library: Library, model: ModelSpec, kind: spaces.Kind, owners: list[int] | None = None
    ) -> None:
        self._library = library
        self._space = spaces.model_key(model), kind
        self._source = "FROM vectors WHERE space = ?"
        if owners is not None:  # the plus sign makes SQLite go by the owners, and not through the whole space
            self._source += f" AND owner IN (SELECT value FROM json_each('{json.dumps(owners)}'))"
        self._id = "id" if owners is None else "+id"
        self._version: tuple[int, ...] = ()
        self._deleted: int | None = None
        self._clear()

    @property
    def vectors(self) -> np.ndarray:
        return self._rows[: len(self.ids)]

    def refresh(self) -> "VectorTable":
        with self._library.reading() as db:
            version = self._library.version()
            if version == self._version:
                return self
            if version[:1] != self._version[:1]:
                self._clear()
            space = spaces.find(db, *self._space)
            last = int(self.ids[-1]) if len(self.ids) else 0
            newer = f"{self._source} AND {self._id} > ?"
            [(new,)] = db.execute(f"SELECT count(*) {newer}", (space, last))
            [(deleted,)] = db.execute(_COUNT_DELETED)
            if last and deleted != self._deleted:
                [(total,)] = db.execute(f"SELECT count(*) {self._source}", (space,))
                if total - new != self.is_live.sum():
                    self._keep(integers_in(db, f"SELECT id {self._source}", (space,)))
            self._append(
                db.execute(f"SELECT id, owner, vector {newer} ORDER BY {self._id}", (space, last)), new
            )
        self._version = version
        self._deleted = deleted
        return self

    def _clear(self) -> None:
        self.ids = np.zeros(0, np.int64)  # they only rise, and none is used twice
        self.owners = np.zeros(0, np.int64)
        self.is_live = np.zeros(0, bool)
        self._rows = np.zeros((0, 0), np.float32)  # with room to grow

    def _keep(self, ids: np.ndarray) -> None:
        self.is_live = np.isin(self.ids, ids)
        if 2 * self.is_live.sum() < len(self.is_live):
            self._rows = self.vectors[self.is_live]
            self.ids = self.ids[self.is_live]
            self.owners = self.owners[self.is_live]
            self.is_live = np.ones(len(self.ids), bool)

    def _append(self, found: sqlite3.Cursor, count: int) -> None:
        end = len(self.ids)
        ids = [self.ids]
        owners = [self.owners]
        while rows := found.fetchmany(_ROWS_AT_ONCE):
            block = np.frombuffer(b"".join(row[2] for row in rows), np.float16).reshape(len(rows), -1)
            if len(ids) == 1 and end + count > len(self._rows):
                larger = np.empty((int((end + count) * _GROWTH), block.shape[1]), np.float32)
                if end:
                    larger[:end] = self.vectors
                self._rows = larger
            self._rows[end : end + len(rows)] = block
            end += len(rows)
            ids.append(np.array([row[0] for row in rows], np.int64))
            owners.append(np.array([row[1] for row in rows], np.int64))
        self.ids = np.concatenate(ids)
        self.owners = np.concatenate(owners)
        self.is_live = np.concatenate([self.is_live, np.ones(end - len(self.is_live), bool)])


def integers_in(db: sqlite3.Connection, query: str, values: Sequence[object] = ()) -> np.ndarray:
    """Return a query's one column. As a single text, it comes many times as fast as a row at a time."""
    [(listed,)] = db.execute(
        f"WITH found (number) AS ({query}) SELECT group_concat(number) FROM found", values
    )
    return np.fromstring(listed or "", np.int64, sep=",")


def nearest(scores: np.ndarray, among: np.ndarray, most: int) -> np.ndarray:
    """Return the rows with the highest scores, best first. `among` says for each row whether it may be one."""
    rows = np.flatnonzero(among)
    if len(rows) > most:
        rows = rows[np.argpartition(scores[rows], -most)[-most:]]
    return rows[np.argsort(-scores[rows], kind="stable")]


def least_related(scores: np.ndarray, among: np.ndarray, best: int) -> float:
    """Return the score from which a text stands out. How alike unrelated texts are depends on the model."""
    step = int(np.count_nonzero(among)) // _SAMPLE + 1
    sample = scores[::step][among[::step]]
    usual = np.median(sample) if len(sample) else scores[best]
    return max(float(usual + scores[best]) / 2, _MIN_SIMILARITY)
