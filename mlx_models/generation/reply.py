"""From an answer's token ids to its text and events."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from mlx_models.errors import ModelError
from mlx_models.generation.stop_strings import StopStrings
from mlx_models.processor import Processor
from mlx_models.prompt import Prompt
from mlx_models.specs.replies import ReplyEvent, ReplyParser
from mlx_models.specs.tools import ToolCallParser
from mlx_models.text.streaming import TextStream

FinishReason = Literal["stop", "length"]
Alternatives = tuple[tuple[int, float], ...]  # the likeliest ids and their log-probabilities, in order


@dataclass(frozen=True)
class Token:
    id: int
    text: str  # whole characters only, so it may be empty
    logprob: float  # of the raw logits, before any sampling setting; with a schema, among the allowed tokens
    finish_reason: FinishReason | None = None  # set on the last token
    alternatives: Alternatives = ()


class Reply:
    def __init__(self, processor: Processor, prompt: Prompt, stop: Iterable[str]) -> None:
        self.tokens: list[Token] = []
        self.text = ""  # as the model wrote it, markup included
        self._processor = processor
        self._stop_strings = StopStrings(tuple(stop))
        self._detokenizer = TextStream(
            processor.tokenizer, skip_leading_space=not prompt.continues_answer, opening=prompt.opening
        )
        self._parser = ReplyParser(processor.reply_format, prompt.reply_state)
        self._calls = prompt.tools and ToolCallParser(prompt.tools)

    @property
    def stop_string(self) -> str | None:
        return self._stop_strings.found

    def add(
        self, token_id: int, logprob: float, ending: FinishReason | None, alternatives: Alternatives = ()
    ) -> tuple[Token, list[ReplyEvent]]:
        """Add a token, and return it with the events that it completes.

        `ending` is given if no token can follow this one.
        """
        if math.isnan(logprob):
            raise ModelError(
                f"{self._processor.name} computed no usable numbers. Its weights are damaged, "
                "or it needs a wider number type than this one (try bfloat16 or float32)."
            )
        is_stop_token = token_id in self._processor.stop_tokens
        text = self._stop_strings.feed(
            self._detokenizer.flush() if is_stop_token else self._detokenizer.add(token_id)
        )
        reason = "stop" if is_stop_token or self._stop_strings.found else ending
        if reason:
            text += self._stop_strings.flush()
        events = self._parser.feed(text) + (self._parser.finish() if reason else [])
        if self._calls:
            events = self._calls.feed(events)
            if self._calls.is_done:
                reason = "stop"
            elif reason:
                events += self._calls.finish(was_cut_off=reason == "length" or bool(self.stop_string))
        self.tokens.append(token := Token(token_id, text, logprob, reason, alternatives))
        self.text += text
        return token, events
