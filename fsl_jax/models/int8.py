"""A transformer's layers in int8, by ONNX Runtime: XLA's own int8 is no faster on a CPU.

The graph is written here, since a converted one lacks the fused operators and is far slower.
"""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from fsl_jax.distances import unit_length
from fsl_jax.episodes import to_float
from fsl_jax.features import Features, concatenated
from fsl_jax.models.encoder import Encoder, network_weights
from fsl_jax.models.onnx_graphs import FLOAT, Builder, Graph, session_of, session_on_one_core
from fsl_jax.networks.transformer import SWIGLU, TANH_GELU
from fsl_jax.system.processor import cores


class Int8Network:
    """JAX still makes the first tokens, and sums the last ones up."""

    def __init__(self, model: Encoder) -> None:
        self._network, weights = model.network, jax.device_get(network_weights(model.variables))
        graph = _layers(self._network, weights["params"], model.origin.get("scales_by_token", True))
        self._session = session_on_one_core(graph.SerializeToString())
        rest = {name: part for name, part in weights["params"].items() if ".layer." not in name}
        self._weights = [jax.device_put({"params": rest}, device) for device in model.devices]

    def features(self, images: np.ndarray, names: Collection[str]) -> Features:
        """One image at a time, since int8 scales by the largest value in a whole array."""

        def of_image(number: int) -> Features:
            image, weights = images[number, None], self._weights[number % len(self._weights)]
            tokens = np.asarray(_first_tokens(self._network, weights, image))
            tapped = self._session.run(None, {"tokens": tokens})
            found = _from_taps(self._network, image.shape[1], frozenset(names), weights, tapped)
            vector, layers, maps = jax.device_get(found)
            return Features(vector, layers, maps, image).only(names)

        with ThreadPoolExecutor(cores()) as threads:
            return concatenated(list(threads.map(of_image, range(len(images)))))


@partial(jax.jit, static_argnums=0)
def _first_tokens(network: Any, weights: Any, images: Array) -> Array:
    return network.apply(weights, to_float(images), method="first_tokens")


@partial(jax.jit, static_argnums=(0, 1, 2))
def _from_taps(network: Any, height: int, names: frozenset[str], weights: Any, tapped: Any) -> Any:
    found = network.apply(weights, tapped, height, method="from_taps")
    maps = tuple(each.astype(np.float16) for each in found.only(names).maps)
    return unit_length(found.vector), found.layers, maps


def _layers(network: Any, params: Mapping[str, Any], by_token: bool) -> Graph:
    from onnx import helper

    built, tokens, tapped = Builder(signed=signed_sums_are_right()), "tokens", []
    for number in range(network.depth):
        prefix = f"encoder.layer.{number}."
        own = {k.removeprefix(prefix): v for k, v in params.items() if k.startswith(prefix)}
        tokens = _layer(built, network, own, tokens, by_token)
        tapped += [tokens] * (number in network.tapped_layers())
    shape: list[Any] = [1, "places", network.channels]
    first, *others = (helper.make_tensor_value_info(n, FLOAT, shape) for n in ["tokens", *tapped])
    return built.graph([first], others)


def signed_sums_are_right() -> bool:
    """Signed weights overflow on an x86 processor without VNNI. Unsigned ones never do."""
    from onnx import helper

    built, ones = Builder(signed=True), np.ones((64, 64), np.float32)
    names = "rows", built.product_in_int8("rows", ones, by_row=False)
    rows, sums = (helper.make_tensor_value_info(name, FLOAT, ones.shape) for name in names)
    session = session_of(built.graph([rows], [sums]).SerializeToString())
    return np.allclose(session.run(None, {"rows": ones})[0], len(ones), 1e-3)


def _layer(
    built: Builder, network: Any, params: Mapping[str, Any], tokens: str, by_token: bool
) -> str:
    """As `Transformer._layer`."""

    def norm(name: str, rows: str) -> str:
        weights = params[name]["scale"], params[name]["bias"]
        return built.add("LayerNormalization", rows, *weights, epsilon=network.epsilon)

    def dense(name: str, rows: str, scale: str = "", by_row: bool = False) -> str:
        kernel, bias = (params[name][part] * params.get(scale, 1) for part in ("kernel", "bias"))
        return built.add("Add", built.product_in_int8(rows, kernel, by_row), bias)

    normed = norm("norm1", tokens)
    parts = [dense(f"attention.attention.{part}", normed) for part in ("query", "key", "value")]
    attended = built.add(
        "MultiHeadAttention", *parts, domain="com.microsoft", num_heads=network.heads
    )
    tokens = built.add(
        "Add", tokens, dense("attention.output.dense", attended, "layer_scale1.lambda1")
    )
    hidden = dense("mlp.fc1", norm("norm2", tokens))
    if network.activation == SWIGLU:
        gate, values = built.add("Split", hidden, outputs=2, axis=-1, num_outputs=2)
        hidden = built.add("Mul", built.add("Mul", gate, built.add("Sigmoid", gate)), values)
    else:
        form = "tanh" if network.activation == TANH_GELU else "none"
        hidden = built.add("Gelu", hidden, approximate=form)
    # Here a few tokens are hundreds of times as large as the others.
    return built.add("Add", tokens, dense("mlp.fc2", hidden, "layer_scale2.lambda1", by_token))
