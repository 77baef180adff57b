"""Inspectors from many draws of one set's examples. `python -m experiments.parts` prints them.

Each image is matched with each example once, and a draw takes its examples' part of that table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import jax
import numpy as np

from fsl_jax import Alarm, InputError, Inspection, Inspector
from fsl_jax.calibration import roc_auc
from fsl_jax.data.images.opening import open_image
from fsl_jax.data.sources.inspection_sets import GOOD, marked_pixels, read_inspection_set
from fsl_jax.features import MAPS
from fsl_jax.jobs import copies
from fsl_jax.jobs.embedder import Embedder
from fsl_jax.jobs.heat import Mixing, anomaly_of, blocks_of, distances_by_block, heat_of
from fsl_jax.jobs.measure_inspector import pixel_counts, pixel_roc_auc
from fsl_jax.jobs.suspects import judgement_of

FEW, MOST_EXAMPLES = 4, 31  # an inspector keeps only a sample of the patches of more
INTRUDERS, AMONG, DRAWS = 12, 20, 100


@dataclass(frozen=True)
class Matches:
    """The images are the examples, then the defects that may intrude, then the other tests.

    `distances` has each image's `distances_by_block` to the examples and the intruders.
    """

    examples: int
    mixing: Mixing
    distances: list[list[np.ndarray]]
    deepest: list[np.ndarray]
    marked: list[np.ndarray]
    defective: np.ndarray
    pictures: np.ndarray

    @classmethod
    def of(cls, place: Path, model: str, fast: bool = False, intruders: int = INTRUDERS) -> Self:
        if not ((found := read_inspection_set(place)) and len(found.examples) >= FEW):
            raise InputError(f"{place} needs {FEW} or more in examples, and test/good")
        good = found.examples[:MOST_EXAMPLES]
        bad = [file for kind, files in found.kinds.items() if kind != GOOD for file in files]
        intruding = [bad[n * len(bad) // intruders] for n in range(min(intruders, len(bad)))]
        others = [file for file in bad if file not in intruding]
        files = [*good, *intruding, *others, *found.kinds[GOOD]]
        encoder = Inspector.from_examples(good[0], model, fast=fast).at_scales
        chunks = Embedder(encoder).chunks(files, [MAPS])
        images = [chunk[row] for chunk in chunks for row in range(len(chunk))]
        layers = zip(*(i.features.maps for i in images[: len(good) + len(intruding)]), strict=True)
        bank = [blocks_of([maps.reshape(-1, maps.shape[-1]) for maps in each]) for each in layers]
        sketches, digests = np.array([i.sketches for i in images]), [i.digests for i in images]
        return cls(
            len(good),
            Mixing.of(encoder),
            [jax.device_get(distances_by_block(each.features.maps, bank)) for each in images],
            [each.features.maps[-1] for each in images],
            [marked_pixels(found.masks.get(f.name, []), open_image(f).size) for f in files],
            np.array([file in bad for file in files]),
            copies.first_copies(sketches, np.array(digests)),
        )

    def measured(self, chosen: Sequence[int], by_pixel: bool = False) -> dict[str, float]:
        """The figures of an inspector whose good examples are the `chosen` images."""
        given = np.array(chosen)
        held_out, suspects = judgement_of(
            lambda row: [layer[given] for layer in self.distances[given[row]]],
            self.mixing,
            copies.held_out_together(self.pictures[given]),
            np.arange(len(given)),
        )
        trusted, tests = np.delete(given, suspects), np.arange(self.examples, len(self.distances))
        tests = np.setdiff1d(tests, given)
        nearest = [[layer[trusted].min(axis=0) for layer in self.distances[n]] for n in tests]
        anomalies = np.array([anomaly_of(self.mixing, each) for each in nearest])
        bad, threshold = self.defective[tests], Alarm(held_out).threshold
        flagged = anomalies > threshold if threshold else np.full(len(tests), np.nan)
        figures = {
            "roc_auc": roc_auc(anomalies, bad),
            "good_flagged": flagged[~bad].mean(),
            "defects_found": flagged[bad].mean(),
            "good_named": np.any(~self.defective[given[suspects]]),
        }
        if by_pixel:
            heats = map(
                heat_of, [self.mixing] * len(tests), nearest, (self.deepest[n] for n in tests)
            )
            found = (Inspection("", 0, None, np.asarray(heat)) for heat in heats)
            counts = np.sum(list(map(pixel_counts, found, (self.marked[n] for n in tests))), axis=0)
            figures["pixel_roc_auc"] = pixel_roc_auc(counts) or np.nan
        return figures

    def from_few(self) -> dict[str, float]:
        """The mean over each group of `FEW` examples in turn."""
        starts = range(0, self.examples - FEW + 1, FEW)
        return _mean([self.measured(range(n, n + FEW), by_pixel=True) for n in starts])

    def with_intruders(self, count: int) -> dict[str, float]:
        """The mean over draws of `AMONG` examples, of which so many are defective."""
        rng, pool = np.random.default_rng(0), range(self.examples, len(self.distances[0][0]))
        draws = [(rng.permutation(self.examples), rng.permutation(pool)) for _ in range(DRAWS)]
        return _mean([self.measured([*a[: AMONG - count], *b[:count]]) for a, b in draws])


def _mean(figures: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([each[name] for each in figures])) for name in figures[0]}
