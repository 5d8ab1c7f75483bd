"""Small parts that every view uses. Text given to them is never read as markup."""

import html
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from PySide6.QtCore import QMimeData, QSize, Qt
from PySide6.QtGui import (
    QGuiApplication,
    QImage,
    QKeySequence,
    QPainter,
    QPaintEvent,
)
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QProgressBar,
    QVBoxLayout,
    QWidget,
)

if TYPE_CHECKING:
    from PIL import Image

Choice = tuple[str, Callable[[], object]]
MenuItem = tuple[str, Callable[[], object] | None]  # without an action it is disabled
Item = QWidget | QLayout | None  # None is a stretch
Box = TypeVar("Box", bound=QBoxLayout)

READING_WIDTH = 720
HEADER_HEIGHT = 50


def _filled(box: Box, items: Sequence[Item], spacing: int, margins: tuple[int, int]) -> Box:
    box.setContentsMargins(margins[0], margins[1], margins[0], margins[1])
    box.setSpacing(spacing)
    for item in items:
        if item is None:
            box.addStretch(1)
        elif isinstance(item, QLayout):
            box.addLayout(item)
        else:
            box.addWidget(item)
    return box


def row(*items: Item, spacing: int = 8, margins: tuple[int, int] = (0, 0)) -> QHBoxLayout:
    return _filled(QHBoxLayout(), items, spacing, margins)


def column(*items: Item, spacing: int = 8, margins: tuple[int, int] = (0, 0)) -> QVBoxLayout:
    return _filled(QVBoxLayout(), items, spacing, margins)


def frame(name: str, layout: QLayout) -> QFrame:
    """Return a frame around a layout. `name` picks its look in the style sheet."""
    widget = QFrame()
    widget.setObjectName(name)
    widget.setLayout(layout)
    return widget


def centred(widget: QWidget, margins: tuple[int, int] = (24, 0), width: int = READING_WIDTH) -> QHBoxLayout:
    widget.setMaximumWidth(width)
    layout = row(None, widget, None, spacing=0, margins=margins)
    layout.setStretch(1, 1000)
    return layout


def clear(layout: QLayout, start: int = 0) -> None:
    while item := layout.takeAt(start):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)
            inner.deleteLater()


def shared_start(old: Sequence[object], new: Sequence[object]) -> int:
    """Return how many items at the start are the same, and so need not be built again."""
    return next(
        (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new))
    )


def restyle(widget: QWidget, name: str, value: object) -> None:
    if widget.property(name) != value:
        widget.setProperty(name, value)
        if widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):  # or Qt styles it as it is shown
            widget.style().polish(widget)


def label(text: str = "", kind: str = "", *, wrap: bool = False) -> QLabel:
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setProperty("kind", kind)
    return widget


def line_edit(name: str, text: str = "", placeholder: str = "", *, longest: int = 10**6) -> QLineEdit:
    """Return a field for one line. `name` is its accessible name, and its placeholder unless it has another."""
    widget = QLineEdit(text, placeholderText=placeholder or name, maxLength=longest)
    widget.setAccessibleName(name)
    return widget


def caption(text: str) -> str:
    """Escape text for a button or a menu, where a single & would vanish."""
    return text.replace("&", "&&")


def keys_text(keys: str) -> str:
    """Return a shortcut as this system writes it."""
    return QKeySequence(keys).toString(QKeySequence.SequenceFormat.NativeText)


def set_tip(widget: QWidget, text: str) -> None:
    widget.setToolTip(tip_of(text))


def tip_of(text: str) -> str:
    return f"<qt>{html.escape(text)}</qt>" if text else ""


def set_clipboard(text: str, markup: str = "") -> None:
    """Copy text, and its form as HTML if it has one."""
    if not markup:
        QGuiApplication.clipboard().setText(text)
        return
    data = QMimeData()
    data.setText(text)
    data.setHtml(markup)
    QGuiApplication.clipboard().setMimeData(data)


def progress_bar(name: str) -> QProgressBar:
    bar = QProgressBar(maximum=1000, textVisible=False, value=0)
    bar.setAccessibleName(name)
    return bar


def qimage_of(image: "Image.Image") -> QImage:
    """Return a QImage over a picture's bytes, which it keeps alive and does not copy. Any thread may call this."""
    return QImage(image.tobytes("raw", "RGB"), *image.size, 3 * image.width, QImage.Format.Format_RGB888)


class ElidedLabel(QLabel):
    """A label of one line, which is cut with an ellipsis when there is no room."""

    def __init__(
        self, text: str = "", kind: str = "", mode: Qt.TextElideMode = Qt.TextElideMode.ElideRight
    ) -> None:
        super().__init__(text, textFormat=Qt.TextFormat.PlainText)
        self.setProperty("kind", kind)
        self._mode = mode

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.fontMetrics().elidedText(self.text(), self._mode, self.width() + 1)
        QPainter(self).drawText(self.rect(), int(self.alignment()), text)
