"""A project's page: its name, instructions, folders and chats. Each change is saved at once."""

import os
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QFrame, QScrollArea

from fovea.core.base.errors import sentence_of
from fovea.core.base.wording import valid_text
from fovea.core.chats.chat import Collection, Project
from fovea.core.library.indexing import folders
from fovea.ui.chat.open_chats import OpenChats
from fovea.ui.shell.chat_commands import ChatCommands
from fovea.ui.shell.chat_list import ChatList, rows_by_date
from fovea.ui.shell.sidebar_services import SidebarServices
from fovea.ui.widgets.basic import (
    HEADER_HEIGHT,
    ElidedLabel,
    centred,
    clear,
    column,
    frame,
    label,
    line_edit,
    row,
)
from fovea.ui.widgets.buttons import button, icon_button
from fovea.ui.widgets.file_dialogs import choose_folder
from fovea.ui.widgets.text_box import TextBox

_INSTRUCTIONS_HINT = "What every chat here should know, such as “Answer briefly. Amounts are in euros.”"
_FOLDERS_NOTE = "New chats here answer from these folders, which are also added to your Library."
_NO_CHATS = "No chats yet. Start one, or right-click a chat in the sidebar and choose Move to Project."


class ProjectPage(QFrame):
    def __init__(self, services: SidebarServices, open_chats: OpenChats, commands: ChatCommands) -> None:
        super().__init__()
        self.setObjectName("page")
        self._services = services
        self._commands = commands
        self.project = Project("")
        self._shown_folders: tuple[bytes, ...] = ()
        self.title = line_edit("Project name", longest=200)
        self.title.setObjectName("title")
        self._more = icon_button("dots-three", "Project Actions", self._show_project_menu)
        self._new_chat = button("New Chat", lambda: open_chats.start_in(self.project), "primary")
        header = frame("header", row(self.title, self._more, self._new_chat, margins=(14, 0)))
        header.setFixedHeight(HEADER_HEIGHT)

        self.instructions = TextBox(placeholderText=_INSTRUCTIONS_HINT, tabChangesFocus=True)
        self.instructions.setObjectName("field")
        self.instructions.setAccessibleName("Project instructions")
        self.instructions.setFixedHeight(84)
        self._folders = column(spacing=4)
        self._folder_problem = label(kind="warning", wrap=True)
        self._no_chats = label(_NO_CHATS, "quiet", wrap=True)
        self.list = ChatList(services.small_pictures, services.theme)
        self.list.setObjectName("bare")
        self.list.setAccessibleName("The project’s chats")
        self.list.setMinimumHeight(80)
        add = button("Add Folder…", lambda: choose_folder(self.window(), "Add a Folder", self.add_folder))
        layout = column(
            column(label("Instructions", "strong"), self.instructions, spacing=6),
            column(
                row(label("Folders", "strong"), None, add),
                self._folders,
                self._folder_problem,
                label(_FOLDERS_NOTE, "quiet", wrap=True),
                spacing=6,
            ),
            column(label("Chats", "strong"), self._no_chats, self.list, spacing=4),
            spacing=18,
        )
        layout.setStretch(2, 1)
        body = QScrollArea(widgetResizable=True)
        body.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        body.setWidget(frame("page", centred(frame("bare", layout), (22, 16))))
        self.setLayout(column(header, body, spacing=0))
        self.setFocusProxy(self._new_chat)

        self.title.textEdited.connect(self._rename)
        self.title.editingFinished.connect(lambda: self.title.setText(self.project.title))
        self.title.returnPressed.connect(self.instructions.setFocus)
        self.instructions.textChanged.connect(
            lambda: self._change(instructions=valid_text(self.instructions.toPlainText()))
        )
        self.list.clicked.connect(lambda: self._open_chosen(open_chats))
        self.list.renamed.connect(open_chats.rename)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.list.customContextMenuRequested.connect(self._show_chat_menu)
        for keys, action in (
            ("Return", partial(self._open_chosen, open_chats)),
            ("Right", partial(self._open_chosen, open_chats)),
            ("Del", self._delete_chosen),
            ("Ctrl+Backspace", self._delete_chosen),
        ):
            shortcut = QShortcut(QKeySequence(keys), self.list, context=Qt.ShortcutContext.WidgetShortcut)
            shortcut.activated.connect(action)
        services.chats.projects_changed.connect(self._refresh)
        services.chats.listed.connect(self._show_chats)

    def show_project(self, project: Project) -> None:
        self.project = project
        self.title.setText(project.title)
        self._folder_problem.hide()
        self._refresh()
        self._show_chats()

    def edit_title(self) -> None:
        self.title.setFocus()
        self.title.selectAll()

    def add_folder(self, folder: Path) -> None:
        def keep(checked: Path, project_id: str = self.project.id) -> None:
            self._services.library.add(checked)
            if project := self._services.chats.project(project_id):
                paths = tuple(dict.fromkeys([*project.folders, os.fsencode(checked)]))
                self._services.chats.save_project(replace(project, folders=paths))

        def refuse(error: Exception) -> None:
            self._folder_problem.setText(sentence_of(error))
            self._folder_problem.show()

        self._folder_problem.hide()
        self._services.tasks.run("paths", partial(folders.checked, folder), keep, on_error=refuse, owner=self)

    def _rename(self, typed: str) -> None:
        if title := " ".join(valid_text(typed).split()):
            self._change(title=title)

    def _remove_folder(self, path: bytes) -> None:
        self._change(folders=tuple(other for other in self.project.folders if other != path))

    def _change(self, **changes: Any) -> None:
        changed = replace(self.project, **changes)
        if changed != self.project:
            self._services.chats.save_project(changed)

    def _open_chosen(self, open_chats: OpenChats) -> None:
        if len(chats := self.list.selected_ids) == 1:
            open_chats.show(chats[0])

    def _delete_chosen(self) -> None:
        if chats := self._services.chats.summaries_of(self.list.selected_ids):
            self._commands.delete(chats)

    def _show_project_menu(self) -> None:
        menu = self._commands.project_menu(self.project, self.edit_title)
        menu.popup(self._more.mapToGlobal(self._more.rect().bottomLeft()))

    def _show_chat_menu(self, place: QPoint) -> None:
        if chats := self._services.chats.summaries_of(self.list.selected_ids):
            menu = self._commands.menu_for(chats, self.list.rename_current)
            menu.popup(self.list.viewport().mapToGlobal(place))

    def _refresh(self) -> None:
        self.project = self._services.chats.project(self.project.id) or self.project
        project = self.project
        if not self.title.hasFocus():
            self.title.setText(project.title)
            self.title.setCursorPosition(0)
        if valid_text(self.instructions.toPlainText()) != project.instructions:
            self.instructions.setPlainText(project.instructions)
        if project.folders != self._shown_folders:
            self._shown_folders = project.folders
            clear(self._folders)
            for path in project.folders:
                self._folders.addWidget(self._folder_row(path))

    def _folder_row(self, path: bytes) -> QFrame:
        name = Collection(path).name
        parent = valid_text(str(Path(os.fsdecode(path)).parent))
        place = ElidedLabel(parent, "quiet", Qt.TextElideMode.ElideMiddle)
        remove = icon_button("x", f"Remove {name} from the project", partial(self._remove_folder, path))
        layout = row(ElidedLabel(name), place, remove, margins=(10, 2))
        layout.setStretch(1, 1)
        return frame("card", layout)

    def _show_chats(self) -> None:
        chats = self._commands.chats_in(self.project)
        self._no_chats.setVisible(not chats)
        self.list.setEnabled(bool(chats))
        if not self.list.is_renaming:
            self.list.show_rows(rows_by_date(chats, date.today()))
