import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

from fsl_jax import distances
from tests.helpers import assert_close, noise

FORMULAS = {
    distances.pairwise_euclidean: math.dist,
    distances.pairwise_squared_euclidean: lambda a, b: math.dist(a, b) ** 2,
    distances.cosine_similarity: lambda a, b: a @ b / math.hypot(*a) / math.hypot(*b),
    distances.pairwise_cosine: lambda a, b: 1 - a @ b / math.hypot(*a) / math.hypot(*b),
}


@pytest.mark.parametrize("function", FORMULAS)
@given(seed=st.integers(0, 999))
def test_equals_a_plain_loop(function, seed):
    a, b = noise(4, 5, seed=seed), noise(3, 5, seed=seed + 1)
    assert_close(function(a, b), np.array([[FORMULAS[function](x, y) for y in b] for x in a]))


@pytest.mark.parametrize("function", [*FORMULAS, distances.euclidean])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_gradients_are_finite_at_distance_zero(function, value, strict):
    assert np.isfinite(jax.grad(lambda x: function(x, x).sum())(jnp.full((3, 2), value))).all()


def test_points_far_from_the_origin_keep_their_distances():
    a, b = noise(4, 5), noise(3, 5, seed=1)
    far = distances.pairwise_euclidean(a + 1000, b + 1000)
    assert_close(far, distances.pairwise_euclidean(a, b), 1e-3)
