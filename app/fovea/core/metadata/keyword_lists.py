"""The lists of keywords in a packet. An app reads only the first that it finds, so they are kept in step.

darktable reads the hierarchy, or else the flat list. Immich reads digiKam's list, or else the hierarchy, and never
the flat list. Readers that follow the Metadata Working Group read only the flat list.
"""

import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

from fovea.core.metadata.document import Name
from fovea.core.metadata.packet import DIGIKAM, LIGHTROOM, MICROSOFT, SUBJECT, Packet

Keyword = tuple[str, ...]  # from the top of its hierarchy down, such as Places, Lake


class KeywordList(NamedTuple):
    name: Name
    array: str
    separator: str  # between levels

    def keywords(self, packet: Packet) -> list[Keyword]:
        texts = packet.values(self.name)
        return [tuple(text.split(self.separator)) if self.separator else (text,) for text in texts]

    def text_of(self, keyword: Keyword) -> str:
        if not self.separator:
            return keyword[-1]
        # Immich too writes a slash within one level as a bar.
        return self.separator.join(level.replace(self.separator, "|") for level in keyword)

    def keys(self, packet: Packet) -> set[str]:
        """The keys of its entries, and of each level of them."""
        levels = [level for keyword in self.keywords(packet) for level in keyword]
        return set(map(key_of, packet.values(self.name) + levels))

    def add(self, packet: Packet, keywords: Iterable[Keyword]) -> None:
        """Adds those that it lacks. Lake is not added beside Places|Lake."""
        present = self.keys(packet)
        new = []
        for keyword in keywords:
            if key_of(text := self.text_of(keyword)) not in present:
                new.append(text)
                present.update(map(key_of, (text, *keyword) if self.separator else (text,)))
        packet.add_values(self.name, self.array, new)


FLAT = KeywordList(SUBJECT, "Bag", "")
HIERARCHY = KeywordList((LIGHTROOM, "hierarchicalSubject"), "Bag", "|")
LISTS = (
    HIERARCHY,
    KeywordList((DIGIKAM, "TagsList"), "Seq", "/"),
    KeywordList((MICROSOFT, "LastKeywordXMP"), "Bag", "/"),
    FLAT,
)


def key_of(word: str) -> str:
    """Photo apps take Cat and cat for one keyword."""
    return unicodedata.normalize("NFC", word).casefold().replace("/", "|")


def lists_in(packet: Packet) -> list[KeywordList]:
    return [each for each in LISTS if packet.values(each.name)]


def keys_in(packet: Packet) -> set[str]:
    return {key for each in LISTS for key in each.keys(packet)}


def add_words(packet: Packet, words: list[str], removed: Collection[str] = ()) -> None:
    """Adds to every list that is there, and starts the two that apps need. `removed` keys are not spread."""
    for each in (FLAT, HIERARCHY):
        if not packet.values(each.name):
            each.add(packet, _without(_all_keywords(packet), removed))
    HIERARCHY.add(packet, _without(FLAT.keywords(packet), removed))
    for each in LISTS:
        if each in (FLAT, HIERARCHY) or packet.values(each.name):
            each.add(packet, [(word,) for word in words])


def add_lists(packet: Packet, others: Iterable[Packet]) -> None:
    """Starts each list that another has and the packet lacks. Immich would otherwise read the other's."""
    for other in others:
        for each in lists_in(other):
            if not packet.values(each.name):
                each.add(packet, _all_keywords(packet))


def remove_words(packet: Packet, words: Iterable[str]) -> None:
    """A word that has been moved into a hierarchy stays."""
    nested = {
        key_of(level)
        for each in LISTS
        for keyword in each.keywords(packet)
        for level in keyword
        if len(keyword) > 1
    }
    keywords = [(word,) for word in words if key_of(word) not in nested]
    for each in LISTS:
        packet.remove_values(each.name, [each.text_of(keyword) for keyword in keywords])


def add_from(
    packet: Packet, source: Packet, removed: Collection[str] = (), seen: Collection[str] = ()
) -> None:
    """Give the packet each list of the source, with the keywords of both.

    The source's `removed` keys go into no list, and its `seen` keys only into a list that is new.
    """
    own = _all_keywords(packet)
    for each in lists_in(source):
        keywords = _without(each.keywords(source), removed)
        each.add(packet, _without(keywords, seen) if packet.values(each.name) else keywords + own)


def _all_keywords(packet: Packet) -> list[Keyword]:
    return [keyword for each in LISTS for keyword in each.keywords(packet)]


def _without(keywords: list[Keyword], keys: Collection[str]) -> list[Keyword]:
    return [keyword for keyword in keywords if key_of(keyword[-1]) not in keys]
