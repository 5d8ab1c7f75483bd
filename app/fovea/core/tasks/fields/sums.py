"""The arithmetic of a receipt or an invoice: which amount is its total, and what the other amounts bear out."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

from fovea.core.tasks.extract.roles import name_words
from fovea.core.tasks.fields.figures import is_money
from fovea.core.tasks.fields.labels import kind_of
from fovea.core.tasks.fields.lines import Line, Printed

_TOTALS = {"total", "final", "net"}
_SUMMARY = {*_TOTALS, "tax", "rounding", "count", "change"}
_SIGNS = {"tax": (1,), "extra": (1,), "discount": (-1,), "rounding": (1, -1)}
_COUNT_TIMES = re.compile(r"(\d{1,4}(?:[.,]\d{1,3})?) *(?:[^\W\d]{1,3} +)?[xX×*@] *(?:[A-Z]{1,2} *)?")
_MAX_ADJUSTMENTS = 5
_NEAR = 12  # amounts before a total that may be what it was built from
_CASH_ROUNDING = 0.05
_AS_GOOD = 1  # the difference in score within which two totals fit equally well


class Objection(NamedTuple):
    """Why the arithmetic speaks against a value, and the value that it gives."""

    reason: str
    value: float


def are_equal(first: float, second: float, slack: float = 0) -> bool:
    return abs(first - second) < slack + 0.0005


def written(value: float) -> str:
    return f"{value:,.2f}"


class Sums:
    def __init__(self, lines: Sequence[Line], amounts: Sequence[Printed]) -> None:
        prices = [amount for amount in amounts if is_money(amount.text)]
        # Where the currency has no cents, any number may be a price.
        self.prices = prices if len(prices) > 1 else [each for each in amounts if "%" not in each.text]
        for amount in self.prices:
            amount.kinds = {kind_of(amount.label, amount.is_scanned)} - {""}
            if amount.kinds == {"rounding"} and abs(amount.value) >= 1:
                amount.kinds = {"final"}
        self._take_lone_labels(lines)
        self._texts = [line.text for line in lines]
        self._labelled = [amount for amount in self.prices if amount.kinds - {"count"}]
        self._order = {amount: at for at, amount in enumerate(self._labelled)}
        self._lines = [amount.line for amount in self.prices]
        self._first_total = next(
            (each.line for each in self._labelled if each.kinds & _TOTALS and not each.is_in_grid), 0
        )
        # Above the first total, "card" and "bar" are things that were bought.
        self._payments = [
            each
            for each in self._labelled
            if each.kinds & {"cash", "card"} and each.line >= self._first_total
        ]

    def of_kind(self, *kinds: str) -> list[Printed]:
        return [amount for amount in self._labelled if amount.kinds.intersection(kinds)]

    @cached_property
    def totals(self) -> list[Printed]:
        """The amounts that fit best as the total, the likeliest first. There are none if nothing points to any."""
        places: dict[float, list[Printed]] = defaultdict(list)
        payments = set(self._payments)
        for amount in self.prices:
            is_paid = amount in payments or any(are_equal(amount.value, paid) for paid in self._paid)
            if amount.value and (amount.kinds & _TOTALS or is_paid):
                places[amount.value].append(amount)
        best = {value: max(reversed(same), key=_label_score) for value, same in places.items()}
        scores = {value: _label_score(best[value]) + self._support(same) for value, same in places.items()}
        top = max(scores.values(), default=0)
        fitting = [value for value in scores if scores[value] >= top - _AS_GOOD and top >= 1.5]
        return [best[value] for value in sorted(fitting, key=lambda value: (-scores[value], -abs(value)))]

    def parts(self, kind: str) -> list[Printed]:
        """Return the amounts that fit best as the "tax" or the "net" amount."""
        named = [each for each in self.of_kind(kind) if each.value not in self._total_values or kind == "net"]
        if kind == "tax":
            named = [
                each for each in named if not self.totals or abs(each.value) < abs(self.totals[0].value) / 2
            ]
        adding = [each for each in named if self._is_part(each)] if kind == "tax" else []
        pairs = [pair[kind == "tax"] for pair in self._net_and_tax_pairs]
        taxed = [each for each in named if kind == "net" and self._is_part(each)]
        return adding or taxed or [each for each in named if not each.is_in_grid] or pairs or named

    def bears_out(self, value: float) -> bool:
        """Return whether other amounts on the page give this one."""
        same = [amount for amount in self.prices if are_equal(amount.value, value)]
        if not value or not same:
            return False
        if any(are_equal(value, paid) for paid in self._paid):
            return True
        labelled = [amount for amount in same if amount.kinds & _TOTALS][-_NEAR:]
        if any(self._base_of(amount) or len(self.items_above(amount)) > 1 for amount in labelled):
            return True
        is_in_pair = any(
            value in (net.value, tax.value, round(net.value + tax.value, 3))
            for net, tax in self._net_and_tax_pairs
        )
        return is_in_pair or any(map(self._is_part, same[-_NEAR:])) or self._is_net_plus_tax(value)

    def objection_to(self, total: Printed) -> Objection | None:
        """Return what the amounts around a total give instead, if they do not give it."""
        before = self._before(total)
        nets = [amount for amount in before if "net" in amount.kinds and not amount.is_in_grid]
        if nets and not self.reaches(nets[-1].value, total.value) and not self._is_net_plus_tax(total.value):
            steps = [each for each in before if each.line > nets[-1].line and each.kinds & _SIGNS.keys()]
            expected = nets[-1].value + sum(map(_signed, steps))
            if steps and not any(are_equal(total.value, paid) for paid in self._paid):
                return Objection(
                    f"The subtotal and what is added to it come to {written(expected)}.", expected
                )
        if payment := self._payment_with_extras(total):
            return Objection(f"With what was added after the total, {payment.text} was paid.", payment.value)
        is_paid = any(are_equal(total.value, paid, _CASH_ROUNDING) for paid in self._paid)
        is_split = len({payment.value for payment in self._payments if payment.value}) > 1
        if self._paid and not (is_paid or is_split or self.bears_out(total.value)):
            return Objection(f"The cash less the change is {written(self._paid[-1])}.", self._paid[-1])
        if not (is_paid or self.bears_out(total.value)) and (other := self._unrelated_total(total)):
            return Objection(
                f"The page also has a total of {other.text}, which does not lead to this.", other.value
            )
        return None

    def several_taxes(self) -> float | None:
        """Return the sum of the taxes on consecutive lines, if it takes all of them to make the total."""
        taxes = [each for each in self.of_kind("tax") if each.value][-_NEAR:]
        if any(map(self._is_part, taxes)):
            return None
        for count in (2, 3, 4):
            for run in zip(*(taxes[start:] for start in range(count)), strict=False):
                added = sum(each.value for each in run)
                nets = (each.value for each in self._before(run[0]) if each.kinds & _TOTALS)
                is_run = all(second.line == first.line + 1 for first, second in pairwise(run))
                if is_run and any(
                    are_equal(net + added, total) for net in nets for total in self._total_values
                ):
                    return added
        return None

    def reaches(self, start: float, total: float, slack: float = 0) -> bool:
        """Return whether a sum becomes the total with some of the page's tax, charges, discounts and rounding."""
        return any(are_equal(abs(start) + change, abs(total), slack) for change in self.changes)

    @cached_property
    def changes(self) -> set[float]:
        """The possible sums of some of the page's tax, charges, discounts and rounding."""
        return {round(change, 3) for change in _changes(self._steps)}

    def items_above(self, total: Printed, changes: Collection[float] = (0,)) -> list[Printed]:
        """Return the run of prices at the ends of the lines above a total that adds up to it, or nothing.

        The run may differ from the total by one of `changes`.
        """
        run: list[Printed] = []
        added = 0.0
        for at in reversed(range(bisect_left(self._lines, total.line))):
            amount = self.prices[at]
            if self.prices[at + 1].line == amount.line or not amount.value or amount in self._for_one_unit:
                continue
            kinds = set() if amount.is_under_label else amount.kinds
            if kinds & _SUMMARY and run:
                break
            if kinds & _SUMMARY or (kinds & {"extra"} and not run and "net" not in total.kinds):
                continue
            run.append(amount)
            added += _signed(amount) if "discount" in amount.kinds else amount.value
            if any(are_equal(added + change, total.value) for change in changes):
                return run[::-1]
        return []

    def is_summary(self, amount: Printed) -> bool:
        """Return whether an amount is a total, a payment or the change. A word such as "tax" may name an item."""
        is_named = amount.kinds & {*_TOTALS, "change"} and not amount.is_under_label
        return bool(is_named) or amount in self._payments

    @property
    def roundings(self) -> list[Printed]:
        return [each for each in self.of_kind("rounding") if 0 < abs(each.value) <= _CASH_ROUNDING]

    @cached_property
    def unit_prices(self) -> dict[Printed, Printed]:
        """The unit price of each amount: that in a line such as "2 x 1.05" just above or below it."""
        ends = {amount.line: amount for amount in self.prices}
        found: dict[Printed, Printed] = {}
        for line, price in ends.items():
            if count := _COUNT_TIMES.fullmatch(self._texts[line], 0, price.start):
                amount = float(count[1].replace(",", ".")) * price.value
                beside = (ends[other] for other in (line - 1, line + 1) if other in ends)
                products = (
                    each for each in beside if each not in found and are_equal(each.value, amount, 0.005)
                )
                if own := next(products, None):
                    found[own] = price
        return found

    @cached_property
    def _for_one_unit(self) -> set[Printed]:
        return set(self.unit_prices.values())

    def _take_lone_labels(self, lines: Sequence[Line]) -> None:
        """Give the word "Total" on a line of its own to the price below it, whatever else that line says."""
        for before, amount in pairwise([None, *self.prices]):
            if amount and amount.line and (before is None or before.line < amount.line - 1):
                above = lines[amount.line - 1]
                words = name_words(above.text)
                is_lone = len(above.cells()) == 1 and len(words.split()) <= 3 and not amount.is_in_grid
                if is_lone and amount.kinds <= {"cash", "card"}:
                    amount.kinds |= {kind_of(words, above.is_scanned)} & {"total", "final"}

    @cached_property
    def _steps(self) -> list[Printed]:
        """The last adjustments, each once. A tax's two halves stand on consecutive lines under different names."""
        steps = {}
        for before, each in pairwise([None, *self.of_kind(*_SIGNS)]):
            if each and each.value:
                is_half = bool(before and before.line == each.line - 1 and _are_halves(before, each))
                steps[abs(each.value), min(each.kinds), is_half] = each
        return [*steps.values()][-8:]

    def _payment_with_extras(self, total: Printed) -> Printed | None:
        """Return a payment that is the total with the tip or the charges printed between the two."""
        later = [each for each in self._labelled if each.line > total.line][:_NEAR]
        for at, payment in enumerate(later):
            extras = [each for each in later[:at] if "extra" in each.kinds][-_MAX_ADJUSTMENTS:]
            sums = (total.value + change for change in _changes(extras) if change)
            if payment.kinds & {"cash", "card"} and any(are_equal(each, payment.value) for each in sums):
                return payment
        return None

    def _unrelated_total(self, total: Printed) -> Printed | None:
        """Return the total just above this one, if no tax, charge or discount on the page lies between the two."""
        above = [
            each for each in self._before(total) if each.kinds & {"total", "final"} and not each.is_in_grid
        ]
        others = [each for each in above if each.value and is_money(each.text) and each.value != total.value]
        is_related = any(self.reaches(each.value, total.value, _CASH_ROUNDING) for each in above)
        return others[-1] if others and not is_related else None

    @cached_property
    def _total_values(self) -> set[float]:
        return {total.value for total in self.totals[:1]}

    @cached_property
    def _paid(self) -> list[float]:
        """What was handed over, less the change."""
        changes = [change for change in self.of_kind("change")[-3:] if change.value]
        return [
            round(abs(cash.value) - abs(change.value), 3)
            for change in changes
            for cash in self._payments[-6:]
            if 0 < change.line - cash.line <= 4 and abs(cash.value) > abs(change.value)
        ]

    @cached_property
    def _net_and_tax_pairs(self) -> list[tuple[Printed, Printed]]:
        """Neighbours in a line that add up to the total, as in a summary of tax."""
        pairs = (sorted(pair, key=lambda each: -abs(each.value)) for pair in pairwise(self.prices))
        return [
            (net, tax)
            for net, tax in pairs
            if net.line == tax.line and 0 < abs(tax.value) < 0.3 * abs(net.value)
            if any(are_equal(net.value + tax.value, total) for total in self._total_values)
        ]

    def _support(self, same: list[Printed]) -> float:
        """Return how far the arithmetic raises or lowers a value as the total."""
        value = same[0].value
        labelled = [amount for amount in same if amount.kinds & _TOTALS]
        score = 0.0
        if any(are_equal(value, paid) for paid in self._paid):
            score += 3
        elif labelled and any(
            amount.kinds & {"cash", "card"}
            and not amount.kinds & _TOTALS
            and amount.line >= self._first_total
            for amount in same
        ):
            score += 2
        if any(map(self._base_of, labelled[-_NEAR:])):
            score += 2
        if value in self._superseded:
            score -= 3
        is_also_a_part = any(each.kinds & {"tax", "discount", "change"} for each in self._with_value[value])
        return score or -0.5 * is_also_a_part

    @cached_property
    def _with_value(self) -> dict[float, list[Printed]]:
        places = defaultdict(list)
        for amount in self._labelled:
            places[amount.value].append(amount)
        return places

    @cached_property
    def _superseded(self) -> set[float]:
        """The totals from which a later one is built."""
        return {base.value for total in self.of_kind("total", "final") if (base := self._base_of(total))}

    def _before(self, amount: Printed) -> list[Printed]:
        at = self._order.get(amount, 0)
        return self._labelled[max(at - _NEAR, 0) : at]

    def _base_of(self, total: Printed) -> Printed | None:
        """Return an earlier total that becomes this one with the tax, charges, discounts or further part between."""
        before = self._before(total)
        for at, base in reversed(list(enumerate(before))):
            if base.kinds & _TOTALS and base.value != total.value and base.line < total.line:
                steps = [each for each in before[at + 1 :] if each.kinds & _SIGNS.keys() and each.value]
                changes = _changes(steps[-_MAX_ADJUSTMENTS:])
                if any(are_equal(abs(base.value) + change, abs(total.value)) for change in changes):
                    return base
                parts = (
                    each for each in before[at + 1 :] if each.kinds & _TOTALS and each.value != base.value
                )
                if base.value and any(
                    each.value and are_equal(base.value + each.value, total.value) for each in parts
                ):
                    return base
        return None

    def _is_net_plus_tax(self, value: float) -> bool:
        pairs = product(self.of_kind("net")[-_NEAR:], self.of_kind("tax")[-_NEAR:])
        return any(tax.value and are_equal(net.value + tax.value, value) for net, tax in pairs)

    def _is_part(self, amount: Printed) -> bool:
        """Return whether this is a net amount or a tax that makes the total with the other."""
        if not (amount.value and amount.kinds & {"net", "tax"}):
            return False
        others = self.of_kind("tax") if "net" in amount.kinds else self.of_kind("net", "total")
        rest = [other.value for other in others[-_NEAR:] if other.value]
        rounding = max((abs(each.value) for each in self.of_kind("rounding")), default=0)
        sums = (amount.value + other for other in rest)
        return any(are_equal(added, total, rounding) for added in sums for total in self._total_values)


def _are_halves(first: Printed, second: Printed) -> bool:
    is_repeated = first.label == second.label or "total" in f"{first.label} {second.label}"
    return first.value == second.value and first.kinds == second.kinds == {"tax"} and not is_repeated


def _label_score(amount: Printed) -> float:
    scores = {"final": 3.5, "total": 2, "card": 1.5, "net": 0.5, "cash": 0.5}
    score = max((scores.get(kind, 0) for kind in amount.kinds), default=0)
    return score / 4 if amount.is_in_grid else score


def _signed(amount: Printed) -> float:
    return -abs(amount.value) if "discount" in amount.kinds else amount.value


def _changes(steps: Sequence[Printed]) -> Iterator[float]:
    """Yield each sum of some of these adjustments. Tax may be included already, and rounding printed with no sign."""
    options = [
        (0, *(sign * abs(step.value) for kind in step.kinds for sign in _SIGNS.get(kind, ())))
        for step in steps
    ]
    return map(sum, product(*options))
