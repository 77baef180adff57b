import math
from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st

from fsl_jax.patches import best_cosines, distance_to_bank, match_maps, match_patches
from tests.helpers import assert_close, noise, unit

pytestmark = pytest.mark.usefixtures("strict")


def best_by_loop(patches, others):
    return np.array([max(float(patch @ other) for other in others) for patch in patches])


@given(st.integers(0, 999), st.sampled_from([1, 3, 50]))
def test_a_match_is_the_mean_of_the_best_of_each_patchs_best(seed, best):
    example, query = unit(noise(7, 4, seed=seed)), unit(noise(9, 4, seed=seed + 1))
    expected = np.sort(best_by_loop(example, query))[-best:].mean()
    assert_close(match_patches(example, query, best=best), expected)
    assert_close(match_patches(example[::-1], query[::-1], best=best), expected)


@given(st.integers(0, 999), st.lists(st.booleans(), min_size=9, max_size=9).filter(any))
def test_a_distance_is_to_the_nearest_patch_that_the_mask_marks(seed, marks):
    patches, bank, mask = unit(noise(7, 4, seed=seed)), unit(noise(9, 4)), np.array(marks)
    assert_close(distance_to_bank(patches, bank, mask), 1 - best_by_loop(patches, bank[mask]))


def test_clutter_in_the_query_never_lowers_a_match():
    example, clutter = unit(noise(7, 4)), unit(noise(30, 4, seed=1))
    assert match_patches(example, np.concatenate([clutter, example])) == pytest.approx(1)


@pytest.mark.parametrize(
    "function", [partial(match_patches, best=3), best_cosines, distance_to_bank]
)
def test_they_work_under_jit_vmap_and_grad(function):
    first, second, step = unit(noise(2, 7, 4)), unit(noise(9, 4, seed=1)), noise(7, 4, seed=2)
    mapped = jax.jit(jax.vmap(function, (0, None)))(first, second)
    assert_close(mapped, np.stack([function(each, second) for each in first]))

    def total(patches):
        return function(patches, second).sum()

    slope = (total(first[0] + 1e-3 * step) - total(first[0] - 1e-3 * step)) / 2e-3
    assert_close((jax.grad(total)(first[0]) * step).sum(), slope, 1e-2)


def test_whole_maps_match_as_in_a_plain_loop():
    a, b = unit(noise(2, 2, 3, 4)), unit(noise(3, 2, 3, 4, seed=1))

    def one_way(first, second):
        places = list(np.ndindex(2, 3))
        return np.mean(
            [
                max(first[p] @ second[q] - 2 * math.dist(p, q) ** 2 / 9 for q in places)
                for p in places
            ]
        )

    for others in (a, b):
        expected = [[(one_way(x, y) + one_way(y, x)) / 2 for y in others] for x in a]
        assert_close(match_maps(a, others), np.array(expected))
    assert np.isfinite(jax.jit(jax.grad(lambda a: match_maps(a, a).sum()))(a)).all()
