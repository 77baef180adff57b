"""These download the backbones by name, so they run only beside the real data."""

import dataclasses
import json
import shutil
import socket
import sys

import jax
import numpy as np
import pytest

from experiments import photos as experiment, rates
from experiments.photo_trials import PhotoSet
from experiments.remembering import remembering
from fsl_jax import Classifier, load_model, open_dataset
from fsl_jax.calibration import balanced, fit_calibration
from fsl_jax.data.image_set import read_classes
from fsl_jax.data.sources.support import find_support
from fsl_jax.episodes import EpisodeShape, to_float
from fsl_jax.evaluation import evaluate
from fsl_jax.evaluation.verification import pair_trials, score_claims
from fsl_jax.heads import Auto
from fsl_jax.labelling import choose_model, measure
from fsl_jax.models import class_names as names
from fsl_jax.models.backbones import PRETRAINED
from fsl_jax.models.encoder import COSINE_GAIN
from fsl_jax.models.fast import LARGEST_ERROR, int8_error
from fsl_jax.models.hub import CONFIG, WEIGHTS
from fsl_jax.networks.published import network_of
from tests.helpers import assert_close, assert_identical

pytestmark = [pytest.mark.usefixtures("optimised"), pytest.mark.slow]

NAMES, DEFAULT = list(PRETRAINED), "dinov2-small+siglip-base"


def cifar(real_data, split, model, count):
    """The first `count` photos of each class."""
    dataset = open_dataset(real_data / "cifar_fs_sample.zip")
    classes = {name: dataset.sources[name][:count] for name in dataset.splits[split]}
    return read_classes(classes, model.preprocessing)


@pytest.mark.parametrize("name", NAMES)
def test_embeddings_match_pytorchs(real_data, pretrained, name):
    model, files = pretrained(name), ("backbone_reference.npz", "larger_backbones_reference.npz")
    reference = {key: value for file in files for key, value in np.load(real_data / file).items()}
    weights = {kind: tree.get("encoder", {}) for kind, tree in model.variables.items()}
    found = jax.jit(model.network.apply)(weights, to_float(reference["images"]))
    assert_close(list(found), list(reference[name.replace("-", "_")]), 1e-3)


@pytest.mark.parametrize(("name", "least"), [("resnet18", 0.85), ("dinov2-small", 0.94)])
def test_photos_are_labelled_with_no_training(real_data, name, least):
    """On 7 photos a class, so the bar is two points under the one for the whole sample."""
    model = load_model(name)
    images = cifar(real_data, "test", model, 7)
    assert evaluate(model, images, EpisodeShape(5, 5, 2), episodes=200).accuracy > least


@pytest.mark.parametrize("name", ["resnet18", "dinov2-small"])
def test_the_stored_calibration_fits_validation_classes(real_data, pretrained, name):
    model = pretrained(name)
    trials = pair_trials(score_claims(model, cifar(real_data, "val", model, 4), {}))
    scores, same = balanced(trials.genuine, trials.random)
    scores *= COSINE_GAIN  # the calibration is of the backbone's own score
    refitted = fit_calibration(scores, same)
    assert np.abs(refitted.chance(scores) - model.calibration.chance(scores)).mean() < 0.09
    assert refitted.threshold == pytest.approx(model.calibration.threshold, abs=0.15)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_is_short_for_its_repository_and_a_copy_of_that(pretrained, tmp_path, name):
    model, record = pretrained(name), PRETRAINED[name]
    (tmp_path / CONFIG).symlink_to(record.repository.file(CONFIG))
    (tmp_path / WEIGHTS).symlink_to(record.repository.weights(record.prefix))
    for other in map(load_model, (tmp_path, record.repository.name)):
        assert (other.network, other.calibration) == (model.network, model.calibration)
        assert other.origin["revision"] == record.repository.revision
    if name != "resnet18":
        built = network_of(json.loads((tmp_path / CONFIG).read_text()))
        assert dataclasses.asdict(built) == dataclasses.asdict(model.network)


@pytest.mark.parametrize("name", ["dinov2-base", "siglip-base"])
def test_int8_keeps_the_features_of_the_larger_backbones(real_data, pretrained, name):
    model = pretrained(name)
    images = cifar(real_data, "val", model, 1).images[:8]
    fast = load_model(name, fast=True)
    coarse = dataclasses.replace(fast, origin={**fast.origin, "scales_by_token": False})
    assert 0 < int8_error(model, fast, images) < LARGEST_ERROR < int8_error(model, coarse, images)


def test_the_default_labels_signs_better_than_its_first_member_and_is_saved(
    real_data, pretrained, tmp_path
):
    pretrained("siglip-base")
    classes = find_support(real_data / "photos" / "signs.zip")
    support, queries = ({n: classes[n][rows] for n in classes} for rows in np.s_[:1, 1::6])
    default = Classifier.from_examples(support)
    default.save(tmp_path / "saved.safetensors")
    default = Classifier.load(tmp_path / "saved.safetensors")
    assert default.model.arithmetic == "int8+int8"
    alone = Classifier.from_examples(support, "dinov2-small")
    assert measure(default, queries)["accuracy"] > measure(alone, queries)["accuracy"]


