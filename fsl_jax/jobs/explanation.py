"""What stands beside an answer: the nearest examples, and the region where parts matched."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fsl_jax.data.images.opening import open_image
from fsl_jax.errors import InputError
from fsl_jax.features import with_maps
from fsl_jax.heads.fitted import Fitted
from fsl_jax.heads.parts import Parts, matched_places
from fsl_jax.heads.scenes import Scenes
from fsl_jax.jobs.embedder import Embedded, Embedder
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.prediction import Prediction
from fsl_jax.models.similarity import Similarity

OUTLYING = 1.5  # times the usual distance from the middle of the matches

Region = tuple[float, float, float, float]


def explainer(
    embedder: Embedder, fitted: Fitted, examples: Examples, count: int
) -> Callable[[Embedded, list[Prediction]], list[Prediction]]:
    """A function that gives each prediction its `count` nearest examples, and its region.

    They are the nearest by the similarity of `search`, with the examples as its support set.
    """
    if not (count and len(examples)):
        return lambda queries, predictions: predictions
    similarity = Similarity.of(embedder.model)
    if not similarity.learned:  # a learned one would gain only a threshold
        with suppress(InputError):  # too few examples to teach anything
            similarity = Similarity.fitted_to(embedder.model, *examples.for_pairs())
    points, paths = similarity.points(examples.features), examples.images.paths

    def explained(query: Embedded, answer: Prediction, raw: np.ndarray) -> Prediction:
        label = examples.outcomes.index(answer.top[0][0])
        region = _region_of(embedder, fitted, query, label)
        # Where parts have answered, whole pictures mislead, so the class's own come first.
        rows = np.lexsort((-raw, (examples.labels != label) & bool(region)))[:count]
        nearest = tuple((examples.outcomes[examples.labels[n]], paths[n]) for n in rows)
        return dataclasses.replace(answer, nearest=nearest, region=region)

    def explain(queries: Embedded, predictions: list[Prediction]) -> list[Prediction]:
        raw = similarity.of_all(similarity.points(queries.features), points)
        return [explained(queries[n : n + 1], each, raw[n]) for n, each in enumerate(predictions)]

    return explain


def _region_of(embedder: Embedder, fitted: Fitted, query: Embedded, label: int) -> Region | None:
    """Where in one query the class was found, if its parts gave the answer."""
    if isinstance(fitted.head, Scenes) and fitted.head.are_scenes(fitted.state, query.features)[0]:
        fitted = fitted.state.parts
    if not isinstance(fitted.head, Parts):
        return None
    maps = with_maps(embedder.with_pending_maps(query))[0].maps
    places = matched_places(fitted.state, maps, label, fitted.head.best)
    found = np.argwhere(places.T)
    apart = np.linalg.norm(found - np.median(found, axis=0), axis=1)
    together = found[apart <= OUTLYING * np.median(apart)]
    seen = (np.array([together.min(axis=0), together.max(axis=0) + 1]) / places.T.shape).T
    share = np.array(embedder.model.preprocessing.share_seen(open_image(query.sources[0])))[:, None]
    (left, right), (top, bottom) = np.clip(0.5 + (seen - 0.5) * share, 0, 1).tolist()
    return left, top, right, bottom
