"""Finding defects from good examples alone."""

import dataclasses
import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from PIL import Image

from fsl_jax.data.images.faults import Complaints, prepare
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.data.images.reading import (
    Images,
    ImageSource,
    UnreadableImageError,
    name_of,
    open_image,
)
from fsl_jax.data.sources.folders import listed
from fsl_jax.distances import unit_length
from fsl_jax.errors import InputError
from fsl_jax.features import MAPS
from fsl_jax.jobs import copies
from fsl_jax.jobs.embedding import Progress, unwatched
from fsl_jax.jobs.model_choice import FOR_PHOTOS
from fsl_jax.jobs.rejection import USUAL_RATE
from fsl_jax.models.backbones import Backbone
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.file import Own, load_model, read_model, write_model
from fsl_jax.naming import argument
from fsl_jax.patches import distance_to_bank
from fsl_jax.system.files import PathLike
from fsl_jax.system.outputs import INSPECTOR

ENLARGEMENT = 2.0  # of a backbone's usual side: a small defect needs more pixels than a label
SHAPES_AN_OCTAVE, LONGEST_OCTAVES = 1, 4  # each shape of input takes a compilation
ODDEST = 3  # patches, whose mean is an image's anomaly
MOST_PATCHES = 32_768  # in each layer's bank; of more, an even sample is kept
MOST_HELD_OUT = 200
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


