"""The one post-norm encoder. Which biases and matrices it has is read from the checkpoint."""

from functools import partial
from typing import Any

import mlx.core as mx
import mlx.nn as nn
from mlx_lm.models.switch_layers import SwitchLinear

from mlx_models import cpu
from mlx_models.embedding.config import EncoderConfig
from mlx_models.embedding.naming import sanitized
from mlx_models.embedding.network import TextNetwork
from mlx_models.folder import ModelFolder, Weights
from mlx_models.layers.activations import activation
from mlx_models.layers.rope import ApplyRope


class Tasked(nn.Module):
    """A module whose matrices may have a LoRA for every task. It is added as it runs, so they can be quantized."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config = config

    def add(self, name: str, module: nn.Module) -> None:
        self[name] = module
        if tasks := len(self.config.lora_adaptations):
            (rows, columns) = module.weight.shape
            rank = self.config.lora_rank
            left, right = mx.zeros((tasks, rows, rank)), mx.zeros((tasks, rank, columns))
            pair = (left, right) if isinstance(module, nn.Embedding) else (right, left)
            self[f"{name}_lora_A"], self[f"{name}_lora_B"] = pair

    def run(self, name: str, x: mx.array, task: int | None) -> mx.array:
        if task is None:
            return self[name](x)
        a = self[f"{name}_lora_A"][task]
        b = self[f"{name}_lora_B"][task]
        change = a[x] @ b if mx.issubdtype(x.dtype, mx.integer) else x @ a.T @ b.T
        return self[name](x) + self.config.lora_alpha / self.config.lora_rank * change


class Experts(nn.Module):
    def __init__(self, config: EncoderConfig, inner: int) -> None:
        super().__init__()
        width = config.hidden_size
        self.chosen = config.moe_top_k
        self.router = nn.Linear(width, config.num_experts, bias=False)
        self.up = SwitchLinear(width, inner, config.num_experts, bias=False)
        self.down = SwitchLinear(inner, width, config.num_experts, bias=False)
        self.bias = mx.zeros((width,))

    def __call__(self, x: mx.array) -> mx.array:
        tokens = x.flatten(0, 1)
        shares = mx.softmax(self.router(tokens).astype(mx.float32), axis=-1)
        experts = mx.argpartition(-shares, self.chosen - 1, axis=-1)[:, : self.chosen]
        order = mx.argsort(experts.flatten())  # so that each expert's weights are read once
        ordered = experts.flatten()[order]
        inner = nn.gelu(self.up(tokens[order // self.chosen, None], ordered, sorted_indices=True))
        given = self.down(inner, ordered, sorted_indices=True)[mx.argsort(order)].reshape(*experts.shape, -1)
        kept = mx.take_along_axis(shares, experts, axis=-1).astype(x.dtype)  # and not made to add up to 1
        return (given * kept[..., None]).sum(axis=1).reshape(x.shape) + self.bias


class Layer(Tasked):
    def __init__(self, config: EncoderConfig, stored: Weights) -> None:
        """Make a layer with the parts that the checkpoint has.

        `stored` is this layer's tensors.
        """
        super().__init__(config)
        width = config.hidden_size
        self.act = activation(config.hidden_act)
        outputs = (
            dict.fromkeys(("query", "key", "value"), width) if config.kind == "bert" else {"qkv": 3 * width}
        )
        shapes = {name: (width, rows) for name, rows in outputs.items()} | {"out": (width, width)}
        if "experts.up.weight" in stored:
            self.experts = Experts(config, stored["experts.up.weight"].shape[1])
        elif config.kind == "gte":
            inner = len(stored["up_gate.weight"]) // 2
            shapes |= {"up_gate": (width, 2 * inner), "down": (inner, width)}
        else:
            inner = len(stored["up.weight"])  # Nomic rounds up what its config says
            shapes |= dict.fromkeys(
                ("up", "gate") if config.hidden_act == "silu" else ("up",), (width, inner)
            )
            shapes["down"] = (inner, width)
        for name, shape in shapes.items():
            self.add(name, nn.Linear(*shape, bias=f"{name}.bias" in stored))
        self.norm1, self.norm2 = (nn.LayerNorm(width, config.layer_norm_eps) for _ in range(2))

    def __call__(
        self,
        x: mx.array,
        real: mx.array,
        rope: ApplyRope | None,
        task: int | None,
        *,
        only_first: bool = False,
    ) -> mx.array:
        """Run the layer. With `only_first`, return the first token's state alone, which spares most of the work."""
        wanted = x[:, :1] if only_first else x
        x = self.norm1(wanted + self._attend(wanted, x, real, rope, task))
        return self.norm2(x + self._feed_forward(x, task))

    def _attend(
        self, wanted: mx.array, x: mx.array, real: mx.array, rope: ApplyRope | None, task: int | None
    ) -> mx.array:
        parts = (
            mx.split(self.run("qkv", x, task), 3, axis=-1)
            if rope
            else [self.query(wanted), self.key(x), self.value(x)]
        )
        heads = self.config.num_attention_heads
        queries, keys, values = (mx.unflatten(part, -1, (heads, -1)).swapaxes(1, 2) for part in parts)
        if rope:
            queries = rope(queries)[:, :, : wanted.shape[1]]
            keys = rope(keys)
        scale = keys.shape[-1] ** -0.5
        if cpu.has_shortcut(queries):
            mixed = cpu.attention(queries, keys, values, scale, real)
        else:
            mask = real[:, None, None]
            mixed = mx.fast.scaled_dot_product_attention(queries, keys, values, scale=scale, mask=mask)
        return self.run("out", mixed.swapaxes(1, 2).flatten(-2), task)

    def _feed_forward(self, x: mx.array, task: int | None) -> mx.array:
        if "experts" in self:
            return self.experts(x)
        if "up_gate" in self:
            up, gate = mx.split(self.up_gate(x), 2, axis=-1)
            return self.down(up * self.act(gate))
        up = self.run("up", x, task)
        return self.run("down", up * self.act(self.gate(x)) if "gate" in self else self.act(up), task)


