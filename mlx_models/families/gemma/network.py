"""What the Gemmas' decoders share: scaled embeddings, sliding windows and the tensors' names."""

import re
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np
from mlx_lm.models.cache import KVCache, RotatingKVCache
from mlx_lm.models.gemma4_text import logit_softcap

from mlx_models.folder import Json, ModelFolder, Weights
from mlx_models.layers.llama import StackNetwork
from mlx_models.specs.families.gemma import SLIDING, layers_with_a_cache

_WRAPPERS = re.compile(r"^(model\.|language_model\.)*")
_PROJECTIONS = ("q_proj", "k_proj", "v_proj", "o_proj")


class GemmaNetwork(StackNetwork):
    def __init__(self, folder: ModelFolder, text: Json, decoder: nn.Module, media_tokens: list[int]) -> None:
        """Wrap a Gemma's decoder.

        `media_tokens` are looked up as padding, since the tables may have no row for them.
        """
        super().__init__(decoder)
        if len(text["layer_types"]) != self.layer_count:
            raise ValueError("layer_types does not name each layer")
        if not (isinstance(text["sliding_window"], int) and text["sliding_window"] > 0):
            raise ValueError("sliding_window is not a number of tokens")
        if not all(0 <= token < 2**24 for token in media_tokens):
            raise ValueError("an image, video or audio token's id is out of range")
        if not 0 <= text["pad_token_id"] < self.vocabulary:
            raise ValueError("pad_token_id is not in the vocabulary")
        self._windows = [text["sliding_window"] if kind == SLIDING else None for kind in text["layer_types"]]
        self._cache_count = len(layers_with_a_cache(text))
        self._media_tokens = tuple(media_tokens)
        self._padding = text["pad_token_id"]
        self._looked_up_as: mx.array | None = None  # by token id; one gather in place of three comparisons
        self._logit_cap = text["final_logit_softcapping"]
        self._is_bare = is_bare_decoder(folder)
        self._unused = folder.family.unused_prefixes
        self._has_vision = folder.family.promises_vision(folder.config)
        if text.get("attention_bias"):  # mlx-lm's layers have none
            for layer in decoder.model.layers:
                for linear in filter(None, map(layer.self_attn.get, _PROJECTIONS)):
                    linear.bias = mx.zeros(len(linear.weight))

    def embed_tokens(self, tokens: mx.array) -> mx.array:
        return super().embed_tokens(self._without_media(tokens)) * self.width**0.5

    def _without_media(self, tokens: mx.array) -> mx.array:
        if not self._media_tokens:
            return tokens
        if self._looked_up_as is None:
            ids = np.arange(max(self.vocabulary, max(self._media_tokens) + 1), dtype=np.int32)
            ids[list(self._media_tokens)] = self._padding
            self._looked_up_as = mx.array(ids)
        return self._looked_up_as[tokens]

    def head(self, x: mx.array) -> mx.array:
        logits = super().head(x)
        return logit_softcap(self._logit_cap, logits) if self._logit_cap else logits

    def make_cache(self) -> list[Any]:
        windows = self._windows[: self._cache_count]
        return [RotatingKVCache(window) if window else KVCache() for window in windows]

    def sanitize(self, weights: Weights) -> Weights:
        placed = {}
        for stored, tensor in weights.items():
            name = _WRAPPERS.sub("", stored)
            if self.is_media(name):
                if self._has_vision:  # a config without a tower makes it a text model
                    placed[name] = tensor
            elif not name.startswith(self._unused):
                inside = "" if name.startswith("lm_head.") else "model."
                placed[f"language_model.{inside}{name}"] = tensor
        return super().sanitize(placed)

    def saved_name(self, name: str) -> str:
        return name.removeprefix("language_model.") if self._is_bare else name


def is_bare_decoder(folder: ModelFolder) -> bool:
    return folder.config["model_type"].endswith("_text")
