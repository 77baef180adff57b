"""A masked episode gives what the smaller episode gives."""

import flax.linen as nn
import jax
import numpy as np
import pytest

from fsl_jax import Episode, InputError, pool_shots
from fsl_jax.methods import (
    MAML,
    METHODS,
    Baseline,
    Prototypical,
    Relation,
    Siamese,
    Triplet,
    initialise,
    loss,
    score,
)
from tests.helpers import assert_close, noise

IMAGE, KEY = (4, 4, 3), jax.random.key(0)
MASK = np.array([[1, 1, 0], [1, 1, 0], [1, 1, 0], [0, 0, 0]], bool)
UNEVEN = np.array([[1, 0, 0], [1, 1, 1], [1, 1, 0], [0, 0, 0]], bool)


class NoNorm(nn.Module):
    """Batch norm would see the masked images."""

    @nn.compact
    def __call__(self, images, train=False):
        return nn.tanh(nn.Dense(3)(images))


class PlainRelation(Relation):
    def setup(self):
        self.weights = self.param("weights", nn.initializers.normal(1.0), IMAGE)

    def head(self, support, query, train):
        return ((query[:, None] - support[None]) ** 2 * self.weights).mean((2, 3, 4))


VARIANTS = {name: kind() for name, kind in METHODS.items()} | {
    "relation": PlainRelation(cosine_weight=0.5),
    "relation-per-sample": PlainRelation(pairing="sample"),
    "relation-softmax": PlainRelation(criterion="softmax"),
    "maml": MAML(inner_steps=2, learned_rates=True, centred_steps=True),
    "anil": MAML(inner_steps=2, adapts="last"),
    "baseline": Baseline(classes=9),
    "arcface": Siamese(criterion="arcface", classes=9),
    "multi-similarity": Siamese(criterion="multi-similarity"),
    "batch-hard": Triplet(mining="batch-hard"),
}


def prepared(name):
    method = VARIANTS[name].clone(encoder=NoNorm())
    shapes = jax.eval_shape(lambda: initialise(method, KEY, IMAGE))
    variables = jax.tree.map(lambda leaf: np.abs(noise(*leaf.shape)) / 4, shapes)
    return method, variables | {"params": jax.tree.map(lambda a: a - 0.2, variables["params"])}


def with_gradient(method, variables):
    def of_params(params, episode, classes, mask):
        value, (metrics, _) = loss(
            method, variables | {"params": params}, episode, KEY, classes, mask
        )
        return value, metrics

    function = jax.jit(jax.value_and_grad(of_params, has_aux=True))
    return lambda *arguments: function(variables["params"], *arguments)


# Baseline standardises its vectors by the batch, as a batch norm does.
@pytest.mark.parametrize("name", sorted(VARIANTS.keys() - {"baseline"}))
def test_the_loss_and_its_gradient_are_those_of_the_smaller_episode(name):
    whole = Episode(noise(4, 3, *IMAGE), noise(8, *IMAGE, seed=1), np.arange(4).repeat(2))
    part = Episode(whole.support[:3, :2], whole.query[:6], whole.labels[:6])
    train, classes = with_gradient(*prepared(name)), np.array([7, 2, 5, 0])
    assert_close(train(whole, classes, MASK), train(part, classes[:3], None), 1e-3)


def test_baseline_leaves_out_the_classes_of_masked_images():
    whole = Episode(noise(4, 3, *IMAGE), noise(8, *IMAGE, seed=1), np.arange(4).repeat(2))
    train = with_gradient(*prepared("baseline"))
    found = [train(whole, np.array(c), MASK)[0] for c in ([7, 2, 5, 0], [7, 2, 5, 1], [7, 2, 4, 0])]
    assert found[0] == found[1] != found[2]


@pytest.mark.parametrize("name", METHODS)
def test_a_class_that_is_wholly_masked_scores_minus_infinity_with_finite_gradients(name):
    method, variables = prepared(name)
    feature = IMAGE if name == "relation" else (128,)
    support, query = noise(4, 3, *feature), noise(5, *feature, seed=1)

    def chance(params, support, mask):
        scores = score(method, variables | {"params": params}, support, query, mask)
        return jax.nn.log_softmax(scores)[:, 0].sum(), scores

    compiled = jax.jit(jax.grad(chance, (0, 1), has_aux=True))
    gradients, scores = compiled(variables["params"], support, UNEVEN)
    assert np.isneginf(scores[:, 3]).all()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
    assert_close(scores[:, :3], compiled(variables["params"], support[:3], UNEVEN[:3])[1], 1e-3)


def test_an_absent_class_does_not_skew_the_relation_modules_statistics():
    method, mask = Relation(NoNorm()), np.array([[True], [True], [False]])
    episode = Episode(noise(3, 1, *IMAGE), noise(3, *IMAGE, seed=1), np.arange(3))
    variables = jax.jit(lambda: initialise(method, KEY, IMAGE))()
    statistics = jax.jit(lambda mask: loss(method, variables, episode, KEY, mask=mask)[1][1])
    assert_close(statistics(mask), statistics(np.ones_like(mask)))


def test_the_mean_of_no_shots_is_zero():
    assert pool_shots(np.full((4, 3), np.nan), mask=UNEVEN)[3] == 0


def test_an_objective_that_would_ignore_the_mask_is_refused():
    class Careless(Prototypical):
        def objective(self, episode):
            return episode.query.sum(), {}

    method = Careless(NoNorm())
    episode = Episode(noise(4, 3, *IMAGE), noise(4, *IMAGE), np.arange(4))
    with pytest.raises(InputError, match=r"never calls self\.masks"):
        loss(method, initialise(method, KEY, IMAGE), episode, KEY, mask=MASK)
