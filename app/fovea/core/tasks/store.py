"""Folder jobs and their results, in the user's database."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import msgspec

from fovea.core.base.deferred import deferred
from fovea.core.base.wording import valid_text
from fovea.core.library.walking import FileEntry, in_order
from fovea.core.storage import fulltext
from fovea.core.storage.column import Renames
from fovea.core.tasks.extract.cells import NO_CELLS, Cell, Cells, summary_of
from fovea.core.tasks.job_config import JobConfig, Result

if TYPE_CHECKING:
    from fovea.core.tasks.extract import changing, date_order
else:
    changing, date_order = deferred(
        "fovea.core.tasks.extract.changing", "fovea.core.tasks.extract.date_order"
    )

# With subfolders switched off, their results are kept, and are no part of the job.
_IN_SCOPE = "(instr(name, x'2f') = 0 OR (SELECT subfolders FROM folder_jobs WHERE number = job))"
_IS_WAITING = """(c.state = 'waiting' OR (c.state != 'failed' AND instr(c.cells, '"is_waiting":true')))"""
_decode_cells = msgspec.json.Decoder(dict[str, Cell]).decode
_OUTDATED = "The picture has changed since this was edited."

# "running" is for a job that the window is to go on with, even after a restart.
JobState = Literal["trial", "running", "paused", "idle"]


class FolderJob(NamedTuple):
    number: int
    path: Path
    config: JobConfig
    subfolders: bool
    state: JobState
    total: int
    waiting: int
    failed: int

    @property
    def subject(self) -> Path:
        """Return the job's folder, or the one file that it is for."""
        return self.path / os.fsdecode(self.config.file)

    @property
    def title(self) -> str:
        name = valid_text(self.subject.name)
        return f"{len(self.config.files):,} selected in {name or '/'}" if self.config.files else name


class Item(NamedTuple):
    number: int
    name: str
    state: Literal["waiting", "done", "edited", "imported", "failed"]  # "imported" is from a text file
    text: str
    note: str  # for one that failed, the reason
    missing: bool
    page: int = 0  # 0 is the whole file
    pages: int = 1
    cells: Cells = NO_CELLS
    removed_cells: Cells = NO_CELLS  # of fields that the job no longer has

    @property
    def is_waiting(self) -> bool:
        """Whether the model is still to be asked, about all of it or about some fields."""
        has_waiting_cells = self.has_answer and any(cell.is_waiting for cell in self.cells.values())
        return self.state == "waiting" or has_waiting_cells

    @property
    def has_answer(self) -> bool:
        return self.state not in ("waiting", "failed")

    @property
    def title(self) -> str:
        name = " ".join(valid_text(self.name).split())
        return f"{name}, p. {self.page}" if self.pages > 1 else name

    @property
    def needs_checking(self) -> bool:
        return any(cell.doubt for cell in self.cells.values())

    def with_text(self, text: str) -> "Item":
        return self._replace(state="edited", text=text, note="")

    def with_cell(self, name: str, cell: Cell) -> "Item":
        """Return the item with the user's correction. What was printed is kept, as evidence for other rows."""
        printed = self.cells[name].printed if name in self.cells else ""
        cells = {**self.cells, name: msgspec.structs.replace(cell, printed=printed)}
        return self.with_cells(cells)._replace(state="edited", note="")

    def with_cells(self, cells: Cells) -> "Item":
        return self._replace(text=summary_of(cells), cells=cells)


