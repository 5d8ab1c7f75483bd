"""Calls to a child process, for work that may crash, hang or take much memory."""

import contextlib
import os
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import msgspec
from msgspec import Raw, Struct

from fovea.core.base import log
from fovea.core.base.deferred import deferred
from fovea.core.base.errors import Cancelled, FoveaError
from fovea.core.base.idle_timer import IdleTimer
from fovea.core.base.wording import size_text
from fovea.core.ipc.child import Child, python_running, run_as_child

if TYPE_CHECKING:
    import psutil
else:
    [psutil] = deferred("psutil")

T = TypeVar("T")
IDLE_SECONDS = 300.0
_POLL_SECONDS = 0.05


class WorkerFailed(FoveaError):
    """The child crashed or could not start. The next call gets a new one."""

    code = "worker_failed"


class WorkerTimedOut(WorkerFailed):
    code = "worker_timed_out"


class WorkerOutOfMemory(WorkerFailed):
    code = "worker_out_of_memory"


class _Reply(Struct):
    value: Raw = Raw(b"null")
    error: str | None = None
    code: str | None = None


class Worker:
    """A child that runs `serve`. It starts at the first call, takes one call at a time, and ends when it is idle."""

    def __init__(
        self, module: str, *, name: str, max_bytes: int | None = None, idle_seconds: float = IDLE_SECONDS
    ) -> None:
        """Make a worker that runs this module.

        `name` begins the sentence of a `WorkerFailed`. `max_bytes` limits the child's resident memory.
        """
        self._max_bytes = max_bytes
        self._module = module
        self._name = name
        self._idle_seconds = idle_seconds
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._idle_timer = IdleTimer(self._lock, self._stop)

    @property
    def pid(self) -> int | None:
        child = self._child
        return child.process.pid if child else None

    def start(self) -> None:
        """Start the child ahead of its first call. Returns at once."""
        if self._lock.acquire(blocking=False):
            try:
                self._running_child()
                self._idle_timer.restart(self._idle_seconds)
            finally:
                self._lock.release()

    def call(
        self,
        request: Struct,
        reply_type: type[T],
        *,
        timeout: float,
        is_cancelled: Callable[[], bool] = bool,
    ) -> T:
        """Return the child's reply. Raises the child's `FoveaError`, `WorkerFailed` or `Cancelled`."""
        while not self._lock.acquire(timeout=_POLL_SECONDS):
            if is_cancelled():
                raise Cancelled
        try:
            child = self._running_child()
            child.outbox.put(msgspec.json.encode(request) + b"\n")
            reply = msgspec.json.decode(self._wait(child, timeout, is_cancelled), type=_Reply)
        except BaseException:
            self._stop()  # or its late reply would answer the next call
            raise
        finally:
            self._idle_timer.restart(self._idle_seconds)
            self._lock.release()
        if reply.error is not None:
            raise FoveaError(reply.error, code=reply.code)
        return msgspec.json.decode(reply.value, type=reply_type)

    def close(self) -> None:
        """End the child, after any call in progress. A later call starts another."""
        with self._lock:
            self._idle_timer.cancel()
            self._stop()

    def _running_child(self) -> Child:
        if self._child is None or self._child.process.poll() is not None:
            lines = self._lines = queue.SimpleQueue()
            try:
                command = python_running(self._module)
                self._child = Child(command, lines.put, lambda _: lines.put(None), leads_a_group=True)
            except OSError as error:
                raise WorkerFailed(f"{self._name} could not be started: {error.strerror}.") from error
        return self._child

    def _wait(self, child: Child, timeout: float, is_cancelled: Callable[[], bool]) -> bytes:
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            if is_cancelled():
                raise Cancelled
            try:
                line = self._lines.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self._check_memory(child)
                continue
            if line is None:
                log.note(f"{self._module} ended with status {child.process.returncode}")
                cause = f" ({child.last_line})" if child.last_line else ""
                raise WorkerFailed(f"{self._name} stopped unexpectedly{cause}.")
            if line.endswith(b"\n"):  # otherwise the child died while it wrote
                return line
        raise WorkerTimedOut(f"{self._name} gave no answer in {timeout:g} seconds.")

    def _check_memory(self, child: Child) -> None:
        with contextlib.suppress(psutil.Error):  # its death is reported by its reader
            if self._max_bytes and psutil.Process(child.process.pid).memory_info().rss > self._max_bytes:
                raise WorkerOutOfMemory(f"{self._name} needed over {size_text(self._max_bytes)} of memory.")

    def _stop(self) -> None:
        if self._child is not None:
            self._child.kill()
            self._child.reader.join()
            self._child = None


def serve(make_handler: Callable[[], Callable[[Any], object]], request_type: Any) -> NoReturn:
    """Answer a `Worker`'s calls. Any error but a `FoveaError` ends the process, since it may have spoilt it."""
    # Libraries print. Keep the real output for replies, and send theirs to standard error.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_until_closed() -> None:
        for line in sys.stdin.buffer:
            requests.put(line)
        os._exit(0)  # the parent has gone, so work in progress is of no use

    def answer() -> None:
        handle = make_handler()
        while True:
            try:
                value = handle(msgspec.json.decode(requests.get(), type=request_type))
                reply = _Reply(Raw(msgspec.json.encode(value)))
            except FoveaError as error:
                reply = _Reply(error=str(error), code=error.code)
            replies.write(msgspec.json.encode(reply) + b"\n")
            replies.flush()

    threading.Thread(target=read_until_closed, daemon=True).start()
    run_as_child(answer)
