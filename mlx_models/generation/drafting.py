"""Drafts for speculative decoding, looked up in text that is already at hand. No second model is needed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

LONGEST_MATCH = 8  # tokens; a longer one says little more
_GAP = -1  # between texts. No draft crosses it


class Lookup(NamedTuple):
    tokens: list[int]  # that followed the match
    matched: int  # how many of the answer's last tokens came before them there


NOTHING = Lookup([], 0)


class Drafter:
    """Prompt lookup: finds the answer's last tokens in the sources or in the answer itself."""

    def __init__(self, sources: Iterable[Sequence[int]], barred: Iterable[int]) -> None:
        """The last source is the prompt, which the answer goes on from. `barred` tokens are never drafted."""
        self._barred = {_GAP, *barred}
        gap = [_GAP] * LONGEST_MATCH
        self._tokens = np.concatenate([np.array([*gap, *source], np.int32) for source in sources])
        self._length = self._answer_start = len(self._tokens)
        self._cursor = 0  # where the text was last followed for more than a moment

    def look_up(self, answer: list[int], most: int) -> Lookup:
        """Return a draft of up to `most` tokens that may follow the answer.

        `answer` only ever grows.
        """
        self._extend(answer[self._length - self._answer_start :])
        tokens = self._tokens[: self._length]
        ends = np.flatnonzero(tokens[:-1] == tokens[-1])
        matched = 1
        if not ends.size:
            return NOTHING
        while matched < LONGEST_MATCH:
            longer = ends[tokens[ends - matched] == tokens[-1 - matched]]
            if not longer.size:
                break
            ends = longer
            matched = matched + 1
        # A transcription goes on where it left off, so of equal matches the next one is the likeliest.
        end = int(ends[min(int(np.searchsorted(ends, self._cursor)), len(ends) - 1)])
        if matched > 2:
            self._cursor = end
        following = tokens[end + 1 : end + 1 + most].tolist()
        cut = next((at for at, token in enumerate(following) if token in self._barred), most)
        return Lookup(following[:cut], matched)

    def _extend(self, new: list[int]) -> None:
        end = self._length + len(new)
        if end > len(self._tokens):
            self._tokens = np.pad(self._tokens, (0, end))
        self._tokens[self._length : end] = new
        self._length = end
