import json

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

from fsl_jax import InputError, Model, Preprocessing, load_model, open_dataset, save_model
from fsl_jax.episodes import Episode, EpisodeShape, ImageBank, sample_with_classes
from fsl_jax.evaluation import evaluate
from fsl_jax.methods import Matching, Method, Prototypical, embed, initialise, loss, score
from fsl_jax.training import Recipe, initial_state, make_update, train
from tests.helpers import TINY, assert_close, metrics_of, noise
from tests.methods.own_code import LinenEncoder, WithClasses

HOME, KEY = "tests.methods.own_code", jax.random.key(0)
EPISODE = Episode(noise(3, 2, 8, 8, 1), noise(3, 8, 8, 1, seed=1), np.arange(3))


@pytest.mark.parametrize("encoder", ["NnxEncoder", "LinenEncoder"])
@pytest.mark.slow
def test_own_classes_train_evaluate_and_reload_only_where_they_are_typed(
    cli, refusal, drawings, tmp_path, encoder
):
    method, backbone = f"{HOME}:WithClasses", ["--backbone", f"{HOME}:{encoder}"]
    flags = ["--data", drawings, *TINY[2:], "--weight", 0.5, "--out", tmp_path]
    assert cli("train", method, *backbone, *flags)[0] == 0
    first, last = metrics_of(tmp_path)
    assert last["loss"] < first["loss"] and last["last_class"] > 4

    job = ["evaluate", "--model", tmp_path, "--data", drawings, *TINY[4:12], "--json"]
    assert f"--method MODULE:WithClasses --backbone MODULE:{encoder}" in refusal(*job)
    job += ["--method", method, *backbone]
    reported = json.loads((tmp_path / "result.json").read_text())["accuracy"]
    assert json.loads(cli(*job)[1])["accuracy"] == reported
    once, again = (json.loads(cli(*job, "--transductive")[1]) for _ in range(2))
    assert once == again and once["transductive"] and once["accuracy"] > 0.5


@pytest.mark.parametrize("typed", ["no.such:Class", f"{HOME}:Missing", "os:getcwd", "pathlib:Path"])
def test_what_is_not_a_method_is_refused(refusal, typed):
    assert typed.partition(":")[2] in refusal("train", typed)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (Prototypical(LinenEncoder(slopes=(0.5,))), r"slopes was \[0.1\], now \[0.5\]"),
        (Prototypical(LinenEncoder(), distance="cosine"), "distance was euclidean, now cosine"),
        (Matching(LinenEncoder()), "name was prototypical, now matching"),
    ],
)
def test_a_method_that_differs_from_the_stored_one_is_refused(tmp_path, other, cause):
    method = Prototypical(LinenEncoder())
    model = Model(method, initialise(method, KEY, (8, 8, 1)), Preprocessing(8))
    save_model(model, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"model\.safetensors .* pass method=\[LinenEncoder\]"):
        load_model(tmp_path)
    for own in (LinenEncoder, [LinenEncoder]):
        assert load_model(tmp_path, method=own).method == method
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path, method=other)


def test_embed_and_score_compile_and_give_the_formula():
    method = Prototypical(LinenEncoder())
    variables = initialise(method, KEY, (8, 8, 1))
    support = jax.vmap(jax.jit(lambda images: embed(method, variables, images)))(EPISODE.support)
    query = embed(method, variables, EPISODE.query)
    expected = -0.1 * np.sum((query[:, None] - support.mean(1)[None]) ** 2, axis=2)
    assert_close(jax.jit(score, static_argnums=0)(method, variables, support, query), expected)


def test_the_update_is_one_step_of_the_given_optimiser_on_the_given_batch():
    method, optimiser = WithClasses(LinenEncoder()), optax.sgd(0.1)
    state = initial_state(method, Recipe(episodes_per_step=1), (8, 8, 1), optimiser=optimiser)
    classes = np.array([7, 19, 2])
    after, metrics = jax.jit(make_update(method, optimiser))(state, EPISODE, classes)

    def of_params(params):
        key = jax.random.fold_in(jax.random.fold_in(KEY, 0), 0)
        return loss(method, state.variables | {"params": params}, EPISODE, key, classes)[0]

    value, slope = jax.jit(jax.value_and_grad(of_params))(params := state.variables["params"])
    assert_close(after.variables["params"], jax.tree.map(lambda p, g: p - 0.1 * g, params, slope))
    assert (metrics["loss"], metrics["last_class"]) == (pytest.approx(float(value), rel=1e-5), 19)


def test_the_sampled_classes_are_those_of_the_images():
    counts = np.array([3, 5, 4, 3])
    images = (
        np.arange(4, dtype=np.uint8).repeat(counts)[:, None, None, None].repeat(8, 1).repeat(8, 2)
    )
    episode, classes = sample_with_classes(
        KEY, ImageBank(images, counts, counts), EpisodeShape(3, 1, 2)
    )
    assert np.rint(255 * episode.support[:, 0, 4, 4, 0]).tolist() == classes.tolist()


class Flat(nn.Module):
    def __call__(self, images):
        return images.reshape(len(images), -1)


class Weighted(Method):
    @nn.compact
    def score(self, support, query, mask=None, train=False):
        return self.param("scale", nn.initializers.ones, ()) * query @ support.mean(axis=1).T


class Transposed(Weighted):
    def score(self, support, query, mask=None, train=False):
        return support.mean(axis=1) @ query.T


class NoMetrics(Weighted):
    def objective(self, episode):
        return super().objective(episode)[0]


def loss_of(method):
    episode = EPISODE._replace(query=EPISODE.query[:2], labels=np.arange(2))
    return loss(method, initialise(method, KEY, (8, 8, 1)), episode, KEY)[0]


def test_an_encoder_needs_no_train_and_a_score_may_have_weights():
    scores = EPISODE.query[:2].reshape(2, -1) @ EPISODE.support.mean(axis=1).reshape(3, -1).T
    expected = optax.softmax_cross_entropy_with_integer_labels(scores, np.arange(2)).mean()
    assert_close(loss_of(Weighted(Flat())), expected)


@pytest.mark.parametrize(
    ("slip", "cause"),
    [
        (lambda: loss_of(Method(Flat())), "Method must define score"),
        (lambda: loss_of(Transposed(Flat())), r"gave the shape \(3, 2\).*\(2, 3\) here"),
        (lambda: loss_of(NoMetrics(Flat())), r"NoMetrics.objective must return \(loss, metrics\)"),
        (lambda: Weighted(Flat), r"an instance, such as Flat\(\)"),
        (lambda: train(Weighted, None, Recipe(), out=""), r"an instance, such as Weighted\(\)"),
        (lambda: train(Weighted(), "glyphs", Recipe(), out=""), "open_dataset"),
        (lambda: evaluate(None, open_dataset("glyphs"), None), "evaluate_dataset"),
    ],
)
def test_a_slip_in_your_own_code_is_named(slip, cause):
    with pytest.raises(InputError, match=cause):
        slip()
