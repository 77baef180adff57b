"""Several encoders that see the same picture, as one."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from fsl_jax.calibration import NO_CHANCE, Calibration
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.errors import InputError
from fsl_jax.features import LAYERS, MAPS, VECTOR, Features
from fsl_jax.heads.metric import parts_of, unit
from fsl_jax.methods.base import Variables
from fsl_jax.models.backbones import FAST, Backbone, encoder_name
from fsl_jax.models.encoder import Encoder, feature_shapes
from fsl_jax.naming import ENSEMBLE, argument

JOINER = "+"


@dataclass(frozen=True, eq=False)
class Ensemble(Encoder):
    """What `A+B` gives. A picture is prepared once, and resized for a member that takes less.

    Its vector joins the members' unit vectors, so a cosine is the mean of theirs. Its layers are
    all of theirs, in turn. Its maps are those of the first member that has any.
    """

    members: tuple[Encoder, ...]
    preprocessing: Preprocessing
    origin: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, members: Sequence[Encoder]) -> "Ensemble":
        ways = [member.preprocessing for member in members]
        if len(set(kinds := list(map(_kind_of, ways)))) > 1:
            same_colour = len({way.colour for way in ways}) == 1 and not ways[0].finds_ink
            advice = f"; {argument('framing', 'stretch')} makes them so" if same_colour else ""
            raise InputError(
                f"models that are joined by {JOINER} must prepare images alike, apart from their "
                f"size, and these take {' and '.join(kinds)}{advice}"
            )
        levels = next((way.levels for way in ways if way.levels), None)
        largest = max(ways, key=lambda way: np.prod(way.shape))
        return cls(tuple(members), dataclasses.replace(largest, levels=levels))

    @property
    def variables(self) -> Variables:  # type: ignore[override]
        return {str(number): member.variables for number, member in enumerate(self.members)}

    @property
    def calibration(self) -> Calibration:  # type: ignore[override]
        """The mean of the members', if each is of a cosine as this one's score is."""
        if not all(isinstance(each, Backbone) and each.calibration.slope for each in self.members):
            return NO_CHANCE
        fields = [dataclasses.astuple(member.calibration) for member in self.members]
        return Calibration(*np.mean(fields, axis=0).tolist())

    @property
    def description(self) -> dict[str, Any]:
        members = [[m.description, m.preprocessing.shape, m.origin.get(FAST)] for m in self.members]
        network = {"name": JOINER.join(map(encoder_name, self.members)), "settings": {}}
        return {"name": ENSEMBLE, "settings": {"members": members}, "encoder": network}

    @property
    def devices(self) -> list[Any]:
        return max((member.devices for member in self.members), key=len)

    @property
    def arithmetic(self) -> str:
        return JOINER.join(member.arithmetic for member in self.members)

    def batch_for(self, count: int) -> int:
        return max(member.batch_for(count) for member in self.members)

    @cached_property
    def _with_maps(self) -> Encoder | None:
        return next((each for each in self.members if feature_shapes(each, [MAPS]).maps), None)

    def _asked_of(self, member: Encoder, names: Collection[str]) -> list[str]:
        return [VECTOR, LAYERS, *[MAPS] * (MAPS in names and member is self._with_maps)]

    def _computed(self, images: np.ndarray, names: Collection[str], batch: int | None) -> Features:
        found = [
            member.features(sized_for(member, images), self._asked_of(member, names), batch=batch)
            for member in self.members
        ]
        return _joined(found, images).only(names)

    def _shapes(self, names: Collection[str], image: Any) -> Features:
        found = [feature_shapes(member, self._asked_of(member, names)) for member in self.members]
        return jax.eval_shape(_joined, found, image).only(names)


def members_of(model: Encoder) -> tuple[Encoder, ...]:
    """Those of an ensemble, or else the model alone."""
    return model.members if isinstance(model, Ensemble) else (model,)


def member_with_maps(model: Encoder) -> Encoder:
    """The member whose maps an ensemble gives, on the ensemble's scale; or else the model."""
    if not (isinstance(model, Ensemble) and (member := model._with_maps)):
        return model
    preprocessing = dataclasses.replace(member.preprocessing, levels=model.preprocessing.levels)
    return dataclasses.replace(member, preprocessing=preprocessing)  # type: ignore[type-var]


def shares_of(model: Ensemble) -> tuple[tuple[int, int], ...]:
    """Each member's share of the features: the length of its vector, and its number of layers."""
    found = [jax.eval_shape(parts_of, feature_shapes(m, [VECTOR, LAYERS])) for m in model.members]
    return tuple((parts[-1].shape[1], len(parts) - 1) for parts in found)


def sized_for(member: Encoder, images: Any) -> Any:
    """Prepared images, at this member's size."""
    return resized_to(member.preprocessing.shape, images)


def resized_to(shape: tuple[int, ...], images: Any) -> Any:
    if images.shape[1:] == shape:
        return images
    if isinstance(images, jax.core.Tracer):
        return _resized(images, shape)
    return np.concatenate([_resized(image[None], shape) for image in images])  # one compilation


def _kind_of(way: Preprocessing) -> str:
    """What a resize cannot change. Only a stretched photo may change its proportions."""
    height, width, _ = way.shape
    if way.framing == "stretch" and not way.finds_ink:
        return way.colour
    return f"{way.colour} ({'' if way.finds_ink else way.framing + ', '}{width / height:.3g}:1)"


@partial(jax.jit, static_argnums=1)
def _resized(images: Any, shape: tuple[int, ...]) -> jax.Array:
    resized = jax.image.resize(images.astype(np.float32), (len(images), *shape), "cubic")
    return jax.numpy.floor(resized + 0.5).clip(0, 255).astype(np.uint8)


def _joined(found: Sequence[Features], images: Any) -> Features:
    vectors = [unit(parts_of(each)[-1]) / len(found) ** 0.5 for each in found]
    vector = vectors[0].__array_namespace__().concat(vectors, axis=1)
    layers = tuple(layer for each in found for layer in each.layers)
    return Features(vector, layers, tuple(maps for each in found for maps in each.maps), images)
