"""From a transformer as the `transformers` library saves it, to our network and its weights."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax.traverse_util import unflatten_dict

from fsl_jax.networks.imagenet import DEVIATION, MEAN
from fsl_jax.networks.transformer import GELU, SWIGLU, TANH_GELU, Transformer
from fsl_jax.networks.vit import VisionTransformer

# A config leaves out the values that are its family's defaults.
_VIT = {
    "hidden_size": 768,
    "num_attention_heads": 12,
    "num_hidden_layers": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-12,
    "image_size": 224,
    "patch_size": 16,
}
_DINOV2 = _VIT | {"layer_norm_eps": 1e-6, "patch_size": 14, "mlp_ratio": 4}
_SIGLIP = _VIT | {"layer_norm_eps": 1e-6, "hidden_act": "gelu_pytorch_tanh"}
_OF_DINOV2 = {"layer_scale": True, "mean": MEAN, "deviation": DEVIATION}
# By `model_type`: those defaults, and the fields of `VisionTransformer` that no config states.
FAMILIES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "vit": (_VIT, {}),
    "dinov2": (_DINOV2, _OF_DINOV2),
    "dinov2_with_registers": (
        _DINOV2 | {"patch_size": 16, "num_register_tokens": 4},
        _OF_DINOV2 | {"resizing": "cubic"},
    ),
    "siglip": (_SIGLIP, {"class_token": False}),
    "siglip2": (_SIGLIP | {"num_patches": 256}, {"class_token": False, "resizing": "linear"}),
}
ACTIVATIONS = {"gelu": GELU, "gelu_pytorch_tanh": TANH_GELU, "gelu_new": TANH_GELU}
# From each family's names to those of `Transformer`, as patterns that apply in this order.
RENAMED = {
    r"^encoder\.layers\.": "encoder.layer.",
    r"layer_norm1|layernorm_before": "norm1",
    r"layer_norm2|layernorm_after": "norm2",
    r"self_attn\.q_proj": "attention.attention.query",
    r"self_attn\.k_proj": "attention.attention.key",
    r"self_attn\.v_proj": "attention.attention.value",
    r"(self_attn|attention)\.out_proj": "attention.output.dense",
    r"intermediate\.dense|mlp\.weights_in": "mlp.fc1",
    r"(?<=\d\.)output\.dense|mlp\.weights_out": "mlp.fc2",
    r"patch_embedding\.": "patch_embeddings.projection.",
    r"post_layernorm|final_layer_norm": "layernorm",
    r"^embeddings\.(\w+_embedding)\.weight": r"\1s",
    r"^embeddings\.(?=\w+$)": "",
}
UNUSED = ("mask_token", "pooler.", "classifier.")
PROJECTION = "embeddings.patch_embeddings.projection"


def family_of(config: Mapping[str, Any]) -> str:
    return str(config.get("model_type")).removesuffix("_vision_model")


def network_of(config: Mapping[str, Any]) -> VisionTransformer:
    """The image side of a model of one of the `FAMILIES`. A ValueError says what we lack."""
    defaults, fields = FAMILIES[family_of(config)]
    told = defaults | dict(config.get("vision_config") or config)
    if told.get("num_channels", 3) != 3:
        raise ValueError(f"it takes images of {told['num_channels']} channels, not 3")
    if not (activation := ACTIVATIONS.get(told["hidden_act"])):
        raise ValueError(f"its activation is {told['hidden_act']}")
    channels, mlp_channels = told["hidden_size"], told["intermediate_size"]
    if "mlp_ratio" in defaults:
        mlp_channels = int(channels * told["mlp_ratio"])
    if told.get("use_swiglu_ffn"):  # two thirds as wide, rounded up to a multiple of 8
        activation, mlp_channels = SWIGLU, (int(mlp_channels * 2 / 3) + 7) // 8 * 8
    if channels % told["num_attention_heads"]:
        raise ValueError("its hidden_size is no multiple of its num_attention_heads")
    grid = told["image_size"] // told["patch_size"]
    return VisionTransformer(
        channels=channels,
        heads=told["num_attention_heads"],
        depth=told["num_hidden_layers"],
        mlp_channels=mlp_channels,
        activation=activation,
        epsilon=told["layer_norm_eps"],
        patch=told["patch_size"],
        grid=math.isqrt(told["num_patches"]) if "num_patches" in defaults else grid,
        registers=told["num_register_tokens"] if "num_register_tokens" in defaults else 0,
        **fields,
    )


def weights_of(network: Transformer, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Flax variables, from one side's tensors without a prefix such as `vision_model.`."""
    named = {_renamed(name): array for name, array in tensors.items()}
    params: dict[tuple[str, ...], np.ndarray] = {}
    for name, array in _in_our_shapes(network, named).items():
        layer, _, kind = name.rpartition(".")
        if kind == "weight" and array.ndim > 1:
            params[layer, "kernel"] = array.transpose(*range(2, array.ndim), 1, 0)
            if layer.endswith(("query", "key", "value")):  # a config can turn their biases off
                params.setdefault((layer, "bias"), np.zeros(len(array), np.float32))
        elif kind in ("weight", "bias"):
            params[layer, kind.replace("weight", "scale")] = array
        else:
            params[(name,)] = array
    return {"params": unflatten_dict(params)}


def _renamed(name: str) -> str:
    for theirs, ours in RENAMED.items():
        name = re.sub(theirs, ours, name)
    return name


def _in_our_shapes(network: Any, named: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    kept = {}
    for name, array in named.items():
        if name.startswith("head.attention.in_proj_"):  # three layers in one
            for part, third in zip(("query", "key", "value"), np.split(array, 3), strict=True):
                kept[f"head.attention.attention.{part}.{name.rpartition('_')[2]}"] = third
        elif name == "position_embeddings":
            kept[name] = array.reshape(1, -1, array.shape[-1])
        elif name == f"{PROJECTION}.weight" and array.ndim == 2:  # a dense layer on flat patches
            kept[name] = array.reshape(-1, network.patch, network.patch, 3).transpose(0, 3, 1, 2)
        elif not name.startswith(UNUSED):
            kept[name] = array
    return kept
