"""These download the two backbones by name, so they run only beside the real data."""

import dataclasses
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from fsl_jax import InputError, load_model, open_dataset
from fsl_jax.episodes import EpisodeShape, to_float
from fsl_jax.evaluation import evaluate
from fsl_jax.evaluation.pairs import score_pairs
from fsl_jax.models import pretrained
from tests.helpers import assert_close, assert_identical

pytestmark = pytest.mark.usefixtures("optimised")

NAMES = list(pretrained.PRETRAINED)


def cifar(real_data, split, model, count):
    """The first `count` photos of each class."""
    dataset = open_dataset(real_data / "cifar_fs_sample.zip")
    images = dataset.read(dataset.splits[split], model.preprocessing)
    kept = np.arange(len(images.images)) % 100 < count
    return dataclasses.replace(
        images, images=images.images[kept], counts=np.full(len(images.names), count)
    )


@pytest.mark.parametrize("name", NAMES)
def test_embeddings_match_pytorchs(real_data, name):
    reference, model = np.load(real_data / "backbone_reference.npz"), load_model(name)
    weights = {kind: tree.get("encoder", {}) for kind, tree in model.variables.items()}
    found = jax.jit(model.method.encoder.apply)(weights, to_float(reference["images"]))
    assert_close(list(found), list(reference[name.replace("-", "_")]), 1e-3)


@pytest.mark.parametrize(("name", "least"), [("resnet18", 0.85), ("dinov2-small", 0.94)])
def test_photos_are_labelled_with_no_training(real_data, name, least):
    """On 7 photos a class, so the bar is two points under the one for the whole sample."""
    model = load_model(name)
    images = cifar(real_data, "test", model, 7)
    assert evaluate(model, images, EpisodeShape(5, 5, 2), episodes=200).accuracy > least


@pytest.mark.parametrize("name", NAMES)
def test_the_stored_calibration_fits_validation_classes(real_data, name):
    model = load_model(name)
    scores, same = score_pairs(model, cifar(real_data, "val", model, 7))
    refitted = model.method.calibrate(scores, same)
    assert np.abs(refitted.chance(scores) - model.calibration.chance(scores)).mean() < 0.06
    assert refitted.threshold == pytest.approx(model.calibration.threshold, abs=0.15)


def test_a_local_folder_serves_as_the_name_does(real_data, tmp_path):
    for file in ("config.json", "model.safetensors"):
        shutil.copy(hf_hub_download("timm/resnet18.a1_in1k", file), tmp_path)
    assert_identical(load_model(tmp_path).variables, load_model("resnet18").variables)


@pytest.mark.parametrize(("name", "frozen"), [("resnet18", False), ("dinov2-small", True)])
def test_a_pretrained_backbone_is_frozen_or_fine_tuned(
    real_data, cli, drawings, tmp_path, name, frozen
):
    flags = ["--backbone", name, "--image-size", 28, "--steps", 2, "--episodes", 5, "--way", 3]
    flags += ["--out", tmp_path, *["--freeze-backbone"] * frozen]
    assert cli("train", "prototypical", "--data", drawings, *flags)[0] == 0
    before, after = (load_model(m).variables["params"]["encoder"] for m in (name, tmp_path))
    change = max(jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b).max(), before, after)))
    assert change == 0 if frozen else 0 < change < 1e-3


@pytest.mark.parametrize(
    ("config", "cause"),
    [({"model_type": "bert"}, "holds none of the backbones"), ({"model_type": "dinov2"}, "read")],
)
def test_a_folder_without_a_known_backbone_is_refused(tmp_path, config, cause):
    Path(tmp_path, "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path)


def test_a_failed_download_says_how_to_supply_the_weights(monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=r"cannot download timm/.* name a folder"):
        load_model("resnet18")
