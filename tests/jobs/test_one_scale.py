"""Frames of more than 8 bits share one scale, which stays with whatever was made from them."""

import dataclasses
import io
import json

import numpy as np
import pytest
import tifffile
from hypothesis import given, strategies as st
from PIL import Image

from fsl_jax import (
    Classifier,
    Dataset,
    FewShotWarning,
    InputError,
    Inspector,
    Preprocessing,
    choose_model,
    compare,
    load_model,
)
from fsl_jax.data.dataset import split_classes
from fsl_jax.data.images import decoding, tiff
from fsl_jax.data.images.preprocessing import open_for, with_levels_of
from fsl_jax.jobs.onnx_classifier import OnnxClassifier
from fsl_jax.labelling import embed_images, search
from fsl_jax.training import plan
from tests.helpers import texture

GREY = Preprocessing(32, "grey")
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def frame(level, seed=0):
    """Warm and cold frames differ only in their level."""
    return (level + np.random.default_rng(seed).integers(0, 100, (32, 32))).astype(np.uint16)


def as_file(values, kind="TIFF"):
    content = io.BytesIO()
    tifffile.imwrite(content, values) if kind == "TIFF" else Image.fromarray(values).save(
        content, kind
    )
    return content.getvalue()


@pytest.fixture
def frames(tmp_path):
    for name, level in {"cold": 7000, "warm": 7400}.items():
        (tmp_path / "frames" / name).mkdir(parents=True)
        for seed in range(3):
            Image.fromarray(frame(level, seed)).save(tmp_path / "frames" / name / f"{seed}.png")
    return tmp_path / "frames"


@pytest.mark.parametrize(
    "store",
    [
        np.asarray,
        Image.fromarray,
        as_file,
        lambda values: as_file(values, "PNG"),
        lambda values: as_file(values, "PPM"),
        lambda values: as_file(np.float32(values / 100 - 50)),
        lambda values: as_file(np.dstack([values] * 3)),
    ],
)
def test_warmer_is_brighter_and_there_is_room_beyond_the_examples(store):
    scaled = with_levels_of(GREY, [store(frame(7000)), store(frame(7400))])
    shades = [scaled.apply(open_for(scaled, store(frame(n)))) for n in (6900, 7000, 7400, 7500)]
    assert (np.diff([each.mean() for each in shades]) > 30).all()
    assert shades[0].min() > 0 and shades[-1].max() < 255


@given(st.lists(st.integers(0, 60_000), min_size=2, max_size=5), st.randoms())
def test_a_sets_scale_ignores_its_order_and_holds_all_of_it(levels, random):
    images = [*map(frame, levels), RAMP]
    black, white = found = with_levels_of(GREY, images).levels
    assert with_levels_of(GREY, random.sample(images, len(images))).levels == found
    assert black <= min(levels) and max(levels) + 99 <= white


@pytest.mark.parametrize("white", [255, 1023, 4095, 65535])
@pytest.mark.parametrize("examples_are_deep", [False, True])
def test_an_ordinary_deep_photo_reads_like_its_twin(white, examples_are_deep):
    deep = as_file(np.rint(RAMP / 255 * (white - 1)).astype(np.uint16))
    scaled = with_levels_of(GREY, [deep if examples_are_deep else RAMP])
    for twin in (deep, RAMP, as_file(RAMP * np.uint16(257)), as_file(np.int32(RAMP))):
        np.testing.assert_allclose(np.asarray(open_for(scaled, twin), int), RAMP, atol=1)


def test_a_nearly_black_frame_is_no_mask_and_apply_takes_a_deep_image():
    scaled = dataclasses.replace(GREY, levels=(7000, 32500))
    assert scaled.apply(Image.fromarray(frame(7000))).max() == 1
    with pytest.raises(InputError, match="a greater white"):
        dataclasses.replace(GREY, levels=(5, 5))


def test_no_8_bit_file_is_decoded_to_find_the_scale(monkeypatch):
    decoded = []
    monkeypatch.setattr(decoding, "decode", decoded.append)
    monkeypatch.setattr(tiff, "decode_tiff", decoded.append)
    files = [as_file(RAMP, kind) for kind in ("PNG", "JPEG", "TIFF", "BMP")]
    assert with_levels_of(GREY, [*files, b"broken"]).levels is None and not decoded


