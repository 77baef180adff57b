"""A trained method, with all that is needed to use it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from fsl_jax.batches import batch_factor
from fsl_jax.calibration import Calibration
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.errors import InputError
from fsl_jax.features import LAYERS, MAPS, Features
from fsl_jax.methods import Method, embed, initialise, score
from fsl_jax.methods.base import Variables
from fsl_jax.methods.description import describe
from fsl_jax.methods.functional import likeness, network_output
from fsl_jax.models.encoder import Encoder, Program, of_network
from fsl_jax.models.thresholds import Thresholds
from fsl_jax.networks.summaries import Layered

PIXELS_A_BATCH = 64 * 28 * 28  # keeps a batch's temporaries near the size of a CPU's cache


@dataclass(frozen=True, eq=False)
class Model(Encoder):
    """A trained encoder: a `Method` with its weights. `train` and `load_model` give one.

    Attributes:
        method: The network, and the way that it scores.
        thresholds: What impostors scored on validation classes, if that was recorded. The other
            fields are any `Encoder`'s.
    """

    method: Method
    variables: Variables = field(repr=False)
    preprocessing: Preprocessing
    calibration: Calibration = field(default_factory=Calibration)
    seen_classes: tuple[str, ...] = field(default=(), repr=False)
    origin: Mapping[str, Any] = field(default_factory=dict, repr=False)
    default_head: str = "model"
    thresholds: Thresholds | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", jax.device_put(self.variables))

    @property
    def network(self) -> nn.Module:  # type: ignore[override]
        return self.method.encoder

    @property
    def program(self) -> Program:
        return Program(self.method, _features, score, likeness)

    @property
    def description(self) -> dict[str, Any]:
        return describe(self.method)

    def batch_for(self, count: int) -> int:
        pixels = self.method.views * math.prod(self.preprocessing.shape[:2])
        return max(2, PIXELS_A_BATCH // pixels) * batch_factor()


def fresh_shapes(method: Method, preprocessing: Preprocessing) -> Variables:
    return jax.eval_shape(lambda: initialise(method, jax.random.key(0), preprocessing.shape))


def shaped_like(fresh: Variables, variables: Any, source: str) -> Variables:
    """`variables` under the network's own keys, which a file holds as text, if all shapes fit."""
    paths = {joined(path): path for path in flatten_dict(fresh)}
    arrays = {joined(path): leaf for path, leaf in flatten_dict(variables).items()}
    wanted = {joined(path): leaf.shape for path, leaf in flatten_dict(fresh).items()}
    found = {name: leaf.shape for name, leaf in arrays.items()}
    for name in sorted(wanted | found):
        if wanted.get(name) != found.get(name):
            raise InputError(
                f"{source} does not fit this network: {name} has shape {found.get(name)} there, "
                f"and {wanted.get(name)} here"
            )
    tree = unflatten_dict({paths[name]: leaf for name, leaf in arrays.items()})
    return {"params": {}, "batch_stats": {}, **tree}


def joined(path: tuple[Any, ...]) -> str:
    return "/".join(map(str, path))


def _features(
    method: Method, variables: Variables, images: Array, names: Collection[str]
) -> Features:
    """Where the network runs twice here, the compiler runs it once."""
    inner = Features()
    if isinstance(method.encoder, Layered) and (LAYERS in names or MAPS in names):
        inner = of_network(method.encoder, variables, images)
    elif MAPS in names and (output := network_output(method, variables, images)).ndim == 4:
        inner = Features(maps=(output,))
    return Features(embed(method, variables, images), inner.layers, inner.maps)
