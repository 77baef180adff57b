"""Python, `predict`, the page and the exports all give the same answers."""

import importlib.util
import json
import math
import shutil
import tempfile
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors
from hypothesis import HealthCheck, example, given, settings, strategies as st
from PIL import Image
from scipy.special import softmax

from fsl_jax import Classifier, Features, InputError, Model, Preprocessing, load_model
from fsl_jax.heads import Auto, Head, Ridge, fitted as fitting
from fsl_jax.labelling import Pile, embed_images
from fsl_jax.methods import MAML, Prototypical, initialise
from fsl_jax.networks import PooledConv4
from tests.helpers import SKETCHES, assert_close, noise, texture, unit

# Some answers for the 24 images of a pile: any may be wrong, or "none of these".
ANSWERS = st.dictionaries(st.integers(0, 23), st.sampled_from(["a", "b", "c", ""]), min_size=3)
ANSWERS = ANSWERS.filter(lambda given: len(given) < 20 and len({*given.values()} - {""}) > 1)
KEY = jax.random.key(0)
WITH_FIXTURES = [HealthCheck.function_scoped_fixture]


def as_rows(predictions):
    return [(each.label, pytest.approx(each.confidence, abs=1e-3)) for each in predictions]


def by_python(model, files, answers):
    names = sorted(set(answers.values()))
    support = {name: [files[n] for n in answers if answers[n] == name] for name in names}
    return Classifier.from_examples(support, model), [n for n in range(24) if n not in answers]


@settings(max_examples=5, suppress_health_check=WITH_FIXTURES)
@given(ANSWERS)
def test_python_the_command_the_page_and_a_saved_file_agree(cli, backbone, photos, answers):
    with tempfile.TemporaryDirectory() as scratch:
        labels, saved = Path(scratch, "labels.csv"), Path(scratch, "saved.safetensors")
        with Pile(photos / "new", labels, model=backbone) as pile:
            pile.answer(answers)
            files = [file.name for file in pile.files]
            classifier, rest = by_python(pile.model, files, answers)
            on_page = [(pile.entry(n).label or None, pile.entry(n).confidence) for n in rest]
        queries = [files[number] for number in rest]
        expected = as_rows(classifier.predict(queries))
        assert on_page == expected
        assert cli("export", "--support", labels, "--model", backbone, "--out", saved)[0] == 0
        for support in ([labels, "--model", backbone], [saved]):
            rows = json.loads(
                cli("predict", "--format", "json", *queries, "--support", *support)[1]
            )
            assert [(row["label"], row["confidence"]) for row in rows] == expected


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("jax2onnx"), reason="the onnx extra")
@settings(max_examples=3, suppress_health_check=WITH_FIXTURES)
@given(ANSWERS.filter(lambda given: len(given) > 9))
@example(dict.fromkeys([21, 0, 1, 15, 2, 3, 4, 6, 7], "a") | {5: "b", 8: "b"})  # no score fits
def test_the_onnx_file_agrees_and_rejects_alike(backbone, photos, tmp_path, answers):
    import onnxruntime

    files = sorted(photos.glob("new/*/*"))
    classifier, rest = by_python(backbone, files, answers)
    classifier = classifier.with_rejection(0.3)
    classifier.export(tmp_path / "a.onnx")
    runner = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    classes = json.loads(runner.get_modelmeta().custom_metadata_map["classes"])
    queries, found, scores = [*(Image.open(files[n]) for n in rest), texture(9, 0)], [], []
    for query in queries:
        pixels = classifier.model.preprocessing.apply(query)[None]
        (label,), (confidence,), (score,) = runner.run(None, {"image": pixels})
        found.append((classes[label], confidence))
        scores.append(None if math.isnan(score) else score)
    assert found == as_rows(expected := classifier.predict(queries))
    assert scores == pytest.approx([each.score for each in expected], abs=1e-3)


def test_python_chooses_the_model_as_the_command_does(photos, backbone, monkeypatch):
    monkeypatch.setattr("fsl_jax.jobs.model_choice.FOR_PHOTOS", str(backbone))
    assert Classifier.from_examples(photos / "examples").model.preprocessing.colour == "rgb"


