"""The sidebar's list of projects, and of chats under headings by date. It grows as it is scrolled."""

from bisect import bisect_left
from collections.abc import Collection
from datetime import date, datetime, time, timedelta

from PySide6 import QtWidgets
from PySide6.QtCore import (
    QAbstractItemModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    QSize,
    QStringListModel,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QFont, QPainter
from PySide6.QtWidgets import QLineEdit, QListView, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from fovea.core.base.wording import valid_text
from fovea.core.chats.chat import Project
from fovea.core.chats.ranking import Hit
from fovea.core.chats.store import Summary
from fovea.core.library.search.query import Match
from fovea.ui.state.small_pictures import SmallPictures
from fovea.ui.widgets.icons import paint_icon
from fovea.ui.widgets.snippets import paint_snippet, places_of
from fovea.ui.widgets.theme import USUAL_LIST_SIZE, Theme

Index = QModelIndex | QPersistentModelIndex
Row = Summary | Project | Hit | str  # a chat, a project, what a search found, or a heading

_ROWS_AT_ONCE = 200
_MAX_TEXT = 2000  # of a caption, in which its match is looked for
_PERIODS = (("Today", 0), ("Yesterday", 1), ("Previous 7 Days", 7), ("Previous 30 Days", 30))


def rows_by_date(summaries: list[Summary], today: date, pinned: Collection[str] = ()) -> list[Row]:
    """Group chats under headings by date. `summaries` are newest first."""
    kept = [summary for summary in summaries if summary.deleted is None]
    at_top = [summary for summary in kept if summary.id in pinned]
    rows: list[Row] = ["Pinned", *at_top] if at_top else []
    kept = [summary for summary in kept if summary.id not in pinned]
    start = 0
    while start < len(kept):
        day = date.fromtimestamp(kept[start].updated)
        periods = ((title, today - timedelta(days)) for title, days in _PERIODS)
        title, first = next((p for p in periods if day >= p[1]), (day.strftime("%B %Y"), day.replace(day=1)))
        since = datetime.combine(first, time()).timestamp()
        end = bisect_left(kept, True, start + 1, key=lambda summary, since=since: summary.updated < since)  # type: ignore[misc]
        rows += [title, *kept[start:end]]
        start = end
    deleted = [summary for summary in summaries if summary.deleted is not None]
    return [*rows, "Recently Deleted", *deleted] if deleted else rows


def rows_found(hits: list[Hit], files: list[Match]) -> list[Row]:
    """Put the Library's files after the chats and captions, and what is merely related last."""
    rows: list[Row] = [hit for hit in hits if hit.has_words]
    listed = {hit.picture for hit in hits if hit.has_words and hit.kind == "picture"}
    own = [
        Hit(file.kind, f"{file.page} {file.path}", file.name, file.text, file.path, match=file)
        for file in files
        if file.path not in listed
    ]
    related = [hit for hit in hits if not hit.has_words]
    if own:
        rows += ["Library", *own]
    if not rows:
        rows.append("No matches")
    if related:
        rows += ["Related", *related]
    return rows


def _title(item: Row) -> str:
    return item if isinstance(item, str) else item.title


def _is_file(item: Row) -> bool:
    return isinstance(item, Hit) and item.kind != "chat"


class _Rows(QStringListModel):
    rows: list[Row]

    def flags(self, index: Index) -> Qt.ItemFlag:
        is_chat = index.isValid() and not isinstance(self.rows[index.row()], str)
        flags = super().flags(index) if is_chat else Qt.ItemFlag.NoItemFlags
        return flags & ~Qt.ItemFlag.ItemIsEditable if is_chat and _is_file(self.rows[index.row()]) else flags


class _Painter(QStyledItemDelegate):
    def __init__(self, view: "ChatList", small_pictures: SmallPictures, theme: Theme) -> None:
        super().__init__(view)
        self._view = view
        self._theme = theme
        self._pictures = small_pictures

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        height = round(29 * self._scale)
        return QSize(50, 2 * height if isinstance(self._view.rows[index.row()], Hit) else height)

    @property
    def _scale(self) -> float:
        return self._theme.list_size / USUAL_LIST_SIZE

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        item = self._view.rows[index.row()]
        colours = self._theme.colours
        # Importing QStyle would build 600 constants before the first paint.
        states = QtWidgets.QStyle.StateFlag
        selected = bool(option.state & states.State_Selected)
        font = QFont(option.font)
        font.setPixelSize(self._theme.list_size)
        small = round(11 * self._scale)
        indent = 48 if isinstance(item, Hit) and item.picture else 10
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if selected or (option.state & states.State_MouseOver and not isinstance(item, str)):
            painter.setPen(
                QColor(colours.accent) if selected and self._view.hasFocus() else QColor(0, 0, 0, 0)
            )
            painter.setBrush(QColor(colours.selected if selected else colours.hover))
            painter.drawRoundedRect(option.rect.toRectF().adjusted(0.5, 1.5, -0.5, -0.5), 7, 7)

        def write(text: str, colour: str, alignment: Qt.AlignmentFlag) -> None:
            area = option.rect.adjusted(indent, 6, -8, -5)
            painter.setFont(font)
            painter.setPen(QColor(colour))
            painter.drawText(
                area,
                alignment,
                painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, area.width()),
            )

        if isinstance(item, str):
            font.setPixelSize(small)
            font.setWeight(QFont.Weight.DemiBold)
            write(item, colours.quiet, Qt.AlignmentFlag.AlignBottom)
        elif isinstance(item, Project):
            side = self._theme.list_size + 3
            box = QRect(option.rect.x() + indent, option.rect.center().y() - side // 2 + 1, side, side)
            paint_icon(painter, box, "folder-simple", colours.quiet)
            indent += side + 9
            write(item.title, colours.text, Qt.AlignmentFlag.AlignVCenter)
        else:
            if isinstance(item, Summary):
                write(
                    item.title, colours.quiet if item.deleted else colours.text, Qt.AlignmentFlag.AlignVCenter
                )
            else:
                write(item.title, colours.text, Qt.AlignmentFlag.AlignTop)
                font.setPixelSize(small)
                font.setWeight(QFont.Weight.Normal)
                self._paint_hit(painter, option.rect, item, font)
        painter.restore()

    def _paint_hit(self, painter: QPainter, cell: QRect, hit: Hit, font: QFont) -> None:
        colours = self._theme.colours
        area = cell.adjusted(48 if hit.picture else 10, round(23 * self._scale), -6, -3)
        if hit.missing:
            paint_snippet(painter, area, "Moved or deleted", (), font, colours.warning)
        elif hit.match:
            paint_snippet(painter, area, hit.text, hit.match.highlights, font, colours.quiet)
        else:
            text = " ".join(hit.text[:_MAX_TEXT].split())
            paint_snippet(painter, area, text, places_of(self._view.words, text), font, colours.quiet)
        box = QRect(cell.x() + 6, cell.y() + 8, 35, 35)
        if hit.kind == "document" and not hit.picture.lower().endswith(".pdf"):
            paint_icon(painter, box.adjusted(5, 5, -5, -5), "file-text", colours.quiet)
        elif hit.picture:
            self._pictures.paint(painter, box, hit.picture, page=(hit.match and hit.match.page) or 1)

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: Index) -> None:
        item = self._view.rows[index.row()]
        if (
            isinstance(editor, QLineEdit)
            and not isinstance(item, str)
            and (title := " ".join(editor.text().split()))
        ):
            self._view.renamed.emit(item.id, valid_text(title))


