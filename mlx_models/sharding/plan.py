"""Who holds what."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from mlx_models.errors import ModelError


@dataclass(frozen=True)
class Plan:
    """How a model is split among ranks.

    `edges` run from 0 to the number of layers, with a rank between each two. Without any, it is tensor parallel.
    """

    size: int
    edges: tuple[int, ...] = ()

    def layers_of(self, rank: int) -> range | None:
        return range(*self.edges[rank : rank + 2]) if self.edges else None


@dataclass(frozen=True)
class Sizes:
    """The sizes of a model's parts, in any one unit."""

    layers: int
    layer: float
    before: float  # the table, towers and projector
    after: float  # the norm and head

    @property
    def total(self) -> float:
        return self.before + self.layers * self.layer + self.after

    def held(self, plan: Plan) -> list[float]:
        held = [(stop - start) * self.layer for start, stop in pairwise(plan.edges)]
        held = held or [self.layers * self.layer / plan.size] * plan.size
        held[0] += self.before
        held[-1 if plan.edges else 0] += self.after
        return held


def by_memory(sizes: Sizes, memory: Sequence[int]) -> Plan:
    """Plan the split. Each further layer goes to the host that it leaves the least full."""
    if len(memory) > sizes.layers:
        raise ModelError(f"This model has {sizes.layers} layers, too few for {len(memory)} hosts.")
    counts = [1] * len(memory)
    held = sizes.held(Plan(len(memory), tuple(range(len(memory) + 1))))
    for _ in range(sizes.layers - len(memory)):
        rank = min(range(len(memory)), key=lambda at: (held[at] + sizes.layer) / max(memory[at], 1))
        counts[rank] += 1
        held[rank] += sizes.layer
    return Plan(len(memory), (0, *accumulate(counts)))