def test_confidence_and_check_come_from_the_head_that_answers(backbone, photos):
    head, labels = Ridge(), np.arange(4).repeat(5)
    classifier = Classifier.from_examples(photos / "examples", backbone, head=head)
    support, query = (embed_images(photos / f, classifier.model)[0] for f in ("examples", "new"))
    logits = classifier.fitted.temperature * head.score(head.fit(support, labels, 4), query)
    found = [each.confidence for each in classifier.predict(photos / "new")]
    assert_close(found, list(softmax(logits, axis=1).max(axis=1)), 1e-3)

    class Contrary(Ridge):
        def score(self, state, query):
            return -super().score(state, query)

    assert (
        classifier.check().accuracy > 0.9 and classifier.with_head(Contrary()).check().accuracy == 0
    )


def test_a_saved_classifier_is_not_fitted_again(backbone, photos, tmp_path, monkeypatch):
    classifier = Classifier.from_examples(photos / "examples", backbone, head=Auto(sharpness=0.3))
    classifier = classifier.with_rejection(0.2)
    classifier.save(path := tmp_path / "saved.safetensors")
    queries = [*sorted(photos.glob("new/*/*")), texture(9, 0)]
    expected = classifier.predict(queries, top_k=4)
    monkeypatch.setattr(fitting, "fit_temperature", None)
    loaded = Classifier.load(path)
    assert loaded.predict(queries, top_k=4) == expected and expected[-1].label is None
    assert (loaded.head.sharpness, loaded.rejection) == (0.3, classifier.rejection)


def test_a_saved_classifier_holds_no_path_or_picture(tmp_path):
    method, examples = (
        MAML(PooledConv4(4)),
        shutil.copytree(SKETCHES / "examples", tmp_path / "x7q"),
    )
    model = Model(method, initialise(method, KEY, (16, 16, 1)), Preprocessing(16))
    classifier = Classifier.from_examples(examples, model)
    classifier.save(path := tmp_path / "saved.safetensors")
    assert b"x7q" not in path.read_bytes()
    with safetensors.safe_open(path, "np") as file:
        assert all(file.get_tensor(name).dtype != np.uint8 for name in file.keys())  # noqa: SIM118
    loaded = Classifier.load(path)
    assert loaded.predict(SKETCHES / "new") == classifier.predict(SKETCHES / "new")
    with pytest.raises(InputError, match="again from the images"):
        loaded.with_examples({"key": SKETCHES / "new" / "e.png"})


def test_an_encoder_gives_the_features_that_are_asked_for(backbone):
    model, pixels = load_model(backbone), np.uint8(127 + 40 * noise(3, 32, 32, 3).clip(-3, 3))
    maps, both = model.features(pixels, ["maps"]), model.features(pixels)
    assert (maps.names, both.names, len(both.layers)) == (("maps",), ("vector", "layers"), 6)
    assert_close(unit(maps.maps[-1].mean(axis=(1, 2), dtype=float)), both.vector, 1e-3)
    relation = load_model("omniglot")
    found = relation.features(pixels[..., :1], ["maps", "vector"])
    assert_close(found.maps, (found.vector,), 1e-3)


def test_a_head_of_ones_own_may_read_maps(backbone, photos):
    class FirstMaps(Head):
        reads, compiled = ("maps",), False

        def fit(self, features: Features, labels, way):
            return np.array([features.maps[0][labels == n].mean((0, 1, 2)) for n in range(way)])

        def score(self, state, query):
            return -np.linalg.norm(query.maps[0].mean((1, 2))[:, None] - state[None], axis=2)

    classifier = Classifier.from_examples(photos / "examples", backbone).with_head(FirstMaps())
    assert [each.label for each in classifier.predict(photos / "new")] == sorted(6 * "abcd")


def test_a_method_of_ones_own_tells_strangers_by_its_likeness():
    class Own(Prototypical):
        def likeness(self, support, query, mask=None):
            return 0 * self.score(support, query, mask) + 2

    method = Own(PooledConv4(4))
    model = Model(method, initialise(method, KEY, (16, 16, 1)), Preprocessing(16))
    (answer,) = Classifier.from_examples(SKETCHES / "examples", model).predict(
        SKETCHES / "new/a.png"
    )
    assert answer.score == pytest.approx(1 / (1 + np.exp(-2)))
