"""Dates as they are printed. One that could be another, or has text that is not understood, has a doubt."""

import datetime
import re
from collections.abc import Iterator
from typing import NamedTuple

from fovea.core.tasks.extract import calendars
from fovea.core.tasks.extract.cldr import ORDERS_BY_FIRST_LETTER, DateOrder
from fovea.core.tasks.extract.clues import NO_CLUES, Clues
from fovea.core.tasks.extract.date_parts import DateParts, months_named, parts_of
from fovea.core.tasks.extract.user_region import user_region

_ORDER_IN_WORDS = re.compile(r"\b(day|month|year).{0,3}first", re.IGNORECASE)
_PATTERN = re.compile(r"\b(d{1,2}|m{1,2}|y{2,4})(\W?)(d{1,2}|m{1,2})\2(d{1,2}|y{2,4})\b", re.IGNORECASE)
_RECENT_YEARS = 3  # most paperwork is from these
_YEARS_AHEAD = 10  # a two-digit year beyond these could be of the last century


class ReadDate(NamedTuple):
    value: str | None  # as ISO 8601
    doubt: str = ""


class PossibleDate(NamedTuple):
    """A date that a print could mean."""

    date: datetime.date
    order: DateOrder
    is_guess: bool = False  # its calendar or its century is


class OrderEvidence(NamedTuple):
    """What other dates say of the order of day, month and year."""

    order: DateOrder | None = None
    is_conclusive: bool = False


NO_EVIDENCE = OrderEvidence()


def read_date(
    printed: str, *, hint: str = "", page: Clues = NO_CLUES, evidence: OrderEvidence = NO_EVIDENCE
) -> ReadDate:
    """The order is settled by the hint, the page or conclusive evidence. Otherwise it is a guess, with a doubt."""
    parts = parts_of(printed)
    readings = readings_of(printed, hint, page)
    if not (parts and readings):
        return ReadDate(None, f"Fovea could not find a day, month and year in “{printed}”.")
    remaining = _narrowed(readings, parts, page, evidence)
    preferred = _preferred_orders(parts, hint, page, evidence)
    likeliest, *others = sorted(remaining, key=lambda reading: preferred.index(reading.order))
    dates = list(dict.fromkeys(reading.date for reading in (likeliest, *others)))
    doubt = ""
    if parts.has_another_date:
        doubt = f"“{printed}” has more than one date."
    elif len(dates) > 1:
        with_year = len({date.year for date in dates}) > 1
        names = [f"{date.day} {date:%B}" + (f" {date.year}" if with_year else "") for date in dates]
        doubt = f"“{printed}” could be {' or '.join(names)}."
    elif likeliest.is_guess or not 1800 <= likeliest.date.year <= datetime.date.today().year + 50:
        doubt = f"Check the year: Fovea took “{printed}” to be in {likeliest.date.year}."
    elif not parts.is_understood:
        doubt = f"Fovea did not understand all of “{printed}”."
    elif parts.weekdays and likeliest.date.weekday() not in parts.weekdays:
        doubt = f"The weekday in “{printed}” does not match its date."
    return ReadDate(likeliest.date.isoformat(), doubt)


def readings_of(printed: str, hint: str = "", page: Clues = NO_CLUES) -> list[PossibleDate]:
    """Return what the print could mean, going by its figures, its weekday and the hint."""
    parts = parts_of(printed)
    if not parts:
        return []
    readings = [
        reading
        for order, year, month, day in _arrangements(parts, page)
        for reading in _dates(order, year, month, day, parts, page)
    ]
    hinted = _hinted_order(hint, parts)
    if as_hinted := [reading for reading in readings if reading.order == hinted]:
        readings = as_hinted
    elif len(parts.figures[0]) < 3 and not parts.is_year_first:
        readings = _plausible(readings, page)
    return [reading for reading in readings if reading.date.weekday() in parts.weekdays] or readings


