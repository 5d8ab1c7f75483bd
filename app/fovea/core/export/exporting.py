"""A job's results as CSV, JSON Lines or sidecars. Unasked, a job replaces only what it wrote itself."""

import csv
import errno
import io
import json
import re
import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path

from fovea.core.base.errors import FoveaError
from fovea.core.base.spreadsheet import not_a_formula
from fovea.core.base.user_files import writing
from fovea.core.base.wording import valid_text
from fovea.core.export.manifest import ExportManifest, results_in
from fovea.core.macos.cloud import bytes_to_download
from fovea.core.tasks.datasets import CaptionNames, existing_caption
from fovea.core.tasks.store import FolderJob, Item

_COLUMNS = ("path", "text", "note", "error")


def record_of(folder: Path, item: Item) -> dict[str, str]:
    path = {"path": str(folder / item.name)}
    if item.state == "failed":
        return path | {"error": item.note}
    return path | {"text": item.text} | ({"note": item.note} if item.note else {})


def json_line(folder: Path, item: Item) -> str:
    return line_of(record_of(folder, item))


def line_of(record: Mapping[str, object]) -> str:
    line = json.dumps(record, ensure_ascii=False)
    # Escaped are what is not Unicode, and what some readers would take for the end of the line.
    return re.sub("[\x85\u2028\u2029\ud800-\udfff]", lambda found: f"\\u{ord(found[0]):04x}", line) + "\n"


def finished(items: list[Item]) -> list[Item]:
    return [item for item in items if item.state != "waiting" and not item.missing]


class Table:
    """A .csv or .jsonl file, which can grow while the job runs."""

    def __init__(
        self,
        db: sqlite3.Connection,
        job: FolderJob,
        path: Path,
        *,
        overwrite: bool,
        for_excel: bool = False,
        separator: str = ",",
    ) -> None:
        self._manifest = ExportManifest(db, job)
        self._folder = job.path
        self._path = path
        self._overwrite = overwrite
        self._separator = separator
        self._is_csv = path.suffix.lower() == ".csv"
        if not self._is_csv and path.suffix.lower() != ".jsonl":
            raise FoveaError(f"The name of {path} must end in .csv or .jsonl.")
        self._manifest.check_writable(path, overwrite=overwrite)
        # Without the mark, Excel reads UTF-8 as another encoding; with it, scripts misread the first column's name.
        self._header = "\ufeff" * for_excel + csv_line(_COLUMNS, separator) if self._is_csv else ""
        self._digest = self._manifest.digest_of(b"")
        self._results = ""
        self._as_written: tuple[int, ...] | None = None
        self.replaced = False  # whether an earlier file went to the Trash

    def write(self, items: list[Item]) -> None:
        """Write the whole table.

        `items` are all that the run covers. Those that are still waiting can be appended.
        """
        content = (self._header + "".join(map(self._line, finished(items)))).encode()
        with writing(self._path):
            self.replaced |= self._manifest.write(self._path, content, overwrite=self._overwrite, items=items)
        self._digest = self._manifest.digest_of(content)
        self._results = results_in(items)
        self._as_written = _signature(self._path)

    def append(self, item: Item) -> None:
        """A file that was changed or moved since is left alone. The next `write` settles what becomes of it."""
        if not self._as_written or _signature(self._path) != self._as_written:
            return
        self._digest.update(line := self._line(item).encode())
        with writing(self._path):
            self._manifest.claim(self._path, self._digest, self._results)
            with self._path.open("ab") as file:
                file.write(line)
        self._as_written = _signature(self._path)

    def _line(self, item: Item) -> str:
        record = record_of(self._folder, item)
        cells = (not_a_formula(valid_text(record.get(column, ""))) for column in _COLUMNS)
        return csv_line(cells, self._separator) if self._is_csv else json_line(self._folder, item)


class Sidecars:
    """A text file beside each picture."""

    def __init__(self, db: sqlite3.Connection, job: FolderJob, items: list[Item], *, overwrite: bool) -> None:
        self._manifest = ExportManifest(db, job)
        self._folder = job.path
        self._overwrite = overwrite
        self._names = CaptionNames(item.name for item in items if not item.missing)
        self.written = 0
        self.replaced = 0
        self.left_alone: list[Path] = []

    def write(self, item: Item) -> None:
        if not item.has_answer or item.missing or not (self._folder / item.name).exists():
            return
        name = self._names.of(item.name)
        content = f"{item.text}\n".encode()
        path = self._folder / name
        try:
            is_here = path.is_file() and bytes_to_download(path) is None
            is_current = is_here and path.stat().st_size == len(content) and path.read_bytes() == content
            is_its_source = item.state == "imported" and path.is_file()
            if not (is_current or (is_its_source and existing_caption(self._folder, item.name) == item.text)):
                if self._names.is_picture(name):
                    raise FileExistsError
                self.replaced += self._manifest.write(path, content, overwrite=self._overwrite)
            outdated = (self._folder / item.name).with_suffix(".txt")
            if self._names.shares_stem(item.name) and self._manifest.may_write(outdated):
                outdated.unlink(missing_ok=True)  # from when one picture had the name to itself
            self.written += 1
        except OSError as error:
            is_read_only = isinstance(error, PermissionError) and path.exists()
            if error.errno not in (None, errno.ENAMETOOLONG, errno.EISDIR) and not is_read_only:
                raise FoveaError(f"{path} cannot be written: {error.strerror}.") from error
            self.left_alone.append(path)


def _signature(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode


def csv_line(cells: Iterable[str], separator: str = ",") -> str:
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerow(cells)
    return out.getvalue()
