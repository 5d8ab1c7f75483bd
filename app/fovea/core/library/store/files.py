"""The files of the watched folders: where each content lies, and which files could not be read."""

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from fovea.core.base.wording import valid_text
from fovea.core.library.store import contents, pages
from fovea.core.library.store.schema import PAGE_BITS
from fovea.core.readers.common.suffixes import RECORDING_SUFFIXES

# What is indexed of a file. A picture gets a vector and OCR, and a document has its text read. A "pdf" gets both,
# with its first page as the picture. A "cover" is a PDF in a folder of pictures, whose text is left unread.
Role = Literal["picture", "cover", "pdf", "document"]
IS_DOCUMENT = "role IN ('pdf', 'document')"
IS_PICTURE = "role IN ('picture', 'cover')"
_SUFFIX = "lower(substr(name, length(rtrim(name, replace(name, '.', '')))))"
IS_RECORDING = f"(role = 'document' AND {_SUFFIX} IN {RECORDING_SUFFIXES})"
BELOW = "(path >= ? AND path < ?)"  # with `bounds_of`
PAGE_OF_CONTENT = (
    f"id BETWEEN content << {PAGE_BITS} AND ((content + 1) << {PAGE_BITS}) - 1"  # a row of `pages`
)
_HOLDER_BELOW = BELOW.replace("path", "holder")
_SECONDS_TO_KEEP_MISSING = 30 * 24 * 3600


class File(NamedTuple):
    path: bytes
    signature: str  # changes when the file does
    name: str  # below its watched folder
    role: Role = "picture"


class FolderIdentity(NamedTuple):
    inode: str  # with its device
    is_mount_point: bool


class Problem(NamedTuple):
    path: str
    reason: str


class Counts(NamedTuple):
    files: int = 0
    pictures: int = 0
    has_unheard: bool = False  # a recording waits for the speech model


def bounds_of(folder: Path) -> tuple[bytes, bytes]:
    prefix = os.fsencode(folder).rstrip(b"/")
    return prefix + b"/", prefix + b"0"  # the character after the slash


def count(db: sqlite3.Connection, folder: Path = Path("/")) -> int:
    return db.execute(f"SELECT count(*) FROM files WHERE {BELOW}", bounds_of(folder)).fetchone()[0]


def counts(db: sqlite3.Connection) -> Counts:
    [(files, pictures)] = db.execute(f"SELECT count(*), count(*) FILTER (WHERE {IS_PICTURE}) FROM files")
    return Counts(files, pictures, pages.has_unheard(db))


def known_in(db: sqlite3.Connection, folder: Path) -> dict[bytes, tuple[str, Role | None]]:
    """Return the signature and the role of each file below a folder. One that could not be read has no role."""
    rows = db.execute(
        f"SELECT path, signature, role FROM files WHERE {BELOW} "
        f"UNION ALL SELECT path, signature, NULL FROM problems WHERE {BELOW}",
        bounds_of(folder) * 2,
    )
    return {path: (signature, role) for path, signature, role in rows}


def with_content(db: sqlite3.Connection, content: int) -> list[File]:
    query = "SELECT path, signature, name, role FROM files WHERE content = ?"
    return [File(*row) for row in db.execute(query, (content,))]


def add(
    db: sqlite3.Connection, file: File, content: int, taken: float, *, is_date_final: bool = True
) -> None:
    remove(db, [file.path], keeping=content)
    row = file.path, file.signature, valid_text(file.name), file.role, content, taken, is_date_final
    db.execute("INSERT INTO files VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", row)
    contents.release_where(db, f"content = ? AND {_HOLDER_BELOW}", content, *bounds_of(Path("/")))


def remove(db: sqlite3.Connection, paths: Iterable[bytes], *, keeping: int = 0) -> None:
    """Take files out of every search. The last content of each is kept for a time, in case it was only moved."""
    for path in paths:
        db.execute("DELETE FROM problems WHERE path = ?", (path,))
        for (content,) in db.execute(
            "DELETE FROM files WHERE path = ? RETURNING content", (path,)
        ).fetchall():
            contents.hold(db, content, path)
            contents.release_where(db, "holder = ? AND content NOT IN (?, ?)", path, content, keeping)


def expire_missing(db: sqlite3.Connection, folder: Path) -> None:
    oldest = time.time() - _SECONDS_TO_KEEP_MISSING
    contents.release_where(db, f"{_HOLDER_BELOW} AND since < ?", *bounds_of(folder), oldest)


def keep_only(db: sqlite3.Connection, watched: Sequence[str], excluded: Sequence[str] = ()) -> None:
    """Erase all that is known of other folders and of excluded ones, unless something else refers to it."""
    is_watched = " OR ".join(["0", *[BELOW] * len(watched)])
    unwanted = " OR ".join([f"NOT ({is_watched})", *[BELOW] * len(excluded)])
    bounds = [bound for folder in (*watched, *excluded) for bound in bounds_of(Path(folder))]
    for table in ("problems", "folders"):
        db.execute(f"DELETE FROM {table} WHERE {unwanted}", bounds)
    contents.erase_unused(
        db, db.execute(f"DELETE FROM files WHERE {unwanted} RETURNING content", bounds).fetchall()
    )
    missing = f"{_HOLDER_BELOW} AND ({unwanted.replace('path', 'holder')})"
    contents.release_where(db, missing, *bounds_of(Path("/")), *bounds)


def add_problem(db: sqlite3.Connection, file: File, reason: str) -> None:
    remove(db, [file.path])
    db.execute("INSERT INTO problems VALUES (?, ?, ?)", (file.path, file.signature, valid_text(reason)))


def problems(db: sqlite3.Connection, folder: Path = Path("/")) -> list[Problem]:
    rows = db.execute(f"SELECT path, reason FROM problems WHERE {BELOW} ORDER BY path", bounds_of(folder))
    return [Problem(os.fsdecode(path), reason) for path, reason in rows]


def forget_problems(db: sqlite3.Connection, folder: Path) -> None:
    db.execute(f"DELETE FROM problems WHERE {BELOW}", bounds_of(folder))


def identity_of(db: sqlite3.Connection, folder: Path) -> FolderIdentity | None:
    query = "SELECT inode, is_mount_point FROM folders WHERE path = ?"
    found = db.execute(query, bounds_of(folder)[:1]).fetchone()
    return FolderIdentity(found[0], bool(found[1])) if found else None


def set_identity(db: sqlite3.Connection, folder: Path, identity: FolderIdentity) -> None:
    if identity != identity_of(db, folder):
        db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?, ?)", (bounds_of(folder)[0], *identity))


def folders_with(db: sqlite3.Connection, identity: FolderIdentity) -> list[Path]:
    rows = db.execute("SELECT path FROM folders WHERE inode = ?", (identity.inode,))
    return [Path(os.fsdecode(path)) for (path,) in rows]


def forget_emptied_folders(db: sqlite3.Connection, folders: Iterable[Path]) -> None:
    """Forget those of the folders that hold no indexed file."""
    db.executemany(
        "DELETE FROM folders WHERE path = ?1 AND NOT EXISTS (SELECT 1 FROM files WHERE path >= ?1 AND path < ?2)",
        map(bounds_of, folders),
    )
