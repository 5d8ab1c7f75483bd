"""The KV cache of every decoder layer, for one sequence or for a batch."""

import json
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from typing import Any, NamedTuple

import mlx.core as mx
from mlx.utils import tree_map
from mlx_lm.models.cache import (
    ArraysCache,
    CacheList,
    KVCache,
    QuantizedKVCache,
    RotatingKVCache,
    load_prompt_cache,
    save_prompt_cache,
)
from safetensors import safe_open

from mlx_models.network import DecoderInput, Network
from mlx_models.prompt import TokenKey
from mlx_models.specs.shapes import max_snapshots

_TRIMMABLE = (KVCache, QuantizedKVCache)
_TOKENS_BETWEEN_CLEANUPS = 256


class Contents(NamedTuple):
    keys: list[TokenKey]
    snapshots: list[int] | None  # the lengths that it can be trimmed to; None is any

    def reusable_for(self, wanted: Sequence[TokenKey]) -> int:
        most = min(len(self.keys), len(wanted))
        shared = next((index for index in range(most) if self.keys[index] != wanted[index]), most)
        if self.snapshots is None or shared == len(self.keys):
            return shared
        return max((length for length in self.snapshots if length <= shared), default=0)

    @classmethod
    def in_file(cls, file: str) -> "Contents":
        with safe_open(file, framework="numpy") as opened:
            return cls(*json.loads(opened.metadata()["0.record"]))


class DecoderCache:
    """mlx-lm's cache for each layer, with the keys of the tokens that it holds.

    `is_valid` says that the two agree. Each change clears it first and sets it last, so an exception at any
    point, Ctrl-C included, leaves a cache that is either right or known to be unusable.
    """

    keys: list[TokenKey]
    layers: list[Any]
    _snapshots: dict[int, list[Any]]  # by length: copies of the layers that cannot be trimmed

    def __init__(self, make_layers: Callable[[], list[Any]]) -> None:
        self._make_layers = make_layers
        self.in_use = False  # by a sequence; another that wants its prefix gets a copy
        self._tokens_since_cleanup = 0
        self._before_draft: dict[int, Any] = {}
        self._clear()
        self.needs_snapshots = bool(self._untrimmable())  # a recurrent state or a sliding window
        self.can_batch = all(map(has_batch_form, self.layers))

    def run(self, network: Network, inputs: DecoderInput) -> mx.array:
        """The cache is not valid again until `commit` has named the new tokens."""
        self.is_valid = False
        self._tokens_since_cleanup += inputs.tokens.shape[1]  # a step that verifies a draft has many
        if snapshot := self._snapshots.get(len(self.keys)):
            mx.async_eval([layer.state for layer in snapshot])  # until then it holds all that it was cut from
        if self._tokens_since_cleanup >= _TOKENS_BETWEEN_CLEANUPS:
            self._tokens_since_cleanup = 0
            # Each step's buffers have a new size, and Metal keeps freed ones wired until memory is nearly full.
            mx.clear_cache()
            if len(inputs.tokens) > 1:
                mx.async_eval(self.state)  # offsets that no layer reads would grow a graph without end
        return network(inputs, self.layers)

    def commit(self, keys: Sequence[TokenKey]) -> None:
        self.keys.extend(keys)
        self.is_valid = True

    @property
    def state(self) -> list[Any]:
        return [layer.state for layer in self.layers]

    @property
    def contents(self) -> Contents:
        if not self.is_valid:
            return Contents([], None)
        return Contents(self.keys, list(self._snapshots) if self.needs_snapshots else None)

    @property
    def nbytes(self) -> int:
        """Return the size without the spare room, of up to 255 tokens."""
        return sum(layer.nbytes for layer in self._all_layers() if not layer.empty())

    # Going back.

    def take_snapshot(self, most: int | None = None) -> None:
        snapshot = [_only_its_window(deepcopy(self.layers[index])) for index in self._untrimmable()]
        self._snapshots[len(self.keys)] = snapshot
        most = most or max_snapshots(sum(layer.nbytes for layer in snapshot))
        while len(self._snapshots) > most:
            del self._snapshots[list(self._snapshots)[1]]  # the first is usually just after the picture

    def trim_to(self, length: int) -> None:
        """Keep only the first `length` tokens.

        `length` must be one that `contents` allows.
        """
        if not length:
            self._clear()
        elif surplus := len(self.keys) - length:
            self.is_valid = False
            for layer in self.layers:
                if type(layer) in _TRIMMABLE:
                    layer.trim(surplus)
            for index, saved in zip(self._untrimmable(), self._snapshots.get(length, ()), strict=True):
                self.layers[index] = deepcopy(saved)
            self._snapshots = {at: saved for at, saved in self._snapshots.items() if at <= length}
            del self.keys[length:]
            self.is_valid = True

    def begin_draft(self) -> None:
        """The next `run` may have to be taken back. Only references are kept; no state is copied."""
        untrimmable = self._untrimmable()
        if any(type(self.layers[index]) is not RotatingKVCache for index in untrimmable):
            self._before_draft = {index: deepcopy(self.layers[index]) for index in untrimmable}

    def end_draft(self, fed: int, rejected: int) -> int:
        """Takes back the last of the tokens just fed, and returns how many stay.

        A recurrent state can only go back to before them all. The rest then ride along with the next step.
        """
        before = self._before_draft
        self._before_draft = {}
        if not rejected:
            return fed
        surplus = fed if before else rejected
        for index, layer in enumerate(self.layers):
            if index in before:
                self.layers[index] = before[index]
            elif not layer.empty():
                layer.trim(surplus)
                # Several tokens were appended in order, and displaced none.
                if type(layer) is RotatingKVCache:
                    layer.keys, layer.values = (x[:, :, :-surplus] for x in (layer.keys, layer.values))
        return fed - surplus

    def copy_from(self, other: "DecoderCache") -> None:
        """The two share their buffers until one of them is written to."""
        self.is_valid = False
        self.keys = list(other.keys)
        self.layers = deepcopy(other.layers)
        self._snapshots = dict(other._snapshots)
        self.is_valid = True

    # As a batch.

    def absorb(self, members: Sequence["DecoderCache"]) -> None:
        """Move these sequences' layers to the end of this batch. Each is not valid until it is extracted."""
        self.is_valid = False
        for member in members:
            member.is_valid = False
        for index, layers in enumerate(zip(*(member.layers for member in members), strict=True)):
            if not layers[0].nbytes:  # it is another rank's
                continue
            merged = type(layers[0]).merge(list(layers))
            if self.layers[index].nbytes:
                self.layers[index].extend(merged)
            else:
                self.layers[index] = merged
        for member in members:
            member.layers = []
        self.is_valid = True

    def extract(self, row: int, member: "DecoderCache") -> None:
        member.layers = [_row_of(layer, row) if layer.nbytes else deepcopy(layer) for layer in self.layers]
        mx.async_eval(member.state)  # until then they would keep the whole batch in memory
        member.is_valid = self.is_valid

    def filter(self, rows: list[int]) -> None:
        self.is_valid = False
        for layer in self.layers:
            if layer.nbytes:
                layer.filter(rows)
        mx.clear_cache()  # its buffers were for a larger batch
        self.is_valid = True

    # On the disk.

    def save(self, file: str) -> None:
        save_prompt_cache(file, self._all_layers(), {"record": json.dumps(self.contents)})

    def load(self, file: str) -> bool:
        self._clear()  # first, so that two are never in memory
        contents = Contents.in_file(file)
        layers = load_prompt_cache(file)
        mx.eval([layer.state for layer in layers])
        count = len(self.layers)
        each = len(self._untrimmable())
        self.is_valid = False
        self.keys = contents.keys
        self.layers = layers[:count]
        saved = layers[count:]
        lengths = contents.snapshots or ()
        self._snapshots = {length: saved[n * each : (n + 1) * each] for n, length in enumerate(lengths)}
        self.is_valid = True
        return True

    def _clear(self) -> None:
        self.is_valid = False
        self.keys = []
        self.layers = self._make_layers()
        self._snapshots = {}
        self.is_valid = True

    def _all_layers(self) -> list[Any]:
        snapshots = (layer for saved in self._snapshots.values() for layer in saved)
        return [*map(_without_spare_room, self.layers), *snapshots]

    def _untrimmable(self) -> list[int]:
        return [index for index, layer in enumerate(self.layers) if type(layer) not in _TRIMMABLE]


