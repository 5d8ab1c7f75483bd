"""The metadata inside a picture file, whatever its format."""

import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import Protocol

from fovea.core.metadata import iptc, read_only
from fovea.core.metadata.blocks import Blocks, Changes
from fovea.core.metadata.edits import MAX_PACKET_BYTES, CannotEmbed, Data, Edit
from fovea.core.metadata.heif import Heif
from fovea.core.metadata.jpeg import Jpeg
from fovea.core.metadata.packet import Packet
from fovea.core.metadata.png import Png
from fovea.core.metadata.tiff import Tiff
from fovea.core.metadata.webp import WebP
from fovea.core.readers.common import formats


class _Container(Protocol):
    blocks: Blocks

    def edits(self, changes: Changes) -> list[Edit]: ...


_CONTAINERS: dict[str | None, Callable[[Data], _Container]] = {
    "JPEG": Jpeg,
    "PNG": Png,
    "WEBP": WebP,
    "TIFF": Tiff,
    "HEIF": Heif,
}
_READERS: dict[str | None, Callable[[Data], Blocks]] = {
    "RAW": read_only.raw_blocks,
    "PSD": read_only.psd_blocks,
    "JXL": read_only.jxl_blocks,
    "GIF": read_only.scanned_blocks,
}


def read_blocks(data: Data) -> Blocks:
    """A picture's metadata. A file whose structure cannot be followed has none."""
    kind = formats.readable_format(data[: formats.OPENING])
    with suppress(CannotEmbed), _unless_damaged():
        if kind in _CONTAINERS:
            return _CONTAINERS[kind](data).blocks
        if kind in _READERS:
            return _READERS[kind](data)
    return Blocks()


class Embedded:
    """The metadata inside one picture file.

    Raises `CannotEmbed` or `BadXmp` for a file that is better left as it is.
    """

    def __init__(self, name: str, data: Data) -> None:
        kind = formats.readable_format(data[: formats.OPENING])
        # Most RAW formats are TIFFs too, but their makers' software expects them untouched.
        is_raw = kind == "TIFF" and PurePath(name).suffix.lower() not in (".tif", ".tiff", ".dng")
        if is_raw or kind not in _CONTAINERS:
            raise CannotEmbed("Fovea does not write into this format")
        with _unless_damaged():
            self._container = _CONTAINERS[kind](data)
        self._blocks = self._container.blocks
        if len(self._blocks.xmp) > MAX_PACKET_BYTES:
            raise CannotEmbed("its XMP is too large")
        self.packet = Packet(self._blocks.xmp)

    def edits(self, *, keywords: bool = False, caption: bool = False) -> list[Edit]:
        """What makes the file hold `packet` as it is now.

        Its keywords, or its caption, also go into the IPTC and EXIF that the file has, since some readers prefer those.
        """
        blocks = self._blocks
        changes = Changes(self.packet.to_utf8(), self.packet.description if caption else "")
        old = blocks.iptc or iptc.resource(blocks.resources, iptc.IPTC_RESOURCE)
        if (keywords or caption) and (old or iptc.is_in(blocks.resources)):
            datasets = iptc.Iptc(old)
            if keywords:
                datasets.set_texts(iptc.KEYWORDS, self.packet.keywords)
            if caption:
                datasets.set_texts(iptc.CAPTION, [changes.description] if changes.description else [])
            new = datasets.to_bytes()
            if blocks.iptc:  # a TIFF counts it in words of four bytes
                new += bytes(-len(new) % 4)
                changes = changes._replace(iptc=new)
            changes = changes._replace(resources=iptc.resources_with(blocks.resources, old, new))
        with _unless_damaged():
            return self._container.edits(changes)


@contextmanager
def _unless_damaged() -> Iterator[None]:
    try:
        yield
    except (struct.error, zlib.error, LookupError, ValueError, OverflowError) as error:
        raise CannotEmbed("its structure is damaged or unusual") from error
