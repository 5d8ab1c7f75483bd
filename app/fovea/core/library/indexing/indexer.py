"""Brings the library up to date with the folders. Each step is saved as it is done, so a kill loses only one."""

import os
import time
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from fovea.core.base import log
from fovea.core.base.errors import Cancelled, FoveaError, StorageError, sentence_of
from fovea.core.ipc.client import EngineClient, JobFailed
from fovea.core.ipc.protocol import EmbedPictures, Failed, PicturesEmbedded, PictureVector
from fovea.core.jobs.job import Job
from fovea.core.library.embedding import PAGES_IN_A_BATCH, TextEmbedder
from fovea.core.library.indexing import identifying
from fovea.core.library.indexing.folders import Area, Folders
from fovea.core.library.indexing.reading import FileReader
from fovea.core.library.indexing.scanning import Scanner, is_in
from fovea.core.library.search.query import SearchModels
from fovea.core.library.store import files, migration, spaces
from fovea.core.library.store.contents import page_id
from fovea.core.library.store.database import Library
from fovea.core.library.store.files import File
from fovea.core.library.store.schema import PAGE_BITS
from fovea.core.library.walking import signature_of
from fovea.core.macos.cloud import bytes_to_download
from fovea.core.ocr.recognition import OcrFailed
from fovea.core.readers.speech import SpeechReader

Stage = Literal["text", "ocr", "pixels", "passages", "speech"]
ACTIVITIES: dict[Stage, str] = {
    "text": "Reading documents",
    "ocr": "Recognizing text",
    "pixels": "Looking at pictures",
    "passages": "Indexing by meaning",
    "speech": "Transcribing recordings",
}
_PICTURES_IN_A_REQUEST = 256
_MAX_FAILURES_IN_A_ROW = 3  # after which it is the engine, and no one file

# For each file, its content and whether that lacks each stage. Its values are the two spaces.
_WORK = f"""
    SELECT path, content,
        stage = 'new' AND {files.IS_DOCUMENT},
        role != 'cover' AND (stage = 'ocr' OR (stage = 'new' AND role = 'picture')),
        role != 'document'
            AND NOT EXISTS (SELECT 1 FROM vectors WHERE space = ? AND owner = (content << {PAGE_BITS}) + 1),
        role != 'cover' AND EXISTS (
            SELECT 1 FROM pages WHERE {files.PAGE_OF_CONTENT}
            AND NOT EXISTS (SELECT 1 FROM vectors WHERE space = ? AND owner = pages.id) AND text != ''
        ),
        role = 'document' AND EXISTS (SELECT 1 FROM pages WHERE {files.PAGE_OF_CONTENT} AND source = 'unheard')
    FROM files CROSS JOIN contents ON contents.id = content
"""


