"""LLaVA 1.5 and Interleave: a CLIP or SigLIP tower, a two-layer projector and a Llama-like decoder."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import mlx.core as mx
import mlx.nn as nn
from PIL import Image

from mlx_models.errors import ModelError
from mlx_models.folder import Json, ModelFolder, Weights
from mlx_models.layers.activations import activation
from mlx_models.layers.llama import LlamaNetwork, decoder_config
from mlx_models.layers.vit import Vit, VitConfig
from mlx_models.messages import Detail, Picture
from mlx_models.network import channels_last, rename_prefixes
from mlx_models.pixels import CLIP_MEAN, CLIP_STD, PixelSettings, key_of
from mlx_models.processor import Layout
from mlx_models.progress import Steps
from mlx_models.prompt import Tile
from mlx_models.specs.shapes import tiles_at_once
from mlx_models.text.templated import TemplatedProcessor

_TOWERS: dict[str, Json] = {
    "clip_vision_model": {
        "patch_size": 32,
        "hidden_act": "quick_gelu",
        "layer_norm_eps": 1e-5,
        "class_token": True,
        "patch_bias": False,
        "norm_before_stack": True,
    },
    "siglip_vision_model": {},
}

_TOWER = "vision_tower.vision_model."
_RENAMES = {  # every naming that transformers has used, to the Hub's
    _TOWER: _TOWER,
    "vision_tower.": _TOWER,
    f"model.{_TOWER}": _TOWER,
    "model.vision_tower.": _TOWER,
    "model.language_model.": "language_model.model.",
    "model.multi_modal_projector.": "multi_modal_projector.",
    "lm_head.": "language_model.lm_head.",
}

# For copies saved without a template: each decoder's format, and a token that shows it is the right one.
_EACH = (
    "{% for m in messages %}{% set pictures = m.content | selectattr('type', 'eq', 'image') | list | length %}"
    "{% set text = m.content | selectattr('type', 'eq', 'text') | map(attribute='text') | join(' ') %}"
)
_FORMATS = {
    "llama": (
        "</s>",
        _EACH + "{{ m.role | upper ~ ': ' if m.role != 'system' }}{{ '<image>\n' * pictures ~ text ~ ' ' }}"
        "{% endfor %}{{ 'ASSISTANT:' if add_generation_prompt }}",
    ),
    "mistral": (
        "</s>",
        _EACH + "{% if m.role == 'system' %}{{ '<<SYS>>\n' ~ text ~ '\n<</SYS>>\n\n' }}"
        "{% elif m.role == 'user' %}{{ '[INST] ' ~ '<image>\n' * pictures ~ text ~ ' [/INST]' }}"
        "{% else %}{{ ' ' ~ text ~ '</s> ' }}{% endif %}{% endfor %}",
    ),
    "qwen2": (
        "<|im_start|>",
        _EACH + "{{ '<|im_start|>' ~ m.role ~ '\n' ~ '<image>' * pictures ~ '\n' ~ text ~ '<|im_end|>\n' }}"
        "{% endfor %}{{ '<|im_start|>assistant\n' if add_generation_prompt }}",
    ),
}


@dataclass(frozen=True)
class LlavaConfig:
    vision_config: VitConfig
    image_token_index: int = 32000
    vision_feature_layer: int | list[int] = -2
    vision_feature_select_strategy: Literal["default", "full"] = "default"
    projector_hidden_act: str = "gelu"
    multimodal_projector_bias: bool = True
    image_grid_pinpoints: tuple[tuple[int, int], ...] = ()  # from LLaVA-NeXT on
    vision_aspect_ratio: str = ""  # in OneVision

    @classmethod
    def of(cls, folder: ModelFolder, config: Json) -> "LlavaConfig":
        vision = config["vision_config"]
        kind = vision.get("model_type", "clip_vision_model")
        if kind not in _TOWERS:
            raise ModelError(f"{folder.name} has a “{kind}” tower. LLaVA is supported with CLIP or SigLIP.")
        return folder.parse({**config, "vision_config": {**_TOWERS[kind], **vision}}, cls)

    @property
    def feature_states(self) -> list[int]:
        """The tower's states that are projected; 0 is the embedded patches."""
        chosen = self.vision_feature_layer
        states = range(self.vision_config.num_hidden_layers + 1)
        return [states[index] for index in (chosen if isinstance(chosen, list) else [chosen])]

    @property
    def skipped_tokens(self) -> int:
        return int(self.vision_feature_select_strategy == "default")


def _with_defaults(config: Json, defaults: Json) -> Json:
    stated = {"image_token_index": config.get("image_token_id"), **config}
    filled = defaults | {key: value for key, value in stated.items() if value is not None}
    return filled | {key: part | filled[key] for key, part in defaults.items() if isinstance(part, dict)}


class Tower(nn.Module):
    def __init__(self, config: VitConfig) -> None:
        super().__init__()
        self.vision_model = Vit(config)


