"""The Qt adapter for search. Queries run on a thread of their own, and only the latest is answered."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from fovea.core.base.deferred import deferred
from fovea.core.base.errors import Cancelled, sentence_of
from fovea.core.base.paths import data_folder
from fovea.core.chats.database import open_another, storage_errors
from fovea.core.chats.ranking import Hit, captions_with, find
from fovea.core.ipc.protocol import ModelSpec
from fovea.core.jobs.job import Job
from fovea.core.library.search.query import Query, Results, Scope, SearchModels
from fovea.core.library.store.database import Library
from fovea.ui.state.chats import Chats
from fovea.ui.state.engine import Engine
from fovea.ui.state.models import Models
from fovea.ui.state.storage import Storage
from fovea.ui.state.tasks import ExecutorName, Tasks

if TYPE_CHECKING:
    from fovea.core.library import embedding
    from fovea.core.library.search import searcher
else:
    embedding, searcher = deferred("fovea.core.library.embedding", "fovea.core.library.search.searcher")

_GATHERING_MILLISECONDS = 10_000
_IDLE_MILLISECONDS = 5 * 60_000
_KEY = "messages"


class Search(QObject):
    changed = Signal()  # how the indexing of chats and captions is doing
    indexed = Signal()

    def __init__(self, tasks: Tasks, storage: Storage, engine: Engine, chats: Chats, models: Models) -> None:
        super().__init__(tasks)
        self._tasks = tasks
        self._storage = storage
        self._engine = engine
        self._models = models
        self.problem = ""
        self._words = ""
        self._job = Job()  # of the latest search of files
        self._indexed_with: ModelSpec | None = None  # None while there may be texts without vectors
        self._searchers: dict[ExecutorName, searcher.Searcher] = {}  # each serves one thread
        self._word_jobs: dict[object, Job] = {}  # the latest of each asker
        self._runner = tasks.runner("embedding", self.changed.emit)
        self._gathering = QTimer(self, singleShot=True, interval=_GATHERING_MILLISECONDS)
        self._gathering.timeout.connect(self._index)
        self._idle = QTimer(self, singleShot=True, interval=_IDLE_MILLISECONDS)
        self._idle.timeout.connect(self._free_memory)
        for signal in (chats.answered, models.changed):
            signal.connect(self.index_soon)

    @property
    def left(self) -> int:
        """The number of messages and captions that have no vectors yet."""
        job = self._runner.get(_KEY)
        return round(job.progress.total - job.progress.done) if job and job.is_active else 0

    def index_soon(self, *_: object) -> None:
        self._indexed_with = None
        if not self._gathering.isActive():
            self._gathering.start()

    def free_memory_later(self) -> None:
        self._idle.start()

    def find(self, words: str, on_success: Callable[[list[Hit]], object]) -> None:
        """Search chats and captions. `on_success` gets the full-text results, and then those with related ones."""
        models = self._models.for_search

        def show(near: list[int]) -> None:
            if words == self._words:
                self._storage.read(lambda chats: find(chats, words, near), on_success)

        @storage_errors(data_folder())
        def work() -> list[int]:
            if words != self._words:
                raise Cancelled
            with closing(open_another(data_folder())) as main:
                return self._searcher_for("search", models).messages_near(main, words)

        if words != self._words or not models.text:
            self._words = words
            show([])
        if models.text:
            self._idle.start()
            self._tasks.run("search", work, show, on_error=self._show_problem)
            self._index()

    def find_files(
        self,
        query: Query,
        scope: Scope,
        on_success: Callable[[Results], object],
        on_error: Callable[[Exception], object],
    ) -> None:
        """Search the library. Neither callback is called once another such search has begun."""
        models = self._models.for_search
        self.stop_finding_files()
        job = self._job

        def work(captions: dict[str, str]) -> Results:
            job.check()
            return self._searcher_for("search", models).search(query, scope, captions, job)

        def if_latest(call: Callable[..., object], outcome: object) -> None:
            if job is self._job:
                call(outcome)

        def run(captions: dict[str, str]) -> None:
            succeed, fail = (partial(if_latest, call) for call in (on_success, on_error))
            self._tasks.run("search", partial(work, captions), succeed, on_error=fail)

        self._idle.start()
        self._storage.read(lambda chats: captions_with(chats.db, query.words), run)

    def find_by_words(
        self, asker: object, query: Query, scope: Scope, on_success: Callable[[Results], object]
    ) -> None:
        """Search the library with no model, on a thread that never waits for one. Only an asker's latest is answered.

        A failure is left for the full search to report.
        """
        if asker in self._word_jobs:
            self._word_jobs[asker].stop()
        job = self._word_jobs[asker] = Job()

        def work() -> Results:
            job.check()
            return self._searcher_for("words", SearchModels()).search(query, scope, job=job)

        def show(results: Results) -> None:
            if job is self._word_jobs[asker]:
                on_success(results)

        self._idle.start()
        self._tasks.run("words", work, show, on_error=lambda error: None)

    def stop_finding_files(self) -> None:
        self._job.stop()
        self._job = Job()

    def end(self) -> None:
        self._words = ""

    def close(self) -> None:
        self.end()
        self._job.stop()
        self._release_all()

    def _index(self) -> None:
        @storage_errors(data_folder())
        def work(job: Job) -> int:
            assert model
            with closing(open_another(data_folder())) as main, Library(data_folder()) as library:
                return embedding.TextEmbedder(library, self._engine.client, model).embed_messages(job, main)

        def finish(job: Job) -> None:
            self._show_problem(job.error)
            if job.result:
                self._idle.start()
                self.indexed.emit()

        if (model := self._models.for_search.text) and model != self._indexed_with:
            self._indexed_with = model
            self._runner.add(Job(work, key=_KEY, on_end=finish))

    def _show_problem(self, error: Exception | None) -> None:
        self.problem = "" if error is None or isinstance(error, Cancelled) else sentence_of(error)
        self.changed.emit()

    def _free_memory(self) -> None:
        self._release_all()
        if self._engine.status.state == "idle" and not self._engine.loading:
            self._engine.unload()  # beside a chat's model, the search models go when that does

    def _release_all(self) -> None:
        for executor in ("search", "words"):
            self._tasks.run(executor, partial(self._release, executor))

    # On the threads that search.

    def _searcher_for(self, executor: ExecutorName, models: SearchModels) -> "searcher.Searcher":
        if executor not in self._searchers or self._searchers[executor].models != models:
            self._release(executor)
            self._searchers[executor] = searcher.Searcher(Library(data_folder()), self._engine.client, models)
        return self._searchers[executor]

    def _release(self, executor: ExecutorName) -> None:
        if opened := self._searchers.pop(executor, None):
            opened.close()
            opened.library.close()
