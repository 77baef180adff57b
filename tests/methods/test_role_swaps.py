"""Scoring an embedded episode again, with other images as its support set."""

from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, strategies as st

from fsl_jax import Episode, InputError
from fsl_jax.episodes import swap_roles
from fsl_jax.methods import MAML, Prototypical, initialise, loss
from fsl_jax.networks import PooledConv4
from tests.helpers import assert_close, noise


@given(
    st.lists(st.integers(0, 2), min_size=5, max_size=5),
    st.lists(st.booleans(), min_size=6, max_size=6),
    st.sampled_from([0.2, 0.4, 0.8]),
)
def test_each_class_turns_its_own_real_images(labels, real, share):
    owners, expected = [0, 0, 1, 1, 2, 2, *labels], np.arange(11)
    for label in range(3):
        places = [n for n in range(11) if owners[n] == label and (n > 5 or real[n])]
        expected[places] = np.roll(places, -round(share * len(places)))
    episode = Episode(np.arange(6).reshape(3, 2), np.arange(6, 11), np.array(labels))
    found, same_labels = swap_roles(episode, share, np.reshape(real, (3, 2))).as_batch()
    assert (found.tolist(), same_labels.tolist()) == (expected.tolist(), owners)


def test_the_loss_and_its_gradient_are_the_mean_over_the_swapped_episodes():
    method, images, key = Prototypical(PooledConv4(4)), noise(2, 3, 16, 16, 1), jax.random.key(0)
    variables = initialise(method, key, (16, 16, 1))

    @partial(jax.jit, static_argnums=0)
    def found(method, by_class):
        episode = Episode(by_class[:, :1], by_class[:, 1:].reshape(4, 16, 16, 1), np.arange(4) // 2)
        return jax.value_and_grad(
            lambda params: loss(method, variables | {"params": params}, episode, key)[0]
        )(variables["params"])

    each = [found(method, np.roll(images, turn, axis=1)) for turn in range(3)]
    expected = jax.tree.map(lambda *parts: sum(parts) / 3, *each)
    assert_close(found(method.clone(role_swaps=2), images), expected, 1e-3)


def test_maml_refuses_it():
    with pytest.raises(InputError, match="role_swaps"):
        MAML(role_swaps=1)
