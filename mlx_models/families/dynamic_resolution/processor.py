"""Pictures that are kept near their own size and shape, and placed by row and column."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from mlx_models.families.dynamic_resolution.tower import TowerConfig
from mlx_models.folder import Json, ModelFolder
from mlx_models.messages import Detail, Picture, Size
from mlx_models.pixels import PixelSettings, key_of
from mlx_models.processor import Layout, why_no_pictures
from mlx_models.prompt import Span, Tile
from mlx_models.specs.mrope_decoders import text_config
from mlx_models.text.templated import TemplatedProcessor

_THINNEST = 200  # the ratio of sides past which the originals refuse a picture
_MAX_TOKENS: dict[Detail, float] = {"fast": 256, "balanced": 1024, "full": math.inf}


class DynamicResolutionProcessor(TemplatedProcessor):
    default_image_token: int  # for a config that names none

    def __init__(self, folder: ModelFolder, tower: TowerConfig, defaults: Json, frames: int = 1) -> None:
        """Read a folder's settings for pictures.

        `frames` is how many times a family's limits on pixels count a still picture.
        """
        settings = {**defaults, **folder.picture_settings}
        self._pixels = folder.parse(settings, PixelSettings, "preprocessor_config.json")
        self._cell = tower.patch_size * tower.spatial_merge_size  # the pixels along one token's side
        size = {**defaults["size"], **(settings["size"] or {})}  # its "edges" are areas
        self._min_pixels = (settings.get("min_pixels") or size["shortest_edge"]) / frames
        self._max_pixels = (settings.get("max_pixels") or size["longest_edge"]) / frames
        context = text_config(folder.config).get("max_position_embeddings", 32768)
        token = folder.config.get("image_token_id", self.default_image_token)
        super().__init__(folder, context, picture_token=None if why_no_pictures(folder) else token)

    def as_seen(self, picture: Picture, *, detail: Detail = "balanced") -> Image.Image:
        across, down = self._cells(picture.size, detail)
        seen = (across * self._cell, down * self._cell)
        if detail == "full" and (fitted := self._fitted(picture.size)) != picture.size:
            page = picture.open(None).convert("RGB").resize(fitted, Image.Resampling.LANCZOS)
            return page.resize(seen, self._pixels.resample)
        return self._pixels.resized(picture, seen, detail)

    def _fitted(self, size: Size) -> Size:
        """Return the size within a document model's longest edge."""
        longest = self.document.longest_edge if self.document else None
        scale = min(longest / max(size), 1) if longest else 1
        return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)

    def _cells(self, size: Size, detail: Detail) -> Size:
        cell = self._cell
        size = self._fitted(size)
        area = size[0] * size[1]
        most = min(self._max_pixels, _MAX_TOKENS[detail] * cell**2)
        least = min(self._min_pixels, most)
        cells = [round(length / cell) for length in size]
        if math.prod(cells) * cell**2 < least:
            cells = [math.ceil(length * math.sqrt(least / area) / cell) for length in size]
        elif math.prod(cells) * cell**2 > most:
            cells = [max(math.floor(length / math.sqrt(area / most) / cell), 1) for length in size]
        if detail != "full" or max(size) > _THINNEST * min(size):
            cells = [min(count, int(most / cell**2)) for count in cells]  # only a sliver can be longer
        return cells[0], cells[1]

    def _layout(self, picture: Picture, detail: Detail) -> Layout:
        assert self._media_token is not None
        across, down = self._cells(picture.size, detail)
        tile = Tile(
            f"{key_of(picture, detail)}/{across}x{down}",
            (self._media_token,) * (across * down),
            lambda: self._pixels.normalized(self.as_seen(picture, detail=detail)),
            (down, across),
        )
        return Layout((across * self._cell, down * self._cell), self._marker, [tile])

    def _positions(self, length: int, spans: Sequence[Span]) -> np.ndarray:
        """Time, row and column. Text goes on from the largest that a picture reached."""
        positions = np.tile(np.arange(length), (3, 1))
        for span in spans:
            first = positions[0, span.start]
            (down, across) = span.tile.geometry
            positions[:, span.start : span.end] = first + np.indices((1, down, across)).reshape(3, -1)
            positions[:, span.end :] -= down * across - max(down, across)
        return positions
