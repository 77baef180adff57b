"""Finding defects from good examples alone."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from PIL import Image

from fsl_jax.cut import USUAL_RATE, Cut, require_rate, trials_for
from fsl_jax.data.images.opening import Images, ImageSource
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.distances import unit_length
from fsl_jax.errors import InputError
from fsl_jax.features import MAPS
from fsl_jax.jobs import copies
from fsl_jax.jobs.embedder import Embedded, Embedder
from fsl_jax.jobs.good_examples import good_examples
from fsl_jax.jobs.model_choice import FOR_INSPECTION, embedder_for
from fsl_jax.models.backbones import Backbone
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.ensemble import member_with_maps
from fsl_jax.models.file import Own, read_model, write_model
from fsl_jax.models.head_choice import AUTO
from fsl_jax.patches import distance_to_bank
from fsl_jax.system.files import PathLike
from fsl_jax.system.outputs import INSPECTOR

ENLARGEMENT = 2.0  # of a backbone's usual side: a small defect needs more pixels than a label
LONGEST_OCTAVES = 4  # proportions are rounded to octaves, since each shape takes a compilation
ODDEST = 3  # patches, whose mean is an image's anomaly
MOST_HELD_OUT = 200  # examples, unless the rate takes more
BANK_BLOCK = 4096


class Inspection(NamedTuple):
    """What an `Inspector` says of one image.

    Attributes:
        path: The image's.
        anomaly: Higher is odder. It is 0 for an image whose every patch is among the examples'.
        anomalous: Whether that passes the threshold, or None if the examples are too few for one.
        heat: The oddness of each patch, as a small array that spans the whole image.
    """

    path: str
    anomaly: float
    anomalous: bool | None
    heat: np.ndarray

    def heat_at(self, size: tuple[int, int]) -> np.ndarray:
        """The `heat` at a width and a height, such as the image's own."""
        return _resized(self.heat, size)


@dataclass(frozen=True)
class InProportion(Preprocessing):
    """Stretches an image to about its own proportions, and to the area of a square of `side`."""

    side: float = 0.0
    patch: int = 1

    def apply(self, image: Image.Image) -> np.ndarray:
        octaves = round(math.log2(image.width / image.height))
        stretch = 2 ** (np.clip(octaves, -LONGEST_OCTAVES, LONGEST_OCTAVES) / 2)
        patches = (round(self.side / self.patch * factor) for factor in (1 / stretch, stretch))
        height, width = (self.patch * max(1, count) for count in patches)
        return Preprocessing(min(height, 1024), self.colour, "stretch", min(width, 2048)).apply(
            image
        )