def _arrangements(parts: DateParts, page: Clues) -> Iterator[tuple[DateOrder, str, int, int]]:
    """Yield each way to take the figures as a year, a month and a day."""
    first, last = parts.figures[0], parts.figures[-1]
    if parts.month:
        meanings = months_named(parts.month)
        in_english = [month for month in meanings if "en" in meanings[month]]
        local = [month for month in meanings if meanings[month] & page.languages]
        # Croatian writes 17. listopada for October, and Polish 17 listopada for November.
        months = sorted(in_english or local or meanings, reverse=not parts.has_ordinal_dot)
        is_long_ago = 2000 + int(last) < datetime.date.today().year - _YEARS_AHEAD  # as in 26-Mar-04
        could_lead = (
            len(first) == 2 and not parts.is_month_first and (page.date_orders == {"ymd"} or is_long_ago)
        )
        for month in months:
            if len(first) < 3 and len(last) > 1:
                yield "dmy", last, month, int(first)
            if len(last) < 3 and (len(first) == 4 or could_lead):
                yield "ymd", first, month, int(last)
        return
    second = int(parts.figures[1])
    if len(first) < 3 and len(last) > 1 and not parts.is_year_first:
        yield "dmy", last, second, int(first)
        if len(last) < 4 or 1500 <= int(last) < 2400:  # no other calendar is written month first
            yield "mdy", last, int(first), second
    if len(last) < 3 and (len(first) > 1 or parts.is_year_first or page.is_from("JP")):
        yield "ymd", first, second, int(last)


def _dates(
    order: DateOrder, printed_year: str, month: int, day: int, parts: DateParts, page: Clues
) -> list[PossibleDate]:
    """Return the dates that these figures stand for, in each calendar that they could be in."""

    def reading(calendar: calendars.Calendar, year: int, *, is_guess: bool = False) -> list[PossibleDate]:
        date = calendar(year, month, day)
        return [PossibleDate(date, order, is_guess)] if date else []

    year = int(printed_year)
    this_year = datetime.date.today().year
    if parts.calendar:
        is_short_buddhist = parts.calendar is calendars.buddhist and year < 100
        named = reading(parts.calendar, 2500 + year if is_short_buddhist else year)
        is_foreign = parts.is_year_first and bool(page.regions) and not page.regions & {"JP", "TW"}
        # The R of R24.03.26 is likelier to be something else than an era.
        return [each._replace(is_guess=is_foreign or each.date.year > this_year + 5) for each in named]
    if len(printed_year) == 3:
        is_from_taiwan = "TW" in page.regions or parts.is_year_first
        return reading(calendars.minguo, year, is_guess=not is_from_taiwan) if order == "ymd" else []
    if 2400 <= year < 2700:
        is_thai = page.is_from("TH", "LA") or _is_thai(parts.month)
        return reading(calendars.buddhist, year, is_guess=not is_thai)
    if 1300 <= year < 1500 and not parts.month:
        if page.is_from("IR", "AF") or year + 621 <= this_year + 1:
            return reading(calendars.persian, year, is_guess=not page.regions & {"IR", "AF"})
        return reading(calendars.hijri, year, is_guess="SA" not in page.regions)
    if len(printed_year) == 4:
        return reading(calendars.gregorian, year, is_guess="ET" in page.regions and len(page.regions) < 3)
    whole_year = 2000 + year if 2000 + year <= this_year + 2 * _YEARS_AHEAD else 1900 + year
    found = reading(calendars.gregorian, whole_year, is_guess=whole_year > this_year + _YEARS_AHEAD)
    if len(printed_year) == 1:  # which only an era's year can be
        found = []
    if page.is_from("TH") or _is_thai(parts.month):
        return _nearest(found + reading(calendars.buddhist, 2500 + year))
    in_reiwa = list(filter(_is_recent, reading(calendars.reiwa, year, is_guess=True)))
    if order == "ymd" and "JP" in page.regions and in_reiwa:
        return in_reiwa + found
    if order == "ymd" and page.is_from("TW") and year > 50:
        return reading(calendars.minguo, year, is_guess=True)
    if page.is_from("IR", "AF"):
        return reading(calendars.persian, 1400 + year if year < 50 else 1300 + year, is_guess=True)
    if order == "dmy" and not page.regions:
        found += filter(_is_recent, reading(calendars.buddhist, 2500 + year))
    return found


def _is_thai(month: str) -> bool:
    return bool(month) and any("th" in languages for languages in months_named(month).values())


