"""A prefix cache for requests that name no conversation. It keeps several KV caches, in memory only."""

from collections.abc import Sequence
from itertools import count

import mlx.core as mx

from mlx_models.caching.decoder import DecoderCache
from mlx_models.caching.prompt_cache import PromptCache, _Entry
from mlx_models.loading import Model
from mlx_models.prompt import TokenKey

_MAX_IDLE = 8
_MAX_IDLE_BYTES = 10**9
_MOSTLY = 0.8  # a prompt that shares this much of a KV cache goes on with that conversation


class PrefixPool(PromptCache):
    """A pool of KV caches, one for each `conversation`. The least recently used leave first; the latest stays."""

    def __init__(self, model: Model, *, bits: int | None = None) -> None:
        super().__init__(model, bits=bits)
        self._prefix_numbers = count()

    def share_prefix(self, kv: DecoderCache) -> None:
        self._entries[f"prefix {next(self._prefix_numbers)}"] = self._copy_of(kv)

    def shrink(self) -> None:
        idle = [(name, entry.kv) for name, entry in self._entries.items() if not entry.kv.in_use]
        kept = 0
        size = 0
        for name, kv in reversed(idle):
            is_full = kept == _MAX_IDLE or (kept and size + kv.nbytes > _MAX_IDLE_BYTES)
            if is_full or not kv.contents.keys:
                del self._entries[name]
            else:
                kept = kept + 1
                size = size + kv.nbytes

    def _take_best(self, conversation: str, wanted: Sequence[TokenKey]) -> _Entry:
        self.shrink()
        reusable = {name: entry.kv.contents.reusable_for(wanted) for name, entry in self._entries.items()}
        best = max(
            reusable, key=lambda name: (reusable[name], -len(self._entries[name].kv.keys)), default=None
        )
        if best is None or not reusable[best]:
            return _Entry(self.model.make_cache(self._empty_layers))
        entry = self._entries.pop(best)
        # An answer that a grammar forced whole evaluates nothing, and its graph would grow with each reuse.
        mx.async_eval([layer.state for layer in entry.kv.layers if not layer.empty()])
        is_continued = reusable[best] >= _MOSTLY * len(entry.kv.keys) and not best.startswith("prefix ")
        if is_continued and not entry.kv.in_use:
            return entry
        self._entries[best] = entry
        return self._copy_of(entry.kv)

    def _copy_of(self, kv: DecoderCache) -> _Entry:
        copy = self.model.make_cache(self._empty_layers)
        copy.copy_from(kv)
        return _Entry(copy)
