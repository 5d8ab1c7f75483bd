"""Whether a chat's draft can be sent to a model."""

from typing import Literal

from msgspec import Struct

from fovea.core.chats.chat import Chat
from fovea.core.ipc.protocol import Measured
from fovea.core.models.local import LocalModel


class Objection(Struct, frozen=True):
    """What the user should know before sending."""

    code: Literal[
        "no_model",
        "no_question",
        "only_text",
        "no_audio",
        "too_many_pictures",
        "replaces_picture",
        "context_exceeded",
    ]
    model: str = ""  # its title
    refusal: str | None = None  # the engine's own explanation, if it gave one
    has_text_layers: bool = False  # leaving them out would save tokens

    @property
    def blocks(self) -> bool:
        return self.code not in ("replaces_picture", "only_text")

    @property
    def text(self) -> str:
        only_one = f"{self.model} can look at only one picture in a chat."
        sentences = {
            "no_model": "",  # the page already offers to get one
            "no_question": "",  # the placeholder asks for it
            "only_text": f"{self.model} cannot look at pictures, so it will get only the text in them.",
            "no_audio": f"{self.model} cannot listen to sound.",
            "too_many_pictures": f"{only_one} Remove the others, or choose another model.",
            "replaces_picture": f"{only_one} It will see this one, and no longer the earlier one.",
            "context_exceeded": (
                f"These files are more than {self.model} can read at once. "
                "Remove some, or choose less detail."
            ),
        }
        return self.refusal or sentences[self.code]


def check_draft(chat: Chat, model: LocalModel | None, measured: Measured | None) -> Objection | None:
    """Return the objection to sending a chat's draft, if there is one.

    `measured` is the engine's count of the attachments' tokens, or None while that is still to come.
    """
    if model is None:
        return Objection("no_model")
    if chat.draft.collection and not (chat.draft.text.strip() or chat.draft.attachments):
        return Objection("no_question")
    attachments = [item for item in chat.draft.attachments if not item.pages]  # a document is made to fit
    if not attachments:
        return None
    refusal = measured.refusal if measured else None
    if not model.hears and any(item.samples for item in attachments):
        return Objection("no_audio", model.title, refusal)
    if not model.sees_pictures and any(item.is_picture and not item.text for item in attachments):
        return Objection("only_text", model.title)
    if measured is None:
        return None
    if measured.max_pictures is not None and len(attachments) > measured.max_pictures:
        return Objection("too_many_pictures", model.title)
    tokens = sum(cost.tokens for cost in measured.costs)
    if tokens >= measured.context:
        has_text = model.sees_pictures and any(item.text for item in attachments)
        return Objection("context_exceeded", model.title, has_text_layers=has_text)
    has_earlier_files = any(not item.pages for message in chat.thread() for item in message.attachments)
    if measured.max_pictures is not None and has_earlier_files and not chat.draft.editing:
        return Objection("replaces_picture", model.title)
    return None
