"""Takes what is dropped on the window or opened from the Finder to the page that it is meant for."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, QObject, Signal

from fovea.core.chats.chat import Collection
from fovea.ui.chat.attaching import Attacher
from fovea.ui.chat.conversation import Conversation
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

        def open_files(conversation: Conversation, folders: DroppedFolders) -> None:
            self._attach(conversation, _files_among(paths, folders))
            self._models.rescan(partial(open_folders, folders))

        def open_folders(folders: DroppedFolders) -> None:
            self._open_folders(folders)
            on_success()

        paths = self.waiting or []
        self.waiting = None
        self._find_folders(paths, open_files)

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Give files to the composer and folders of pictures to Jobs, and ask what a folder of documents is for."""

        def open_all(conversation: Conversation, folders: DroppedFolders) -> None:
            self._attach(conversation, _files_among(paths, folders))
            self._open_folders(folders)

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
            self._find_folders(paths, partial(self._take_dropped, paths))
        else:  # pixels, text and the promises of Photos can be read only during the drop
            self._pages.chat_in_front().take_drop(data)

    def _find_folders(
        self, paths: Sequence[Path], on_success: Callable[[Conversation, DroppedFolders], object]
    ) -> None:
        """Find the folders among `paths`, and hold the paths' places in the open chat's draft until then.

        A slow disk gives the user time to press Return, or to go to another chat.
        """

        def route(folders: DroppedFolders) -> None:
            for path in paths:
                conversation.arriving.remove(path.name)
            if folders.all and conversation is self._pages.chat.conversation:
                self._pages.chat.composer.hold_back()
            on_success(conversation, folders)
            conversation.draft_changed.emit()

        conversation = self._pages.chat.conversation
        conversation.arriving += [path.name for path in paths]
        if not find_folders(self._tasks, paths, route, self):
            conversation.draft_changed.emit()

    def _take_dropped(self, paths: list[Path], conversation: Conversation, folders: DroppedFolders) -> None:
        """Route dropped paths.

        A model's folder may be dropped anywhere. On the Models panel, any folder is taken for one.
        """
        if models := folders.all if self._pages.models_panel.isVisible() else folders.of_models:
            for folder in models:
                self._pages.models_panel.add_folder(folder)
            self._pages.show_models()
        elif folders.all == paths:
            self.open_paths(paths)
        else:
            self._attach(conversation, paths)

    def _attach(self, conversation: Conversation, paths: list[Path]) -> None:
        if not paths:
            return
        if conversation is self._pages.chat.conversation:
            self._pages.chat_in_front().take_files(paths)
        else:
            self._attacher.take(conversation, [file_arrival(path) for path in paths])

    def _open_folders(self, folders: DroppedFolders) -> None:
        for folder in folders.all:
            if self._pages.shows_jobs:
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