class Projector(nn.Module):
    def __init__(self, config: LlavaConfig, width: int) -> None:
        super().__init__()
        features = config.vision_config.hidden_size * len(config.feature_states)
        self.linear_1 = nn.Linear(features, width, bias=config.multimodal_projector_bias)
        self.linear_2 = nn.Linear(width, width, bias=config.multimodal_projector_bias)
        self.act = activation(config.projector_hidden_act)

    def __call__(self, x: mx.array) -> mx.array:
        return self.linear_2(self.act(self.linear_1(x)))


class Llava(LlamaNetwork):
    media_modules: tuple[str, ...] = ("vision_tower", "multi_modal_projector")
    defaults: ClassVar[Json] = {}  # of a successor's config, where they differ

    def __init__(self, folder: ModelFolder) -> None:
        config = _with_defaults(folder.config, self.defaults)
        super().__init__(config)
        self.config = LlavaConfig.of(folder, config)
        self.vision_tower = Tower(self.config.vision_config)
        self.multi_modal_projector = Projector(self.config, self.width)

    def sanitize(self, weights: Weights) -> Weights:
        weights = super().sanitize(rename_prefixes(weights, _RENAMES))
        channels_last(
            weights, f"{_TOWER}embeddings.patch_embedding.weight", self.config.vision_config.num_channels
        )
        return {name: tensor for name, tensor in weights.items() if not name.startswith(f"{_TOWER}head.")}

    def select_layers(self, layers: range, *, ends: bool = True) -> None:
        super().select_layers(layers, ends=ends)
        tower = self.vision_tower.vision_model
        tower.encoder.layers = tower.encoder.layers[: max(self.config.feature_states)]
        del tower["post_layernorm"]

    def tiles_at_once(self, shape: tuple[int, ...]) -> int:
        return tiles_at_once(shape[0] * shape[1] // self.config.vision_config.patch_size**2)

    def encode_images(self, pixels: mx.array) -> Steps[list[mx.array]]:
        wanted = self.config.feature_states
        states = yield from self.vision_tower.vision_model.hidden_states(pixels, wanted)
        features = [states[index][:, self.config.skipped_tokens :] for index in wanted]
        return [self.multi_modal_projector(tile) for tile in mx.concatenate(features, axis=-1)]


class LlavaProcessor(TemplatedProcessor):
    defaults: ClassVar[Json] = {}

    def __init__(self, folder: ModelFolder, pixel_defaults: Json | None = None) -> None:
        filled = _with_defaults(folder.config, self.defaults)
        config = LlavaConfig.of(folder, filled)
        decoder = decoder_config(filled)
        self._config = config
        tower = config.vision_config
        # Old copies have no processor files, and the tower's kind says what they would hold.
        published = {"image_mean": CLIP_MEAN, "image_std": CLIP_STD} if tower.class_token else {}
        settings = {**published, **(pixel_defaults or {}), **folder.picture_settings}
        self._pixels = folder.parse(settings, PixelSettings, "preprocessor_config.json")
        self._side = tower.image_size
        size = settings.get("size", self._side if tower.class_token else {})
        self._short_side: int | None = size if isinstance(size, int) else size.get("shortest_edge")
        self._pads = bool(settings.get("do_pad"))
        self._image_tokens = tower.grid**2 + tower.class_token - config.skipped_tokens
        self._decoder = decoder["model_type"]
        super().__init__(
            folder,
            decoder["max_position_embeddings"],
            picture_token=config.image_token_index,
        )

    def as_seen(self, picture: Picture, *, detail: Detail = "balanced") -> Image.Image:
        side = self._side
        if self._pads:
            picture = self._on_square(picture)
        if self._short_side is None:
            return self._pixels.resized(picture, (side, side), detail)
        width, height = (int(self._short_side * length / min(picture.size)) for length in picture.size)
        left, top = (width - side) // 2, (height - side) // 2
        if width * height > 100 * side**2:  # a sliver would be enlarged to gigabytes only to be cropped
            scale = picture.size[0] / width
            box = (left * scale, top * scale, (left + side) * scale, (top + side) * scale)
            return picture.open(None).convert("RGB").resize((side, side), self._pixels.resample, box)
        return self._pixels.resized(picture, (width, height), detail).crop(
            (left, top, left + side, top + side)
        )

    def _on_square(self, picture: Picture) -> Picture:
        image = picture.open(None).convert("RGB")
        if max(image.size) > 20 * self._side:  # bounds the square's memory
            image = image.reduce(max(image.size) // (10 * self._side))
        side = max(image.size)
        square = Image.new("RGB", (side, side), tuple(int(mean * 255) for mean in self._pixels.image_mean))
        square.paste(image, ((side - image.width) // 2, (side - image.height) // 2))
        return Picture(picture.key, square.size, lambda at_least: square)

    def _layout(self, picture: Picture, detail: Detail) -> Layout:
        assert self._media_token is not None
        tokens = (self._media_token,) * self._image_tokens
        tile = Tile(
            key_of(picture, detail),
            tokens,
            lambda: self._pixels.normalized(self.as_seen(picture, detail=detail)),
        )
        return Layout((self._side, self._side), self._marker, [tile])

    def _fallback_template(self) -> str | None:
        token, template = _FORMATS[self._decoder]
        return None if self.tokenizer.id_of(token) is None else template
