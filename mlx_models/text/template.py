"""Chat templates, rendered in Jinja's sandbox."""

import json
from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import takewhile
from typing import Any, Literal, NoReturn

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser

from mlx_models.folder import ModelFolder
from mlx_models.specs.replies import THINK_TAGS, ReplyFormat
from mlx_models.text.sandbox import BoundedEnvironment, TemplateLimitError, join_bounded, render_bounded

# A template takes a message's content as a list of typed parts, or as one string with the picture
# markers in it, or as one string to which it adds the marker itself.
Style = Literal["parts", "marked", "bare"]
TemplateTurn = tuple[str, Sequence[str | None]]  # a role, and its texts with None for each picture

TRIAL_CHATS = 4  # in `ChatTemplate.trials_passed`
_PROBE = "a 'trial'\nmessage"
_PICTURE = "\ufdd2"  # a noncharacter that stands for a picture while the template runs
# Qwen3.8 would otherwise think at "xhigh", which can use up an answer's whole length before its first word.
_REASONING_EFFORT = {"reasoning_effort": "medium"}


class TemplateError(Exception):
    pass


class _GenerationTag(Extension):
    """Jinja's `{% generation %}` tag, which marks the assistant's words for training. Here it only has to parse."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(reason: str) -> NoReturn:
    raise TemplateError(reason)


def _to_json(value: Any, **options: Any) -> str:
    indent = options.get("indent") or 0
    if (len(indent) if isinstance(indent, str) else indent) > 100:
        raise TemplateLimitError("it makes too much text")
    return join_bounded(json.JSONEncoder(**{"ensure_ascii": False, **options}).iterencode(value))


def strftime_now(pattern: str) -> str:
    return datetime.now().strftime(pattern)


def _environment() -> BoundedEnvironment:
    environment = BoundedEnvironment(
        {"tojson": _to_json}, trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, loopcontrols]
    )
    environment.globals["raise_exception"] = _refuse
    environment.globals["strftime_now"] = strftime_now
    return environment


class ChatTemplate:
    def __init__(
        self,
        source: str,
        style: Style,
        named_tokens: dict[str, str],
        marker: str = "",
        control_tokens: Collection[str] = (),
        reply_format: ReplyFormat = THINK_TAGS,
    ) -> None:
        try:
            self._template = _environment().compile_bounded(source)
        except (RecursionError, MemoryError, SyntaxError) as error:  # the last two are from Python's parser
            raise TemplateError("it is nested too deeply") from error
        except jinja2.TemplateError as error:
            raise TemplateError(str(error)) from error
        self._style = style
        self._named_tokens = named_tokens
        self._marker = marker
        self.mentions_tools = "tools" in source
        self._reply_format = reply_format
        self._thinking_variables: dict[str, str] = {}
        self._takes_reasoning_apart = False
        self._bare_roles: set[str] = set()
        self._own_markup = ""
        self._strips_text = False
        if style == "bare" and marker:
            self._own_markup = self._markup_it_adds(control_tokens)
            self._strips_text = f" {_PROBE}" not in self._trial([("user", [f" {_PROBE}"])])
        # Some that take parts from the user would print a list of them for another role.
        trials: dict[str, list[TemplateTurn]] = {
            "system": [("system", [_PROBE]), ("user", ["?"])],
            "assistant": [("user", ["?"]), ("assistant", [_PROBE])],
        }
        for role, turns in trials.items():
            if style == "parts" and _PROBE not in self._trial(turns):
                self._bare_roles.add(role)
        if "reasoning_effort" in source:
            self._thinking_variables = _REASONING_EFFORT
            if not self._trial([("user", ["?"])], think=True):  # it has other levels
                self._thinking_variables = {}
        if "reasoning_content" in source:
            # Qwen3.8 does not look for reasoning in an answer's text, and puts an empty block before it.
            answered = self._trial([("user", ["?"]), ("assistant", [reply_format.join(_PROBE, "!")])])
            self._takes_reasoning_apart = answered.count(reply_format.reasoning_start) > 1

    def render(self, turns: Sequence[TemplateTurn], *, open_answer: bool, think: bool = False) -> str:
        messages = [self.message_of(role, items) for role, items in turns]
        return self.render_messages(messages, open_answer=open_answer, think=think)

    def message_of(self, role: str, items: Sequence[str | None]) -> dict[str, Any]:
        """Return one turn in the form that this template takes."""
        if self._takes_reasoning_apart and role == "assistant" and items and items[0]:
            reasoning, text = self._reply_format.split(items[0])
            content = self._content_of(role, [text, *items[1:]])
            return {"role": role, "content": content, "reasoning_content": reasoning}
        return {"role": role, "content": self._content_of(role, items)}

    def render_messages(
        self, messages: list[dict[str, Any]], *, open_answer: bool, think: bool, **variables: Any
    ) -> str:
        try:
            rendered = render_bounded(
                self._template,
                messages,
                add_generation_prompt=open_answer,
                enable_thinking=think,
                **(self._thinking_variables if think else {}),
                **self._named_tokens,
                **variables,
            )
        except TemplateLimitError:
            raise  # no other style or order of turns is worth a try
        except Exception as error:  # a template can fail in any way that an expression can
            raise TemplateError(str(error)[:300]) from error
        if self._own_markup:  # it marks questions by itself, but the markup must follow the real pictures
            return rendered.replace(self._own_markup, "").replace(_PICTURE, self._own_markup)
        return rendered

    def trials_passed(self) -> int:
        """Count the trial chats that come out whole, up to the first that does not.

        A template drops content of the wrong style silently. One that writes a picture's marker by itself
        can pass with a single question, and fail only at a follow-up.
        """
        picture: list[str | None] = [None] if self._marker else []
        first: TemplateTurn = ("user", [*picture, _PROBE])
        answer: TemplateTurn = ("assistant", ["An answer."])
        chats: list[list[TemplateTurn]] = [
            [first],
            [first, answer, ("user", [_PROBE])],
            [("user", [_PROBE]), answer, first],
            [first, answer, ("user", [*picture, *picture, _PROBE])],
        ]
        return len(list(takewhile(self._comes_out_whole, chats)))

    def _comes_out_whole(self, turns: Sequence[TemplateTurn]) -> bool:
        rendered = self._trial(turns)
        items = [item for _, content in turns for item in content]
        has_pictures = not self._marker or rendered.count(self._marker) == items.count(None)
        return has_pictures and rendered.count(_PROBE) >= items.count(_PROBE)

    def _markup_it_adds(self, control_tokens: Collection[str]) -> str:
        """What the template puts before a question's text for a picture: the marker, and any tokens round it."""
        before, marker, after = self._trial([("user", [_PROBE])]).partition(self._marker)
        closing, found, _ = after.partition(_PROBE)
        if not found or not (closing.strip() in control_tokens or not closing.strip()):
            return ""
        openings = [token for token in control_tokens if closing.strip() and before.endswith(token)]
        return max(openings, key=len, default="") + marker + closing

    def _trial(self, turns: Sequence[TemplateTurn], *, think: bool = False) -> str:
        try:
            return self.render(turns, open_answer=turns[-1][0] == "user", think=think)
        except TemplateError:
            return ""

    def _content_of(self, role: str, items: Sequence[str | None]) -> Any:
        texts = [item for item in items if item is not None]
        if self._style == "parts" and role not in self._bare_roles:
            items = items if texts else [*items, ""]
            return [{"type": "image"} if item is None else {"type": "text", "text": item} for item in items]
        if self._style == "marked":
            return "".join(f"{self._marker}\n" if item is None else item for item in items)
        text = "\n\n".join(texts)
        pictures = len(items) - len(texts)
        if not self._own_markup:
            return text
        text = text.replace(_PICTURE, "")
        return _PICTURE * pictures + (text.lstrip() if pictures and self._strips_text else text)


def processor_template(folder: ModelFolder) -> str | None:
    """The template in a file of its own. It wins over the tokenizer's, which often knows only text."""
    return folder.text("chat_template.jinja") or folder.json("chat_template.json").get("chat_template")


def tokenizer_template(folder: ModelFolder) -> str | None:
    source = folder.tokenizer_config.get("chat_template")
    if isinstance(source, list):
        return next((entry["template"] for entry in source if entry["name"] == "default"), None)
    return source
