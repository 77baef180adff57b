"""Labelling new images from a few examples."""

import dataclasses
import itertools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

from fsl_jax.data.dataset import canonical
from fsl_jax.data.folders import find_classes
from fsl_jax.data.image_set import host_budget, open_each
from fsl_jax.data.images import ImageFile, ImageSource
from fsl_jax.data.preprocessing import looks_like_drawing
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.files import PathLike
from fsl_jax.methods import Method
from fsl_jax.model import Model
from fsl_jax.model_file import load_model, read_model, write_model
from fsl_jax.settings import require_range

IMAGES_A_CHUNK = 256
IMAGES_TO_INSPECT = 8

Images = ImageSource | Iterable[ImageSource]


@dataclass(frozen=True)
class Prediction:
    """`label` is None when rejected. `top` has the best classes and their scores, best first."""

    label: str | None
    score: float
    top: tuple[tuple[str, float], ...]


class Comparison(NamedTuple):
    same: bool
    score: float
    threshold: float


class Embedded(NamedTuple):
    """A chunk of images: their positions in the input, and their features."""

    positions: list[int]
    features: np.ndarray


@dataclass(frozen=True, eq=False)
class Classifier:
    """A model and an embedded support set. Make one with `from_examples` or `load`."""

    model: Model
    classes: tuple[str, ...]
    _features: tuple[np.ndarray, ...] = field(repr=False)

    @classmethod
    def from_examples(
        cls,
        support: PathLike | Mapping[str, Images],
        model: Model | PathLike = "omniglot",
        *,
        skip_unreadable: bool = False,
    ) -> "Classifier":
        """`support` is a folder or zip with a sub-folder a class, or images by class name."""
        examples = support if isinstance(support, Mapping) else find_classes(support)
        model = model if isinstance(model, Model) else load_model(model)
        return cls(model, (), ())._extended(examples, skip_unreadable)

    @classmethod
    def load(cls, path: PathLike, *, method: Method | None = None) -> "Classifier":
        model, arrays, extra = read_model(path, method)
        if "classes" not in extra:
            raise InputError(f"{path} holds a model but no support set; open it with load_model")
        features = np.split(arrays["features"], np.cumsum(extra["counts"])[:-1])
        return cls(model, tuple(extra["classes"]), tuple(features))

    def save(self, path: PathLike) -> None:
        """One model file, which holds the support set's embeddings too."""
        extra = {"classes": self.classes, "counts": [len(shots) for shots in self._features]}
        write_model(self.model, path, {"features": np.concatenate(self._features)}, extra)

    def with_class(self, name: str, images: Images) -> "Classifier":
        """A classifier with one more class. Only the new images are embedded."""
        return self._extended({name: images}, skip_unreadable=False)

    def predict(
        self, images: Images, *, top_k: int = 1, reject_below: float = 0.0
    ) -> list[Prediction]:
        """One prediction for each image, which no other query affects."""
        chunks = embed_images(self.model, _several(images))
        return [p for chunk in chunks for p in self._label(chunk.features, top_k, reject_below)]

    def _label(
        self, features: np.ndarray, top_k: int = 1, reject_below: float = 0.0
    ) -> list[Prediction]:
        require_range("top_k", top_k, 1)
        require_range("reject_below", reject_below, 0, 1)
        support, mask = self._padded
        scores = self.model.score(support, features, mask)
        ranks = np.argsort(-scores, axis=1, kind="stable")[:, :top_k]
        chances = self.model.calibration.chance(np.take_along_axis(scores, ranks, axis=1))
        predictions = []
        for indices, row in zip(ranks, chances.tolist(), strict=True):
            top = tuple(zip((self.classes[index] for index in indices), row, strict=True))
            predictions.append(
                Prediction(top[0][0] if row[0] >= reject_below else None, row[0], top)
            )
        return predictions

    def _extended(self, examples: Mapping[str, Images], skip_unreadable: bool) -> "Classifier":
        if not examples:
            raise InputError("the support set has no classes")
        classes = (*self.classes, *examples)
        if not all(isinstance(name, str) for name in classes):
            raise InputError("class names must be strings")
        for first, second in itertools.pairwise(sorted(map(canonical, classes))):
            if first == second:
                raise InputError(f"there is already a class named {first}")
        shots = [list(_several(images)) for images in examples.values()]
        owners = np.arange(len(shots)).repeat([len(images) for images in shots])
        chunks = list(embed_images(self.model, itertools.chain(*shots), skip_unreadable))
        counts = np.bincount(owners[[p for c in chunks for p in c.positions]], minlength=len(shots))
        if not counts.all():
            raise InputError(f"class {list(examples)[counts.argmin()]} has no image to read")
        features = np.split(
            np.concatenate([chunk.features for chunk in chunks]), counts.cumsum()[:-1]
        )
        return dataclasses.replace(self, classes=classes, _features=(*self._features, *features))

    @cached_property
    def _padded(self) -> tuple[np.ndarray, np.ndarray]:
        counts = np.array([len(shots) for shots in self._features])
        mask, example = np.arange(counts.max())[None] < counts[:, None], self._features[0][0]
        if mask.size * example.nbytes > host_budget():
            raise InputError(
                f"{len(counts)} classes of up to {counts.max()} examples do not fit in memory; "
                f"use fewer examples of {self.classes[counts.argmax()]}"
            )
        support = np.zeros(mask.shape + example.shape, example.dtype)
        support[mask] = np.concatenate(self._features)
        return support, mask


def compare(a: ImageSource, b: ImageSource, model: Model | PathLike = "omniglot") -> Comparison:
    """Whether two images show the same class. Their order does not matter."""
    model = model if isinstance(model, Model) else load_model(model)
    (pair,) = embed_images(model, [a, b])
    scores = model.score(pair.features[:, None], pair.features)
    score = float(model.calibration.chance((scores[0, 1] + scores[1, 0]) / 2))
    return Comparison(score >= model.calibration.threshold, score, model.calibration.threshold)


def embed_images(
    model: Model, sources: Iterable[ImageSource], skip_unreadable: bool = False
) -> Iterator[Embedded]:
    """Read and embed a chunk at a time, so that memory does not grow with the number of images."""
    drawings: list[bool] = []

    def prepared() -> Iterator[tuple[int, np.ndarray]]:
        for position, image in open_each(sources, skip_unreadable):
            if model.preprocessing.colour == "ink" and len(drawings) < IMAGES_TO_INSPECT:
                drawings.append(looks_like_drawing(image))
            yield position, model.preprocessing.apply(image)

    stream = prepared()
    while chunk := list(itertools.islice(stream, IMAGES_A_CHUNK)):
        positions, pixels = zip(*chunk, strict=True)
        if positions[0] < IMAGES_A_CHUNK and 2 * sum(drawings) < len(drawings):
            warn_of_photos()
        yield Embedded(list(positions), model.embed(np.stack(pixels)))


def warn_of_photos() -> None:
    message = (
        "these look like photos, and the model was trained on line drawings; "
        "use --model dinov2-small, or the faster resnet18"
    )
    warnings.warn(message, FewShotWarning, 1)


def _several(images: Images) -> Iterable[ImageSource]:
    """An array of up to three axes is one image, unless its last axis is too long for channels."""
    shape = getattr(images, "shape", None)
    if shape is not None and (len(shape) < 3 or (len(shape) == 3 and shape[2] <= 4)):
        return [np.asarray(images)]
    return [images] if isinstance(images, str | os.PathLike | ImageFile | Image.Image) else images
