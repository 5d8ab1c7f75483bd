"""The one decode loop, with continuous batching: sequences join and leave between steps."""

from collections.abc import Collection, Generator
from itertools import takewhile
from typing import NamedTuple

import mlx.core as mx

from mlx_models.caching.decoder import DecoderCache
from mlx_models.caching.prompt_cache import PromptCache
from mlx_models.errors import ModelError
from mlx_models.generation.batch import Batch, step_times
from mlx_models.generation.batched_prefill import leading_group, prefill_together
from mlx_models.generation.prefill import run_prefill
from mlx_models.generation.reply import Token
from mlx_models.generation.sequence import Sequence
from mlx_models.generation.speculation import rows_to_run_alone
from mlx_models.loading import Model
from mlx_models.progress import PrefillProgress
from mlx_models.prompt import Prompt
from mlx_models.specs.replies import ReplyEvent

_PREFIX_WORTH_SHARING = 4  # tokens
_STEPS_IN_A_TURN = 16


class Output(NamedTuple):
    """What one step did for one sequence. That of a prefill-only sequence's last step has no field set."""

    sequence: Sequence
    progress: PrefillProgress | None = None
    token: Token | None = None
    events: tuple[ReplyEvent, ...] = ()
    error: Exception | None = None  # which ends this sequence and no other

    @property
    def is_last(self) -> bool:
        return bool(self.token.finish_reason) if self.token else self.progress is None


