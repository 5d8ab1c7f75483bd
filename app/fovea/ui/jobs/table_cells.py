"""Paints the table's cells and its totals row, and makes the editor for a cell."""

from functools import cache
from typing import Literal

from PySide6.QtCore import QAbstractItemModel, QRect, Qt, Signal
from PySide6.QtGui import QColor, QFont, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QComboBox,
    QFrame,
    QLineEdit,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QWidget,
)

from fovea.core.tasks.extract.cells import Cell
from fovea.core.tasks.store import Item
from fovea.ui.jobs.grid import Index
from fovea.ui.jobs.results import Results, note_of
from fovea.ui.jobs.sheet_layout import Field, ItemField, cell_of, column_of
from fovea.ui.jobs.summary import Summary
from fovea.ui.jobs.table_model import LEFT, RIGHT, TableModel, alignment_of
from fovea.ui.state.small_pictures import SmallPictures
from fovea.ui.widgets.icons import paint_icon
from fovea.ui.widgets.theme import Theme

ROW_HEIGHT = 34
PADDING = 10
_AT_END = Qt.TextElideMode.ElideRight
_SIGN = 17  # the room for an icon before a value
_SIGNS: dict[str, tuple[str, Literal["warning", "quiet"]]] = {
    "marked": ("warning", "warning"),
    "inferred": ("sparkle", "quiet"),
}


_colour = cache(QColor)  # a view paints a hundred cells or more for each frame


def _fitted(painter: QPainter, text: str, room: int, mode: Qt.TextElideMode = _AT_END) -> tuple[str, int]:
    """Return the text as one line that fits the room, and its width."""
    metrics = painter.fontMetrics()
    line = " ".join(text[:400].split())
    if (width := metrics.horizontalAdvance(line)) >= room:
        line = metrics.elidedText(line, mode, room)
        width = metrics.horizontalAdvance(line)
    return line, width


