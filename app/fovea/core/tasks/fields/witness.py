"""Has the model read, from the pixels alone, the words in which OCR found a value.

The crops of one document are set below each other in one small picture, since a picture costs the same however
little is in it. Only a crop that the model passed over is shown again, alone.
"""

import json
import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from PIL import Image, ImageOps

from fovea.core.tasks.extract.clues import NO_CLUES
from fovea.core.tasks.extract.folding import folded, letters_of
from fovea.core.tasks.fields.asking import BATCH, Question, Steps
from fovea.core.tasks.fields.figures import amounts_in, number_in, tidied
from fovea.core.tasks.fields.lines import Printed
from fovea.core.tasks.fields.source import Source

_MAX_KEY_TOKENS = 120
_SIDE = 512
_LINE_HEIGHT = 64
_GAP = 24
_MARGIN = 0.3  # of the type’s height
_CROPS_IN_A_PICTURE = 5
_SURE = 0.95
_SAME = 0.9
_ALIKE = 0.5  # a reading that shares less with OCR's is no reading of that crop


class SecondReading(NamedTuple):
    agrees: bool
    text: str = ""  # what the model read instead, if it read anything like the value


def second_readings(source: Source, names: Mapping[Printed, str]) -> Steps[dict[Printed, SecondReading]]:
    """Return the model's reading of each value that can be shown to it. `names` are those of their fields."""
    shown = [value for value in names if value.words and source.has_pictures]
    readings: dict[Printed, SecondReading] = {}
    for size in (_CROPS_IN_A_PICTURE, 1):
        groups = [_keyed(shown[at : at + size], names) for at in range(0, len(shown), size)]
        for start in range(0, len(groups), BATCH):
            batch = groups[start : start + BATCH]
            answers = yield [_question(source, group) for group in batch]
            for group, answer in zip(batch, answers, strict=True):
                texts = {} if answer.error else json.loads(answer.text)
                readings |= {value: _compared(value, texts.get(key, "")) for key, value in group.items()}
        shared = (value for group in groups if len(group) > 1 for value in group.values())
        shown = [value for value in shared if not (readings[value].agrees or readings[value].text)]
    return readings


def _keyed(values: Sequence[Printed], names: Mapping[Printed, str]) -> dict[str, Printed]:
    if len({names[value] for value in values}) == len(values):
        return {names[value]: value for value in values}
    return {f"line {number}": value for number, value in enumerate(values, start=1)}


def _question(source: Source, values: Mapping[str, Printed]) -> Question:
    """Ask what the crops say. Without a grammar, a small model describes the picture and does not read it."""
    crops = [_crop(source, value) for value in values.values()]
    height = sum(crop.height + _GAP for crop in crops) - _GAP
    # Some models stretch every picture to a square.
    sheet = Image.new("RGB", (_SIDE, max(_SIDE, height)), "white")
    top = (sheet.height - height) // 2
    for crop in crops:
        sheet.paste(crop, ((_SIDE - crop.width) // 2, top))
        top += crop.height + _GAP
    lengths = {key: sum(len(word.text) + 1 for word in value.words) + 6 for key, value in values.items()}
    properties = {key: {"type": "string", "maxLength": length} for key, length in lengths.items()}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    text = f"Copy the text in this picture exactly as it is printed, as JSON: {', '.join(values)}."
    return Question(text, sum(4 * length + _MAX_KEY_TOKENS for length in lengths.values()), schema, sheet)


def _crop(source: Source, value: Printed) -> Image.Image:
    assert value.box
    left, top, right, bottom = value.box
    width, height = source.picture(value.page).size
    sizes = [((w.box[2] - w.box[0]) * width, (w.box[3] - w.box[1]) * height) for w in value.words]
    type_size = min(max(sizes, key=max))
    # A margin along the line shows a digit that OCR dropped. One across it would show the next line.
    is_level = max(sizes, key=max)[0] >= type_size * 1.01 or len(value.text) < 3
    x = type_size * (_MARGIN if is_level else 0) / width
    y = type_size * (0 if is_level else _MARGIN) / height
    crop = source.crop(value.page, (left - x, top - y, right + x, bottom + y))
    scale = min(_LINE_HEIGHT / max(type_size, 1), (_SIDE - _GAP) / crop.width, _SIDE / crop.height)
    size = max(round(crop.width * scale), 1), max(round(crop.height * scale), 1)
    return ImageOps.autocontrast(crop.convert("L").resize(size, Image.Resampling.LANCZOS), cutoff=(1, 40))


def _compared(value: Printed, reading: str) -> SecondReading:
    if isinstance(value.value, str):
        # Spaces and punctuation are ignored. A further digit at either end makes another figure, unless OCR saw it too.
        wanted = r"[\W_]*".join(map(re.escape, letters_of(value.text)))
        whole = letters_of("".join(word.text for word in value.words))
        is_whole = re.search(rf"(?<!\d){wanted}(?!\d)", folded(reading))
        agrees = bool(is_whole) or (whole != letters_of(value.text) and whole in letters_of(reading))
        others = _runs_of_words(reading, len(value.text.split()))
    else:
        others = [tidied(reading[start:end]) for start, end in amounts_in(reading)]
        agrees = any(_figure(other) == _figure(value.text) for other in others)
        others = [other for other in others if number_in(other, NO_CLUES) is not None]
    if agrees:
        return SecondReading(True)
    nearest = max(others, key=lambda other: _similarity(other, value.text), default="")
    if _is_respelled(value, nearest):
        return SecondReading(True)
    return SecondReading(False, nearest if _similarity(nearest, value.text) >= _ALIKE else "")


def _is_respelled(value: Printed, reading: str) -> bool:
    """Models misspell names. A letter in ten may differ where OCR was sure, but no digit, and nothing in a code."""
    is_name = isinstance(value.value, str) and " " in value.text and "@" not in value.text
    has_same_digits = re.findall(r"\d", value.text) == re.findall(r"\d", reading)
    is_sure = all(word.confidence >= _SURE for word in value.words)
    is_mostly_letters = sum(map(str.isdigit, value.text)) * 4 < len(value.text)
    return (
        is_name
        and is_mostly_letters
        and has_same_digits
        and is_sure
        and _similarity(reading, value.text) >= _SAME
    )


def _figure(amount: str) -> list[str]:
    """Return an amount's groups of digits. A point and a comma look too much alike to tell two readings apart."""
    groups = re.findall(r"\d+", folded(amount))
    has_decimals = len(groups) > 1 and len(groups[-1]) != 3
    return ["".join(groups[:-1]), groups[-1]] if has_decimals else ["".join(groups)]


def _runs_of_words(text: str, count: int) -> list[str]:
    words = text.split()
    lengths = range(max(count - 2, 1), count + 3)
    return [
        " ".join(words[at : at + length]).strip('.,"“”') for length in lengths for at in range(len(words))
    ]


def _similarity(first: str, second: str) -> float:
    return SequenceMatcher(None, letters_of(first), letters_of(second)).ratio()
