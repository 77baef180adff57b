"""Each method's scores, against its formula."""

import math

import jax
import numpy as np
import pytest

from fsl_jax.methods import Matching, Prototypical, Relation, Siamese, Triplet
from tests.helpers import assert_close, noise

SUPPORT, QUERY = noise(3, 2, 4), noise(5, 4, seed=1)
HEAD = {"kernel": noise(4, 1), "bias": noise(1)}


def attention(shots, query):
    cosines = [query @ shot / math.hypot(*query) / math.hypot(*shot) for shot in shots]
    return math.log(np.mean([math.exp(3 * cosine) for cosine in cosines]))


@pytest.mark.parametrize(
    ("method", "formula"),
    [
        (Prototypical(scale=10.0), lambda shots, query: -(math.dist(shots.mean(0), query) ** 2)),
        (Siamese(), lambda shots, query: -math.dist(shots.mean(0), query)),
        (Triplet(), lambda shots, query: -math.dist(shots.mean(0), query)),
        (Matching(scale=3.0), attention),
        (
            Siamese(criterion="verification"),
            lambda shots, query: (abs(shots.mean(0) - query) @ HEAD["kernel"] + HEAD["bias"])[0],
        ),
    ],
)
def test_scores(method, formula):
    scores = method.apply({"params": {"head": HEAD}}, SUPPORT, QUERY, method="score")
    assert_close(scores, np.array([[formula(shots, q) for shots in SUPPORT] for q in QUERY]))


def test_per_sample_relation_scores_are_the_mean_of_the_one_shot_scores():
    support, query = noise(3, 2, 4, 4, 4), noise(5, 4, 4, 4, seed=1)
    variables = jax.jit(
        lambda: Relation().init(jax.random.key(0), support, query, method="score")
    )()

    def score(method, support):
        return jax.jit(lambda: method.apply(variables, support, query, method="score"))()

    each = [score(Relation(), support[:, [shot]]) for shot in range(2)]
    assert_close(score(Relation(pairing="sample"), support), np.mean(each, axis=0))
