"""The Vision Transformer (Dosovitskiy et al., 2021), of which DINOv2 and SigLIP are settings."""

import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from fsl_jax.features import Features
from fsl_jax.networks.block import require_size
from fsl_jax.networks.imagenet import DEVIATION, MEAN, standardise
from fsl_jax.networks.summaries import Layered, with_summaries
from fsl_jax.networks.transformer import TANH_GELU, Transformer

TAPS = (0.5, 0.75, 1.0)  # the layers that are summarised, as shares of the depth
UPPER_LAYERS = 4
BICUBIC, HALVES = "bicubic", (0.5, 0.5, 0.5)


class VisionTransformer(Transformer, Layered):
    """A transformer on an image's patches.

    Attributes:
        patch: The side of a patch, in pixels.
        grid: The patches along a side that the table of positions was learned for.
        resizing: How that table fits another grid: PyTorch's `bicubic`, or the antialiased
            `cubic` or `linear`.
        class_token: With one, it is the vector. Without, one learned query pools the patches.
        registers: Further tokens that belong to no patch (Darcet et al., 2024).
        mean: What is taken from each colour of an image in [0, 1].
        deviation: What each colour is then divided by.
    """

    ADAPTED = ("query", "value", "output.dense", "fc1")

    patch: int = 16
    grid: int = 14
    resizing: str = BICUBIC
    class_token: bool = True
    registers: int = 0
    mean: tuple[float, ...] = HALVES
    deviation: tuple[float, ...] = HALVES

    @nn.compact
    def features(self, images: Array) -> Features:
        """The usual vector; and at three depths, the patches and two summaries of them."""
        return self._from_layer(0, self.first_tokens(images), images.shape[1])

    @nn.compact
    def below(self, images: Array) -> Array:
        """The tokens before the last four layers."""
        tokens = self.first_tokens(images)
        for number in range(self.depth - UPPER_LAYERS):
            tokens = self._layer(tokens, number)
        return tokens

    @nn.compact
    def above(self, activations: Array, height: int) -> Features:
        """From those tokens on."""
        return self._from_layer(max(0, self.depth - UPPER_LAYERS), activations, height)

    @nn.nowrap
    def thinned(self, key: Array, activations: Array) -> Array:
        """Half of each image's patches, which halves the work and makes each step another view."""
        token, patches = jnp.split(activations, [self._first_patch], axis=1)
        kept = jax.random.uniform(key, patches.shape[:2]).argsort()[:, : -(-patches.shape[1] // 2)]
        return jnp.concatenate([token, jnp.take_along_axis(patches, kept[:, :, None], 1)], axis=1)

    @nn.compact
    def first_tokens(self, images: Array) -> Array:
        """The first layer's input. A runtime that runs the layers itself starts here."""
        require_size(images, self.patch, "a vision transformer")
        window, dtype = (self.patch, self.patch), images.dtype
        name = "embeddings.patch_embeddings.projection"
        project = nn.Conv(self.channels, window, window, padding="VALID", dtype=dtype, name=name)
        patches = project(standardise(images, self.mean, self.deviation))

        shape = (1, self.class_token + self.grid**2, self.channels)
        positions = self.param("position_embeddings", nn.initializers.normal(0.02), shape)
        table = positions[0, int(self.class_token) :]
        patches += self.resized_positions(table, *patches.shape[1:3]).astype(dtype)[None]
        tokens = patches.reshape(len(images), -1, self.channels)
        if not self.class_token:
            return tokens
        zeros = nn.initializers.zeros
        leading = self.param("cls_token", zeros, (1, 1, self.channels)) + positions[:, :1]
        if self.registers:
            registers = self.param("register_tokens", zeros, (1, self.registers, self.channels))
            leading = jnp.concatenate([leading, registers], axis=1)
        return jnp.concatenate([leading.astype(dtype).repeat(len(images), axis=0), tokens], axis=1)

    @nn.compact
    def from_taps(self, tapped: Sequence[Array], height: int) -> Features:
        """The `features`, from the tokens after each of `tapped_layers`."""
        last = tapped[-1]
        last_norm = nn.LayerNorm(self.epsilon, dtype=last.dtype, name="layernorm")
        grid = (len(last), max(1, height // self.patch), -1, self.channels)
        maps = [last_norm(tokens[:, self._first_patch :]).reshape(grid) for tokens in tapped]
        if self.class_token:
            return with_summaries(last_norm(last[:, 0]), maps)
        return with_summaries(self._pooled(last_norm(last)), maps)

    @nn.nowrap
    def tapped_layers(self) -> set[int]:
        """The numbers of the layers that are summarised."""
        return {math.ceil(share * self.depth) - 1 for share in TAPS}

    @nn.nowrap
    def resized_positions(self, table: Any, height: int, width: int) -> Array:
        """(height, width, channels), from a table with a row for each place of the grid."""
        square = table.reshape(self.grid, self.grid, -1)
        if self.resizing != BICUBIC:
            return jax.image.resize(square, (height, width, self.channels), self.resizing)
        rows, columns = _bicubic(self.grid, height), _bicubic(self.grid, width)
        return jnp.einsum("yh,xw,hwc->yxc", rows, columns, square)

    @property
    def _first_patch(self) -> int:
        return self.class_token + self.registers

    def _from_layer(self, first: int, tokens: Array, height: int) -> Features:
        tapped = []
        for number in range(first, self.depth):
            tokens = self._layer(tokens, number)
            tapped += [tokens] * (number in self.tapped_layers())
        return self.from_taps(tapped, height)

    def _pooled(self, tokens: Array) -> Array:
        probe = self.param("head.probe", nn.initializers.normal(0.02), (1, 1, self.channels))
        probe = probe.astype(tokens.dtype).repeat(len(tokens), axis=0)
        pooled = self._attention("head.", probe, tokens)
        return (pooled + self._mlp("head.", self._norm("head.layernorm", pooled)))[:, 0]


class DinoV2Base(VisionTransformer):
    """DINOv2's ViT-B/14 (Oquab et al., 2023), which gives its class token, (images, 768).

    `load_model("dinov2-base")` has it with its pretrained weights.
    """

    layer_scale: bool = True
    patch: int = 14
    grid: int = 37
    mean: tuple[float, ...] = MEAN
    deviation: tuple[float, ...] = DEVIATION


class DinoV2Small(DinoV2Base):
    """DINOv2's ViT-S/14 (Oquab et al., 2023), which gives its class token, (images, 384).

    `load_model("dinov2-small")` has it with its pretrained weights.
    """

    BEST_BATCH = 2

    channels: int = 384
    heads: int = 6
    mlp_channels: int = 1536


class SiglipBase(VisionTransformer):
    """SigLIP's ViT-B/16 (Zhai et al., 2023), which gives its pooled patches, (images, 768).

    `load_model("siglip-base")` has it with its pretrained weights.
    """

    activation: str = TANH_GELU
    class_token: bool = False


def _bicubic(grid: int, size: int) -> np.ndarray:
    """PyTorch's bicubic resize, as a matrix. JAX's has another kernel and other edges."""
    centres = (np.arange(size) + 0.5) * grid / size - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    t, a = np.abs(taps - centres[:, None]), -0.75
    weights = np.where(t <= 1, ((a + 2) * t - a - 3) * t**2 + 1, a * (((t - 5) * t + 8) * t - 4))
    sources = np.eye(grid)[taps.clip(0, grid - 1)]
    return np.einsum("st,stg->sg", weights, sources).astype(np.float32)
