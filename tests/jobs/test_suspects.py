"""Defective parts among the good examples, and thresholds from bad parts."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.special import ndtr

from fsl_jax import Alarm, InputError
from fsl_jax.jobs.alarm import fitted_to
from fsl_jax.jobs.suspects import SIGNIFICANCE, outliers


def test_a_normal_sample_has_an_outlier_as_often_as_the_test_states():
    draws = np.random.default_rng(0).normal(size=(4000, 20))
    assert np.mean([len(outliers(each, 1)) for each in draws]) == pytest.approx(SIGNIFICANCE, 0.3)


def test_two_outliers_do_not_mask_each_other():
    scores = np.append(np.random.default_rng(0).normal(size=18), [6.0, 6.1])
    assert outliers(scores, 2).tolist() == [19, 18]
    assert outliers(-scores, 2).tolist() == []


anomalies = st.lists(st.integers(0, 30), min_size=1, max_size=12).map(lambda x: np.array(x, float))


@given(anomalies, anomalies)
def test_no_threshold_makes_fewer_mistakes_than_the_one_from_bad_parts(good, bad):
    def mistakes(threshold):
        return np.mean(good > threshold) + np.mean(bad <= threshold)

    if (fewest := min(map(mistakes, range(31)))) >= 1:
        with pytest.raises(InputError, match="no odder"):
            fitted_to(Alarm(good), bad)
    else:
        assert mistakes(fitted_to(Alarm(good), bad).threshold) == pytest.approx(fewest)


@pytest.mark.parametrize(("apart", "count"), [(1, 3), (2, 10), (3, 3), (5, 5)])
def test_the_mistakes_that_bad_parts_lead_it_to_expect_are_at_most_a_tenth_short(apart, count):
    rng, stated, real = np.random.default_rng(0), [], []
    for _ in range(300):
        good, bad = rng.normal(10, 1, 20), rng.normal(10 + apart, 1, count)
        if bad.max() > good.min():
            alarm = fitted_to(Alarm(good), bad)
            stated.append((alarm.expected_false_alarms, alarm.expected_misses))
            real.append((ndtr(10 - alarm.threshold), ndtr(alarm.threshold - 10 - apart)))
    assert (np.mean(real, axis=0) <= 1.1 * np.mean(stated, axis=0)).all()
