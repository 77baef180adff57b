from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fsl_jax.kernels import convolution, plain, pooling, tiled, tuned
from fsl_jax.kernels.plain import Moments, Weights
from tests.helpers import assert_close, noise

pytestmark = pytest.mark.usefixtures("optimised")


def value_and_gradients(function, *arguments):
    def pulled_back(*arguments):
        value, pull = jax.vjp(function, *arguments)
        return value, pull(jax.tree.map(lambda leaf: noise(*leaf.shape, seed=9), value))

    return jax.jit(pulled_back)(*arguments)


def assert_same(fast, slow, *arguments):
    assert_close(value_and_gradients(fast, *arguments), value_and_gradients(slow, *arguments), 1e-3)


def weights(inputs):
    # Half of the scales are negative, where pooling and the norm do not commute.
    return Weights(noise(3, 3, inputs, 8, seed=1) / 5, noise(8, seed=2), noise(8, seed=3))


def test_the_plain_convolution_is_the_textbook_sum():
    maps, kernel = noise(4, 5, 2, 3), noise(3, 3, 3, 2)
    result = plain.convolve(maps, kernel, 0)
    for y, x in np.ndindex(2, 3):
        assert_close(result[y, x], np.einsum("hwnc,hwco->no", maps[y : y + 3, x : x + 3], kernel))


@pytest.mark.parametrize(
    ("height", "width", "channels", "padding"),
    [(2, 2, 16, 1), (1, 1, 16, 1), (5, 5, 16, 1), (13, 13, 16, 0), (19, 6, 16, 1), (6, 7, 3, 1)],
)
def test_convolution(height, width, channels, padding):
    fast, slow = (partial(f.convolve, padding=padding) for f in (convolution, plain))
    assert_same(fast, slow, noise(height, width, 3, channels), noise(3, 3, channels, 8))


@pytest.mark.parametrize(("height", "width", "padding"), [(26, 31, 1), (25, 27, 0)])
def test_tile_by_tile_with_an_overlapping_last_tile(height, width, padding):
    fast, slow = (partial(f.convolve, padding=padding) for f in (convolution, plain))
    assert_same(fast, slow, noise(height, width, 2, 16), noise(3, 3, 16, 4))


def test_a_thin_strip_and_wide_filters():
    fast, slow = (partial(f.convolve, padding=1) for f in (tiled, plain))
    assert_same(fast, slow, noise(3, 13, 2, 4), noise(3, 3, 4, 5))
    assert_same(
        partial(convolution.convolve, padding=1), slow, noise(10, 7, 2, 16), noise(3, 3, 16, 24)
    )


def test_pointwise_and_batch_norm():
    assert_same(tuned.pointwise, plain.pointwise, noise(3, 4, 2, 5), noise(5, 6))
    assert_same(tuned.batch_norm, plain.batch_norm, noise(3, 4, 2, 8), *weights(1)[1:], None)


@pytest.mark.parametrize("size", [(4, 4), (5, 7)])
def test_pooling(size):
    assert_same(pooling.max_pool, plain.max_pool, noise(*size, 3, 4))


def test_a_tie_in_pooling_passes_its_gradient_on_once():
    assert jax.grad(lambda x: pooling.max_pool(x).sum())(jnp.ones((2, 2, 1, 1))).sum() == 1


statistics = pytest.mark.parametrize(
    "moments",
    [None, Moments(noise(8, seed=4), 1 + noise(8, seed=5) ** 2)],
    ids=["batch", "running"],
)


@statistics
@pytest.mark.parametrize(
    ("channels", "padding", "pool"), [(1, 0, True), (3, 1, True), (16, 0, True), (16, 1, False)]
)
def test_block(channels, padding, pool, moments):
    fast, slow = (partial(f.block, padding=padding, pool=pool) for f in (tuned, plain))
    assert_same(fast, slow, noise(9, 8, 4, channels), weights(channels), moments)


def test_edge_filters_keep_their_variance_on_smooth_images():
    images = 3 * noise(1, 1, 6, 3) + noise(12, 12, 6, 3, seed=6) / 100
    edges = weights(3)._replace(kernel=weights(3).kernel - weights(3).kernel.mean((0, 1)))
    fast, slow = (f.block(images, edges, None, padding=0, pool=True)[1] for f in (tuned, plain))
    np.testing.assert_allclose(fast.variance, slow.variance, rtol=1e-4)


@statistics
@pytest.mark.parametrize("padding", [0, 1])
def test_factorised_pair_block(padding, moments):
    fast, slow = (partial(f.pair_block, padding=padding) for f in (tuned, plain))
    assert_same(fast, slow, noise(5, 5, 3, 16), noise(5, 5, 4, 16, seed=6), weights(32), moments)
