"""Files that releases wrote. They stay as they are, and every later release opens them."""

import dataclasses
import json
import shutil
from functools import partial

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from experiments.scenes import in_scene, on_white, painted
from fsl_jax import Classifier, Inspector, OnnxInspector, compare, load_model
from fsl_jax.labelling import Pile
from tests.helpers import ROOT, SKETCHES, assert_close, metrics_of, texture

RELEASED = ["version-1", "version-2", "version-3"]
with_every_run = pytest.mark.parametrize("samples", [*RELEASED, "version-4/run"], indirect=True)


@pytest.fixture(params=RELEASED)
def samples(request):
    return ROOT / "tests" / "samples" / request.param


@pytest.fixture
def expected(samples):
    return json.loads((samples / "expected.json").read_text())


def write_stripes(folder):
    """The samples' training data. It needs no resizing, so every library decodes it alike."""
    y, x = np.indices((16, 16))
    for number, index in np.ndindex(12, 3):
        stripes = (x * (1 + number % 4) + y * (number // 4) + 3 * index) % 16 * 17
        (folder / f"c{number}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(stripes.astype(np.uint8)).save(folder / f"c{number}" / f"{index}.png")
    return folder


def scores(classifier):
    answers = classifier.predict(sorted((SKETCHES / "new").iterdir()), top_k=4)
    return [dict(answer.top) for answer in answers]


def test_a_saved_classifier_gives_the_scores_that_it_gave(samples, expected):
    found = scores(Classifier.load(samples / "classifier.safetensors"))
    assert found == [pytest.approx(row, abs=2e-3) for row in expected["classifier"]]


@with_every_run
def test_a_finished_run_gives_the_scores_that_it_gave(samples, expected):
    found = scores(Classifier.from_examples(SKETCHES / "examples", samples / "finished-run"))
    assert found == [pytest.approx(row, abs=2e-3) for row in expected["finished-run"]]
    assert len(load_model(samples / "finished-run").seen_classes) == 9


@pytest.mark.slow
@with_every_run
def test_an_interrupted_run_resumes_to_the_end_that_it_had(
    samples, expected, cli, refusal, tmp_path
):
    folder = shutil.copytree(samples / "interrupted-run", tmp_path / "run")
    data = write_stripes(tmp_path / "stripes")
    job = [*expected["command"], "--data", data, "--out", folder, "--resume"]
    status, _, err = cli(*job)
    assert status == 0 and "step 1/40" not in err
    runs = folder, samples / "finished-run"
    assert_close(*([row["loss"] for row in metrics_of(run)] for run in runs), 1e-2)
    assert_close(*(load_model(run).variables for run in runs), 1e-2)
    assert load_model(folder).preprocessing == load_model(runs[1]).preprocessing
    assert "jitter was 0.0, now 0.2" in refusal(*job, "--jitter", 0.2)


@pytest.mark.slow
def test_a_run_of_version_1_resumes_on_pictures_that_are_now_read_otherwise(cli, tmp_path):
    samples, data = ROOT / "tests" / "samples" / "version-1", write_stripes(tmp_path / "stripes")
    shutil.copy(data / "c0" / "0.png", data / "c1" / "0.png")
    folder = shutil.copytree(samples / "interrupted-run", tmp_path / "run")
    command = json.loads((samples / "expected.json").read_text())["command"]
    status, _, err = cli(*command, "--data", data, "--out", folder, "--resume")
    assert status == 0 and "the images differ" in err
    assert cli(*command, "--data", data, "--out", folder, "--resume")[0] == 0  # its model is ours


@pytest.mark.parametrize("samples", ["version-2", "version-3", "version-4"], indirect=True)
def test_a_labels_file_goes_on_from_its_answers(samples, tmp_path):
    shutil.copy(samples / "labels.csv", tmp_path)
    with Pile(shutil.copytree(SKETCHES / "new", tmp_path / "new"), tmp_path / "labels.csv") as pile:
        answers = [pile.entry(number)[2:4] for number in (0, 1, 4)]
    assert answers == [("moon", "user"), ("=fish, 魚", "user"), ("", "user")]


@pytest.mark.parametrize("samples", ["version-3"], indirect=True)
def test_fitted_heads_and_an_inspector_answer_as_they_did(samples, expected):
    for name, rows in expected["heads"].items():
        found = Classifier.load(samples / "heads" / f"{name}.safetensors").predict(SKETCHES / "new")
        assert [[each.label, each.confidence, each.score] for each in found] == [
            pytest.approx(row, abs=2e-3) for row in rows
        ]
    found = Inspector.load(samples / "inspector.safetensors").inspect(SKETCHES / "new")
    assert [list(each[1:3]) for each in found] == [
        pytest.approx(row, abs=2e-3) for row in expected["inspector"]
    ]


@pytest.mark.parametrize(
    ("name", "opener"), [("line.safetensors", Inspector.load), ("line.onnx", OnnxInspector)]
)
def test_an_inspector_of_two_scales_answers_as_it_did(name, opener):
    folder = ROOT / "tests" / "samples" / "version-4" / "inspector"
    inspector, expected = opener(folder / name), json.loads((folder / "expected.json").read_text())
    assert inspector.threshold == expected["threshold"]
    assert inspector.alarm.expected_misses == expected["expected_misses"]
    found = inspector.inspect([texture(0, 9), texture(1, 9)])
    assert [each.anomalous for each in found] == [False, True]
    for each, (anomaly, heat) in zip(found, expected["answers"], strict=True):
        assert_close([each.anomaly, each.heat], [anomaly, np.array(heat)], 0.01)


HEADS = ROOT / "tests" / "samples" / "version-2" / "heads"


def assert_answers(name, predictions, folder=HEADS):
    expected = json.loads((folder / "expected.json").read_text())[name]
    found = [[each.label, each.confidence, each.score] for each in predictions]
    assert found == [[label, *map(partial(pytest.approx, abs=2e-3), n)] for label, *n in expected]


@pytest.mark.parametrize("name", ["ridge", "tim", "maml"])
def test_a_head_of_version_2_answers_as_it_did_and_after_saving_again(name, tmp_path):
    classifier = Classifier.load(HEADS / f"{name}.safetensors")
    assert_answers(name, classifier.predict(SKETCHES / "new"))
    classifier.save(tmp_path / "again.safetensors")
    assert_answers(name, Classifier.load(tmp_path / "again.safetensors").predict(SKETCHES / "new"))


def with_weights(sample, backbone, path):
    """The sample lacks the stand-in's weights for their size. Its checksum covers them."""
    with safetensors.safe_open(sample, "np") as file:
        header, extras = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    safetensors.numpy.save_file(safetensors.numpy.load_file(backbone) | extras, path, header)
    return path


def test_a_backbones_classifier_of_version_2_answers_as_it_did(backbone, tmp_path):
    path = with_weights(HEADS / "backbone-without-weights.safetensors", backbone, tmp_path / "a")
    classifier, queries = Classifier.load(path), [texture(kind, 9) for kind in range(5)]
    assert_answers("backbone", classifier.predict(queries))
    assert_answers("backbone, transductive", classifier.predict(queries, transductive=True))
    assert classifier.with_examples({"d": texture(3, 0)}).predict(queries[3])[0].label == "d"


@pytest.fixture(params=["version-3", "version-4"])
def composite(request):
    return ROOT / "tests" / "samples" / request.param / "composite"


def test_scenes_answer_as_they_did_and_can_be_edited(composite, backbone, tmp_path):
    sample = composite / "scenes-without-weights.safetensors"
    classifier = Classifier.load(with_weights(sample, backbone, tmp_path / "whole"))
    scene = in_scene(painted(1), [painted(9)], np.random.default_rng(0))
    queries = [scene, on_white(painted(1).rotate(5)), on_white(painted(5))]
    assert_answers("scenes", classifier.predict(queries), composite)
    assert_answers(
        "scenes, transductive", classifier.predict(queries, transductive=True), composite
    )
    assert classifier.with_rejection().rejection.likeness < classifier.rejection.likeness
    fewer = classifier.without_examples(on_white(painted(0)))
    assert fewer.rejection.rate == 0.334
    assert next(dataclasses.replace(fewer, rejection=None).stream(scene, nearest=1))[1].region


@pytest.mark.parametrize("name", ["ranked", "unranked"])
def test_an_early_classifier_that_was_saved_again_answers_as_it_did(composite, name):
    classifier = Classifier.load(composite / f"{name}.safetensors")
    assert_answers(name, classifier.predict(SKETCHES / "new"), composite)
    assert 0 < classifier.with_rejection().rejection.score < 1


def test_a_models_impostors_set_the_thresholds_that_they_set(composite):
    """Version 3 interpolated between two impostors, where today's threshold is the higher one."""
    pair, model = sorted(SKETCHES.glob("new/*"))[:2], load_model(composite / "model.safetensors")
    for rate, was in json.loads((composite / "expected.json").read_text())["thresholds"].items():
        assert (
            was - 1e-5 <= compare(*pair, model, false_accepts=float(rate)).threshold < was + 0.003
        )
