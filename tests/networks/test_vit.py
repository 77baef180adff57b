"""Small random models of each family, against what `transformers` computes. See `publish.py`."""

import json
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy

from fsl_jax import InputError, load_model
from fsl_jax.models.encoder import network_weights
from fsl_jax.models.hub import TEXT_SIDE, WEIGHTS
from fsl_jax.models.repositories import read_weights
from fsl_jax.networks.published import weights_of
from fsl_jax.networks.siglip_text import SiglipText
from tests.helpers import PUBLISHED, assert_close, unit

ANSWERS = np.load(PUBLISHED / "answers.npz")
FAMILIES = [name.removesuffix(" own") for name in ANSWERS if name.endswith(" own")]


def changed_copy(folder, name="vit", file="config.json", **changes):
    shutil.copytree(PUBLISHED / name, folder, dirs_exist_ok=True)
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))
    return folder


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_matches_transformers_at_its_own_size_and_another(name):
    model = load_model(PUBLISHED / name)
    assert model.preprocessing.shape == (16, 16, 3) and len(FAMILIES) == 8
    for size in ("own", "other"):
        images = np.float32(ANSWERS[size] / 255)
        found = jax.jit(model.network.apply)(network_weights(model.variables), images)
        np.testing.assert_allclose(found, ANSWERS[f"{name} {size}"], atol=1e-4)


def test_siglips_text_side_matches_transformers():
    network = SiglipText(channels=16, heads=2, depth=1, mlp_channels=24, vocabulary=50)
    weights = weights_of(network, read_weights(PUBLISHED / "siglip" / WEIGHTS, (TEXT_SIDE,)))
    found = jax.jit(network.apply)(weights, ANSWERS["tokens"])
    np.testing.assert_allclose(found, ANSWERS["text"], atol=1e-4)


def test_weights_in_bfloat16_are_read(tmp_path):
    tensors = safetensors.numpy.load_file(changed_copy(tmp_path) / WEIGHTS)
    halved = {name: array.astype(jax.numpy.bfloat16) for name, array in tensors.items()}
    safetensors.numpy.save_file(halved, tmp_path / WEIGHTS)
    assert_close(load_model(tmp_path).embed(ANSWERS["own"]), unit(ANSWERS["vit own"]), 0.03)


@pytest.mark.parametrize(
    ("changes", "shape", "mean", "deviation"),
    [
        ({"size": {"shortest_edge": 32}, "crop_size": 24}, (24, 24), 0.4, 0.3),
        ({"size": 32, "crop_size": 24, "do_center_crop": False}, (32, 32), 0.4, 0.3),
        ({"size": {"height": 8, "width": 12}, "image_mean": 0.1}, (8, 12), 0.1, 0.3),
        ({"do_normalize": False}, (16, 16), 0, 1),
        ({"do_rescale": False, "image_mean": 51, "image_std": 102}, (16, 16), 0.2, 0.4),
        ({"image_mean": None, "image_std": None, "rescale_factor": 2 / 255}, (16, 16), 0.25, 0.25),
    ],
)
def test_the_preprocessors_file_sets_the_size_and_the_scaling(
    tmp_path, changes, shape, mean, deviation
):
    model = load_model(changed_copy(tmp_path, file="preprocessor_config.json", **changes))
    assert model.preprocessing.shape[:2] == shape
    assert (model.network.mean[0], model.network.deviation[0]) == pytest.approx((mean, deviation))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "clip"}, "its architecture is clip.*ONNX"),
        ({"model_type": None, "architecture": "vit_tiny"}, "its architecture is vit_tiny.*ONNX"),
        ({"hidden_act": "quick_gelu"}, "its activation is quick_gelu.*ONNX"),
        ({"num_channels": 13}, "13 channels"),
        ({"patch_size": "four"}, "cannot run"),
        ({"num_attention_heads": 3}, "cannot run"),
        ({"num_hidden_layers": 3}, "does not fit this network"),
        ({"file": "preprocessor_config.json", "image_std": [1, 0, 1]}, "cannot be 0"),
        ({"file": "preprocessor_config.json", "image_mean": 124}, 'add "do_rescale": false'),
        ({"file": "preprocessor_config.json", "do_normalize": "false"}, "with no quotes"),
    ],
)
def test_what_we_cannot_run_is_named(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        load_model(changed_copy(tmp_path, **changes))


def test_only_safetensors_are_read(tmp_path):
    (changed_copy(tmp_path) / WEIGHTS).rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"has no model\.safetensors"):
        load_model(tmp_path)
