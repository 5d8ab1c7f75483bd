"""Lists the documents of a folder, a selection or the whole Library, which are read where they lie."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from fovea.core.base.errors import FoveaError
from fovea.core.base.wording import counted, valid_text
from fovea.core.chats.chat import Collection, Extent
from fovea.core.ipc.client import EngineClient, JobFailed
from fovea.core.ipc.protocol import ModelSpec
from fovea.core.jobs.job import Job
from fovea.core.library.attachments import Attachment, KeptFormat
from fovea.core.library.indexing import folders
from fovea.core.library.indexing.folders import Area, Folders
from fovea.core.library.indexing.indexer import Indexer
from fovea.core.library.search.query import Query, Scope, SearchModels
from fovea.core.library.search.searcher import Searcher
from fovea.core.library.search.selection import Selection
from fovea.core.library.store import contents, files
from fovea.core.library.store import pages as stored_pages
from fovea.core.library.store.database import Library
from fovea.core.library.walking import files_in, signature_of
from fovea.core.macos.cloud import bytes_to_download
from fovea.core.readers.common.suffixes import RECORDING_SUFFIXES

_BEST_PAGES = 100  # that a large collection is narrowed to
_MAX_FILES_NAMED = 3
_FORMATS: dict[str, KeptFormat] = {"pdf": "pdf", "cover": "pdf", "picture": "tiff", "document": "text"}


class Listing(NamedTuple):
    """A collection as the library knows it. Copies of one file count once."""

    library: Library
    selection: Selection
    documents: dict[int, Attachment]  # by their contents' ids
    unfinished: list[str]  # the names of files that have not been read, or not to the end
    unreadable: list[str]
    without_text: int  # pages that only a model that sees could read

    @property
    def pages(self) -> int:
        return sum(document.pages for document in self.documents.values())

    @property
    def text(self) -> str:
        return f"{counted(len(self.documents), 'document')} · {counted(self.pages, 'page')}"

    @property
    def has_unread_files(self) -> bool:
        return bool(self.unreadable or self.unfinished)

    @property
    def notes(self) -> list[str]:
        """Sentences on the files that an answer could not use."""
        gaps = ((self.unreadable, "could not be read"), (self.unfinished, "had not been indexed in full"))
        return [f"{_named(names)} {what}." for names, what in gaps if names]

    def searchable(self, pages: set[int] | None = None) -> list[Attachment]:
        """Return the documents with their pages that have text, or with these pages."""
        numbers = defaultdict(list)
        for page in sorted(self.selection.pages if pages is None else pages):
            numbers[contents.content_of(page)].append(contents.number_of(page))
        return [
            replace(document, chosen=tuple(numbers[content]))
            for content, document in self.documents.items()
            if content in numbers
        ]

    def best_for(
        self, query: Query, engine: EngineClient, models: SearchModels, job: Job
    ) -> list[Attachment]:
        """Return the documents with the pages that come nearest to a question. They are reranked later."""
        with closing(Searcher(self.library, engine, models._replace(reranker=None))) as searcher:
            ranked = searcher.search_pages(query, self.selection.scope, job)
        return self.searchable(set(ranked.ids[:_BEST_PAGES]))

    def extent(self, given: Extent) -> Extent:
        """Return the whole collection's extent, from that of the pages which a question was put to."""
        is_whole = given.is_whole and not (self.has_unread_files or self.without_text)
        characters = given.characters * len(self.selection.pages) // max(given.pages, 1)
        return replace(
            given, pages=self.pages, documents=len(self.documents), is_whole=is_whole, characters=characters
        )


