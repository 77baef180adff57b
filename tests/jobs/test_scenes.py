"""From catalogue pictures to scenes."""

import json
import zipfile

import numpy as np
import pytest
from PIL import Image

from experiments.scenes import in_scene, on_white, painted
from fsl_jax import Classifier, FewShotWarning
from fsl_jax.heads import Auto
from fsl_jax.heads.scenes import Scenes
from fsl_jax.labelling import measure
from tests.helpers import SKETCHES, texture


def cut_out(number, colour):
    (page := Image.new("RGB", (48, 48), colour)).paste(texture(number, 0, (24, 24)), (12, 12))
    return page


def test_parts_is_a_head_like_any_other_on_a_trained_models_maps(cli, tmp_path):
    job = ["--support", SKETCHES / "examples", "--head", "parts"]
    found = json.loads(cli("predict", *job, SKETCHES / "new", "--format", "json")[1])
    assert [row["label"] for row in found[:4]] == ["moon", "fish", "star", "house"]
    assert cli("export", *job, "--out", tmp_path / "parts.safetensors")[0] == 0
    saved = Classifier.load(tmp_path / "parts.safetensors")
    assert [each.confidence for each in saved.predict(SKETCHES / "new")] == pytest.approx(
        [row["confidence"] for row in found], abs=1e-4
    )
    assert saved.check().tested == 8


def test_examples_that_share_their_backgrounds_keep_to_whole_pictures(photos, backbone):
    assert type(Classifier.from_examples(photos / "examples", backbone).fitted.head) is Auto


@pytest.mark.parametrize(
    ("ground", "count", "stays"), [("white", 2, True), ("black", 1, True), ("black", 2, False)]
)
def test_cut_outs_that_are_loaded_and_joined_by_others_answer_as_fresh_ones(
    backbone, tmp_path, ground, count, stays
):
    fresh = Classifier.from_examples({str(n): cut_out(n, "white") for n in range(2)}, backbone)
    fresh.save(tmp_path / "saved.safetensors")
    more = {str(n): cut_out(n, ground) for n in range(2, 2 + count)}
    edited = [
        c.with_examples(more) for c in (Classifier.load(tmp_path / "saved.safetensors"), fresh)
    ]
    assert [isinstance(each.fitted.head, Scenes) for each in edited] == [stays] * 2
    assert edited[0].predict(texture(1, 5)) == edited[1].predict(texture(1, 5))


def test_a_loaded_classifier_says_when_it_lacks_the_maps_for_scenes(backbone, tmp_path):
    support = {"a": cut_out(0, "white"), "b": cut_out(1, "white")}
    support["busy"] = [texture(2, number) for number in range(4)]
    Classifier.from_examples(support, backbone).save(tmp_path / "saved.safetensors")
    with pytest.warns(FewShotWarning, match="cannot find them in scenes"):
        Classifier.load(tmp_path / "saved.safetensors").without_class("busy")


@pytest.mark.slow
def test_auto_finds_a_product_where_it_is_and_after_saving(pretrained, tmp_path):
    examples = {str(n): on_white(painted(n)) for n in range(5)}
    classifier = Classifier.from_examples(examples, pretrained("dinov2-small"))
    scene = in_scene(texture(9, 0), [texture(n, 0) for n in range(9)], np.random.default_rng(0))
    assert classifier.predict(scene)[0].score < 0.5
    scene.paste(painted(3).resize((150, 210)), (160, 10))
    ((_, found),) = classifier.stream(scene, nearest=1)
    left, top, right, bottom = found.region
    assert found.label == "3" and 0.45 < left < right <= 1 and 0 <= top < bottom < 0.75
    assert found.score > 0.5
    classifier.save(tmp_path / "saved.safetensors")
    loaded = Classifier.load(tmp_path / "saved.safetensors")
    again, _ = loaded.predict([scene, examples["1"]])
    edited = [each.without_class("0") for each in (loaded, classifier)]
    assert edited[0].fitted.head.plain_border == edited[1].fitted.head.plain_border
    assert edited[0].predict(scene) == edited[1].predict(scene)
    assert (again.label, again.confidence) == ("3", pytest.approx(found.confidence, abs=1e-3))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dinov2-small", "dinov2-small+siglip-base"])
def test_real_cartons_are_found_on_their_shelves(pretrained, real_data, tmp_path, name):
    zipfile.ZipFile(real_data / "catalogue.zip").extractall(tmp_path)
    examples, shelves = (next(tmp_path.rglob(folder)) for folder in ("examples", "shelves"))
    result = measure(Classifier.from_examples(examples, pretrained(name)), shelves)
    assert result["accuracy"] >= 0.9
    # Two of the 93 photos are even calls, which int8's rounding tips either way.
    allowed = 0.1 + (2 / 93 if "+" in name else 0)
    assert abs(result["mean_confidence"] - result["accuracy"]) <= allowed
