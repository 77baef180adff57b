import jax
import numpy as np

from fsl_jax.training import Recipe
from fsl_jax.training.optimisers import make_optimiser
from tests.helpers import assert_close, noise


def test_sgd_is_nesterovs_with_decayed_kernels_on_a_cosine():
    recipe = Recipe(
        steps=10, optimiser="sgd", schedule="cosine", learning_rate=0.5, clip=99
    ).filled()
    rule, weights = make_optimiser(recipe), [noise(2, 2), noise(2, seed=1)]
    state, update, velocities = rule.init(weights), jax.jit(rule.update), [0, 0]
    for step in range(10):
        gradients = [noise(2, 2, seed=step), noise(2, seed=step)]
        changes, state = update(gradients, state, weights)
        pulls = [gradients[0] + recipe.weight_decay * weights[0], gradients[1]]
        velocities = [0.9 * old + pull for old, pull in zip(velocities, pulls, strict=True)]
        rate = 0.5 * (1 + np.cos(np.pi * step / 10)) / 2
        expected = [-rate * (pull + 0.9 * v) for pull, v in zip(pulls, velocities, strict=True)]
        assert_close(changes, expected)
