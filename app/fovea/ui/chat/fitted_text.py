"""Read-only text that is exactly as tall as its content."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from PySide6.QtCore import QMimeData, QPoint, QSize, Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QDesktopServices,
    QFontMetricsF,
    QGuiApplication,
    QImage,
    QKeyEvent,
    QKeySequence,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QTextBlock,
    QTextBlockFormat,
    QTextCursor,
    QTextOption,
    QWheelEvent,
)
from PySide6.QtWidgets import QMenu, QScrollArea, QSizePolicy, QTextEdit

from fovea.core.chats.finding import pattern_of
from fovea.core.markdown.blocks import BADGE, CITATION, formula_source, text_in
from fovea.ui.chat.selection import Selection, is_numbered
from fovea.ui.chat.text_marks import paint_outline, paint_tick
from fovea.ui.widgets.text_box import wrap_mode_for

_HIGHLIGHT = QColor(255, 214, 10, 90)
_CURRENT_HIGHLIGHT = QColor(255, 190, 10)
_MAX_HIGHLIGHTS = 500


def _qt_length(text: str) -> int:
    """Return its length in UTF-16 units, as Qt counts positions."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


class FittedText(QTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, undoRedoEnabled=False)
        self.setObjectName("bare")
        self.setAcceptDrops(False)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWordWrapMode(QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere)
        self.viewport().setMouseTracking(True)
        self.document().setDocumentMargin(0)
        self.document().setIndentWidth(24)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self.horizontalScrollBar().rangeChanged.connect(self._fit)
        self._html = ""
        self._pressed_link = ""
        self._formulas: Mapping[str, QImage] = {}
        self._matches: list[QTextCursor] = []  # those that are highlighted
        self.selection = Selection(lambda: [self], self)  # an answer gives all its pieces the same one
        self.open_citation: Callable[[int], object] = lambda index: None

    def show_html(self, html: str, formulas: Mapping[str, QImage]) -> None:
        if html != self._html:
            self._html = html
            self._formulas = formulas
            selection = self.textCursor().anchor(), self.textCursor().position()
            self.setWordWrapMode(wrap_mode_for(text_in(html)))
            self.setHtml(html)
            if "<ol" in html:
                self._hang_numbers()
            if selection[0] != selection[1] and max(selection) < self.document().characterCount():
                cursor = self.textCursor()  # a selection outlives the next token
                cursor.setPosition(selection[0])
                cursor.setPosition(selection[1], QTextCursor.MoveMode.KeepAnchor)
                self.setTextCursor(cursor)

    def show_plain(self, text: str) -> None:
        self.setWordWrapMode(wrap_mode_for(text))
        self.setPlainText(text)

    def highlight(self, words: str, current: int) -> list[QTextCursor]:
        """Mark the places where the words stand, and return them. The `current` one stands out."""
        found = list(self._places_of(words)) if words else []
        marks = []
        self._matches = []
        for number, cursor in enumerate(found):
            if abs(number - max(current, 0)) < _MAX_HIGHLIGHTS or number < _MAX_HIGHLIGHTS:
                mark: Any = QTextEdit.ExtraSelection()
                mark.cursor = cursor
                mark.format.setBackground(_CURRENT_HIGHLIGHT if number == current else _HIGHLIGHT)
                if number == current:
                    mark.format.setForeground(QColor("black"))
                marks.append(mark)
                self._matches.append(cursor)
        self.setExtraSelections(marks)
        return found

    def reveal(self, cursor: QTextCursor) -> QPoint:
        """Scroll long code or a wide table sideways to this place, and return it."""
        bar = self.horizontalScrollBar()
        if not 0 <= (x := self.cursorRect(cursor).x()) < self.width():
            bar.setValue(bar.value() + x - self.width() // 2)
        point = self.cursorRect(cursor).topLeft()
        holder = self.parentWidget()
        viewport = holder.parentWidget() if holder else None
        if holder and viewport and isinstance(table := viewport.parentWidget(), QScrollArea):
            table.ensureVisible(self.mapTo(holder, point).x(), 0, 80, 0)
        return point

    def copy(self) -> None:
        if text := self.selection.text():
            QGuiApplication.clipboard().setText(text)

    def selectAll(self) -> None:
        self.selection.select_all()

    def createMimeDataFromSelection(self) -> QMimeData:
        data = QMimeData()
        data.setText(self.selection.text())
        return data

    def loadResource(self, kind: int, name: QUrl | str) -> Any:
        """Return a formula's image. Whatever the text holds, no file or address is opened."""
        return self._formulas.get(QUrl(name).toString())

    def minimumSizeHint(self) -> QSize:
        return QSize(20, 0)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        start = self.textCursor().selectionStart()
        end = self.textCursor().selectionEnd()
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for block in self._blocks() if 'class="checked"' in self._html else ():
                if block.blockFormat().marker() == QTextBlockFormat.MarkerType.Checked:
                    paint_tick(painter, self, block)
            for match in self._matches:
                if max(start, match.selectionStart()) < min(end, match.selectionEnd()):
                    paint_outline(painter, self, match, _CURRENT_HIGHLIGHT)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        elif event.matches(QKeySequence.StandardKey.SelectAll):
            self.selectAll()
        elif event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right) and self.horizontalScrollBar().maximum():
            super().keyPressEvent(event)
        else:
            event.ignore()  # it is the transcript that scrolls

    def wheelEvent(self, event: QWheelEvent) -> None:
        if abs(event.angleDelta().x()) > abs(event.angleDelta().y()):
            super().wheelEvent(event)
        else:
            event.ignore()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        is_left = event.button() == Qt.MouseButton.LeftButton
        self._pressed_link = self.anchorAt(event.position().toPoint()) if is_left else ""
        if not (is_left and self.selection.press(self, event)):
            super().mousePressEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if not event.buttons():
            is_link = self.anchorAt(event.position().toPoint())
            self.viewport().setCursor(
                Qt.CursorShape.PointingHandCursor if is_link else Qt.CursorShape.IBeamCursor
            )
        elif not self.selection.drag(event.globalPosition().toPoint()):
            super().mouseMoveEvent(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        link = self._pressed_link
        self._pressed_link = ""
        self.selection.release()
        super().mouseReleaseEvent(event)
        if (
            link
            and link == self.anchorAt(event.position().toPoint())
            and not self.textCursor().hasSelection()
        ):
            self._open(link)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        link = self.anchorAt(event.pos())
        if link.startswith(CITATION):
            menu.addAction("Show on the Page", lambda: self._open(link))
            menu.addSeparator()
        elif link:
            menu.addAction("Open Link", lambda: QDesktopServices.openUrl(QUrl(link)))
            menu.addAction("Copy Link", lambda: QGuiApplication.clipboard().setText(link))
            menu.addSeparator()
        menu.addAction("Copy", self.copy).setEnabled(bool(self.selection.text()))
        menu.addAction("Select All", self.selectAll)
        menu.popup(event.globalPos())

    def _open(self, link: str) -> None:
        if link.startswith(CITATION):
            self.open_citation(int(link.removeprefix(CITATION)))
        else:
            QDesktopServices.openUrl(QUrl(link))

    def _blocks(self) -> Iterator[QTextBlock]:
        block = self.document().firstBlock()
        while block.isValid():
            yield block
            block = block.next()

    def _places_of(self, words: str) -> Iterator[QTextCursor]:
        """Yield a cursor on each match, in order. A match in a formula's LaTeX selects the whole formula."""
        pattern = pattern_of(words)
        for block in self._blocks():
            start = block.position()
            run_start = start
            run = ""  # the text since the last formula, which a citation's number does not interrupt
            badges: list[int] = []
            for text in re.split("(\ufffc)", block.text()):
                end = start + _qt_length(text)
                whole = self._cursor_on(start, end)
                name = whole.charFormat().toImageFormat().name() if text == "\ufffc" else ""
                if name.startswith(BADGE):
                    badges.append(len(run))
                elif name:
                    yield from self._matches_in(pattern, run, run_start, badges)
                    yield from (whole for _ in pattern.finditer(formula_source(name)))
                    run_start = end
                    run = ""
                    badges = []
                else:
                    run += text
                start = end
            yield from self._matches_in(pattern, run, run_start, badges)

    def _matches_in(
        self, pattern: re.Pattern[str], text: str, start: int, badges: list[int]
    ) -> Iterator[QTextCursor]:
        """Yield a cursor on each match in a text at `start`. Each of `badges` is a place in it that has an image."""
        done = 0
        for found in pattern.finditer(text):
            first = start + _qt_length(text[done : found.start()])
            start = first + _qt_length(found[0])
            done = found.end()
            yield self._cursor_on(
                first + bisect_right(badges, found.start()), start + bisect_left(badges, done)
            )

    def _cursor_on(self, start: int, end: int) -> QTextCursor:
        cursor = QTextCursor(self.document())
        cursor.setPosition(start)
        cursor.setPosition(end, QTextCursor.MoveMode.KeepAnchor)
        return cursor

    def _hang_numbers(self) -> None:
        """Move each list item's number into the margin, where Qt would have drawn its own."""
        self.ensurePolished()
        metrics = QFontMetricsF(self.font())
        numbered = [
            (block, metrics.horizontalAdvance(block.text().partition(" ")[0] + " "))
            for block in self._blocks()
            if is_numbered(block)
        ]
        widest: dict[int, float] = {}  # of each list's numbers
        for block, width in numbered:
            widest[block.textList().objectIndex()] = max(width, widest.get(block.textList().objectIndex(), 0))
        cursor = QTextCursor(self.document())
        cursor.beginEditBlock()
        for block, width in numbered:
            shape = block.blockFormat()
            shape.setTextIndent(-width)
            overhang = widest[block.textList().objectIndex()] - self.document().indentWidth()
            shape.setLeftMargin(shape.leftMargin() + max(overhang, 0))
            cursor.setPosition(block.position())
            cursor.setBlockFormat(shape)
        cursor.endEditBlock()

    def _fit(self) -> None:
        bar = self.horizontalScrollBar()
        self.setFixedHeight(
            math.ceil(self.document().size().height()) + (bar.sizeHint().height() if bar.maximum() else 0)
        )
