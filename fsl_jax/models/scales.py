"""An encoder that sees all of a picture at several scales, and gives the feature maps of each."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.batches import batch_factor
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.data.images.proportions import InProportion
from fsl_jax.errors import InputError
from fsl_jax.features import MAPS, Features
from fsl_jax.methods.base import Variables
from fsl_jax.models.backbones import Backbone
from fsl_jax.models.encoder import Encoder, feature_shapes
from fsl_jax.models.ensemble import resized_to

Shape = tuple[int, int, int]


class Scale(NamedTuple):
    """`enlargement` is of a backbone's usual side. A `depth` under 1 stops a transformer after that
    share of its layers, and only the last one's maps are read.
    """

    enlargement: float = 1.0
    depth: float = 1.0


@dataclass(frozen=True, eq=False)
class AtScales(Encoder):
    """The first scale is the finest. A trained model takes only its own size, and so one scale."""

    model: Encoder
    scales: tuple[Scale, ...]
    origin: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        if not feature_shapes(self.model, [MAPS]).maps:
            raise InputError("this model gives no feature maps to inspect by; use dinov2-small")

    @cached_property
    def preprocessing(self) -> Preprocessing:  # type: ignore[override]
        return self._prepared_for(self.scales[0])

    @property
    def variables(self) -> Variables:  # type: ignore[override]
        return self.model.variables

    @property
    def description(self) -> dict[str, Any]:
        return self.model.description | {"scales": self.scales}

    @property
    def devices(self) -> list[Any]:
        return self.model.devices

    @property
    def arithmetic(self) -> str:
        return self.model.arithmetic

    def batch_for(self, count: int) -> int:
        """The same for any count, so that no image's last digits depend on the others."""
        return min(4, batch_factor())

    @cached_property
    def shares(self) -> tuple[float, ...]:
        """Each map's weight in a mean over all of them, in which every scale counts alike."""
        counts = list(map(len, self._shapes_by_scale(self.preprocessing.shape)))
        return tuple(1 / count / len(counts) for count in counts for _ in range(count))

    @cached_property
    def shapes(self) -> dict[Shape, tuple[Shape, ...]]:
        """Each shape that a prepared image can have, and its shape at every scale."""
        ways = map(self._prepared_for, self.scales)
        each = [way.shapes if isinstance(way, InProportion) else [way.shape] for way in ways]
        return {at_scales[0]: at_scales for at_scales in zip(*each, strict=True)}

    def _computed(self, images: np.ndarray, names: Collection[str], batch: int | None) -> Features:
        batch, shapes = batch or self.batch_for(len(images)), self.shapes[images.shape[1:]]
        found = [
            model.features(resized_to(shape, images), [MAPS], batch=batch)
            for model, shape in zip(self._models, shapes, strict=True)
        ]
        return Features(maps=sum(self._read(found), ())).only(names)

    def _shapes(self, names: Collection[str], image: Any) -> Features:
        return Features(maps=sum(self._shapes_by_scale(image.shape[1:]), ())).only(names)

    def _shapes_by_scale(self, shape: Shape) -> list[tuple[Any, ...]]:
        sized = zip(self._models, self.shapes[shape], strict=True)
        return self._read([feature_shapes(model, [MAPS], each) for model, each in sized])

    def _read(self, found: Sequence[Features]) -> list[tuple[Any, ...]]:
        pairs = zip(self.scales, found, strict=True)
        return [each.maps if scale.depth == 1 else each.maps[-1:] for scale, each in pairs]

    @cached_property
    def _models(self) -> list[Encoder]:
        def stopped(model: Any, depth: float) -> Encoder:
            network = model.network.clone(depth=max(1, round(depth * model.network.depth)))
            return dataclasses.replace(model, network=network)

        return [self.model if s.depth == 1 else stopped(self.model, s.depth) for s in self.scales]

    def _prepared_for(self, scale: Scale) -> Preprocessing:
        whole = dataclasses.replace(self.model.preprocessing, framing="stretch")
        if not isinstance(self.model, Backbone):
            return whole
        patch = getattr(self.model.network, "patch", 32)
        return InProportion(**vars(whole), side=whole.size * scale.enlargement, patch=patch)
