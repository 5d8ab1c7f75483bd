"""The pages from which one row is read, with everything that has been found on them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

from fovea.core.base.words import Word, box_around, lines_of
from fovea.core.jobs.job import Job
from fovea.core.library.evidence import Evidence, EvidenceFinder
from fovea.core.library.store.kept_pages import KeptPages
from fovea.core.readers.common.page import Page
from fovea.core.readers.document import Document
from fovea.core.tasks.extract.dates import read_date
from fovea.core.tasks.fields.figures import Figures
from fovea.core.tasks.fields.lines import Printed, lines_in
from fovea.core.tasks.fields.sums import Sums

if TYPE_CHECKING:
    from PIL import Image

_MIN_WORDS = 8  # a page with fewer is a picture, whatever its words say
_MARGIN = 0.03  # of the page, around its words


class Source:
    """The pages of one row, and what has been found on them.

    `document` draws the pages. Without it, or for a model that cannot see, they are only their text.
    """

    def __init__(self, pages: Sequence[Page], document: Document | None = None) -> None:
        self.pages = {page.number: page for page in pages}
        self.lines = lines_in(pages)
        self._document = document if document and document.has_pictures else None
        self._drawn: tuple[int, Image.Image] | None = None
        self._days: dict[str, dict[str, list[Printed]]] = {}
        self._part: Source | None = None

    @classmethod
    def read(
        cls,
        document: Document,
        numbers: Sequence[int] | None,
        job: Job,
        *,
        sees: bool,
        kept: KeptPages | None = None,
        on_page: Callable[[int], object] = lambda number: None,
    ) -> "Source":
        """Read some pages, or all, with OCR where they need it and the Library has not `kept` its words."""
        pages = []
        for unread in document.read_pages(numbers, ocr=False):
            job.check()
            on_page(unread.number)
            page = _with_ocr(unread, document, kept) if unread.needs_ocr else unread
            pages.append(page)
            if page.kind == "damaged":
                document.notify(f"{document.page_name(page.number)} is damaged, and was not read.")
        return cls(pages, document if sees else None)

    @cached_property
    def figures(self) -> Figures:
        return Figures(self.lines)

    @cached_property
    def sums(self) -> Sums:
        return Sums(self.lines, self.figures.amounts)

    @cached_property
    def finder(self) -> EvidenceFinder:
        return EvidenceFinder(self.pages.values())

    @property
    def has_pictures(self) -> bool:
        return self._document is not None

    @cached_property
    def is_scanned(self) -> bool:
        return any(line.is_scanned for line in self.lines)

    @cached_property
    def picture_pages(self) -> list[int]:
        """The pages that say more than their words do: photos, figures and what OCR could not read."""
        return [
            number
            for number, page in self.pages.items()
            if page.kind in ("figures", "scan")
            or (page.kind == "transcribed" and len(page.words) < _MIN_WORDS)
        ]

    @cached_property
    def is_photo(self) -> bool:
        """Whether there are too few words to check anything against."""
        return bool(self.picture_pages) and sum(len(line.text.split()) for line in self.lines) < _MIN_WORDS

    def amounts_of(self, value: float) -> list[Printed]:
        """Return each place that has this amount, with either sign."""
        return self._amounts_by_size.get(abs(value), [])

    def amounts_beside(self, place: Printed) -> list[Printed]:
        """Return the other figures in a value's line."""
        box = place.box
        if place.line >= 0 or not box:
            found = self.figures.amounts_by_line.get(place.line, [])
        else:
            on_page = self.figures.amounts_by_page.get(place.page, [])
            found = [each for each in on_page if each.box and each.box[1] < box[3] and each.box[3] > box[1]]
        return [each for each in found if each.box != box or (not box and each is not place)]

    def dates_by_day(self, hint: str = "") -> dict[str, list[Printed]]:
        """Return the places of each day, by its ISO date. `hint` may give the order of day and month."""
        if hint not in self._days:
            days = self._days[hint] = {}
            for date in self.figures.dates:
                if day := read_date(date.text, hint=hint, page=self.figures.clues).value:
                    days.setdefault(day, []).append(date)
        return self._days[hint]

    @cached_property
    def latest_day(self) -> str:
        return max(self.dates_by_day(), default="")

    def part(self, numbers: tuple[int, ...]) -> "Source":
        """Return some of the pages, so that a search costs no more than they do."""
        if not self._part or tuple(self._part.pages) != numbers:
            self._part = Source([self.pages[number] for number in numbers])
        return self._part

    def places_of(self, text: str) -> list[Printed]:
        return [self.printed(found) for found in self.finder.find_all(text)]

    def printed(self, found: Evidence) -> Printed:
        page = self.pages[found.page]
        is_scanned = any(word.confidence < 1 for word in found.words)
        is_scanned |= not page.words and page.source in ("ocr", "model", "speech")
        return Printed(found.quote, found.quote, found.page, found.words, is_scanned)

    def picture(self, number: int) -> "Image.Image":
        assert self._document
        if not self._drawn or self._drawn[0] != number:
            self._drawn = number, self._document.picture(number).convert("RGB")
        return self._drawn[1]

    def content(self, number: int) -> "Image.Image":
        """Return a page's picture, upright, without the margins around its words."""
        words = self.pages[number].words
        if not words:
            return self.picture(number)
        left, top, right, bottom = box_around(word.box for word in words)
        return self.crop(number, (left - _MARGIN, top - _MARGIN, right + _MARGIN, bottom + _MARGIN))

    def crop(self, number: int, box: Sequence[float]) -> "Image.Image":
        """Return a part of a page, turned so that its words are upright."""
        image = self.picture(number)
        left, top, right, bottom = (min(max(side, 0), 1) for side in box)
        x = min(int(left * image.width), image.width - 1)
        y = min(int(top * image.height), image.height - 1)
        part = image.crop(
            (x, y, max(round(right * image.width), x + 1), max(round(bottom * image.height), y + 1))
        )
        return part.rotate(turn_of(self.pages[number].words), expand=True)

    @cached_property
    def _amounts_by_size(self) -> dict[float, list[Printed]]:
        places = defaultdict(list)
        for amount in self.figures.amounts:
            places[abs(amount.value)].append(amount)
        return places


def _with_ocr(page: Page, document: Document, kept: KeptPages | None) -> Page:
    stored = kept.get(page.number) if kept else None
    if stored and stored.source == "ocr":
        return stored
    read = document.read_page(page.number)
    if kept and read.source == "ocr":
        kept.keep(read)
    return read


def turn_of(words: Sequence[Word]) -> int:
    """Return the anticlockwise turn, in degrees, that makes a page's lines level and its first line the top one."""
    lines = lines_of(words)
    steps = [(b.box[0] - a.box[0], b.box[1] - a.box[1]) for line in lines for a, b in pairwise(line)]
    across = sum(x for x, _ in steps)
    down = sum(y for _, y in steps)
    if abs(down) > abs(across):
        return 90 if down > 0 else 270
    # Arabic and Hebrew run leftwards too, but their lines follow each other downwards.
    return 180 if across < 0 and lines[0][0].box[1] > lines[-1][0].box[1] else 0