class Encoder(Tasked, TextNetwork):
    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(config := EncoderConfig.of(folder))
        stored = self.sanitize(folder.weights())
        width = config.hidden_size
        self.layer_count = config.num_hidden_layers
        self.width = width
        self.recipe = config.recipe
        self.add("word_embeddings", nn.Embedding(config.vocab_size, width))
        if config.type_vocab_size:
            self.add("token_type_embeddings", nn.Embedding(config.type_vocab_size, width))
        if config.kind == "bert":
            self.position_embeddings = nn.Embedding(config.max_position_embeddings, width)
        self.emb_ln = nn.LayerNorm(width, config.layer_norm_eps)
        self.layers = [
            Layer(config, {name.removeprefix(f"layers.{index}."): tensor for name, tensor in stored.items()})
            for index in range(self.layer_count)
        ]

    def sanitize(self, weights: Weights) -> Weights:
        return sanitized(weights, self.config.num_experts, scores=isinstance(self, CrossEncoder))

    def quantization_of(self, path: str, module: nn.Module) -> bool | dict[str, Any]:
        return not path.endswith(
            ("router", "pooler", "classifier", "token_type_embeddings", "position_embeddings")
        )

    def states(self, tokens: mx.array, real: mx.array, task: int | None) -> mx.array:
        x, rope = self._embedded(tokens, mx.array([0]), task)
        for layer in self.layers:
            x = layer(x, real, rope, task)
        return x

    def _embedded(
        self, tokens: mx.array, types: mx.array, task: int | None
    ) -> tuple[mx.array, ApplyRope | None]:
        config = self.config
        length = tokens.shape[1]
        x = self.run("word_embeddings", tokens, task)
        rope = None
        if config.type_vocab_size:
            x += self.run("token_type_embeddings", types, task)
        if config.kind == "bert":
            x += self.position_embeddings(mx.arange(length) + config.first_position)
        else:
            head = config.hidden_size // config.num_attention_heads
            base = config.base_for(length)
            rope = partial(
                mx.fast.rope, dims=head, traditional=False, base=base, scale=1 / config.rope_divisor, offset=0
            )
        return self.emb_ln(x), rope


class CrossEncoder(Encoder):
    """BERT, XLM-RoBERTa or GTE with a head that gives one score for a pair of texts."""

    def __init__(self, folder: ModelFolder) -> None:
        super().__init__(folder)
        self.pooler = nn.Linear(self.width, self.width)
        self.classifier = nn.Linear(self.width, 1)

    def logits(self, tokens: mx.array, real: mx.array, types: mx.array) -> mx.array:
        """Return each pair's log-odds. `types` says which of its two texts a token is from."""
        x, rope = self._embedded(tokens, mx.minimum(types, self.config.type_vocab_size - 1), None)
        for layer in self.layers:
            x = layer(x, real, rope, None, only_first=layer is self.layers[-1])
        # In 16 bits, many passages would have the very same score.
        return self.classifier(mx.tanh(self.pooler(x[:, 0].astype(mx.float32))))[:, 0]
