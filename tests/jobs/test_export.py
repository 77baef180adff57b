import dataclasses
import importlib.util
import json
import sys

import numpy as np
import pytest
from PIL import Image

from experiments.scenes import in_scene, on_white, painted
from fsl_jax import (
    Classifier,
    FewShotWarning,
    InputError,
    OnnxClassifier,
    Preprocessing,
    load_model,
)
from fsl_jax.jobs import export
from fsl_jax.jobs.classifier import classifier_from
from tests.helpers import (
    PUBLISHED,
    ROOT,
    SKETCHES,
    finish,
    noise,
    python_blocks,
    start,
    unit,
    write_textures,
)

needs_onnx = pytest.mark.skipif(not importlib.util.find_spec("jax2onnx"), reason="the onnx extra")


def assert_exports(classifier, queries, path):
    import onnxruntime

    classifier.export(path)
    runner = onnxruntime.InferenceSession(path)
    classes = json.loads(runner.get_modelmeta().custom_metadata_map["classes"])
    pixels = np.stack([classifier.model.preprocessing.apply(Image.open(q)) for q in queries])
    in_one_batch = zip(*runner.run(None, {"image": pixels}), strict=True)
    answers = in_one_batch, OnnxClassifier(path).predict(queries), classifier.predict(queries)
    for (label, *chances), ours, expected in zip(*answers, strict=True):
        assert classes[label] == ours.label == expected.label
        assert chances == pytest.approx([expected.confidence, expected.score], abs=1e-3)
        assert chances == [ours.confidence, ours.score]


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
def test_an_example_and_a_correction_keep_their_labels_after_saving_too(backbone, photos, tmp_path):
    stubborn, example = photos / "examples" / "a" / "0.png", photos / "examples" / "c" / "0.png"
    classifier = Classifier.from_examples(photos / "examples", backbone).with_rejection(0.3)
    classifier.with_examples({"b": stubborn}).save(tmp_path / "saved.safetensors")
    changed = Image.open(stubborn)
    changed.paste("white", (20, 20, 22, 22))
    changed.save(tmp_path / "changed.png")
    queries = [stubborn, example, tmp_path / "changed.png"]
    assert_exports(Classifier.load(tmp_path / "saved.safetensors"), queries, tmp_path / "a.onnx")
    found = OnnxClassifier(tmp_path / "a.onnx").predict(queries)
    assert [(each.label, each.confidence) for each in found[:2]] == [("b", 1), ("c", 1)]
    assert found[2].confidence < 1


@needs_onnx
@pytest.mark.slow
def test_an_earlier_releases_classifier_exports_and_says_what_it_lacks(tmp_path):
    classifier = Classifier.load(
        ROOT / "tests" / "samples" / "version-3" / "classifier.safetensors"
    )
    with pytest.warns(FewShotWarning, match="cannot recognise them"):
        assert_exports(classifier, sorted(SKETCHES.glob("new/*")), tmp_path / "a.onnx")


@needs_onnx
@pytest.mark.slow
def test_class_names_are_exported_too(backbone, photos, tmp_path):
    usual, names = Classifier.from_examples(photos / "examples", backbone), unit(noise(4, 512))
    head = dataclasses.replace(usual.head, name_weights=(0.4,))
    classifier = classifier_from(usual.embedder, head, usual.examples, names)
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
def test_an_ensemble_of_two_sizes_answers_alike_in_int8_too(backbone, photos, tmp_path):
    model = f"{PUBLISHED / 'dinov2-swiglu'}+{backbone}"
    classifier = Classifier.from_examples(photos / "examples", model).with_rejection(0.1)
    assert_exports(classifier, sorted(photos.glob("new/*/5.png")), tmp_path / "a.onnx")
    assert abs(classifier.export(tmp_path / "a.onnx", int8=True)) < 0.01


@needs_onnx
@pytest.mark.slow
@pytest.mark.parametrize("model", ["omniglot", "omniglot-siamese"])
def test_trained_models_answer_alike(model, tmp_path):
    classifier = Classifier.from_examples(SKETCHES / "examples", model).with_rejection()
    assert_exports(classifier, sorted(SKETCHES.glob("new/*")), tmp_path / "a.onnx")


@needs_onnx
@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_the_guides_script_gives_predicts_answers_with_no_jax(cli, pretrained, photos, tmp_path):
    pretrained(name := "dinov2-small")
    exif = Image.Exif()
    exif[274] = 6  # a phone's photo: large, oblong, and on its side
    phone = Image.open(photos / "new" / "b" / "5.png").resize((2800, 2100))
    phone.save(tmp_path / "phone.jpg", exif=exif)
    queries = [tmp_path / "phone.jpg", photos / "new" / "c" / "5.png"]
    examples = write_textures(tmp_path / "examples", "abc", 3)
    job = ["--support", examples, "--model", name]
    assert cli("export", *job, "--out", tmp_path / "classifier.onnx")[0] == 0
    expected = json.loads(cli("predict", *job, *queries, "--format", "json")[1])
    script = next(block for block in python_blocks("deploying.md") if "onnxruntime" in block)
    script += "assert 'jax' not in sys.modules"
    rows = [
        line.split() for line in finish(start("-c", script, *queries, cwd=tmp_path)).splitlines()
    ]
    assert [(label, float(confidence)) for _, label, confidence in rows] == [
        (row["label"], pytest.approx(row["confidence"], abs=1e-3)) for row in expected
    ]


