"""DINOv2-small (Oquab et al., 2023), a ViT-S/14, with the layer names of its published weights."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jax import Array

from fsl_jax.networks.block import require_size
from fsl_jax.networks.imagenet import standardise

WIDTH, HEADS, LAYERS, PATCH, GRID = 384, 6, 12, 14, 37


class DinoV2Small(nn.Module):
    """The class token after the last layer norm."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        require_size(images, PATCH, "dinov2-small")
        name, dtype = "embeddings.patch_embeddings.projection", images.dtype
        project = nn.Conv(WIDTH, (PATCH, PATCH), PATCH, padding="VALID", dtype=dtype, name=name)
        patches = project(standardise(images))
        token = self.param("cls_token", nn.initializers.zeros, (1, 1, WIDTH))
        shape = (1, 1 + GRID**2, WIDTH)
        positions = self.param("position_embeddings", nn.initializers.normal(0.02), shape)
        rows, columns = map(_bicubic, patches.shape[1:3])
        grid = positions[0, 1:].reshape(GRID, GRID, WIDTH)
        patches += jnp.einsum("yh,xw,hwc->yxc", rows, columns, grid).astype(dtype)[None]
        token = (token + positions[:, :1]).astype(dtype).repeat(len(images), axis=0)
        x = jnp.concatenate([token, patches.reshape(len(images), -1, WIDTH)], axis=1)
        for layer in range(LAYERS):
            x = self._layer(x, f"encoder.layer.{layer}.")
        return nn.LayerNorm(dtype=dtype, name="layernorm")(x[:, 0])

    def _layer(self, x: Array, prefix: str) -> Array:
        def dense(name: str, x: Array, width: int = WIDTH) -> Array:
            return nn.Dense(width, dtype=x.dtype, name=prefix + name)(x)

        def scaled(name: str, x: Array) -> Array:
            scale = self.param(prefix + name, nn.initializers.ones, (WIDTH,))
            return x * scale.astype(x.dtype)[None, None]

        y = nn.LayerNorm(dtype=x.dtype, name=prefix + "norm1")(x)
        query, key, value = (
            dense(f"attention.attention.{part}", y).reshape(*x.shape[:2], HEADS, -1)
            for part in ("query", "key", "value")
        )
        y = nn.dot_product_attention(query, key, value).reshape(x.shape)
        x += scaled("layer_scale1.lambda1", dense("attention.output.dense", y))
        y = dense("mlp.fc1", nn.LayerNorm(dtype=x.dtype, name=prefix + "norm2")(x), 4 * WIDTH)
        return x + scaled("layer_scale2.lambda1", dense("mlp.fc2", nn.gelu(y, approximate=False)))


def _bicubic(size: int) -> np.ndarray:
    """PyTorch's bicubic resize from GRID, as a matrix. JAX's has another kernel and other edges."""
    centres = (np.arange(size) + 0.5) * GRID / size - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    t, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(t <= 1, ((a + 2) * t - a - 3) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    return np.einsum("st,stg->sg", weights, np.eye(GRID)[taps.clip(0, GRID - 1)]).astype(np.float32)


def from_torch(weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    params: dict[tuple[str, ...], np.ndarray] = {}
    for name, array in weights.items():
        layer, _, kind = name.rpartition(".")
        if kind == "weight" and array.ndim > 1:
            params[layer, "kernel"] = array.transpose(*range(2, array.ndim), 1, 0)
        elif kind in ("weight", "bias"):
            params[layer, kind.replace("weight", "scale")] = array
        elif kind != "mask_token":
            params[(name.removeprefix("embeddings."),)] = array
    return {"params": unflatten_dict(params)}
