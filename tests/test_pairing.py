import jax
import numpy as np

from fsl_jax.pairing import pair_per_class, pair_per_sample
from tests.helpers import assert_close, noise

SUPPORT, QUERY = noise(3, 2, 4, 4, 5), noise(6, 4, 4, 5, seed=1)


def test_per_class_pairs_each_query_with_the_mean_of_the_real_shots(strict):
    mask = np.array([[True, True], [True, False], [False, True]])
    pairs = jax.jit(pair_per_class)(SUPPORT, QUERY, mask=mask)
    for query, row in np.ndindex(6, 3):
        mean = SUPPORT[row][mask[row]].mean(0)
        assert_close(pairs[query, row], np.concatenate([mean, QUERY[query]], axis=-1))


def test_per_sample_pairs_each_query_with_each_image(strict):
    pairs = jax.vmap(pair_per_sample)(SUPPORT[None], QUERY[None])[0]
    for query, row, shot in np.ndindex(6, 3, 2):
        expected = np.concatenate([SUPPORT[row, shot], QUERY[query]], axis=-1)
        assert_close(pairs[query, row, shot], expected)


def test_the_gradient_counts_the_pairs_that_an_image_is_in():
    support, query = jax.grad(lambda x: pair_per_class(*x).sum())((SUPPORT, QUERY))
    assert (support == 6 / 2).all() and (query == 3).all()
