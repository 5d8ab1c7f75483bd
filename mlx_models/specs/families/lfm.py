"""LFM2-VL and LFM2.5-VL."""

from dataclasses import replace

from mlx_models.specs.family import FamilySpec
from mlx_models.specs.sampling import Sampling
from mlx_models.specs.shapes import Json, ModelShape, decoder_shape, section, size_in

_DECODER_DEFAULTS: Json = {
    "model_type": "lfm2",
    "vocab_size": 65536,
    "hidden_size": 2560,
    "intermediate_size": 12288,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 128000,
    "norm_eps": 1e-5,
    "conv_bias": False,
    "conv_L_cache": 3,
    "block_multiple_of": 256,
    "block_ffn_dim_multiplier": 1.0,
    "block_auto_adjust_ff_dim": True,
}
_TILE_PATCHES = 1024  # as published


def lfm2_text_config(config: Json) -> Json:
    """Return `text_config` with every key filled in, and the layers' kinds in `layer_types`."""
    text = _DECODER_DEFAULTS | section(config, "text_config")
    if not isinstance(text.get("layer_types"), list):
        layers = range(size_in(text, "num_hidden_layers", default=32))
        attending = text.get("full_attn_idxs")
        kept = attending if isinstance(attending, list) else layers
        text["layer_types"] = ["full_attention" if layer in kept else "conv" for layer in layers[:1024]]
    return text


def _shape(config: Json) -> ModelShape:
    text = lfm2_text_config(config)
    vision = section(config, "vision_config")
    decoder = decoder_shape(text)
    window = size_in(text, "conv_L_cache", default=3) - 1
    return replace(
        decoder,
        state_bytes=text["layer_types"].count("conv") * window * decoder.width * 4,
        patches=_TILE_PATCHES,
        patches_per_token=size_in(config, "downsample_factor", default=2) ** 2,
        tower_width=size_in(vision, "hidden_size", default=768),
        tower_inner_width=size_in(vision, "intermediate_size", default=3072),
    )


def _refusal(config: Json) -> str | None:
    text = lfm2_text_config(config)
    rope = section(text, "rope_scaling") or section(text, "rope_parameters")
    shape = decoder_shape(text)
    if text["model_type"] != "lfm2":
        return f"has a “{text['model_type']}” decoder, which Fovea cannot run"
    if (kind := rope.get("rope_type") or rope.get("type") or "default") != "default":
        return f"has “{kind}” RoPE, which Fovea cannot run in this family"
    if text.get("head_dim") not in (None, shape.width // shape.heads):
        return "has attention heads that do not add up to its width, which Fovea cannot run in this family"
    if "full_attention" not in text["layer_types"] or text["conv_L_cache"] == 1:
        return "has no attention layer, or convolutions over one token, which Fovea cannot run"
    return None


SPECS = (
    FamilySpec(
        model_types=("lfm2_vl", "lfm2-vl"),
        network="families.lfm2_vl:Lfm2Vl",
        processor="families.lfm2_vl:Lfm2VlProcessor",
        shape=_shape,
        vision_prefixes=("vision_tower.", "model.vision_tower."),
        projector_prefixes=("multi_modal_projector.", "model.multi_modal_projector."),
        vision_types=("siglip2_vision_model", "lfm2_vl"),
        refusal=_refusal,
        sampling=Sampling(temperature=0.1, min_p=0.15),
    ),
)