@dataclass(frozen=True, eq=False)
class Inspector:
    """The patches of good examples. Make one with `from_examples` or `load`.

    Attributes:
        model: The encoder.
        held_out: The anomaly of each good example, judged by the others alone.
        false_alarms: The share of good images that may be flagged, on average.
    """

    model: Encoder
    bank: tuple[np.ndarray, ...] = field(repr=False)
    held_out: np.ndarray = field(repr=False)
    false_alarms: float = USUAL_RATE
    enlargement: float = ENLARGEMENT
    oddest: int = ODDEST

    def __post_init__(self) -> None:
        if not 0 < self.false_alarms < 1:
            name = argument("false_alarms")
            raise InputError(f"{name} must be between 0 and 1, not {self.false_alarms}")

    @classmethod
    def from_examples(
        cls,
        good: Images,
        model: Encoder | PathLike = FOR_PHOTOS,
        *,
        false_alarms: float = USUAL_RATE,
        skip_unreadable: bool = False,
        progress: Progress = unwatched,
    ) -> "Inspector":
        """Embed one or more good examples, and judge each by the others.

        Args:
            good: Images, or folders or zips of them. A picture that is given twice counts once.
            model: An encoder that has feature maps, or its name.
            false_alarms: A verdict at this rate takes 1 / rate − 1 examples.
            skip_unreadable: Skip and count the files that cannot be read.
            progress: Called with the number of examples that are embedded.
        """
        model = model if isinstance(model, Encoder) else load_model(model)
        empty = cls(model, (), np.empty(0), false_alarms)
        sources = list(listed(good, skip_unreadable))
        seen = empty._seen(sources, skip_unreadable, progress)
        rng, examples, pictures = np.random.default_rng(0), [], []
        for number, (_, pixels, maps) in enumerate(seen):
            pictures.append((copies.sketch(pixels), copies.digest(pixels)))
            share = [
                rng.permutation(_rows(each))[: MOST_PATCHES // len(sources) + 1] for each in maps
            ]
            is_tested = number % math.ceil(len(sources) / MOST_HELD_OUT) == 0
            examples.append((share, maps if is_tested else None))
        if not examples:
            raise InputError("there is no good example to read")
        firsts = copies.first_copies(*map(np.array, zip(*pictures, strict=True)))
        examples = [examples[number] for number in np.unique(firsts)]

        layers = list(zip(*(share for share, _ in examples), strict=True))
        owners = [np.arange(len(layer)).repeat(list(map(len, layer))) for layer in layers]
        whole = dataclasses.replace(empty, bank=tuple(map(np.concatenate, layers)))
        held_out = [
            whole._anomaly(whole._heat(maps, [each != number for each in owners]))
            for number, (_, maps) in enumerate(examples)
            if maps and len(examples) > 1
        ]
        return dataclasses.replace(whole, held_out=np.array(held_out))

    @classmethod
    def load(cls, path: PathLike, *, method: Own = None) -> "Inspector":
        """Open what `save` wrote. `method` is as in `load_model`."""
        model, arrays, extra = read_model(path, method)
        if "bank" not in extra:
            raise InputError(f"{path} is not a saved inspector")
        bank = tuple(arrays[name] for name in extra["bank"])
        return cls(model, bank, arrays["held_out"], **extra["settings"])

    def save(self, path: PathLike) -> None:
        """Write one file with the model, the patches in random order, and the threshold."""
        bank = {f"bank/{number}": layer for number, layer in enumerate(self.bank)}
        settings = {name: getattr(self, name) for name in ("false_alarms", "enlargement", "oddest")}
        extra = {"bank": list(bank), "settings": settings}
        write_model(self.model, path, INSPECTOR, bank | {"held_out": self.held_out}, extra)

    def with_false_alarms(self, rate: float) -> "Inspector":
        """The same examples, at another rate."""
        return dataclasses.replace(self, false_alarms=rate)

    @property
    def threshold(self) -> float | None:
        """A good image passes the k-th oddest of n examples with the chance k / (n + 1)."""
        rank = math.floor(self.false_alarms * (len(self.held_out) + 1) + 1e-9)
        return float(np.sort(self.held_out)[-min(rank, len(self.held_out))]) if rank else None

    def inspect(self, images: Images) -> list[Inspection]:
        """One for each image, in their order. No image affects another."""
        return list(self.stream(images))

    def stream(
        self, images: Images, *, skip_unreadable: bool = False, progress: Progress = unwatched
    ) -> Iterator[Inspection]:
        """As `inspect`, but each as soon as it is ready."""
        cut = self.threshold
        for name, _, maps in self._seen(listed(images, skip_unreadable), skip_unreadable, progress):
            heat = self._heat(maps, [np.ones(len(layer), bool) for layer in self.bank])
            anomaly = self._anomaly(heat)
            yield Inspection(name, anomaly, None if cut is None else anomaly > cut, heat)

    def _seen(
        self, sources: Iterable[ImageSource], skip_unreadable: bool, progress: Progress
    ) -> Generator[tuple[str, np.ndarray, tuple[np.ndarray, ...]], None, None]:
        """Each image's name, its pixels and its maps."""
        with Complaints(skip_unreadable) as complaints:
            for position, source in enumerate(sources):
                try:
                    image = open_image(source)
                except UnreadableImageError as error:
                    complaints.unreadable(error)
                    continue
                pixels, faults = prepare(image, self._preprocessing_for(image))
                complaints.note(name_of(source, position), faults)
                if not (maps := self.model.features(pixels[None], [MAPS], batch=1).maps):
                    raise InputError("inspection needs feature maps, and this model gives none")
                yield name_of(source, position), pixels, tuple(each[0] for each in maps)
                progress(position + 1)

    def _preprocessing_for(self, image: Image.Image) -> Preprocessing:
        """All of the image is seen. A backbone also takes it near its own proportions."""
        usual = dataclasses.replace(self.model.preprocessing, framing="stretch")
        if not isinstance(self.model, Backbone):
            return usual
        octaves = round(SHAPES_AN_OCTAVE * math.log2(image.width / image.height)) / SHAPES_AN_OCTAVE
        stretch = 2 ** (np.clip(octaves, -LONGEST_OCTAVES, LONGEST_OCTAVES) / 2)
        step = getattr(self.model.network, "PATCH", 32)
        side = usual.size * self.enlargement / step
        height, width = (step * max(1, round(side * factor)) for factor in (1 / stretch, stretch))
        return dataclasses.replace(usual, size=min(height, 1024), width=min(width, 2048))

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


def _rows(maps: np.ndarray) -> np.ndarray:
    return maps.reshape(-1, maps.shape[-1])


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
