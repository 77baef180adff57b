"""The defaults drop no image and no part of one, and state no figure that they cannot know."""

import json

import numpy as np
import pytest
from PIL import Image

from fsl_jax import Classifier, FewShotWarning, InputError, Inspector, Preprocessing, load_model
from fsl_jax.labelling import measure, measure_inspector
from tests.helpers import texture, write_textures
from tests.jobs.test_invariance import saved_again

SCENE = np.asarray(texture(0, 0, (16, 16)).resize((96, 96), Image.Resampling.BICUBIC), float)


def shot(number, offset=0.0):
    """One more part under a fixed camera: the same scene, with the sensor's noise."""
    grain = np.random.default_rng(number).normal(offset, 2, SCENE.shape)
    return Image.fromarray((SCENE + grain).clip(0, 255).astype(np.uint8))


def write(folder, images):
    folder.mkdir(parents=True)
    for number, image in enumerate(images):
        image.save(folder / f"{number}.png")


@pytest.fixture(scope="module")
def model(backbone):
    return load_model(backbone)


@pytest.fixture(scope="module")
def inspector(model):
    return Inspector.from_examples([shot(n) for n in range(20)], model, false_alarms=0.1)


def test_every_part_under_a_fixed_camera_counts_and_the_rate_holds(inspector):
    assert len(inspector.alarm.held_out) == 20
    assert np.mean([each.anomalous for each in inspector.inspect(map(shot, range(20, 40)))]) < 0.3


def test_every_example_under_a_fixed_camera_is_tested(model):
    support = {"a": [shot(n) for n in range(3)], "b": [shot(n, 40) for n in range(3, 9)]}
    assert Classifier.from_examples(support, model).check().tested == 9


def test_evaluate_leaves_out_an_example_but_not_a_faint_defect(inspector, tmp_path):
    (faint := np.array(shot(0)))[40:43, 40:43] ^= 4
    write(tmp_path / "test" / "good", [shot(0), shot(30), shot(31)])
    write(tmp_path / "test" / "faint", [Image.fromarray(faint)])
    inspector.save(tmp_path / "saved.safetensors")
    with pytest.warns(FewShotWarning, match=r"left out 1 image.*good/0\.png"):
        result = measure_inspector(
            Inspector.load(tmp_path / "saved.safetensors"), tmp_path / "test"
        )
    assert (result["good"], result["defective"]) == (2, 1)


def test_a_query_that_looks_like_an_example_is_counted(model):
    classifier = Classifier.from_examples({"a": shot(0), "b": texture(1, 0)}, model)
    with pytest.warns(FewShotWarning, match="nearly equal to an example"):
        result = measure(classifier, {"a": [shot(1), shot(2)], "b": [texture(1, 1)]})
    assert (result["queries"], result["left_out"]) == (3, 0)


def test_a_picture_that_was_saved_twice_does_not_vouch_for_itself(model):
    """The stray and its copy are of class 1, and filed under 0."""
    support = {str(kind): [texture(kind, n) for n in range(4)] for kind in range(3)}
    support["0"] += [stray := texture(1, 9), saved_again(stray)]
    check = Classifier.from_examples(support, model, head="nearest").check()
    assert check.tested == 14 and {"true": "0", "predicted": "1", "count": 2} in check.confused

    good = [texture(0, n) for n in range(4)]
    once, twice = (
        Inspector.from_examples(each, model) for each in (good, [*good, *map(saved_again, good)])
    )
    assert (
        len(twice.alarm.held_out) == 8
        and twice.alarm.held_out.min() > 0.8 * once.alarm.held_out.min()
    )


def test_a_blank_among_the_good_examples_is_refused(model, tmp_path):
    capped = np.random.default_rng(0).normal(4, 1.5, (3, 96, 96, 3)).clip(0).astype(np.uint8)
    write(tmp_path / "good", [shot(0), Image.fromarray(capped[0]), shot(1)])
    with pytest.raises(InputError, match=r"blank.*1\.png"):
        Inspector.from_examples(tmp_path / "good", model)
    assert len(Inspector.from_examples(capped, model).alarm.held_out) == 3  # a plain surface


@pytest.mark.parametrize("size", [(160, 90), (90, 160), (120, 90)])
def test_the_corners_of_a_frame_are_seen(size):
    (frame := Image.new("RGB", size)).paste("white", (0, 0, 10, 10))
    assert Preprocessing(32, "rgb").apply(frame)[0, 0].tolist() == [255] * 3


def test_examples_that_fit_no_score_give_none(cli, refusal, backbone, tmp_path):
    """Each class has one image of every kind, so another class always holds a closer one."""
    for number, name in enumerate("ab"):
        write(tmp_path / "mixed" / name, [texture(kind, number) for kind in range(4)])
    job = ["predict", "--support", tmp_path / "mixed", "--model", backbone]
    job.append(queries := write_textures(tmp_path / "new", "ab", 1, first=9))
    assert [row["score"] for row in json.loads(cli(*job, "--format", "json")[1])] == [None] * 2
    status, out, _ = cli(*job, "--reject-unknown", "--top-k", 2, "--report", tmp_path / "a.html")
    assert status == 0 and "nan" not in out.replace(str(tmp_path), "")
    assert "too mixed" in refusal(*job, "--reject-below", 0.5)
    assert "no closer to their own" in refusal("compare", *job[1:5], *queries.glob("*/*"))
