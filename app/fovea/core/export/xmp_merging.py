"""Merges a job's results into one packet, in the light of all that the picture and its sidecars say."""

from typing import NamedTuple

from fovea.core.metadata import keyword_lists, metadata, tagging
from fovea.core.metadata.document import storable
from fovea.core.metadata.keyword_lists import key_of
from fovea.core.metadata.metadata import Metadata
from fovea.core.metadata.packet import Packet


class Target(NamedTuple):
    packet: Packet
    earlier: Packet  # what the file holds now; `packet` itself if the file is updated and not made anew
    sources: list[Metadata]  # the picture's sidecars, then the picture
    is_sidecar: bool


class Outcome(NamedTuple):
    is_written: bool = False  # whether the packet now holds a result
    refusal: str = ""  # why not, to follow a file's name
    lost_text: bool = False  # whether it replaced a caption that only this file had


def merge_keywords(target: Target, job: str, words: list[str], *, restore: bool) -> set[str]:
    """Returns the keys of the words that it left out because the user had removed them, unless `restore`."""
    packet = target.packet
    if not (words or metadata.has_records(packet)):
        return set()
    # What was removed from another file counts only for keywords that are new to this one.
    removed = {key for source in target.sources for key in tagging.removed_keywords(source.packet)}
    removed -= tagging.exported_keywords(packet)
    removed |= tagging.removed_keywords(packet) | tagging.removed_keywords(target.earlier)
    if target.is_sidecar:
        metadata.inherit_keywords(packet, target.sources)
        removed |= metadata.dropped_keywords(packet, target.sources)
    else:
        keyword_lists.add_from(packet, target.sources[-1].packet)  # those in IPTC or EXIF
    if restore:
        removed -= _keys_of(words)
    tagging.set_keywords(packet, job, words, removed)
    if target.is_sidecar:
        keyword_lists.add_lists(packet, [source.packet for source in target.sources if not source.is_sidecar])
    return removed & _keys_of(words)


def _keys_of(words: list[str]) -> set[str]:
    return {key_of(storable(word)) for word in words}


def merge_caption(target: Target, job: str, caption: str, *, overwrite: bool) -> Outcome:
    """Merge a job's caption into a packet.

    Unless `overwrite`, a person's caption wins wherever it is stored.
    """
    packet = target.packet
    caption = storable(caption)
    camera = " ".join(source.camera for source in target.sources)

    def others(holder: Packet, texts: list[str]) -> list[str]:
        return [text for text in tagging.other_captions(holder, job, texts, camera) if text != caption]

    inside = others(packet, tagging.captions_in(packet)) if packet is target.earlier else []
    anywhere = [text for source in target.sources for text in others(source.packet, source.captions)]
    in_the_way = inside + [text for text in anywhere if not tagging.was_replaced(target.earlier, job, text)]
    if not caption or (in_the_way and not overwrite):
        tagging.take_back_caption(packet, job, next(iter(in_the_way + anywhere), ""))
        return Outcome(refusal="already has a description" if caption else "")
    holders = [packet, *(source.packet for source in target.sources if not packet.description)]
    if not overwrite and any(tagging.was_caption_removed(holder, job, caption) for holder in holders):
        return Outcome(refusal="had this caption deleted in another app")
    hide_exif = target.is_sidecar and any(source.has_exif_description for source in target.sources)
    tagging.set_caption(
        packet, job, caption, [text for text in anywhere if text not in inside], hide_exif=hide_exif
    )
    return Outcome(is_written=True, lost_text=bool(inside))