class CellDelegate(QStyledItemDelegate):
    """A marked value has a warning sign, and an inferred one is in italics."""

    typed = Signal(int, object, str)

    def __init__(
        self, view: QTableView, model: TableModel, results: Results, pictures: SmallPictures, theme: Theme
    ) -> None:
        super().__init__(view)
        self._view = view
        self._model = model
        self._results = results
        self._pictures = pictures
        self._theme = theme
        self.opened: set[int] = set()  # the rows whose line items are shown, by number

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        colours = self._theme.colours
        item = self._model.item_at(index)
        position = self._model.position_at(index)
        field = self._model.field_at(index)
        whole = option.rect
        box = whole.adjusted(PADDING, 0, -PADDING, 0)
        painter.save()
        if QStyle.StateFlag.State_Selected in option.state:
            self._paint_selection(painter, whole, index, has_field=bool(field))
        painter.fillRect(whole.adjusted(0, whole.height() - 1, 0, 0), _colour(colours.line))
        painter.setPen(_colour(colours.text if position is None and not item.missing else colours.quiet))
        if field:
            self._paint_value(painter, box, item, field, is_first=index.column() == 1)
        elif position is None and not index.column():
            self._paint_file(painter, box, item)
        elif position is None and index.column() > len(self._model.slots):
            icon, colour, _ = self._model.verdict_on(item)
            if icon:
                place = QRect(whole.center().x() - 8, box.center().y() - 7, 16, 16)
                paint_icon(painter, place, icon, getattr(colours, colour))
        painter.restore()

    def _paint_selection(self, painter: QPainter, whole: QRect, index: Index, *, has_field: bool) -> None:
        colours = self._theme.colours
        has_focus = self._view.hasFocus()
        painter.fillRect(whole, _colour(colours.accent_wash if has_focus else colours.card))
        if index == self._view.currentIndex() and (has_field or has_focus):
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(_colour(colours.accent if has_focus else colours.faint))
            painter.drawRoundedRect(whole.toRectF().adjusted(1.5, 2.5, -1.5, -3.5), 6, 6)

    def _paint_file(self, painter: QPainter, box: QRect, item: Item) -> None:
        colours = self._theme.colours
        if items := self._model.items_column:
            if cell_of(item, items).items:
                icon = "caret-down" if item.number in self.opened else "caret-right"
                paint_icon(painter, QRect(box.left() - 2, box.center().y() - 5, 12, 12), icon, colours.quiet)
            box.setLeft(box.left() + 14)
        elif not self._model.has_fields and (job := self._results.job):
            picture = QRect(box.left(), box.top() + 3, 28, box.height() - 7)
            self._pictures.paint(painter, picture, str(job.path / item.name), page=item.page or 1)
            box.setLeft(picture.right() + 8)
            if note_of(item):
                place = QRect(box.right() - 12, box.center().y() - 6, 13, 13)
                paint_icon(painter, place, "warning", colours.warning)
                box.setRight(box.right() - 16)
        title, _ = _fitted(painter, item.title, box.width(), Qt.TextElideMode.ElideMiddle)
        painter.drawText(box, LEFT, title)

    def _paint_value(
        self, painter: QPainter, box: QRect, item: Item, field: Field, *, is_first: bool
    ) -> None:
        colours = self._theme.colours
        cell = cell_of(item, field)
        alignment = alignment_of(column_of(field))
        status = self._results.status_of(item) or (item.note if item.state == "failed" else "")
        if isinstance(field, ItemField) or not (status or cell.is_waiting):
            pass
        elif item.has_answer and item.is_waiting:  # its other cells keep their values
            if cell.is_waiting and (status or not cell.text):
                cell = Cell(status or "Not read")
                painter.setPen(_colour(colours.quiet))
        elif status and (status != "Waiting" or not item.text):
            cell = Cell(status if is_first else None)
            alignment = LEFT
            painter.setPen(_colour(colours.quiet))
        icon, colour = _SIGNS.get(cell.status, ("", "quiet")) if cell.text or cell.doubt else ("", "quiet")
        if cell.status == "inferred":
            font = QFont(painter.font())
            font.setItalic(True)
            painter.setFont(font)
        text, width = _fitted(painter, cell.text, box.width() - _SIGN * bool(icon))
        width += 1 + (0 if not icon else _SIGN if text else 13)
        left = box.right() + 1 - width if alignment == RIGHT else box.left()
        place = QRect(left, box.center().y() - 10, width, 21)
        if cell.doubt:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(_colour(colours.warning_wash))
            painter.drawRoundedRect(place.adjusted(-5, 0, 5, 0), 6, 6)
            painter.setPen(_colour(colours.warning))
        if icon:
            paint_icon(painter, QRect(left, place.top() + 4, 13, 13), icon, getattr(colours, colour))
        painter.drawText(place, RIGHT, text)

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: Index) -> QWidget:
        field = self._model.field_at(index)
        assert field
        column = column_of(field)
        if column.type not in ("choice", "boolean"):
            return QLineEdit(parent, maxLength=10**6)
        editor = QComboBox(parent)
        editor.addItems(["", *(column.choices or ("Yes", "No"))])
        return editor

    def setEditorData(self, editor: QWidget, index: Index) -> None:
        self._edited = self._model.item_at(index).number, self._model.field_at(index)
        if isinstance(editor, QComboBox):
            editor.setCurrentText(index.data())
        elif isinstance(editor, QLineEdit):
            editor.setText(index.data())

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: Index) -> None:
        text = editor.currentText() if isinstance(editor, QComboBox) else editor.property("text")
        self.typed.emit(*self._edited, text)


class TotalsRow(QFrame):
    """The count of rows, and each sum beneath its column."""

    def __init__(self, view: QTableView, model: TableModel, summary: Summary, theme: Theme) -> None:
        super().__init__()
        self.setObjectName("footer")
        self.setAccessibleName("Totals")
        self.setFixedHeight(ROW_HEIGHT)
        self._view = view
        self._model = model
        self._summary = summary
        self._theme = theme
        summary.changed.connect(self._describe)
        view.horizontalScrollBar().valueChanged.connect(lambda: self.update())
        view.horizontalHeader().sectionResized.connect(lambda: self.update())

    def _describe(self) -> None:
        label, totals, _ = self._summary.figures
        self.setAccessibleDescription(
            ", ".join([label, *(f"{name} {text}" for name, text in totals.items())])
        )
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        label, totals, _ = self._summary.figures
        colours = self._theme.colours
        bold = QFont(self.font())
        bold.setWeight(QFont.Weight.DemiBold)
        room = self.width()
        with QPainter(self) as painter:
            painter.setFont(bold)
            painter.setPen(_colour(colours.text))
            for section, slot in enumerate(self._model.slots, start=1):
                if slot.field and (text := totals.get(slot.field.name)):
                    right = (
                        self._view.columnViewportPosition(section) + self._view.columnWidth(section) - PADDING
                    )
                    painter.drawText(QRect(0, 0, right, self.height()), RIGHT, text)
                    room = min(room, right - painter.fontMetrics().horizontalAdvance(text))
            painter.setFont(self.font())
            painter.setPen(_colour(colours.quiet))
            box = QRect(PADDING, 0, room - 2 * PADDING, self.height())
            painter.drawText(box, LEFT, _fitted(painter, label, box.width())[0])
