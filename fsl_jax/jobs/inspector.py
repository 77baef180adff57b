"""Finding defects from good examples alone."""

import dataclasses
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from fsl_jax import migrations
from fsl_jax.cut import USUAL_RATE, trials_for
from fsl_jax.data.images.opening import Images, ImageSource
from fsl_jax.data.images.reader import Progress, Reader, nothing_readable, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.data.sources.inspection_sets import good_images
from fsl_jax.errors import FewShotWarning, InputError, counted, some_of
from fsl_jax.features import MAPS
from fsl_jax.jobs import copies
from fsl_jax.jobs.alarm import Alarm, alarm_as_json, alarm_from_json, fitted_to
from fsl_jax.jobs.embedder import Embedded, Embedder
from fsl_jax.jobs.export_inspector import write_onnx_inspector
from fsl_jax.jobs.good_examples import GoodExample, digest_of_part, good_examples
from fsl_jax.jobs.heat import (
    Blocks,
    Mixing,
    anomaly_and_heat,
    blocks_of,
    distances_by_block,
    even_blocks,
)
from fsl_jax.jobs.inspection import Inspection, inspection_of
from fsl_jax.jobs.model_choice import FOR_INSPECTION, embedder_for
from fsl_jax.jobs.suspects import Judgement, judgement_of
from fsl_jax.models.backbones import Backbone
from fsl_jax.models.encoder import Encoder, feature_shapes
from fsl_jax.models.ensemble import member_with_maps
from fsl_jax.models.fast import made_fast
from fsl_jax.models.file import Own, read_model, write_model
from fsl_jax.models.head_choice import AUTO
from fsl_jax.models.loading import load_model
from fsl_jax.models.scales import AtScales, Scale
from fsl_jax.naming import argument
from fsl_jax.system.files import PathLike
from fsl_jax.system.outputs import INSPECTOR

# Small defects need the enlarged image, so `fast` drops layers there, and not pixels.
SCALES, FAST_SCALES = (Scale(2.0), Scale(1.0)), (Scale(2.0, depth=0.75), Scale(1.0))
MOST_HELD_OUT = 200  # examples, unless the rate takes more


