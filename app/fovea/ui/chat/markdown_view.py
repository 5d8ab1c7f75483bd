"""Shows Markdown as it streams. Parsing is off the UI thread, and drawing is a block at a time."""

from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QFontMetricsF, QPaintEvent
from PySide6.QtWidgets import QWidget

from fovea.core.base.deferred import deferred
from fovea.core.markdown.blocks import Block, Code, Mark, Prose, Table
from fovea.ui.chat.badges import badges_in
from fovea.ui.chat.fitted_text import FittedText
from fovea.ui.chat.formulas import Ink, formulas_in
from fovea.ui.chat.selection import Selection
from fovea.ui.chat.table_view import TableView
from fovea.ui.chat.text_views import CodeView, Look, ProseView
from fovea.ui.state.tasks import Tasks
from fovea.ui.widgets.basic import clear, column, shared_start
from fovea.ui.widgets.theme import Colours, Theme

if TYPE_CHECKING:
    from fovea.core.markdown import marking
else:
    [marking] = deferred("fovea.core.markdown.marking")

_VIEWS: dict[type, Any] = {Prose: ProseView, Code: CodeView, Table: TableView}
_REST_MILLISECONDS = 40
_Content = tuple[str, tuple[Mark, ...]] | list[Block]
_NOTHING: _Content = "", ()


class MarkdownView(QWidget):
    drawn = Signal()  # all that was parsed is now shown
    citation_clicked = Signal(int)  # its index

    def __init__(self, tasks: Tasks, theme: Theme) -> None:
        super().__init__()
        self._tasks = tasks
        self._theme = theme
        self._wanted = _NOTHING
        self._parsed = _NOTHING
        self._busy = False
        self._blocks: list[Block] = []
        self._views: list[Any] = []
        self._shown: list[Block | None] = []
        self._stack = column(spacing=8)
        self._look = Look(theme.colours, theme.text_size, {})
        self.selection = Selection(self.text_widgets, self)
        self.setLayout(self._stack)
        theme.changed.connect(self._redraw)

    @property
    def is_settled(self) -> bool:
        return not self._busy

    def text_widgets(self) -> list[FittedText]:
        return [piece for view in self._views for piece in view.text_widgets()]

    def set_text(self, text: str, marks: tuple[Mark, ...] = ()) -> None:
        self._show((text, marks))

    def set_blocks(self, blocks: list[Block]) -> None:
        self._show(blocks)

    def _show(self, content: _Content) -> None:
        self._wanted = content
        if not self._busy:
            self._catch_up()

    def _catch_up(self) -> None:
        self._busy = self._wanted != self._parsed
        if self._busy:
            self._parsed = self._wanted
            theme = self._theme
            font = self.font()
            font.setPixelSize(theme.text_size)
            ink = Ink(
                theme.colours.text, theme.text_size, QFontMetricsF(font).xHeight(), self.devicePixelRatioF()
            )
            parse = partial(_parse, self._wanted, theme.colours, ink, self._tasks)
            self._tasks.run("markdown", parse, self._receive, owner=self)

    def _receive(self, parsed: tuple[list[Block], Look]) -> None:
        blocks, look = parsed
        ratios = {image.devicePixelRatio() for each in (look, self._look) for image in each.formulas.values()}
        if look[:2] != self._look[:2] or len(ratios) > 1:
            self._keep_first(0)
        self._blocks = blocks
        self._look = look
        self._keep_first(
            shared_start([type(view) for view in self._views], [_VIEWS[type(block)] for block in blocks])
        )
        self._draw_next()

    def _keep_first(self, count: int) -> None:
        clear(self._stack, count)
        del self._views[count:], self._shown[count:]

    def _draw_next(self) -> None:
        for index, block in enumerate(self._blocks):
            if index == len(self._views):
                self._views.append(_VIEWS[type(block)]())
                self._shown.append(None)
                self._stack.addWidget(self._views[index])
            if self._shown[index] != block:
                is_whole = self._views[index].show_block(block, self._look)
                for piece in self._views[index].text_widgets():
                    piece.selection = self.selection
                    piece.open_citation = self.citation_clicked.emit
                self._shown[index] = block if is_whole else None
                QTimer.singleShot(1, self, self._draw_next)
                return
        self.drawn.emit()
        QTimer.singleShot(_REST_MILLISECONDS, self, self._catch_up)

    def paintEvent(self, event: QPaintEvent) -> None:
        """Draw the formulas again if the screen's resolution has changed."""
        formula = next(iter(self._look.formulas.values()), None)
        if formula and formula.devicePixelRatio() != self.devicePixelRatioF() and not self._busy:
            self._redraw()

    def _redraw(self) -> None:
        self._parsed = _NOTHING
        self._show(self._wanted)


def _parse(content: _Content, colours: Colours, ink: Ink, tasks: Tasks) -> tuple[list[Block], Look]:
    blocks = content if isinstance(content, list) else marking.marked_blocks(*content, tasks.pauser())
    return blocks, Look(
        colours, ink.text_size, {**formulas_in(blocks, ink), **badges_in(blocks, colours, ink)}
    )
