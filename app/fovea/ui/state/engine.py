"""The Qt adapter for the engine: its client, with its events moved to the UI thread."""

from PySide6.QtCore import QObject, Signal

from fovea.core.ipc.client import EngineClient, Listener
from fovea.core.ipc.protocol import (
    Ask,
    End,
    Event,
    Failed,
    Forget,
    Load,
    ModelSpec,
    Progress,
    ReadAhead,
    Request,
    Status,
    Unload,
)
from fovea.core.macos.activity import Activity
from fovea.ui.state.preferences import Preferences
from fovea.ui.state.tasks import Tasks


class Engine(QObject):
    changed = Signal()
    load_failed = Signal(object, object)  # the ModelSpec, and the Failed

    def __init__(self, tasks: Tasks, preferences: Preferences) -> None:
        super().__init__(tasks)
        self._tasks = tasks
        self._preferences = preferences
        # Without this, App Nap would slow a window that is out of sight.
        self._activity = Activity("Waiting for a model")
        self.client = EngineClient(self._on_status)
        self.status = Status("idle")
        self.progress: Progress | None = None  # of whichever job is running
        self.loading: ModelSpec | None = None
        self._load_job = 0
        self._read_ahead_job = 0
        self.is_reading_ahead = False
        self.is_testing = False
        self._is_closed = False
        preferences.changed.connect(self._apply_preferences)
        self._apply_preferences()

    def submit(self, request: Request, listener: Listener) -> int:
        def on_event(event: Event) -> None:
            if isinstance(event, Progress):
                self.progress = event
                self.changed.emit()
            listener(event)

        if self._is_closed:  # a late timer must not start another engine
            return 0
        return self.client.submit(request, lambda event: self._tasks.post(lambda: on_event(event)))

    def holds(self, path: str) -> bool:
        return bool(
            self.status.model and self.status.model.path == path and self.status.state in ("ready", "running")
        )

    def load(self, spec: ModelSpec, *, force: bool = False) -> None:
        """Get a model ready ahead of the first question."""
        if spec == self.loading:
            return
        self.stop_loading()

        def on_event(event: Event) -> None:
            if isinstance(event, End) and event.job == self._load_job:
                self.loading = None
                self.changed.emit()
                if isinstance(event, Failed):
                    self.load_failed.emit(spec, event)

        self.loading = spec
        self.progress = None
        self._load_job = self.submit(Load(spec, force), on_event)
        self.changed.emit()

    def read_ahead(self, question: Ask, listener: Listener) -> int:
        def on_event(event: Event) -> None:
            if isinstance(event, End) and event.job == self._read_ahead_job:
                self.is_reading_ahead = False
            listener(event)

        self.is_reading_ahead = True
        self._read_ahead_job = self.submit(ReadAhead(question), on_event)
        return self._read_ahead_job

    def stop_loading(self) -> None:
        self.client.cancel(self._read_ahead_job)
        self.client.cancel(self._load_job)
        self.loading = None
        self._load_job = 0
        self.changed.emit()

    def unload(self) -> None:
        self.stop_loading()
        if self.client.pid:
            self.submit(Unload(), lambda event: None)

    def close(self) -> None:
        self._is_closed = True
        self.client.close(for_good=True)

    def forget(self, chat_id: str | None, with_pictures: bool = True, *, is_private: bool = False) -> None:
        if self.client.pid:
            self.submit(Forget(chat_id, with_pictures, is_private), lambda event: None)

    def _on_status(self, status: Status) -> None:
        """Pass a status from the client's thread to the UI thread."""
        self._tasks.post(lambda: self._show(status))
        self._activity.hold(status.state in ("loading", "running"))

    def _show(self, status: Status) -> None:
        self.status = status
        self.progress = None
        self.changed.emit()
        if status.gpu_working_set:
            self._preferences.set(gpu_working_set=status.gpu_working_set)

    def _apply_preferences(self) -> None:
        values = self._preferences.values
        self.client.unload_when_idle(values.idle_minutes)
        if self.status.model and self.status.model.cluster and not values.use_other_macs:
            self.unload()