@dataclass(frozen=True, eq=False)
class Inspector:
    """An anomaly detector that finds defects by comparing patches with those of good examples.

    Make one with `from_examples` or `load`.

    It never changes: each `with_` method gives a new one.

    Attributes:
        alarm: Its threshold, and the mistakes that it expects.
        suspects: The paths of good examples that look defective, and were left out. No file
            keeps them.
        digests: What recognises the good examples. An inspector of an earlier release has none.
        other_digests: What recognises the suspects and the bad parts.
        grids: The rows and columns of patches that the examples have.
    """

    at_scales: AtScales = field(repr=False)
    cache: bool = field(repr=False)
    bank: tuple[np.ndarray, ...] = field(repr=False)
    alarm: Alarm
    suspects: tuple[str, ...] = ()
    digests: tuple[int, ...] = field(default=(), repr=False)
    other_digests: tuple[int, ...] = field(default=(), repr=False)
    grids: tuple[tuple[int, ...], ...] = field(default=(), repr=False)

    @classmethod
    def from_examples(
        cls,
        good: Images,
        model: Encoder | PathLike = FOR_INSPECTION,
        *,
        false_alarms: float = USUAL_RATE,
        fast: bool = False,
        keep_suspects: bool = False,
        skip_unreadable: bool = False,
        cache: bool = True,
        progress: Progress = unwatched,
    ) -> "Inspector":
        """An inspector of one or more good examples. Each is judged by the others, for a threshold.

        Args:
            good: Images, or folders or zips of them. Images with equal pixels count once. Of a
                folder that holds defects too, only the good examples are read.
            model: An encoder that has feature maps, or its name. `auto` is `dinov2-small`.
                Of `A+B`, it takes the first that has maps.
            false_alarms: The share of good images to flag at most. It needs 1/rate − 1 examples.
            fast: Compute in int8, and with fewer layers. It is for pretrained transformers.
            keep_suspects: Trust every example, even one that is much odder than the others.
            skip_unreadable: Skip and count the files that cannot be read.
            cache: Keep the features of files on disk, and use those that are there.
            progress: Called with the number of examples that are embedded.
        """
        reader, alarm = Reader(skip_unreadable, progress), Alarm(np.empty(0), false_alarms)
        sources = good_images(good, reader)
        encoder = embedder_for(_encoder_of(model, fast), sources, cache).model
        empty = cls(AtScales(encoder, _scales_for(encoder, fast)), cache, (), alarm)
        most_judged = max(MOST_HELD_OUT, trials_for(false_alarms))
        examples = good_examples(empty._embedded(sources, reader), len(sources), most_judged)
        held_out, rows = _judged(examples, empty._mixing, screen=not keep_suspects)
        suspects = [examples[row] for row in rows]
        trusted = [each for row, each in enumerate(examples) if row not in rows]
        if suspects:
            warnings.warn(_about_suspects([each.path for each in suspects]), FewShotWarning, 2)
        return dataclasses.replace(
            empty,
            bank=tuple(map(np.concatenate, zip(*(each.patches for each in trusted), strict=True))),
            alarm=dataclasses.replace(alarm, held_out=held_out),
            suspects=tuple(each.path for each in suspects),
            digests=tuple(each.digest for each in trusted),
            other_digests=tuple(each.digest for each in suspects),
            grids=tuple(sorted({each.grid for each in trusted})),
        )

    @classmethod
    def load(cls, path: PathLike, *, method: Own = None, cache: bool = True) -> "Inspector":
        """The inspector that `save` wrote. `method` is as in `load_model`."""
        model, arrays, extra = read_model(path, method)
        if "bank" not in extra:
            raise InputError(f"{path} is not a saved inspector; `fsl-jax inspect --save` makes one")
        stored = extra if "alarm" in extra else migrations.inspector_3(extra, arrays)
        return cls(
            AtScales(model, tuple(Scale(*each) for each in stored["scales"])),
            cache,
            tuple(arrays[name] for name in stored["bank"]),
            alarm_from_json(stored["alarm"]),
            digests=tuple(stored["digests"]),
            other_digests=tuple(stored["other_digests"]),
            grids=tuple(map(tuple, stored["grids"])),
        )

    def save(self, path: PathLike) -> None:
        """Write one file with the model, the patches in random order, and the threshold.

        A name that ends in `.onnx` gives a file that `OnnxInspector` runs with no JAX.
        """
        if Path(path).suffix.lower() == ".onnx":
            if not self.grids and isinstance(self.model, Backbone):
                raise InputError(
                    "an earlier release saved this inspector without its examples' proportions, "
                    "which an ONNX file needs; make it again from the images"
                )
            parts = self.at_scales, self._mixing, self._blocks, self.shapes, self.alarm
            return write_onnx_inspector(*parts, path)
        bank = {f"bank/{number}": layer for number, layer in enumerate(self.bank)}
        extra = {name: vars(self)[name] for name in ("digests", "other_digests", "grids")}
        extra |= {
            "scales": self.at_scales.scales,
            "bank": list(bank),
            "alarm": alarm_as_json(self.alarm),
        }
        return write_model(self.model, path, INSPECTOR, bank, extra)

    def with_false_alarms(self, rate: float) -> "Inspector":
        """An inspector whose threshold flags at most this share of good images, on average."""
        return self._with_alarm(dataclasses.replace(self.alarm, false_alarms=rate, fixed=None))

    def with_threshold(self, threshold: float) -> "Inspector":
        """An inspector that flags each anomaly over `threshold`."""
        return self._with_alarm(dataclasses.replace(self.alarm, fixed=float(threshold)))

    def with_bad(
        self,
        bad: Images,
        *,
        keep_threshold: bool = False,
        skip_unreadable: bool = False,
        progress: Progress = unwatched,
    ) -> "Inspector":
        """An inspector whose threshold best tells these defective parts from the good ones.

        `alarm` then says what it expects to miss, from these parts and no earlier ones. With
        `keep_threshold`, that is all that changes.
        """
        reader, anomalies, twice = Reader(skip_unreadable, progress), dict[int, float](), []
        for image, found in inspections(self, listed(bad, reader), reader):
            anomalies[digest := digest_of_part(image)] = found.anomaly
            twice += [found.path] * (digest in self.digests)
        if twice:
            raise InputError(
                f"{counted(len(twice), 'bad part is', 'bad parts are')} among the good examples "
                f"too; keep each on one side only: {some_of(twice)}"
            )
        if not anomalies:
            raise nothing_readable(argument("bad"))
        alarm = dataclasses.replace(self.alarm, bad=np.sort([*anomalies.values()]))
        changed = self._with_alarm(alarm if keep_threshold else fitted_to(alarm, alarm.bad))
        seen = tuple(sorted({*self.other_digests, *anomalies}))
        return dataclasses.replace(changed, other_digests=seen)

    @property
    def model(self) -> Encoder:
        """The encoder."""
        return self.at_scales.model

    @property
    def threshold(self) -> float | None:
        """The anomaly over which an image is flagged, or None with too few examples."""
        return self.alarm.threshold

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The heights and widths at which it sees its examples."""
        model = self.at_scales
        grid_of = {s[:2]: feature_shapes(model, [MAPS], s).maps[0].shape[1:3] for s in model.shapes}
        known: list[tuple[int, ...]] = [
            shape for shape, grid in grid_of.items() if grid in self.grids
        ]
        return known or [model.preprocessing.shape[:2]]  # an earlier release kept no grids

    def inspect(self, images: Images) -> list[Inspection]:
        """An `Inspection` for each image, in their order. No image affects another."""
        return list(self.stream(images))

    def stream(
        self, images: Images, *, skip_unreadable: bool = False, progress: Progress = unwatched
    ) -> Iterator[Inspection]:
        """Each image's `Inspection` as soon as it is ready. An iterator is read image by image."""
        reader = Reader(skip_unreadable, progress)
        most = 1 if isinstance(images, Iterator) else None  # a camera's next frame may be far off
        return (found for _, found in inspections(self, listed(images, reader), reader, most))

    @cached_property
    def _mixing(self) -> Mixing:
        return Mixing.of(self.at_scales)

    @cached_property
    def _blocks(self) -> list[Blocks]:
        return list(map(even_blocks, self.bank))

    def _embedded(
        self, sources: Iterable[ImageSource], reader: Reader, most: int | None = None
    ) -> Iterator[Embedded]:
        embedder = Embedder(self.at_scales, self.cache, reader)
        for chunk in embedder.chunks(sources, [MAPS], most=most):
            yield from map(chunk.__getitem__, range(len(chunk)))

    def _with_alarm(self, alarm: Alarm) -> "Inspector":
        return dataclasses.replace(self, alarm=alarm)


