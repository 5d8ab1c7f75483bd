"""The window: a sidebar beside one page. It starts the services' work, saves at closing, and keeps its place."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, QTimer, QUrl, Signal
from PySide6.QtGui import (
    QCloseEvent,
    QDesktopServices,
    QDragEnterEvent,
    QDragLeaveEvent,
    QDropEvent,
    QGuiApplication,
    QPaintEvent,
    QResizeEvent,
    QShowEvent,
)
from PySide6.QtWidgets import (
    QDialog,
    QMainWindow,
    QSplitter,
    QStackedWidget,
)

from fovea.core.base.deferred import import_all
from fovea.core.base.errors import FoveaError
from fovea.core.macos import screen_capture
from fovea.core.macos import services as mac_services
from fovea.core.readers.source import Source
from fovea.ui.chat.attaching import Attacher
from fovea.ui.chat.conversation import Conversation
from fovea.ui.chat.open_chats import OpenChats
from fovea.ui.quick.controller import QuickAsk
from fovea.ui.shell import dialogs
from fovea.ui.shell.chat_commands import ChatCommands
from fovea.ui.shell.drop_hint import DropHint
from fovea.ui.shell.finder_services import FinderServices
from fovea.ui.shell.opening import Opener
from fovea.ui.shell.pages import Pages
from fovea.ui.shell.services import Services
from fovea.ui.shell.sidebar import Sidebar
from fovea.ui.shell.unsaved import SaveBanner, warn_before_quitting
from fovea.ui.widgets import macos
from fovea.ui.widgets.basic import column, frame, row
from fovea.ui.widgets.buttons import copy_details
from fovea.ui.widgets.drops import Arrival
from fovea.ui.widgets.garbage import freeze_modules
from fovea.ui.widgets.notices import Notices
from fovea.ui.widgets.tab_order import move_focus

_SIDEBAR_WIDTH = 200
_PAGE_WIDTH = 519  # what is left beside it in the smallest window
_CHAT_AND_VIEWER = 720  # the width that they need


class MainWindow(QMainWindow):
    closed = Signal()  # after it has saved its state

    def __init__(self, services: Services, files: Sequence[Path] = ()) -> None:
        super().__init__()
        self._has_painted = False
        self._may_lose_changes = False
        self._has_folded_sidebar = False
        self.keeps_running = False  # whether closing it leaves the app at work, as on a Mac
        self.setWindowTitle("Fovea")
        self.setAcceptDrops(True)
        self.setMinimumSize(720, 500)
        self.services = services
        self.open_chats = OpenChats(services.for_chat, self)
        self.notice = Notices()
        self.commands = ChatCommands(services.for_sidebar, self.open_chats, self.notice, self)
        self.sidebar = Sidebar(services.for_sidebar, self.open_chats, self.commands)
        self.notice.setContentsMargins(8, 8, 8, 0)
        self._save_banner = SaveBanner(services.tasks, services.storage, services.models, self.notice)
        attacher = Attacher(services.for_chat, self)
        self.pages = Pages(services, self.open_chats, self.sidebar, attacher)
        self.chat = self.pages.chat
        self.opener = Opener(self.pages, attacher, services.tasks, services.models, files)
        self._finder = FinderServices(services, self.open_chats, self.pages, self.notice)
        self._splitter = QSplitter(handleWidth=1, childrenCollapsible=False)
        self._splitter.addWidget(self.sidebar)
        beside = frame("page", column(row(self.notice), self.pages, spacing=0))
        beside.setMinimumWidth(_PAGE_WIDTH)  # or each page's own would push the sidebar about
        self._splitter.addWidget(beside)
        self._splitter.setStretchFactor(1, 1)
        self.setCentralWidget(frame("page", row(self.sidebar.rail, self._splitter, spacing=0)))
        self.sidebar.rail.hide()
        self._drop_hint = DropHint(self)
        self.quick_ask = QuickAsk(services.for_chat, services.hotkey, self)

        self.opener.opening.connect(self._show_for_files)
        self.chat.composer.capture_wanted.connect(self.capture_screen)
        self.chat.viewer_toggled.connect(self._make_room)
        self.pages.viewer_toggled.connect(self._make_room)
        self.pages.currentChanged.connect(
            lambda: self._make_room(self.pages.currentWidget() is self.chat and self.chat.is_viewing)
        )
        self.quick_ask.continued.connect(self._continue_quick_ask)
        self.quick_ask.capture_failed.connect(self._capture_failed)
        self.quick_ask.window_wanted.connect(self.come_forward)
        self.quick_ask.quit_wanted.connect(self.quit)
        self.sidebar.server.clicked.connect(lambda: self.show_settings("Server"))
        services.hotkey.failed.connect(self.notice.say)
        services.tasks.failed.connect(self.notice.say)
        services.tasks.broke.connect(
            lambda sentence, details: self.notice.say(sentence, copy_details(details))
        )
        services.models.token.failed.connect(self._token_failed)
        self._restore()

    def reopen(self) -> None:
        if self.keeps_running and not self.isVisible():
            self.show()

    def come_forward(self) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()

    def quit(self) -> None:
        if self.keeps_running:
            QGuiApplication.quit()
        else:
            self.close()

    def shut_down(self) -> bool:
        """Save everything and end the services. If work would be lost, ask instead and return False."""
        self.pages.save_drafts()
        state = self.services.storage.flush()
        if state.has_unsaved_work and not self._may_lose_changes:
            self.show()
            warn_before_quitting(self, state, self._quit_anyway)
            return False
        self.quick_ask.close()
        for dialog in self.findChildren(QDialog, options=Qt.FindChildOption.FindDirectChildrenOnly):
            if not dialog.isModal():
                dialog.close()
        self.open_chats.close()
        self._save_layout()
        self.closed.emit()
        return True

    def show_settings(self, page: str = "General") -> None:
        dialogs.show_settings(self, self.services, page)

    def _make_room(self, is_viewing: bool) -> None:
        """Fold the sidebar away while a narrow window shows the viewer beside a chat or the Library."""
        if is_viewing and self.sidebar.isVisible() and self.pages.width() < _CHAT_AND_VIEWER:
            self._has_folded_sidebar = True
            self.sidebar.hide()
        elif not is_viewing and self._has_folded_sidebar:
            self._has_folded_sidebar = False
            self.sidebar.show()

    def _token_failed(self, sentence: str) -> None:
        if not dialogs.open_settings_of(self):
            self.notice.say(sentence, ("Set Token…", lambda: self.show_settings("Models")))

    def _show_for_files(self) -> None:
        self.reopen()
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)

    def capture_screen(self) -> None:
        def attach(png: bytes | None) -> None:
            self.activateWindow()
            if png:
                self.pages.chat_in_front().take(
                    [Arrival("Screen capture", partial(Source, png, "Screen capture"))]
                )

        self.services.tasks.run(
            "capturing", screen_capture.capture_region, attach, on_error=self._capture_failed
        )

    def _capture_failed(self, error: Exception) -> None:
        self.come_forward()
        settings = partial(QDesktopServices.openUrl, QUrl(screen_capture.SETTINGS_URL))
        if isinstance(error, screen_capture.CaptureRefused):
            self.notice.say(str(error), ("Open System Settings", settings))
        elif isinstance(error, FoveaError):
            self.notice.say(str(error))

    def _continue_quick_ask(self, conversation: Conversation) -> None:
        self.open_chats.adopt(conversation)
        self.come_forward()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.source() is None:  # not text dragged out of an answer
            event.setDropAction(Qt.DropAction.CopyAction)  # a move would let the source delete its file
            event.accept()
            self._drop_hint.say(self.opener.hint)

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        self._drop_hint.hide()

    def dropEvent(self, event: QDropEvent) -> None:
        self._drop_hint.hide()
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.opener.take_drop(event.mimeData())

    def focusNextPrevChild(self, forward: bool) -> bool:
        page = self.pages.currentWidget()
        move_focus(
            self,
            (page.currentWidget() if isinstance(page, QStackedWidget) else page) or self,
            forward=forward,
        )
        return True

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not self._has_painted:
            self._has_painted = True
            QTimer.singleShot(0, self, self._begin)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self.chat.isVisible() and self.chat.is_viewing:
            self._make_room(True)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._has_painted and not event.spontaneous():
            self._accept_more_drags()

    def changeEvent(self, event: QEvent) -> None:
        if (
            event.type() == QEvent.Type.ActivationChange
            and self.isActiveWindow()
            and self.services.models.scanned
        ):
            self.services.chats.relist()  # another copy, or the command line, may have been at work
            self.services.models.rescan()
            self._save_banner.check_settings()
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.keeps_running:
            if self.services.sound.is_recording:  # with no window, it would be forgotten
                self.chat.composer.record.toggle_recording()
            self.pages.save_drafts()
            self._save_layout()
        elif not self.shut_down():
            event.ignore()

    def _save_layout(self) -> None:
        self.services.preferences.set(
            window_geometry=bytes(self.saveGeometry().toHex().data()).decode(),
            window_layout=bytes(self._splitter.saveState().toHex().data()).decode(),
        )

    def _quit_anyway(self) -> None:
        self._may_lose_changes = True
        QTimer.singleShot(0, self, self.quit)

    def _restore(self) -> None:
        settings = self.services.preferences.values
        if not self.restoreGeometry(QByteArray.fromHex(settings.window_geometry.encode())):
            self.resize(QGuiApplication.primaryScreen().availableSize().boundedTo(QSize(1120, 740)))
        if not self._splitter.restoreState(QByteArray.fromHex(settings.window_layout.encode())):
            self._splitter.setSizes([_SIDEBAR_WIDTH, 1119 - _SIDEBAR_WIDTH])
        self.pages.chat_in_front()

    def _begin(self) -> None:
        """Start the work on other threads, which would have held up the first paint."""
        services = self.services
        last = self.services.preferences.values.open_chat
        # This builds the panel, which must hear what becomes of downloads even while it is hidden.
        self.pages.models_panel.token_wanted.connect(lambda: self.show_settings("Models"))
        services.engine.client.start()
        services.chats.relist()
        self._save_banner.check_settings()
        if last and not self.opener.waiting:
            self.open_chats.show(last, self._finish_opening)
        else:
            self.pages.show_current_chat()
            self._finish_opening()
        services.chats.tidy()
        self.quick_ask.start()
        services.folders.relist()  # and go on with one that was running
        services.tasks.run("models", services.models.downloads.restore)
        services.tasks.run("markdown", import_all, lambda _: freeze_modules())
        self._accept_more_drags()

    def _accept_more_drags(self) -> None:
        def register(_: None) -> None:
            try:
                if self.isVisible():
                    macos.accept_more_drags(self)
            except FoveaError as error:
                self.notice.say(str(error))

        if macos.is_native():
            self.services.tasks.run("pictures", macos.load_appkit, register)

    def _offer_services(self) -> None:
        """Take the Finder's requests. One that started Fovea waits for this, so the last chat cannot cover it."""

        def carry_out(service: str, paths: list[Path]) -> None:
            self.come_forward()
            self._finder.carry_out(service, paths)

        def register(_: None) -> None:
            try:
                mac_services.register(lambda *request: tasks.post(partial(carry_out, *request)))
            except FoveaError as error:
                self.notice.say(str(error))

        tasks = self.services.tasks
        if macos.is_native():
            tasks.run("pictures", macos.load_appkit, register)

    def _finish_opening(self) -> None:
        def load_model() -> None:
            conversation = self.open_chats.current
            if conversation.model:
                self.services.models.load(conversation.model, conversation.chat.settings.adapter)
            self._offer_services()

        self.services.preferences.set(open_chat=self.open_chats.current.chat.id)
        self.opener.begin(load_model)
