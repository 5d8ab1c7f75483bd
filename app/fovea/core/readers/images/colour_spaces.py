"""Colour spaces that a file names by a tag instead of an ICC profile, and their conversion to sRGB."""

import re
from typing import Literal, NamedTuple

import numpy as np
from PIL import ExifTags, Image

Point = tuple[float, float]  # CIE xy
Primaries = tuple[Point, Point, Point]
Transfer = Literal["srgb", "pq", "hlg"] | float  # a number is a gamma

D65: Point = (0.3127, 0.3290)
BT709: Primaries = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_P3: Primaries = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))
_SMPTE_C: Primaries = ((0.63, 0.34), (0.31, 0.595), (0.155, 0.07))
_ADOBE: Primaries = ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06))

# The code points of ITU-T H.273, which nclx, cICP and JPEG XL share.
_CICP_PRIMARIES: dict[int, tuple[Primaries, Point]] = {
    4: (((0.67, 0.33), (0.21, 0.71), (0.14, 0.08)), (0.310, 0.316)),
    5: (((0.64, 0.33), (0.29, 0.60), (0.15, 0.06)), D65),
    6: (_SMPTE_C, D65),
    7: (_SMPTE_C, D65),
    9: (((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)), D65),
    11: (_P3, (0.314, 0.351)),
    12: (_P3, D65),
    22: (((0.63, 0.34), (0.295, 0.605), (0.155, 0.077)), D65),
}
# The video curves (BT.709 and its like) are shown as sRGB, as browsers show them in still pictures.
_CICP_TRANSFERS: dict[int, Transfer] = {4: 2.2, 5: 2.8, 8: 1.0, 16: "pq", 17: 2.6, 18: "hlg"}

_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_WHITE_NITS = 203  # HDR's reference white, by ITU-R BT.2408
# The reference display of BT.2100.
_HLG_NITS = 1000
_HLG_GAMMA = 1.2
_KNEE = 0.8  # of white; anything darker is never compressed
_OVERSHOOT = 1.25  # lossy coding lifts white this far, which is no highlight
_STRIP_PIXELS = 2**18
_UNCALIBRATED = 0xFFFF
_ADOBE_RGB_CODE = 2


class ColourSpace(NamedTuple):
    primaries: Primaries = BT709
    white: Point = D65
    transfer: Transfer = "srgb"
    is_narrow: bool = False  # black is 16 and white 235, as in video

    @property
    def is_hdr(self) -> bool:
        return self.transfer in ("pq", "hlg")


SRGB = ColourSpace()


def space_of_cicp(primaries: int, transfer: int) -> ColourSpace:
    return ColourSpace(*_CICP_PRIMARIES.get(primaries, (BT709, D65)), _CICP_TRANSFERS.get(transfer, "srgb"))


def hdr_space_of_profile(profile: bytes) -> ColourSpace | None:
    """An ICC profile's curves cannot describe HDR, so it names it in a tag."""
    tag = re.search(rb"cicp\0\0\0\0(.)([\x10\x12])\0[\0\x01]", profile, re.DOTALL)
    return space_of_cicp(tag[1][0], tag[2][0]) if tag else None


def space_of_exif(image: Image.Image) -> ColourSpace | None:
    """Cameras mark Adobe RGB as "uncalibrated" with the interoperability index R03."""
    try:
        exif = image.getexif()
        code = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.ColorSpace)
        is_adobe = code == _ADOBE_RGB_CODE or (
            code == _UNCALIBRATED and exif.get_ifd(ExifTags.IFD.Interop).get(1) == "R03"
        )
    except Exception:  # broken metadata is no reason to refuse sound pixels
        return None
    return ColourSpace(_ADOBE, D65, 563 / 256) if is_adobe else None


def convert_to_srgb(values: np.ndarray, space: ColourSpace) -> Image.Image:
    """Return a picture in sRGB, from its values in another colour space.

    `values` is (height, width, 3), of uint8 or uint16. It goes in strips, to spare memory.
    """
    codes = np.linspace(0, 1, np.iinfo(values.dtype).max + 1)
    if space.is_narrow:
        codes = np.clip((np.arange(len(codes)) * 256 / len(codes) - 16) / 219, 0, 1)
    curve = _to_linear(codes, space.transfer).astype(np.float32)
    matrix = _matrix_to_srgb(space).T.astype(np.float32)
    encoding = np.round(255 * encode_srgb(np.linspace(0, 1, 2**16))).astype(np.uint8)

    def light_of(part: np.ndarray) -> np.ndarray:
        light = curve[part]
        if space.transfer == "hlg":
            luminance = light @ np.array([0.2627, 0.6780, 0.0593], np.float32)
            light *= (luminance ** (_HLG_GAMMA - 1) * (_HLG_NITS / _WHITE_NITS))[..., None]
        return np.maximum(light @ matrix, 0)

    peak = 1.0
    if space.is_hdr:
        step = max(max(values.shape) // 512, 1)
        peak = float(np.percentile(light_of(values[::step, ::step]).max(axis=2), 99.9))
    out = np.empty(values.shape, np.uint8)
    rows = max(_STRIP_PIXELS // values.shape[1], 1)
    for top in range(0, len(values), rows):
        light = light_of(values[top : top + rows])
        if peak > _OVERSHOOT:
            light = _compress_highlights(light, peak)
        out[top : top + rows] = encoding[(np.minimum(light, 1) * 65535 + 0.5).astype(np.uint16)]
    return Image.fromarray(out)


def encode_srgb(light: np.ndarray) -> np.ndarray:
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def decode_srgb(codes: np.ndarray) -> np.ndarray:
    return np.where(codes <= 0.04045, codes / 12.92, ((codes + 0.055) / 1.055) ** 2.4)


def _to_linear(codes: np.ndarray, transfer: Transfer) -> np.ndarray:
    """White is 1. HLG gives scene light, which still lacks the display's gamma."""
    if transfer == "srgb":
        return decode_srgb(codes)
    if transfer == "pq":
        power = codes ** (32 / 2523)
        ratio = np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)
        return ratio ** (8192 / 1305) * 10000 / _WHITE_NITS
    if transfer == "hlg":
        return np.where(
            codes <= 0.5, codes**2 / 3, (np.exp((codes - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
    return codes**transfer


def _compress_highlights(light: np.ndarray, peak: float) -> np.ndarray:
    """Extended Reinhard above the knee, which brings `peak` to white. The channels keep their ratios."""
    brightest = np.maximum(light.max(axis=2, keepdims=True), _KNEE)
    excess = (brightest - _KNEE) / (1 - _KNEE)
    most = (peak - _KNEE) / (1 - _KNEE)
    compressed = _KNEE + (1 - _KNEE) * excess * (1 + excess / most**2) / (1 + excess)
    return light * (compressed / brightest)


def _matrix_to_srgb(space: ColourSpace) -> np.ndarray:
    gains = (_BRADFORD @ _xyz(D65)) / (_BRADFORD @ _xyz(space.white))
    adaptation = np.linalg.inv(_BRADFORD) @ np.diag(gains) @ _BRADFORD
    return np.linalg.inv(_matrix_to_xyz(SRGB)) @ adaptation @ _matrix_to_xyz(space)


def _matrix_to_xyz(space: ColourSpace) -> np.ndarray:
    columns = np.array([(x, y, 1 - x - y) for x, y in space.primaries]).T
    return columns * np.linalg.solve(columns, _xyz(space.white))


def _xyz(point: Point) -> np.ndarray:
    x, y = point
    return np.array([x / y, 1, (1 - x - y) / y])
