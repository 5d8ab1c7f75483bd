"""What a picture or a sidecar already says: XMP, with IPTC and EXIF folded in."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from fovea.core.metadata import exif, iptc, keyword_lists, tagging
from fovea.core.metadata.blocks import Blocks
from fovea.core.metadata.document import Name, storable
from fovea.core.metadata.edits import BadXmp
from fovea.core.metadata.keyword_lists import FLAT, HIERARCHY, LISTS
from fovea.core.metadata.packet import (
    DC,
    DESCRIPTION,
    EXIF,
    EXIF_DESCRIPTION,
    FOVEA,
    SUBJECT,
    TIFF,
    XMP,
    Packet,
)
from fovea.core.metadata.placeholders import is_placeholder

_RATING = (XMP, "Rating")
_TITLE = (DC, "title")
_CREATOR = (DC, "creator")
_RIGHTS = (DC, "rights")
_INHERITED = (FOVEA, "Inherited")  # marks a sidecar that began with its picture's metadata
_SEEN = (FOVEA, "SeenKeywords")  # digests of the picture's own, which tell one that is new from one removed
_DARKTABLE = "http://darktable.sf.net/"
_CAMERA_RAW = "http://ns.adobe.com/camera-raw-"
_IPTC_KEYWORD_BYTES = 64

# These describe one file's pixels or layout. An app would apply develop settings to a finished picture again.
_NAMESPACES_OF_THE_FILE = (
    _DARKTABLE,
    _CAMERA_RAW,
    TIFF,
    "http://ns.adobe.com/hdr-gain-map/",
    "http://ns.adobe.com/xap/1.0/mm/",
    "http://ns.adobe.com/xmp/note/",
    "http://ns.apple.com/HDRGainMap/",
    "http://ns.google.com/photos/",
)
_PROPERTIES_OF_THE_FILE = (
    (DC, "format"),
    (XMP, "Thumbnails"),
    (EXIF, "PixelXDimension"),
    (EXIF, "PixelYDimension"),
    ("http://ns.adobe.com/photoshop/1.0/", "DocumentAncestors"),
)
# Immich takes any of these in a sidecar over the date in the picture's EXIF.
_DATES = (
    (XMP, "CreateDate"),
    (EXIF, "DateTimeOriginal"),
    (EXIF, "DateTimeDigitized"),
    (EXIF, "GPSTimeStamp"),
)


class Metadata(NamedTuple):
    packet: Packet
    captions: list[str]  # from every place that holds one, placeholders included
    camera: str = ""  # its make and model
    has_exif_description: bool = False
    is_raw: bool = False
    is_sidecar: bool = False

    @classmethod
    def of_sidecar(cls, data: bytes) -> "Metadata":
        packet = _sound_packet(data)
        return cls(packet, tagging.captions_in(packet) + _comments_in(packet), is_sidecar=True)

    @classmethod
    def of_picture(cls, blocks: Blocks, *, is_raw: bool = False) -> "Metadata":
        """XMP that is damaged counts as none, as it does for photo apps."""
        packet = _sound_packet(blocks.xmp)
        if blocks.extended_xmp:
            packet.add_missing(_sound_packet(blocks.extended_xmp), _is_inherited)
        tags = exif.Exif(blocks.exif)
        datasets = iptc.Iptc(blocks.iptc or iptc.resource(blocks.resources, iptc.IPTC_RESOURCE))
        camera = f"{tags.text(exif.MAKE)} {tags.text(exif.MODEL)}"
        texts = [
            *tagging.captions_in(packet),
            *datasets.texts(iptc.CAPTION),
            tags.text(exif.DESCRIPTION),
            blocks.description,
            *_comments_in(packet),
            tags.text(exif.USER_COMMENT),
            tags.text(exif.WINDOWS_COMMENT),
        ]
        captions = _stored(texts)
        if is_placeholder(packet.description, camera):
            written = (text for text in captions if not is_placeholder(text, camera))
            packet.set_localized_text(DESCRIPTION, next(written, packet.description))
        _add_older_keywords(
            packet, datasets.texts(iptc.KEYWORDS) + tags.text(exif.WINDOWS_KEYWORDS).split(";")
        )
        _add_older_properties(packet, tags, datasets)
        has_exif_description = bool(tags.text(exif.DESCRIPTION)) or EXIF_DESCRIPTION in packet.names()
        return cls(packet, captions, camera, has_exif_description, is_raw)


def has_records(sidecar: Packet) -> bool:
    """Whether an export has written to it."""
    return any(namespace == FOVEA for namespace, _ in sidecar.names())


def is_bare(sidecar: Packet) -> bool:
    """Whether it holds only a job's results, and so hides all else that its picture says."""
    names = sidecar.names()
    results = {name for name in names if name[0] == FOVEA and name != _INHERITED}
    return not names or (bool(results) and names <= {*results, SUBJECT, DESCRIPTION})


def inherit(sidecar: Packet, sources: list[Metadata]) -> None:
    """Give a sidecar what it lacks, since apps read it in place of the sources. The first to have a value wins."""
    inherit_keywords(sidecar, sources)
    for source in sources:
        sidecar.add_missing(source.packet, _inherited_from(source))
    sidecar.set_text(_INHERITED, "True")