def test_what_cannot_be_exported_is_refused(refusal, tiny_run, tmp_path, monkeypatch):
    job = ["export", "--support", SKETCHES / "examples", "--out"]
    assert "each image alone" in refusal(*job, tmp_path / "a.onnx", "--head", "tim")
    assert "is not a saved classifier from fsl-jax, so it is kept" in refusal(
        *job, tiny_run / "model.safetensors"
    )
    monkeypatch.setitem(sys.modules, "jax2onnx", None)
    with pytest.raises(InputError, match=r'pip install "\.\[onnx\]"'):
        Classifier.from_examples(SKETCHES / "examples").export(tmp_path / "a.onnx")


@needs_onnx
@pytest.mark.slow
@pytest.mark.parametrize("version", ["version-2", "version-3", "version-4"])
def test_predict_runs_each_releases_file_with_no_jax(version, refusal, tmp_path):
    samples = ROOT / "tests" / "samples" / version
    job = ["predict", "--support", samples / "classifier.onnx", SKETCHES / "new"]
    outputs = ["--format", "json", "--sort-into", tmp_path, "--report", tmp_path / "all.html"]
    out, imports = start("-X", "importtime", "-m", "fsl_jax", *job, *outputs).communicate()
    assert " onnxruntime" in imports and " jax" not in imports
    expected = json.loads((samples / "expected.json").read_text())["classifier"]
    rows = json.loads(out)
    assert any(row["label"] for row in rows)
    for row, scores in zip(rows, expected, strict=True):
        assert row["label"] in (None, best := next(iter(scores)))
        assert row["score"] == pytest.approx(scores[best], abs=2e-3)
    assert "leave out --top-k" in refusal(*job, "--top-k", 2)
    assert "which only predict" in refusal("check", *job[1:3])


@needs_onnx
@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_int8_is_small_close_and_free_of_the_other_images(pretrained, photos, tmp_path):
    import onnxruntime

    model, path = pretrained("dinov2-small"), tmp_path / "small.onnx"
    classifier = Classifier.from_examples(photos / "examples", model)
    assert abs(classifier.export(path, int8=True)) < 0.02 and path.stat().st_size < 30e6
    queries = sorted(photos.glob("new/*/5.png"))
    alone = OnnxClassifier(path).predict(queries)
    assert [answer.label for answer in alone] == list("abcd")
    pixels = np.stack([model.preprocessing.apply(Image.open(query)) for query in queries])
    together = onnxruntime.InferenceSession(path).run(["score"], {"image": pixels})[0]
    assert together.tolist() == [answer.score for answer in alone]

    fast = load_model("dinov2-small", fast=True)
    pixels = pixels[:, :154, :154]
    exact = dataclasses.replace(fast, origin={}).embed(pixels)
    assert fast.arithmetic == "int8" and 0.9 < np.sum(fast.embed(pixels) * exact, 1).min() < 0.99999


def test_the_check_of_int8_refuses_features_that_cost_accuracy(backbone, photos):
    classifier = Classifier.from_examples(photos / "examples", backbone)
    examples, sources = classifier.examples, classifier.examples.images.sources.tolist()

    def lost(shift):
        def features_of(source):
            return examples.images.features[[sources.index(source) - shift]]

        return export._checked_loss(classifier.fitted, examples, features_of)

    assert lost(0) == pytest.approx(0, abs=1e-6)
    with pytest.raises(InputError, match="points of accuracy"):
        lost(3)


@needs_onnx
@pytest.mark.slow
def test_a_runs_file_holds_no_path_takes_no_images_and_shows_damage(tiny_run, tmp_path):
    import onnxruntime

    Classifier.from_examples(SKETCHES / "examples", tiny_run).export(path := tmp_path / "a.onnx")
    content, classifier = path.read_bytes(), OnnxClassifier(path)
    assert not any(str(place).encode() in content for place in (tiny_run.parent, ROOT, sys.prefix))
    none = np.zeros((0, *classifier.preprocessing.shape), np.uint8)
    found = onnxruntime.InferenceSession(path).run(None, {"image": none})
    assert [each.shape for each in found] == [(0,)] * 3
    assert classifier.predict([]) == classifier.predict(none) == []
    (tmp_path / "bad.png").touch()
    with pytest.warns(FewShotWarning):
        assert not list(classifier.stream(tmp_path / "bad.png", skip_unreadable=True))
    for place in np.linspace(0, len(content) - 1, 40, dtype=int):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with pytest.raises(InputError, match="damaged"):
            OnnxClassifier(path)
