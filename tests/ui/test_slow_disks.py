"""The UI thread never touches a user's files, since their disk may be asleep or on a network."""

import io
import os
import threading
import traceback

import pytest
from PySide6.QtCore import Qt

from tests import checkpoints as ref
from tests import documents
from tests.ui.user import PATIENCE


class Disk:
    """A folder that notes each call on it from the UI thread, and makes other threads wait while it sleeps."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.ui_calls = []
        self.is_awake = threading.Event()
        self.is_awake.set()
        for module, name in ((os, "stat"), (os, "lstat"), (os, "scandir"), (os, "listdir"), (io, "open")):
            monkeypatch.setattr(module, name, self._watched(getattr(module, name)))

    def _watched(self, call):
        def watched(path=".", *arguments, **options):
            if str(self.folder) in str(path):
                if threading.current_thread() is threading.main_thread():
                    self.ui_calls.append("".join(traceback.format_stack(limit=6)))
                else:
                    self.is_awake.wait(PATIENCE)
            return call(path, *arguments, **options)

        return watched


@pytest.fixture
def disk(tmp_path, monkeypatch):
    for name in ("Holiday", "Model"):
        (tmp_path / "disk" / name).mkdir(parents=True)
    documents.plain(tmp_path / "disk/Holiday/a.png")
    (tmp_path / "disk/Model/config.json").write_text("{}")
    disk = Disk(tmp_path / "disk", monkeypatch)
    yield disk
    disk.is_awake.set()


def test_the_window_goes_on_while_a_dropped_files_disk_wakes(launch, disk):
    user = launch()
    disk.is_awake.clear()
    user.drop(disk.folder / "Holiday/a.png")
    user.type("Still here")
    assert (user.composer.editor.text, user.attached) == ("Still here", [])
    disk.is_awake.set()
    user.wait(lambda: user.attached == ["a.png"])
    assert disk.ui_calls == []


@pytest.mark.parametrize("is_dropped", [True, False], ids=["dropped", "opened"])
def test_a_question_waits_for_a_file_whose_disk_is_asleep(launch, disk, is_dropped):
    user = launch(ref.checkpoint("smolvlm"))
    picture = disk.folder / "Holiday/a.png"
    disk.is_awake.clear()
    user.drop(picture) if is_dropped else user.window.opener.open_paths([picture])
    user.send("What is this?")
    assert not user.chat.messages
    user.sees("a.png", user.composer.tray)
    disk.is_awake.set()
    user.answer()
    question = user.chat.thread()[0]
    assert (question.text, [file.name for file in question.attachments]) == ("What is this?", ["a.png"])


def test_a_waiting_question_stays_unsent_if_the_drop_was_a_folder(launch, disk):
    user = launch(ref.checkpoint("smolvlm"))
    disk.is_awake.clear()
    user.drop(disk.folder / "Holiday")
    user.send("What is this?")
    disk.is_awake.set()
    user.wait(lambda: user.window.pages.shows_jobs)
    assert (user.chat.messages, user.chat.draft.text) == ({}, "What is this?")
    user.wait(lambda: not user.window.chat.conversation.arriving)


def test_a_slow_file_goes_to_the_chat_that_it_was_dropped_on(launch, disk):
    user = launch()
    first = user.chat
    disk.is_awake.clear()
    user.drop(disk.folder / "Holiday/a.png")
    user.window.open_chats.start_new()
    disk.is_awake.set()
    user.wait(lambda: first.draft.attachments)
    assert user.chat is not first
    assert user.attached == []


@pytest.mark.parametrize("is_erased", [False, True], ids=["deleted", "deleted for good"])
def test_a_slow_file_does_not_bring_a_deleted_chat_back(launch, disk, tmp_path, is_erased):
    user = launch(ref.checkpoint("smolvlm"))
    user.window.chat.conversation.change_settings(max_tokens=2)
    user.ask("A secret")
    chat, chats = user.chat, user.window.services.chats
    disk.is_awake.clear()
    user.drop(disk.folder / "Holiday/a.png")
    user.window.open_chats.delete(chat.id)
    if is_erased:
        user.window.open_chats.erase(chat.id)
    disk.is_awake.set()
    user.attach(disk.folder / "Holiday/a.png")
    user.window.open_chats.save()
    stored = []
    chats.load(chat.id, stored.append)
    user.wait(lambda: stored)
    assert (chat.draft.attachments, bool(chat.deleted)) == ((), True)
    assert stored[0] is None if is_erased else stored[0].deleted


def test_a_file_whose_disk_never_answers_can_be_removed(launch, disk):
    user = launch(ref.checkpoint("smolvlm"))
    user.window.chat.conversation.change_settings(max_tokens=2)
    disk.is_awake.clear()
    user.drop(disk.folder / "Holiday/a.png")
    user.send("What is this?")
    user.click("Remove a.png")
    assert not user.chat.messages
    user.click("Send")
    user.answer()
    disk.is_awake.set()
    user.attach(disk.folder / "Model/config.json")
    assert (user.chat.thread()[0].attachments, user.attached) == ((), ["config.json"])


@pytest.mark.parametrize(
    "key", [Qt.Key.Key_Escape, Qt.Key.Key_A, None], ids=["Escape", "more typing", "Stop"]
)
def test_a_waiting_question_can_be_taken_back(launch, disk, key):
    user = launch(ref.checkpoint("smolvlm"))
    disk.is_awake.clear()
    user.drop(disk.folder / "Holiday/a.png")
    user.send("What is")
    user.sees("Sends when the files are open")
    user.press(key) if key else user.click("Stop")
    assert user.composer.send_button.accessibleName() == "Send"
    disk.is_awake.set()
    user.wait(lambda: not user.window.chat.conversation.arriving)
    assert (user.chat.messages, user.attached) == ({}, ["a.png"])


def test_models_are_found_while_the_first_files_disk_wakes(launch, disk):
    disk.is_awake.clear()
    user = launch(ref.checkpoint("smolvlm"), files=[disk.folder / "Holiday/a.png"])
    assert (bool(user.window.chat.conversation.model), user.attached) == (True, [])
    disk.is_awake.set()
    user.wait(lambda: user.attached == ["a.png"])


def test_a_slow_drop_is_for_the_page_that_it_was_made_on(launch, disk):
    user = launch()
    pages = user.window.pages
    disk.is_awake.clear()
    user.drop(disk.folder / "Holiday/a.png")
    pages.show_folders()
    disk.is_awake.set()
    user.wait(lambda: user.attached == ["a.png"])
    assert pages.shows_jobs

    disk.is_awake.clear()
    user.drop(disk.folder / "Holiday")
    pages.show_models()
    disk.is_awake.set()
    user.wait(lambda: user.window.services.folders.jobs)


def test_a_picture_dropped_with_a_models_folder_is_attached(launch, disk):
    user = launch()
    user.drop(disk.folder / "Model", disk.folder / "Holiday/a.png")
    user.wait(lambda: user.attached == ["a.png"])
    assert user.window.pages.models_panel.isVisible()


def test_every_way_in_leaves_the_disk_to_other_threads(launch, disk):
    holiday = disk.folder / "Holiday"
    user = launch(files=[holiday / "a.png", holiday])
    window = user.window
    user.wait(lambda: user.attached == ["a.png"])
    user.wait(lambda: window.services.folders.jobs)

    window.pages.chat_in_front()
    user.drop(holiday)
    user.wait(window.pages.folders_panel.isVisible)
    user.drop(disk.folder / "Model")
    user.wait(window.pages.models_panel.isVisible)
    user.drop(holiday)
    user.sees("There is no model in “Holiday”")

    window.pages.show_library()
    user.drop(holiday)
    user.wait(lambda: window.services.library.folders)
    user.drop(holiday / "a.png")
    user.sees("Finding similar pictures needs a model")

    window.pages.show_folders().take_document(holiday / "a.png")
    user.wait(lambda: len(window.services.folders.jobs) == 2)
    window.pages.chat_in_front().show_settings()
    user.click("Advanced")
    user.dialog().show_adapter(str(holiday))
    user.sees("No adapter is in “Holiday”", user.dialog())
    user.dialog().reject()
    assert disk.ui_calls == []
