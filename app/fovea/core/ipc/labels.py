"""The engine's phases, costs and shares, in words for the user."""

from fovea.core.base.wording import size_text
from fovea.core.ipc.protocol import Cost, Detail, Phase, Share

PHASES: dict[Phase, str] = {
    "loading": "Loading the model",
    "looking": "Looking at the picture",
    "listening": "Listening",
    "reading": "Reading",
    "quantizing": "Quantizing",
    "comparing": "Comparing with the original",
}

DETAILS: dict[Detail, str] = {
    "fast": "Fast — one quick look",
    "balanced": "Balanced — enough for most text",
    "full": "Full — all that the model can take",
}

# Shares of a picture's pixels.
_FEW_PIXELS = 0.25
_MIN_SHARE_FOR_FULL_SIZE = 0.8


def cost_text(cost: Cost) -> str:
    parts = f"in {cost.parts} parts " if cost.parts > 1 else ""
    if not any(cost.size) and cost.text_tokens:
        return f"its text alone · {cost.tokens:,} tokens"
    if not any(cost.size):
        return f"{f'heard {parts}· ' if parts else ''}{cost.tokens:,} tokens"
    text = " with its text" if cost.text_tokens else ""
    return f"seen {parts}at {cost.size[0]} × {cost.size[1]} · {cost.tokens:,} tokens{text}"


def cost_meaning(cost: Cost, size: tuple[int, int]) -> str:
    """Return what a picture of this size keeps or loses on its way to the model."""
    if not any(cost.size):
        return "Only its text is read"
    if cost.text_tokens:
        return "Seen, with its exact text"
    kept = cost.parts * cost.size[0] * cost.size[1] / (size[0] * size[1])
    if kept < _FEW_PIXELS:
        return "Small print may be missed"
    if cost.parts > 1:
        return f"Seen in {cost.parts} parts"
    return "Seen at full size" if kept >= _MIN_SHARE_FOR_FULL_SIZE else "Seen a little smaller"


def share_text(share: Share) -> str:
    first, last = share.layers or (0, 0)
    if first < last:
        part = f"layers {first}–{last}"
    elif first:
        part = f"layer {first}"
    else:
        part = "a slice of each layer"
    return f"{share.host}: {part}, {size_text(share.memory_bytes)}"
