"""What every method must do. A new line in `METHODS` is covered with no change here."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
import pytest

from fsl_jax import Model, Preprocessing, load_model, open_dataset, save_model
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation import evaluate
from fsl_jax.methods import MAML, METHODS, Baseline, Prototypical, Relation, Siamese, Triplet
from fsl_jax.networks import Conv4
from fsl_jax.training import Recipe, initial_state, make_step
from tests.helpers import assert_close, assert_identical

pytestmark = [pytest.mark.usefixtures("optimised"), pytest.mark.slow]

VARIANTS = {name: kind() for name, kind in METHODS.items()} | {
    "maml": MAML(inner_steps=2),
    "baseline": Baseline(classes=8 * len(open_dataset("glyphs").splits["train"])),
    "relation-per-sample": Relation(pairing="sample"),
    "relation-softmax": Relation(criterion="softmax", shot_pooling="sum", joint_norm=False),
    "siamese-verification": Siamese(criterion="verification"),
    "triplet-batch-hard": Triplet(mining="batch-hard"),
    "triplet-semi-hard": Triplet(mining="semi-hard"),
    "prototypical-cosine": Prototypical(distance="cosine"),
}
RECIPE = Recipe(
    steps=400,
    episodes_per_step=1,
    train_way=8,
    optimiser="adam",
    learning_rate=1e-2,
    affine=0.0,
    shift=0.0,
    elastic=0.0,
)


class Trained(NamedTuple):
    before: Model
    after: Model
    traces: int
    donated: bool


@pytest.fixture(scope="module")
def glyphs():
    dataset = open_dataset("glyphs")
    return {split: dataset.read(names, Preprocessing()) for split, names in dataset.splits.items()}


@pytest.fixture(scope="module", params=VARIANTS)
def trained(request, glyphs):
    method, images = VARIANTS[request.param].clone(encoder=Conv4(12)), glyphs["train"]
    bank = images.on_device()
    state, step = initial_state(method, RECIPE, (28, 28, 1)), make_step(method, RECIPE)
    before = Model(method, jax.tree.map(np.array, state.variables), Preprocessing())
    traces, loss = [], type(method).loss
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(method), "loss", lambda *args: traces.append(1) or loss(*args))
        for _ in range(RECIPE.steps):
            previous, (state, _) = state, step(state, bank)
    donated = all(leaf.is_deleted() for leaf in jax.tree.leaves(previous.variables))
    after = dataclasses.replace(before, variables=jax.device_get(state.variables))
    return Trained(before, after, len(traces), donated)


@pytest.fixture
def embedded(trained, glyphs):
    features = trained.after.embed(glyphs["test"].images[:80])
    by_class = features.reshape(4, 20, *features.shape[1:])
    return by_class[:, :3], by_class[:, 3]


def test_learns_what_carries_over_to_unseen_classes_and_another_way(trained, glyphs):
    before, after = (
        evaluate(model, glyphs["test"], EpisodeShape(20, 1, 1), episodes=50).accuracy
        for model in trained[:2]
    )
    assert after > max(before + 0.08, 0.4)


def test_compiles_once_and_donates_its_state(trained):
    assert (trained.traces, trained.donated) == (1, True)


def test_a_query_scores_the_same_alone_in_a_batch_and_in_another_order(trained, embedded, glyphs):
    model, (support, query) = trained.after, embedded
    together = model.score(support, query)
    alone = model.embed(glyphs["test"].images[23:24])
    assert_close(model.score(support, alone), together[1:2])
    assert_close(model.score(support, query[::-1]), together[::-1])


def test_ignores_the_order_of_the_support_set(trained, embedded):
    support, query = embedded
    shuffled = trained.after.score(support[::-1, [2, 0, 1]], query)
    assert_close(shuffled[:, ::-1], trained.after.score(support, query))


def test_a_class_with_more_shots_is_not_favoured(trained, embedded):
    support, query = embedded
    copies, mask = support[:, :1].repeat(3, axis=1), np.arange(3) < np.array([[3], [1], [2], [1]])
    padded = copies.copy()
    padded[~mask] = 7
    assert_close(trained.after.score(padded, query, mask), trained.after.score(copies, query))


def test_survives_save_and_load(trained, embedded, tmp_path):
    save_model(trained.after, tmp_path / "model.safetensors")
    loaded = load_model(tmp_path)
    assert loaded.method == trained.after.method
    assert_identical(loaded.variables, trained.after.variables)
    assert_identical(loaded.score(*embedded), trained.after.score(*embedded))