class ChatList(QListView):
    chosen = Signal(object)  # a Summary, or a Hit
    project_chosen = Signal(object)
    picture_chosen = Signal(int)  # a caption's number
    file_chosen = Signal(object)  # a Hit in the Library
    renamed = Signal(str, str)

    def __init__(self, small_pictures: SmallPictures, theme: Theme) -> None:
        super().__init__(uniformItemSizes=True)
        self.setMouseTracking(True)
        self.words = ""  # that were searched for
        self._rows = _Rows(self)
        self._rows.rows = []
        self._is_marking = False
        self.setAccessibleName("Chats")
        self.setModel(self._rows)
        self.setItemDelegate(_Painter(self, small_pictures, theme))
        small_pictures.loaded.connect(self.viewport().update)
        theme.changed.connect(self.doItemsLayout)
        self.setSelectionMode(QListView.SelectionMode.ExtendedSelection)
        self.setEditTriggers(QListView.EditTrigger.DoubleClicked | QListView.EditTrigger.EditKeyPressed)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.selectionModel().selectionChanged.connect(self._selected)
        self.verticalScrollBar().valueChanged.connect(self._extend)

    @property
    def rows(self) -> list[Row]:
        return self._rows.rows

    @property
    def is_renaming(self) -> bool:
        return self.state() == QListView.State.EditingState

    def chat_at(self, index: Index) -> Summary | Hit | None:
        item = self.rows[index.row()] if index.isValid() else ""
        return None if isinstance(item, str | Project) or _is_file(item) else item

    @property
    def selected_ids(self) -> list[str]:
        """The ids of the selected chats, from the top down."""
        chats = map(self.chat_at, sorted(self.selectedIndexes(), key=QModelIndex.row))
        return [chat.id for chat in chats if chat]

    def rename_current(self) -> None:
        if self.currentIndex().isValid() and not self.is_renaming:
            self.edit(self.currentIndex())

    def selectAll(self) -> None:
        self._show_more(len(self.rows))
        super().selectAll()

    def show_rows(self, rows: list[Row], words: str = "") -> None:
        """Show other rows. A selection of several chats stays."""
        scrolled = self.verticalScrollBar().value()
        selected = set(self.selected_ids)
        self.words = words
        self.setUniformItemSizes(not words)
        self._rows.rows = rows
        self._rows.setStringList([_title(item) for item in rows[: max(self._rows.rowCount(), _ROWS_AT_ONCE)]])
        self.doItemsLayout()
        self.verticalScrollBar().setValue(scrolled)
        if len(selected) > 1:
            self._select(selected)

    def _select(self, chat_ids: set[str]) -> None:
        selection = QItemSelection()
        for index in map(self._rows.index, range(self._rows.rowCount())):
            if (chat := self.chat_at(index)) and chat.id in chat_ids:
                selection.select(index, index)
        self._is_marking = True
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_marking = False

    def _extend(self, scrolled: int) -> None:
        if scrolled > self.verticalScrollBar().maximum() - self.height():
            self._show_more(_ROWS_AT_ONCE)

    def _show_more(self, wanted: int) -> None:
        count = self._rows.rowCount()
        if more := self.rows[count : count + wanted]:
            self._rows.insertRows(count, len(more))
            for at, item in enumerate(more, start=count):
                self._rows.setData(self._rows.index(at), _title(item))

    def mark(self, chat_id: str | None) -> None:
        """Select a chat without opening it."""
        at = next(
            (i for i, item in enumerate(self.rows) if not isinstance(item, str) and item.id == chat_id), -1
        )
        self._is_marking = True
        self.setAutoScroll(False)
        self.selectionModel().setCurrentIndex(
            self._rows.index(at), QItemSelectionModel.SelectionFlag.ClearAndSelect
        )
        self.setAutoScroll(True)
        self._is_marking = False

    def keyboardSearch(self, search: str) -> None:
        """Ignore typing, which would open other chats."""

    def _selected(self) -> None:
        if not self._is_marking and len(indexes := self.selectedIndexes()) == 1:
            item = self.rows[indexes[0].row()]
            if isinstance(item, Hit) and item.match:
                self.file_chosen.emit(item)
            elif isinstance(item, Hit) and _is_file(item):
                self.picture_chosen.emit(int(item.id))
            elif isinstance(item, Project):
                self.project_chosen.emit(item)
            elif not isinstance(item, str):
                self.chosen.emit(item)
