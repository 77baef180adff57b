"""`A+B`, against its members alone."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from scipy.special import softmax

from fsl_jax import (
    Classifier,
    FewShotWarning,
    InputError,
    Inspector,
    load_model,
    migrations,
    open_dataset,
    save_model,
)
from fsl_jax.evaluation import evaluate_dataset
from fsl_jax.features import MAPS
from fsl_jax.methods.description import describe_network, differences
from fsl_jax.models.ensemble import sized_for
from fsl_jax.networks import DinoV2Small
from tests.helpers import PUBLISHED, ROOT, SKETCHES, assert_close, assert_identical, texture

PARTS = PUBLISHED / "dinov2", PUBLISHED / "siglip"
BOTH = "{}+{}".format(*PARTS)
IMAGES = np.stack([texture(kind, 0, (16, 16)) for kind in range(3)])


def test_its_features_join_the_members_and_only_the_first_gives_maps():
    first, second = (load_model(p).features(IMAGES, ["vector", "layers", MAPS]) for p in PARTS)
    found = load_model(BOTH).features(IMAGES, ["vector", "layers", MAPS])
    cosines = first.vector @ first.vector.T + second.vector @ second.vector.T
    assert_close(found.vector @ found.vector.T, cosines / 2)
    assert_identical((found.layers, found.maps), (first.layers + second.layers, first.maps))
    assert load_model(BOTH).features(IMAGES).maps == ()


@pytest.mark.parametrize("shot", [1, 5])
def test_its_logits_are_the_sum_of_the_members_own_up_to_one_temperature(photos, shot):
    support = {name: sorted((photos / "examples" / name).iterdir())[:shot] for name in "abcd"}

    def logits(model):
        classifier = Classifier.from_examples(support, model)
        queries = classifier.embedder.whole(list(open_dataset(photos / "new").sources["a"]))
        return classifier.fitted.verdict(queries.features).scores, classifier.fitted.temperature

    (joined, temperature), (first, _), (second, _) = map(logits, (BOTH, *PARTS))
    assert_close(softmax(joined, 1), softmax(temperature * (first + second) / 2, 1), 1e-3)


def test_it_rejects_saves_changes_and_teaches_like_one(photos, tmp_path):
    classifier = Classifier.from_examples(photos / "examples", BOTH).without_class("d")
    classifier.with_rejection(0.1).save(tmp_path / "saved.safetensors")
    loaded = Classifier.load(tmp_path / "saved.safetensors")
    answers = loaded.predict(photos / "new")
    assert answers == classifier.predict(photos / "new", reject_unknown=0.1)
    assert [each.label for each in answers[18:]] == [None] * 6
    assert (
        sum(each.label == name for each, name in zip(answers, sorted("abc" * 6), strict=False)) > 13
    )
    whole = loaded.with_examples({"d": photos / "examples" / "d"})
    taught = whole.predict(photos / "new", transductive=True)
    assert [each.top[0][0] for each in taught] == sorted("abcd" * 6)
    assert str(PUBLISHED).encode() not in (tmp_path / "saved.safetensors").read_bytes()


def test_a_smaller_member_gets_pillows_resize():
    member = load_model(PARTS[0])
    large = np.stack([texture(0, 0, (40, 40))])
    resized = np.asarray(Image.fromarray(large[0]).resize((16, 16), Image.BICUBIC), int)
    assert np.abs(sized_for(member, large)[0] - resized).max() <= 1


def test_trained_models_join_too_and_their_classes_stay_out_of_a_measure(tiny_run, drawings):
    both = load_model(f"omniglot+{tiny_run}")
    assert both.preprocessing.size == 32
    assert (
        Classifier.from_examples(SKETCHES / "examples", both).predict(SKETCHES / "new")[0].label
        == "moon"
    )
    everything = dataclasses.replace(open_dataset(drawings), splits={})
    with pytest.warns(FewShotWarning, match="left out .* classes"):
        result = evaluate_dataset(both, everything, way=2, shot=1, episodes=20)
    assert not result["pretrained"]
    assert not set(result["per_class"]) & set(load_model(tiny_run).seen_classes)


def test_an_inspector_takes_the_first_member(photos):
    found = [
        Inspector.from_examples(photos / "examples" / "a", model).alarm.held_out
        for model in (BOTH, PARTS[0])
    ]
    assert_identical(*found)


@pytest.mark.parametrize(
    ("name", "cause"),
    [(f"omniglot+{PARTS[0]}", "these take ink .* and rgb"), ("omniglot+", "there is no model at")],
)
def test_what_cannot_be_joined_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        load_model(name)


def test_a_stored_ensemble_of_a_transformer_and_a_graph_answers_as_it_did():
    samples = ROOT / "tests" / "samples" / "version-4" / "ensemble"
    answers = Classifier.load(samples / "classifier.safetensors").predict(SKETCHES / "new")
    assert [[each.label, each.confidence, each.score] for each in answers] == [
        pytest.approx(row, abs=2e-3) for row in json.loads((samples / "expected.json").read_text())
    ]


def test_framing_settles_members_that_frame_photos_differently(tmp_path):
    save_model(load_model(PARTS[0], framing="crop"), path := tmp_path / "crop.safetensors")
    with pytest.raises(InputError, match="framing='stretch'"):
        load_model(f"{path}+{PARTS[1]}")
    assert load_model(f"{path}+{PARTS[1]}", framing="pad").preprocessing.framing == "pad"


def test_a_table_tells_models_of_one_architecture_apart_and_asks_for_no_seeds(
    cli, photos, tmp_path
):
    other = shutil.copytree(PARTS[0], tmp_path / "dinov2")
    tensors = safetensors.numpy.load_file(other / "model.safetensors")
    safetensors.numpy.save_file({n: -a for n, a in tensors.items()}, other / "model.safetensors")
    digests, files = set(), [tmp_path / name for name in ("a.json", "b.json")]
    for first, file in zip((PARTS[0], other), files, strict=True):
        job = ["--data", photos / "new", "--way", 3, "--shot", 1, "--episodes", 9, "--json"]
        file.write_text(cli("evaluate", "--model", f"{first}+{PARTS[1]}", *job)[1])
        digests.add(json.loads(file.read_text())["training"]["settings"])
    status, out, _ = cli("table", *files)
    assert len(digests) == 2 and status == 0 and "too few seeds" not in out


def test_a_built_in_transformer_is_described_and_resumed_as_in_earlier_releases():
    stored = {"name": "dinov2-small", "settings": {}}
    assert describe_network(DinoV2Small()) == stored
    run = {"settings": {"method": {"name": "siamese", "encoder": stored}, "init": "a digest"}}
    now = {"name": "siamese", "encoder": load_model(PARTS[0]).description["encoder"]}
    assert not differences(migrations.compared_settings(run)["method"], now)
    run["settings"]["init"] = None
    assert differences(migrations.compared_settings(run)["method"], now)
