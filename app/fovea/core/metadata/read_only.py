"""Metadata in the formats that Fovea does not write into: RAW files, PSD, JPEG XL and GIF."""

import re
import struct

from fovea.core.metadata import iptc
from fovea.core.metadata.blocks import Blocks
from fovea.core.metadata.edits import MAX_PACKET_BYTES, Data
from fovea.core.metadata.exif import Directory
from fovea.core.metadata.heif import boxes, exif_in
from fovea.core.metadata.jpeg import Jpeg
from fovea.core.metadata.tiff import Tiff

_CR3_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_CR3_METADATA = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_RAF_PREVIEW_AT = 84
_RW2_PREVIEW = 0x002E


def raw_blocks(data: Data) -> Blocks:
    if data[:8] == b"FUJIFILM":
        start, size = struct.unpack_from(">II", data, _RAF_PREVIEW_AT)
        return Jpeg(data[start : start + size]).blocks
    if data[4:8] == b"ftyp":
        return _cr3_blocks(data)
    if data[:2] not in (b"II", b"MM") or data[6:10] == b"HEAP":
        return scanned_blocks(data)
    blocks = Tiff(data).blocks
    if data[:3] == b"IIU" and (preview := Directory(data).value(_RW2_PREVIEW)):
        inside = Jpeg(preview).blocks
        return inside._replace(xmp=blocks.xmp or inside.xmp, iptc=blocks.iptc)
    return blocks


def psd_blocks(data: Data) -> Blocks:
    (palette_size,) = struct.unpack_from(">I", data, 26)
    (size,) = struct.unpack_from(">I", data, 30 + palette_size)
    resources = data[34 + palette_size : 34 + palette_size + size]
    xmp = iptc.resource(resources, iptc.XMP_RESOURCE)
    return Blocks(xmp, iptc.resource(resources, iptc.EXIF_RESOURCE), resources=resources)


def jxl_blocks(data: Data) -> Blocks:
    found = {
        box.kind: data[box.content_start : box.end]
        for box in boxes(data, 0, len(data))
        if box.kind in (b"xml ", b"Exif")
    }
    return Blocks(found.get(b"xml ", b""), exif_in(found.get(b"Exif", b"")))


def scanned_blocks(data: Data) -> Blocks:
    """A packet marks its own start and end, so that it can be found in any file."""
    start = data.find(b"<?xpacket begin")
    end = start >= 0 and re.compile(rb"<\?xpacket end=.{3}\?>").search(data, start, start + MAX_PACKET_BYTES)
    return Blocks(data[start : end.end()] if end else b"")


def _cr3_blocks(data: Data) -> Blocks:
    xmp = b""
    exif = b""
    for top in boxes(data, 0, len(data)):
        for box in boxes(data, top.content_start, top.end) if top.kind == b"moov" else [top]:
            start = box.content_start + 16
            if data[box.content_start : start] == _CR3_XMP:
                xmp = data[start : box.end]
            elif data[box.content_start : start] == _CR3_METADATA:
                first = (each for each in boxes(data, start, box.end) if each.kind == b"CMT1")
                exif = b"".join(data[each.content_start : each.end] for each in first)
    return Blocks(xmp, exif)
