import itertools

import numpy as np
import pytest
from hypothesis import given, strategies as st

from fsl_jax.calibration import best_threshold, fit_calibration, roc_auc
from tests.helpers import noise

values = st.lists(st.integers(-4, 4), min_size=1, max_size=9)


@given(values, values)
def test_auc_and_threshold_equal_a_plain_search(positive, negative):
    scores = np.array(positive + negative, float)
    same = np.arange(len(scores)) < len(positive)
    wins = [(p > n) + (p == n) / 2 for p, n in itertools.product(positive, negative)]
    assert roc_auc(scores, same) == pytest.approx(np.mean(wins))
    best = max(np.mean((scores >= cut) == same) for cut in range(-4, 6))
    assert np.mean((scores >= best_threshold(scores, same)) == same) == best


def test_two_unit_gaussians_give_their_known_log_odds():
    same = np.arange(40_000) % 2 == 0
    fitted = fit_calibration(noise(40_000) + np.where(same, 4, 2), same)
    assert (fitted.slope, fitted.offset) == pytest.approx((2, -6), rel=0.03)


@pytest.mark.parametrize("scores", [[5, 6, -5, -6], [1, 1, 1, 1]], ids=["separable", "collapsed"])
def test_degenerate_pairs_give_a_finite_rising_curve(scores):
    fitted = fit_calibration(np.array(scores), np.array([True, True, False, False]))
    assert fitted.slope > 0 and np.isfinite([fitted.slope, fitted.offset, fitted.threshold]).all()
