"""Merges a job's keywords or caption into a packet.

The packet itself records what the job put there. So a later export takes back only that, even after the folder has
moved; and if another app drops the record, everything counts as the user's.
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence

from fovea.core.metadata import keyword_lists
from fovea.core.metadata.document import Name, storable
from fovea.core.metadata.keyword_lists import FLAT, key_of
from fovea.core.metadata.packet import DESCRIPTION, EXIF_DESCRIPTION, FOVEA, Packet
from fovea.core.metadata.placeholders import is_placeholder

# Each job has both records: the keywords that it added, and all that it exported, even if they were there already.
_ADDED = "Keywords"
_EXPORTED = "Exported"
_CAPTION_DIGEST = (FOVEA, "CaptionDigest")
_REPLACED_DIGESTS = (FOVEA, "ReplacedDigests")


def set_keywords(packet: Packet, job: str, words: Sequence[str], removed: Collection[str] = ()) -> None:
    """Merge a job's keywords into a packet.

    `words` have no commas. Those whose keys are in `removed` are left out, and taken back if the job added them.
    """
    added_record, exported_record = ((FOVEA, kind + _digest(job)[:8]) for kind in (_ADDED, _EXPORTED))
    exported = _distinct(words)
    wanted = [word for word in exported if key_of(word) not in removed]
    added_earlier = _recorded(packet, added_record)
    keyword_lists.remove_words(packet, [word for word in added_earlier if word not in wanted])
    present = keyword_lists.keys_in(packet)
    if wanted:
        keyword_lists.add_words(packet, wanted, removed)
    added = [word for word in wanted if key_of(word) not in present or word in added_earlier]
    packet.set_text(added_record, ", ".join(added))
    packet.set_text(exported_record, ", ".join(exported))


def removed_keywords(packet: Packet) -> set[str]:
    """The keys of keywords that any job exported, and that an app has since taken out of a list."""
    flat = FLAT.keys(packet)
    lists = [flat, *(each.keys(packet) for each in keyword_lists.lists_in(packet))]
    # An export that left only the first record wrote only the flat list.
    removed = [word for word in _recorded_by_all(packet, _ADDED) if not _is_listed(word, flat)]
    for word in _recorded_by_all(packet, _EXPORTED):
        if not all(_is_listed(word, keys) for keys in lists):
            removed.append(word)
    return set(map(key_of, removed))


def exported_keywords(packet: Packet) -> set[str]:
    """The keys of keywords that any job exported."""
    return set(map(key_of, _recorded_by_all(packet, _EXPORTED)))


def captions_in(packet: Packet) -> list[str]:
    return [text for name in (DESCRIPTION, EXIF_DESCRIPTION) if (text := packet.localized_text(name))]


def other_captions(packet: Packet, job: str, texts: Iterable[str], camera: str = "") -> list[str]:
    """Return a file's captions that neither the job nor a camera wrote, by the record in its packet."""
    return [text for text in texts if not (is_placeholder(text, camera) or _is_by_job(packet, job, text))]


def was_caption_removed(packet: Packet, job: str, caption: str) -> bool:
    """Whether the job wrote this very caption, and an app has since deleted it."""
    return _is_by_job(packet, job, storable(caption)) and not packet.description


def was_replaced(packet: Packet, job: str, text: str) -> bool:
    """Whether the user has had the job's caption take the place of this one."""
    return _digest(job + text) in _recorded(packet, _REPLACED_DIGESTS)


def set_caption(
    packet: Packet, job: str, caption: str, replaced: Iterable[str] = (), *, hide_exif: bool = False
) -> None:
    """Put a job's caption into a packet.

    `replaced` are captions in other places that it overrules. `hide_exif` puts it over EXIF's description too.
    """
    text = storable(caption)
    if hide_exif or packet.localized_text(EXIF_DESCRIPTION):  # Immich prefers this one
        packet.set_localized_text(EXIF_DESCRIPTION, text)
    if text != packet.description:
        packet.set_localized_text(DESCRIPTION, text)
        packet.set_text(_CAPTION_DIGEST, _digest(job + text) if text else "")
    packet.set_text(_REPLACED_DIGESTS, ", ".join(sorted({_digest(job + other) for other in replaced})))


def take_back_caption(packet: Packet, job: str, other: str) -> None:
    """Wherever the job's caption stands, the other takes its place. That may be empty."""
    names = [
        name
        for name in (DESCRIPTION, EXIF_DESCRIPTION)
        if _is_by_job(packet, job, packet.localized_text(name))
    ]
    for name in names:
        packet.set_localized_text(name, other)
    if names:
        packet.set_text(_CAPTION_DIGEST, "")
        packet.set_text(_REPLACED_DIGESTS, "")


def _is_by_job(packet: Packet, job: str, text: str) -> bool:
    return packet.text(_CAPTION_DIGEST) == _digest(job + text)


def _recorded(packet: Packet, record: Name) -> list[str]:
    return [word for word in packet.text(record).split(", ") if word]


def _recorded_by_all(packet: Packet, kind: str) -> list[str]:
    records = [name for name in packet.names() if name[0] == FOVEA and name[1].startswith(kind)]
    return [word for record in records for word in _recorded(packet, record)]


def _is_listed(word: str, keys: set[str]) -> bool:
    """An app takes Places|Lake for a hierarchy, and then lists only its levels."""
    return key_of(word) in keys or key_of(word.rpartition("|")[2]) in keys


def _distinct(words: Sequence[str]) -> list[str]:
    by_key: dict[str, str] = {}
    for word in filter(None, map(storable, words)):
        by_key.setdefault(key_of(word), word)
    return list(by_key.values())


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
