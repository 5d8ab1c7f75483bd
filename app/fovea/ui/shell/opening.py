"""Takes what is dropped on the window or opened from the Finder to the page that it is meant for."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QObject, Signal

from fovea.core.base.wording import counted, valid_text
from fovea.core.chats.chat import Collection
from fovea.ui.chat.attaching import Attacher
from fovea.ui.chat.conversation import Placeholder
from fovea.ui.shell.folder_offer import FolderContents, FolderOffer, contents_of
from fovea.ui.shell.pages import Pages
from fovea.ui.state.dropped_folders import DroppedFolders, find_folders
from fovea.ui.state.models import Models
from fovea.ui.state.tasks import Tasks
from fovea.ui.widgets.drops import file_arrival, is_in_photos, local_paths


class Opener(QObject):
    opening = Signal()  # the window is wanted

    def __init__(
        self, pages: Pages, attacher: Attacher, tasks: Tasks, models: Models, first: Sequence[Path]
    ) -> None:
        """Hold the paths that Fovea was started with, and any that follow, until `begin`."""
        super().__init__(pages)
        self._pages = pages
        self._attacher = attacher
        self._tasks = tasks
        self._models = models
        self.waiting: list[Path] | None = list(first)

    @property
    def hint(self) -> str:
        """What a drop would do just now."""
        if self._pages.shows_library:
            return "Drop a folder to add it, or a picture to find similar ones"
        if self._pages.models_panel.isVisible():
            return "Drop a model’s folder, or files to ask about"
        return "Drop files, or a folder"

    def begin(self, on_success: Callable[[], object]) -> None:
        """Open the paths that were waiting, and scan for models, which a folder's job needs."""
        paths = self.waiting or []
        self.waiting = None
        found: list[DroppedFolders] = []
        is_scanned = False

        def open_folders() -> None:
            if is_scanned and found:
                self._open_folders(found.pop(), as_jobs=False)

        def open_files(place: Placeholder | None, folders: DroppedFolders) -> None:
            self._attach(place, _files_among(paths, folders))
            found.append(folders)
            open_folders()

        def finish() -> None:
            nonlocal is_scanned
            is_scanned = True
            open_folders()
            on_success()

        self._find_folders(paths, open_files)
        self._models.rescan(finish)

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Give files to the composer and folders of pictures to Jobs, and ask what a folder of documents is for."""

        def open_all(place: Placeholder | None, folders: DroppedFolders) -> None:
            self._attach(place, _files_among(paths, folders))
            self._open_folders(folders, as_jobs=as_jobs)

        as_jobs = self._pages.shows_jobs
        if self.waiting is not None:
            self.waiting += paths
        elif paths:
            self.opening.emit()
            self._find_folders(paths, open_all)

    def take_drop(self, data: QMimeData) -> None:
        paths = local_paths(data)
        if self._pages.find_similar_to(data):
            return
        if self._pages.models_panel.take_link(data):
            self._pages.show_models()
        elif paths and not any(is_in_photos(path.parent) for path in paths):
            self._take_paths(paths)
        else:  # pixels, text and the promises of Photos can be read only during the drop
            self._pages.chat_in_front().take_drop(data)

    def _take_paths(self, paths: list[Path]) -> None:
        """Route dropped paths by the page that they were dropped on.

        A model's folder may be dropped anywhere. On the Models panel, any folder is taken for one.
        """

        def route(place: Placeholder | None, folders: DroppedFolders) -> None:
            if models := folders.all if is_on_models else folders.of_models:
                self._attach(place, _files_among(paths, folders))
                for folder in models:
                    self._pages.models_panel.add_folder(folder)
                self._pages.show_models()
            elif folders.all != paths:
                self._attach(place, paths)
            elif self.waiting is not None:
                self.waiting += paths
            else:
                self._open_folders(folders, as_jobs=as_jobs)

        is_on_models = self._pages.models_panel.isVisible()
        as_jobs = self._pages.shows_jobs
        self._find_folders(paths, route)

    def _find_folders(
        self, paths: Sequence[Path], on_success: Callable[[Placeholder | None, DroppedFolders], object]
    ) -> None:
        """Find the folders among `paths`. If a chat is in front, hold a place in its draft until then.

        A slow disk gives the user time to press Return, to go elsewhere, or to give the paths up.
        """

        def route(folders: DroppedFolders) -> None:
            if place is None:
                on_success(None, folders)
            elif place.is_held:
                place.hand_over()
                if folders.all and place.conversation is chat.conversation:
                    chat.composer.hold_back()
                on_success(place, folders)
                place.conversation.draft_changed.emit()

        chat = self._pages.chat
        place = None
        if paths and self._pages.currentWidget() is chat:
            name = valid_text(paths[0].name) if len(paths) == 1 else counted(len(paths), "item")
            place = Placeholder(chat.conversation, name)
        if not find_folders(self._tasks, paths, route, self) and place:
            place.conversation.draft_changed.emit()

    def _attach(self, place: Placeholder | None, paths: list[Path]) -> None:
        """Attach files to the chat that held their place, wherever the user is now; or else show them in the chat."""
        chat = self._pages.chat
        if paths and place and (place.conversation is not chat.conversation or chat.isHidden()):
            self._attacher.take(place.conversation, [file_arrival(path) for path in paths])
        elif paths:
            self._pages.chat_in_front().take_files(paths)

    def _open_folders(self, folders: DroppedFolders, *, as_jobs: bool) -> None:
        for folder in folders.all:
            if as_jobs:
                self._run_job(folder)
            else:
                self._tasks.run(
                    "paths", partial(contents_of, folder), partial(self._offer, folder), owner=self
                )

    def _run_job(self, folder: Path) -> None:
        self._pages.show_folders().take_folder(folder)

    def _offer(self, folder: Path, contents: FolderContents) -> None:
        if not contents.documents:
            self._run_job(folder)
            return
        pages = self._pages
        ask = "Ask About It", lambda: pages.ask_about(Collection.of_folder(folder))
        add = "Add to Library", lambda: pages.show_library().add_folder(folder)
        job = "Run a Job", partial(self._run_job, folder)
        choices = (
            (ask, "Start a chat whose answers point at its pages."),
            (add, "Keep it searchable where it is, as its files change."),
            (job, "Extract fields, convert or caption, file by file."),
        )
        FolderOffer(folder, contents, choices, pages.window()).open()


def _files_among(paths: Sequence[Path], folders: DroppedFolders) -> list[Path]:
    return [path for path in paths if path not in folders.all]
