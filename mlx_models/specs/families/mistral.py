"""Ministral 3, Devstral and Mistral Small 3."""

from dataclasses import replace

from mlx_models.specs.families.text import TEXT
from mlx_models.specs.family import FamilySpec
from mlx_models.specs.replies import ReplyFormat
from mlx_models.specs.sampling import Sampling
from mlx_models.specs.shapes import (
    DECODER_DEFAULTS,
    Json,
    ModelShape,
    decoder_shape,
    section,
    size_in,
    with_dynamic_resolution,
)

PIXTRAL_DEFAULTS: Json = {
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "hidden_act": "gelu",
}
_MINISTRAL_DEFAULTS: Json = {
    **DECODER_DEFAULTS["mistral"],
    "vocab_size": 131072,
    "num_hidden_layers": 34,
    "head_dim": 128,
    "max_position_embeddings": 262144,
    "rms_norm_eps": 1e-5,
    "sliding_window": None,
}
_MINISTRAL_ROPE: Json = {
    "rope_type": "yarn",
    "rope_theta": 1e6,
    "factor": 16.0,
    "original_max_position_embeddings": 16384,
    "mscale": 1.0,
    "mscale_all_dim": 1.0,
    "llama_4_scaling_beta": 0.1,
}


def mistral_text_config(config: Json) -> Json:
    """Return `text_config` with every key filled in, and all that concerns RoPE in `rope_parameters`."""
    text = {"model_type": "mistral", **section(config, "text_config")}
    is_ministral = text["model_type"] == "ministral3"
    rope = section(text, "rope_scaling") or section(text, "rope_parameters")
    rope = {
        "rope_theta": text.get("rope_theta") or 1e4,
        **(rope or (_MINISTRAL_ROPE if is_ministral else {})),
    }
    rope["rope_type"] = rope.get("rope_type") or rope.get("type") or "default"
    return (
        (_MINISTRAL_DEFAULTS if is_ministral else DECODER_DEFAULTS["mistral"])
        | text
        | {"rope_parameters": rope}
    )


def _shape(config: Json) -> ModelShape:
    vision = section(config, "vision_config")
    widths = (
        size_in(vision, key, default=PIXTRAL_DEFAULTS[key]) for key in ("hidden_size", "intermediate_size")
    )
    return with_dynamic_resolution(decoder_shape(mistral_text_config(config)), config, *widths)


def _refusal(config: Json) -> str | None:
    text = mistral_text_config(config)
    layer = config.get("vision_feature_layer")
    rope = text["rope_parameters"]
    if isinstance(layer, list):
        return "takes its picture features from a list of layers, which Fovea cannot run"
    if rope["rope_type"] not in ("default", "linear", "llama3", "yarn") or rope.get("truncate") is False:
        return f"has a form of “{rope['rope_type']}” RoPE that Fovea cannot run"
    if text.get("hidden_act", "silu") != "silu":
        return f"has the activation “{text['hidden_act']}” in its decoder, which Fovea cannot run"
    return None


def _decoder_of(config: Json) -> object:
    return section(config, "text_config") and config["text_config"].get("model_type", "mistral")


_THINK = ReplyFormat("[THINK]", "[/THINK]", after_start="", after_end="")
_MISTRAL_SMALL = FamilySpec(
    model_types=("mistral3",),
    covers=lambda config: _decoder_of(config) == "mistral",
    network="families.mistral3:Mistral3",
    processor="families.mistral3:Mistral3Processor",
    shape=_shape,
    vision_prefixes=("vision_tower.", "model.vision_tower."),
    projector_prefixes=("multi_modal_projector.", "model.multi_modal_projector."),
    vision_types=("pixtral",),
    refusal=_refusal,
    reads_fp8=True,
    sampling=Sampling(temperature=0.15),
    thinking_sampling=Sampling(temperature=0.7, top_p=0.95),
    reply_format=_THINK,
)

SPECS = (
    # mlx-lm runs the text side of those with another decoder, such as Mistral Small 4, and a decoder alone.
    replace(
        TEXT,
        model_types=("mistral3", "mistral4"),
        reply_format=_THINK,
        unused_prefixes=_MISTRAL_SMALL.media_prefixes,
    ),
    replace(
        TEXT, model_types=("ministral3",), network="families.mistral3:MinistralText", reply_format=_THINK
    ),
    _MISTRAL_SMALL,
    replace(
        _MISTRAL_SMALL,
        model_types=("mistral3", "ministral3"),  # some converters give the whole model its decoder's type
        covers=lambda config: _decoder_of(config) == "ministral3",
        sampling=Sampling(temperature=0.05),  # the makers say "below 0.1"
    ),
)