class BatchGenerator:
    """Decodes sequences together, each with the tokens that it gives alone. If `step` raises, only `close` works.

    Prompts are prefilled in the order that they were inserted, and ahead of decoding: one at a time, or several
    short ones in one pass. While nobody watches an answer, a sequence leaves the batch for as long as it is
    faster alone, with drafts.
    """

    def __init__(self, model: Model) -> None:
        check_can_generate(model)
        self._model = model
        self._caches: dict[Sequence, PromptCache] = {}  # of every sequence that is in the generator
        self._prefilling: dict[Sequence, Generator[PrefillProgress, None, mx.array | None]] = {}
        self._joining: list[Sequence] = []  # prefilled, and in no batch yet
        self._batches: list[Batch] = []  # at most one that is shared, and one for each other sequence
        self._steps_in_turn = 0
        self._decode_is_due = False
        self._is_changing = False

    @property
    def sequences(self) -> Collection[Sequence]:
        return self._caches.keys()

    def insert(self, sequence: Sequence, cache: PromptCache) -> None:
        """A sequence that was paused goes on where it was."""
        check_cache(self._model, cache)
        if sequence.conversation is None:
            sequence.conversation = cache.conversation
        self._caches[sequence] = cache
        if sequence.kv and sequence.model_identity == self._model.identity:
            self._joining.append(sequence)
        else:
            sequence.drop_cache()
            self._prefilling[sequence] = self._prefill(sequence, cache)

    def pause(self, sequences: Collection[Sequence]) -> None:
        """Take these out with their KV caches. The part of a prefill that is done stays in the `PromptCache`."""
        self._take_out(sequences, is_pause=True)

    def remove(self, sequences: Collection[Sequence]) -> None:
        self._take_out(sequences, is_pause=False)

    def close(self) -> None:
        if self._is_changing:  # a step was interrupted, so the batches cannot be trusted
            self._batches = []
        self.remove(list(self._caches))

    def step(self) -> list[Output]:
        """Run one layer of a prefill, or one forward pass of every sequence that is decoding."""
        if cancelled := [sequence for sequence in self._caches if sequence.is_cancelled]:
            self.remove(cancelled)
        self._is_changing = True
        outputs = (
            self._prefill_step() if self._prefilling and not self._decode_is_due else self._decode_step()
        )
        self._is_changing = False
        if ended := [output.sequence for output in outputs if output.is_last]:
            self.remove(ended)
        return outputs

    def _prefill(
        self, sequence: Sequence, cache: PromptCache
    ) -> Generator[PrefillProgress, None, mx.array | None]:
        prompt = sequence.prompt
        kv = self._acquire(sequence)
        end = len(prompt)
        if sequence.prefill_only is not None:
            end = prompt.boundary_before(min(sequence.prefill_only, len(prompt) - 1))
        chunk = sequence.prefill_chunk
        shared = prompt.boundary_before(min(sequence.shared_prefix, end - 1))
        if shared - len(kv.keys) >= _PREFIX_WORTH_SHARING:
            yield from run_prefill(self._model, prompt, shared, kv, cache.features, chunk)
            cache.share_prefix(kv)
        # Whoever is watching should not wait for another's pictures.
        upcoming = () if sequence.is_streamed else self._prompts_after(sequence)
        opening = sequence.take_opening() if end == len(prompt) else ()
        return (
            yield from run_prefill(self._model, prompt, end, kv, cache.features, chunk, upcoming, opening)
        )

    def _acquire(self, sequence: Sequence) -> DecoderCache:
        assert sequence.conversation is not None
        sequence.kv = kv = acquire_prefix(self._caches[sequence], sequence.conversation, sequence.prompt)
        sequence.model_identity = self._model.identity
        sequence.cached_tokens = len(kv.keys)
        return kv

    def _prompts_after(self, sequence: Sequence) -> list[Prompt]:
        others = (other for other in self._prefilling if other is not sequence)
        return [other.prompt for other in others if self._caches[other] is self._caches[sequence]]

    def _prefill_step(self) -> list[Output]:
        plain = takewhile(lambda sequence: self._caches[sequence].has_plain_layers, self._prefilling)
        if group := leading_group(self._model, plain):
            return self._prefill_group(group)
        sequence, steps = next(iter(self._prefilling.items()))
        try:
            outputs = self._advance(sequence, steps)
        except Exception as error:
            if sequence.kv:
                sequence.kv.is_valid = False  # its graph may be what failed
            return [Output(sequence, error=error)]
        # An answer that is fed again has no new token yet.
        progress = outputs[0].progress if outputs else None
        if not progress or progress.is_between_chunks:
            # Prompts that came together begin to decode together, which saves a step for each of them.
            self._let_streams_decode(can_wait=() if progress else self._joining)
        return outputs

    def _prefill_group(self, group: list[Sequence]) -> list[Output]:
        try:
            for sequence in group:
                self._acquire(sequence)
            logits = prefill_together(self._model, group)
        except Exception as error:
            return [Output(sequence, error=error) for sequence in group]
        outputs = []
        for sequence, row in zip(group, logits, strict=True):
            try:
                outputs += self._begin(sequence, row)
            except Exception as error:
                outputs.append(Output(sequence, error=error))
        self._let_streams_decode(can_wait=self._joining)
        return outputs

    def _let_streams_decode(self, can_wait: Collection[Sequence]) -> None:
        decoding = (other for other in self._caches if other not in self._prefilling)
        self._decode_is_due = any(other.is_streamed and other not in can_wait for other in decoding)

    def _advance(
        self, sequence: Sequence, steps: Generator[PrefillProgress, None, mx.array | None]
    ) -> list[Output]:
        try:
            return [Output(sequence, progress=next(steps))]
        except StopIteration as finished:
            logits = finished.value
        return [Output(sequence)] if logits is None else self._begin(sequence, logits)

    def _begin(self, sequence: Sequence, logits: mx.array) -> list[Output]:
        # The first token does not wait for the next step to be queued.
        sequence.begin(logits)
        del self._prefilling[sequence]
        self._joining.append(sequence)
        return _emit(sequence)

    def _decode_step(self) -> list[Output]:
        self._decode_is_due = False
        if self._joining:
            self._join()
        is_watched = any(sequence.is_streamed for sequence in self._caches)
        self._steps_in_turn += 1
        if self._steps_in_turn > _STEPS_IN_A_TURN:
            self._steps_in_turn = 1
            self._batches = self._batches[1:] + self._batches[:1]
            self._regroup(is_watched)
        # Batches take turns of several steps, since a step that waits for another batch's cannot be timed.
        takes_turns = not is_watched and all(_can_batch(batch.sequences[0]) for batch in self._batches)
        for batch in self._batches[:1] if takes_turns else self._batches:
            batch.step()
        return [
            output for batch in self._batches for sequence in batch.sequences for output in _emit(sequence)
        ]

    def _join(self) -> None:
        joining = self._joining
        self._joining = []
        together = [
            each for each in joining if _can_batch(each) and (each.is_streamed or not each.is_copying)
        ]
        self._batches += [Batch(self._model, [sequence]) for sequence in joining if sequence not in together]
        self._share(together)

    def _share(self, sequences: list[Sequence]) -> None:
        shared = next((batch for batch in self._batches if batch.is_shared), None)
        if sequences and shared:
            shared.add(sequences)
        elif sequences:
            self._batches.append(Batch(self._model, sequences, is_shared=True))

    def _regroup(self, is_watched: bool) -> None:
        """Give a batch of their own to the sequences whose drafts win, and put the others in the shared one."""
        homes = {each: batch for batch in self._batches for each in batch.sequences if _can_batch(each)}
        if len(homes) < 2:
            return
        sequences = list(homes)
        costs = [sequence.draft_cost for sequence in sequences]
        are_alone = [not batch.is_shared for batch in homes.values()]
        rows = [] if is_watched else rows_to_run_alone(costs, are_alone, step_times(self._model))
        leaving = [each for row, each in enumerate(sequences) if row in rows and not are_alone[row]]
        returning = [each for row, each in enumerate(sequences) if row not in rows and are_alone[row]]
        for batch in self._batches:
            batch.remove([*leaving, *returning], keeps_kv=lambda sequence: True)
        self._batches = [batch for batch in self._batches if batch.sequences]
        self._batches += [Batch(self._model, [sequence]) for sequence in leaving]
        self._share(returning)

    def _take_out(self, sequences: Collection[Sequence], *, is_pause: bool) -> None:
        leaving = {sequence: self._caches[sequence] for sequence in sequences if sequence in self._caches}

        def keeps_kv(sequence: Sequence) -> bool:
            return is_pause or leaving[sequence].kv_of(sequence.conversation or "") is sequence.kv

        self._is_changing = True
        for batch in self._batches:
            batch.remove(leaving, keeps_kv)
        self._batches = [batch for batch in self._batches if batch.sequences]
        self._joining = [sequence for sequence in self._joining if sequence not in leaving]
        for sequence in leaving:
            if steps := self._prefilling.pop(sequence, None):
                steps.close()
            if steps or not is_pause:
                sequence.release()
            del self._caches[sequence]
        self._is_changing = False


def check_can_generate(model: Model) -> None:
    if len(model.layers) != model.network.layer_count and not model.is_distributed:
        raise ModelError(f"Only some layers of {model.name} are loaded, so it cannot answer on its own.")


def check_cache(model: Model, cache: PromptCache) -> None:
    if cache.model is not model:
        raise ValueError("A PromptCache serves only the model that it was made for.")


def acquire_prefix(cache: PromptCache, conversation: str, prompt: Prompt) -> DecoderCache:
    """The last token is always run, since its logits are needed."""
    keys = prompt.token_keys()
    kv = cache.acquire(conversation, keys[:-1])
    while (boundary := prompt.boundary_before(len(kv.keys))) < len(kv.keys):
        kv.trim_to(kv.contents.reusable_for(keys[:boundary]))
    cache.reused = len(kv.keys)
    return kv


def _can_batch(sequence: Sequence) -> bool:
    return bool(sequence.kv and sequence.kv.can_batch)


def _emit(sequence: Sequence) -> list[Output]:
    outputs = []
    try:
        for token, events in sequence.emit():
            outputs.append(Output(sequence, token=token, events=tuple(events)))
    except ModelError as error:
        outputs.append(Output(sequence, error=error))
    return outputs
