"""A backbone's weights for the peers, with all that can be worked out beforehand folded in."""

import re
from pathlib import Path

import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict

from fsl_jax import Encoder
from fsl_jax.kernels.plain import EPSILON
from fsl_jax.networks import ResNet18
from fsl_jax.networks.imagenet import DEVIATION, MEAN

Weights = dict[str, np.ndarray]


def write(model: Encoder, path: Path) -> None:
    encoder, weights = model.network, dict[str, np.ndarray]()
    for tree in filter(None, model.variables.values()):
        weights |= {n: np.array(v) for n, v in flatten_dict(tree["encoder"], sep="/").items()}
    if isinstance(encoder, ResNet18):
        _fold_norms(weights)
    else:
        _fold_layer_scales(weights)
        side, first = model.preprocessing.size // encoder.patch, int(encoder.class_token)
        table = weights["position_embeddings"][0]
        grid = encoder.resized_positions(table[first:], side, side).reshape(side**2, -1)
        weights["position_embeddings"] = np.concatenate([table[:first], grid])
    mean, deviation = getattr(encoder, "mean", MEAN), getattr(encoder, "deviation", DEVIATION)
    weights |= {"gain": 1 / (255 * np.array(deviation)), "shift": -np.divide(mean, deviation)}
    for name, array in weights.items():
        if name.endswith("/kernel"):
            array = array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T
        weights[name] = np.ascontiguousarray(array, np.float32)
    safetensors.numpy.save_file(weights, path)


def _fold_norms(weights: Weights) -> None:
    for layer in [name.removesuffix("/kernel") for name in weights if name.endswith("/kernel")]:
        norm = layer.replace("conv", "bn").replace("downsample.0", "downsample.1")
        scale, bias, mean, var = (
            weights.pop(f"{norm}/{n}") for n in ("scale", "bias", "mean", "var")
        )
        gain = scale / np.sqrt(var + EPSILON)
        weights[layer + "/kernel"] *= gain
        weights[layer + "/bias"] = bias - mean * gain


def _fold_layer_scales(weights: Weights) -> None:
    for found in filter(None, [re.fullmatch(r"(.*)layer_scale(\d)\.lambda1", n) for n in weights]):
        layer = found[1] + ("attention.output.dense" if found[2] == "1" else "mlp.fc2")
        scale = weights.pop(found[0])
        weights[layer + "/kernel"] *= scale
        weights[layer + "/bias"] *= scale
