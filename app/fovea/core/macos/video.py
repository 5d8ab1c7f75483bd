"""A video's frames from AVFoundation, which has hardware decoders for H.264, HEVC and ProRes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from fovea.core.base.temporary import temporary_folder
from fovea.core.macos.frameworks import framework
from fovea.core.macos.thumbnails import in_srgb

_LOSS = "macOS cannot give the frames of a video"
_TIMESCALE = 1000
_FORBID_ALL_REFERENCES = 0xFFFF  # or a movie could name other files and URLs as its media


@contextmanager
def named_as_movie(path: Path) -> Iterator[Path]:
    """Give a link to a video. AVFoundation goes by the suffix, which a kept attachment lacks."""
    with temporary_folder() as folder:
        link = folder / "video.mov"
        link.symlink_to(path.absolute())
        yield link


class Video:
    """A video's frames, upright, in sRGB and within `side` pixels. Its methods raise `MacCallFailed`."""

    def __init__(self, path: Path, side: int) -> None:
        with framework("AVFoundation", _LOSS) as av:  # which also has the names of CoreMedia and Foundation
            options = {
                av.AVURLAssetPreferPreciseDurationAndTimingKey: True,
                av.AVURLAssetReferenceRestrictionsKey: _FORBID_ALL_REFERENCES,
            }
            asset = av.AVURLAsset.URLAssetWithURL_options_(av.NSURL.fileURLWithPath_(str(path)), options)
            seconds = av.CMTimeGetSeconds(asset.duration())
            self.seconds = seconds if math.isfinite(seconds) else 0.0
            self._generator = av.AVAssetImageGenerator.assetImageGeneratorWithAsset_(asset)
            self._generator.setAppliesPreferredTrackTransform_(True)
            self._generator.setMaximumSize_((side, side))
            exact = av.CMTimeMake(0, _TIMESCALE)  # by default it gives a key frame, however far away
            self._generator.setRequestedTimeToleranceBefore_(exact)
            self._generator.setRequestedTimeToleranceAfter_(exact)

    def frame_at(self, time: float) -> Image.Image | None:
        """Return the frame that is shown at a time, or None if none can be decoded there."""
        with framework("AVFoundation", _LOSS) as av:
            moment = av.CMTimeMake(round(time * _TIMESCALE), _TIMESCALE)
            image, *_ = self._generator.copyCGImageAtTime_actualTime_error_(moment, None, None)
        if image is None:
            return None
        with framework("Quartz", _LOSS) as quartz:
            return in_srgb(quartz, image, (quartz.CGImageGetWidth(image), quartz.CGImageGetHeight(image)))
