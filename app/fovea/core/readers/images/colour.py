"""From any pixel format to 8-bit sRGB with nothing transparent, as a person would see it."""

import io
from contextlib import suppress

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFilter

from fovea.core.readers.images.colour_spaces import SRGB, ColourSpace, convert_to_srgb, hdr_space_of_profile

WHITE = (255, 255, 255)
DARK = (32, 32, 32)
GREY = (128, 128, 128)
_WHITE_IS_ZERO = 0
_LIGHT = 0.85


def to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep greys. Pillow would clip them to white; deep colour it reduces by itself."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    tags = getattr(image, "tag_v2", {})
    if image.mode.startswith("I;16"):
        top = 2.0 ** tags.get(ExifTags.Base.BitsPerSample, (16,))[0] - 1
    else:  # no range is declared, so take the usual one that holds the values
        values = np.nan_to_num(values, posinf=0, neginf=0)
        highest = float(values.max())
        top = next((usual for usual in (1.0, 255.0, 65535.0) if highest <= usual * 1.01), highest)
    scaled = (values * np.float32(255 / top) + np.float32(0.5)).clip(0, 255).astype(np.uint8)
    if tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO:
        scaled = 255 - scaled
    grey = Image.fromarray(scaled)
    if isinstance(clear := image.info.get("transparency"), int):
        grey.putalpha(Image.fromarray(values != clear).convert("L"))
    return grey


def to_srgb(
    image: Image.Image, profile: bytes | None, space: ColourSpace | None, deep: np.ndarray | None
) -> Image.Image:
    """Return a picture in 8-bit sRGB, with nothing transparent.

    `deep` holds the same colours as `image` in 16 bits, without which HDR's shadows would be coarse.
    """
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA", "La", "1") else "RGBA")
        alpha = image.getchannel("A")
        image = image.convert(image.mode[:-1])
    elif image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    if profile:
        space = hdr_space_of_profile(profile)
    rgb = image
    if space and space != SRGB and image.mode != "CMYK":
        with suppress(np.linalg.LinAlgError, ZeroDivisionError):  # primaries that span no colours
            rgb = convert_to_srgb(np.asarray(image.convert("RGB")) if deep is None else deep, space)
    elif profile:
        rgb = _through_profile(image, profile)
    if rgb.mode != "RGB":
        rgb = rgb.convert("RGB")
    if alpha is None or alpha.getextrema() == (255, 255):
        return rgb
    flat = Image.new("RGB", rgb.size, _backdrop(rgb, alpha))
    flat.paste(rgb, mask=alpha)
    return flat


def _through_profile(image: Image.Image, profile: bytes) -> Image.Image:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if image.mode == "RGB" and (source.profile.profile_description or "").startswith("sRGB IEC61966"):
            return image
        return (
            ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB"), outputMode="RGB")
            or image
        )
    except (OSError, ValueError, ImageCms.PyCMSError):
        return image  # viewers also ignore a profile that is broken or meant for other channels


def _backdrop(rgb: Image.Image, alpha: Image.Image) -> tuple[int, int, int]:
    """White, unless marks would vanish on it. Only those that touch the transparency can."""
    marks = rgb.convert("L")
    marks.putalpha(alpha)
    marks.thumbnail((768, 768), Image.Resampling.BOX)
    light, cover = (np.asarray(band, dtype=np.float32) / 255 for band in marks.split())
    if cover.mean() > 0.75:  # a whole picture with soft corners, not marks
        return WHITE
    neighbours = np.asarray(marks.getchannel("A").filter(ImageFilter.MinFilter(3)), dtype=np.float32) / 255
    outline = cover * (1 - neighbours)
    # A light pixel beside a darker mark is only that mark's fringe.
    darker = Image.fromarray((light <= _LIGHT) & (cover > 0.1)).convert("L").filter(ImageFilter.MaxFilter(5))
    if outline[np.asarray(darker) == 0].sum() <= 0.02 * outline.sum():
        return WHITE
    return GREY if outline[light < 0.2].sum() > 0.02 * outline.sum() else DARK
