"""SVG, drawn from what is in the file alone. Each link to a file or a URL is taken out first."""

import base64
import gzip
import io
import re
import subprocess
import zlib
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

from PIL import Image

from fovea.core.ipc.child import python_running
from fovea.core.readers.common.formats import readable_format
from fovea.core.readers.common.limits import (
    MAX_PIXELS,
    MAX_SVG_BYTES,
    MAX_SVG_DEPTH,
    MAX_SVG_SECONDS,
    ReadError,
    unsupported,
)
from fovea.core.readers.images.decoded import Decoded, Request, load

_NAMESPACE = "{http://www.w3.org/2000/svg}"
_GZIP = b"\x1f\x8b"
_PROLOGUE_BYTES = 2**16
_UNITS = {
    "": 1,
    "px": 1,
    "pt": 96 / 72,
    "pc": 16,
    "in": 96,
    "cm": 96 / 2.54,
    "mm": 96 / 25.4,
    "em": 16,
    "ex": 8,
}
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_ICON_SIDE = 64
_USUAL_SIDE = 1024
_LONGEST_SIDE = 5000


def is_svg(path: Path) -> bool:
    """Return whether a file is an SVG, even one that is compressed, in UTF-16, or begins with a long comment."""
    with path.open("rb") as file:
        opening = file.read(_PROLOGUE_BYTES)
    if opening.startswith(_GZIP):
        with suppress(zlib.error):
            opening = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(opening, _PROLOGUE_BYTES)
    if opening.startswith((b"\xff\xfe", b"\xfe\xff")):
        opening = opening.decode("utf-16", "ignore").encode()
    return readable_format(opening) == "SVG"


def decode(request: Request) -> Decoded:
    name = request.name
    cleaner = _Cleaner(request.name)
    with request.path.open("rb") as file:
        root = cleaner.parse(file.read(MAX_SVG_BYTES + 1))
    # In a process of its own, since a few filters can keep the renderer busy for hours.
    command = [*python_running("fovea.core.readers.images.svg_renderer"), str(_fitting_side(root))]
    try:
        done = subprocess.run(
            command,
            input=ElementTree.tostring(root),
            capture_output=True,
            timeout=MAX_SVG_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise ReadError(
            f"“{name}” takes longer to draw than the limit of {MAX_SVG_SECONDS} seconds."
        ) from error
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise ReadError(f"“{name}” cannot be drawn: {reason.rstrip('.') or 'the renderer failed'}.")
    decoded = load(Image.open(io.BytesIO(done.stdout), formats=("PNG",)), name)
    if cleaner.left_out:
        decoded.notice = f"“{name}” was drawn without its {' and '.join(sorted(cleaner.left_out))}."
    return decoded


class _Cleaner:
    """Holds one file, with all that is embedded in it, to the limits."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._bytes = 0
        self._pixels = 0
        self.left_out: set[str] = set()

    def parse(self, data: bytes, depth: int = 0) -> ElementTree.Element:
        if data.startswith(_GZIP) and len(data) <= MAX_SVG_BYTES:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_SVG_BYTES + 1)
        self._bytes += len(data)
        if self._bytes > MAX_SVG_BYTES:
            raise ReadError(f"“{self._name}” is larger than the limit for SVG, {MAX_SVG_BYTES // 10**6} MB.")
        try:
            root = ElementTree.fromstring(data.lstrip())  # it reads no external entity, and bounds the others
        except ElementTree.ParseError as error:
            raise ReadError(f"“{self._name}” is not valid SVG: {error}.") from error
        except (ValueError, LookupError) as error:
            raise unsupported(self._name, "an SVG in an unusual text encoding") from error
        self._clean(root, depth, has_fallback=False)
        return root

    def _clean(self, element: ElementTree.Element, depth: int, *, has_fallback: bool) -> None:
        if depth > MAX_SVG_DEPTH:
            raise ReadError(
                f"“{self._name}” is nested deeper than the limit for SVG, {MAX_SVG_DEPTH} levels."
            )
        if not element.tag.startswith("{"):
            element.tag = _NAMESPACE + element.tag
        tag = element.tag.removeprefix(_NAMESPACE)
        if tag == "foreignObject" and not has_fallback and "".join(element.itertext()).strip():
            self.left_out.add("HTML text")
        if any(
            "var(--" in style for style in (*element.attrib.values(), (tag == "style" and element.text) or "")
        ):
            self.left_out.add("CSS variables")  # the renderer takes a colour that is set by one for black
        for key in [key for key in element.attrib if key.rpartition("}")[2] == "href"]:
            link = element.attrib.pop(key).strip()
            if link.startswith("#") and tag != "image":
                element.set(key, link)
            elif link.startswith("data:") and (embedded := self._embedded(link, depth)):
                element.set(key, embedded)
            elif tag in ("image", "feImage", "use"):
                self.left_out.add("linked pictures")
        for child in element:
            self._clean(child, depth + 1, has_fallback=tag == "switch" and len(element) > 1)

    def _embedded(self, link: str, depth: int) -> str | None:
        """A data URL written anew, so that the renderer gets only what was checked."""
        header, _, payload = link.partition(",")
        try:
            data = unquote_to_bytes(payload)
            if header.endswith("base64"):
                data = base64.b64decode(data + b"==")
            if "svg" in header:
                kind = "svg+xml"
                data = ElementTree.tostring(self.parse(data, depth + 1))
            else:
                picture = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
                kind = str(picture.format).lower().replace("mpo", "jpeg")
                self._pixels += picture.width * picture.height
        except (ValueError, OSError):
            return None
        if self._pixels > MAX_PIXELS:
            raise ReadError(
                f"The pictures in “{self._name}” pass the limit of {MAX_PIXELS // 10**6} megapixels."
            )
        return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _fitting_side(root: ElementTree.Element) -> int:
    """The side of the square that the drawing is fitted into: its own size, unless that is tiny or huge."""
    box = [float(number) for number in re.findall(_NUMBER, root.get("viewBox", ""))][2:]
    box_width, box_height = box if len(box) == 2 and min(box) > 0 else (0, 0)
    width, height = _length(root.get("width", ""), box_width), _length(root.get("height", ""), box_height)
    if box_width and width and not height:
        height = width * box_height / box_width
    elif box_width and height and not width:
        width = height * box_width / box_height
    width, height = width or box_width, height or box_height
    if not (width and height) or max(width, height) <= _ICON_SIDE:
        return _USUAL_SIDE
    return round(min(max(width, height), _LONGEST_SIDE))


def _length(text: str, whole: float) -> float:
    """Return a length in pixels, or 0 if it is not stated."""
    if not (match := re.fullmatch(rf"\s*({_NUMBER})([a-z%]*)\s*", text)):
        return 0
    return max(float(match[1]) * (whole / 100 if match[2] == "%" else _UNITS.get(match[2], 0)), 0)
