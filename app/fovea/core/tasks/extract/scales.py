"""Words that multiply a figure: “million”, “Tsd.”, “lakh”, “万”."""

import re
from decimal import Decimal
from typing import NamedTuple

from fovea.core.tasks.extract.cldr import locale_data
from fovea.core.tasks.extract.clues import Clues
from fovea.core.tasks.extract.currencies import currency_symbols

# Powers of ten. These mean the same on any page; the CLDR lacks them, or has them in few languages.
COMMON_SCALES = {
    **dict.fromkeys(["k", "tsd", "rb", "tys", "thousands", "тис"], 3),
    **dict.fromkeys(["lac", "lacs", "lakhs"], 5),
    **dict.fromkeys(["mio", "mln", "mn", "jt"], 6),
    "crores": 7,
    **dict.fromkeys(["mrd", "mld"], 9),
}
_ENGLISH = {"m": 6, "b": 9, "bn": 9, "billion": 9}  # which mean other numbers elsewhere
_EAST_ASIAN = {
    **dict.fromkeys("十십", 1),
    **dict.fromkeys("百백", 2),
    **dict.fromkeys("千천", 3),
    **dict.fromkeys("万萬만", 4),
    **dict.fromkeys("億亿억", 8),
    **dict.fromkeys("兆조", 12),
}
_PART = rf"((?:\d{{1,3}}(?:,\d{{3}})+|\d+)(?:\.\d+)?) ?([{''.join(_EAST_ASIAN)}]*) ?"
_COMPOUND = re.compile(rf"(?<![\d.,])(?=[\d.,]+ ?[{''.join(_EAST_ASIAN)}])(?:{_PART}(?![.,]\d))+")


class Scale(NamedTuple):
    power: int = 0
    length: int = 0  # in tokens
    is_guess: bool = False


def scale_in(tokens: list[str], figure: str, page: Clues, *, is_attached: bool, is_money: bool) -> Scale:
    """Read the scale word at the start of the tokens that follow a figure."""
    if not tokens:
        return Scale()
    length = 2 if " ".join(tokens[:2]) in locale_data().scales and len(tokens) > 1 else 1
    word = " ".join(tokens[:length])
    if len(word) == 1 and word.isascii():
        # A receipt prints a letter for the rate of tax after an amount, and 5m may be metres.
        precedes_currency = any(token in currency_symbols() for token in tokens[1:2])
        is_tax_code = word == "b" and re.search(r"[.,]\d\d$", figure)
        if word not in "kmb" or not (precedes_currency or is_attached) or is_tax_code:
            return Scale()
        if word != "k" and not is_money:
            return Scale()
    if word in COMMON_SCALES:
        return Scale(COMMON_SCALES[word], length)
    meanings = locale_data().scales.get(word, {})
    if word in _ENGLISH and ("US" in page.regions or "GB" in page.regions or not page.regions):
        return Scale(_ENGLISH[word], length)
    local = [power for power, languages in meanings.items() if languages & page.languages]
    is_short = word.isascii() and len(word) < 4
    if not meanings or word == "cr" or (is_short and not (local and is_money)) or word in ("mile", "min"):
        return Scale()
    powers = sorted(local or meanings)
    is_disputed = len(meanings) > 1 and "US" in page.regions  # “$5 mil”
    differs_in_english = _ENGLISH.get(word, powers[0]) != powers[0]
    return Scale(powers[0], length, len(powers) > 1 or is_disputed or differs_in_english)


class Expanded(NamedTuple):
    text: str
    is_guess: bool = False


def with_east_asian_figures(text: str) -> Expanded:
    """Rewrite 1億2千万 or 3만 5천 in digits alone."""
    found = _COMPOUND.search(text)
    if not found:
        return Expanded(text)
    total = Decimal(0)
    group = Decimal(0)  # what 万 or a larger unit multiplies
    parts = re.findall(_PART, found[0])
    values = []
    for digits, units in parts:
        value = Decimal(digits.replace(",", ""))
        for power in map(_EAST_ASIAN.__getitem__, units):
            value = (group + value if power >= 4 else value).scaleb(power)
            group = Decimal(0) if power >= 4 else group
        if any(_EAST_ASIAN[unit] >= 4 for unit in units):
            total += value
            values.append(value)
        else:
            group += value
    # Spoken Chinese has 1万5 for 15,000.
    is_shortened = len(parts) > 1 and not parts[-1][1] and len(parts[-1][0]) == 1
    is_in_order = values == sorted(values, reverse=True) and all(units for _, units in parts[:-1])
    whole, _, fraction = f"{total + group:f}".partition(".")
    fraction = fraction.rstrip("0")
    figure = f"{whole}.{fraction:0<4}" if fraction else whole  # three decimals would look like thousands
    return Expanded(f"{text[: found.start()]}{figure} {text[found.end() :]}", is_shortened or not is_in_order)