@pytest.mark.slow
def test_a_classifier_keeps_its_scale_and_a_query_ignores_the_others(frames, backbone, tmp_path):
    classifier, queries = (
        Classifier.from_examples(frames, backbone),
        [frame(6990, 9), frame(7420, 9)],
    )
    classifier.save(tmp_path / "saved.safetensors")
    for each in (classifier, Classifier.load(tmp_path / "saved.safetensors")):
        answers = each.predict([*queries, frame(30_000)])
        assert [answer.label for answer in answers[:2]] == ["cold", "warm"]
        assert answers[0].score == pytest.approx(each.predict(queries[0])[0].score, abs=1e-4)


def test_the_other_jobs_tell_warm_from_cold(frames, backbone):
    model, cold, warm = load_model(backbone), frames / "cold" / "0.png", frames / "warm" / "0.png"
    assert compare(cold, warm, model).score < 0.999
    assert not compare(cold, warm, model, support=frames).same
    ((_, matches),) = search(frame(7400), frames, model, top_k=3)
    assert all("warm" in match.path for match in matches)
    first = embed_images(frames, model)
    np.testing.assert_allclose(embed_images(cold, first.model)[0][0], first[0][0], atol=1e-5)
    assert embed_images(texture(0, 0), model).model is model


def test_training_takes_the_scale_of_its_training_classes_alone():
    levels = {f"c{n}": 7000 + 10 * n for n in range(16)}
    taught = split_classes(Dataset.from_arrays([RAMP] * 16, levels), 5, 0)["train"]
    images = [frame(level if name in taught else 100) for name, level in levels.items()]
    dataset = Dataset.from_arrays(images * 8, [*levels] * 8, preprocessing=GREY)
    expected = with_levels_of(GREY, [frame(levels[name]) for name in taught])
    assert plan("prototypical", dataset).preprocessing == expected != GREY


def test_episodes_are_measured_on_one_scale(frames, backbone, cli):
    task = ["--way", 2, "--shot", 1, "--episodes", 10, "--json"]
    assert (
        json.loads(cli("evaluate", "--data", frames, "--model", backbone, *task)[1])["accuracy"]
        == 1
    )


def test_a_model_of_an_earlier_release_keeps_a_scale_for_each_file(frames):
    old = dataclasses.replace(load_model("omniglot").preprocessing, colour="grey")
    kept = with_levels_of(old, sorted(frames.glob("*/*")))
    np.testing.assert_array_equal(*(open_for(kept, frame(level)) for level in (7000, 7400)))


@pytest.mark.slow
def test_an_inspector_and_an_exported_file_keep_the_scale(frames, backbone, tmp_path):
    pytest.importorskip("jax2onnx")
    classifier = Classifier.from_examples(frames, backbone)
    classifier.export(tmp_path / "frames.onnx")
    answers = OnnxClassifier(tmp_path / "frames.onnx").predict([frame(7000, 9), frame(7400, 9)])
    assert [answer.label for answer in answers] == ["cold", "warm"]
    Inspector.from_examples(frames / "cold", classifier.model).save(tmp_path / "i.safetensors")
    cold, warm = Inspector.load(tmp_path / "i.safetensors").inspect([frame(7000), frame(7400)])
    assert warm.anomaly > cold.anomaly + 1e-3


def test_stuck_pixels_do_not_spoil_the_scale_of_a_set():
    frames = [frame(7000), frame(7300), frame(7100)]
    expected = with_levels_of(GREY, frames).levels
    frames[2][5, 5], frames[2][20] = 65535, 0  # a hot pixel and a dead row
    assert with_levels_of(GREY, frames).levels == expected


def test_a_dead_pixel_does_not_make_a_frame_a_drawing():
    frames = [np.kron(frame(29_000, seed), np.ones((4, 4), np.uint16)) for seed in range(3)]
    for each in frames:
        each[7, 9] = 0
    assert choose_model(frames) == "dinov2-small+siglip-base"


def test_a_wide_set_in_a_part_of_the_scale_keeps_its_contrast():
    assert with_levels_of(GREY, [frame(29_000), frame(37_901)]).levels == (26_750, 40_250)


def test_later_examples_settle_the_scale_or_must_lie_within_it(backbone):
    photos, frames = {"photo": texture(0, 0)}, {"cold": frame(7000), "warm": frame(7400)}
    later = Classifier.from_examples(photos, backbone).with_examples(frames)
    at_once = Classifier.from_examples(photos | frames, backbone)
    found, expected = (each.predict(frame(7400, 1))[0] for each in (later, at_once))
    assert (found.label, found.confidence) == ("warm", pytest.approx(expected.confidence, abs=1e-4))
    with pytest.raises(InputError, match="values from 9000 to 9099, and this classifier sees only"):
        later.with_examples({"hot": frame(9000)})
    with pytest.warns(FewShotWarning, match="outside its scale"):
        later.predict(frame(9000))
