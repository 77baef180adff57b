import json

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fsl_jax import Classifier, compare, load_model
from fsl_jax.episodes import Episode
from fsl_jax.labelling import embed_images, suggest
from fsl_jax.methods import MAML, initialise, loss
from tests.helpers import TINY, assert_close, assert_identical, noise, write_glyphs

KEY, LABELS = jax.random.key(0), jnp.array([0, 1, 2, 1])
EPISODE = Episode(noise(3, 2, 2, 2, 1), noise(4, 2, 2, 1, seed=1), LABELS)


class Tanh(nn.Module):
    @nn.compact
    def __call__(self, images, train=False):
        kernel = self.param("kernel", nn.initializers.normal(1), (4, 5))
        return jnp.tanh(images.reshape(len(images), 4) @ kernel)


def by_a_loop(method, kernel):
    def mistakes(weights, images, labels):
        logits = jnp.tanh(images.reshape(len(labels), 4) @ weights[0]) @ weights[1] + weights[2]
        return -jax.nn.log_softmax(logits)[np.arange(len(labels)), labels].mean()

    weights = [kernel, jnp.zeros((5, 3)), jnp.zeros(3)]
    for _ in range(method.inner_steps):
        slopes = jax.grad(mistakes)(weights, EPISODE.support, np.arange(3).repeat(2))
        slopes = jax.lax.stop_gradient(slopes) if method.first_order else slopes
        share = method.encoder_share * (method.adapts == "all")
        rates = [method.inner_rate * share, *[method.inner_rate] * 2]
        weights = [w - rate * slope for w, rate, slope in zip(weights, rates, slopes, strict=True)]
    return mistakes(weights, EPISODE.query, LABELS)


@pytest.mark.parametrize(
    "settings", [{}, {"first_order": True}, {"adapts": "last"}, {"encoder_share": 0.1}]
)
def test_the_loss_and_its_gradient_are_those_of_a_plain_loop(settings):
    method = MAML(Tanh(), inner_steps=3, inner_rate=1.0, **settings)
    variables = initialise(method, KEY, (2, 2, 1))

    def ours(kernel):
        return loss(method, variables | {"params": {"encoder": {"kernel": kernel}}}, EPISODE, KEY)[
            0
        ]

    kernel = variables["params"]["encoder"]["kernel"]
    expected = jax.jit(jax.value_and_grad(lambda kernel: by_a_loop(method, kernel)))(kernel)
    assert_close(jax.jit(jax.value_and_grad(ours))(kernel), expected)


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, images, train=False):
        return Tanh()(nn.BatchNorm(not train, use_bias=False, use_scale=False, epsilon=0)(images))


def test_frozen_statistics_serve_both_sets_and_stay_as_they_are():
    method = MAML(Normalised(), inner_steps=3, inner_rate=1.0, freeze_statistics=True)
    variables = initialise(method, KEY, (2, 2, 1))
    kernel = variables["params"]["encoder"]["Tanh_0"]["kernel"]
    value, (_, statistics) = jax.jit(loss, static_argnums=0)(method, variables, EPISODE, KEY)
    assert_close(value, by_a_loop(method, kernel))  # a mean of 0 and a variance of 1 do nothing
    assert_identical(statistics, variables["batch_stats"])


@pytest.mark.slow
def test_a_run_evaluates_labels_compares_and_suggests(cli, drawings, tmp_path):
    job = ["train", "maml", "--data", drawings, *TINY, "--inner-steps", 2, "--steps", 200]
    assert cli(*job, "--out", tmp_path / "run")[0] == 0
    model, result = (
        load_model(tmp_path / "run"),
        json.loads((tmp_path / "run/result.json").read_text()),
    )
    assert result["accuracy"] > 0.45 and not result["transductive"]

    examples = write_glyphs(tmp_path / "examples", "abc", 3)
    write_glyphs(examples, "a", 2, first=3)
    queries = sorted(write_glyphs(tmp_path / "new", "abc", 6, first=5).glob("*/*"))
    Classifier.from_examples(examples, model).save(tmp_path / "saved.safetensors")
    classifier = Classifier.load(tmp_path / "saved.safetensors", cache=False)
    answers = classifier.predict(queries)
    assert sum(a.label == q.parent.name for a, q in zip(answers, queries, strict=True)) > 9
    assert classifier.predict(queries[7])[0].confidence == pytest.approx(
        answers[7].confidence, 1e-4
    )
    assert embed_images(queries, model)[0].shape == (18, 8)
    assert compare(queries[0], queries[0], model).same
    assert len(suggest(queries, 3, classifier.with_head("ridge"))) == 3


def test_learned_rates_and_shared_statistics_are_those_of_a_plain_loop():
    method = MAML(
        Normalised(), inner_steps=3, learned_rates=True, shared_statistics=True, centred_steps=True
    )
    variables = initialise(method, KEY, (2, 2, 1))
    params = variables["params"] | {"inner_rates": noise(3, 2)}
    everything = EPISODE.as_batch()[0]

    def vectors(kernel, images):
        return jnp.tanh(((images - everything.mean()) / everything.std()).reshape(-1, 4) @ kernel)

    def expected(params):
        weights = [params["encoder"]["Tanh_0"]["kernel"], jnp.zeros((5, 3)), jnp.zeros(3)]
        centre = vectors(weights[0], EPISODE.support).mean(axis=0)

        def mistakes(weights, images, labels):
            logits = (vectors(weights[0], images) - centre) @ weights[1] + weights[2]
            return -jax.nn.log_softmax(logits)[np.arange(len(labels)), labels].mean()

        for inner, last in 0.2 * jnp.exp(params["inner_rates"]):
            slopes = jax.grad(mistakes)(weights, EPISODE.support, np.arange(3).repeat(2))
            rates = inner, last * 3 / 5, last * 3 / 5
            weights = [w - r * slope for w, r, slope in zip(weights, rates, slopes, strict=True)]
        return mistakes(weights, EPISODE.query, LABELS)

    def ours(params):
        return loss(method, variables | {"params": params}, EPISODE, KEY)

    (value, (_, moved)), gradient = jax.jit(jax.value_and_grad(ours, has_aux=True))(params)
    assert_close((value, gradient), jax.jit(jax.value_and_grad(expected))(params), 1e-3)
    assert_close(moved["encoder"]["BatchNorm_0"]["mean"][0], 0.01 * everything.mean())
