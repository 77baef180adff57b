"""What stands beside an answer: the examples that gave it, and the region where parts matched."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fsl_jax.data.images.opening import open_image
from fsl_jax.errors import InputError
from fsl_jax.features import with_maps
from fsl_jax.heads.fitted import Fitted
from fsl_jax.heads.parts import Parts, Patches, example_scores, matched_places
from fsl_jax.heads.scenes import Scenes
from fsl_jax.jobs.embedder import Embedded, Embedder
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.prediction import Prediction
from fsl_jax.models.similarity import Similarity

SIZES = np.geomspace(0.2, 1.4, 9)  # of a product in a scene, against that in its example
SLACK = 1.5  # patches, by which a match may miss its place

Region = tuple[float, float, float, float]
Explain = Callable[[Embedded, list[Prediction], np.ndarray], list[Prediction]]


def explainer(embedder: Embedder, fitted: Fitted, examples: Examples, count: int) -> Explain:
    """A function that adds `count` examples and a region to predictions, given their ranking.

    The examples are the best outcome's nearest, and last the runner-up's. Where parts gave the
    answer, their matches say what is near. Otherwise the similarity of `search` does.
    """
    if not (count and len(examples)):
        return lambda queries, predictions, ranking: predictions
    similarity = Similarity.of(embedder.model)
    if not similarity.learned:  # a learned one would gain only a threshold
        with suppress(InputError):  # too few examples to teach anything
            similarity = Similarity.fitted_to(embedder.model, *examples.for_pairs())
    fitted_rows = examples.distinct  # in the order in which the head has them
    points = similarity.points(examples.features[fitted_rows])
    labels, paths = examples.labels[fitted_rows], examples.images.paths[fitted_rows]

    def explained(
        query: Embedded, answer: Prediction, ranking: np.ndarray, likeness: np.ndarray
    ) -> Prediction:
        if parts := _answering_parts(fitted, query):
            maps = with_maps(embedder.with_pending_maps(query))[0].maps
            likeness = np.asarray(example_scores(*parts, maps))
        order, ranked = np.argsort(-likeness, kind="stable"), np.argsort(-ranking, kind="stable")
        others = order[np.isin(labels[order], ranked[1:2])][: count > 1]
        rows = [*order[labels[order] == ranked[0]][: count - len(others)], *others]
        nearest = tuple((examples.outcomes[labels[row]], paths[row]) for row in rows)
        region = None
        if parts and answer.label is not None:
            found = of_one_copy(*matched_places(parts[1], maps, rows[0], parts[0].best))
            region = _region(embedder, query, found, maps[len(maps) // 2].shape[1::-1])
        return dataclasses.replace(answer, nearest=nearest, region=region)

    def explain(
        queries: Embedded, answers: list[Prediction], ranking: np.ndarray
    ) -> list[Prediction]:
        raw = similarity.of_all(similarity.points(queries.features), points)
        return [explained(queries[n : n + 1], a, ranking[n], raw[n]) for n, a in enumerate(answers)]

    return explain


def of_one_copy(own: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The largest set of matches that one copy of the example explains, at some size and place.

    A shelf often holds several copies, and each may take some of the matches.

    >>> own = np.array([[0, 0], [4, 0], [0, 4], [4, 4]])
    >>> of_one_copy(own, np.array([[1, 1], [3, 1], [1, 3], [12, 3]])).tolist()
    [[1, 1], [3, 1], [1, 3]]
    """
    corners = found[None] - SIZES[:, None, None] * own[None]  # where each match puts that copy
    agree = np.linalg.norm(corners[:, :, None] - corners[:, None], axis=-1) <= SLACK
    groups = agree.reshape(-1, len(found))
    return found[groups[groups.sum(axis=1).argmax()]]


def _answering_parts(fitted: Fitted, query: Embedded) -> tuple[Parts, Patches] | None:
    """The head and its state, if parts gave this query's answer."""
    if isinstance(fitted.head, Scenes) and fitted.head.are_scenes(fitted.state, query.features)[0]:
        fitted = fitted.state.parts
    return (fitted.head, fitted.state) if isinstance(fitted.head, Parts) else None


def _region(
    embedder: Embedder, query: Embedded, places: np.ndarray, grid: tuple[int, ...]
) -> Region:
    """Around these columns and rows of the `grid`, which may not span the whole image."""
    seen = (np.array([places.min(axis=0), places.max(axis=0) + 1]) / grid).T
    share = np.array(embedder.model.preprocessing.share_seen(open_image(query.sources[0])))[:, None]
    (left, right), (top, bottom) = np.clip(0.5 + (seen - 0.5) * share, 0, 1).tolist()
    return left, top, right, bottom
