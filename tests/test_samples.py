"""Files that releases wrote. They stay as they are, and every later release opens them."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from fsl_jax import Classifier, load_model
from fsl_jax.labelling import Pile
from tests.helpers import ROOT, SKETCHES, assert_close, metrics_of


@pytest.fixture(params=["version-1", "version-2"])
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


def test_a_finished_run_gives_the_scores_that_it_gave(samples, expected):
    found = scores(Classifier.from_examples(SKETCHES / "examples", samples / "finished-run"))
    assert found == [pytest.approx(row, abs=2e-3) for row in expected["finished-run"]]
    assert len(load_model(samples / "finished-run").seen_classes) == 9


@pytest.mark.slow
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


def test_a_labels_file_goes_on_from_its_answers(tmp_path):
    shutil.copy(ROOT / "tests" / "samples" / "version-2" / "labels.csv", tmp_path)
    with Pile(shutil.copytree(SKETCHES / "new", tmp_path / "new"), tmp_path / "labels.csv") as pile:
        answers = [pile.entry(number)[2:4] for number in (0, 1, 4)]
    assert answers == [("moon", "user"), ("=fish, 魚", "user"), ("", "user")]
