"""The one memory budget. It drives the labels, and the engine's check before each load and message."""

import contextlib
import math
import os
import sys
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

from fovea.core.base.deferred import deferred
from fovea.core.base.wording import size_text
from fovea.core.models.footprint import Footprint
from mlx_models.specs.shapes import max_snapshots

if TYPE_CHECKING:
    import psutil
else:
    [psutil] = deferred("psutil")

_CACHE_STEP = 256  # tokens by which a KV cache grows
_COMFORTABLE = 0.8


class Precision(NamedTuple):
    bits: int | None = None  # None is as stored
    group_size: int = 64
    towers: bool = False


AS_STORED = Precision()
_FALLBACKS = (Precision(8), Precision(6), Precision(4), Precision(4, towers=True), Precision(3, towers=True))


class Fit(NamedTuple):
    level: Literal["well", "tight", "no"]
    text: str
    remedy: Precision | None = None


@dataclass(frozen=True)
class Budget:
    size: int
    value_bytes: int  # of the type that models compute in here
    on_gpu: bool

    def needed(self, model: Footprint, precision: Precision, tokens: int, pictures: bool) -> int:
        return model.weight_bytes(self.value_bytes, *precision) + self.working(model, tokens, pictures)

    def working(self, model: Footprint, tokens: int, pictures: bool) -> int:
        """The peak beside the weights: the larger of encoding a batch of tiles and prefilling the last chunk."""
        encoding = model.patches * (6 * model.tower_width + 3 * model.tower_inner_width) if pictures else 0
        chunk = min(tokens, model.prefill_chunk)
        allocated = math.ceil(tokens / _CACHE_STEP) * _CACHE_STEP
        prefill = (
            allocated * model.kv_values
            + chunk * (6 * model.width + 4 * model.inner_width)
            + (tokens * model.width if pictures else 0)
        )
        # Without a fused kernel, attention builds its scores and then their softmax.
        if pictures and not self.on_gpu:
            encoding += 2 * model.patches**2
        if model.builds_scores or not self.on_gpu:
            prefill += 2 * model.heads * chunk * tokens
        snapshot = model.state_bytes_at(model.prompt_tokens or tokens)
        states = model.state_bytes_at(allocated) + max_snapshots(snapshot) * snapshot
        return max(encoding * model.tiles, prefill) * self.value_bytes + model.sequences * states

    def precision_that_fits(
        self, model: Footprint, tokens: int, pictures: bool, share: float = 1.0
    ) -> Precision | None:
        choices = _FALLBACKS if model.matrices else ()
        return next(
            (p for p in choices if self.needed(model, p, tokens, pictures) <= share * self.size), None
        )

    def judge(self, model: Footprint, context: int, precision: Precision = AS_STORED) -> Fit:
        tokens = min(context, model.context)
        pictures = bool(model.patches)
        needed = self.needed(model, precision, tokens, pictures)
        if needed <= self.size:
            return (
                Fit("well", "fits well")
                if needed <= _COMFORTABLE * self.size
                else Fit("tight", "a tight fit")
            )
        remedy = self.precision_that_fits(model, tokens, pictures, _COMFORTABLE)
        if remedy in (None, _FALLBACKS[-1]):  # a tight fit is better than the last resort
            remedy = self.precision_that_fits(model, tokens, pictures)
        if remedy is None or precision != AS_STORED:
            return Fit("no", "too large for this computer")
        size = size_text(model.weight_bytes(model.stored_value_bytes, *remedy))
        extent = ", the vision encoder included" if remedy.towers else ""
        return Fit("no", f"too large as it is; {size} at {remedy.bits}-bit{extent}", remedy)


def budget_here(gpu_working_set: int = 0, held: int = 0) -> Budget:
    """Return this computer's memory budget.

    `held` is what the loaded model takes. Until the engine has asked Metal, its usual share stands in.
    """
    memory = psutil.virtual_memory()
    on_gpu = sys.platform == "darwin"
    size = (gpu_working_set or memory.total * 2 // 3) if on_gpu else memory.available + held
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        size = int(float(os.environ["FOVEA_MEMORY_GB"]) * 1e9)
    dtype = os.environ.get("MLX_MODELS_DTYPE") or ("float16" if on_gpu else "float32")
    return Budget(size, 4 if dtype == "float32" else 2, on_gpu)


@cache
def installed_gigabytes() -> float:
    """Return the computer's memory in binary units, as a Mac's memory is sold."""
    return psutil.virtual_memory().total / 2**30
