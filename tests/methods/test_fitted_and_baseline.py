import json

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy.special import log_softmax, softmax
from sklearn.linear_model import Ridge

from fsl_jax import Classifier, InputError, load_model, open_dataset
from fsl_jax.episodes import Episode
from fsl_jax.methods import FEAT, R2D2, Baseline, initialise, loss, score
from fsl_jax.training import plan
from tests.helpers import TINY, assert_close, noise, unit, write_glyphs

KEY, SUPPORT, QUERY = jax.random.key(0), noise(3, 2, 4), noise(3, 4, seed=1)


class Pixels(nn.Module):
    def __call__(self, images, train=False):
        return images.reshape(len(images), -1)


def test_r2d2_is_scikit_learns_ridge_regression():
    method = R2D2(Pixels())
    variables = {"params": {"log_penalty": np.log(3.0), "log_gain": np.log(0.5)}}
    examples = unit(SUPPORT.reshape(6, 4))
    fit = Ridge(1.5 * 2 * examples.var(axis=0).sum()).fit(examples, np.eye(3).repeat(2, axis=0))
    assert_close(score(method, variables, SUPPORT, QUERY), 6 * fit.predict(unit(QUERY)))


def test_feat_adds_one_attention_layer_to_the_class_means():
    method = FEAT(Pixels())
    shapes = jax.eval_shape(lambda: initialise(method, KEY, (2, 2, 1)))
    seeds = iter(range(99))
    variables = jax.tree.map(lambda leaf: noise(*leaf.shape, seed=next(seeds)), shapes)

    def layer(name, rows):
        weights = variables["params"]["attention"][name]
        return rows @ weights["kernel"].reshape(4, 4) + weights["bias"].ravel()

    means = 2 * unit(unit(SUPPORT).mean(axis=1))
    attention = softmax(layer("query", means) @ layer("key", means).T / 2, axis=1)
    adapted = means + 0.1 * layer("out", attention @ layer("value", means))
    assert_close(score(method, variables, SUPPORT, QUERY), 16 * unit(QUERY) @ unit(adapted).T)


@pytest.mark.parametrize("last_layer", ["linear", "cosine"])
def test_the_baselines_loss_is_over_all_the_training_classes(last_layer):
    method = Baseline(Pixels(), last_layer=last_layer, classes=7)
    variables = initialise(method, KEY, (2, 2, 1))
    episode = Episode(SUPPORT.reshape(3, 2, 2, 2, 1), QUERY.reshape(3, 2, 2, 1), np.arange(3))
    rows, weights = np.vstack([*SUPPORT, QUERY]), np.array(variables["params"]["class_weights"])
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    logits = rows @ weights if last_layer == "linear" else 16 * unit(rows) @ unit(weights.T).T
    targets = 0.9 * np.eye(7)[[6, 6, 0, 0, 4, 4, 6, 0, 4]] + 0.1 / 7
    expected = -np.sum(targets * log_softmax(logits, axis=1)) / 9
    assert_close(loss(method, variables, episode, KEY, np.array([6, 0, 4]))[0], expected)


def test_the_baseline_learns_its_classes_from_the_data_or_asks_for_them(drawings):
    assert plan("baseline", open_dataset(drawings), way=3, orientations=4).method.classes == 4 * 13
    with pytest.raises(InputError, match="needs `classes`"):
        initialise(Baseline(Pixels()), KEY, (2, 2, 1))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["baseline", "r2d2", "feat"])
def test_a_run_labels_uneven_classes_one_query_at_a_time(method, cli, drawings, tmp_path):
    assert cli("train", method, "--data", drawings, *TINY, "--out", tmp_path / "run")[0] == 0
    assert not json.loads((tmp_path / "run" / "result.json").read_text())["transductive"]
    examples = write_glyphs(tmp_path / "examples", "abc", 3)
    write_glyphs(examples, "a", 2, first=3)
    queries = sorted(write_glyphs(tmp_path / "new", "abc", 6, first=5).glob("*/*"))
    classifier = Classifier.from_examples(examples, tmp_path / "run", cache=False)
    answers = classifier.predict(queries)
    assert sum(a.label == q.parent.name for a, q in zip(answers, queries, strict=True)) > 11
    alone = classifier.predict(queries[7])[0]
    assert alone.confidence == pytest.approx(answers[7].confidence, 1e-4)
    if method == "baseline":  # at a rate of zero, Meta-Baseline must still have the features
        job = ["--data", drawings, *TINY, "--init", tmp_path / "run", "--learning-rate", 0]
        assert cli("train", "prototypical", *job, "--out", tmp_path / "meta")[0] == 0
        first, meta = (load_model(tmp_path / name) for name in ("run", "meta"))
        assert meta.method.distance == "cosine"
        for part in ("encoder", "projection"):
            assert_close(meta.variables["params"][part], first.variables["params"][part])