def has_batch_form(layer: Any) -> bool:
    """mlx-lm has no batch form of a quantized cache, nor of a sliding window that keeps its first tokens."""
    if isinstance(layer, CacheList):
        return all(map(has_batch_form, layer.caches))
    return hasattr(layer, "merge") and not getattr(layer, "keep", 0)


def _row_of(batch_layer: Any, row: int) -> Any:
    """Copy one sequence out of a batch. mlx-lm gives a view of a recurrent state, which keeps every row alive."""
    if isinstance(batch_layer, CacheList):
        return CacheList(*(_row_of(part, row) for part in batch_layer.caches))
    layer = batch_layer.extract(row)
    if isinstance(layer, ArraysCache):
        layer.cache = [mx.take(state, mx.array([row]), axis=0) for state in batch_layer.cache]
    return layer


def _only_its_window(layer: Any) -> Any:
    """Drop what a layer's cache holds beyond its window. After a prefill that is the whole chunk, or a view of it."""
    if isinstance(layer, ArraysCache):
        layer.cache = [None if state is None else mx.contiguous(state) for state in layer.cache]
    is_plain_window = type(layer) is RotatingKVCache and not layer.keep and not layer.empty()
    if is_plain_window and layer.keys.shape[2] > (window := layer.max_size):
        layer.keys, layer.values = (mx.contiguous(x[:, :, -window:]) for x in (layer.keys, layer.values))
        layer._idx = window
    return layer


def _without_spare_room(layer: Any) -> Any:
    """Drop a cache's spare room. It may hold what was trimmed off, which can be another conversation's."""
    if type(layer) in _TRIMMABLE and not layer.empty():
        layer = copy(layer)
        layer.keys, layer.values = tree_map(lambda x: x[..., : layer.offset, :], (layer.keys, layer.values))
    return layer
