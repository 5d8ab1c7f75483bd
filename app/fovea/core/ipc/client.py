"""The engine's supervisor: starts it on demand, routes its events, and turns its death into a sentence."""

import itertools
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from fovea.core.base import log
from fovea.core.base.errors import Cancelled, FoveaError, sentence_of
from fovea.core.base.idle_timer import IdleTimer
from fovea.core.ipc.child import Child, python_running
from fovea.core.ipc.gpu_faults import explain_gpu_fault
from fovea.core.ipc.protocol import (
    RESTART,
    Answered,
    BatchRequest,
    Cancel,
    Compare,
    End,
    Event,
    Failed,
    Heartbeat,
    ReadAhead,
    Request,
    Status,
    Stopped,
    Unload,
    job_number_in,
    line_of,
    read_event,
)

Listener = Callable[[Event], None]
OnStop = Callable[[Callable[[], object]], AbstractContextManager[object]]
Outcome = TypeVar("Outcome", bound=End)

# The engine stops at its next layer. One that has not after this long is stuck, and is replaced.
STOP_GRACE_SECONDS = 5.0
SILENT_SECONDS = 10.0  # after which an engine that leads other hosts counts as frozen


@dataclass
class _Job:
    line: bytes
    listener: Listener
    kind: str
    is_smoke_test: bool
    is_served: bool
    is_indexing: bool
    started: bool = False
    cancelled: bool = False
    deadline: threading.Timer | None = None