def inspections(
    inspector: Inspector, sources: Iterable[ImageSource], reader: Reader, most: int | None = None
) -> Iterator[tuple[Embedded, Inspection]]:
    """Each image that can be read, and what the inspector says of it."""
    for image in inspector._embedded(sources, reader, most):
        anomaly, heat = anomaly_and_heat(inspector._mixing, image.features.maps, inspector._blocks)
        found = float(anomaly), np.asarray(heat), inspector.threshold
        yield image, inspection_of(str(image.paths), image.sources, *found)


def _encoder_of(model: Encoder | PathLike, fast: bool) -> Encoder:
    model = FOR_INSPECTION if model == AUTO else model
    encoder = member_with_maps(model if isinstance(model, Encoder) else load_model(model))
    return made_fast(encoder, smaller=False) if fast else encoder


def _scales_for(model: Encoder, fast: bool) -> tuple[Scale, ...]:
    if not isinstance(model, Backbone):
        return (Scale(),)
    return FAST_SCALES if fast else SCALES


def _judged(examples: Sequence[GoodExample], mixing: Mixing, screen: bool) -> Judgement:
    sketches, digests = map(np.array, zip(*((e.sketch, e.digest) for e in examples), strict=True))
    groups = copies.held_out_together(copies.first_copies(sketches, digests))
    bank = list(map(blocks_of, zip(*(each.patches for each in examples), strict=True)))
    judged = np.flatnonzero([bool(each.maps) for each in examples])
    return judgement_of(
        lambda row: distances_by_block(examples[row].maps, bank), mixing, groups, judged, screen
    )


def _about_suspects(paths: list[str]) -> str:
    return (
        f"left out {counted(len(paths), 'good example')} that may be defective, being much odder "
        f"than the others: {some_of(paths, len(paths))}. Look at each, and if all are sound, use "
        f"{argument('keep_suspects', True)}"
    )
