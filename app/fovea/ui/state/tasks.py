"""The Qt adapter for background work: runs it off the UI thread, and brings its results back."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Literal, TypeVar

import shiboken6
from PySide6.QtCore import QObject, Qt, Signal

from fovea.core.base import log
from fovea.core.base.errors import Cancelled, FoveaError, sentence_of
from fovea.core.jobs.runner import Runner

T = TypeVar("T")

# An executor is one thread unless `_THREADS` says more, so its work is done in order and never waits behind another's.
# "waiting" is for work that waits on the network or on the user.
ExecutorName = Literal[
    "database",
    "copying",
    "paths",
    "intake",
    "pictures",
    "viewing",
    "recognizing",
    "quick",
    "markdown",
    "finding",
    "models",
    "sound",
    "walking",
    "search",
    "words",
    "sorting",
    "scrubbing",
    "documents",
    "asking",
    "server",
    "capturing",
    "waiting",
]
# One chat's long summary must not hold up another's question, nor a disk that hangs a drop from another disk.
_THREADS = {"asking": 8, "paths": 8}
# These compute in Python. While they do, each call between Qt and Python waits for the interpreter.
_COMPUTING = ("markdown", "sorting")
_SECONDS_TO_GIVE_WAY = 0.1
_SECONDS_BETWEEN_TURNS = 0.001
_SECONDS_TO_STOP = 10.0  # a job that is stuck on a disk or the network must not keep Fovea from quitting
_FINISHED_AT_CLOSE = ("database", "search", "words", "scrubbing")  # each has a file to close or to clean


class Tasks(QObject):
    failed = Signal(str)  # for work that did not say what to do about a failure
    broke = Signal(str, str)  # an error that no one expected: a sentence, and its details
    _posted = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._executors: dict[ExecutorName, ThreadPoolExecutor] = {}
        self._runners: list[Runner] = []
        self._closed = False
        self._posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    @property
    def is_closed(self) -> bool:
        return self._closed

    def post(self, call: Callable[[], object]) -> None:
        """Make a call on the UI thread, from any thread."""
        if not self._closed:
            self._posted.emit(call)

    def runner(self, name: str, on_change: Callable[[], object] = lambda: None) -> Runner:
        """Return a runner for long work, whose callbacks come on the UI thread. `close` stops it."""
        runner = Runner(name, on_change, post=self.post, on_unexpected=self.report_unexpected)
        self._runners.append(runner)
        return runner

    def run(
        self,
        executor: ExecutorName,
        work: Callable[[], T],
        on_success: Callable[[T], object] | None = None,
        *,
        on_error: Callable[[Exception], object] | None = None,
        owner: QObject | None = None,
    ) -> Future[Any]:
        """Run a short piece of work on an executor.

        `on_success` and `on_error` run on the UI thread. Nothing runs once `owner` is gone.
        """

        def wanted() -> bool:
            return owner is None or shiboken6.isValid(owner)

        def attempt() -> None:
            try:
                if executor in _COMPUTING:
                    self.give_way()
                if wanted():
                    result = work()
                    if on_success:
                        self.post(lambda: wanted() and on_success(result))
            except Exception as error:
                self.post(partial(fail, error))

        def fail(error: Exception) -> None:
            if not isinstance(error, FoveaError | Cancelled):
                self.report_unexpected(error)
            elif not on_error and wanted():
                self.failed.emit(str(error))
            if on_error and wanted():
                on_error(error)

        if self._closed:
            (skipped := Future[None]()).set_result(None)
            return skipped
        if executor not in self._executors:
            self._executors[executor] = ThreadPoolExecutor(
                _THREADS.get(executor, 1), thread_name_prefix=executor
            )
        return self._executors[executor].submit(attempt)

    def give_way(self) -> None:
        """On a worker, wait until the UI thread has finished what it is doing."""
        if not self._closed and threading.current_thread() is not threading.main_thread():
            is_free = threading.Event()
            self.post(is_free.set)
            is_free.wait(_SECONDS_TO_GIVE_WAY)

    def pauser(self) -> Callable[[], None]:
        """Return a function for a worker's long computation to call often. It gives the UI thread its turns."""
        due = time.perf_counter() + _SECONDS_BETWEEN_TURNS

        def pause() -> None:
            nonlocal due
            if (began := time.perf_counter()) > due:
                self.give_way()
                now = time.perf_counter()
                # Beside a window that is always busy, the worker still gets a third of the time.
                due = now + max((now - began) / 2, _SECONDS_BETWEEN_TURNS)

        return pause

    def giving_way(self, items: Iterable[T]) -> Iterator[T]:
        """Yield the items of a worker's long loop, and pause it while the UI thread has events to handle."""
        pause = self.pauser()
        for item in items:
            pause()
            yield item

    def report_unexpected(self, error: BaseException) -> None:
        """Log an error that no one expected and tell the user, from any thread."""
        self.post(partial(self.broke.emit, sentence_of(error), log.unexpected(error)))

    def stop_jobs(self) -> None:
        """Tell every job to stop, without waiting for that."""
        for runner in self._runners:
            runner.close(0)

    def close(self) -> None:
        """End all work, after what was to be saved has been saved."""
        self._closed = True
        for runner in self._runners:
            runner.close(_SECONDS_TO_STOP)
        for name, executor in self._executors.items():
            executor.shutdown(
                wait=name not in ("waiting", "capturing", "paths"),
                cancel_futures=name not in _FINISHED_AT_CLOSE,
            )

    def _call(self, call: Callable[[], object]) -> None:
        if not self._closed:
            call()
