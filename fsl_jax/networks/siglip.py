"""SigLIP (Zhai et al., 2023): a ViT and a text encoder whose features share one space."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from fsl_jax.networks.transformer import Transformer
from fsl_jax.networks.vit import VisionTransformer, params_from_torch

# From the published names to those of `Transformer`.
RENAMED = {
    "encoder.layers.": "encoder.layer.",
    "layer_norm1": "norm1",
    "layer_norm2": "norm2",
    "self_attn.q_proj": "attention.attention.query",
    "self_attn.k_proj": "attention.attention.key",
    "self_attn.v_proj": "attention.attention.value",
    "self_attn.out_proj": "attention.output.dense",
    "attention.out_proj": "attention.output.dense",
    "patch_embedding": "patch_embeddings.projection",
    "post_layernorm": "layernorm",
    "final_layer_norm": "layernorm",
    "embeddings.position_embedding.weight": "position_embeddings",
    "embeddings.token_embedding.weight": "token_embeddings",
}


class SiglipBase(VisionTransformer):
    """SigLIP's ViT-B/16: the patches pooled by attention, 768 numbers.

    `load_model("siglip-base")` has it with its pretrained weights.
    """

    WIDTH, HEADS, PATCH, GRID = 768, 12, 16, 14
    CLASS_TOKEN, TANH_GELU = False, True

    def _standardise(self, images: Array) -> Array:
        return jnp.broadcast_to(2 * images - 1, (*images.shape[:3], 3))


class SiglipText(Transformer):
    """From token numbers, padded to `LENGTH`, to vectors in the space of `SiglipBase`."""

    WIDTH, HEADS, TANH_GELU = 768, 12, True
    VOCABULARY, LENGTH = 32_000, 64

    @nn.compact
    def __call__(self, numbers: Array) -> Array:
        initial = nn.initializers.normal(0.02)
        table = self.param("token_embeddings", initial, (self.VOCABULARY, self.WIDTH))
        positions = self.param("position_embeddings", initial, (1, self.LENGTH, self.WIDTH))
        tokens = table[numbers] + positions
        for number in range(self.DEPTH):
            tokens = self._layer(tokens, number)
        return self._dense("head", self._norm("layernorm", tokens[:, -1]))


def from_torch(weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Either side's weights, named without the prefix `vision_model.` or `text_model.`."""
    weights = dict(weights)
    positions = "embeddings.position_embedding.weight"
    if positions in weights:  # if not, the caller's check of the shapes says so
        weights[positions] = weights[positions][None]
    for kind in ("weight", "bias"):
        if (stacked := weights.pop(f"head.attention.in_proj_{kind}", None)) is not None:
            for part, array in zip(("query", "key", "value"), np.split(stacked, 3), strict=True):
                weights[f"head.attention.attention.{part}.{kind}"] = array
    return params_from_torch(weights, _rename)


def _rename(name: str) -> str:
    for theirs, ours in RENAMED.items():
        name = name.replace(theirs, ours)
    return name
