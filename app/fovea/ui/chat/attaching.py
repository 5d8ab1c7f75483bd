"""Takes files into a draft: copies them at once, opens them in order, and asks for passwords."""

from collections import deque
from collections.abc import Callable
from concurrent import futures
from functools import partial
from pathlib import Path

import shiboken6
from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QDialog, QWidget

from fovea.core.base.errors import FoveaError, sentence_of
from fovea.core.base.temporary import remove_leftovers
from fovea.core.library.attachments import Attachment
from fovea.core.macos.pasteboard import Delivery
from fovea.core.readers.common.limits import MAX_ATTACHMENTS, PasswordNeeded
from fovea.core.readers.common.parts import Box
from fovea.core.readers.document import Document
from fovea.core.readers.source import Source
from fovea.ui.chat.conversation import Conversation, Placeholder
from fovea.ui.chat.services import ChatServices
from fovea.ui.widgets.drops import Arrival, promised_arrival
from fovea.ui.widgets.password_dialog import PasswordDialog

# Long enough to copy a screenshot, whose file can vanish as the drop ends; too short to be felt.
_SECONDS_TO_COPY = 0.01
SECONDS_FOR_A_PROMISE = 60.0  # Photos may have to download the original
_PROMISED = "Dropped file"


class Attacher(QObject):
    """Opens files for drafts. A file whose placeholder has been removed meanwhile is dropped without a word."""

    # A file, or a part of one, was left out: its name, and why (empty if cancelled).
    refused = Signal(str, str)

    def __init__(self, services: ChatServices, window: QWidget) -> None:
        super().__init__(window)
        self._services = services
        self._window = window
        self._waiting: deque[tuple[Placeholder, Source]] = deque()  # the first is being opened
        self.dialog: QDialog | None = None
        services.tasks.run("intake", remove_leftovers)

    def take(self, conversation: Conversation, arrivals: list[Arrival]) -> None:
        room = self._room(conversation) - len(conversation.arriving)
        if left_out := arrivals[max(room, 0) :]:
            self._refuse_rest(left_out[0].name)
        copies = []
        for arrival in arrivals[: max(room, 0)]:
            place = Placeholder(conversation, arrival.name)
            copied = partial(self._copied, place)
            failed = partial(self._refuse, place)
            copies.append(self._services.tasks.run("copying", arrival.copy, copied, on_error=failed))
        futures.wait(copies, timeout=_SECONDS_TO_COPY)
        conversation.draft_changed.emit()

    def expect(self, conversation: Conversation) -> Delivery:
        """Hold a place in the draft for a file that another app has promised. One that is late still attaches."""
        timer = QTimer(self, singleShot=True)
        place = Placeholder(conversation, _PROMISED)
        is_waiting = True
        is_wanted = True

        def arrive(outcome: Path | FoveaError) -> None:
            nonlocal is_waiting, is_wanted
            if not shiboken6.isValid(conversation):
                return
            if is_waiting:
                is_waiting = False
                is_wanted = place.is_held
                timer.stop()
                timer.deleteLater()
            elif conversation.chat.deleted:
                is_wanted = False
            if is_wanted and isinstance(outcome, FoveaError):
                self.refused.emit(_PROMISED, sentence_of(outcome))
                place.remove()
            elif is_wanted and isinstance(outcome, Path):
                place.hand_over()
                self.take(conversation, [promised_arrival(outcome)])

        late = FoveaError(
            "The other app has not handed over a dropped file. Export it there, and attach that."
        )
        timer.timeout.connect(partial(arrive, late))
        timer.start(round(1000 * SECONDS_FOR_A_PROMISE))
        conversation.draft_changed.emit()
        return lambda outcome: self._services.tasks.post(partial(arrive, outcome))

    def take_region(self, conversation: Conversation, whole: Attachment, page: int, box: Box) -> None:
        if self._room(conversation) < 1:
            self.refused.emit(whole.name, f"A message can hold {MAX_ATTACHMENTS} pictures.")
        else:
            self._add(
                Placeholder(conversation, f"Part of {whole.name}"),
                partial(self._services.chats.attachments.add_region, whole, box, page),
            )

    def take_page(self, conversation: Conversation, document: Attachment, page: int) -> None:
        store = self._services.chats.attachments
        if self._room(conversation) < 1:
            self.refused.emit(document.name, f"A message can hold {MAX_ATTACHMENTS} pictures.")
        else:
            self._add(Placeholder(conversation, document.name), lambda: store.add(store.open(document), page))

    def _room(self, conversation: Conversation) -> int:
        return MAX_ATTACHMENTS - len(conversation.chat.draft.attachments)

    def _copied(self, place: Placeholder, source: Source) -> None:
        place.name = source.name
        self._waiting.append((place, source))
        if len(self._waiting) == 1:
            self._open()

    def _open(self, password: str | None = None) -> None:
        source = self._waiting[0][1]
        self._services.tasks.run(
            "intake", partial(source.open, password), self._move_on, on_error=self._not_opened
        )

    def _not_opened(self, error: Exception) -> None:
        place, _ = self._waiting[0]
        if isinstance(error, PasswordNeeded) and place.is_held:
            dialog = PasswordDialog(str(error), self._window)
            self._ask(dialog, lambda: self._open(dialog.password.text()))
        else:
            self._refuse(place, error)
            self._move_on(None)

    def _ask(self, dialog: QDialog, accepted: Callable[[], None]) -> None:
        def answered(result: int) -> None:
            self.dialog = None
            dialog.deleteLater()
            if result:
                accepted()
            else:
                self.refused.emit(self._waiting[0][1].name, "")
                self._move_on(None)

        self.dialog = dialog
        dialog.finished.connect(answered)
        dialog.open()

    def _move_on(self, document: Document | None) -> None:
        """Attach the first waiting file if it has opened, and open the next."""
        place, source = self._waiting.popleft()
        tasks = self._services.tasks
        if document and place.is_held:
            tasks.run("intake", document.attached_documents, partial(self._add_inner, place))
            self._add(place, partial(self._services.chats.attachments.attach, document))
            tasks.run("intake", source.close, lambda _: self._report_left_out(source))
        else:
            tasks.run("intake", source.close)
            place.remove()
        if self._waiting:
            self._open()

    def _add_inner(self, outer: Placeholder, documents: list[Document]) -> None:
        """Give each file inside a PDF a chip of its own."""
        conversation = outer.conversation
        store = self._services.chats.attachments
        for document in documents if outer.is_held else ():
            if self._room(conversation) <= len(conversation.arriving):
                self._refuse_rest(document.name)
                return
            self._add(Placeholder(conversation, document.name), partial(store.attach, document))

    def _refuse_rest(self, name: str) -> None:
        sentence = f"A message can hold {MAX_ATTACHMENTS} pictures, so all from “{name}” on were left out."
        self.refused.emit(name, sentence)

    def _report_left_out(self, source: Source) -> None:
        for sentence in source.notices:
            self.refused.emit(source.name, sentence)

    def _add(self, place: Placeholder, work: Callable[[], Attachment]) -> None:
        def attach(attachment: Attachment) -> None:
            if place.is_held:
                place.conversation.attach(attachment)
            place.remove()

        self._services.tasks.run("intake", work, attach, on_error=partial(self._refuse, place))

    def _refuse(self, place: Placeholder, error: Exception) -> None:
        if place.is_held:
            self.refused.emit(place.name, sentence_of(error))
        place.remove()
