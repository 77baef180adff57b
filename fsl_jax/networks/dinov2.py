"""DINOv2 (Oquab et al., 2023)."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from jax import Array

from fsl_jax.networks.imagenet import standardise
from fsl_jax.networks.vit import VisionTransformer, params_from_torch


class DinoV2Small(VisionTransformer):
    """DINOv2's ViT-S/14: the class token after the last layer norm, 384 numbers.

    `load_model("dinov2-small")` has it with its pretrained weights.
    """

    WIDTH, HEADS, PATCH, GRID = 384, 6, 14, 37
    BEST_BATCH = 2
    CLASS_TOKEN = LAYER_SCALE = True

    def _standardise(self, images: Array) -> Array:
        return standardise(images)


class DinoV2Base(DinoV2Small):
    """DINOv2's ViT-B/14: the class token after the last layer norm, 768 numbers.

    `load_model("dinov2-base")` has it with its pretrained weights.
    """

    WIDTH, HEADS, BEST_BATCH = 768, 12, 4


def from_torch(weights: Mapping[str, np.ndarray]) -> dict[str, Any]:
    used = {name: array for name, array in weights.items() if "mask_token" not in name}
    return params_from_torch(used, lambda name: re.sub(r"^embeddings\.(?=\w+$)", "", name))
