import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_curve

from fsl_jax.evaluation.error_rates import equal_error, equal_error_interval, error_rates


@given(st.integers(0, 999))
def test_the_rates_are_read_from_scikit_learns_curve(seed):
    rng = np.random.default_rng(seed)
    genuine, impostors = rng.normal(2, 1, 50).round(1), rng.normal(0, 1, 300).round(1)  # with ties
    scores, same = np.concatenate([genuine, impostors]), np.arange(350) < 50
    false, true, _ = roc_curve(same, scores, drop_intermediate=False)
    found = error_rates(genuine, impostors, np.arange(700).reshape(-1, 2))
    assert found["tar_at_far"] == {"0.01": pytest.approx(true[false <= 0.01].max()), "0.001": None}
    assert np.minimum(false, 1 - true).max() - 1e-9 <= found["eer"]
    assert found["eer"] <= np.maximum(false, 1 - true).min() + 1e-9


def test_equal_error_of_two_normals_and_of_the_extremes():
    impostors = norm.ppf(np.linspace(0, 1, 2001)[1:-1])
    assert equal_error(impostors + 2, impostors) == pytest.approx(norm.cdf(-1), abs=1e-3)
    assert [equal_error(np.full(3, s), np.zeros(4)) for s in (1, 0, -1)] == [0, 0.5, 1]


@pytest.mark.parametrize("people", [8, 40])
def test_the_interval_holds_the_true_rate_although_one_persons_trials_are_alike(people):
    """Half of a score's variance comes from the people in it, so the true rate is known."""
    rng, truth, held, widths = np.random.default_rng(0), norm.cdf(-1 / np.sqrt(2)), [], []
    own = np.arange(people).repeat(30)
    for _ in range(60):
        other = (own + rng.integers(1, people, len(own))) % people
        steady, common = rng.normal(size=(2, people))
        genuine = 2 + steady[own] + rng.normal(size=len(own))
        impostors = (common[own] + common[other]) / np.sqrt(2) + rng.normal(size=len(own))
        identities = np.stack([np.tile(own, 2), np.append(own, other)], axis=1)
        low, high = equal_error_interval(genuine, impostors, identities)
        held.append(low <= truth <= high)
        widths.append(high - low)
    assert np.mean(held) >= 0.9 and np.mean(widths) < 1.2 / np.sqrt(people)
    assert equal_error_interval(genuine, impostors, identities) == (low, high)


def test_no_mistake_among_a_few_people_promises_little():
    own = np.arange(4).repeat(50)
    identities = np.stack([np.tile(own, 2)] * 2, axis=1)
    assert equal_error_interval(np.ones(200), np.zeros(200), identities) == (
        0,
        pytest.approx(0.6, 0.01),
    )
