import numpy as np
import pytest
from scipy.special import softmax
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import Ridge

from fsl_jax import Features
from fsl_jax.calibration import calibration_error
from fsl_jax.heads import Auto
from fsl_jax.heads.auto.regression import solve_through_anchors
from fsl_jax.heads.fitted import fit
from tests.helpers import assert_close, clusters, noise, unit


def test_scores_and_doubt_are_those_of_gaussian_processes_refitted_without_each_example():
    support, labels, query = clusters((3, 3, 3))
    state, held_out = Auto().fit_held_out(Features(support), labels, 3, 9)

    def by_peers(rows, points):
        total = 0
        for (factor,), penalty, _, share in state.candidates:
            peer = GaussianProcessRegressor(
                RBF((2 * factor) ** -0.5), alpha=penalty, optimizer=None
            )
            peer.fit(unit(support[rows]), np.eye(3)[labels[rows]])
            mean, spread = peer.predict(unit(points), True)
            total += share * (mean - spread**2 - penalty)
        return total

    found = Auto().judge(state, Features(query)).likeness
    assert_close(found, by_peers(np.arange(9), query), 1e-3)
    left_out = [by_peers(np.arange(9) != n, support[n : n + 1])[0] for n in range(9)]
    assert_close(held_out.verdict.likeness, np.array(left_out), 1e-3)


def test_through_anchors_it_is_ridge_regression_on_all_the_examples():
    points, labels, _ = clusters((7, 7, 7))
    kernel, targets = np.exp(unit(points) @ unit(points[::3]).T - 1), np.float32(np.eye(3)[labels])
    solved = solve_through_anchors(kernel.__getitem__, np.arange(0, 21, 3), targets, 0.2)
    inputs = kernel @ np.linalg.inv(np.linalg.cholesky(kernel[::3] + 0.2 * np.eye(7))).T

    def by_ridge(rows):
        return Ridge(0.2, fit_intercept=False).fit(inputs[rows], targets[rows]).predict(inputs)

    assert_close(kernel @ solved.solution.weights, by_ridge(np.arange(21)), 1e-3)
    left_out = [by_ridge(np.arange(21) != n)[n] for n in range(21)]
    assert_close(targets - solved.errors, np.array(left_out), 1e-3)


@pytest.mark.parametrize("most_anchors", [60, 999])
def test_examples_past_its_limits_still_count(most_anchors):
    """The latest examples alone show a second look of class 0."""
    support, labels, query = clusters((40, 40, 40, 10), spread=0.3)
    head = Auto(most_compared=30, most_anchors=most_anchors)
    fitted = fit(head, Features(support), labels % 3, 3)
    assert fitted.verdict(Features(query)).ranking.argmax(1).tolist() == [
        *np.repeat([0, 1, 2, 0], 5)
    ]
    assert len(fitted.trials.rows) == 130


def test_the_examples_choose_the_layers_that_tell_their_classes_apart():
    support, labels, _ = clusters((6, 6, 6), spread=0.7)
    features = Features(support, tuple(unit(noise(18, 12, seed=seed)) for seed in range(6)))
    weights = fit(Auto(), features, labels, 3).part_weights
    assert weights[-1] > 2 * weights[:-1].max()


@pytest.mark.parametrize("spread", [1.0, 3.0])
def test_confidence_follows_accuracy_on_easy_and_hard_classes(spread):
    stated, right = [], []
    for seed in range(20):
        support, labels, query = clusters((8, 8, 8), seed=seed, spread=spread)
        logits = fit(Auto(), Features(support), labels, 3).verdict(Features(query)).scores
        stated += softmax(logits, axis=1).max(axis=1).tolist()
        right += (logits.argmax(axis=1) == np.arange(3).repeat(5)).tolist()
    assert calibration_error(np.array(stated), np.array(right)) < 0.13


def test_refinement_helps_one_shot_and_leaves_a_lone_query_alone():
    gains, truth = [], np.arange(3).repeat(20)
    for seed in range(10):
        support, labels, query = clusters((1, 1, 1), seed=seed, queries=20)
        support, query = Features(unit(support)), Features(unit(query))
        fitted = fit(Auto(), support, labels, 3)
        logits = (verdict := fitted.verdict(query)).scores
        refined = fitted.taught(verdict, query, support, labels).ranking
        gains.append(np.mean(refined.argmax(1) == truth) - np.mean(logits.argmax(1) == truth))
        alone = fitted.taught(fitted.verdict(query[:1]), query[:1], support, labels)
        assert_close(alone.ranking, softmax(logits[:1], 1))
    assert np.mean(gains) > 0.02
