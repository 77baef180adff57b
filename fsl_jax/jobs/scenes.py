"""Where `auto` compares parts: for examples on a plain ground, and a query far from them."""

import dataclasses
from typing import Any

import jax
import numpy as np

from fsl_jax.data.images.reading import open_image
from fsl_jax.features import MAPS, Features
from fsl_jax.heads import Auto, Parts, Verdict
from fsl_jax.heads.fitted import Fitted, Scenes, fit
from fsl_jax.heads.metric import parts_of, unit
from fsl_jax.heads.parts import matched_places
from fsl_jax.jobs import copies
from fsl_jax.jobs.embedding import USUAL, Embedded, embed_whole
from fsl_jax.jobs.examples import Examples, embedded_again
from fsl_jax.models.encoder import Encoder

MOST_EXAMPLES = 1000
SHADES = 12  # from the ground's colour
PLAIN_BORDER = 0.4  # the share of a cut-out's border that shows the ground
BUSY = 0.5  # a scene shows less than this much of the examples' share
# Times the usual squared distance between two examples. Synthetic scenes lie past the first, and
# validation classes of plankton and signatures, which are on a plain ground, within the second.
FAR_IF_BUSY, FAR_IF_PLAIN = 1.0, 3.0
QUERIES_AT_ONCE = 64
OUTLYING = 1.5  # times the usual distance from the middle of the matches

Region = tuple[float, float, float, float]


def with_scenes(
    fitted: Fitted, model: Encoder, examples: Examples, cache: bool, earlier: Scenes | None
) -> tuple[Fitted, Examples]:
    """The examples gain their maps if they need them."""
    plain = _plain_border(examples, earlier) if isinstance(fitted.head, Auto) else 0.0
    if plain < PLAIN_BORDER:
        return fitted, examples
    examples = embedded_again(model, examples, [MAPS], cache)
    features, rows = examples.images.features, examples.distinct
    vectors = unit(parts_of(features)[-1][rows])
    usual = np.median((2 - 2 * vectors @ vectors.T)[np.triu_indices(len(rows), 1)])
    # Examples are not like scenes, so holding them out would tell nothing.
    by_parts = fit(Parts(), features, examples.labels, len(examples.outcomes), rows, most_trials=0)
    limits = float(FAR_IF_BUSY * usual), float(FAR_IF_PLAIN * usual)
    scenes = Scenes(by_parts, vectors, *limits, SHADES, BUSY * plain)
    return dataclasses.replace(fitted, scenes=scenes), examples


def _plain_border(examples: Examples, earlier: Scenes | None) -> float:
    """The usual share of it that shows one ground. Without one, backgrounds would match too."""
    images, counts = examples.images, np.bincount(examples.labels, minlength=len(examples.outcomes))
    if not (images.features.layers and counts.all() and len(counts) > 1):
        return 0.0
    if not 1 < len(examples.distinct) <= MOST_EXAMPLES:
        return 0.0
    if any(source is None for source in images.sources):  # they were saved, without their pictures
        return earlier.plain_share / BUSY if earlier else 0.0
    borders = _borders(images.sketches)
    ground = np.median(borders[:, :2, [0, -1]], axis=(0, 1, 2))
    plain = np.abs(borders - ground).max(axis=3) <= SHADES
    return float(np.median(plain.mean(axis=(1, 2))))


def _borders(sketches: Any) -> Any:
    """Top, bottom, left and right."""
    sides = sketches[:, 0], sketches[:, -1], sketches[:, :, 0], sketches[:, :, -1]
    return sketches.__array_namespace__().stack(sides, axis=1).astype(np.float32)


def verdict_for(model: Encoder, fitted: Fitted, queries: Embedded, cache: bool) -> Verdict:
    """The usual verdict, and for each scene that of its parts."""
    scores, likeness, ranking = (np.array(part) for part in fitted.verdict(queries.features))
    if scenes := fitted.scenes:
        far = np.flatnonzero(scenes.are_far(queries.features, _borders(queries.sketches)))
        for start in range(0, len(far), QUERIES_AT_ONCE):
            rows = far[start : start + QUERIES_AT_ONCE]
            found = _by_parts(fitted, scenes.fitted, _maps(model, queries[rows], cache))
            scores[rows], likeness[rows], ranking[rows] = found
    return Verdict(scores, likeness, ranking)


def _by_parts(usual: Fitted, parts: Fitted, queries: Features) -> Verdict:
    """Its likeness is in the usual head's units, so that one scale and one cut serve both."""
    verdict = parts.verdict(queries)
    logits = parts.scale.slope * verdict.likeness + parts.scale.offset
    return verdict._replace(likeness=(logits - usual.scale.offset) / max(usual.scale.slope, 1e-6))


def traced_verdict(model: Encoder, fitted: Fitted, pixels: jax.Array) -> tuple[Features, Verdict]:
    """The features, and the same verdict as one expression, which computes both answers."""
    features = model.features(pixels, [*fitted.head.reads, *[MAPS] * bool(fitted.scenes)])  # type: ignore[arg-type]
    usual = fitted.verdict(features)
    if not fitted.scenes:
        return features, usual
    sketches = copies.traced_sketches(pixels)
    far = fitted.scenes.are_far(features, _borders(sketches))[:, None]
    by_parts = _by_parts(fitted, fitted.scenes.fitted, features)
    chosen = (jax.numpy.where(far, *both) for both in zip(by_parts, usual, strict=True))
    return features, Verdict(*chosen)


def region_of(
    model: Encoder, fitted: Fitted, query: Embedded, label: int, cache: bool
) -> Region | None:
    """Where in one query the class was found, if its parts gave the answer."""
    if fitted.scenes and fitted.scenes.are_far(query.features, _borders(query.sketches))[0]:
        fitted = fitted.scenes.fitted
    if not isinstance(fitted.head, Parts):
        return None
    places = matched_places(
        fitted.state, _maps(model, query, cache)[0].maps, label, fitted.head.best
    )
    found = np.argwhere(places.T)
    apart = np.linalg.norm(found - np.median(found, axis=0), axis=1)
    together = found[apart <= OUTLYING * np.median(apart)]
    seen = (np.array([together.min(axis=0), together.max(axis=0) + 1]) / places.T.shape).T
    share = np.array(model.preprocessing.share_seen(open_image(query.sources[0])))[:, None]
    (left, right), (top, bottom) = np.clip(0.5 + (seen - 0.5) * share, 0, 1).tolist()
    return left, top, right, bottom


def _maps(model: Encoder, queries: Embedded, cache: bool) -> Features:
    if queries.features.maps:
        return queries.features
    return embed_whole(model, queries.sources.tolist(), cache=cache, names=[*USUAL, MAPS]).features