class Indexer:
    """Serves one thread. Text layers go first; then OCR and the models share the time, the newest files first."""

    def __init__(
        self,
        library: Library,
        engine: EngineClient,
        models: SearchModels,
        folders: Folders,
        *,
        ocr: bool = True,
    ) -> None:
        self.library = library
        self.scanner = Scanner(library, folders)
        self.in_cloud: dict[bytes, tuple[File, int]] = {}  # with their sizes
        self.indexed: dict[int, bool] = {}  # the contents that were worked on, and whether each is a document
        self.reused = 0  # files that needed no work, as they were moved or copied
        self.notices: dict[str, None] = {}
        self.activity = ""
        self.on_progress: Callable[[], object] = lambda: None
        self._engine = engine
        self._models = models
        self._does_ocr = ocr
        self._embedder = models.text and TextEmbedder(library, engine, models.text)
        self._keys = [spaces.model_key(model) if model else "" for model in (models.pictures, models.text)]
        # In all of these the last goes first.
        self._new_documents: dict[bytes, File] = {}
        self._new_pictures: dict[bytes, File] = {}
        self._queues: dict[Stage, dict[int, None]] = {stage: {} for stage in get_args(Stage)}
        self._stages_left = Counter[int]()  # of each content
        self._seconds = dict.fromkeys(self._queues, 0.0)
        self._may_download: set[bytes] = set()
        self._suspects = 0  # pictures to send one at a time, to find the one that stops the engine
        self._is_fresh = False  # a scan's first pictures are listed without waiting for others' OCR
        self._failures = Counter[Stage]()
        self._stopped_by: dict[Stage, JobFailed] = {}

    @property
    def left(self) -> int:
        """The number of files that still need work."""
        return len(self._new_documents) + len(self._new_pictures) + len(self._stages_left)

    def scan(self, job: Job, area: Area, *, retry: bool = False) -> None:
        """Find the work that an area needs. See `Scanner.scan`."""
        changed = self.scanner.scan(job, area, retry=retry)
        migration.move_text_vectors(self.library)
        for waiting in (self._new_documents, self._new_pictures, self.in_cloud):
            for path in [path for path in waiting if is_in(area, path)]:
                del waiting[path]
        self._add_new(changed)
        self._plan(f"{files.BELOW} ORDER BY taken", *files.bounds_of(area.folder), area=area)
        self._seconds = dict.fromkeys(self._queues, 0.0)
        self._stopped_by = {}
        self._is_fresh = True

    def allow_downloads(self) -> None:
        """Take up the cloud-only files that have been met so far."""
        self._may_download |= self.in_cloud.keys()
        self._add_new([file for file, _ in self.in_cloud.values()])
        self.in_cloud = {}

    def step(self, job: Job) -> None:
        """Do the next piece of work. A model's failure is raised once all is done that needs no such model."""
        job.check()
        stages = [stage for stage, queue in self._queues.items() if queue and stage not in self._stopped_by]
        can_look = self._models.pictures and "pixels" not in self._stopped_by
        if "text" in stages:
            self._work(job, "text")
        elif self._new_documents:
            self._enter(job, self._new_documents, 1)
        elif self._new_pictures and (self._is_fresh or ("pixels" if can_look else "ocr") not in stages):
            self._is_fresh = False
            self._enter(job, self._new_pictures, _PICTURES_IN_A_REQUEST)
        elif stages:
            self._work(job, min(stages, key=self._seconds.__getitem__))
        elif self._stopped_by:
            raise self._stopped_by.popitem()[1]
        self.on_progress()

    def _work(self, job: Job, stage: Stage) -> None:
        self.activity = ACTIVITIES[stage]
        began = time.monotonic()
        try:
            if stage == "pixels":
                self._embed_pictures(job)
            elif stage == "passages":
                self._embed_passages(job)
            else:
                self._read(job, stage)
        except JobFailed as error:
            self._stopped_by[stage] = error
        self._seconds[stage] += time.monotonic() - began

    def _add_new(self, new: list[File]) -> None:
        for file in new:
            (self._new_pictures if file.role in ("picture", "cover") else self._new_documents)[file.path] = (
                file
            )

    def _plan(self, condition: str, *values: object, area: Area | None = None) -> None:
        """Queue what the library lacks of some files."""
        is_possible = True, self._does_ocr, self._models.pictures, self._models.text, self._models.speech
        with self.library.reading() as db:
            own = spaces.find(db, self._keys[0], "pictures"), spaces.find(db, self._keys[1], "passages")
            for path, content, *lacks in db.execute(f"{_WORK} WHERE {condition}", (*own, *values)):
                is_changed = path in self._new_pictures or path in self._new_documents
                if any(lacks) and not is_changed and (area is None or is_in(area, path)):
                    for stage, is_lacking, can in zip(self._queues, lacks, is_possible, strict=True):
                        if is_lacking and can and content not in self._queues[stage]:
                            self._queues[stage][content] = None
                            self._stages_left[content] += 1

    def _finish(self, content: int, *stages: Stage) -> None:
        for stage in stages:
            if self._queues[stage].pop(content, 0) is None:
                self._stages_left[content] -= 1
        if not self._stages_left[content]:
            del self._stages_left[content]

    def _enter(self, job: Job, waiting: dict[bytes, File], most: int) -> None:
        for file in reversed(list(islice(reversed(waiting.values()), most))):
            job.check()
            content = 0
            try:
                content = identifying.enter(self.library, file) if self._is_here(file) else 0
            except (Cancelled, StorageError):
                raise
            except Exception as error:  # whatever is wrong with one file, the others go on
                self._record_problem([file], error)
            del waiting[file.path]
            if content:
                self._plan("path = ?", file.path)
                self.reused += content not in self._stages_left

    def _is_here(self, file: File) -> bool:
        """Return whether a file can be read without a download that the user has not agreed to."""
        size = None if file.path in self._may_download else bytes_to_download(Path(os.fsdecode(file.path)))
        if size is not None:
            self.in_cloud[file.path] = file, size
        return size is None

    def _file_of(self, content: int, stage: Stage) -> File | None:
        """Return a file from which a content can be read now. With none, it waits for the next scan."""
        with self.library.reading() as db:
            copies = files.with_content(db, content)
        for file in copies:
            is_wanted = file.role != ("document" if stage == "pixels" else "cover")
            path = Path(os.fsdecode(file.path))
            if stage == "ocr" and file.path not in self._may_download and bytes_to_download(path) is not None:
                continue  # it can be found already, so it is not worth asking for
            if is_wanted and signature_of(path) == file.signature and self._is_here(file):
                return file
        self._finish(content, stage)
        return None

    def _record_problem(self, copies: list[File], error: Exception | str) -> None:
        """List a file as unreadable, unless it has just been moved or changed, or its drive unplugged."""
        if not isinstance(error, FoveaError | str):
            log.unexpected(error)
        reason = error if isinstance(error, str) else sentence_of(error)
        there = [
            f
            for f in copies
            if os.path.lexists(f.path) and signature_of(Path(os.fsdecode(f.path))) == f.signature
        ]
        with self.library.writing() as db:
            for file in there:
                files.add_problem(db, file, reason)

    def _give_up(self, content: int, error: Exception | str) -> None:
        with self.library.reading() as db:
            copies = files.with_content(db, content)
        self._record_problem(copies, error)
        self._finish(content, *self._queues)
        self.indexed.pop(content, None)

    def _read(self, job: Job, stage: Stage) -> None:
        content = next(reversed(self._queues[stage]))
        if (file := self._file_of(content, stage)) is None:
            return
        reader = FileReader(self.library, content, file)
        try:
            if stage == "speech":
                assert self._models.speech
                has_more = reader.read_speech(
                    job, SpeechReader(self._engine, self._models.speech, is_indexing=True)
                )
            else:
                has_scans = reader.read_text(job) if stage == "text" or file.role == "picture" else True
                has_more = has_scans and stage == "ocr" and reader.read_next_scan(job)
        except (Cancelled, StorageError, JobFailed):
            raise
        except OcrFailed as error:  # the page waits for the next scan
            self.notices[str(error)] = None
            self._failures[stage] += 1
            is_broken = self._failures[stage] >= _MAX_FAILURES_IN_A_ROW
            for waiting in list(self._queues[stage]) if is_broken else [content]:
                self._finish(waiting, stage)
        except Exception as error:  # whatever is wrong with one file, the others go on
            self._give_up(content, error)
        else:
            self._failures[stage] = 0
            self.indexed[content] = file.role != "picture"
            if not has_more:
                self._finish(content, stage)
                self._plan("path = ?", file.path)

    def _embed_passages(self, job: Job) -> None:
        assert self._embedder
        batch = list[int]()
        finished = []
        for content in reversed(self._queues["passages"]):
            batch += self._embedder.missing_pages(content)
            if len(batch) > PAGES_IN_A_BATCH:
                break
            finished.append(content)
        self._embedder.embed_pages(job, batch[:PAGES_IN_A_BATCH])
        for content in finished:
            self._finish(content, "passages")

    def _embed_pictures(self, job: Job) -> None:
        assert self._models.pictures
        chosen = list(
            islice(reversed(self._queues["pixels"]), 1 if self._suspects else _PICTURES_IN_A_REQUEST)
        )
        batch = [(content, file) for content in chosen if (file := self._file_of(content, "pixels"))]
        if not batch:
            return
        request = EmbedPictures(self._models.pictures, [file.path for _, file in batch], is_indexing=True)
        for event in job.events(self._engine, request):
            if isinstance(event, PicturesEmbedded):
                self._record_pictures([(*batch[result.index], result) for result in event.pictures])
        if not isinstance(event, Failed):
            self._suspects = max(self._suspects - 1, 0)
            self._failures["pixels"] = 0
        elif event.code != "engine_crashed" or self._failures["pixels"] == _MAX_FAILURES_IN_A_ROW:
            self._failures["pixels"] = 0
            raise JobFailed(event)
        elif not self._suspects:
            self._suspects = len(batch)
        elif batch[0][0] in self._queues["pixels"]:
            self._failures["pixels"] += 1
            self._record_pictures([(*batch[0], PictureVector(0, error=event.message))])

    def _record_pictures(self, results: list[tuple[int, File, PictureVector]]) -> None:
        current = [row for row in results if signature_of(Path(os.fsdecode(row[1].path))) == row[1].signature]
        with self.library.writing() as db:
            space = spaces.use(db, self._keys[0], "pictures")
            for content, file, result in current:
                update = "UPDATE contents SET width = ?, height = ? WHERE id = ?"
                if not result.error and db.execute(update, (*result.size, content)).rowcount:
                    vector = np.frombuffer(result.vector, np.float32).astype(np.float16).tobytes()
                    spaces.add_vectors(db, space, [(page_id(content, 1), 0, 0, vector)])
                    self.indexed[content] = file.role == "pdf"
        for content, file, result in results:
            if result.error and file.role != "pdf":  # whose text is still found
                self._give_up(content, result.error)
            self._finish(content, "pixels")
        self.on_progress()
