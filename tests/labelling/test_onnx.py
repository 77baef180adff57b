import dataclasses
import importlib.util
import json
import sys

import numpy as np
import pytest
from PIL import Image

from experiments.scenes import in_scene, on_white, painted
from fsl_jax import Classifier, InputError, Preprocessing, load_model
from tests.helpers import SKETCHES, finish, python_blocks, start, write_textures

needs_onnx = pytest.mark.skipif(not importlib.util.find_spec("jax2onnx"), reason="the onnx extra")


def assert_exports(classifier, queries, path):
    import onnxruntime

    classifier.export(path)
    runner = onnxruntime.InferenceSession(path)
    classes = json.loads(runner.get_modelmeta().custom_metadata_map["classes"])
    for query, expected in zip(queries, classifier.predict(queries), strict=True):
        pixels = classifier.model.preprocessing.apply(Image.open(query))
        label, *chances = np.concatenate(runner.run(None, {"image": pixels[None]}))
        assert classes[int(label)] == expected.label
        assert chances == pytest.approx([expected.confidence, expected.score], abs=1e-3)


@needs_onnx
@pytest.mark.slow
@pytest.mark.parametrize(
    "head", ["auto", "model", "mean", "nearest", "ridge", "lda", "logistic", "parts"]
)
def test_every_inductive_head_answers_alike(backbone, photos, tmp_path, head):
    classifier = Classifier.from_examples(photos / "examples", backbone, head=head)
    assert_exports(classifier, sorted(photos.glob("new/*/5.png")), tmp_path / "a.onnx")


@needs_onnx
@pytest.mark.slow
def test_a_scene_is_told_from_a_catalogue_picture_alike(backbone, tmp_path):
    small = load_model(backbone)
    model = dataclasses.replace(small, preprocessing=Preprocessing(96, "rgb"))
    classifier = Classifier.from_examples({str(n): on_white(painted(n)) for n in range(3)}, model)
    in_scene(painted(1), [painted(9)], np.random.default_rng(0)).save(tmp_path / "scene.png")
    on_white(painted(1).rotate(5)).save(tmp_path / "plain.png")
    queries = [tmp_path / "scene.png", tmp_path / "plain.png"]
    assert [bool(each.region) for _, each in classifier.stream(queries, nearest=1)] == [True, False]
    assert_exports(classifier, queries, tmp_path / "a.onnx")


@needs_onnx
@pytest.mark.slow
@pytest.mark.parametrize("model", ["omniglot", "omniglot-siamese", "omniglot-triplet"])
def test_trained_models_answer_alike(model, tmp_path):
    classifier = Classifier.from_examples(SKETCHES / "examples", model)
    assert_exports(classifier, sorted(SKETCHES.glob("new/*")), tmp_path / "a.onnx")


@needs_onnx
@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("name", ["dinov2-small", "resnet18", "siglip-base"])
def test_the_guides_script_gives_predicts_answers_with_no_jax(
    cli, pretrained, photos, tmp_path, name
):
    pretrained(name)
    exif = Image.Exif()
    exif[274] = 6  # a phone's photo: large, oblong, and on its side
    phone = Image.open(photos / "new" / "b" / "5.png").resize((2800, 2100))
    phone.save(tmp_path / "phone.jpg", exif=exif)
    queries = [tmp_path / "phone.jpg", photos / "new" / "c" / "5.png"]
    examples = write_textures(tmp_path / "examples", "abc", 3)
    job = ["--support", examples, "--model", name, *["--use-names"] * ("sig" in name)]
    assert cli("export", *job, "--out", tmp_path / "classifier.onnx")[0] == 0
    expected = json.loads(cli("predict", *job, *queries, "--format", "json")[1])
    (script,) = python_blocks("deploying.md")
    script += "assert 'jax' not in sys.modules"
    rows = [
        line.split() for line in finish(start("-c", script, *queries, cwd=tmp_path)).splitlines()
    ]
    assert [(label, float(confidence)) for _, label, confidence in rows] == [
        (row["label"], pytest.approx(row["confidence"], abs=1e-3)) for row in expected
    ]


def test_what_cannot_be_exported_is_refused(refusal, tiny_run, tmp_path, monkeypatch):
    job = ["export", "--support", SKETCHES / "examples", "--out"]
    assert "one image at a time" in refusal(*job, tmp_path / "a.onnx", "--head", "tim")
    assert "is not a saved classifier from fsl-jax, so it is kept" in refusal(
        *job, tiny_run / "model.safetensors"
    )
    monkeypatch.setitem(sys.modules, "jax2onnx", None)
    with pytest.raises(InputError, match=r'pip install "\.\[onnx\]"'):
        Classifier.from_examples(SKETCHES / "examples").export(tmp_path / "a.onnx")