class CollectionReader:
    """Opens collections. A folder that is not in the Library is indexed apart, and never added. Its methods block."""

    def __init__(
        self,
        library: Library,
        watched: Folders,
        engine: EngineClient,
        apart: Callable[[Path], Library],
        speech: ModelSpec | None = None,
    ) -> None:
        """Make a reader of collections.

        `apart` gives the library in which to index such a folder, and `speech` transcribes its recordings.
        """
        self._library = library
        self._watched = watched
        self._engine = engine
        self._apart = apart
        self._speech = speech

    def read(self, collection: Collection, job: Job, *, updates_library: bool = False) -> Listing:
        """Read what is new in a folder, and list it. The Library's own folders are left to its indexer unless asked."""
        if collection.folders:
            return self._list_folders(collection)
        if not collection.folder:
            return _listing(self._library, Scope(files=tuple(map(os.fsdecode, collection.files))))
        folder = self._folder_of(collection)
        if area := self._area_of(folder):
            left_out = self._index(self._library, self._watched, area, job) if updates_library else []
            return _listing(self._library, Scope(folder), left_out)
        library = self._apart(folder)
        excluded = tuple(part for part in self._watched.excluded if not folder.is_relative_to(part))
        own = Folders((str(folder),), (str(folder),), excluded)
        return _listing(library, Scope(folder), self._index(library, own, Area(folder, folder), job))

    def describe(self, collection: Collection) -> str:
        """Return the numbers of its documents and pages, without reading any file."""
        if collection.folders:
            return self._list_folders(collection).text
        folder = self._folder_of(collection) if collection.folder else None
        library = self._apart(folder) if folder and not self._area_of(folder) else self._library
        listing = _listing(library, Scope(folder, files=tuple(map(os.fsdecode, collection.files))))
        if listing.documents:
            return listing.text
        return "Nothing is indexed yet" if library is self._library else "Folder"

    def _list_folders(self, collection: Collection) -> Listing:
        """List several of the Library's folders. One that has left the Library is named as not indexed."""
        watched = self._watched.watched
        paths = tuple(folders.as_indexed(watched, Path(os.fsdecode(path))) for path in collection.folders)
        left_out = [valid_text(path.name) for path in paths if not self._area_of(path)]
        return _listing(self._library, Scope(folders=paths), left_out)

    def _folder_of(self, collection: Collection) -> Path:
        return folders.as_indexed(
            self._watched.watched, folders.checked(Path(os.fsdecode(collection.folder)))
        )

    def _area_of(self, folder: Path) -> Area | None:
        """Return the folder's place in the Library, if its documents are indexed there."""
        watched = self._watched
        has_documents = any(map(folder.is_relative_to, watched.with_documents))
        if not has_documents or any(map(folder.is_relative_to, watched.excluded)):
            return None
        return next(
            (Area(top, folder) for top in map(Path, watched.watched) if folders.covers(top, folder)), None
        )

    def _index(self, library: Library, which: Folders, area: Area, job: Job) -> list[str]:
        """Read text layers and speech, and do OCR. Return the names of the files that are only in the cloud."""
        indexer = Indexer(library, self._engine, SearchModels(speech=self._speech), which)
        indexer.scan(job, area)
        total = indexer.left
        while indexer.left:
            job.step(total - indexer.left, total, f"Reading “{valid_text(area.folder.name)}”")
            try:
                indexer.step(job)
            except JobFailed:  # only recordings are left, and the listing names them
                break
        return [valid_text(file.name) for file, _ in indexer.in_cloud.values()]


def _listing(library: Library, scope: Scope, left_out: list[str] | None = None) -> Listing:
    selection = Selection(library, scope)
    documents: dict[int, Attachment] = {}
    unfinished = list(left_out or ())
    known = set()
    without_text = 0
    with library.reading() as db:
        query = (
            "SELECT path, signature, role, content, digest, stage, "
            f"(SELECT max(id) FROM pages WHERE {files.PAGE_OF_CONTENT}), "
            f"(SELECT count(*) FROM pages WHERE {files.PAGE_OF_CONTENT} AND kind IN ('scan', 'illegible', 'damaged')) "
            f"FROM files CROSS JOIN contents ON contents.id = content WHERE {selection.condition} ORDER BY path"
        )
        for path, signature, role, content, digest, stage, last, unread in db.execute(
            query, selection.values
        ):
            known.add(os.fsdecode(path))
            if content in documents:
                continue
            name = _name_of(os.fsdecode(path), scope.folder)
            kept_as = _FORMATS[role]
            is_unheard = False
            is_named_so = name.lower().endswith(RECORDING_SUFFIXES)
            if is_named_so and last and (final := stored_pages.read(db, last)) and final.span:
                kept_as = "sound" if final.kind in ("plain", "blank") else "video"
                is_unheard = final.source == "unheard"
            if stage != "read" or is_unheard:
                unfinished.append(name)
            if last:
                pages = contents.number_of(last)
                documents[content] = Attachment(
                    digest, name, (0, 0), pages=pages, format=kept_as, path=path, signature=signature
                )
                without_text += unread
        tops = () if scope.files else scope.folders or (scope.folder or Path("/"),)
        problems = [problem for top in tops for problem in files.problems(db, top)]
    unreadable = [problem.path for problem in problems] + [path for path in scope.files if path not in known]
    names = [_name_of(path, scope.folder) for path in unreadable]
    return Listing(library, selection, documents, unfinished, names, without_text)


def _name_of(path: str, folder: Path | None) -> str:
    return valid_text(str(Path(path).relative_to(folder)) if folder else Path(path).name)


def _named(names: list[str]) -> str:
    text = ", ".join(f"“{name}”" for name in names[:_MAX_FILES_NAMED])
    rest = len(names) - _MAX_FILES_NAMED
    return f"{text} and {counted(rest, 'more file')}" if rest > 0 else text


def find_again(file: Attachment, library: Library, collection: Collection | None) -> Attachment | None:
    """Return a cited file as it lies now: in its place, elsewhere in the Library, or in the folder that was asked."""
    if not file.path or signature_of(Path(os.fsdecode(file.path))) == file.signature:
        return file
    with suppress(FoveaError), library.reading() as db:
        for copy in files.with_content(db, contents.find(db, file.digest)):
            if signature_of(Path(os.fsdecode(copy.path))) == copy.signature:
                return replace(file, path=copy.path, signature=copy.signature)
    asked = collection.folder if collection else b""
    folder = Path(os.fsdecode(asked)) if asked else Path(os.fsdecode(file.path)).parent
    size = file.signature.partition(" ")[0]
    with suppress(FoveaError):
        for entry in files_in(
            folder, True, lambda: None, lambda entry: signature_of(entry).startswith(f"{size} ")
        ):
            with suppress(OSError):
                if not entry.problem and _digest_of(folder / entry.name) == file.digest:
                    return replace(file, path=os.fsencode(folder / entry.name), signature=entry.signature)
    return None


def _digest_of(path: Path) -> str:
    if bytes_to_download(path) is not None:
        return ""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
