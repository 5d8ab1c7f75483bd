import threading

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QPushButton

from fovea.core.tasks.store import FolderStore
from fovea.ui.widgets.buttons import IconButton
from fovea.ui.widgets.notices import Notice
from tests import checkpoints as ref
from tests import documents
from tests.ui.test_folders_panel import pick
from tests.ui.user import PATIENCE, wrapped_layout_items


def round_trip(user):
    """The names of what Tab reaches, until it is back."""
    start, names = QApplication.focusWidget(), []
    while not names or QApplication.focusWidget() is not start:
        user.press(Qt.Key.Key_Tab)
        focus = QApplication.focusWidget()
        names.append(focus.accessibleName() or (focus.text() if isinstance(focus, QPushButton) else ""))
        assert len(names) < 200
    return names


def is_in_order(names, *wanted):
    return [name for name in names if name in wanted] == list(wanted)


def test_tab_goes_round_a_chat_in_the_order_that_it_is_drawn(launch, tmp_path):
    user = launch(ref.checkpoint("smolvlm"))
    user.window.resize(720, 500)
    user.window.chat.conversation.change_settings(max_tokens=2)
    user.attach(documents.plain(tmp_path / "a.png"))
    user.ask("word " * 300)
    user.wait(
        lambda: any(
            b.accessibleName() == "Retry" and b.isVisible() for b in user.window.findChildren(QPushButton)
        )
    )
    names = round_trip(user)
    assert is_in_order(names, "Attach files", "Chats", "Chat Settings", "Edit", "Retry", "Message"), str(
        names
    )

    bar = user.window.chat.transcript.verticalScrollBar()
    user.wait(lambda: bar.value() > 0)
    end = bar.value()
    user.press(Qt.Key.Key_PageUp)
    assert bar.value() < end


def test_tab_reaches_a_dialogs_new_row_where_it_is_drawn(launch, tmp_path):
    user = launch(ref.checkpoint("smolvlm"))
    user.click("Jobs")
    documents.plain(tmp_path / "a.png")
    user.drop(tmp_path)
    user.sees("1 picture")
    pick(user, "Kind of answer", "Extract Fields")
    user.click("Add a field")
    user.wait(lambda: user.dialog().isActiveWindow())
    assert is_in_order(round_trip(user), "Add Field", "Save Preset", "Cancel", "Done", "Presets")
    user.click("Cancel", user.dialog())


def test_the_focus_goes_home_when_its_button_goes_away(launch):
    user = launch()
    user.window.notice.say("Something")
    user.window.notice.findChild(QPushButton).setFocus()
    user.press(Qt.Key.Key_Space)
    assert QApplication.focusWidget() is user.composer.editor


def test_tab_leaves_nothing_that_points_to_a_notice_once_it_is_gone(launch):
    user = launch()
    user.window.notice.say("Something")
    assert "Dismiss" in round_trip(user)
    user.click("Dismiss")
    user.wait(lambda: not user.window.notice.findChildren(Notice))
    assert wrapped_layout_items() == []


@pytest.mark.parametrize("pictures_come_late", [False, True])
def test_tab_goes_round_a_folder_job(launch, tmp_path, monkeypatch, pictures_come_late):
    may_list, items = threading.Event(), FolderStore.items
    monkeypatch.setattr(
        FolderStore, "items", lambda store, job: may_list.wait(PATIENCE) and items(store, job)
    )
    user = launch(ref.checkpoint("smolvlm"))
    grid = user.window.pages.folders_panel.page.grid
    (tmp_path / "Trip").mkdir()
    documents.plain(tmp_path / "Trip/a.png")
    user.drop(tmp_path / "Trip")
    user.sees("1 picture")
    if not pictures_come_late:
        may_list.set()
        user.wait(lambda: grid.items)
    assert grid.selected == []
    names = round_trip(user)
    may_list.set()
    assert is_in_order(names[names.index("Chats") :], "Chats", "All jobs", "Run", "Pictures"), names
    user.wait(lambda: grid.items)
    assert grid.selected[0].name == "a.png"


def test_a_questions_hidden_buttons_show_while_one_has_the_focus(launch):
    user = launch(ref.checkpoint("smolvlm"))
    user.window.chat.conversation.change_settings(max_tokens=2)
    user.ask("Hello")
    first, *_, last = user.window.chat.transcript.views[0].findChildren(IconButton)
    hidden = last.icon().cacheKey()
    first.setFocus()
    assert last.icon().cacheKey() != hidden
    user.composer.setFocus()
    assert last.icon().cacheKey() == hidden
