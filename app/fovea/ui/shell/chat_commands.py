"""What can be done with the selected chats and with projects, in the sidebar, the menu bar and a project's page."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QMenu, QWidget

from fovea.core.base.deferred import deferred
from fovea.core.base.errors import FoveaError, sentence_of
from fovea.core.base.wording import counted, valid_text
from fovea.core.chats.chat import Project
from fovea.core.chats.store import DAYS_UNTIL_GONE, Summary
from fovea.ui.chat.open_chats import OpenChats
from fovea.ui.shell.sidebar_services import SidebarServices
from fovea.ui.widgets.basic import caption
from fovea.ui.widgets.file_dialogs import choose_folder
from fovea.ui.widgets.finder import show_in_finder
from fovea.ui.widgets.notices import Notices

if TYPE_CHECKING:
    from fovea.core.chats import export as chat_export
else:
    [chat_export] = deferred("fovea.core.chats.export")


class Deletion(NamedTuple):
    """Chats that were deleted together, or a project with the chats that were in it."""

    chat_ids: list[str]
    project: Project | None = None


class ChatCommands(QObject):
    deletions_changed = Signal()
    deleted = Signal(str)  # what was, in words
    project_made = Signal(object)

    def __init__(
        self, services: SidebarServices, open_chats: OpenChats, notice: Notices, window: QWidget
    ) -> None:
        super().__init__(window)
        self._chats = services.chats
        self._tasks = services.tasks
        self._preferences = services.preferences
        self._open_chats = open_chats
        self._notice = notice
        self._window = window
        self.deletions: list[Deletion] = []  # since the launch, for Undo

    def menu_for(self, chats: Sequence[Summary], rename: Callable[[], object]) -> QMenu:
        menu = self._new_menu()
        if kept := [chat for chat in chats if not chat.deleted]:
            several = f" {len(kept):,} Chats" if len(kept) > 1 else ""
            is_pinned = self.are_pinned(kept)
            menu.addAction("Unpin" if is_pinned else "Pin", partial(self.pin, kept, not is_pinned))
            if len(chats) == 1:
                menu.addAction("Rename", rename)
            self.fill_projects(menu.addMenu("Move to Project"), kept)
            menu.addAction(f"Export{several}…", partial(self.export, kept))
            menu.addSeparator()
            menu.addAction(f"Delete{several}", partial(self.delete, kept))
        else:
            ids = [chat.id for chat in chats]
            menu.addAction(f"Kept for {DAYS_UNTIL_GONE} days").setEnabled(False)
            menu.addAction("Put Back", partial(self._put_back, ids))
            menu.addSeparator()
            several = f" {len(ids):,} Chats" if len(ids) > 1 else ""
            menu.addAction(f"Delete{several} for Good", partial(self._erase, ids))
        return menu

    def project_menu(self, project: Project, rename: Callable[[], object]) -> QMenu:
        menu = self._new_menu()
        menu.addAction("New Chat in Project", partial(self._open_chats.start_in, project))
        menu.addAction("Rename", rename)
        chats = self.chats_in(project)
        menu.addAction("Export Its Chats…", partial(self.export, chats)).setEnabled(bool(chats))
        menu.addSeparator()
        menu.addAction("Delete Project", partial(self.delete_project, project))
        return menu

    def fill_projects(self, menu: QMenu, chats: Sequence[Summary]) -> None:
        menu.clear()
        homes = {chat.project for chat in chats}
        for project in self._chats.projects:
            item = menu.addAction(caption(project.title), partial(self.move, chats, project))
            item.setEnabled(homes != {project.id})
        menu.addSeparator()
        menu.addAction("New Project", partial(self.new_project, chats))
        if any(homes):
            menu.addAction("Remove from Project", partial(self.move, chats, None))

    def chats_in(self, project: Project) -> list[Summary]:
        return [chat for chat in self._chats.summaries if chat.project == project.id and not chat.deleted]

    def are_pinned(self, chats: Sequence[Summary]) -> bool:
        return bool(chats) and {chat.id for chat in chats} <= set(self._preferences.values.pinned_chats)

    def pin(self, chats: Sequence[Summary], is_pinned: bool) -> None:
        for chat in chats:
            self._open_chats.pin(chat.id, is_pinned)

    def new_project(self, chats: Sequence[Summary] = ()) -> None:
        project = Project("New Project")
        self._chats.save_project(project)
        self._open_chats.move([chat.id for chat in chats], project)
        self.project_made.emit(project)

    def move(self, chats: Sequence[Summary], project: Project | None) -> None:
        self._open_chats.move([chat.id for chat in chats], project)
        where = f"to “{project.title}”" if project else "out of the project"
        self._notice.say(f"Moved {counted(len(chats), 'chat')} {where}.", problem=False)

    def export(self, chats: Sequence[Summary]) -> None:
        """Save each chat as a Markdown file, in a folder that the user chooses. No file there is replaced."""

        def write(folder: Path) -> list[Path]:
            loaded = (self._chats.read_chat(chat.id) for chat in chats)
            store = self._chats.attachments
            return [chat_export.export_into(folder, chat, store) for chat in loaded if chat and chat.messages]

        def report(paths: list[Path]) -> None:
            if not paths:
                self._notice.say("There is nothing to export until a message is sent.", topic="export")
                return
            text = f"Exported {counted(len(paths), 'chat')} to “{valid_text(paths[0].parent.name)}”."
            if unsent := len(chats) - len(paths):
                text += f" {counted(unsent, 'unsent draft')} stayed out."
            self._notice.say(text, show_in_finder(paths[0]), problem=False, topic="export")

        def fail(error: Exception) -> None:
            self._notice.say(sentence_of(error) if isinstance(error, FoveaError) else "", topic="export")

        def start(folder: Path) -> None:
            self._open_chats.save()
            self._notice.say("Exporting…", problem=False, closable=False, topic="export")
            self._tasks.run("waiting", partial(write, folder), report, on_error=fail, owner=self)

        choose_folder(self._window, "Export Chats to a Folder", start)

    def delete(self, chats: Sequence[Summary]) -> None:
        ids = [chat.id for chat in chats]
        self._open_chats.delete(*ids)
        self._record(Deletion(ids), f"Deleted {len(ids):,} chats" if len(ids) > 1 else "Deleted")

    def delete_project(self, project: Project) -> None:
        ids = [chat.id for chat in self._chats.summaries if chat.project == project.id]
        self._chats.delete_project(project.id)
        self._record(Deletion(ids, project), "Deleted. Its chats are kept." if ids else "Deleted")

    def undo_delete(self) -> None:
        if not self.deletions:
            return
        chat_ids, project = self.deletions.pop()
        if project:
            self._chats.save_project(project)
            self._open_chats.move(chat_ids, project)
            self.deletions_changed.emit()
        else:
            self._put_back(chat_ids)

    def _record(self, deletion: Deletion, text: str) -> None:
        self.deletions.append(deletion)
        self.deletions_changed.emit()
        self.deleted.emit(text)

    def _put_back(self, chat_ids: list[str]) -> None:
        self._forget(chat_ids)
        self._open_chats.put_back(*chat_ids)
        self._open_chats.show(chat_ids[0])

    def _erase(self, chat_ids: list[str]) -> None:
        self._forget(chat_ids)
        self._open_chats.erase(*chat_ids)

    def _forget(self, chat_ids: list[str]) -> None:
        gone = set(chat_ids)
        left = (
            each if each.project else Deletion([key for key in each.chat_ids if key not in gone])
            for each in self.deletions
        )
        self.deletions = [each for each in left if each.project or each.chat_ids]
        self.deletions_changed.emit()

    def _new_menu(self) -> QMenu:
        menu = QMenu(self._window)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        return menu
