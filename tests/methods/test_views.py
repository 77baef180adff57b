import flax.linen as nn
import jax
import numpy as np
import pytest

from fsl_jax import Classifier, InputError, Model, Preprocessing
from fsl_jax.episodes import Episode
from fsl_jax.methods import MAML, R2D2, Prototypical, Relation, embed, initialise, loss, score
from fsl_jax.methods.functional import adapt, adapted_score, likeness
from fsl_jax.networks import Conv4
from tests.helpers import assert_close, noise, write_glyphs

KEY, SUPPORT, QUERY = jax.random.key(0), noise(6, 4, 4, 1), noise(5, 4, 4, 1, seed=1)
MASK = np.array([[True, True], [True, False], [True, True]])


class Tanh(nn.Module):
    @nn.compact
    def __call__(self, images, train=False):
        return nn.tanh(nn.Dense(7)(images.reshape(len(images), -1)))


def turns_of(images, count):
    quarters = [np.rot90(images, turn, (1, 2)) for turn in range(4)]
    every = [*quarters, *(np.flip(turned, 2) for turned in quarters)]
    return every[0:3:2] if count == 2 else every[:count]


@pytest.mark.parametrize("function", [score, likeness])
@pytest.mark.parametrize(("turned", "mirrored"), [(1, True), (2, False), (4, True), (8, False)])
def test_scores_are_the_mean_of_those_of_each_view_alone(function, turned, mirrored):
    plain, method = R2D2(Tanh()), R2D2(Tanh(), turned_views=turned, mirrored_views=mirrored)
    variables = initialise(plain, KEY, (4, 4, 1))

    def by_turn(images):
        sides = [images, np.flip(images, 2)][: 1 + mirrored]
        each = [[embed(plain, variables, view) for view in turns_of(s, turned)] for s in sides]
        return np.mean(each, axis=0)

    expected = [
        function(plain, variables, support.reshape(3, 2, -1), query, MASK)
        for support, query in zip(by_turn(SUPPORT), by_turn(QUERY), strict=True)
    ]
    support, query = (embed(method, variables, images) for images in (SUPPORT, QUERY))
    found = function(method, variables, support.reshape(3, 2, -1), query, MASK)
    assert_close(found, np.mean(expected, axis=0))


def test_training_sees_one_view():
    plain, method = Prototypical(Tanh()), Prototypical(Tanh(), turned_views=4, mirrored_views=True)
    variables = initialise(method, KEY, (4, 4, 1))
    episode = Episode(SUPPORT.reshape(3, 2, 4, 4, 1), QUERY, np.arange(5) % 3)
    assert loss(method, variables, episode, KEY)[0] == loss(plain, variables, episode, KEY)[0]


def test_maml_adapts_to_the_mirror_images_too_and_refuses_turns():
    plain, labels = MAML(Tanh(), inner_steps=2), np.arange(6) // 2
    method, variables = plain.clone(mirrored_views=True), initialise(plain, KEY, (4, 4, 1))
    both = adapt(plain, variables, np.vstack([np.flip(SUPPORT, 2), SUPPORT]), np.tile(labels, 2), 3)
    expected = [adapted_score(plain, variables, both, side) for side in (QUERY, np.flip(QUERY, 2))]
    found = adapted_score(method, variables, adapt(method, variables, SUPPORT, labels, 3), QUERY)
    assert_close(found, np.mean(expected, axis=0))
    with pytest.raises(InputError, match="turned_views"):
        MAML(turned_views=2)


@pytest.mark.slow
def test_a_classifier_keeps_the_views_of_maps_through_a_file(tmp_path):
    method = Relation(Conv4(8), turned_views=2, mirrored_views=True)
    variables = jax.jit(initialise, static_argnums=(0, 2))(method, KEY, (28, 28, 1))
    examples = write_glyphs(tmp_path / "examples", "abc", 2)
    queries = sorted(write_glyphs(tmp_path / "new", "abc", 2, first=2).glob("*/*"))
    classifier = Classifier.from_examples(examples, Model(method, variables, Preprocessing()))
    classifier.save(tmp_path / "saved.safetensors")
    loaded = Classifier.load(tmp_path / "saved.safetensors", cache=False)
    assert loaded.model.method == method
    assert_close(*([a.score for a in each.predict(queries)] for each in (classifier, loaded)))
