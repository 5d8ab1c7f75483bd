"""What a question and an answer in the transcript have in common."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QEnterEvent
from PySide6.QtWidgets import QMenu, QWidget

from fovea.core.chats.chat import Message
from fovea.ui.chat.conversation import Conversation
from fovea.ui.widgets.basic import clear, label, row
from fovea.ui.widgets.buttons import IconButton, icon_button

if TYPE_CHECKING:
    from fovea.ui.chat.fitted_text import FittedText


class MessageView(QWidget):
    """The base of a question's and an answer's view.

    Its actions show while the pointer is over it, or one of them has the focus.
    """

    drawn = Signal()

    def __init__(self, message: Message, conversation: Conversation) -> None:
        super().__init__()
        self.message = message
        self.rival: Message | None = None  # the answer that is shown beside it
        self._conversation = conversation
        self._actions = row(spacing=0)
        self._buttons: list[IconButton] = []
        self._always_shows_actions = False

    @property
    def is_settled(self) -> bool:
        return True

    def text_widgets(self) -> list["FittedText"]:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    def show_change(self, message: Message) -> None:
        """Show an answer's new words, if it is in this view."""

    def enterEvent(self, event: QEnterEvent) -> None:
        self._reveal_actions(True)

    def leaveEvent(self, event: QEvent) -> None:
        self._reveal_actions(False)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        for widget in self._buttons:
            menu.addAction(widget.accessibleName(), widget.click).setEnabled(widget.isEnabled())
        if self._buttons:
            menu.popup(event.globalPos())

    def _set_actions(self, buttons: list[IconButton], *, with_versions: bool = True) -> None:
        clear(self._actions)
        self._buttons = buttons
        if with_versions:
            self._add_versions()
        for widget in buttons:
            self._actions.addWidget(widget)
            widget.focus_changed.connect(self._follow_focus)
        self._follow_focus()

    def _follow_focus(self) -> None:
        self._reveal_actions(self.underMouse())

    def _reveal_actions(self, is_hovered: bool) -> None:
        is_shown = (
            is_hovered or self._always_shows_actions or any(widget.hasFocus() for widget in self._buttons)
        )
        for widget in self._buttons:
            widget.conceal(not is_shown)

    def _add_versions(self) -> None:
        conversation = self._conversation
        versions = conversation.chat.versions(self.message)
        if len(versions) < 2:
            return
        at = versions.index(self.message)
        for name, title, to in (
            ("caret-left", "Previous version", at - 1),
            ("caret-right", "Next version", at + 1),
        ):
            step = icon_button(name, title, partial(conversation.show_version, versions[to % len(versions)]))
            step.setEnabled(0 <= to < len(versions) and not conversation.answer)
            self._actions.addWidget(step)
        self._actions.insertWidget(1, label(f"{at + 1} of {len(versions)}", "quiet"))
