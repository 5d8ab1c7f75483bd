"""Buttons of each kind that the style sheet knows."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Generic, TypeVar

from PySide6.QtCore import QEvent, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QActionGroup, QFocusEvent, QGuiApplication, QPalette
from PySide6.QtWidgets import (
    QButtonGroup,
    QDialog,
    QFrame,
    QHBoxLayout,
    QMenu,
    QPushButton,
    QSizePolicy,
)

from fovea import version
from fovea.ui.widgets.basic import Choice, MenuItem, caption, row, set_tip
from fovea.ui.widgets.icons import SIDE, Colour, icon

T = TypeVar("T")


def button(
    text: str,
    action: Callable[[], object] | None = None,
    kind: str = "",
    *,
    name: str = "",
    base: QPushButton | None = None,
) -> QPushButton:
    widget = base or QPushButton()
    widget.setText(caption(text))
    widget.setAutoDefault(False)
    widget.setProperty("kind", kind)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # as on a Mac, a click leaves the cursor where it is
    widget.setAttribute(Qt.WidgetAttribute.WA_LayoutUsesWidgetRect)  # macOS would allow for a native bezel
    if name:
        widget.setAccessibleName(name)
        set_tip(widget, name)
    if action:
        widget.clicked.connect(lambda: action())
    return widget


class IconButton(QPushButton):
    focus_changed = Signal()

    def __init__(
        self, name: str, colour: Colour = QPalette.ColorRole.PlaceholderText, side: int = SIDE
    ) -> None:
        super().__init__()
        self._colour = colour
        self._is_concealed = False
        self.setIconSize(QSize(side, side))
        self.show_icon(name)

    def show_icon(self, name: str) -> None:
        self._name = name
        self.setIcon(
            icon(name, "transparent" if self._is_concealed else self._colour, self.iconSize().width())
        )

    def conceal(self, is_concealed: bool) -> None:
        """Hide or show the icon. Unlike a hidden button it keeps its room, and Tab and VoiceOver still reach it."""
        if is_concealed != self._is_concealed:
            self._is_concealed = is_concealed
            self.show_icon(self._name)

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        self.focus_changed.emit()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self.focus_changed.emit()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() in (QEvent.Type.PaletteChange, QEvent.Type.StyleChange):
            self.show_icon(self._name)
        super().changeEvent(event)


def icon_button(
    name: str, label: str, action: Callable[[], object] | None = None, kind: str = "icon"
) -> IconButton:
    """Return a button that shows only an icon. `label` is its tooltip and its accessible name."""
    colours: dict[str, Colour] = {"send": "white", "token": QPalette.ColorRole.Link}
    widget = IconButton(
        name, colours.get(kind, QPalette.ColorRole.PlaceholderText), 12 if kind == "token" else SIDE
    )
    button("", action, kind, name=label, base=widget)
    return widget


def labelled_button(
    name: str, text: str, action: Callable[[], object] | None = None, kind: str = ""
) -> IconButton:
    """Return a button with an icon and a title."""
    button(f" {text}", action, kind, base=(widget := IconButton(name, QPalette.ColorRole.Text, 14)))
    widget.setAccessibleName(text)
    return widget


def popup(name: str, options: Mapping[T, str], current: T, choose: Callable[[T], object]) -> QPushButton:
    """A pop-up button, which shows the option that is chosen."""

    def select(value: T) -> None:
        widget.setText(caption(options[value]))
        choose(value)

    widget = button(options[current], kind="popup")
    widget.setAccessibleName(name)
    widget.setMenu(menu := QMenu(widget))
    group = QActionGroup(menu)
    for value, title in options.items():
        item = group.addAction(menu.addAction(caption(title), partial(select, value)))
        item.setCheckable(True)
        item.setChecked(value == current)
    return widget


def add_items(menu: QMenu, items: Sequence[MenuItem]) -> None:
    for title, action in items:
        if action:
            menu.addAction(caption(title), action)
        else:
            menu.addAction(caption(title)).setEnabled(False)


def attach_menu(widget: QPushButton, *groups: Callable[[], Sequence[MenuItem]]) -> QPushButton:
    """Give a button a menu that is filled each time it opens, with a line between the groups."""

    def fill() -> None:
        menu.clear()
        for group in groups:
            if (items := group()) and not menu.isEmpty():
                menu.addSeparator()
            add_items(menu, items)

    widget.setMenu(menu := QMenu(widget))
    menu.aboutToShow.connect(fill)
    return widget


def menu_button(name: str, choices: Callable[[], Sequence[MenuItem]]) -> QPushButton:
    """Return a button whose menu picks one of several things. Its two chevrons say so."""
    return attach_menu(button(name, kind="popup", name=name), choices)


def action_button(name: str, actions: Callable[[], Sequence[MenuItem]], kind: str = "") -> QPushButton:
    """Return a button with a menu of commands, which has one chevron."""
    widget = button(name, kind=kind, name=name)
    widget.setProperty("pulls_down", True)
    return attach_menu(widget, actions)


def copy_button(title: str, content: Callable[[], str], *, shows_title: bool = False) -> IconButton:
    def copy() -> None:
        QGuiApplication.clipboard().setText(content())
        widget.show_icon("check")
        QTimer.singleShot(1200, widget, lambda: widget.show_icon("copy"))

    widget = (labelled_button if shows_title else icon_button)("copy", title, copy)
    return widget


def copy_details(details: str) -> Choice:
    return "Copy Details", lambda: QGuiApplication.clipboard().setText(f"Fovea {version()}\n{details}")


class Segments(QFrame, Generic[T]):
    """A segmented control. Each option is a title, or a ready button."""

    def __init__(
        self, options: Mapping[T, str | QPushButton], current: T, choose: Callable[[T], object]
    ) -> None:
        super().__init__()
        self.setObjectName("segments")
        self.current = current
        self._choose = choose
        self._buttons = {
            value: button(option, kind="segment") if isinstance(option, str) else option
            for value, option in options.items()
        }
        group = QButtonGroup(self)
        for value, segment in self._buttons.items():
            segment.setCheckable(True)
            segment.setChecked(value == current)
            segment.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
            segment.clicked.connect(lambda _=False, value=value: self.select(value))
            group.addButton(segment)
        self.setLayout(row(*self._buttons.values(), spacing=0, margins=(2, 2)))
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)

    def select(self, value: T) -> None:
        self._buttons[value].setChecked(True)
        self.current = value
        self._choose(value)


def dialog_buttons(dialog: QDialog, default: QPushButton) -> QHBoxLayout:
    default.setParent(dialog)
    default.setDefault(True)
    return row(button("Cancel", dialog.reject), default)