def _nearest(readings: list[PossibleDate]) -> list[PossibleDate]:
    return sorted(readings, key=lambda reading: abs(reading.date - datetime.date.today()))[:1]


def _is_recent(reading: PossibleDate, years_ahead: int = 0) -> bool:
    this_year = datetime.date.today().year
    return this_year - _RECENT_YEARS <= reading.date.year <= this_year + years_ahead


def _plausible(readings: list[PossibleDate], page: Clues) -> list[PossibleDate]:
    """Most dates with a short year could start with it. That counts only where it gives a likely year."""
    year_first = [reading for reading in readings if reading.order == "ymd"]
    year_last = [reading for reading in readings if reading.order != "ymd"]
    if not year_first:
        return readings
    if not year_last and "ymd" not in page.date_orders:  # 31/02/26 is a misreading, and not in 2031
        past = [reading for reading in year_first if reading.date <= datetime.date.today()]
        return [reading._replace(is_guess=True) for reading in past]
    if page.date_orders == {"ymd"}:
        is_likely = any(_is_recent(reading, years_ahead=1) for reading in year_first)
        is_past = year_first[0].date <= datetime.date.today()
        if is_likely or (is_past and not any(map(_is_recent, year_last))):
            return year_first
        return year_last + [reading._replace(is_guess=True) for reading in year_first]
    if "ymd" in page.date_orders or (not page.regions and user_region().date_order == "ymd"):
        earliest = datetime.date.today().year - _YEARS_AHEAD
        latest = datetime.date.today().year + 1
        return year_last + [reading for reading in year_first if earliest <= reading.date.year <= latest]
    return year_last + list(filter(_is_recent, year_first))


def _narrowed(
    readings: list[PossibleDate], parts: DateParts, page: Clues, evidence: OrderEvidence
) -> list[PossibleDate]:
    """Leave out the readings that the page or other dates rule out. Where those two disagree, all stay."""
    expected = page.date_orders
    by_page = readings
    is_divided = "CN" in page.regions and not page.date_order  # Chinese is printed in places with every order
    if len(expected - {"ymd"}) == 1 and not is_divided:
        by_page = [reading for reading in readings if reading.order in expected] or readings
    if parts.separator == "." and "mdy" not in expected:
        by_page = [reading for reading in by_page if reading.order != "mdy"] or by_page
    by_evidence = [reading for reading in readings if reading.order == evidence.order]
    if not (evidence.is_conclusive and by_evidence):
        return by_page
    return by_evidence if set(by_evidence) & set(by_page) else by_evidence + by_page


def _hinted_order(hint: str, parts: DateParts) -> DateOrder | None:
    """A pattern applies only to a print that fits it, since YYYY-MM-DD is often typed to ask for that output."""
    if words := _ORDER_IN_WORDS.search(hint):
        return ORDERS_BY_FIRST_LETTER[words[1][0].lower()]
    for pattern in _PATTERN.finditer(hint.lower()):
        order = ORDERS_BY_FIRST_LETTER[pattern[1][0]]
        year, printed_year = (
            (pattern[1], parts.figures[0]) if order == "ymd" else (pattern[4], parts.figures[-1])
        )
        if len(year) == len(printed_year) and pattern[2] in ("", parts.separator) and not parts.month:
            return order
    return None


def _preferred_orders(
    parts: DateParts, hint: str, page: Clues, evidence: OrderEvidence
) -> list[DateOrder | None]:
    """Return the orders from the likeliest, for a guess."""
    user = user_region()
    preferred = [evidence.order]
    if (pattern := _PATTERN.search(hint.lower())) and pattern[1][0] != "y":
        preferred.append(ORDERS_BY_FIRST_LETTER[pattern[1][0]])
    if parts.month:
        preferred.append("dmy")
    if user.code and (user.code in page.regions or not page.regions):
        preferred.append(user.date_order)
    elif "mdy" in page.date_orders:
        preferred.append("mdy")
    elif "ymd" in page.date_orders and (len(page.date_orders) == 1 or parts.separator == "-"):
        preferred.append("ymd")
    return [*preferred, "dmy", "mdy", "ymd"]
