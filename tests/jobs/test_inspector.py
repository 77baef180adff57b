"""Defects from good examples alone."""

import json
import math
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

from experiments.inspection import Matches
from fsl_jax import Alarm, FewShotWarning, InputError, Inspector, OnnxInspector, load_model
from fsl_jax.jobs.heat import Mixing, heat_of
from fsl_jax.jobs.inspection import inspection_of
from fsl_jax.labelling import measure_inspector
from tests.helpers import PUBLISHED, SKETCHES, python_blocks, texture, unit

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
def test_the_cut_keeps_to_its_rate_on_average(count):
    draws = np.random.default_rng(0).uniform(size=(2000, count))
    cuts = [Alarm(held_out).threshold for held_out in draws]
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


def test_the_heat_map_is_that_of_a_plain_loop():
    rng = np.random.default_rng(0)
    layers, deepest = rng.uniform(size=(2, 3, 5)), unit(rng.normal(size=(3, 5, 4)))
    oddness, expected = 0.25 * layers[0] + 0.75 * layers[1], np.zeros((3, 5))
    for here in np.ndindex(3, 5):
        weights = [
            np.exp(4 * deepest[here] @ deepest[there] - 8 * math.dist(here, there) ** 2 / 15)
            for there in np.ndindex(3, 5)
        ]
        expected[here] = max(oddness[here], 1.1 * np.average(oddness.ravel(), weights=weights))
    found = heat_of(Mixing((0.25, 0.75), spreads=True), list(layers), deepest)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(("orientation", "size"), [(1, (4000, 2400)), (6, (2400, 4000))])
