"""Whether a JPEG's later parts can move. Some are found by their place in the file, which a new segment changes."""

import re
import struct
from itertools import islice, product

from fovea.core.metadata import exif
from fovea.core.metadata.edits import CannotEmbed, Data

_MAX_PREVIEWS = 32
_SONY_PREVIEW_HEADER = 32
_CONTENT = re.compile(rb"[^\x00\xff]")  # cameras pad a file with either
_POINTS_AT_PREVIEW = "its camera data points at a preview later in the file"


def check_movable(data: Data, exif_span: tuple[int, int], scan_at: int, *, is_indexed: bool) -> None:
    """Raise `CannotEmbed` unless a JPEG's later parts can move.

    `is_indexed` says that MPF or XMP accounts for what follows the picture.
    """
    picture_end = data.find(b"\xff\xd9", scan_at) + 2
    has_trailer = picture_end > scan_at and bool(_CONTENT.search(data, picture_end))
    if has_trailer and re.search(rb"AXS[!*].{8}\Z|QDIOBS\Z", data[-12:], re.DOTALL):
        raise CannotEmbed("it ends with data that records its own place in the file")

    exif_start, exif_end = exif_span
    block = data[exif_start:exif_end]
    maker_note = exif.Exif(block).span(exif.MAKER_NOTE)
    is_measured_from_the_end = data[-4:] == b"SEFT"  # Samsung's phones
    if maker_note and has_trailer and not (is_indexed or is_measured_from_the_end):
        raise CannotEmbed(_POINTS_AT_PREVIEW)

    # Each maker has its own format, so look for the offset itself, from each origin that makers use.
    previews = re.compile(rb"\xff\xd8\xff").finditer(data, exif_end)
    places = [found.start() for found in islice(previews, _MAX_PREVIEWS)] if block else []
    places += [place - _SONY_PREVIEW_HEADER for place in places] + [picture_end] * has_trailer
    origins = [0, exif_start] + ([exif_start + maker_note[0]] if maker_note else [])
    for place, origin, order in product(places, origins, "<>"):
        if place >= exif_end and struct.pack(order + "I", place - origin) in block:
            raise CannotEmbed(_POINTS_AT_PREVIEW)
