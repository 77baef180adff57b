from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings, strategies as st

from fsl_jax.kernels import plain, tuned
from fsl_jax.kernels.plain import Moments
from tests.helpers import assert_close, noise
from tests.kernels.comparing import assert_same, value_and_gradients, weights

pytestmark = pytest.mark.usefixtures("optimised")


def test_the_plain_convolution_is_the_textbook_sum():
    maps, kernel = noise(2, 4, 5, 3), noise(3, 3, 3, 2)
    result = plain.convolve(maps, kernel, 0)
    for y, x in np.ndindex(2, 3):
        window = maps[:, y : y + 3, x : x + 3]
        assert_close(result[:, y, x], np.einsum("nhwc,hwco->no", window, kernel))


@pytest.mark.parametrize(
    ("maps", "filters", "padding"),
    [
        ((3, 1, 1, 16), 8, 1),
        ((3, 13, 13, 64), 64, 0),  # the last tiles reach past the maps
        ((7, 19, 6, 16), 96, 1),  # several groups of tiles, and several panels
        ((2, 6, 7, 3), 5, 1),  # channels that fill no vector
    ],
)
def test_convolution(maps, filters, padding):
    assert_same("convolve", noise(*maps), noise(3, 3, maps[-1], filters), padding=padding)


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.tuples(
        st.integers(2, 9), *[st.integers(4, 26)] * 2, st.integers(1, 3) | st.integers(4, 100)
    ),
    st.integers(1, 100),
    st.integers(0, 1),
    st.booleans(),
)
def test_a_block_of_any_shape(maps, filters, padding, pool):
    assert_same("block", noise(*maps), weights(maps[-1], filters), None, padding=padding, pool=pool)


def test_pointwise():
    assert_same("pointwise", noise(2, 3, 4, 5), noise(5, 6))


@pytest.mark.parametrize("leak", [0.1, 1.0])
def test_batch_norm(leak):
    assert_same("batch_norm", noise(2, 3, 4, 8), *weights(1)[1:], None, leak=leak)


@pytest.mark.parametrize("size", [(4, 4), (5, 7)])
def test_pooling(size):
    assert_same("max_pool", noise(3, *size, 4))


def test_a_tie_in_pooling_passes_its_gradient_on_once():
    assert jax.grad(lambda x: tuned.max_pool(x).sum())(jnp.ones((1, 2, 2, 1))).sum() == 1


RUNNING = Moments(noise(8, seed=4), 1 + noise(8, seed=5) ** 2)
statistics = pytest.mark.parametrize("moments", [None, RUNNING], ids=["batch", "running"])


@statistics
@pytest.mark.parametrize(
    ("channels", "padding", "pool"), [(1, 0, True), (3, 1, True), (16, 0, True), (16, 1, False)]
)
def test_block(channels, padding, pool, moments):
    maps = noise(4, 9, 8, channels)
    assert_same("block", maps, weights(channels), moments, padding=padding, pool=pool)


@pytest.mark.parametrize("padding", [0, 1])
def test_images_whose_mean_dwarfs_their_spread(padding):
    images = noise(4, 12, 11, 3) + np.float32([300, 200, 250])
    assert_same("block", images, weights(3), None, padding=padding, pool=True)


def test_edge_filters_keep_their_variance_on_smooth_images():
    images = 3 * noise(6, 1, 1, 3) + noise(6, 12, 12, 3, seed=6) / 100
    edges = weights(3)._replace(kernel=weights(3).kernel - weights(3).kernel.mean((0, 1)))
    fast, slow = (f.block(images, edges, None, padding=0, pool=True)[1] for f in (tuned, plain))
    np.testing.assert_allclose(fast.variance, slow.variance, rtol=1e-4)


@statistics
@pytest.mark.parametrize("padding", [0, 1])
def test_factorised_pair_block(padding, moments):
    support, query = noise(3, 5, 6, 16), noise(4, 5, 6, 16, seed=6)
    assert_same("pair_block", support, query, weights(32), moments, padding=padding)


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (1, 0)])
def test_under_vmap(axes):
    def mapped(form):
        return jax.vmap(partial(form.convolve, padding=1), axes)

    maps = noise(*[2] * (axes[0] is not None), 2, 5, 5, 16)
    kernel = noise(*[2] * (axes[1] is not None), 3, 3, 16, 16)
    assert_close(*(value_and_gradients(mapped(f), maps, kernel) for f in (tuned, plain)), 1e-3)


def test_a_type_that_the_routines_lack_runs_the_definition():
    maps, kernel = noise(2, 5, 5, 4).astype(jnp.float16), noise(3, 3, 4, 4)
    np.testing.assert_array_equal(tuned.convolve(maps, kernel, 1), plain.convolve(maps, kernel, 1))


def test_under_shard_map_with_shared_weights():
    mesh, split = jax.sharding.Mesh(jax.devices("cpu")[:2], ["batch"]), jax.P("batch")

    def sharded(form):
        def of_share(maps, weights):
            return form.block(maps, weights, None, padding=1, pool=True)[0]

        return jax.shard_map(of_share, mesh=mesh, in_specs=(split, jax.P()), out_specs=split)

    arguments = noise(4, 6, 6, 3), weights(3)
    assert_close(*(value_and_gradients(sharded(f), *arguments) for f in (tuned, plain)), 1e-3)


def test_float32_weights_in_a_program_that_allows_float64():
    with jax.enable_x64():
        assert_same("block", noise(4, 6, 6, 3), weights(3), None, padding=1, pool=True)


def test_maps_of_other_sizes_are_not_paired():
    with pytest.raises(ValueError, match="cannot be paired"):
        tuned.pair_block(noise(2, 1, 4, 16), noise(2, 4, 4, 16), weights(32), None, padding=1)


def test_a_convolution_with_no_outputs():
    assert tuned.convolve(noise(2, 2, 5, 16), noise(3, 3, 16, 8), 0).shape == (2, 0, 3, 8)


def test_weights_that_are_bfloat16_too():
    halves = optax.tree.cast((noise(2, 4, 4, 8), *weights(1)[1:], RUNNING), jnp.bfloat16)
    found, wanted = (value_and_gradients(form.batch_norm, *halves) for form in (tuned, plain))
    assert {leaf.dtype for leaf in jax.tree.leaves(found)} == {jnp.dtype(jnp.bfloat16)}
    assert_close(*optax.tree.cast((found, wanted), jnp.float32), 3e-2)
