"""A head may be made of heads, and `Fitted` need not know."""

from dataclasses import dataclass

import numpy as np
import pytest

from fsl_jax import Features
from fsl_jax.features import PendingMaps
from fsl_jax.heads import Auto, Head, Mean, Parts, Ridge, Verdict
from fsl_jax.heads.fitted import fit, fitted_and_held_out
from fsl_jax.heads.scenes import Scenes, borders_of
from tests.helpers import assert_close, clusters, noise


@dataclass(frozen=True)
class Sum(Head):
    reads, compiled = ("vector", "layers"), False
    heads: tuple

    def fit(self, features, labels, way):
        return [fit(head, features, labels, way) for head in self.heads]

    def score(self, state, query):
        return sum(fitted.verdict(query).scores for fitted in state)

    def fit_held_out(self, features, labels, way, most):
        found = [fitted_and_held_out(head, features, labels, way, most) for head in self.heads]
        logits = sum(fitted.temperature * held.verdict.scores for fitted, held in found)
        return [each for each, _ in found], found[0][1]._replace(verdict=Verdict(logits, logits))


def test_the_sum_of_two_heads_logits_is_a_head_like_any_other():
    support, labels, query = clusters((4, 4, 4))
    support, query, heads = Features(support), Features(query), (Auto(), Ridge())
    fitted = fit(Sum(heads), support, labels, 3)
    logits = sum(fit(head, support, labels, 3).verdict(query).scores for head in heads)
    assert_close(fitted.verdict(query).scores, fitted.temperature * logits)
    assert len(fitted.trials.rows) == 12


def test_scenes_answer_by_parts_and_only_they_get_maps():
    vectors, labels, _ = clusters((3, 3, 3), spread=0.1)
    white = np.full((9, 24, 24, 3), 255, np.uint8)
    examples = Features(vectors, maps=(noise(9, 3, 3, 8),), border=borders_of(white))
    maps, asked = noise(2, 3, 3, 8, seed=1), []

    def compute(rows):
        asked.extend(rows.tolist())
        return (maps[rows],)

    busy = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)
    far = np.stack([vectors[0], -vectors.sum(axis=0)])
    queries = Features(
        far, maps=PendingMaps(np.arange(2), compute), border=borders_of(np.stack([white[0], busy]))
    )
    found = fit(Scenes(Mean(), 1.0), examples, labels, 3).verdict(queries).scores
    whole = fit(Mean(), examples, labels, 3).verdict(queries).scores
    parts = fit(Parts(), examples, labels, 3, most_trials=0).verdict(Features(maps=(maps,))).scores
    assert_close(found, np.stack([whole[0], parts[1]]))
    assert asked == [1]


@pytest.mark.parametrize("head", [Auto(), Parts(axes=4, best=3), Ridge()])
def test_examples_labelled_minus_one_take_no_part_and_an_empty_class_never_wins(head):
    vectors, labels, query = clusters((3, 4, 3))
    features = Features(vectors, maps=(noise(10, 3, 3, 8),))
    query, absent = Features(query, maps=(noise(15, 3, 3, 8, seed=1),)), [0, 5]
    kept, given = np.delete(np.arange(10), absent), labels.copy()
    given[absent] = -1
    if head.reads == ("vector",):
        features, query = features.vector, query.vector
    found = head.score(head.fit(features, given, 4), query)
    assert_close(found[:, :3], head.score(head.fit(features[kept], labels[kept], 3), query), 2e-3)
    assert (found[:, 3] == -np.inf).all()
    assert head.fit_held_out(features, given, 4, 99)[1].rows.tolist() == kept.tolist()
