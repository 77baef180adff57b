"""What turns images into features: a trained method, a pretrained backbone, or any function."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from fsl_jax.batches import compiled_exactly, in_batches
from fsl_jax.calibration import NO_CHANCE, Calibration
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.distances import unit_length
from fsl_jax.episodes import to_float
from fsl_jax.errors import InputError, counted, first_line
from fsl_jax.features import LAYERS, VECTOR, Features
from fsl_jax.kernels.switch import in_this_form
from fsl_jax.methods.base import Variables
from fsl_jax.naming import OWN_FUNCTION
from fsl_jax.pairing import pool_shots, without_absent

PAIR_VALUES_A_BATCH = 2**24  # keeps a batch's temporaries near the size of a CPU's cache
COSINE_GAIN = 16.0
IMAGES_A_CALL = 32  # of a user's function
LARGEST_CHANGE = 0.05  # of a vector between two calls, which bfloat16's rounding stays under


class Program(NamedTuple):
    """An encoder without its weights. It is hashable, so it is compiled once for all of them.

    Each function takes `module` and the variables first.
    """

    module: Any
    features: Callable[..., Features]
    score: Callable[..., Array]
    likeness: Callable[..., Array]


class Encoder(ABC):
    """An image encoder: a network with its weights and its preprocessing. `load_model` gives one.

    Attributes:
        network: The Flax module that reads images, if it is one.
        variables: The weights and batch statistics. The network's lie under `encoder`.
        preprocessing: How an image is prepared for it.
        calibration: The map from a raw score to the chance of "the same class".
        seen_classes: The classes that it was trained or chosen on, as far as they are known.
        origin: How it was made.
        default_head: The head that answers unless another is named: `auto` or `model`.
    """

    variables: Variables
    preprocessing: Preprocessing
    origin: Mapping[str, Any]
    calibration: Calibration = NO_CHANCE
    seen_classes: tuple[str, ...] = ()
    default_head: str = "auto"
    network: Any = None

    @staticmethod
    def from_function(
        function: Callable[[np.ndarray], Any], preprocessing: Preprocessing
    ) -> "Encoder":
        """An encoder from a function in any framework. It serves as `model` in every job.

        A file holds no code, so it cannot be saved, and its features are not cached.

        Args:
            function: From uint8 NHWC images to a vector for each, as anything that `np.asarray`
                takes. It is first tried on images of noise.
            preprocessing: How the images are prepared, such as `Preprocessing(224, "rgb")`.

        >>> colours = Encoder.from_function(lambda x: x.mean(axis=(1, 2)), Preprocessing(8, "rgb"))
        >>> colours.embed(np.full((1, 8, 8, 3), 7, np.uint8)).tolist()
        [[7.0, 7.0, 7.0]]
        """
        if not (callable(function) and isinstance(preprocessing, Preprocessing)):
            raise InputError("from_function takes a function, and then a Preprocessing")
        return FunctionEncoder(function, preprocessing)

    @property
    def program(self) -> Program:
        """The pure functions that embed and score. By default a score is a cosine to a mean."""
        return Program(self.network, _of_backbone, _cosines, _cosines)

    @property
    @abstractmethod
    def description(self) -> dict[str, Any]:
        """Its `name` and `settings`, and the same of its `encoder`, for JSON."""

    @property
    def devices(self) -> list[Any]:
        """The devices that share its batches. A small network takes one, to compile only once."""
        return jax.local_devices()[:1]

    @property
    def arithmetic(self) -> str:
        """`cpu`, `gpu` or `int8`, on which the last digits of its features depend."""
        return jax.default_backend()

    @abstractmethod
    def batch_for(self, count: int) -> int:
        """The number of images to embed at once, out of `count`."""

    def features(
        self,
        images: np.ndarray,
        names: Collection[str] = (VECTOR, LAYERS),
        *,
        batch: int | None = None,
    ) -> Features:
        """The named `Features` of uint8 (images, height, width, channels), and no others.

        The images come from `preprocessing.apply`.

        The last `batch` is padded, so that a new number of images needs no new compilation.
        """
        require_prepared(images)
        return self._computed(images, names, batch)

    def _computed(self, images: np.ndarray, names: Collection[str], batch: int | None) -> Features:
        batch, weights = batch or self.batch_for(len(images)), [self.variables]
        for device in self.devices[1 : math.ceil(len(images) / batch)]:
            if device not in self._copies:
                self._copies[device] = jax.device_put(self.variables, device)
            weights.append(self._copies[device])
        compute = partial(_features, self.program, frozenset(names))
        return in_batches([in_this_form(partial(compute, each)) for each in weights], images, batch)

    def _shapes(self, names: Collection[str], image: Any) -> Features:
        return _features.eval_shape(self.program, frozenset(names), self.variables, image)

    def embed(self, images: np.ndarray, *, batch: int | None = None) -> np.ndarray:
        """The embeddings of uint8 (images, height, width, channels), as (images, ...)."""
        return self.features(images, [VECTOR], batch=batch).vector

    def score(
        self,
        support: np.ndarray,
        query: np.ndarray,
        mask: np.ndarray | None = None,
        *,
        queries_a_call: int = 64,
    ) -> np.ndarray:
        """The encoder's own raw scores of embedded queries, (queries, way), higher for closer.

        Args:
            support: What `embed` gives, as (way, shot, ...).
            query: The same, as (queries, ...).
            mask: (way, shot), true for the real shots of uneven classes.
            queries_a_call: Queries are scored in padded batches of at most this many.
        """
        return self._scores(self.program.score, support, query, mask, queries_a_call)

    def likeness(
        self,
        support: np.ndarray,
        query: np.ndarray,
        mask: np.ndarray | None = None,
        *,
        queries_a_call: int = 64,
    ) -> np.ndarray:
        """Scores like `score`'s that ignore the other classes. `calibration` applies to these."""
        return self._scores(self.program.likeness, support, query, mask, queries_a_call)

    def _scores(
        self, function: Any, support: np.ndarray, query: np.ndarray, mask: Any, most: int
    ) -> np.ndarray:
        calls = math.ceil(most / max(1, PAIR_VALUES_A_BATCH // support.size))
        scorer = partial(_score, function, self.program.module, self.variables)
        with jax.ensure_compile_time_eval():
            on_device = jax.device_put((support, mask))
        return in_batches([partial(scorer, *on_device)], query, math.ceil(most / calls))

    def __getstate__(self) -> dict[str, Any]:
        """Without what it has cached, which belongs to this process."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @cached_property
    def _copies(self) -> dict[Any, Variables]:
        return {}


class VectorEncoder(Encoder):
    """One that runs outside JAX, and gives only vectors."""

    @abstractmethod
    def _vectors(self, images: np.ndarray) -> Any:
        """Of one batch."""

    def batch_for(self, count: int) -> int:
        return IMAGES_A_CALL

    def _computed(self, images: np.ndarray, names: Collection[str], batch: int | None) -> Features:
        vectors = in_batches([self._checked], images, batch or IMAGES_A_CALL, padded=False)
        if not np.isfinite(vectors).all():
            raise InputError("the encoder gave NaN or an infinity for an image")
        return Features(vectors, pixels=images).only(names)

    def _shapes(self, names: Collection[str], image: Any) -> Features:
        vector = jax.ShapeDtypeStruct((1, self._length), np.float32)
        return Features(vector, pixels=image).only(names)

    @cached_property
    def _length(self) -> int:
        """Of its vectors, from a trial that also shows dropout or a batch's statistics at work."""
        noise = np.random.default_rng(0).integers(0, 256, (2, *self.preprocessing.shape), np.uint8)
        noise[1] //= 4
        alone, together = (self._checked(images)[0] for images in (noise[:1], noise))
        if np.linalg.norm(alone - together) > LARGEST_CHANGE * np.linalg.norm(alone):
            raise InputError(
                "this encoder's vector for an image is random, or depends on the other images; "
                "put the network in evaluation mode first, as eval() does in PyTorch"
            )
        return len(alone)

    def _checked(self, images: np.ndarray) -> np.ndarray:
        found = self._vectors(images.copy())  # a function may change what it is given
        try:
            vectors = np.array(np.asarray(found), np.float32)
        except (RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"an encoder must give numbers that NumPy can read, and this one gave a "
                f"{type(found).__name__}: {first_line(error)}"
            ) from error
        if vectors.ndim != 2 or len(vectors) != len(images) or vectors.shape[1] < 2:
            raise InputError(
                "an encoder must give a vector of two numbers or more for each image, and for "
                f"{counted(len(images), 'image')} this one gave the shape {vectors.shape}"
            )
        return vectors


@dataclass(frozen=True, eq=False)
class FunctionEncoder(VectorEncoder):
    """What `Encoder.from_function` gives."""

    function: Callable[[np.ndarray], Any]
    preprocessing: Preprocessing
    origin: Mapping[str, Any] = field(default_factory=dict, repr=False)
    variables: Variables = field(default_factory=dict, repr=False)

    @property
    def description(self) -> dict[str, Any]:
        own = {"name": OWN_FUNCTION, "settings": {}}
        return own | {"encoder": own}

    def _vectors(self, images: np.ndarray) -> Any:
        return self.function(images)


def feature_shapes(
    encoder: Encoder, names: Collection[str], shape: tuple[int, ...] | None = None
) -> Features:
    """Of one image, by default of the encoder's own `shape`. Nothing is computed."""
    image = jax.ShapeDtypeStruct((1, *(shape or encoder.preprocessing.shape)), np.uint8)
    return encoder._shapes(names, image)


def of_network(network: nn.Module, variables: Variables, images: Array) -> Features:
    """A backbone's own `features`."""
    return network.apply(network_weights(variables), images, method="features")  # type: ignore[return-value]


def network_weights(variables: Variables) -> Variables:
    return {kind: tree["encoder"] for kind, tree in variables.items() if "encoder" in tree}


def _of_backbone(network: nn.Module, variables: Variables, images: Array, _: Any) -> Features:
    found = of_network(network, variables, images)
    return Features(unit_length(found.vector), found.layers, found.maps)


def _cosines(_: Any, __: Variables, support: Array, query: Array, mask: Array | None) -> Array:
    means = pool_shots(unit_length(support), mask=mask)
    return without_absent(COSINE_GAIN * unit_length(query) @ unit_length(means).T, mask)


@compiled_exactly(0, 1)
def _features(
    program: Program, names: frozenset[str], variables: Variables, images: Array
) -> Features:
    """The compiler drops whatever is not returned."""
    found = program.features(program.module, variables, to_float(images), names)
    maps = tuple(each.astype(np.float16) for each in found.maps)  # they are large, and kept
    return Features(found.vector, found.layers, maps, images).only(names)


@compiled_exactly(0, 1)
def _score(
    function: Any, module: Any, variables: Variables, support: Array, mask: Array, query: Array
) -> Array:
    return function(module, variables, support, query, mask)


def require_prepared(images: np.ndarray) -> None:
    if images.dtype.kind == "f" and images.size and (images.min() < 0 or images.max() <= 1):
        raise InputError(
            f"images must be uint8 from 0 to 255, as preprocessing.apply gives, not {images.dtype} "
            f"from {images.min():g} to {images.max():g}; fsl_jax.methods.embed takes floats"
        )
    if images.ndim != 4 or images.shape[3] > 4:
        raise InputError(f"images must be (count, height, width, channels), not {images.shape}")
