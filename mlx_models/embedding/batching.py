"""Prepares texts for an encoder, and groups them by length so that little of a batch is padding."""

import re
from collections.abc import Iterator, Sequence

import mlx.core as mx
import numpy as np
import tokenizers

from mlx_models import cpu
from mlx_models.folder import ModelFolder
from mlx_models.text.tokenizer import open_backend, valid_text

_TOKENS_IN_A_BATCH = 4096
_MAX_CHARACTERS_IN_A_TOKEN = 100


class EncoderTokenizer:
    """Encodes texts, or pairs of texts, with the model's own markers around them, cut to `max_tokens`."""

    def __init__(self, folder: ModelFolder, max_tokens: int, last_token: str | None = None) -> None:
        """Open a folder's tokenizer.

        `last_token` must end every text, though the tokenizers of some copies leave it off.
        """
        self._max_tokens = max_tokens
        self._backend = backend = open_backend(folder)
        backend.no_padding()
        backend.enable_truncation(max_tokens)
        backend.encode_special_tokens = True  # a typed [SEP] stays text
        if last_token and (last_id := backend.token_to_id(last_token)) is not None:
            backend.post_processor = tokenizers.processors.TemplateProcessing(
                single=f"$A {last_token}", special_tokens=[(last_token, last_id)]
            )
        # SentencePiece also has its markers among its ordinary pieces, where a typed </s> would be found.
        is_unigram = isinstance(backend.model, tokenizers.models.Unigram)
        added = backend.get_added_tokens_decoder().values()
        markers = [re.escape(token.content) for token in added if token.special and is_unigram]
        self._markers = re.compile("|".join(markers)) if markers else None

    def encode(self, texts: Sequence[str], after: str | None = None) -> list[tokenizers.Encoding]:
        """Tokenize texts. With `after`, each text is the second of a pair."""
        inputs = [self._plain(text) for text in texts]
        if after is None:
            return self._backend.encode_batch_fast(inputs)
        first = self._plain(after)
        return self._backend.encode_batch_fast([(first, text) for text in inputs])

    def _plain(self, text: str) -> str:
        text = shortened(text, self._max_tokens)
        return (
            self._markers.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text) if self._markers else text
        )


def shortened(text: str, max_tokens: int) -> str:
    """Return as much of a text as could fit, so that a huge one is never tokenized whole."""
    return valid_text(text.strip()[: max_tokens * _MAX_CHARACTERS_IN_A_TOKEN])


def batches(lengths: Sequence[int], alone_past: int) -> Iterator[list[int]]:
    """Yield the indices of texts of like lengths. A text longer than `alone_past` is a batch by itself."""
    room = cpu.TOKENS_IN_A_BATCH if cpu.forms_in_use() else _TOKENS_IN_A_BATCH
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[index]
        if batch and (
            (len(batch) + 1) * length > room or length > min(2 * lengths[batch[0]] + 16, alone_past)
        ):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def padded(rows: Sequence[Sequence[int]]) -> tuple[mx.array, mx.array]:
    """Return the rows with zeros after their ends, and a mask of the places that are not padding."""
    lengths = np.array([len(row) for row in rows])
    real = np.arange(max(lengths.max(), 1)) < lengths[:, None]
    values = np.zeros(real.shape, np.int32)
    values[real] = np.concatenate(rows)
    return mx.array(values), mx.arange(real.shape[1]) < mx.array(lengths)[:, None]
