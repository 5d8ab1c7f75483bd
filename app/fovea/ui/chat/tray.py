"""The draft's attachments, each with a note on how well the model will see it."""

from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QScrollArea

from fovea.core.base.wording import counted, distinct_names
from fovea.core.chats.chat import Collection
from fovea.core.ipc.labels import cost_meaning, cost_text
from fovea.core.ipc.protocol import Event, Measure, Measured
from fovea.core.library.attachments import Attachment
from fovea.ui.chat.conversation import Placeholder
from fovea.ui.chat.document_chips import CollectionChip, DocumentChip
from fovea.ui.chat.open_chats import OpenChats
from fovea.ui.chat.read_ahead import Reader
from fovea.ui.chat.services import ChatServices
from fovea.ui.chat.sound_buttons import PlayButton
from fovea.ui.chat.thumbnails import CHIP_PICTURE, Chip, Thumbnail, plain_note
from fovea.ui.widgets.basic import clear, frame, row

_ARRIVALS_SHOWN = 3


class Tray(QScrollArea):
    viewed = Signal(object)  # an Attachment
    pages_wanted = Signal(object)  # a document, to choose some of
    measured = Signal()
    given_up = Signal()  # on files that were still being opened

    def __init__(self, chats: OpenChats, services: ChatServices) -> None:
        super().__init__(widgetResizable=True)
        self._chats = chats
        self._services = services
        self.chips: dict[Attachment, Chip] = {}
        self.measurement: Measured | None = None
        self._asked: Measure | None = None
        self.reader = Reader(chats, services, self)
        self.reader.changed.connect(self._show_reading)
        self._collection = row()
        self._shown_collection: Collection | None = None
        self._attached = row()
        self._arriving = row()
        self.setWidget(frame("bare", row(self._collection, self._attached, self._arriving, None)))
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.horizontalScrollBar().rangeChanged.connect(self._fit)
        self._fit()

    def refresh(self) -> None:
        attachments = self._chats.current.chat.draft.attachments
        arriving = self._chats.current.arriving
        for gone in self.chips.keys() - set(attachments):
            self.chips[gone].hide()
            self.chips.pop(gone).deleteLater()
        for index, attachment in enumerate(attachments):
            if attachment not in self.chips:
                self.chips[attachment] = self._chip_of(attachment)
                self._attached.insertWidget(index, self.chips[attachment])
                QTimer.singleShot(30, self, self._show_newest)
        names = distinct_names([attachment.name for attachment in attachments])
        for attachment, name in zip(attachments, names, strict=True):
            self.chips[attachment].show_whole_name(name)
        clear(self._arriving)
        for place in arriving[:_ARRIVALS_SHOWN]:
            self._arriving.addWidget(Chip(place.name, remove=partial(self._give_up, [place])))
        if rest := arriving[_ARRIVALS_SHOWN:]:
            self._arriving.addWidget(
                Chip(counted(len(rest), "more file"), remove=partial(self._give_up, rest))
            )
        collection = self._chats.current.chat.draft.collection
        if collection != self._shown_collection:
            self._shown_collection = collection
            clear(self._collection)
            if collection:
                self._collection.addWidget(
                    CollectionChip(collection, self._services, self._remove_collection)
                )
        self.setVisible(bool(attachments or arriving or collection))
        self._measure(tuple(item for item in attachments if not item.pages))

    def _chip_of(self, attachment: Attachment) -> Chip:
        view = partial(self.viewed.emit, attachment)
        remove = partial(self._remove, attachment)
        if attachment.pages:
            return DocumentChip(
                attachment, self._services, view, partial(self.pages_wanted.emit, attachment), remove
            )
        if attachment.samples:
            return Chip(attachment.name, PlayButton(attachment, CHIP_PICTURE, self._services), remove)
        picture = Thumbnail(attachment, CHIP_PICTURE, self._services)
        picture.clicked.connect(lambda: view())
        return Chip(attachment.name, picture, remove)

    def _show_reading(self) -> None:
        progress = self.reader.progress
        fraction = 0.0
        if progress and progress.phase != "loading":  # image encoding takes longer than prefill
            fraction = (
                0.8 + 0.19 * progress.fraction if progress.phase == "reading" else 0.8 * progress.fraction
            )
        for chip in self.chips.values():
            chip.show_reading(1.0 if self.reader.is_read else fraction if progress else None)

    def _show_newest(self) -> None:
        self.horizontalScrollBar().setValue(self.horizontalScrollBar().maximum())

    def _fit(self) -> None:
        self.setFixedHeight(CHIP_PICTURE.height() + 10 + (10 if self.horizontalScrollBar().maximum() else 0))

    def _remove(self, attachment: Attachment) -> None:
        kept = tuple(other for other in self._chats.current.chat.draft.attachments if other != attachment)
        self._chats.current.change_draft(attachments=kept)

    def _give_up(self, places: list[Placeholder]) -> None:
        self.given_up.emit()
        for place in places:
            place.remove()

    def _remove_collection(self) -> None:
        self._chats.current.change_draft(collection=None)

    def _measure(self, attachments: tuple[Attachment, ...]) -> None:
        spec = self._chats.current.spec
        detail = self._chats.current.chat.settings.detail
        files = [*map(self._services.chats.attachments.file_of, attachments)]
        request = Measure(spec, files, detail) if spec and files else None
        if request != self._asked:
            self._asked = request
            self.measurement = None
            if request:
                self._services.engine.submit(request, partial(self._on_event, request))
        self._annotate()

    def _on_event(self, request: Measure, event: Event) -> None:
        if request is self._asked and isinstance(event, Measured):
            self.measurement = event
            self._annotate()
            self.measured.emit()

    def _annotate(self) -> None:
        costs = self.measurement.costs if self.measurement else []
        files = [item for item in self._chats.current.chat.draft.attachments if not item.pages]
        for index, attachment in enumerate(files):
            chip = self.chips[attachment]
            cost = costs[index] if index < len(costs) else None
            if attachment.samples:
                chip.note.setText(plain_note(attachment))
                original = f"Length: {plain_note(attachment)}"
            else:
                chip.note.setText(cost_meaning(cost, attachment.size) if cost else plain_note(attachment))
                original = "Original: {} × {}".format(*attachment.size)
            chip.show_info([original, *([f"For the model: {cost_text(cost)}"] if cost else [])])