def test_regions_are_boxes_in_the_pixels_of_a_large_upright_photo(tmp_path, orientation, size):
    (exif := Image.Exif())[274] = orientation
    Image.new("L", (4000, 2400)).save(path := tmp_path / "large.jpg", exif=exif)
    heat = np.zeros((4, 4), np.float32)
    heat[0, 0], heat[2, 2], heat[3, 3] = 0.5, 0.75, 0.5
    width, height = size
    assert inspection_of("", path, 0.6, heat, 0.4).regions == (
        ((width // 2, height // 2, width, height), 0.75),
        ((0, 0, width // 4, height // 4), 0.5),
    )
    assert inspection_of("", path, 0.6, heat, 0.6)[2::2] == (False, ())


@pytest.mark.parametrize("count", [1, 2])
def test_defective_examples_are_named_and_do_not_hide_their_kind(backbone, count):
    good = [*map(spotted, range(count)), *(texture(0, n) for n in range(count, 20))]
    queries = [spotted(50 + n) for n in range(6)]
    with pytest.warns(FewShotWarning, match=rf"{count} good example.*<image 0>"):
        inspector = Inspector.from_examples(good, backbone)
    assert sorted(inspector.suspects) == [f"<image {n}>" for n in range(count)]
    assert all(each.anomalous for each in inspector.inspect(queries))
    trusting = Inspector.from_examples(good, backbone, keep_suspects=True)
    assert not trusting.suspects and not all(each.anomalous for each in trusting.inspect(queries))


def test_bad_parts_or_a_number_set_the_threshold_and_it_is_saved(
    cli, refusal, inspector, line, backbone, tmp_path
):
    saved, bad = tmp_path / "line.safetensors", line / "test" / "spot" / "0.png"
    job = ["inspect", "--support", line / "good", "--model", backbone, "--save", saved]
    assert (
        "flags 1 of your 1 bad part, so on average it misses up to about 50%"
        in (cli(*job, "--bad", bad)[2])
    )
    loaded = Inspector.load(saved)
    assert inspector.threshold < loaded.threshold < inspector.inspect(bad)[0].anomaly
    with pytest.warns(FewShotWarning, match=r"left out 1 image.*spot/0\.png"):
        assert measure_inspector(loaded, line)["found_per_defect"] == {"spot": 1}
    assert loaded.with_false_alarms(0.1).threshold == inspector.threshold

    cli(*job, "--bad", bad, "--threshold", 1.5)
    loaded = Inspector.load(saved)
    assert (loaded.threshold, loaded.alarm.expected_misses) == (1.5, 1)
    assert "good examples too" in refusal(*job, "--bad", line / "good" / "0.png")
    assert "at least 0" in refusal(*job, "--threshold", "nan")


def test_a_stream_of_frames_is_answered_frame_by_frame(inspector):
    frames = iter([spotted(0), spotted(1)])
    assert next(inspector.stream(frames)).anomalous and len(list(frames)) == 1


def test_a_class_named_normal_is_labelled_unless_a_threshold_is_asked_for(
    cli, line, backbone, tmp_path
):
    for source, name in [
        ("good", "own/normal"),
        ("test/good", "new/normal"),
        ("test/spot", "new/b"),
    ]:
        shutil.copytree(line / source, tmp_path / name)
    job = ["evaluate", "--support", tmp_path / "own", "--data", tmp_path / "new"]
    assert "ROC AUC" in cli(*job, "--model", backbone, "--threshold", 0.1)[1]
    assert "ROC AUC" in cli(*job, "--model", backbone, "--threshold", 0)[1]
    assert "ROC AUC" not in cli(*job, "--model", backbone)[1]


def test_a_sets_root_gives_only_its_examples(cli, inspector, line, backbone):
    with pytest.warns(FewShotWarning, match="the good examples are the 9 in"):
        shutil.copytree(line, root := line.with_name("root"))
        (root / "good").rename(root / "train")
        assert Inspector.from_examples(root, backbone).digests == inspector.digests
    job = ["--support", root, "--data", root, "--model", backbone, "--false-alarms", 0.1]
    assert "defects found: 100.0%; false alarms:" in cli("evaluate", *job)[1]


def test_the_experiment_measures_what_evaluate_does(inspector, line, backbone, tmp_path):
    shutil.copytree(line, root := tmp_path / "set")
    (root / "good").rename(root / "examples")
    found = Matches.of(root, backbone, intruders=2).measured(range(9), by_pixel=True)
    expected = measure_inspector(inspector, root)
    for name in ("roc_auc", "pixel_roc_auc"):
        assert found[name] == pytest.approx(expected[name], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("fast", [False, True])
def test_an_exported_inspector_answers_as_python_does(cli, refusal, tmp_path, fast):
    good = [texture(0, n, size) for n in range(2) for size in [(48, 48), (96, 48)]]
    queries = [spotted(9), texture(0, 8), texture(1, 8, (96, 48))]
    inspector = Inspector.from_examples(good, PUBLISHED / "dinov2", false_alarms=0.2, fast=fast)
    assert len(inspector.bank) == (4 if fast else 6)
    inspector.save(path := tmp_path / "line.onnx")
    exported, tolerance = OnnxInspector(path), 0.1 if fast else 0.005
    for found, expected in zip(exported.inspect(queries), inspector.inspect(queries), strict=True):
        assert found.anomaly == pytest.approx(expected.anomaly, tolerance)
        np.testing.assert_allclose(found.heat, expected.heat, atol=tolerance * expected.anomaly)
        assert fast or [r.box for r in found.regions] == [r.box for r in expected.regions]
    assert exported.threshold == inspector.threshold
    with pytest.raises(InputError, match="proportions"):
        exported.inspect(texture(0, 0, (48, 192)))
    queries[0].save(query := tmp_path / "query.png")
    assert "`fsl-jax inspect`" in refusal("predict", "--support", path, query)
    assert "--threshold" in refusal("inspect", "--support", path, query, "--threshold", 1)


def test_a_long_part_keeps_its_proportions(inspector):
    height, width = inspector.inspect(texture(0, 0, (192, 48)))[0].heat.shape
    assert width == 4 * height


def test_the_command_ranks_saves_and_reports(cli, refusal, inspector, line, backbone, tmp_path):
    saved, report = tmp_path / "line.safetensors", tmp_path / "report.html"
    job = ["--support", line / "good", "--model", backbone, "--false-alarms", 0.1]
    outputs = ["--save", saved, "--report", report, "--maps", tmp_path / "maps"]
    rows = json.loads(cli("inspect", *job, line / "test", *outputs, "--format", "json")[1])
    expected = sorted(inspector.inspect(line / "test"), key=lambda each: -each.anomaly)
    assert [tuple(row.values())[:3] for row in rows] == [each[:3] for each in expected]
    assert all("spot" in row["path"] and row["anomalous"] for row in rows[:4])
    assert (
        json.loads(cli("inspect", "--support", saved, line / "test", "--format", "json")[1]) == rows
    )
    assert [bool(row["regions"]) for row in rows] == [row["anomalous"] for row in rows]
    assert list(rows[0]["regions"][0]) == ["box", "anomaly"]
    assert "lies in" in refusal("inspect", *job, line / "test", "--maps", line / "test" / "maps")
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
    exec(python_blocks("inspection.md")[0], names := {})
    assert names["found"][0].path == "today/1.png"