@pytest.mark.parametrize(("name", "frozen"), [("resnet18", False), ("resnet18", True)])
def test_a_pretrained_backbone_is_frozen_or_fine_tuned(
    real_data, cli, drawings, tmp_path, name, frozen
):
    flags = ["--backbone", name, "--image-size", 28, "--steps", 2, "--episodes", 5, "--way", 3]
    flags += ["--out", tmp_path, *["--freeze-backbone"] * frozen]
    assert cli("train", "prototypical", "--data", drawings, *flags)[0] == 0
    before, after = (load_model(m).variables["params"]["encoder"] for m in (name, tmp_path))
    change = max(jax.tree.leaves(jax.tree.map(lambda a, b: abs(a - b).max(), before, after)))
    assert change == 0 if frozen else 0 < change < 1e-3
    classifier = Classifier.from_examples(drawings, tmp_path)
    assert isinstance(classifier.head, Auto) == frozen


def test_cached_weights_need_no_request(pretrained, monkeypatch):
    before = pretrained("resnet18")
    monkeypatch.setattr(socket, "socket", None)
    assert_identical(load_model("resnet18").variables, before.variables)


def test_siglips_text_side_matches_pytorchs(real_data, pretrained):
    model, reference = (
        pretrained("siglip-base"),
        np.load(real_data / "larger_backbones_reference.npz"),
    )
    texts = reference["texts"].tolist()
    assert_identical(names.tokenise(model, texts), reference["token_ids"])
    assert_close(list(names.embed_texts(model, texts)), list(reference["siglip_base_text"]), 1e-3)


def test_with_names_a_class_needs_no_image(real_data, pretrained, tmp_path):
    clothes = find_support(real_data / "photos" / "clothing.zip")
    support = {"hat": [], "shoes": clothes["shoes"][5:7], "pants": clothes["pants"][5:6]}
    queries = {name: clothes[name][:3] for name in support}
    mixed = Classifier.from_examples(support, pretrained("siglip-base"), use_names=True)
    mixed.save(tmp_path / "saved.safetensors")
    by_names_alone = mixed.without_examples([*support["shoes"], *support["pants"]])
    for classifier in (Classifier.load(tmp_path / "saved.safetensors"), by_names_alone):
        assert measure(classifier, queries)["accuracy"] == 1


def test_fast_sees_smaller_pictures_and_a_saved_classifier_remembers_it(
    real_data, cli, refusal, photos, tmp_path
):
    saved, job = tmp_path / "saved.safetensors", ["--support", photos / "examples", "--fast"]
    assert cli("export", *job, "--out", saved)[0] == 0
    classifier = Classifier.load(saved)
    assert classifier.model.preprocessing.size == 154
    assert measure(classifier, photos / "new")["accuracy"] == 1
    assert "only for pretrained transformers" in refusal("check", *job, "--model", "resnet18")


def test_auto_takes_each_photo_set_for_photos(real_data):
    sets = sorted((real_data / "photos").iterdir())
    assert [choose_model(images) for images in sets] == [DEFAULT] * 6
    assert choose_model(find_support(sets[-1])["inclusion"]) == DEFAULT


@pytest.mark.parametrize(
    "place", ["catalogue.zip/examples", "plankton_splits.zip/val", "signatures.zip/val"]
)
def test_auto_takes_marks_on_white_that_are_no_symbols_for_photos(real_data, place):
    images = [each for group in find_support(real_data / place).values() for each in group]
    for start in range(0, len(images) - 4, len(images) // 6):
        assert choose_model(images[start : start + 60 : 6]) == DEFAULT


@pytest.mark.filterwarnings("ignore::fsl_jax.FewShotWarning")
@pytest.mark.parametrize(
    ("case", "support"),
    [
        ("accents", "labels.csv"),
        ("alpha", "ex"),
        ("ids", "data"),
        ("metadata", "data"),
        ("missing", "labels.csv"),
        ("splits", "export"),
    ],
)
def test_data_as_it_comes_is_labelled_right(real_data, pretrained, tmp_path, case, support):
    pretrained("siglip-base")
    shutil.unpack_archive(real_data / "awkward" / "layouts.zip", tmp_path)
    result = measure(Classifier.from_examples(tmp_path / case / support), tmp_path / case / "q")
    assert result["accuracy"] > 0.8 and not result["left_out"]


def test_the_photo_experiment_beats_its_baselines_on_two_sets(
    real_data, tmp_path, monkeypatch, capsys
):
    for name in ("faces.zip", "steel.zip"):
        (tmp_path / name).symlink_to(real_data / "photos" / name)
    flags = ["--models", "dinov2-small", "--draws", "4", "--json", "--plot", tmp_path / "plot.png"]
    monkeypatch.setattr(sys, "argv", list(map(str, ["photos", tmp_path, *flags])))
    monkeypatch.setattr(experiment.runtime, "configure", lambda: None)
    experiment.run()
    figures = json.loads(capsys.readouterr().out)["dinov2-small"]
    for name in ("faces", "steel"):
        ours, means = (figures["Accuracy, 5-shot"][head][name] for head in ("auto", "class means"))
        assert ours > max(means, 0.95) and figures["Calibration error, 5-shot"]["auto"][name] < 0.04
    assert figures["Pairs of other classes"]["auto"]["faces"] > 0.88
    assert (tmp_path / "plot.png").exists()


def test_the_stated_rates_hold_on_road_signs(real_data):
    photos = PhotoSet.read(real_data / "photos/signs.zip", remembering(load_model("dinov2-small")))
    for flag, draws in [("reject-unknown", 20), ("false-accepts", 5), ("false-alarms", 20)]:
        _, *rows = rates.rows_of(flag, [photos], [photos.shipped], draws)
        assert len(rows) >= 4
        for _, stated, real, bought, _ in rows:
            assert float(real) <= min(float(stated) + 4, float(bought))
