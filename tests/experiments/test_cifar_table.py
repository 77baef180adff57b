import dataclasses

import numpy as np
import pytest

from experiments import cifar_table
from experiments.remembering import remembering
from fsl_jax import Dataset, ImageSet, Model, Preprocessing, load_model
from fsl_jax.heads import HEADS, Mean
from fsl_jax.methods import MAML
from fsl_jax.networks import Conv7, PooledConv4
from tests.helpers import assert_close, noise


def test_unbalanced_episodes_have_dirichlets_spread_and_right_labels():
    images = ImageSet(np.empty((700, 0)), tuple("abcdefg"), np.full(7, 100))
    features = np.eye(7, dtype=np.float32)[images.labels] + 0.01 * noise(700, 7)
    result = cifar_table.unbalanced(Mean(), features, images, 1, 500)
    sizes = [np.bincount(row, minlength=7) for row in result.truth.reshape(500, 75)]
    variance = 75 * 0.2 * 0.8 * (75 + 10) / (1 + 10)  # of a Dirichlet-multinomial count
    assert np.sort(sizes)[:, 2:].var() == pytest.approx(variance, rel=0.15)
    assert result.accuracy == 1


@pytest.mark.parametrize(
    ("method", "origin", "said"),
    [
        (MAML(), {"init": None}, []),
        (MAML(PooledConv4(64)), {}, ["64 filters, not 32"]),
        (MAML(Conv7(), inner_steps=3), {}, ["conv7, not conv4-pooled", "inner_steps = 3"]),
        (MAML(), {"init": "baseline"}, ["fine-tuned from baseline"]),
    ],
)
def test_a_row_owns_up_to_what_its_paper_did_not_have(method, origin, said):
    model = Model(method, {}, Preprocessing(32, "rgb"), origin=origin)
    assert cifar_table.beside_its_paper(model)[1].split("; ")[2:-1] == said


def test_remembered_features_are_the_models_own():
    model = load_model("omniglot")
    again = remembering(model)
    images = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 1), np.uint8)
    for rows in ([0, 1], [4, 1, 4, 2], [2, 0]):
        assert_close(again.embed(images[rows]), model.embed(images[rows]))


@pytest.mark.slow
def test_the_table_has_the_paper_and_each_head(tiny_run, monkeypatch):
    monkeypatch.setattr(cifar_table, "SHOTS", (1, 1))  # one compilation of each
    monkeypatch.setattr(cifar_table, "QUERIES", 2)
    pixels = np.random.default_rng(0).integers(0, 256, (240, 22, 22), np.uint8)
    splits = {"val": range(2, 7), "test": range(7, 12)}
    dataset = Dataset.from_arrays(pixels, np.arange(12).repeat(20), splits=splits)
    model = load_model(tiny_run)
    model = dataclasses.replace(model, preprocessing=Preprocessing(22, "grey"))
    methods, heads = cifar_table.tables({"mine": model}, dataset, 3).split("\n\n")
    own, best = (line.split(" | ") for line in methods.splitlines()[2:])
    assert own[3] == "55.0 / 69.3" and own[4].startswith("running statistics")
    assert best[:4] == ["| Best: mine", *own[1:3], "72.6 / 84.3"]
    names = [line.split(" | ")[0][2:] for line in heads.splitlines()[2:]]
    assert names == [name for name, kind in HEADS.items() for _ in range(1 + kind.transductive)]
