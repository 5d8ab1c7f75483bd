"""A piece of background work, and what that work can ask of its surroundings."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from fovea.core.base.errors import Cancelled
from fovea.core.ipc import protocol
from fovea.core.ipc.client import EngineClient, Listener, Outcome, outcome_of
from fovea.core.ipc.labels import PHASES
from fovea.core.ipc.protocol import End, Event, Request, Stopped
from fovea.core.jobs.progress import Progress

State = Literal["waiting", "running", "paused", "failed", "done", "cancelled"]

# From a failure and the number of failures so far to the seconds until the next attempt. None gives up.
RetryPolicy = Callable[[Exception, int], float | None]

_SECONDS_BETWEEN_REPORTS = 0.1


class Job:
    """A piece of background work, with its state, progress and result.

    `work` blocks, and is given this job so that it can report progress and notice a stop.

    A pause interrupts the work, and resuming calls it again. So work saves its results as they come, and skips
    what is saved. A `Runner` runs jobs in the background; a command calls its work with a bare `Job()`.
    """

    def __init__(
        self,
        work: Callable[["Job"], Any] = lambda job: None,
        *,
        key: Hashable = None,
        title: str = "",
        priority: int = 0,
        retry: RetryPolicy = lambda error, failures: None,
        on_end: Callable[["Job"], object] = lambda job: None,
        on_change: Callable[["Job"], object] = lambda job: None,
    ) -> None:
        """The lowest `priority` runs first. `on_end` is called when the job is done, has failed or is cancelled."""
        self.work = work
        self.key: Any = self if key is None else key
        self.title = title
        self.priority = priority
        self.retry = retry
        self.on_end = on_end
        self.on_change = on_change
        self.state: State = "waiting"
        self.progress = Progress()
        self.result: Any = None
        self.error: Exception | None = None
        self.failures = 0
        self.retry_at: float | None = None  # by `time.monotonic`, if a failed job will be tried again
        self._stopped = threading.Event()
        self._stop_callbacks: list[Callable[[], object]] = []
        self._reported_at = 0.0

    @property
    def is_active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def is_stopped(self) -> bool:
        return self._stopped.is_set()

    def stop(self) -> None:
        """Make the work raise `Cancelled` at its next check. Any thread may call this."""
        self._stopped.set()
        for callback in list(self._stop_callbacks):
            callback()

    def begin(self) -> None:
        """Get ready for another attempt."""
        self._stopped.clear()
        self.state = "running"
        self.error = None
        self.retry_at = None
        self.progress.note = ""
        self.progress.restart_timing()

    # For the work itself.

    def check(self) -> None:
        """Raise `Cancelled` if the job was paused or cancelled, or must give way to another."""
        if self._stopped.is_set():
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(seconds)
        self.check()

    def report(self, done: float, total: float = 1, note: str = "") -> None:
        """Record progress. Watchers hear of it at most ten times a second, and of every new note or total."""
        now = time.monotonic()
        is_news = (note, total) != (self.progress.note, self.progress.total) or done == total
        self.progress.update(done, total)
        self.progress.note = note
        if is_news or now - self._reported_at > _SECONDS_BETWEEN_REPORTS:
            self._reported_at = now
            self.on_change(self)

    def step(self, done: float, total: float = 1, note: str = "") -> None:
        """Record progress, at a point where the work may be interrupted."""
        self.check()
        self.report(done, total, note)

    @contextmanager
    def on_stop(self, callback: Callable[[], object]) -> Iterator[None]:
        """Wake a blocking call when the job is stopped. `callback` must not block, and may be called twice."""
        self._stop_callbacks.append(callback)
        try:
            if self._stopped.is_set():
                callback()
            yield
        finally:
            self._stop_callbacks.remove(callback)

    def events(self, engine: EngineClient, request: Request) -> Iterator[Event]:
        """Yield a request's events, up to its `End`. A stop cancels it, after the events that had arrived."""
        self.check()
        for event in engine.run(request, self.on_stop):
            if isinstance(event, Stopped):
                self.check()
            yield event

    def end_of(self, engine: EngineClient, request: Request, on_event: Listener = lambda event: None) -> End:
        """Return a request's last event, and report the engine's progress as this job's."""
        for event in self.events(engine, request):
            if isinstance(event, protocol.Progress):
                self.report(event.fraction, note=PHASES[event.phase])
            on_event(event)
        assert isinstance(event, End)
        return event

    def ask(self, engine: EngineClient, request: Request, expected: type[Outcome]) -> Outcome:
        """Return a request's result, or raise `JobFailed` or `Cancelled`. This job's progress is left alone."""
        *_, end = self.events(engine, request)
        return outcome_of(end, expected)