def inherit_keywords(sidecar: Packet, sources: list[Metadata]) -> None:
    """Give a sidecar its sources' keywords, other than those that the user has evidently removed from it."""
    for source in sources:
        if source.is_sidecar and not _has_last_word(sidecar):
            keyword_lists.add_from(sidecar, source.packet)
    pictures = _keywords_of_pictures(sources)
    dropped = dropped_keywords(sidecar, sources) | tagging.removed_keywords(sidecar)
    keys = keyword_lists.keys_in(pictures)
    keyword_lists.add_from(sidecar, pictures, dropped, _seen(keys, sidecar, sources))
    sidecar.set_text(_SEEN, " ".join(sorted({*sidecar.text(_SEEN).split(), *map(_digest, keys)})))


def dropped_keywords(sidecar: Packet, sources: list[Metadata]) -> set[str]:
    """The keys of the pictures' own keywords that a sidecar must once have had, and lacks now."""
    pictures = _keywords_of_pictures(sources)
    read_by_every_app = FLAT.keys(pictures) | HIERARCHY.keys(pictures)
    return _seen(read_by_every_app, sidecar, sources) - keyword_lists.keys_in(sidecar)


def _seen(keys: set[str], sidecar: Packet, sources: list[Metadata]) -> set[str]:
    """Return the picture's keywords that were there when one of its sidecars was written."""
    digests = set[str]()
    for each in [sidecar, *(source.packet for source in sources if source.is_sidecar)]:
        if _INHERITED in each.names() or tagging.exported_keywords(each):
            digests.update(each.text(_SEEN).split())
        elif _has_last_word(each):
            return keys
    return {key for key in keys if _digest(key) in digests}


def keep_rating(packet: Packet, picture: Metadata) -> None:
    """darktable ignores the rating in a picture's EXIF once the picture has XMP."""
    packet.add_missing(picture.packet, lambda name: name == _RATING)


def _keywords_of_pictures(sources: list[Metadata]) -> Packet:
    packets = [source.packet for source in sources if not source.is_sidecar]
    if len(packets) == 1:
        return packets[0]
    merged = Packet()
    for packet in packets:
        keyword_lists.add_from(merged, packet)
    return merged


def _has_last_word(sidecar: Packet) -> bool:
    """Whether its writer has seen the picture's keywords, so that one that is missing was removed."""
    names = sidecar.names()
    return (
        any(each.name in names for each in LISTS)
        or any(namespace == _DARKTABLE for namespace, _ in names)
        or _INHERITED in names
        or bool(tagging.exported_keywords(sidecar))
    )


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:8]


def _inherited_from(source: Metadata) -> Callable[[Name], bool]:
    def is_wanted(name: Name) -> bool:
        if any(name == each.name for each in LISTS):
            return False
        if name == EXIF_DESCRIPTION or name in _DATES:
            return source.is_sidecar
        return _is_inherited(name) or (source.is_raw and name[0].startswith(_CAMERA_RAW))

    return is_wanted


def _is_inherited(name: Name) -> bool:
    is_of_the_file = name[0].startswith(_NAMESPACES_OF_THE_FILE) or name in _PROPERTIES_OF_THE_FILE
    return not is_of_the_file or name == (_DARKTABLE, "colorlabels")


def _sound_packet(data: bytes) -> Packet:
    with suppress(BadXmp):
        packet = Packet(data)
        keyword_lists.keys_in(packet)  # these raise if a property has a form that XMP does not allow
        tagging.captions_in(packet)
        _comments_in(packet)
        return packet
    return Packet()


def _comments_in(packet: Packet) -> list[str]:
    """EXIF's comment, which some apps show as the caption."""
    return _stored([packet.localized_text((EXIF, "UserComment"))])


def _stored(texts: list[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(storable, texts))))


def _add_older_keywords(packet: Packet, words: list[str]) -> None:
    cut_short = {
        word.encode()[:_IPTC_KEYWORD_BYTES].decode(errors="ignore").strip() for word in packet.keywords
    }
    known = FLAT.keys(packet) | tagging.removed_keywords(packet)
    new = [
        word for word in _stored(words) if word not in cut_short and keyword_lists.key_of(word) not in known
    ]
    if new:
        keyword_lists.add_words(packet, new)


def _add_older_properties(packet: Packet, tags: exif.Exif, datasets: iptc.Iptc) -> None:
    """Add the properties that darktable takes from EXIF or IPTC only while there is no sidecar."""
    names = packet.names()
    if _RATING not in names and tags.rating is not None:
        packet.set_text(_RATING, str(tags.rating))
    if _CREATOR not in names:
        places = (
            datasets.texts(iptc.CREATOR),
            [tags.text(exif.ARTIST)],
            datasets.texts(iptc.WRITER),
            datasets.texts(iptc.CONTACT),
        )
        packet.add_values(_CREATOR, "Seq", next(filter(None, map(_stored, places)), []))
    for name, texts in (
        (_TITLE, datasets.texts(iptc.TITLE)),
        (_RIGHTS, [*datasets.texts(iptc.COPYRIGHT), tags.text(exif.COPYRIGHT)]),
    ):
        if name not in names:
            packet.set_localized_text(name, next(iter(_stored(texts)), ""))
