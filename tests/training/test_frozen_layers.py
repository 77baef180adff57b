"""Training on a frozen backbone: on its maps, or with adapters."""

import dataclasses
import itertools
import json

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from fsl_jax import Backbone, ImageSet, Model, Preprocessing, load_model, save_model
from fsl_jax.methods import Prototypical, embed, initialise
from fsl_jax.models.backbones import published_shapes
from fsl_jax.networks import DinoV2Small
from fsl_jax.training import Recipe
from fsl_jax.training.frozen_layers import FrozenLayers
from tests.helpers import assert_close, assert_identical, count_embedded, noise, write_textures


@pytest.mark.slow
def test_it_trains_on_maps_that_are_computed_once_and_then_predicts(
    cli, backbone, photos, tmp_path, monkeypatch
):
    start = dataclasses.replace(load_model(backbone), preprocessing=Preprocessing(128, "rgb"))
    save_model(start, tmp_path / "start.safetensors")
    data = write_textures(tmp_path / "data", [f"c{n:02}" for n in range(12)], 4)
    job = ["--init", tmp_path / "start.safetensors", "--freeze-backbone", "--data", data]
    job += ["--way", 2, "--shot", 1, "--episodes", 20, "--steps", 60, "--out", tmp_path / "run"]
    embedded = count_embedded(monkeypatch)
    status, out, _ = cli("train", "relation", *job)
    assert status == 0 and "with the head auto" in out and sum(embedded) < 4 * 48
    model = load_model(tmp_path / "run")
    assert_identical(model.variables["params"]["encoder"], start.variables["params"]["encoder"])
    job = ["--model", tmp_path / "run", "--support", photos / "examples", "--data", photos / "new"]
    for head in ("auto", "model"):
        assert json.loads(cli("evaluate", *job, "--head", head, "--json")[1])["accuracy"] > 0.5


def test_the_merged_backbone_gives_what_the_adapters_gave():
    network = DinoV2Small(channels=8, heads=2, depth=8, mlp_channels=32, patch=4, grid=2)
    preprocessing = Preprocessing(8, "rgb", width=12)
    seeds = itertools.count()

    def filled(tree):
        return jax.tree.map(lambda leaf: 0.3 * noise(*leaf.shape, seed=next(seeds)), tree)

    start = Backbone(network, filled(published_shapes(network, preprocessing)), preprocessing)
    undistorted = Recipe(adapter_rank=2, affine=0.0, shift=0.0, elastic=0.0)
    frozen = FrozenLayers.of(start, undistorted, 3, None)
    pixels = np.random.default_rng(0).integers(0, 256, (3, 8, 12, 3), np.uint8)
    cached = frozen.activations(ImageSet(pixels, ("a",), np.array([3])), 0)[:, 0].astype(np.float32)
    method = Prototypical(frozen.rest)
    shapes = jax.eval_shape(lambda: initialise(method, jax.random.key(0), frozen.shape))
    trained = frozen.filled(filled(shapes))
    merged = Model(Prototypical(network), frozen.whole(trained), preprocessing)
    assert_close(
        merged.embed(pixels), jax.jit(embed, static_argnums=0)(method, trained, cached), 5e-3
    )
    before, after = (flatten_dict(model.variables["params"]) for model in (start, merged))
    ranks = [
        np.linalg.matrix_rank(after[k] - before[k], 1e-4)
        for k in before
        if (after[k] != before[k]).any()
    ]
    assert before.keys() == after.keys() and ranks == [2] * 16


@pytest.mark.slow
def test_adapters_train_and_keep_the_auto_head(cli, refusal, backbone, tmp_path):
    data = write_textures(tmp_path / "data", [f"c{n:02}" for n in range(8)], 3)
    job = ["train", "siamese", "--data", data, "--adapter-rank", 2, "--loss", "arcface"]
    job += ["--way", 2, "--shot", 1, "--episodes", 5, "--steps", 20, "--out", tmp_path / "run"]
    assert "needs a pretrained backbone" in refusal(*job)
    assert cli(*job, "--init", backbone, "--episodes-per-step", 1)[0] == 0
    model, start = load_model(tmp_path / "run"), load_model(backbone)
    after, before = (each.variables["params"]["encoder"] for each in (model, start))
    changed = {
        n for n in before if "conv" in n and (before[n]["kernel"] != after[n]["kernel"]).any()
    }
    assert model.default_head == "auto" and {name[:6] for name in changed} == {"layer4"}
