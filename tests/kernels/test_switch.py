import jax
import jax.numpy as jnp
import pytest

from fsl_jax.episodes import Episode
from fsl_jax.kernels import plain, tuned, use_plain
from fsl_jax.methods import Relation, initialise, loss
from fsl_jax.networks import Conv4
from tests.helpers import assert_close, noise

METHOD, KEY = Relation(Conv4(16)), jax.random.key(0)
EPISODE = Episode(noise(2, 1, 22, 22, 1), noise(2, 22, 22, 1, seed=1), jnp.arange(2))


@pytest.fixture(scope="module")
def problem():
    variables = jax.jit(initialise, static_argnums=(0, 2))(METHOD, KEY, (22, 22, 1))
    direction = jax.tree.map(lambda leaf: noise(*leaf.shape), variables["params"])

    def of_params(params):
        return loss(METHOD, variables | {"params": params}, EPISODE, KEY)[0]

    return of_params, variables["params"], direction


@pytest.mark.slow
def test_second_derivatives_of_the_tuned_form_match_forward_mode_on_the_plain_one(problem):
    of_params, params, direction = problem

    def slope_along(params):
        return sum(jax.tree.leaves(jax.tree.map(jnp.vdot, jax.grad(of_params)(params), direction)))

    twice_back = jax.jit(jax.grad(slope_along))(params)
    with use_plain():
        forward = jax.jit(lambda p: jax.jvp(jax.grad(of_params), (p,), (direction,))[1])(params)
    assert_close(twice_back, forward, 5e-3)


def test_second_derivatives_of_the_convolution():
    def bent(form):
        def slope(*inputs):
            gradients = jax.grad(lambda *x: jnp.sin(form.convolve(*x, 1)).sum(), (0, 1))(*inputs)
            return sum(jnp.sum(gradient**2) for gradient in gradients)

        return jax.jit(jax.grad(slope, (0, 1)))(noise(2, 7, 11, 3), noise(3, 3, 3, 4) / 5)

    assert_close(bent(tuned), bent(plain), 1e-3)


def test_one_compiled_function_follows_the_switch(problem):
    compiled, params = jax.jit(problem[0]), problem[1]
    assert "fsl_jax_convolution" in compiled.lower(params).as_text()
    with use_plain():
        assert "fsl_jax_convolution" not in compiled.lower(params).as_text()


def test_an_exported_function_needs_none_of_our_routines(problem):
    compiled, params = jax.jit(problem[0]), problem[1]
    exported = jax.export.export(compiled)(params)
    assert "custom_call" not in exported.mlir_module()
    assert_close(exported.call(params), compiled(params))
