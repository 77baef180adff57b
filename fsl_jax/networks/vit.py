"""The Vision Transformer (Dosovitskiy et al., 2021), which DINOv2 and SigLIP fill in."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jax import Array

from fsl_jax.features import Features
from fsl_jax.networks.block import require_size
from fsl_jax.networks.summaries import Layered, with_summaries
from fsl_jax.networks.transformer import Transformer

TAPS = (0.5, 0.75, 1.0)  # the layers that are summarised, as shares of the depth
UPPER_LAYERS = 4


class VisionTransformer(Transformer, Layered):
    """With a `CLASS_TOKEN`, that is the feature. Without, one learned query pools the patches."""

    PATCH: ClassVar[int]
    GRID: ClassVar[int]
    CLASS_TOKEN: ClassVar[bool]
    ADAPTED = ("query", "value", "output.dense", "fc1")

    @nn.compact
    def features(self, images: Array) -> Features:
        """The usual vector; and at three depths, the patches and two summaries of them."""
        return self._from_layer(0, self.first_tokens(images), images.shape[1])

    @nn.compact
    def below(self, images: Array) -> Array:
        """The tokens before the last four layers."""
        tokens = self.first_tokens(images)
        for number in range(self.DEPTH - UPPER_LAYERS):
            tokens = self._layer(tokens, number)
        return tokens

    @nn.compact
    def above(self, activations: Array, height: int) -> Features:
        """From those tokens on."""
        return self._from_layer(self.DEPTH - UPPER_LAYERS, activations, height)

    @nn.nowrap
    def thinned(self, key: Array, activations: Array) -> Array:
        """Half of each image's patches, which halves the work and makes each step another view."""
        token, patches = jnp.split(activations, [int(self.CLASS_TOKEN)], axis=1)
        kept = jax.random.uniform(key, patches.shape[:2]).argsort()[:, : -(-patches.shape[1] // 2)]
        return jnp.concatenate([token, jnp.take_along_axis(patches, kept[:, :, None], 1)], axis=1)

    @nn.compact
    def first_tokens(self, images: Array) -> Array:
        """The first layer's input. A runtime that runs the layers itself starts here."""
        require_size(images, self.PATCH, "a vision transformer")
        window, dtype = (self.PATCH, self.PATCH), images.dtype
        name = "embeddings.patch_embeddings.projection"
        project = nn.Conv(self.WIDTH, window, window, padding="VALID", dtype=dtype, name=name)
        patches = project(self._standardise(images))

        shape = (1, self.CLASS_TOKEN + self.GRID**2, self.WIDTH)
        positions = self.param("position_embeddings", nn.initializers.normal(0.02), shape)
        grid = resized_positions(positions[0, int(self.CLASS_TOKEN) :], *patches.shape[1:3])
        patches += grid.astype(dtype)[None]
        tokens = patches.reshape(len(images), -1, self.WIDTH)
        if not self.CLASS_TOKEN:
            return tokens
        token = self.param("cls_token", nn.initializers.zeros, (1, 1, self.WIDTH))
        token = (token + positions[:, :1]).astype(dtype)
        return jnp.concatenate([token.repeat(len(images), axis=0), tokens], axis=1)

    @nn.compact
    def from_taps(self, tapped: Sequence[Array], height: int) -> Features:
        """The `features`, from the tokens after each of `tapped_layers`."""
        last = tapped[-1]
        last_norm = nn.LayerNorm(dtype=last.dtype, name="layernorm")
        grid = (len(last), max(1, height // self.PATCH), -1, self.WIDTH)
        maps = [last_norm(tokens[:, int(self.CLASS_TOKEN) :]).reshape(grid) for tokens in tapped]
        if self.CLASS_TOKEN:
            return with_summaries(last_norm(last[:, 0]), maps)
        return with_summaries(self._pooled(last_norm(last)), maps)

    @classmethod
    def tapped_layers(cls) -> list[int]:
        return [number for number in range(cls.DEPTH) if (number + 1) / cls.DEPTH in TAPS]

    def _from_layer(self, first: int, tokens: Array, height: int) -> Features:
        tapped = []
        for number in range(first, self.DEPTH):
            tokens = self._layer(tokens, number)
            tapped += [tokens] * (number in self.tapped_layers())
        return self.from_taps(tapped, height)

    def _standardise(self, images: Array) -> Array:
        raise NotImplementedError

    def _pooled(self, tokens: Array) -> Array:
        probe = self.param("head.probe", nn.initializers.normal(0.02), (1, 1, self.WIDTH))
        probe = probe.astype(tokens.dtype).repeat(len(tokens), axis=0)
        pooled = self._attention("head.", probe, tokens)
        return (pooled + self._mlp("head.", self._norm("head.layernorm", pooled)))[:, 0]


def resized_positions(table: Any, height: int, width: int) -> Array:
    """(height, width, channels), from a table with a row for each place of a square grid."""
    side = math.isqrt(len(table))
    rows, columns = _bicubic(side, height), _bicubic(side, width)
    return jnp.einsum("yh,xw,hwc->yxc", rows, columns, table.reshape(side, side, -1))


def _bicubic(grid: int, size: int) -> np.ndarray:
    """PyTorch's bicubic resize, as a matrix. JAX's has another kernel and other edges."""
    centres = (np.arange(size) + 0.5) * grid / size - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    t, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(t <= 1, ((a + 2) * t - a - 3) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    sources = np.eye(grid)[taps.clip(0, grid - 1)]
    return np.einsum("st,stg->sg", weights, sources).astype(np.float32)


def params_from_torch(
    weights: Mapping[str, np.ndarray], rename: Callable[[str], str]
) -> dict[str, Any]:
    """A layer's weight becomes a `kernel` or a `scale`. Any other array stands alone."""
    params: dict[tuple[str, ...], np.ndarray] = {}
    for name, array in weights.items():
        layer, _, kind = rename(name).rpartition(".")
        if kind == "weight" and array.ndim > 1:
            params[layer, "kernel"] = array.transpose(*range(2, array.ndim), 1, 0)
        elif kind in ("weight", "bias"):
            params[layer, kind.replace("weight", "scale")] = array
        else:
            params[(rename(name),)] = array
    return {"params": unflatten_dict(params)}
