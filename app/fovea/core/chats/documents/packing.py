"""Fits pages into a number of tokens, as the engine counts them for one model."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from fovea.core.chats.documents.prompt import page_heading
from fovea.core.ipc.protocol import ImagePart, Measured, MediaFile, Part, TextPart
from fovea.core.library.documents.index import DocumentIndex, PageId
from fovea.core.library.documents.retrieval import excerpt
from fovea.core.library.store.pages import PageInfo
from fovea.core.readers.common.limits import ReadError

_MAX_PICTURES = 20  # in one prompt
_PAGES_COUNTED_AT_ONCE = 32
_SEPARATOR_TOKENS = 3
_MAX_SKIPPED = 16  # pages that are too long for what is left, before the context counts as full
_PAGES_BEFORE_A_PICTURE = 6
_PICTURED = ("figures", "scan", "transcribed", "illegible")

Measuring = Callable[[Sequence[str], Sequence[MediaFile]], Measured]


class PackedPage(NamedTuple):
    """A page as the model gets it."""

    place: PageId
    text: str
    tokens: int
    picture: MediaFile | None = None
    is_excerpt: bool = False
    picture_tokens: int = 0  # the part of `tokens` that its picture takes
    label: str = ""  # its printed number

    @property
    def parts(self) -> list[Part]:
        text = TextPart(_labelled(self.place, self.text, self.label))
        return [ImagePart(self.picture), text] if self.picture else [text]


def _labelled(place: PageId, text: str, label: str) -> str:
    return f"{page_heading(place.document, place.page, label)}\n{text}".strip()


class Packer:
    def __init__(
        self,
        index: DocumentIndex,
        page_infos: dict[PageId, PageInfo],
        measure: Measuring,
        pictures: int | None,
    ) -> None:
        """Make a packer for these pages.

        `pictures` is how many more the model takes, or None for any number.
        """
        self._index = index
        self._page_infos = page_infos
        self._measure = measure
        self.max_pictures = _MAX_PICTURES if pictures is None else max(pictures, 0)
        self.undrawable: set[PageId] = set()  # damage that shows only when a page is decoded

    def can_give(self, place: PageId) -> bool:
        return bool(self._page_infos[place].length or self._wants_picture(place))

    def whole(self, places: Sequence[PageId], budget: int) -> list[PackedPage] | None:
        """Every page, or None. Where only the pictures of figures find no room, the first `places` get theirs."""
        given = []
        for page in self._as_text(places):
            budget -= page.tokens
            if budget < 0:
                return None
            given.append(page)
        given.sort(key=lambda page: not self._is_only_a_picture(page.place))
        room = self.max_pictures
        for at, page in enumerate(given):
            if not self._wants_picture(page.place):
                continue
            pictured = self._with_picture(page) if room else None
            if pictured and pictured.tokens - page.tokens <= budget:
                given[at] = pictured
                budget = budget - pictured.tokens + page.tokens
                room = room - 1
            elif not self._is_only_a_picture(page.place):
                break
            elif pictured or not room:
                return None
        return [page for page in given if page.text or page.picture]

    def best(self, places: Sequence[PageId], budget: int, question: str) -> list[PackedPage]:
        """Return as many pages as fit, from the first on, and then their pictures as far as there is room."""
        return self._with_pictures(self._filled([], places, budget, question, 1), budget)

    def matches(self, places: Sequence[PageId], budget: int, question: str) -> list[PackedPage]:
        """Return as many of these ranked pages as fit, passing over those that are too long.

        Text goes before pictures. Only the best page's picture goes before the text of the poorer matches.
        """
        given = self._filled([], places[:_PAGES_BEFORE_A_PICTURE], budget, question, _MAX_SKIPPED)
        given = self._with_pictures(given, budget, among_first=1)
        given = self._filled(given, places[_PAGES_BEFORE_A_PICTURE:], budget, question, _MAX_SKIPPED)
        return self._with_pictures(given, budget)

    def _filled(
        self, given: list[PackedPage], places: Sequence[PageId], budget: int, question: str, max_skipped: int
    ) -> list[PackedPage]:
        """Add pages as text, or as pictures if they have none. If the first is itself too long, a part of it goes."""
        given = list(given)
        room = budget - sum(page.tokens for page in given)
        skipped = 0
        for page in self._as_text(places):
            needs_picture = self._is_only_a_picture(page.place) or not page.text
            if needs_picture and (pictured := self._pictured_within(page, given, room)):
                page = pictured
            elif page.tokens > room and not given:
                page = self._cut(page, room, lambda text, length: excerpt(text, question, length))
            if page.tokens > room:
                skipped += 1
                if skipped == max_skipped:
                    break
            elif page.text or page.picture:
                given.append(page)
                room -= page.tokens
        return given

    def _with_pictures(
        self, given: list[PackedPage], budget: int, among_first: int | None = None
    ) -> list[PackedPage]:
        given = list(given)
        room = budget - sum(page.tokens for page in given)
        for at, page in enumerate(given[:among_first]):
            if not page.picture and (pictured := self._pictured_within(page, given, room + page.tokens)):
                given[at] = pictured
                room -= pictured.picture_tokens
        return given

    def _pictured_within(
        self, page: PackedPage, given: Sequence[PackedPage], budget: int
    ) -> PackedPage | None:
        """Return the page with its picture, if it should have one and that fits beside the `given` pages."""
        has_room = page.tokens < budget and sum(bool(other.picture) for other in given) < self.max_pictures
        pictured = self._with_picture(page) if has_room and self._wants_picture(page.place) else None
        return pictured if pictured and pictured.tokens <= budget else None

    def in_parts(self, places: Sequence[PageId], budget: int) -> Iterator[list[PackedPage]]:
        """All the text, in order. Only a page that has none goes as a picture."""
        part: list[PackedPage] = []
        for page in self._pieces(places, budget):
            has_room = not page.picture or sum(bool(other.picture) for other in part) < self.max_pictures
            if part and (not has_room or sum(other.tokens for other in part) + page.tokens > budget):
                yield part
                part = []
            part.append(page)
        if part:
            yield part

    def _pieces(self, places: Sequence[PageId], budget: int) -> Iterator[PackedPage]:
        for page in self._as_text(places):
            pictured = self._with_picture(page) if self._is_only_a_picture(page.place) else None
            if pictured and pictured.tokens <= budget:
                yield pictured
                continue
            while page.tokens > budget and (start := self._cut(page, budget, lambda text, n: text[:n])).text:
                yield start._replace(is_excerpt=False)
                page = self._counted(page.place, page.text[len(start.text) :])
            if page.text and page.tokens <= budget:
                yield page

    def _wants_picture(self, place: PageId) -> bool:
        can_be_drawn = self.max_pictures and place.document.format != "text"
        return bool(can_be_drawn) and self._page_infos[place].kind in _PICTURED

    def _is_only_a_picture(self, place: PageId) -> bool:
        return self._wants_picture(place) and self._page_infos[place].kind in ("scan", "illegible")

    def _as_text(self, places: Sequence[PageId]) -> Iterator[PackedPage]:
        for start in range(0, len(places), _PAGES_COUNTED_AT_ONCE):
            batch = places[start : start + _PAGES_COUNTED_AT_ONCE]
            texts = self._index.texts(batch)
            yield from self._all_counted(batch, texts)

    def _all_counted(self, places: Sequence[PageId], texts: Sequence[str]) -> Iterator[PackedPage]:
        labels = [self._page_infos[place].label for place in places]
        counts = self._measure([*map(_labelled, places, texts, labels)], []).text_tokens
        for place, text, label, tokens in zip(places, texts, labels, counts, strict=True):
            yield PackedPage(place, text, tokens + _SEPARATOR_TOKENS, label=label)

    def _counted(self, place: PageId, text: str) -> PackedPage:
        return next(self._all_counted([place], [text]))

    def _cut(self, page: PackedPage, budget: int, shorten: Callable[[str, int], str]) -> PackedPage:
        whole = page.text
        while page.tokens > budget and page.text:
            length = int(0.9 * len(page.text) * max(budget, 0) / page.tokens)
            page = self._counted(page.place, shorten(whole, length) if length else "")
        return page._replace(is_excerpt=True)

    def _with_picture(self, page: PackedPage) -> PackedPage | None:
        try:
            file = self._index.attachments.page_file(*page.place)
        except ReadError:
            if not page.text:
                self.undrawable.add(page.place)
            return None
        if not (costs := self._measure([], [file]).costs):
            return None
        cost = costs[0].tokens + _SEPARATOR_TOKENS
        return page._replace(picture=file, tokens=page.tokens + cost, picture_tokens=cost)