class EngineClient:
    """Listeners are called on a thread of the client's, and must not block."""

    def __init__(self, on_status: Callable[[Status], None] = lambda status: None) -> None:
        self.status = Status("idle")
        self._on_status = on_status
        self._lock = threading.RLock()
        self._jobs: dict[int, _Job] = {}
        self._numbers = itertools.count(1)
        self._process: Child | None = None
        self._watchdog: threading.Timer | None = None
        self._was_frozen = False
        self._if_silent = ""
        self._is_closed = False
        self._idle_minutes = 0.0
        self._idle_timer = IdleTimer(self._lock, self._unload)

    def __enter__(self) -> "EngineClient":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        process = self._process
        return process.process.pid if process else None

    def start(self) -> None:
        """Begin the engine's slow imports now, ahead of the first job."""
        with self._lock:
            self._running()

    def unload_when_idle(self, minutes: float) -> None:
        """Unload the chat's model whenever it has gone unused for this long. With 0 it stays."""
        with self._lock:
            if minutes != self._idle_minutes:
                self._idle_minutes = minutes
                self._restart_idle_timer()

    def submit(self, request: Request, listener: Listener) -> int:
        with self._lock:
            if self._is_closed:
                raise Cancelled
            number = next(self._numbers)
            job = _Job(
                line_of(msgspec.structs.replace(request, job=number)),
                listener,
                type(request).__name__,
                isinstance(request, Compare) or getattr(request, "is_smoke_test", False),
                getattr(request, "is_served", False),
                getattr(request, "is_indexing", False),
            )
            self._running().outbox.put(job.line)
            self._jobs[number] = job
            if self.status.shares and not self._watchdog:
                self._watch()
        return number

    def run(self, request: Request, on_stop: OnStop = nullcontext) -> Iterator[Event]:
        """Yield a request's events, for a caller that can wait. Leaving early cancels the request.

        `on_stop` is given a function with which another thread can end the wait, with `Stopped`.
        """
        events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        number = self.submit(request, events.put)
        try:
            with on_stop(lambda: events.put(Stopped(job=number))):
                while not isinstance(event := events.get(), End):
                    yield event
            yield event
        finally:
            self.cancel(number)

    def cancel(self, number: int) -> None:
        with self._lock:
            job = self._jobs.get(number)
            if job is None or job.cancelled or self._process is None:
                return
            job.cancelled = True
            self._process.outbox.put(line_of(Cancel(job=number)))
            if job.is_served or job.is_indexing:  # giving these up must not cost the others their engine
                return
            job.deadline = threading.Timer(STOP_GRACE_SECONDS, self._process.kill)
            job.deadline.daemon = True
            job.deadline.start()

    def close(self, *, for_good: bool = False) -> None:
        """End the engine and its jobs. Nothing needs saving. A later job starts another, unless `for_good`."""
        with self._lock:
            self._is_closed |= for_good
            process = self._process
            for job in self._jobs.values():
                job.cancelled = True
            self._process = None
        if process:
            process.kill()
            process.reader.join()

    def _running(self) -> Child:
        if self._process is None:
            try:
                self._process = Child(
                    python_running("fovea.engine"), self._on_line, self._on_exit, leads_a_group=True
                )
            except OSError as error:
                raise FoveaError(
                    f"The model's engine cannot be started: {error.strerror}.", code="engine_crashed"
                ) from error
        return self._process

    def _on_line(self, line: bytes) -> None:
        try:
            event = read_event(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            # A line that a kill cut off has no number. JSON has no infinity, so that arrives as null.
            if number := job_number_in(line):
                message = "The model gave a result that cannot be used, such as a number that is not finite."
                self._abandon(Failed(message, "model_error", str(error), job=number))
        else:
            self._route(event)

    def _abandon(self, failure: Failed) -> None:
        """End a job on this side, and have the engine drop it."""
        with self._lock:
            if self._process:
                self._process.outbox.put(line_of(Cancel(job=failure.job)))
            self._route(failure)

    def _watch(self) -> None:
        """The engine watches the other ranks, and this watches the engine."""
        self._stop_watching()
        if self._jobs and (process := self._process):

            def give_up() -> None:
                self._was_frozen = True
                process.kill()

            self._watchdog = threading.Timer(SILENT_SECONDS, give_up)
            self._watchdog.daemon = True
            self._watchdog.start()

    def _stop_watching(self) -> None:
        if self._watchdog:
            self._watchdog.cancel()
        self._watchdog = None

    def _restart_idle_timer(self) -> None:
        self._idle_timer.cancel()
        if self.status.state == "ready" and self._idle_minutes > 0:
            self._idle_timer.restart(60 * self._idle_minutes)

    def _unload(self) -> None:
        if self._process:
            self.submit(Unload(), lambda event: None)

    def _route(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Heartbeat):
                self._if_silent = event.if_silent
                self._watch()
            elif isinstance(event, Status):
                if event.state == "loading" and (spec := event.model):
                    log.note(f"Loading {spec.name}; dtype {spec.dtype}, bits {spec.bits}")
                # A status follows every job, but only one that uses the chat's model changes the state.
                has_changed = (event.state, event.model) != (self.status.state, self.status.model)
                self.status = event
                if has_changed:
                    self._restart_idle_timer()
                try:
                    self._on_status(event)
                except Exception as error:
                    log.unexpected(error)
            elif job := self._jobs.get(event.job):
                job.started = True
                if isinstance(event, End):
                    del self._jobs[event.job]
                    if not job.is_served:
                        _log_end(job.kind, event)
                    if job.deadline:
                        job.deadline.cancel()
                    self._stop_watching()
                try:
                    job.listener(event)
                except Exception as error:  # this thread serves every job
                    details = log.unexpected(error)
                    if not isinstance(event, End):
                        self._abandon(Failed(sentence_of(error), "model_error", details, job=event.job))

    def _on_exit(self, process: Child) -> None:
        """The jobs that had started end with the engine. The others go to a new one."""
        with self._lock:
            cancelled = [number for number, job in self._jobs.items() if job.cancelled]
            is_restart = process.process.returncode == RESTART
            was_stuck = any(self._jobs[number].deadline for number in cancelled)
            expected = self._process is not process or was_stuck or is_restart
            if not expected:
                log.note(f"The engine ended with status {process.process.returncode}")
            cause = self._if_silent if self._was_frozen else _cause_of_death(process)
            self._was_frozen = False
            if self._process is process:
                self._process = None
            for number in cancelled:
                self._route(Stopped(job=number))
            lost = [number for number, job in self._jobs.items() if job.started]
            if not lost and not expected:
                lost = list(self._jobs)[:1]  # so that an engine which cannot start is not retried for ever
            if was_stuck:
                cause = "The model's engine was stuck, and had to be restarted. Try again."
            for number in lost:
                job = self._jobs[number]
                if expected and job.kind in (BatchRequest.__name__, ReadAhead.__name__):
                    self._route(Stopped(job=number))  # its caller knows what is left to do
                elif is_restart or (expected and job.is_smoke_test):
                    job.started = False  # it was paused or had yet to load its model, so it is sent again
                else:
                    self._route(Failed(cause, "engine_crashed", process.stderr_tail, job=number))
            self._stop_watching()
            self._route(Status("idle" if expected else "failed"))
            if self._process is None:
                self._send_again()

    def _send_again(self) -> None:
        for number, job in list(self._jobs.items()):
            try:
                self._running().outbox.put(job.line)
            except FoveaError as error:
                self._route(Failed(str(error), error.code, job=number))


def _log_end(request: str, end: End) -> None:
    if isinstance(end, Failed):
        log.note(f"{request} failed ({end.code})", end.details)
    elif isinstance(end, Answered):
        log.note(f"Answered: {end.prompt_tokens} tokens in, {len(end.tokens)} out ({end.finish_reason})")


def _cause_of_death(process: Child) -> str:
    code = process.process.returncode
    if explanation := explain_gpu_fault(process.stderr_tail[-400:]):
        return explanation
    if code == -signal.SIGKILL:
        return (
            "The model's engine was stopped, most likely because memory ran out. "
            "Try again, with less detail or a smaller model if it recurs."
        )
    if code < 0:
        return f"The model's engine crashed ({signal.strsignal(-code)}). Try again."
    return f"The model's engine quit unexpectedly ({process.last_line or f'exit status {code}'}). Try again."


def outcome_of(end: Event | End, expected: type[Outcome]) -> Outcome:
    """A job's last event, or an exception for a job that failed or was stopped."""
    if isinstance(end, Failed):
        raise JobFailed(end)
    if not isinstance(end, expected):
        raise Cancelled
    return end


class JobFailed(FoveaError):
    def __init__(self, failure: Failed) -> None:
        super().__init__(failure.message)
        self.failure = failure
        self.code = failure.code
