"""The pre-norm transformer behind every ViT, and behind SigLIP's text side.

Its layers keep the names of DINOv2's published weights, which model files store.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

GELU, TANH_GELU, SWIGLU = "gelu", "tanh-gelu", "swiglu"


class Transformer(nn.Module):
    """A base class, whose parts a network calls from a compact method. The defaults are ViT-B's.

    Attributes:
        channels: Of a token.
        mlp_channels: Between the two dense layers of a block.
        activation: Between those layers: `gelu`, its approximation `tanh-gelu`, or `swiglu`.
        layer_scale: Whether each branch is scaled by a learned vector before it is added.
        epsilon: Of the layer norms.
    """

    channels: int = 768
    heads: int = 12
    depth: int = 12
    mlp_channels: int = 3072
    activation: str = GELU
    layer_scale: bool = False
    epsilon: float = 1e-6

    def _layer(self, tokens: Array, number: int) -> Array:
        prefix = f"encoder.layer.{number}."
        normed = self._norm(prefix + "norm1", tokens)
        attended = self._attention(prefix, normed, normed)
        tokens += self._scaled(prefix + "layer_scale1.lambda1", attended)
        mixed = self._mlp(prefix, self._norm(prefix + "norm2", tokens))
        return tokens + self._scaled(prefix + "layer_scale2.lambda1", mixed)

    def _attention(self, prefix: str, asking: Array, tokens: Array) -> Array:
        def by_head(part: str, source: Array) -> Array:
            projected = self._dense(f"{prefix}attention.attention.{part}", source)
            return projected.reshape(*source.shape[:2], self.heads, -1).swapaxes(1, 2)

        query = by_head("query", asking) * (self.channels // self.heads) ** -0.5
        logits = query @ by_head("key", tokens).swapaxes(2, 3)
        weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
        # Dividing after the product touches a quarter as many numbers as a softmax would.
        attended = weights @ by_head("value", tokens) / weights.sum(axis=-1, keepdims=True)
        merged = attended.swapaxes(1, 2).reshape(asking.shape)
        return self._dense(prefix + "attention.output.dense", merged)

    def _mlp(self, prefix: str, tokens: Array) -> Array:
        halves = 2 if self.activation == SWIGLU else 1
        hidden = self._dense(prefix + "mlp.fc1", tokens, halves * self.mlp_channels)
        if self.activation == SWIGLU:
            gate, values = jnp.split(hidden, 2, axis=-1)
            hidden = nn.silu(gate) * values
        elif self.activation == TANH_GELU:
            hidden = nn.gelu(hidden, approximate=True)
        else:  # Flax's exact form goes through erfc, which is slower and which ONNX lacks
            hidden = hidden * (1 + jax.lax.erf(hidden * 0.5**0.5)) / 2
        return self._dense(prefix + "mlp.fc2", hidden)

    def _dense(self, name: str, tokens: Array, channels: int | None = None) -> Array:
        rows = tokens.reshape(-1, tokens.shape[-1])
        rows = nn.Dense(channels or self.channels, dtype=tokens.dtype, name=name)(rows)
        return rows.reshape(*tokens.shape[:-1], -1)

    def _norm(self, name: str, tokens: Array) -> Array:
        return nn.LayerNorm(self.epsilon, dtype=tokens.dtype, name=name)(tokens)

    def _scaled(self, name: str, tokens: Array) -> Array:
        if not self.layer_scale:
            return tokens
        scale = self.param(name, nn.initializers.ones, (self.channels,))
        return tokens * scale.astype(tokens.dtype)[None, None]
