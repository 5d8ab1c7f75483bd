"""Search, the places, the projects and the chats."""

from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QKeySequence, QPalette, QShortcut
from PySide6.QtWidgets import QFrame, QMenu, QPushButton

from fovea.core.base.wording import valid_text
from fovea.core.chats.chat import Project
from fovea.core.chats.ranking import Hit
from fovea.core.chats.store import Summary
from fovea.core.library.search.query import Match, Query, Results, Scope
from fovea.ui.chat.open_chats import OpenChats
from fovea.ui.shell.chat_commands import ChatCommands
from fovea.ui.shell.chat_list import ChatList, Row, rows_by_date, rows_found
from fovea.ui.shell.semantic_status import SemanticStatus
from fovea.ui.shell.server_status import ServerStatus
from fovea.ui.shell.sidebar_services import SidebarServices
from fovea.ui.widgets.basic import column, frame, label, row
from fovea.ui.widgets.buttons import IconButton, button, icon_button
from fovea.ui.widgets.notices import Notice
from fovea.ui.widgets.text_box import SearchField

_FILES_LISTED = 5


def _place(icon: str, title: str, action: Callable[[], object]) -> QPushButton:
    place = button(f"  {title}", action, "place", base=IconButton(icon, QPalette.ColorRole.Link))
    place.setAccessibleName(title)
    place.setCheckable(True)
    return place


