"""One answer in the making, with all the state that is its own."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property, partial

import mlx.core as mx
import numpy as np

from mlx_models.caching.decoder import DecoderCache
from mlx_models.generation.constraints import SchemaConstraint
from mlx_models.generation.drafting import NOTHING, Drafter, Lookup
from mlx_models.generation.reply import Alternatives, FinishReason, Reply, Token
from mlx_models.generation.sampler import Sampler
from mlx_models.generation.sampling import Choice, Draw, LogitsProcessor, logits_processors_for
from mlx_models.generation.speculation import (
    WIDTHS,
    DraftCost,
    HitRates,
    StepTimes,
    best_length,
    is_worth_waiting,
)
from mlx_models.processor import Processor
from mlx_models.prompt import Prompt
from mlx_models.specs.repetition import is_looping
from mlx_models.specs.replies import ReplyEvent
from mlx_models.specs.sampling import Sampling
from mlx_models.specs.shapes import Schema
from mlx_models.text.tokenizer import valid_text

_LONGEST_OPENING = 32  # tokens; they make the prefill's last chunk longer than was planned for
# Of all drafts together, since tokenizing takes about a second a megabyte. A short answer may copy from anywhere
# in a page, so it gets several pages' worth.
_DRAFT_CHARACTERS_PER_TOKEN = 8
_MIN_DRAFT_CHARACTERS = 20_000
_MAX_DRAFT_CHARACTERS = 200_000


class Sequence:
    """An answer in the making. It refers to no weights, so a paused one can go on after its model is reloaded.

    Its answer is `ids`, and then at most one token that the GPU is still computing. Those of them that are not
    yet in the KV cache are pending.
    """

    def __init__(
        self,
        processor: Processor,
        prompt: Prompt,
        *,
        sampling: Sampling | None = None,
        max_tokens: int | None = None,
        logits_processors: Iterable[LogitsProcessor] = (),
        stop: Iterable[str] = (),
        schema: Schema | None = None,
        speculation: bool = False,
        drafts: Iterable[str] = (),
        conversation: str | None = None,
        is_streamed: bool = False,
        prefill_only: int | None = None,
        shared_prefix: int = 0,
        top_logprobs: int = 0,
        ends_loops: bool = False,
    ) -> None:
        """Begin an answer to a prompt.

        `drafts` are texts beside the prompt that the answer may repeat. `conversation` names its entry in a
        `PromptCache`, which also keeps its first `shared_prefix` tokens for the sequences to come. One that
        `is_streamed` goes on decoding between the chunks of another's prefill. With `prefill_only`, it ends
        after that many tokens of its prompt. With `ends_loops`, it is cut off once it only repeats itself.
        """
        if max_tokens is not None and max_tokens < 1:
            raise ValueError("max_tokens must be at least 1.")
        self.prompt = prompt
        self.conversation = conversation
        self.shared_prefix = shared_prefix
        self.is_streamed = is_streamed
        self.prefill_only = prefill_only
        self.prefill_chunk: int | None = None  # in tokens, if there is memory for more than the usual
        self.is_cancelled = False  # set it, and the sequence leaves before the next step
        self._processor = processor
        self._stop = tuple(stop)
        self._schema = schema
        self._sampling = sampling or processor.sampling_for(prompt)
        self._logits_processors = [*logits_processors_for(self._sampling, len(prompt)), *logits_processors]
        self._first_position = prompt.next_position
        room = processor.context - self._first_position
        self.max_tokens = min(room, max_tokens or room)
        self._sources = _sources_of(processor, prompt, _cut(drafts, self.max_tokens)) if speculation else []
        self._top_logprobs = top_logprobs
        self._ends_loops = ends_loops
        self.kv: DecoderCache | None = None
        self.ids: list[int] = []
        self.in_flight: tuple[Draw, int] | None = None  # the next token, as a row of a draw
        self.fed = 0  # tokens of the answer that are in `kv`
        self.cached_tokens = 0
        self.decode_steps = 0
        self.model_identity = ""  # of the weights that filled `kv`
        self._logprobs: list[tuple[float, Alternatives]] = []
        self._history: mx.array | None = None  # the prompt and the answer, for logits processors
        self._reply = Reply(processor, prompt, self._stop)
        self._sampler = Sampler(self._sampling)
        has_grammar = self._schema is not None or (prompt.tools and prompt.tools.needs_grammar)
        self._constraint = SchemaConstraint(self._schema, processor, prompt) if has_grammar else None
        self._hit_rates = HitRates()
        # A text was given for it to follow, such as a page's text layer. Fields only quote a few words of one.
        self.is_copying = len(self._sources) > 1 and not has_grammar
        self._draft_cost = DraftCost(is_copying=self.is_copying)
        self._last_lookup = NOTHING, 0  # and the length of the answer then

    def drop_cache(self, *, gpu_failed: bool = False) -> None:
        """Free the KV cache. The answer so far stays, since it may have been sent on, and is fed again later."""
        if gpu_failed:  # what it was computing cannot be read
            self.in_flight = None
        self.receive()
        self.release()
        self.fed = 0
        self._history = None

    def release(self) -> None:
        if self.kv:
            self.kv.in_use = False
        self.kv = None

    @property
    def tokens(self) -> list[Token]:
        """Return the tokens that have been emitted."""
        return self._reply.tokens

    @property
    def text(self) -> str:
        return self._reply.text

    @property
    def stop_string(self) -> str | None:
        """The stop string that ended the answer, if one did."""
        return self._reply.stop_string

    @property
    def is_constrained(self) -> bool:
        return self._constraint is not None

    @property
    def pending(self) -> int:
        return len(self.ids) + (self.in_flight is not None) - self.fed

    @property
    def needs_logits(self) -> bool:
        """Return whether more tokens are needed, which ends once the answer's last one is pending."""
        has_stopped = bool(self.ids) and self.ids[-1] in self._processor.stop_tokens
        return not (has_stopped or self._is_complete) and self.fed + self.pending < self.max_tokens

    def positions(self, count: int) -> np.ndarray:
        """Return the positions of the next tokens to be fed: (axes, count)."""
        return np.tile(self._first_position + self.fed + np.arange(count), (len(self.prompt.positions), 1))

    # Sampling.

    def take_opening(self) -> list[int]:
        """The tokens that a constraint forces first. The caller prefills them with the prompt, which saves a step."""
        self._add_forced()
        if self.needs_logits and len(self.ids) <= _LONGEST_OPENING:
            self.fed = len(self.ids)
        return self.ids[: self.fed]

    def begin(self, logits: mx.array) -> None:
        """Begin decoding from the logits of the last token that was prefilled."""
        self._add_forced()
        if not self.pending:
            logits = logits.reshape(1, 1, -1)
            self.in_flight = Draw(logits, [self.choice(logits.size)]).start(), 0
            self.receive()

    def choice(self, vocabulary: int) -> Choice:
        """Return how to sample for the token after all the pending ones."""
        allowed = self._constraint.allowed(vocabulary) if self._constraint else None
        return self._choice_at(self.fed + self.pending, allowed, self._history_so_far())

    def receive(self) -> None:
        """Waits for the token in flight. Any that a constraint then forces follow it."""
        if self.in_flight:
            (draw, row) = self.in_flight
            self.in_flight = None
            self._add(*draw.values[row])
            self._add_forced()

    def emit(self) -> Iterator[tuple[Token, list[ReplyEvent]]]:
        """The tokens that are known and new, as far as the one that ends the answer."""
        for at in range(len(self.tokens), len(self.ids)):
            if error := self._constraint and self._constraint.error:
                raise error
            ending: FinishReason | None = None
            if at + 1 == len(self.ids) and self._is_complete:
                ending = "stop"
            elif at + 1 == self.max_tokens or (self._ends_loops and is_looping(self.text)):
                ending = "length"
            logprob, alternatives = self._logprobs[at]
            token, events = self._reply.add(self.ids[at], logprob, ending, alternatives)
            yield token, events
            if token.finish_reason:
                return

    # Speculation.

    def draft(self, times: StepTimes) -> list[int]:
        """Tokens that may follow the pending ones. It waits for the GPU only if they look worth a step."""
        if self.in_flight:
            if not is_worth_waiting(self.look_up(times), self._hit_rates, times):
                return []
            self.receive()
        if not self.needs_logits:
            return []
        lookup = self.look_up(times)
        lookup = lookup._replace(tokens=lookup.tokens[: self.max_tokens - len(self.ids) - 1])
        length = best_length(lookup, self.pending, self._hit_rates, times)
        if length and self._constraint:
            lookup = lookup._replace(tokens=self._constraint.usable_part(lookup.tokens[:length]))
            length = best_length(lookup, self.pending, self._hit_rates, times)
        return lookup.tokens[:length]

    def verify(self, draft: list[int], logits: mx.array) -> int:
        """How many of the draft stand. `logits` is for the place of each of them, and the one after.

        Each place is sampled just as a plain step would sample it, random key included, and the draft stands for
        as long as it agrees. So the answer and its distribution do not change.
        """
        count = len(draft) + 1
        masks = (
            self._constraint.allowed_along(draft, logits.shape[-1]) if self._constraint else [None] * count
        )
        history = self._history_so_far()
        if history is not None:
            history = mx.concatenate([history, mx.array(draft, history.dtype)])
        choices = [
            self._choice_at(place, mask, None if history is None else history[: len(self.prompt) + place])
            for place, mask in enumerate(masks, start=len(self.ids))
        ]
        drawn = Draw(logits.reshape(count, 1, -1), choices).start().values
        accepted = next((at for at, token in enumerate(draft) if drawn[at][0] != token), len(draft))
        for values in drawn[: accepted + 1]:
            self._add(*values)
        self._add_forced()
        return accepted

    @cached_property
    def _drafter(self) -> Drafter | None:
        barred = [*self._processor.stop_tokens, *(span.tile.tokens[0] for span in self.prompt.spans)]
        return Drafter(self._sources, barred) if self._sources else None

    @property
    def draft_cost(self) -> float:
        """Return what a token costs alone and with drafts, in plain steps."""
        return self._draft_cost.per_token if self._sources else math.inf

    def look_up(self, times: StepTimes) -> Lookup:
        """Return what may follow the known tokens, and record how the last lookup fared."""
        lookup, length = self._last_lookup
        if self._drafter and length != len(self.ids):
            self._draft_cost.record(lookup, len(self.ids) - length, self._hit_rates, times)
            self._hit_rates.record(lookup, self.ids[length:])
            lookup = self._drafter.look_up(self.ids, WIDTHS[-1])
            self._last_lookup = lookup, len(self.ids)
        return lookup

    @property
    def _is_complete(self) -> bool:
        return bool(self._constraint and self._constraint.is_complete)

    def _choice_at(self, place: int, allowed: np.ndarray | None, history: mx.array | None) -> Choice:
        adjust = None if history is None else partial(self._adjusted, history)
        return Choice(allowed, adjust, self._sampler.pick(place), self._top_logprobs)

    def _adjusted(self, history: mx.array, logits: mx.array) -> mx.array:
        for process in self._logits_processors:
            logits = process(history, logits)
        return logits

    def _history_so_far(self) -> mx.array | None:
        """Return the tokens so far, with the token in flight, and without waiting for it."""
        if not self._logits_processors:
            return None
        parts = [mx.array(self.prompt.tokens, mx.uint32) if self._history is None else self._history]
        held = len(parts[0]) - len(self.prompt)
        if known := self.ids[held:]:
            parts.append(mx.array(known, mx.uint32))
        if self.in_flight and held <= len(self.ids):
            draw, row = self.in_flight
            parts.append(draw.tokens[row])
        self._history = mx.concatenate(parts)
        return self._history

    def _add(self, token: int, logprob: float, alternatives: Alternatives) -> None:
        self.ids.append(token)
        self._logprobs.append((logprob, alternatives))
        if self._constraint:
            self._constraint.accept(token)

    def _add_forced(self) -> None:
        forced = self._constraint.take_forced(self.max_tokens - len(self.ids)) if self._constraint else []
        self.ids += forced
        self._logprobs += [(0.0, ((token, 0.0),) if self._top_logprobs else ()) for token in forced]


def _cut(drafts: Iterable[str], max_tokens: int) -> Iterator[str]:
    """Yield as much of the drafts as an answer of this length can use."""
    room = min(max(max_tokens * _DRAFT_CHARACTERS_PER_TOKEN, _MIN_DRAFT_CHARACTERS), _MAX_DRAFT_CHARACTERS)
    for draft in drafts:
        if room <= 0:
            return
        yield draft[:room]
        room -= len(draft)


def _sources_of(processor: Processor, prompt: Prompt, drafts: Iterable[str]) -> list[list[int]]:
    """A page's text layer breaks its lines where a model would not, so each text also comes on one line."""
    texts = (form for text in drafts for form in (" ".join(text.split()), text.replace("\r\n", "\n")))
    tokenizer = processor.tokenizer
    encoded = (tokenizer.encode(valid_text(text)) for text in dict.fromkeys(texts) if text)
    without_controls = [[token for token in tokens if tokenizer.bytes_of(token)] for tokens in encoded]
    return [*without_controls, list(prompt.tokens)]
