"""The upper layers of a backbone, frozen, with low-rank adapters (Hu et al., 2022).

An adapter is added to its kernel before the layer runs. So one rule serves dense layers and
convolutions, and the sum that training ends with is an ordinary backbone.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.features import Features
from fsl_jax.networks.summaries import Layered

FROZEN = "frozen"  # a collection that no optimiser sees


class Adapted(Layered):
    """It takes what the backbone's `below` gave for images of this `height`.

    `kind` makes the backbone. As a field, Flax would take the backbone itself for a part to train.
    """

    kind: Callable[..., Layered]
    rank: int
    height: int

    def __call__(self, activations: Array, train: bool = False) -> Array:
        if not train:
            return self.features(activations).vector
        thinned = self.kind(parent=None).thinned(self.make_rng("dropout"), activations)
        return self._above(thinned, 1).vector  # the patches that are left make one row

    def features(self, activations: Array) -> Features:
        return self._above(activations, self.height)

    @nn.compact
    def _above(self, activations: Array, height: int) -> Features:
        backbone = self.kind(parent=None)

        def placeholders() -> Any:
            shapes = jax.eval_shape(
                lambda: backbone.init(jax.random.key(0), activations, height, method="above")
            )
            return jax.tree.map(jnp.zeros_like, shapes)

        frozen = self.variable(FROZEN, "weights", placeholders).value
        adapters = {
            name: self.param(name, self._fresh_adapter, layer["kernel"].shape)
            for name, layer in frozen["params"].items()
            if name.endswith(backbone.ADAPTED)
        }
        weights = {**frozen, "params": with_adapters(frozen["params"], adapters)}
        return backbone.apply(weights, activations, height, method="above")  # type: ignore[return-value]

    def _fresh_adapter(self, key: Array, shape: tuple[int, ...]) -> dict[str, Array]:
        down = nn.initializers.lecun_normal()(key, (math.prod(shape[:-1]), self.rank))
        return {"down": down, "up": jnp.zeros((self.rank, shape[-1]))}


def with_adapters(params: Mapping[str, Any], adapters: Mapping[str, Any]) -> dict[str, Any]:
    def adapted(layer: Mapping[str, Any], down: Array, up: Array) -> dict[str, Any]:
        return {**layer, "kernel": layer["kernel"] + (down @ up).reshape(layer["kernel"].shape)}

    return {**params, **{name: adapted(params[name], **each) for name, each in adapters.items()}}
