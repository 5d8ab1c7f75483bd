"""Choosing the next token."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_models.folder import ModelFolder
from mlx_models.generation.sampler import Pick, largest, sample
from mlx_models.specs.sampling import Sampling

# Takes the token ids of the prompt and the answer so far, and float32 logits of shape (vocabulary,).
# The last id may still be on its way, so one that reads it makes the loop wait for the GPU.
LogitsProcessor = Callable[[mx.array, mx.array], mx.array]


def published_sampling(folder: ModelFolder, advised: Sampling | None) -> Sampling:
    """Return what generation_config.json says; or where it says nothing, what the makers have `advised`.

    Its penalties are left out. They push away from each token that was already used, and so change the digits
    of an account number, a box's coordinates and the cells of a table.
    """
    published = folder.json("generation_config.json")
    values = {name: value for name, value in published.items() if not name.endswith("_penalty")}
    if advised and not values.keys() & {"temperature", "do_sample"}:
        values = dataclasses.asdict(advised) | values
    elif values.get("do_sample") is False:
        values["temperature"] = 0.0
    elif values.get("do_sample") and values.get("temperature") is None:
        values["temperature"] = 1.0
    return folder.parse(values, Sampling, "generation_config.json")


def logits_processors_for(settings: Sampling, prompt_length: int) -> list[LogitsProcessor]:
    processors: list[LogitsProcessor] = []
    if settings.repetition_penalty != 1.0:
        processors.append(partial(_penalize_repetition, settings.repetition_penalty))
    if settings.presence_penalty:
        processors.append(partial(_penalize_presence, settings.presence_penalty, prompt_length))
    if settings.frequency_penalty:
        processors.append(partial(_penalize_frequency, settings.frequency_penalty, prompt_length))
    return processors


def logit_bias(biases: Mapping[int, float]) -> LogitsProcessor:
    """Adds each bias to its token's logit."""

    def add(tokens: mx.array, logits: mx.array) -> mx.array:
        ids = [token for token in biases if token < logits.size]  # a tokenizer can be larger than the model
        return logits.at[mx.array(ids, mx.uint32)].add(mx.array([biases[token] for token in ids], mx.float32))

    return add


def _penalize_frequency(penalty: float, prompt_length: int, tokens: mx.array, logits: mx.array) -> mx.array:
    answer = tokens[prompt_length:]
    return logits.at[answer].add(-penalty) if answer.size else logits


def _penalize_presence(penalty: float, prompt_length: int, tokens: mx.array, logits: mx.array) -> mx.array:
    answer = tokens[prompt_length:]
    return mx.put_along_axis(logits, answer, logits[answer] - penalty, axis=0) if answer.size else logits


def _penalize_repetition(penalty: float, tokens: mx.array, logits: mx.array) -> mx.array:
    seen = logits[tokens]
    return mx.put_along_axis(logits, tokens, mx.where(seen < 0, seen * penalty, seen / penalty), axis=0)


class Choice(NamedTuple):
    """How one row of logits becomes a token."""

    allowed: np.ndarray | None = None  # a constraint's mask
    adjust: Callable[[mx.array], mx.array] | None = None  # penalties and biases, for logits of (vocabulary,)
    pick: Pick | None = None  # None is greedy
    alternatives: int = 0  # how many of the likeliest tokens to report


class Draw:
    """A token and its log-probability for each row of logits. It only builds the graph, for all rows at once."""

    def __init__(self, logits: mx.array, choices: list[Choice]) -> None:
        """Draw a token for each row.

        `logits` is (rows, 1, vocabulary).
        """
        logits = logits.astype(mx.float32)
        if any(choice.allowed is not None for choice in choices):
            masks = np.ones(logits.shape, np.uint8)
            for mask, choice in zip(masks, choices, strict=True):
                if choice.allowed is not None:
                    mask[0] = choice.allowed
            logits = mx.where(mx.array(masks), logits, -mx.inf)
        if any(choice.adjust or choice.pick for choice in choices):
            adjusted = logits.squeeze(1)
            if any(choice.adjust for choice in choices):
                rows = zip(choices, adjusted, strict=True)
                adjusted = mx.stack([choice.adjust(row) if choice.adjust else row for choice, row in rows])
            self.tokens = sample(adjusted, [choice.pick for choice in choices])[:, None]
            chosen = mx.take_along_axis(logits, self.tokens[..., None], axis=-1).squeeze(-1)
        else:
            self.tokens = mx.argmax(logits, axis=-1)
            chosen = mx.max(logits, axis=-1)
        total = mx.logsumexp(logits, axis=-1)
        self.logprobs = chosen - total  # both are (rows, 1)
        self._counts = [choice.alternatives for choice in choices]
        self._likeliest: tuple[mx.array, ...] = ()  # ids and log-probabilities, (rows, most)
        if most := min(max(self._counts), logits.shape[-1]):
            values, ids = largest(logits.squeeze(1), most)
            self._likeliest = ids, values - total

    def start(self) -> "Draw":
        mx.async_eval(self.tokens, self.logprobs, *self._likeliest)
        return self

    @cached_property
    def values(self) -> list[tuple[int, float, tuple[tuple[int, float], ...]]]:
        """Return each row's token, log-probability and alternatives. It waits for the GPU."""
        tokens = np.array(self.tokens)[:, 0]
        logprobs = np.array(self.logprobs)[:, 0]
        alternatives = map(self._alternatives_of, range(len(tokens)))
        return list(zip(tokens.tolist(), logprobs.tolist(), alternatives, strict=True))

    def _alternatives_of(self, row: int) -> tuple[tuple[int, float], ...]:
        if not self._counts[row]:
            return ()
        pairs = zip(*(np.array(values)[row].tolist() for values in self._likeliest), strict=True)
        possible = [(token, logprob) for token, logprob in pairs if logprob > -np.inf]
        return tuple(sorted(possible, key=lambda pair: (-pair[1], pair[0]))[: self._counts[row]])