class FolderStore:
    def __init__(self, db: sqlite3.Connection, damage: dict[str, str] | None = None) -> None:
        self.db = db
        self.damage = {} if damage is None else damage  # a sentence for each job that was found damaged

    def jobs(self) -> list[FolderJob]:
        """The latest first."""
        rows = self.db.execute(f"""
            SELECT j.number, CAST(path AS BLOB), CAST(recipe AS TEXT), subfolders, j.state,
                count(c.number), total({_IS_WAITING}), total(c.state = 'failed')
            FROM folder_jobs j LEFT JOIN captions c ON job = j.number AND NOT missing AND {_IN_SCOPE}
            GROUP BY 1 ORDER BY updated DESC
        """)
        jobs = []
        for number, path, stored_config, subfolders, state, *counts in rows:
            folder = Path(os.fsdecode(path))
            try:
                config = msgspec.json.decode(stored_config, type=JobConfig)
            except msgspec.DecodeError:
                config = JobConfig("", "")
                state = "idle"
                name = valid_text(folder.name)
                self.damage[f"job {number}"] = (
                    f"The prompt of the job on “{name}” is damaged. Its results are whole."
                )
            if state not in get_args(JobState):
                state = "idle"
            jobs.append(FolderJob(number, folder, config, bool(subfolders), state, *map(int, counts)))
        return jobs

    def job(self, number: int) -> FolderJob | None:
        return next((job for job in self.jobs() if job.number == number), None)

    def job_for(self, folder: Path, config: JobConfig, subfolders: bool) -> FolderJob:
        """The same folder and recipe are the same job. Earlier trials on that folder go, unless they were edited."""
        key = os.fsencode(folder), config.key
        with self.db:
            [(number,)] = self.db.execute(
                "INSERT INTO folder_jobs VALUES (NULL, ?, ?, ?, 'trial', ?) ON CONFLICT (path, recipe) "
                "DO UPDATE SET subfolders = excluded.subfolders, updated = excluded.updated RETURNING number",
                (*key, subfolders, time.time()),
            ).fetchall()
        job = self.job(number)
        assert job
        for other in self.jobs():
            is_tried = other.subject == job.subject and other.state == "trial" and other.number != number
            if is_tried and all(item.state != "edited" for item in self._items("job = ?", other.number)):
                self.delete(other.number)
        return job

    def change_fields(self, job: FolderJob, config: JobConfig, renames: Renames) -> None:
        """Give the job this recipe, which has other fields, and keep its values and corrections.

        Nothing changes if the folder has a job with that recipe and results of its own.
        """
        for other in self.jobs():
            if (other.path, other.config) == (job.path, config) and other.number != job.number:
                if any(item.has_answer for item in self._items("job = ?", other.number)):
                    return
                self.delete(other.number)
        with self._locked():
            self.db.execute("UPDATE folder_jobs SET recipe = ? WHERE number = ?", (config.key, job.number))
            for item in self._items("job = ?", job.number):
                if item.cells:
                    cells = changing.carried_over(
                        {**item.cells, **item.removed_cells},
                        job.config.columns,
                        config.columns,
                        renames,
                        is_edited=item.state == "edited",
                    )
                    current, removed = _split(cells)
                    self._write(item.with_cells(current)._replace(removed_cells=removed))

    def job_of(self, item: int) -> int | None:
        return (self.db.execute("SELECT job FROM captions WHERE number = ?", (item,)).fetchone() or [None])[0]

    def set_state(self, job: int, state: JobState) -> None:
        with self.db:
            self.db.execute("UPDATE folder_jobs SET state = ? WHERE number = ?", (state, job))

    def delete(self, job: int) -> None:
        with self.db:
            numbers = self.db.execute("SELECT number FROM captions WHERE job = ?", (job,)).fetchall()
            fulltext.unindex(self.db, [fulltext.CAPTIONS + number for (number,) in numbers])
            self.db.execute("DELETE FROM folder_jobs WHERE number = ?", (job,))
            # The names of its text files go too, unless another job may have written them.
            self.db.execute("""
                DELETE FROM exports WHERE CAST(path AS TEXT) LIKE '%.txt' AND NOT EXISTS (
                    SELECT 1 FROM folder_jobs j WHERE substr(exports.path, 1, length(j.path)) = j.path
                )
            """)

    def items(self, job: int) -> list[Item]:
        return sorted(
            self._items(f"job = ? AND {_IN_SCOPE}", job),
            key=lambda item: (in_order(item.name), item.name, item.page),
        )

    def apply_scan(self, job: int, found: list[FileEntry], *, is_all: bool = True) -> None:
        """New, changed and failed files wait. A result outlives its file, and an edit outlives a change to it."""
        rows = [
            {**file._asdict(), "job": job, "name": os.fsencode(file.name), "outdated": _OUTDATED}
            for file in found
        ]
        with self.db:
            if not self.db.execute("SELECT 1 FROM folder_jobs WHERE number = ?", (job,)).fetchone():
                return  # a trial that was replaced while its folder was being listed
            if is_all:
                self.db.execute(f"UPDATE captions SET missing = 1 WHERE job = ? AND {_IN_SCOPE}", (job,))
            else:
                names = {(job, row["name"]) for row in rows}
                self.db.executemany("UPDATE captions SET missing = 1 WHERE job = ? AND name = ?", names)
            self.db.executemany(
                """
                INSERT INTO captions (job, name, page, pages, stamp) VALUES (:job, :name, :page, :pages, :signature)
                ON CONFLICT (job, name, page) DO UPDATE SET
                    missing = 0, stamp = :signature, pages = :pages,
                    state = iif(state = 'failed' OR (state = 'done' AND stamp != :signature), 'waiting', state),
                    note = iif(state = 'edited' AND stamp != :signature, :outdated, note)
                """,
                rows,
            )
            self.db.executemany(
                "UPDATE captions SET state = 'failed', note = :problem WHERE job = :job AND name = :name",
                (row for row in rows if row["problem"]),
            )
            for row in (row for row in rows if row["caption"]):
                self._import_caption(row)
            self.db.execute("DELETE FROM captions WHERE job = ? AND missing AND text = ''", (job,))

    def _import_caption(self, row: dict[str, object]) -> None:
        """Take a caption from a file, unless the job wrote one: its exports must not come back as the user's."""
        for (number,) in self.db.execute(
            "UPDATE captions SET state = 'imported', text = :caption, note = '' WHERE job = :job AND name = :name "
            "AND text != :caption AND (state = 'imported' OR (state = 'waiting' AND text = '')) RETURNING number",
            row,
        ).fetchall():
            self._reindex(number)

    def record(self, item: Item, result: Result) -> Item | None:
        """Store the model's result for an item.

        `item` is as it was when it was asked about: what the user typed since stands. A failure keeps the text.
        """
        new = item._replace(
            state="done", text=result.text, note=result.note, cells=result.cells, removed_cells=NO_CELLS
        )
        if result.error:
            is_users = item.state in ("edited", "imported")
            new = item._replace(state=item.state if is_users else "failed", note=valid_text(result.error))
        with self.db:
            return self._write(new, " AND state = ? AND text = ?", item.state, item.text)

    def record_fields(self, number: int, result: Result) -> Item | None:
        """Fill the cells that a row is waiting for. Its others, and whatever was typed meanwhile, stay."""
        with self._locked():
            if not (item := self.item(number)):
                return None
            if result.error:
                return self._write(item._replace(note=valid_text(result.error)))
            cells = dict(item.cells)
            for name, cell in result.cells.items():
                if name not in cells or cells[name].is_waiting:
                    cells[name] = cell
            note = item.note if item.note == _OUTDATED else result.note
            return self._write(item.with_cells(cells)._replace(note=note))

    def settle_dates(self, job: FolderJob) -> list[Item]:
        """Read each date again in the light of the job's others, and return the rows that change."""
        if not (job.config.has_named_fields and any(column.type == "date" for column in job.config.columns)):
            return []
        rows = {item.number: item.cells for item in self.items(job.number) if item.has_answer}
        settled = date_order.settle_dates(rows, job.config.columns)
        changed = []
        with self._locked():
            for number, cells in settled.items():
                item = self.item(number)
                if item and item.cells == rows[number]:  # or else it was edited meanwhile
                    changed.append(self._write(item.with_cells(cells)))
        return [item for item in changed if item]

    def edit(self, number: int, text: str) -> Item | None:
        item = self.item(number)
        with self.db:
            return item and self._write(item.with_text(text))

    def save(self, items: Iterable[Item]) -> None:
        """Store the user's changes, or what Undo brings back. A field that was extracted since stays."""
        with self._locked():
            for item in items:
                stored = self.item(item.number) if item.cells and item.has_answer else None
                arrived = {
                    name: cell
                    for name, cell in (stored.cells if stored else NO_CELLS).items()
                    if cell.is_extracted and item.cells.get(name, Cell(is_waiting=True)).is_waiting
                }
                self._write(item.with_cells({**item.cells, **arrived}) if arrived else item)

    def item(self, number: int) -> Item | None:
        return next(iter(self._items("number = ?", number)), None)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """A transaction in which what is read cannot change before the write."""
        with self.db:
            if not self.db.in_transaction:
                self.db.execute("BEGIN IMMEDIATE")
            yield

    def _write(self, item: Item, condition: str = "", *values: str) -> Item | None:
        cells = msgspec.json.encode({**item.removed_cells, **item.cells}).decode() if item.cells else ""
        self.db.execute(
            f"UPDATE captions SET state = ?, text = ?, note = ?, cells = ? WHERE number = ?{condition}",
            (item.state, item.text, item.note, cells, item.number, *values),
        )
        return self._reindex(item.number)

    def _reindex(self, number: int) -> Item | None:
        if item := self.item(number):
            fulltext.index_caption(self.db, number, item.name, item.text)
        return item

    def _items(self, condition: str, value: int) -> list[Item]:
        # A result whose state is damaged counts as edited, so that no rerun replaces it.
        columns = """
            number, CAST(name AS BLOB), iif(state IN ('waiting', 'done', 'imported', 'failed'), state, 'edited'),
            CAST(text AS TEXT), CAST(note AS TEXT), missing, CAST(page AS INTEGER), CAST(pages AS INTEGER),
            CAST(cells AS TEXT)
        """
        rows = self.db.execute(f"SELECT {columns} FROM captions WHERE {condition}", (value,))
        return [
            Item._make((row[0], os.fsdecode(row[1]), *row[2:-1], *_split(_cells_in(row[-1])))) for row in rows
        ]


def _split(cells: Cells) -> tuple[Cells, Cells]:
    """Return the cells of a job's fields, and those of removed fields. They are stored together."""
    removed = {name: cell for name, cell in cells.items() if cell.removed_field}
    if not removed:
        return cells, NO_CELLS
    return {name: cell for name, cell in cells.items() if name not in removed}, removed


def _cells_in(stored: str | None) -> Cells:
    """Decode a row's cells. If they are damaged, the row's text still has their values."""
    try:
        return _decode_cells(stored) if stored else {}
    except msgspec.DecodeError:
        return {}
