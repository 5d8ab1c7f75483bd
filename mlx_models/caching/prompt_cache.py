"""The prefix cache that callers hold: KV caches and image features in memory, and recent ones on the disk."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from mlx_lm.models.cache import KVCache
from safetensors import SafetensorError

from mlx_models.caching.decoder import Contents, DecoderCache, has_batch_form
from mlx_models.caching.disk import DiskCache, name_for
from mlx_models.caching.features import FeatureCache
from mlx_models.caching.quantized import empty_layers
from mlx_models.loading import Model
from mlx_models.prompt import TokenKey

_MAX_CONVERSATIONS = 32
_MAX_TILES = 2000
_WORTH_THE_DISK = 0.05  # a file is written or read only if that spares this share of its tokens


@dataclass
class _Entry:
    kv: DecoderCache
    saved_length: int = 0  # how much of it is on the disk under this conversation's name


class PromptCache:
    """Pass the same one to each `generate` call on a model. Answers are the same as without it.

    Memory holds the KV cache of the latest conversation, and of any other that is still being answered.
    """

    def __init__(
        self,
        model: Model,
        *,
        feature_bytes: int = 128 * 2**20,
        folder: str | os.PathLike[str] | None = None,
        disk_bytes: int = 5 * 10**9,
        bits: int | None = None,
    ) -> None:
        if bits not in (None, 4, 8):
            raise ValueError("A cache can have 4 or 8 bits.")
        self.model = model
        self.conversation = "unnamed"  # that the next prompt belongs to
        self.reused = 0  # tokens of the latest prompt that needed no prefill
        self._key = f"{model.identity}-{bits or 0}"
        self._entries: dict[str, _Entry] = {}  # by conversation, the latest last
        self._shared: DecoderCache | None = None  # a prefix that many prompts begin with
        self._disk = None
        feature_disk = None
        # Other ranks hold their parts of a KV cache at full precision, and only in memory.
        self._empty_layers = empty_layers(model.network, None if model.is_distributed else bits)
        if folder is not None and not model.is_distributed:
            self._disk = DiskCache(Path(folder, "conversations"), disk_bytes * 4 // 5, _MAX_CONVERSATIONS)
        if folder is not None:
            feature_disk = DiskCache(Path(folder, "features"), disk_bytes // 5, _MAX_TILES)
        self.features = FeatureCache(model.identity, feature_bytes, feature_disk)

    def save(self) -> None:
        """Bring the folder up to date. That takes a moment, so it is left to the caller to pick one."""
        self.features.save()
        self.features.drop_unfinished()
        for conversation, entry in self._entries.items():
            self._save(conversation, entry)
        for conversation in list(self._entries)[:-1]:
            if not self._entries[conversation].kv.in_use:
                del self._entries[conversation]

    def forget(self, conversation: str | None = None) -> None:
        """Drop one conversation from memory; or with None, all that is there."""
        self._shared = None  # it may be that conversation's beginning
        _contents_of.cache_clear()  # its token ids are the text
        if conversation is None:
            self._entries.clear()
            self.features.forget()
        else:
            self._entries.pop(conversation, None)

    @property
    def idle_bytes(self) -> int:
        """Return the size of the KV caches in memory that no sequence is using."""
        return sum(entry.kv.nbytes for entry in self._entries.values() if not entry.kv.in_use)

    @property
    def can_batch(self) -> bool:
        return all(map(has_batch_form, self._empty_layers))

    @property
    def has_plain_layers(self) -> bool:
        return all(type(layer) is KVCache for layer in self._empty_layers)

    def kv_of(self, conversation: str) -> DecoderCache | None:
        entry = self._entries.get(conversation)
        return entry.kv if entry else None

    def acquire(self, conversation: str, wanted: Sequence[TokenKey]) -> DecoderCache:
        """A KV cache with the longest prefix of `wanted` that is at hand. The caller clears its `in_use`."""
        entry = self._take_best(conversation, wanted)
        kv = entry.kv
        if self._shared and self._shared.contents.reusable_for(wanted) > kv.contents.reusable_for(wanted):
            kv.copy_from(self._shared)
            entry.saved_length = 0
        for file in self._better_files(wanted, kv.contents.reusable_for(wanted)):
            if self._disk and self._disk.read(file, kv.load):
                is_its_own = file.name.startswith(name_for(conversation, self._key))
                entry.saved_length = len(kv.keys) if is_its_own else 0
                break
        kv.trim_to(kv.contents.reusable_for(wanted))
        entry.saved_length = min(entry.saved_length, len(kv.keys))
        kv.in_use = True
        self._entries.pop(conversation, None)
        self._entries[conversation] = entry
        return kv

    def share_prefix(self, kv: DecoderCache) -> None:
        """Keeps what it holds now for later prompts. One inside a batch could not offer it."""
        self._shared = self.model.make_cache(self._empty_layers)
        self._shared.copy_from(kv)

    def _take_best(self, conversation: str, wanted: Sequence[TokenKey]) -> _Entry:
        """Take the cache with the longest matching prefix. Of the others, only those in use stay in memory."""
        entries = dict(self._entries)
        for name, entry in entries.items():
            if not entry.kv.in_use:
                if name != conversation:
                    self.features.save()
                    self._save(name, entry)
                del self._entries[name]

        def merit(name: str) -> tuple[int, bool]:
            return entries[name].kv.contents.reusable_for(wanted), name == conversation

        best = max(entries, key=merit, default=None)
        if best is None or not merit(best)[0]:
            return _Entry(self.model.make_cache(self._empty_layers))
        kv = entries[best].kv
        if kv.in_use:
            kv = self.model.make_cache(self._empty_layers)
            kv.copy_from(entries[best].kv)
        return _Entry(kv, entries[best].saved_length if best == conversation else 0)

    def _save(self, conversation: str, entry: _Entry) -> None:
        length = len(entry.kv.contents.keys)
        if self._disk and length - entry.saved_length > _WORTH_THE_DISK * length:
            self._disk.write(name_for(conversation, self._key), entry.kv.nbytes, entry.kv.save)
            entry.saved_length = length

    def _better_files(self, wanted: Sequence[TokenKey], held: int) -> list[Path]:
        gains = {}
        for file in self._disk.files(f".{self._key}.") if self._disk else ():
            contents = _contents_of(file)
            if (gain := contents.reusable_for(wanted) - held) > _WORTH_THE_DISK * len(contents.keys):
                gains[file] = gain
        return sorted(gains, key=lambda file: -gains[file])


@lru_cache(maxsize=2 * _MAX_CONVERSATIONS)
def _contents_of(file: Path) -> Contents:
    """A name holds its file's checksum, so what is under it never changes."""
    try:
        keys, snapshots = Contents.in_file(str(file))
        return Contents(list(keys), snapshots and [*map(int, snapshots)])
    except (LookupError, OSError, SafetensorError, TypeError, ValueError):
        return Contents([], None)
