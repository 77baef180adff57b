"""Training on what a backbone's frozen layers give, which is computed once.

They are all of it for a method that reads its maps, and its lower part under adapters.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from fsl_jax.augment import Augmentation, augment
from fsl_jax.batches import in_batches
from fsl_jax.data.image_set import ImageSet, in_parts, take
from fsl_jax.episodes import Augment, to_float
from fsl_jax.methods import Method
from fsl_jax.methods.base import Variables
from fsl_jax.models.encoder import Encoder, network_weights
from fsl_jax.networks.adapted import FROZEN, Adapted, with_adapters
from fsl_jax.networks.summaries import Layered, deepest_maps
from fsl_jax.training.recipe import Recipe

MOST_VIEWS, MOST_IMAGES = 4, 4000  # of each image, while all of them come to no more than this


class Given(nn.Module):
    """In the backbone's place: what it is given are the maps already."""

    def __call__(self, maps: Array, train: bool = False) -> Array:
        return maps


def uses_frozen_maps(method: Method) -> bool:
    return method.freeze_backbone and method.reads_maps and isinstance(method.encoder, Layered)


@dataclass(frozen=True)
class FrozenLayers:
    """Each image has `views`: itself, and then fixed distortions of it. A step draws one."""

    backbone: Encoder
    rank: int
    views: int
    distort: Augment

    @classmethod
    def of(cls, backbone: Encoder, recipe: Recipe, images: int, own: Augment | None) -> Any:
        distorts = own or recipe.augmentation != Augmentation()
        views = int(np.clip(MOST_IMAGES // images, 1, MOST_VIEWS)) if distorts else 1
        distort = own or partial(augment, augmentation=recipe.augmentation)
        return cls(backbone, recipe.adapter_rank, views, distort)

    @property
    def rest(self) -> nn.Module:
        """What the step runs in the backbone's place."""
        kind: Any = self.backbone.network.clone
        return Adapted(kind, self.rank, self.backbone.preprocessing.size) if self.rank else Given()

    @property
    def shape(self) -> tuple[int, ...]:
        """Of what one view gives."""
        image = jax.ShapeDtypeStruct((1, *self.backbone.preprocessing.shape), np.float32)
        return _activations.eval_shape(*self._network, self._weights, image).shape[1:]

    @staticmethod
    def one_view(key: Array, views: Array) -> Array:
        """In the place of an augmentation."""
        return jax.random.choice(key, views)

    def activations(self, images: ImageSet, seed: int) -> np.ndarray:
        found = np.empty((len(images.images), self.views, *self.shape), np.float16)
        workers = [
            partial(_activations, *self._network, jax.device_put(self._weights, device))
            for device in self.backbone.devices
        ]
        distorted = jax.jit(jax.vmap(self.distort))
        keys = jax.random.split(jax.random.key(seed), found.shape[:2])
        for rows in in_parts(images, np.arange(len(found))):
            pixels = to_float(take(images, rows))  # type: ignore[arg-type]
            for view in range(self.views):
                seen = np.asarray(distorted(keys[rows, view], pixels) if view else pixels)
                found[rows, view] = in_batches(workers, seen, self.backbone.batch_for(len(seen)))
        return found

    def filled(self, fresh: Variables) -> Variables:
        """With the backbone's weights for the placeholders above the frozen layers."""
        if not self.rank:
            return fresh
        known = flatten_dict(jax.device_get(self._weights))
        needed = {path: known[path] for path in flatten_dict(fresh[FROZEN]["encoder"]["weights"])}
        return fresh | {FROZEN: {"encoder": {"weights": unflatten_dict(needed)}}}

    def whole(self, trained: Variables) -> Variables:
        """A model's variables, from those that the step trains."""
        weights, adapters = self._weights, trained["params"].get("encoder", {})
        weights["params"] = with_adapters(weights["params"], adapters)
        own = {kind: tree for kind, tree in trained.items() if kind != FROZEN}
        return own | {kind: {**own[kind], "encoder": tree} for kind, tree in weights.items()}

    @property
    def _network(self) -> tuple[Any, bool]:
        return self.backbone.network, bool(self.rank)

    @property
    def _weights(self) -> Variables:
        return network_weights(self.backbone.variables)


@partial(jax.jit, static_argnums=(0, 1))
def _activations(network: Layered, lower_part: bool, weights: Variables, images: Array) -> Array:
    found: Any = network.apply(weights, images, method="below" if lower_part else "features")
    return (found if lower_part else deepest_maps(found)).astype(np.float16)
