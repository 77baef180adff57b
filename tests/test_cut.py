import numpy as np
import pytest
from hypothesis import given, strategies as st

from fsl_jax.cut import Cut


@given(st.integers(1, 60), st.floats(0.01, 0.99), st.integers(0, 999))
def test_each_score_in_turn_as_the_new_one_keeps_to_the_rate_and_uses_it(count, rate, seed):
    scores = np.random.default_rng(seed).normal(size=count + 1)
    cuts = [Cut(np.delete(scores, n)) for n in range(count + 1)]
    if rate * (count + 1) < 1 - 1e-9:
        assert (cuts[0].above(rate), cuts[0].below(rate)) == (None, None)
        return
    above = np.mean([new > cut.above(rate) for new, cut in zip(scores, cuts, strict=True)])
    below = np.mean([new < cut.below(rate) for new, cut in zip(scores, cuts, strict=True)])
    assert rate - 1 / (count + 1) < above == below <= rate + 1e-9


@pytest.mark.parametrize("count", [1, 8, 19, 199, 6000, 29_000])
def test_the_lowest_rate_has_a_threshold_and_wastes_little(count):
    cut = Cut(np.arange(float(count)))
    assert cut.above(cut.lowest_rate) == count - 1
    assert cut.lowest_rate * (count + 1) < 1.1


def test_too_few_scores_say_how_many_it_takes():
    message = Cut(np.zeros(8)).too_few("false_alarms", 0.05, "parts")
    assert "needs 19 parts, and there are 8" in message and "false_alarms=0.112" in message
