"""A tuned function beside its plain one: the values, and the gradients of every input."""

from functools import partial

import jax
import jax.numpy as jnp

from fsl_jax.kernels import plain, tuned
from fsl_jax.kernels.plain import Weights
from tests.helpers import assert_close, noise


def value_and_gradients(function, *arguments):
    def pulled_back(*arguments):
        value, pull = jax.vjp(function, *arguments)
        slopes = jax.tree.map(lambda leaf: jnp.array(noise(*leaf.shape, seed=9), leaf.dtype), value)
        return value, pull(slopes)

    return jax.jit(pulled_back)(*arguments)


def assert_same(name, *arguments, **settings):
    fast, slow = (partial(getattr(form, name), **settings) for form in (tuned, plain))
    assert_close(value_and_gradients(fast, *arguments), value_and_gradients(slow, *arguments), 1e-3)


def weights(inputs, filters=8):
    # Half of the scales are negative, where pooling and the norm do not commute.
    kernel = noise(3, 3, inputs, filters, seed=1) / 5
    return Weights(kernel, noise(filters, seed=2), noise(filters, seed=3))
