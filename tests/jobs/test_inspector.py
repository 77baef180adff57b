"""Defects from good examples alone."""

import dataclasses
import json

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from fsl_jax import InputError, Inspector, load_model
from tests.helpers import SKETCHES, python_blocks, texture, unit

SPOT = (30, 4, 44, 18)


def spotted(index):
    image = texture(0, index)
    image.paste("white", SPOT)
    return image


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    folder, mask = tmp_path_factory.mktemp("line"), Image.new("L", (48, 48))
    mask.paste(255, SPOT)
    parts = {
        "good": [texture(0, n) for n in range(9)],
        "test/good": [texture(0, 20 + n) for n in range(4)],
        "test/spot": [spotted(30 + n) for n in range(4)],
        "masks/spot": [mask] * 4,
    }
    for name, images in parts.items():
        (folder / name).mkdir(parents=True)
        for number, image in enumerate(images):
            image.save(folder / name / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def inspector(line, backbone):
    return Inspector.from_examples(line / "good", backbone, false_alarms=0.1)


def test_the_anomaly_and_the_cut_are_those_of_a_plain_loop():
    model, images = load_model("omniglot"), list(map(Image.open, sorted(SKETCHES.glob("new/*"))))
    (maps,) = model.features(
        np.stack([model.preprocessing.apply(i) for i in images]), ["maps"]
    ).maps
    patches = unit(maps.reshape(5, -1, maps.shape[-1]).astype(float))

    def anomaly(asked, known):
        bank = np.concatenate(patches[known])
        return np.mean(sorted(1 - max(bank @ patch) for patch in patches[asked])[-3:])

    inspector = Inspector.from_examples(images[:4], model, false_alarms=0.4)
    held_out = [anomaly(n, [m for m in range(4) if m != n]) for n in range(4)]
    assert inspector.threshold == pytest.approx(sorted(held_out)[-2], abs=2e-3)
    assert inspector.inspect(images[4])[0].anomaly == pytest.approx(
        anomaly(4, [0, 1, 2, 3]), abs=2e-3
    )


@pytest.mark.parametrize("count", [19, 24, 50])
def test_the_cut_keeps_to_its_rate_on_average(inspector, count):
    draws = np.random.default_rng(0).uniform(size=(2000, count))
    cuts = [dataclasses.replace(inspector, held_out=d, false_alarms=0.05).threshold for d in draws]
    assert 0.03 < 1 - np.mean(cuts) < 0.053


def test_with_too_few_distinct_examples_there_is_no_verdict(inspector, line, backbone):
    assert inspector.with_false_alarms(0.09).inspect(spotted(0))[0].anomalous is None
    repeated = Inspector.from_examples([line / "good" / "0.png"] * 20, backbone)
    assert repeated.threshold is None and repeated.inspect(spotted(0))[0].anomaly > 0


def test_it_shows_where_and_no_image_affects_another(inspector):
    alone, (_, found) = (
        inspector.inspect(spotted(50)),
        inspector.inspect([texture(1, 0), spotted(50)]),
    )
    assert found.anomalous and found.anomaly == alone[0].anomaly
    row, column = np.unravel_index(found.heat_at((48, 48)).argmax(), (48, 48))
    assert row < 24 <= column


def test_a_long_part_keeps_its_proportions(inspector):
    height, width = inspector.inspect(texture(0, 0, (192, 48)))[0].heat.shape
    assert width == 4 * height


def test_the_command_ranks_saves_and_reports(cli, refusal, inspector, line, backbone, tmp_path):
    saved, report = tmp_path / "line.safetensors", tmp_path / "report.html"
    job = ["--support", line / "good", "--model", backbone, "--false-alarms", 0.1]
    outputs = ["--save", saved, "--report", report, "--maps", tmp_path / "maps"]
    rows = json.loads(cli("inspect", *job, line / "test", *outputs, "--format", "json")[1])
    expected = sorted(inspector.inspect(line / "test"), key=lambda each: -each.anomaly)
    assert [tuple(row.values()) for row in rows] == [each[:3] for each in expected]
    assert all("spot" in row["path"] and row["anomalous"] for row in rows[:4])
    assert (
        json.loads(cli("inspect", "--support", saved, line / "test", "--format", "json")[1]) == rows
    )
    assert report.read_text().count("<figure") == 8
    assert Image.open(tmp_path / "maps" / "spot" / "0.png").size == (48, 48)
    assert "is kept" in refusal("inspect", *job, line / "test", "--maps", line / "masks")
    assert "inspect" in refusal("predict", "--support", saved, line / "test")
    assert "between 0 and 1" in refusal("inspect", *job, line / "test", "--false-alarms", 2)
    with pytest.raises(InputError, match="not a saved inspector"):
        Inspector.load(backbone)


def test_evaluate_agrees_with_scikit_learn(cli, inspector, line, backbone):
    job = ["--support", line / "good", "--model", backbone, "--data", line / "test", "--json"]
    result, found = json.loads(cli("evaluate", *job)[1]), inspector.inspect(line / "test")
    mask = np.asarray(Image.open(line / "masks" / "spot" / "0.png")) > 0
    pixels = np.ravel([mask * ("spot" in each.path) for each in found])
    heat = np.ravel([each.heat_at((48, 48)) for each in found])
    assert result["roc_auc"] == roc_auc_score([0] * 4 + [1] * 4, [each.anomaly for each in found])
    assert result["pixel_roc_auc"] == pytest.approx(roc_auc_score(pixels, heat), abs=2e-3)
    assert result["good_flagged"] is None


@pytest.mark.slow
def test_the_guides_example_finds_the_defect(pretrained, tmp_path, monkeypatch):
    pretrained("dinov2-small")
    monkeypatch.chdir(tmp_path)
    images = {"good/0": texture(0, 0), "today/0": texture(0, 1), "today/1": spotted(2)}
    for name, image in images.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image.save(f"{name}.png")
    exec(python_blocks("parts.md")[0], names := {})
    assert names["found"][0].path == "today/1.png"
