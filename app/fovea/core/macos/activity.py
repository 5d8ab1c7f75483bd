"""Keeps the Mac from idle sleep, and this process from App Nap, while there is work. The display may still sleep."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from fovea.core.macos import frameworks

_LOSS = "Fovea cannot keep this Mac awake, so it may sleep in the middle of long work"
_report: list[Callable[[str], object]] = []


def on_failure(report: Callable[[str], object]) -> None:
    """Set the function that is given a sentence for the first failure, on any thread."""
    _report[:] = [report]


class Activity:
    """A claim that keeps the Mac awake while it is held.

    `reason` is what Activity Monitor and `pmset -g assertions` show. macOS ends it if the process dies.
    """

    def __init__(self, reason: str) -> None:
        self.reason = reason
        self.problem = ""
        self._token: Any = None
        self._lock = threading.Lock()

    def hold(self, is_busy: bool) -> None:
        """Begin or end the activity. It never raises, and costs nothing unless `is_busy` has changed."""
        with self._lock:
            if not frameworks.IS_MAC or self.problem or is_busy == (self._token is not None):
                return
            try:
                with frameworks.framework("Foundation", _LOSS) as foundation:
                    process = foundation.NSProcessInfo.processInfo()
                    if is_busy:
                        options = foundation.NSActivityUserInitiated  # which includes IdleSystemSleepDisabled
                        self._token = process.beginActivityWithOptions_reason_(options, self.reason)
                    else:
                        process.endActivity_(self._token)
                        self._token = None
            except frameworks.MacCallFailed as error:
                self.problem = str(error)
                for report in _report[:]:
                    _report.clear()
                    report(self.problem)


@contextmanager
def keep_awake(reason: str) -> Iterator[Activity]:
    """Keep the Mac awake during a block, or during a function that it decorates."""
    activity = Activity(reason)
    activity.hold(True)
    try:
        yield activity
    finally:
        activity.hold(False)