class Sidebar(QFrame):
    changed = Signal()  # what is marked or selected
    models_wanted = Signal()
    folders_wanted = Signal()
    library_wanted = Signal(str)  # with the words to search for, if any
    # A Place in the chat that is shown, and the words that were found there.
    place_wanted = Signal(object, str)
    chat_wanted = Signal()  # the cursor belongs in the composer

    def __init__(self, services: SidebarServices, open_chats: OpenChats, commands: ChatCommands) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.setMinimumWidth(190)
        self.setMaximumWidth(380)
        self._chats = services.chats
        self._open_chats = open_chats
        self._search = services.search
        self._semantic = SemanticStatus(services.models, services.search)
        self._library = services.library
        self._marked = ""
        self._hits: list[Hit] = []  # the two parts of a search's results, which arrive apart
        self._files: list[Match] = []
        self.commands = commands
        self._preferences = services.preferences
        self._folders = services.folders
        self._pinned = self._preferences.values.pinned_chats
        self.search = SearchField("Search chats and files")
        self._places = {
            "Library": _place("books", "Library", partial(self.library_wanted.emit, "")),
            "Jobs": _place("table", "Jobs", self.folders_wanted.emit),
            "Models": _place("cube", "Models", self.models_wanted.emit),
        }
        show = icon_button("square-half", "Show Sidebar", self.show)
        new = icon_button("note-pencil", "New Chat", open_chats.start_new)
        # The rail stands in the sidebar's place while that is hidden.
        self.rail = frame("rail", column(show, new, None, spacing=2, margins=(6, 11)))
        self._folder_progress = label(kind="quiet")
        self._places["Jobs"].setLayout(row(None, self._folder_progress, margins=(10, 0)))
        top = row(
            None,
            icon_button("square-half", "Hide Sidebar", self.hide),
            icon_button("note-pencil", "New Chat", open_chats.start_new),
            spacing=2,
        )
        self.list = ChatList(services.small_pictures, services.theme)
        self.notice = Notice()
        self.server = ServerStatus(services.serving)
        places = column(*self._places.values(), spacing=0)
        self._in_library = button("Search the Library", lambda: self.library_wanted.emit(self.search.text()))
        self._in_library.hide()
        self.search.textChanged.connect(lambda text: self._in_library.setVisible(bool(text.strip())))
        self.setLayout(
            column(
                top,
                self.search,
                places,
                self._in_library,
                self.list,
                self._semantic,
                self.notice,
                self.server,
                margins=(10, 11),
            )
        )

        self._pause = QTimer(self, singleShot=True, interval=120)
        self._pause.timeout.connect(self._refresh)
        self.search.textChanged.connect(lambda: self._pause.start())
        self.search.returnPressed.connect(self._open_first)
        self.list.chosen.connect(self._open)
        self.list.clicked.connect(self._clicked)
        self.list.renamed.connect(self._rename)
        self.list.selectionModel().selectionChanged.connect(self.changed)
        commands.deletions_changed.connect(self.notice.hide)
        commands.deleted.connect(self._offer_undo)
        self.list.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.list.customContextMenuRequested.connect(self._show_menu)
        for widget, keys, action in (
            (self.search, "Esc", self.search.clear),
            (self.search, "Down", self._open_first),
            (self.list, "Del", self.delete_selected),
            (self.list, "Ctrl+Backspace", self.delete_selected),
            (self.list, "Space", self.chat_wanted.emit),
            (self.list, "Right", self.chat_wanted.emit),
        ):
            QShortcut(
                QKeySequence(keys), widget, context=Qt.ShortcutContext.WidgetShortcut
            ).activated.connect(action)
        self.list.picture_chosen.connect(lambda number: self.mark(str(number)))
        self.list.file_chosen.connect(lambda hit: self.mark(hit.id))
        for signal in (
            self._chats.listed,
            self._chats.projects_changed,
            self._search.indexed,
            services.models.changed,
        ):
            signal.connect(self._refresh)
        self._preferences.changed.connect(self._show_pins)
        self._folders.changed.connect(self._show_folder_progress)

    def setVisible(self, visible: bool) -> None:
        super().setVisible(visible)
        if self.rail.parent():
            self.rail.setVisible(not visible)

    def mark(self, shown: str) -> None:
        """Mark a place by its name, or a row by its id."""
        self._marked = shown
        for name, place in self._places.items():
            place.setChecked(name == shown)
        self.list.mark(shown)
        self.changed.emit()

    @property
    def marked_project(self) -> Project | None:
        return self._chats.project(self._marked)

    @property
    def selected_chats(self) -> list[Summary]:
        """The chats that commands apply to: those selected in the list, or else the one that is shown."""
        ids = self.list.selected_ids
        return self._chats.summaries_of(ids if len(ids) > 1 else [self._marked])

    def delete_selected(self) -> None:
        chats = self.selected_chats
        if kept := [chat for chat in chats if not chat.deleted]:
            self.commands.delete(kept)
        elif chats or self.marked_project:  # what cannot be put back later takes a second step
            self._show_menu(self.list.visualRect(self.list.currentIndex()).center())

    def menu_for(self, *chats: Summary) -> QMenu:
        return self.commands.menu_for(chats, self.list.rename_current)

    def _rename(self, row_id: str, title: str) -> None:
        if project := self._chats.project(row_id):
            self._chats.save_project(replace(project, title=title))
        else:
            self._open_chats.rename(row_id, title)

    def _offer_undo(self, text: str) -> None:
        self.notice.say(text, ("Undo", self.commands.undo_delete), problem=False)

    def _open(self, chat: Summary | Hit) -> None:
        def show_place(words: str = valid_text(self.search.text()).strip()) -> None:
            if chat.place and self._open_chats.current.chat.id == chat.id:
                self.place_wanted.emit(chat.place, words)

        self._open_chats.show(chat.id, show_place)

    def _show_pins(self) -> None:
        if self._pinned != self._preferences.values.pinned_chats:
            self._pinned = self._preferences.values.pinned_chats
            self._refresh()

    def _show_folder_progress(self) -> None:
        run = self._folders.run
        self._folder_progress.setText(run.control.progress.count if run else "")

    def _clicked(self) -> None:
        if not self.list.is_renaming and len(self.list.selected_ids) == 1:
            self.chat_wanted.emit()

    def _show_menu(self, place: QPoint) -> None:
        at = self.list.indexAt(place)
        item = self.list.rows[at.row()] if at.isValid() else ""
        if chat := self.list.chat_at(at):
            selected = self.list.selected_ids
            menu = self.menu_for(*self._chats.summaries_of(selected if chat.id in selected else [chat.id]))
        elif isinstance(item, Project):
            menu = self.commands.project_menu(item, self.list.rename_current)
        elif isinstance(item, Hit) and item.kind == "picture":
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            menu.addAction(
                "Find Similar", partial(self._library.similar_wanted.emit, Path(item.picture), item.title)
            )
        else:
            return
        menu.popup(self.list.viewport().mapToGlobal(place))

    def _open_first(self) -> None:
        if rows := [at for at, item in enumerate(self.list.rows[:3]) if not isinstance(item, str)]:
            self.list.setFocus()
            self.list.clearSelection()
            self.list.setCurrentIndex(self.list.model().index(rows[0], 0))

    def _refresh(self) -> None:
        if self.list.is_renaming:
            self._pause.start()  # a new list would end the renaming
        elif words := valid_text(self.search.text()).strip():
            self._search.find(words, partial(self._show_hits, words))
            if self._library.folders:
                query = Query(words, limit=_FILES_LISTED)
                self._search.find_by_words(self, query, Scope(), partial(self._show_files, words))
            else:
                self._files = []
            self._semantic.refresh()
            self._semantic.show()
        else:
            self._search.end()
            self._semantic.hide()
            self._hits = []
            self._files = []
            projects: list[Row] = ["Projects", *self._chats.projects] if self._chats.projects else []
            self._show(projects + rows_by_date(self._chats.summaries, date.today(), self._pinned))

    def _show_hits(self, words: str, hits: list[Hit]) -> None:
        self._hits = hits
        self._show_results(words)

    def _show_files(self, words: str, results: Results) -> None:
        self._files = results.matches[:_FILES_LISTED]
        self._show_results(words)

    def _show_results(self, words: str) -> None:
        if self.list.is_renaming:
            self._pause.start()
        elif words == valid_text(self.search.text()).strip():
            self._show(rows_found(self._hits, self._files), words)

    def _show(self, rows: list[Row], words: str = "") -> None:
        self.list.show_rows(rows, words)
        if len(self.list.selected_ids) < 2:
            self.list.mark(self._marked)
