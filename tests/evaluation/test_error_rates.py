import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_curve

from fsl_jax.evaluation.error_rates import equal_error, error_rates


@given(st.integers(0, 999))
def test_the_rates_are_read_from_scikit_learns_curve(seed):
    rng = np.random.default_rng(seed)
    genuine, impostors = rng.normal(2, 1, 50).round(1), rng.normal(0, 1, 300).round(1)  # with ties
    scores, same = np.concatenate([genuine, impostors]), np.arange(350) < 50
    false, true, _ = roc_curve(same, scores, drop_intermediate=False)
    found = error_rates(genuine, impostors)
    assert found["tar_at_far"] == {"0.01": pytest.approx(true[false <= 0.01].max()), "0.001": None}
    assert np.minimum(false, 1 - true).max() - 1e-9 <= found["eer"]
    assert found["eer"] <= np.maximum(false, 1 - true).min() + 1e-9


def test_equal_error_of_two_normals_and_of_the_extremes():
    impostors = norm.ppf(np.linspace(0, 1, 2001)[1:-1])
    assert equal_error(impostors + 2, impostors) == pytest.approx(norm.cdf(-1), abs=1e-3)
    assert [equal_error(np.full(3, s), np.zeros(4)) for s in (1, 0, -1)] == [0, 0.5, 1]
