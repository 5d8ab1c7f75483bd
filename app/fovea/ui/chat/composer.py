"""Where the next message is put together."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QMimeData, Signal
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QFrame, QMenu

from fovea.core.chats import exact_questions, prompt_choices
from fovea.core.chats.chat import Collection
from fovea.core.chats.sending import Objection, check_draft
from fovea.core.ipc.labels import DETAILS
from fovea.core.ipc.protocol import Detail
from fovea.core.macos import screen_capture
from fovea.core.storage.settings import QuickPrompt
from fovea.ui.chat.editor import Editor
from fovea.ui.chat.open_chats import OpenChats
from fovea.ui.chat.prompt_bar import PromptBar
from fovea.ui.chat.services import ChatServices
from fovea.ui.chat.sound_buttons import RecordButton
from fovea.ui.chat.tray import Tray
from fovea.ui.widgets.basic import ElidedLabel, column, restyle, row, set_tip
from fovea.ui.widgets.buttons import button, icon_button
from fovea.ui.widgets.file_dialogs import choose_folder
from fovea.ui.widgets.notices import Notice

_FULL_ENOUGH_TO_SAY = 0.5


class Composer(QFrame):
    attach_wanted = Signal()
    capture_wanted = Signal()
    model_wanted = Signal()  # Return was pressed, and there is none
    recorded = Signal(object)  # an Arrival
    sent = Signal()

    def __init__(
        self, chats: OpenChats, services: ChatServices, take_pictures: Callable[[QMimeData], bool]
    ) -> None:
        super().__init__()
        self.setObjectName("composer")
        self._chats = chats
        self._services = services
        self._sends_when_opened = False
        self._shown_files: object = None
        self.notice = Notice()
        self.tray = Tray(chats, services)
        self.editor = Editor(take_pictures)
        self.prompts = PromptBar(chats, services.preferences)
        self.prompts.chosen.connect(self.use_prompt)
        self._quick = icon_button("sparkle", "Quick Prompts")
        self._quick.setMenu(prompts := QMenu(self))
        prompts.aboutToShow.connect(partial(self.prompts.fill_menu, prompts))
        self._detail = button("", kind="quiet", name="Detail: how closely pictures are read")
        self._detail.setMenu(self._detail_menu())
        self.meter = ElidedLabel(kind="quiet")
        self.send_button = icon_button("arrow-up-bold", "Send", self._send_or_stop, "send")
        self.record = RecordButton(services, self.recorded.emit)
        self._remove_all = button("Remove All", self._remove_files, "quiet")
        capture = icon_button("corners-out", "Capture part of the screen", self.capture_wanted.emit)
        attach = icon_button("paperclip", "Attach files", self.attach_wanted.emit)
        folder = icon_button("folder-simple", "Ask a folder or the Library")
        folder.setMenu(places := QMenu(self))
        places.addAction("Ask the Library", partial(self._use_collection, Collection()))
        shared = places.addAction("Ask the Project’s Folders", lambda: self._use_collection(self._shared()))
        places.aboutToShow.connect(lambda: shared.setVisible(self._shared() is not None))
        places.addAction("Ask a Folder…", self._choose_folder)
        icons = row(attach, folder, capture, self.record, self._quick, spacing=0)
        tools = row(icons, self._detail, self._remove_all, None, self.meter, self.send_button)
        self.setLayout(column(self.notice, self.tray, self.prompts, self.editor, tools, margins=(10, 10)))
        capture.setVisible(screen_capture.is_available())
        self.setFocusProxy(self.editor)

        self.editor.textChanged.connect(lambda: chats.current.change_draft(text=self.editor.text))
        self.editor.textChanged.connect(self.hold_back)
        self.tray.given_up.connect(self.hold_back)
        self.editor.submitted.connect(self.send)
        self.editor.escaped.connect(self._escape)
        for signal in (
            chats.draft_changed,
            chats.thread_changed,
            chats.settings_changed,
            services.models.changed,
            services.preferences.changed,
            services.sound.changed,
            self.tray.measured,
        ):
            signal.connect(self._refresh)
        chats.switched.connect(self._switched)
        self._refresh()

    def send(self) -> None:
        if self._services.sound.is_recording:  # Return ends a recording, and does not send without it
            self.record.toggle_recording()
            return
        self._sends_when_opened = bool(self._chats.current.arriving)
        objection = self._objection()
        if objection and objection.code == "no_model":
            self._sends_when_opened = False
            self.model_wanted.emit()
        elif not self._sends_when_opened and not (objection and objection.blocks):
            self._chats.current.send()
            self.sent.emit()
        self._show_send_button()

    def use_prompt(self, prompt: QuickPrompt) -> None:
        """Send a quick prompt, or add it to what is typed. With nothing to work on, it waits for some text."""
        chat = self._chats.current.chat
        typed = self.editor.text.strip()
        is_about_text = prompt_choices.subjects_in(chat) == ["text"]
        needs_text = is_about_text and not (chat.messages or self._chats.current.arriving)
        if is_about_text and (typed or needs_text):
            text = f"{prompt.text}\n\n{typed}"
        else:
            text = f"{typed}\n{prompt.text}".strip()
        self._chats.current.change_draft(text=text, is_exact=exact_questions.is_exact(prompt))
        self.setFocus()
        if not (typed or needs_text):
            self.send()

    def _remove_files(self) -> None:
        self.hold_back()
        self._chats.current.arriving.clear()
        self._chats.current.change_draft(attachments=())

    def _choose_folder(self) -> None:
        choose_folder(
            self.window(), "Ask a Folder", lambda path: self._use_collection(Collection.of_folder(path))
        )

    def _shared(self) -> Collection | None:
        project = self._chats.current.chat.project
        return project.collection if project else None

    def _use_collection(self, collection: Collection | None) -> None:
        self._chats.current.change_draft(collection=collection)
        self.setFocus()

    def _switched(self) -> None:
        self.hold_back()
        self.notice.hide()
        self._refresh()
        self.editor.document().clearUndoRedoStacks()

    def _send_or_stop(self) -> None:
        if self._chats.current.answer:
            self._chats.current.stop()
        elif self._sends_when_opened:
            self.hold_back()
        else:
            self.send()

    def _escape(self) -> None:
        conversation = self._chats.current
        if self._sends_when_opened:
            self.hold_back()
        elif conversation.answer:
            conversation.stop()
        elif conversation.chat.draft.editing:
            conversation.cancel_edit()

    def _detail_menu(self) -> QMenu:
        menu = QMenu(self)
        self._detail_choices = QActionGroup(menu)
        for detail, title in DETAILS.items():
            action = self._detail_choices.addAction(
                menu.addAction(title, partial(self._choose_detail, detail))
            )
            action.setCheckable(True)
        return menu

    def _choose_detail(self, detail: Detail) -> None:
        self._chats.current.change_settings(detail=detail)
        self._services.preferences.set(detail=detail)

    def _objection(self) -> Objection | None:
        conversation = self._chats.current
        return check_draft(conversation.chat, conversation.model, self.tray.measurement)

    def _show_objection(self, objection: Objection | None) -> None:
        conversation = self._chats.current
        if objection and objection.text:
            if objection.text != self.notice.text:
                ways = [("Leave Out Their Text", self._drop_text_layers)] if objection.has_text_layers else []
                self.notice.say(objection.text, *ways, closable=False)
        elif conversation.chat.draft.editing:
            text = "Editing an earlier message. Its old version will be kept."
            if text != self.notice.text:
                self.notice.say(text, ("Cancel", conversation.cancel_edit), problem=False, closable=False)
        else:
            self.notice.say("", closable=False)

    def _refresh(self) -> None:
        conversation = self._chats.current
        chat = self._chats.current.chat
        draft = chat.draft
        thread = chat.thread()
        if self.editor.text != draft.text:
            self.editor.replace_text(draft.text)
        files = (
            draft.attachments,
            draft.collection,
            tuple((place, place.name) for place in conversation.arriving),
            conversation.spec,
            chat.settings.detail,
        )
        if files != self._shown_files:
            self._shown_files = files
            self.tray.refresh()

        count = len(draft.attachments)
        has_sound = any(item.samples for item in draft.attachments)
        if draft.collection:
            placeholder = (
                "Ask your Library…" if draft.collection == Collection() else "Ask about these files…"
            )
        elif any(item.pages for item in draft.attachments):
            noun = "recording" if draft.attachments[0].is_recording else "document"
            placeholder = "Ask about these files…" if count > 1 else f"Ask about this {noun}…"
        elif count > 1:
            placeholder = "Ask about these files…" if has_sound else "Ask about these pictures…"
        elif count:
            placeholder = "Ask about this sound…" if has_sound else "Ask about this picture…"
        elif conversation.rival_model:
            placeholder = "Ask both…"
        else:
            placeholder = "Ask a follow-up…" if thread else "Drop a file, or just ask…"
        self.editor.setPlaceholderText(placeholder)
        self.editor.viewport().update()  # Qt does not repaint a changed placeholder
        self._detail.setText(f"Detail: {chat.settings.detail.capitalize()}")
        self._detail_choices.actions()[list(DETAILS).index(chat.settings.detail)].setChecked(True)
        model = conversation.model
        self.record.setVisible(bool(model and model.hears) or self._services.sound.is_recording)
        self._detail.setVisible(not set(prompt_choices.subjects_in(chat)) <= {"text", "sound"})
        self.prompts.refresh()
        self._remove_all.setVisible(count > 1)
        self._remove_all.setText(f"Remove All {count}" if count > 2 else "Remove All")
        self._remove_all.setAccessibleName("Remove All")

        objection = self._objection()
        blocks = objection is not None and objection.blocks
        self._show_objection(objection)
        self._show_send_button()
        self.send_button.setEnabled(
            bool(conversation.answer or (not blocks and (conversation.arriving or not draft.is_empty)))
        )
        if self._sends_when_opened and not conversation.arriving:
            self.send()

    def _drop_text_layers(self) -> None:
        conversation = self._chats.current
        conversation.change_draft(
            attachments=tuple(replace(item, text="") for item in conversation.chat.draft.attachments)
        )

    def hold_back(self) -> None:
        """Cancel a send that was waiting for a file."""
        if self._sends_when_opened:
            self._sends_when_opened = False
            self._show_send_button()

    def _show_send_button(self) -> None:
        can_stop = self._chats.current.answer or self._sends_when_opened
        self.send_button.show_icon("stop-fill" if can_stop else "arrow-up-bold")
        self.send_button.setAccessibleName(title := "Stop" if can_stop else "Send")
        set_tip(self.send_button, title)
        self._show_context()
        if self._sends_when_opened:
            self.meter.setText("Sends when the files are open")

    def _show_context(self) -> None:
        figures = next(
            (m.figures for m in reversed(self._chats.current.chat.thread()) if m.figures.context), None
        )
        measured = self.tray.measurement
        if measured:
            context = min(measured.context, self._services.preferences.values.context)
        else:
            context = figures.context if figures else 0
        used = (figures.context_used if figures else 0) + sum(
            cost.tokens for cost in (measured.costs if measured else [])
        )
        share = min(used / context, 1) if context else 0
        self.meter.setText(f"Chat is {share:.0%} full" if share >= _FULL_ENOUGH_TO_SAY else "")
        restyle(self.meter, "kind", "warning" if used > 0.85 * context else "quiet")
        explanation = f"This chat takes {used:,} of the {context:,} tokens of the context length."
        set_tip(self.meter, f"{explanation} Past that, the oldest messages are left out.")
        self.meter.setAccessibleName(explanation)
