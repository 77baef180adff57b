import numpy as np
import pytest
from scipy.special import softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from fsl_jax.calibration import calibration_error
from fsl_jax.heads.auto.head import Auto
from fsl_jax.heads.auto.pool import refine
from tests.helpers import assert_close, clusters, noise


def test_scores_and_doubt_are_those_of_gaussian_processes_refitted_without_each_example():
    support, labels, query = clusters((3, 3, 3))
    auto = Auto(support, labels, 3, (12,))

    def by_peers(rows, points):
        total = 0
        for weight, candidate in zip(auto.fit.weights, auto.fit.candidates, strict=True):
            width = (2 * auto.fit.sharpness * candidate.metric[0]) ** -0.5
            peer = GaussianProcessRegressor(RBF(width), alpha=candidate.penalty, optimizer=None)
            mean, spread = peer.fit(support[rows], np.eye(3)[labels[rows]]).predict(points, True)
            total += weight * (mean - spread**2 - candidate.penalty)
        return total

    assert_close(auto.verdict(query).closeness, by_peers(np.arange(9), query), 1e-3)
    left_out = [by_peers(np.arange(9) != n, support[n : n + 1])[0] for n in range(9)]
    assert_close(auto.fit.held_out.closeness, np.array(left_out), 1e-3)


def test_the_examples_choose_the_layers_that_tell_their_classes_apart():
    support, labels, _ = clusters((6, 6, 6), spread=0.7)
    features = np.concatenate([noise(18, 6 * 12), support], axis=1)
    metric = Auto(features, labels, 3, (12,) * 7).fit.metric
    assert metric[-1] > 2 * metric[:-1].max()


@pytest.mark.parametrize("spread", [1.0, 3.0])
def test_confidence_follows_accuracy_on_easy_and_hard_classes(spread):
    stated, right = [], []
    for seed in range(20):
        support, labels, query = clusters((8, 8, 8), seed=seed, spread=spread)
        chances = softmax(Auto(support, labels, 3, (12,)).verdict(query).logits, axis=1)
        stated += chances.max(axis=1).tolist()
        right += (chances.argmax(axis=1) == np.arange(3).repeat(5)).tolist()
    assert calibration_error(np.array(stated), np.array(right)) < 0.13


def test_refinement_helps_one_shot_and_leaves_a_lone_query_alone():
    gains = []
    for seed in range(10):
        support, labels, query = clusters((1, 1, 1), seed=seed, queries=20)
        auto, truth = Auto(support, labels, 3, (12,)), np.arange(3).repeat(20)
        logits, known, asked = auto.verdict(query).logits, *map(auto.vectors, (support, query))
        refined = refine(known, labels, asked, logits)
        gains.append(np.mean(refined.argmax(1) == truth) - np.mean(logits.argmax(1) == truth))
        assert_close(refine(known, labels, asked[:1], logits[:1]), softmax(logits[:1], axis=1))
    assert np.mean(gains) > 0.02
