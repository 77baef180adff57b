"""The pre-norm transformer behind every ViT, and behind SigLIP's text side.

Its layers keep the names of DINOv2's published weights, which model files store.
"""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

MLP_RATIO = 4


class Transformer(nn.Module):
    """A base class: an architecture sets these sizes, and calls the parts from a compact method."""

    WIDTH: ClassVar[int]
    HEADS: ClassVar[int]
    DEPTH: ClassVar[int] = 12
    LAYER_SCALE: ClassVar[bool] = False
    TANH_GELU: ClassVar[bool] = False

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
            return projected.reshape(*source.shape[:2], self.HEADS, -1).swapaxes(1, 2)

        query = by_head("query", asking) * (self.WIDTH // self.HEADS) ** -0.5
        logits = query @ by_head("key", tokens).swapaxes(2, 3)
        weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
        # Dividing after the product touches a quarter as many numbers as a softmax would.
        attended = weights @ by_head("value", tokens) / weights.sum(axis=-1, keepdims=True)
        merged = attended.swapaxes(1, 2).reshape(asking.shape)
        return self._dense(prefix + "attention.output.dense", merged)

    def _mlp(self, prefix: str, tokens: Array) -> Array:
        hidden = self._dense(prefix + "mlp.fc1", tokens, MLP_RATIO * self.WIDTH)
        if self.TANH_GELU:
            hidden = nn.gelu(hidden, approximate=True)
        else:  # Flax's exact form goes through erfc, which is slower and which ONNX lacks
            hidden = hidden * (1 + jax.lax.erf(hidden * 0.5**0.5)) / 2
        return self._dense(prefix + "mlp.fc2", hidden)

    def _dense(self, name: str, tokens: Array, width: int | None = None) -> Array:
        rows = tokens.reshape(-1, tokens.shape[-1])
        rows = nn.Dense(width or self.WIDTH, dtype=tokens.dtype, name=name)(rows)
        return rows.reshape(*tokens.shape[:-1], -1)

    def _norm(self, name: str, tokens: Array) -> Array:
        return nn.LayerNorm(dtype=tokens.dtype, name=name)(tokens)

    def _scaled(self, name: str, tokens: Array) -> Array:
        if not self.LAYER_SCALE:
            return tokens
        scale = self.param(name, nn.initializers.ones, (self.WIDTH,))
        return tokens * scale.astype(tokens.dtype)[None, None]
