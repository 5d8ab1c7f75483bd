"""Tools through a chat template that knows them. Trial conversations show what it takes and what it writes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mlx_models.messages import ToolCall, ToolResult
from mlx_models.processor import Layout, Turn
from mlx_models.specs.replies import ReplyEvent
from mlx_models.specs.tool_formats import TOOL_FORMATS, ToolFormat
from mlx_models.specs.tools import Tool, ToolCallParser, Toolset
from mlx_models.text.template import ChatTemplate, TemplateError

_TOOL = Tool("trial_tool", "A trial tool.", {"type": "object", "properties": {"a": {"type": "string"}}})
_CALL = ToolCall(_TOOL.name, {"a": "b"}, "call00001")
_READ_BACK = ReplyEvent("tool_call", '{"name": "trial_tool", "arguments": {"a": "b"}}')
_QUESTION = "A trial question."
_REMARK = "A trial remark."
_RESULT = "A trial result."
_PICTURE = Layout((1, 1), "", ())


class ToolTemplate:
    def __init__(
        self, template: ChatTemplate, marker: str, escape: Callable[[Turn], Sequence[str | None]]
    ) -> None:
        """Try out how a chat template shows tools.

        `escape` gives a turn's texts, made safe, with None for each picture.
        """
        self._template = template
        self._escape = escape
        self._shows_pictures = True
        self._shows_remarks = True
        self.format = _format_in(self._trial([], [_RESULT]))
        if self.format:
            with_picture = self._trial([], [_PICTURE, _RESULT])
            self._shows_pictures = (
                bool(marker) and with_picture.count(marker) == 1 and _RESULT in with_picture
            )
            self._shows_remarks = _REMARK in self._trial([_REMARK], [_RESULT]).rpartition(_RESULT)[0]

    def render(self, turns: Sequence[Turn], tools: Sequence[Tool], think: bool) -> str:
        if not self._shows_pictures:
            turns = _with_pictures_after_results(turns)
        if not self._shows_remarks:
            turns = _with_remarks_as_reasoning(turns)
        messages = [self._message(turn, is_first=at == 0) for at, turn in enumerate(turns)]
        declared = {"tools": [self._safe(tool.declaration) for tool in tools]} if tools else {}
        return self._template.render_messages(messages, open_answer=True, think=think, **declared)

    def _message(self, turn: Turn, *, is_first: bool) -> dict[str, Any]:
        role = "user" if turn.role == "system" and not is_first else turn.role
        items = self._escape(turn)
        is_plain = not items or (role == "tool" and None not in items)
        plain = {"role": role, "content": "".join(filter(None, items))}
        message = plain if is_plain else self._template.message_of(role, items)
        fields: dict[str, Any] = {}
        if turn.calls:
            fields["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in turn.calls
            ]
        if turn.reasoning:
            fields["reasoning_content"] = turn.reasoning
        if turn.result:
            fields |= {"tool_call_id": turn.result.call_id, "name": turn.result.name}
        return message | self._safe(fields)

    def _safe(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._escape(Turn("user", [value]))[0]
        if isinstance(value, Mapping):
            return {self._safe(key): self._safe(item) for key, item in value.items()}
        return [self._safe(item) for item in value] if isinstance(value, list | tuple) else value

    def _trial(self, remark: list[str], result: list[str | Layout]) -> str:
        turns = [
            Turn("user", [_QUESTION]),
            Turn("assistant", remark, calls=[_CALL]),
            Turn("tool", result, result=ToolResult(_CALL.id, _CALL.name)),
        ]
        try:
            return self.render(turns, [_TOOL], think=False)
        except TemplateError:
            return ""


def _format_in(trial: str) -> ToolFormat | None:
    if _TOOL.description not in trial or _RESULT not in trial:
        return None
    answer = trial.rpartition(_RESULT)[0].rpartition(_QUESTION)[2]
    for candidate in TOOL_FORMATS:
        # Where a call has no closing tag, the end of the turn follows its JSON.
        written = answer if candidate.end else answer[: answer.rfind("}") + 1]
        parser = ToolCallParser(Toolset((_TOOL,), format=candidate))
        if _READ_BACK in parser.feed([ReplyEvent("text", written)]) + parser.finish(was_cut_off=False):
            return candidate
    return None


def _with_remarks_as_reasoning(turns: Sequence[Turn]) -> list[Turn]:
    """Gemma's template puts a call's text after its results and ends the turn, so no answer could follow."""
    question = max((at for at, turn in enumerate(turns) if turn.role == "user"), default=-1)
    return [
        replace(turn, content=turn.layouts, reasoning=f"{turn.reasoning}\n{turn.text}".strip())
        if turn.calls and at > question
        else turn
        for at, turn in enumerate(turns)
    ]


def _with_pictures_after_results(turns: Sequence[Turn]) -> list[Turn]:
    """Most templates take only text from a tool, so its pictures follow in a turn of the user's."""
    arranged: list[Turn] = []
    moved: list[str | Layout] = []
    for turn, following in zip(turns, [*turns[1:], None], strict=True):
        if turn.role == "tool" and turn.layouts:
            moved += [*turn.layouts, f"(From {turn.result.name if turn.result else 'the tool'}.)"]
            turn = replace(turn, content=[turn.text or "The picture follows."])
        arranged.append(turn)
        if moved and not (following and following.role == "tool"):
            arranged.append(Turn("user", moved))
            moved = []
    return arranged
