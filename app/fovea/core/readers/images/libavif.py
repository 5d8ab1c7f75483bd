"""AVIF in 16 bits, from the libavif that comes with Pillow. Pillow's 8 bits would shift HDR's colours."""

import ctypes

import numpy as np
from PIL import _avif

_RGB = 0  # AVIF_RGB_FORMAT_RGB


class _RGBImage(ctypes.Structure):
    """libavif's `avifRGBImage`, as it is throughout version 1."""

    _fields_ = (
        ("width", ctypes.c_uint32),
        ("height", ctypes.c_uint32),
        ("depth", ctypes.c_uint32),
        ("format", ctypes.c_int),
        ("options", ctypes.c_int * 7),
        ("pixels", ctypes.c_void_p),
        ("row_bytes", ctypes.c_uint32),
    )


def sixteen_bits(data: bytes) -> np.ndarray | None:
    """(height, width, 3), neither cropped nor turned. None if this build of Pillow cannot give it."""
    library = ctypes.CDLL(_avif.__file__)  # symbols are also looked for in the libraries that it links
    if not (hasattr(library, "avifDecoderReadMemory") and _avif.libavif_version.startswith("1.")):
        return None
    library.avifDecoderCreate.restype = library.avifImageCreateEmpty.restype = ctypes.c_void_p
    decoder = ctypes.c_void_p(library.avifDecoderCreate())
    image = ctypes.c_void_p(library.avifImageCreateEmpty())
    try:
        if library.avifDecoderReadMemory(decoder, image, data, ctypes.c_size_t(len(data))):
            return None
        rgb = _RGBImage()
        library.avifRGBImageSetDefaults(ctypes.byref(rgb), image)
        pixels = np.empty((rgb.height, rgb.width, 3), np.uint16)
        rgb.depth = 16
        rgb.format = _RGB
        rgb.pixels = pixels.ctypes.data
        rgb.row_bytes = pixels.strides[0]
        return None if library.avifImageYUVToRGB(image, ctypes.byref(rgb)) else pixels
    finally:
        library.avifImageDestroy(image)
        library.avifDecoderDestroy(decoder)