@dataclass(frozen=True, eq=False)
class Inspector:
    """The patches of good examples. Make one with `from_examples` or `load`.

    Attributes:
        held_out: The anomaly of each good example, judged by the others alone.
        false_alarms: The share of good images that may be flagged, on average.
        digests: What recognises the examples. An inspector of an earlier release has none.
    """

    embedder: Embedder = field(repr=False)
    bank: tuple[np.ndarray, ...] = field(repr=False)
    held_out: np.ndarray = field(repr=False)
    false_alarms: float = USUAL_RATE
    enlargement: float = ENLARGEMENT
    oddest: int = ODDEST
    digests: np.ndarray = field(default_factory=lambda: np.empty(0, int), repr=False)

    def __post_init__(self) -> None:
        require_rate("false_alarms", self.false_alarms)

    @classmethod
    def from_examples(
        cls,
        good: Images,
        model: Encoder | PathLike = FOR_INSPECTION,
        *,
        false_alarms: float = USUAL_RATE,
        skip_unreadable: bool = False,
        cache: bool = True,
        progress: Progress = unwatched,
    ) -> "Inspector":
        """Embed one or more good examples, and judge each by the others.

        Args:
            good: Images, or folders or zips of them. Images with equal pixels count once.
            model: An encoder that has feature maps, or its name. `auto` is `dinov2-small`.
                Of `A+B`, it takes the first that has maps.
            false_alarms: A verdict at this rate takes 1 / rate − 1 examples.
            skip_unreadable: Skip and count the files that cannot be read.
            cache: Keep the features of files on disk, and use those that are there.
            progress: Called with the number of examples that are embedded.
        """
        reader = Reader(skip_unreadable, progress)
        sources = list(listed(good, reader))
        embedder = embedder_for(FOR_INSPECTION if model == AUTO else model, sources, cache)
        embedder = dataclasses.replace(embedder, model=member_with_maps(embedder.model))
        empty = cls(embedder, (), np.empty(0), false_alarms)
        most_judged = max(MOST_HELD_OUT, trials_for(false_alarms))
        examples = good_examples(empty._embedded(sources, reader), len(sources), most_judged)
        digests = np.array([each.digest for each in examples])
        pictures = copies.first_copies(np.array([each.sketch for each in examples]), digests)
        groups = copies.held_out_together(pictures)

        layers = list(zip(*(each.patches for each in examples), strict=True))
        owners = [groups.repeat(list(map(len, layer))) for layer in layers]
        whole = dataclasses.replace(empty, bank=tuple(map(np.concatenate, layers)), digests=digests)
        held_out = [
            whole._anomaly(whole._heat(example.maps, [each != group for each in owners]))
            for example, group in zip(examples, groups, strict=True)
            if example.maps and groups.any()
        ]
        return dataclasses.replace(whole, held_out=np.array(held_out))

    @classmethod
    def load(cls, path: PathLike, *, method: Own = None, cache: bool = True) -> "Inspector":
        """Open what `save` wrote. `method` is as in `load_model`."""
        model, arrays, extra = read_model(path, method)
        if "bank" not in extra:
            raise InputError(f"{path} is not a saved inspector")
        bank = tuple(arrays[name] for name in extra["bank"])
        settings = extra["settings"] | {"digests": arrays.get("digests", np.empty(0, int))}
        return cls(Embedder(model, cache), bank, arrays["held_out"], **settings)

    def save(self, path: PathLike) -> None:
        """Write one file with the model, the patches in random order, and the threshold."""
        bank = {f"bank/{number}": layer for number, layer in enumerate(self.bank)}
        settings = {name: getattr(self, name) for name in ("false_alarms", "enlargement", "oddest")}
        extra = {"bank": list(bank), "settings": settings}
        arrays = bank | {"held_out": self.held_out, "digests": self.digests}
        write_model(self.model, path, INSPECTOR, arrays, extra)

    def with_false_alarms(self, rate: float) -> "Inspector":
        """The same examples, at another rate."""
        return dataclasses.replace(self, false_alarms=rate)

    @property
    def model(self) -> Encoder:
        """The encoder."""
        return self.embedder.model

    @property
    def threshold(self) -> float | None:
        """An anomaly over this is flagged. It is None with too few examples for the rate."""
        return Cut(self.held_out).above(self.false_alarms)

    def inspect(self, images: Images) -> list[Inspection]:
        """One for each image, in their order. No image affects another."""
        return list(self.stream(images))

    def stream(
        self, images: Images, *, skip_unreadable: bool = False, progress: Progress = unwatched
    ) -> Iterator[Inspection]:
        """As `inspect`, but each as soon as it is ready."""
        reader = Reader(skip_unreadable, progress)
        return (found for _, found in inspections(self, listed(images, reader), reader))

    def _embedded(self, sources: Iterable[ImageSource], reader: Reader) -> Iterator[Embedded]:
        """One image at a time, since their shapes differ."""
        for chunk in self._of_whole_frames.through(reader).chunks(sources, [MAPS], most=1):
            if not chunk.features.maps:
                raise InputError("inspection needs feature maps, and this model gives none")
            yield chunk[0]

    @cached_property
    def _of_whole_frames(self) -> Embedder:
        """It sees all of an image. A backbone also takes it enlarged, and near its proportions."""
        preprocessing = dataclasses.replace(self.model.preprocessing, framing="stretch")
        if isinstance(self.model, Backbone):
            side = preprocessing.size * self.enlargement
            patch = getattr(self.model.network, "patch", 32)
            preprocessing = InProportion(**vars(preprocessing), side=side, patch=patch)
        model = dataclasses.replace(self.model, preprocessing=preprocessing)  # type: ignore[type-var]
        return dataclasses.replace(self.embedder, model=model)

    @cached_property
    def _blocks(self) -> list[Array]:
        return [
            unit_length(jax.device_put(_in_blocks(layer)).astype("float32")) for layer in self.bank
        ]

    def _heat(self, maps: tuple[np.ndarray, ...], counted: list[np.ndarray]) -> np.ndarray:
        layers = zip(maps, self._blocks, counted, strict=True)
        heats = [np.asarray(_distances(m, blocks, _in_blocks(mask))) for m, blocks, mask in layers]
        return np.mean([_resized(each, heats[0].shape[::-1]) for each in heats], axis=0)

    def _anomaly(self, heat: np.ndarray) -> float:
        return max(0.0, float(np.sort(heat, axis=None)[-self.oddest :].mean()))


def inspections(
    inspector: Inspector, sources: Iterable[ImageSource], reader: Reader
) -> Iterator[tuple[Embedded, Inspection]]:
    """Each image that can be read, and what the inspector says of it."""
    threshold, every_patch = inspector.threshold, [np.ones(len(b), bool) for b in inspector.bank]
    for image in inspector._embedded(sources, reader):
        heat = inspector._heat(image.features.maps, every_patch)
        anomaly = inspector._anomaly(heat)
        is_flagged = None if threshold is None else anomaly > threshold
        yield image, Inspection(str(image.paths), anomaly, is_flagged, heat)


def _in_blocks(rows: np.ndarray) -> np.ndarray:
    count = math.ceil(len(rows) / BANK_BLOCK)
    size = math.ceil(len(rows) / count)
    padding = [(0, count * size - len(rows))] + [(0, 0)] * (rows.ndim - 1)
    return np.pad(rows, padding).reshape(count, size, *rows.shape[1:])


def _resized(heat: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    return np.asarray(Image.fromarray(heat).resize((size[0], size[1]), Image.Resampling.BILINEAR))


@jax.jit
def _distances(maps: Array, blocks: Array, masks: Array) -> Array:
    patches = unit_length(maps.reshape(-1, maps.shape[-1]).astype("float32"))
    by_block = jax.lax.map(lambda block: distance_to_bank(patches, *block), (blocks, masks))
    return by_block.min(axis=0).reshape(maps.shape[:2])
