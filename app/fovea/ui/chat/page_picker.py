"""Asks of a document which of its pages to use."""

from typing import Any

from PySide6.QtCore import (
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QSize,
    QStringListModel,
    Qt,
    QTimer,
)
from PySide6.QtGui import QColor, QIcon, QImage, QPainter, QPixmap
from PySide6.QtWidgets import QLineEdit, QListView, QWidget

from fovea.core.base.wording import counted, runs_of
from fovea.core.library.attachments import Attachment
from fovea.core.readers.common.limits import ReadError
from fovea.core.readers.common.page_choice import choose_pages
from fovea.ui.chat.services import ChatServices
from fovea.ui.widgets.basic import ElidedLabel, column, label, line_edit, qimage_of, row
from fovea.ui.widgets.buttons import button, dialog_buttons
from fovea.ui.widgets.tab_order import Dialog

_SIDE = 120
_KEPT = 300


class _Pages(QStringListModel):
    """The list of a document's pages. Each is rendered only when it is painted."""

    def __init__(self, document: Attachment, services: ChatServices, parent: QWidget) -> None:
        super().__init__([str(number) for number in range(1, document.pages + 1)], parent)
        self._document = document
        self._services = services
        self.rendered: dict[int, QIcon] = {}
        self._wanted: list[int] = []
        self._busy = False
        self._is_stopped = False
        self._blank = self._icon(QImage())

    def data(
        self, index: QModelIndex | QPersistentModelIndex, role: int = Qt.ItemDataRole.DisplayRole
    ) -> Any:
        if role != Qt.ItemDataRole.DecorationRole:
            return super().data(index, role)
        if index.row() not in self.rendered and index.row() not in self._wanted:
            self._wanted = [*self._wanted[-30:], index.row()]
            self._render_next()
        return self.rendered.get(index.row(), self._blank)

    def stop(self) -> None:
        self._is_stopped = True

    def _render_next(self) -> None:
        if self._busy or self._is_stopped or not self._wanted:
            return
        self._busy = True
        at = self._wanted[0]

        def show(image: QImage) -> None:
            self._busy = False
            self.rendered[at] = self._icon(image)
            self._wanted = [other for other in self._wanted if other != at]
            if len(self.rendered) > _KEPT:
                del self.rendered[next(iter(self.rendered))]
            self.dataChanged.emit(self.index(at), self.index(at))
            self._render_next()

        self._services.tasks.run(
            "pictures",
            lambda: self._thumbnail(at + 1),
            show,
            on_error=lambda error: show(QImage()),
            owner=self,
        )

    def _thumbnail(self, page: int) -> QImage:
        store = self._services.chats.attachments
        if self._document.format not in ("text", "sound"):
            return qimage_of(store.open(self._document).thumbnail(page, 2 * _SIDE))
        read = store.open(self._document).read_page(page)
        text = read.label if read.span else read.text
        sheet = QImage(3 * _SIDE // 2, 2 * _SIDE, QImage.Format.Format_RGB32)
        sheet.fill(Qt.GlobalColor.white)
        with QPainter(sheet) as painter:
            font = painter.font()
            font.setPixelSize(12)
            painter.setFont(font)
            painter.drawText(sheet.rect().adjusted(12, 12, -12, -12), Qt.TextFlag.TextWordWrap, text[:600])
        return sheet

    @staticmethod
    def _icon(image: QImage) -> QIcon:
        square = QPixmap(2 * _SIDE, 2 * _SIDE)
        square.fill(Qt.GlobalColor.transparent)
        with QPainter(square) as painter:
            if image.isNull():
                painter.fillRect(square.rect().adjusted(35, 0, -35, 0), QColor(128, 128, 128, 40))
            else:
                painter.drawImage(
                    (square.width() - image.width()) // 2, (square.height() - image.height()) // 2, image
                )
        icon = QIcon(square)
        icon.addPixmap(square, QIcon.Mode.Selected)  # untinted
        return icon


class PagePicker(Dialog):
    def __init__(self, document: Attachment, services: ChatServices, parent: QWidget) -> None:
        super().__init__(parent)
        self._document = document
        self._services = services
        self.pages: list[int] = []
        self.setWindowTitle("Choose Pages")
        self.model = _Pages(document, services, self)
        self.finished.connect(self.model.stop)
        self.grid = QListView(viewMode=QListView.ViewMode.IconMode, uniformItemSizes=True, spacing=4)
        self.grid.setObjectName("pages")
        self.grid.setAccessibleName("Pages")
        self.grid.setIconSize(QSize(_SIDE, _SIDE))
        self.grid.setMovement(QListView.Movement.Static)
        self.grid.setResizeMode(QListView.ResizeMode.Adjust)
        self.grid.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.grid.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.grid.setModel(self.model)
        self.choice = QLineEdit(placeholderText="3-5, 9")
        self.choice.setAccessibleName("Pages to attach")
        self.choice.setFixedWidth(130)
        self._problem = ElidedLabel(kind="warning")
        self._attach = button("", self.accept, "primary")
        every = button("Select All", lambda: self._show_choice(list(range(1, document.pages + 1))))
        bottom = row(label("Pages"), self.choice, every, self._problem, dialog_buttons(self, self._attach))
        bottom.setStretch(3, 1)
        self.search = line_edit("Search the pages", placeholder="Search", longest=200)
        self.search.setFixedWidth(200)
        self.search.setClearButtonEnabled(True)
        typing = QTimer(self, singleShot=True, interval=150)
        typing.timeout.connect(self._search)
        self.search.textChanged.connect(lambda: typing.start())
        heading = ElidedLabel(
            f"{document.name} · {document.pages:,} pages", "heading", Qt.TextElideMode.ElideMiddle
        )
        self.setLayout(
            column(row(heading, None, self.search), self.grid, bottom, spacing=12, margins=(18, 16))
        )
        self.resize(660, 500)
        self.choice.textChanged.connect(self._typed)
        self.grid.selectionModel().selectionChanged.connect(self._clicked)
        self._is_syncing = False
        self._show_choice(list(document.page_numbers))
        self.choice.selectAll()
        self.choice.setFocus()

    def _search(self) -> None:
        """Selects the pages that have the words."""
        words = self.search.text()

        def show(found: list[int]) -> None:
            if words == self.search.text():
                self._show_choice(found)
                self._problem.setText("" if found else "No page has those words.")

        if words.strip():
            index = self._services.documents.index
            self._services.tasks.run(
                "documents", lambda: index.containing(self._document, words), show, owner=self
            )

    def _show_choice(self, pages: list[int]) -> None:
        runs = runs_of(pages)
        self.choice.setText(
            ", ".join(f"{first}-{last}" if last > first else str(first) for first, last in runs)
        )

    def _typed(self, text: str) -> None:
        try:
            self.pages = choose_pages(text, self._document.name, self._document.pages)
            problem = ""
        except ReadError as error:
            self.pages = []
            problem = str(error) if text.strip() else ""
        self._problem.setText(problem)
        self._attach.setText(f"Use {counted(len(self.pages), 'Page')}" if self.pages else "Use")
        self._attach.setEnabled(bool(self.pages))
        if not self._is_syncing:
            selection = QItemSelection()
            for first, last in runs_of(self.pages):
                selection.select(self.model.index(first - 1), self.model.index(last - 1))
            self._is_syncing = True
            self.grid.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
            self._is_syncing = False
            if self.pages:
                self.grid.scrollTo(self.model.index(self.pages[0] - 1))

    def _clicked(self) -> None:
        if not self._is_syncing:
            self._is_syncing = True
            self._show_choice([index.row() + 1 for index in self.grid.selectionModel().selectedIndexes()])
            self._is_syncing = False
