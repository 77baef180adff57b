"""Rejection, checks of the examples and comparison say what they know, and what they cannot."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy.stats import binomtest

from fsl_jax import Classifier, FewShotWarning, InputError, compare, load_model
from fsl_jax.data.builtin.glyphs import draw_character
from fsl_jax.jobs.copies import first_copies
from fsl_jax.labelling import choose_model, embed_images, measure, suggest
from tests.helpers import texture, write_glyphs, write_textures


@pytest.fixture(scope="module")
def model(backbone):
    return load_model(backbone)


@pytest.mark.slow
def test_rejection_keeps_to_its_rate_and_turns_strangers_away(model):
    classifier = Classifier.from_examples(
        {str(kind): [texture(kind, n) for n in range(12)] for kind in range(4)}, model
    )
    queries = {str(kind): [texture(kind, n) for n in range(20, 45)] for kind in range(7)}
    rejection = measure(classifier, queries, reject_unknown=0.1)["rejection"]
    assert rejection["strangers"] == 75 and rejection["strangers_rejected"] > 0.9
    assert 0 < rejection["known_rejected"] < 0.2 and rejection["roc_auc"] > 0.95


def test_too_few_examples_for_a_rate_say_how_many_would_do(cli, refusal, tmp_path):
    job = ["predict", "--support", write_glyphs(tmp_path / "s", "abc", 3), "--reject-unknown"]
    assert "loses at most 10%" in cli(*job, tmp_path / "s")[2]  # it does not swallow the query
    assert "billions" in refusal(*job, "1e-320", tmp_path / "s")
    message = refusal(*job, 0.05, tmp_path / "s")
    assert "needs 19 examples" in message and "there are 9" in message
    assert cli(*job, message.split()[-1], tmp_path / "s")[0] == 0


def test_one_shot_says_that_its_confidence_is_a_guess(cli, backbone, photos, tmp_path):
    job = ["--support", write_textures(tmp_path, "abcd", 1), "--model", backbone]
    assert "a guess from other images" in cli("predict", *job, photos / "new")[2]
    result = json.loads(cli("check", *job, "--json")[1])
    assert (result["accuracy"], result["ci95"]) == (None, None) and "2 examples" in result["limit"]


@pytest.mark.parametrize("write", [write_textures, write_glyphs])
def test_check_names_the_mislabelled_and_the_duplicates(cli, backbone, tmp_path, write):
    write(tmp_path, "abcd", 7)
    (tmp_path / "a" / "0.png").rename(misfiled := tmp_path / "b" / "misfiled.png")
    Image.open(tmp_path / "c" / "0.png").save(
        resaved := tmp_path / "c" / "again.jpg", quality=98, subsampling=0
    )
    job = ["--support", tmp_path, "--model", backbone if write is write_textures else "omniglot"]
    result = json.loads(cli("check", *job, "--json")[1])
    assert [(s["path"], s["suggested"]) for s in result["suspects"]] == [(str(misfiled), "a")]
    assert [duplicate["path"] for duplicate in result["duplicates"]] == [str(resaved)]
    tested = 29 if write is write_textures else 28  # finding the ink gives equal pixels
    assert (result["tested"], result["accuracy"]) == (tested, pytest.approx(1 - 1 / tested))
    assert result["interval"] == pytest.approx(binomtest(tested - 1, tested).proportion_ci())
    assert "misfiled.png is filed as b but looks like a" in cli("predict", *job, misfiled)[2]
    shutil.copy(tmp_path / "c" / "1.png", tmp_path / "d" / "stray.png")
    assert "look the same, but are in two classes" in cli("predict", *job, misfiled)[2]
    assert "stray.png" in cli("check", *job)[1]


def test_aligned_shots_that_differ_in_a_detail_are_not_copies(model):
    parts = np.repeat(np.asarray(texture(0, 0, (32, 32)))[None], 7, axis=0)
    for number in range(6):
        parts[number, 4 * number + 4, 9] += 25
    parts[6] = parts[5]
    assert (
        len(Classifier.from_examples({"a": parts[:3], "b": parts[3:]}, model).check().duplicates)
        == 1
    )


def test_check_compares_models(cli, backbone, photos):
    job = ["check", "--support", photos / "examples", "--model", backbone, "--compare", "omniglot"]
    first, second = json.loads(cli(*job, "--json")[1])["models"]
    assert first["accuracy"] > second["accuracy"] and second["model"] == "omniglot"


def test_examples_among_the_queries_are_left_out_and_counted(model, photos, tmp_path):
    queries = shutil.copytree(photos / "new", tmp_path / "queries")
    Image.open(photos / "examples" / "a" / "0.png").save(queries / "a" / "copy.bmp")
    with pytest.warns(FewShotWarning, match=r"left out 1 query.*copy\.bmp"):
        result = measure(Classifier.from_examples(photos / "examples", model), queries)
    assert (result["queries"], result["left_out"]) == (24, 1)


@pytest.mark.slow
def test_compare_is_refitted_on_other_classes_and_gives_no_verdict_without_them(model, photos):
    a, also_a, b = texture(7, 0), texture(7, 1), texture(10, 0)
    alike, unlike = compare(a, also_a, model), compare(a, b, model)
    assert (alike.same, alike.threshold) == (None, None) and 0 < unlike.score < alike.score <= 1
    support = Classifier.from_examples(photos / "examples", model)
    same, different = (compare(a, other, support=support) for other in (also_a, b))
    assert (same.same, different.same) == (True, False)
    assert compare(b, a, support=support).score == pytest.approx(different.score, abs=1e-4)
    assert compare(a, b, support=support, threshold=0).same
    with pytest.raises(InputError, match="2 classes of 3 images would do"):
        compare(a, b, model, support={"a": a, "b": b})


def test_a_trained_model_keeps_its_score_and_refits_its_threshold(drawings):
    pair = drawings / "c00" / "0.png", drawings / "c01" / "0.png"
    support = {name: drawings / name for name in ("c02", "c03", "c04")}
    shipped, refitted = compare(*pair), compare(*pair, support=support)
    assert refitted.score == pytest.approx(shipped.score) and not refitted.same
    assert refitted.threshold != shipped.threshold


def test_suggestions_find_every_class_from_none_and_then_the_missing_one(model, photos):
    first = suggest(photos / "new", 4, model=model)
    assert {path.split("/")[-2] for path in first} == set("abcd")
    classifier = Classifier.from_examples({name: photos / "new" / name for name in "abd"}, model)
    assert sorted(suggest(photos / "new", 99, classifier)) == sorted(
        map(str, photos.glob("new/c/*"))
    )


def test_auto_tells_drawings_from_photos_even_smooth_ones(drawings, photos):
    rng = np.random.default_rng(0)
    smooth = np.uint8(150 + np.linspace(0, 20, 200)[None] + rng.normal(0, 3, (200, 200)))
    chosen = [choose_model(images) for images in (drawings, photos, smooth)]
    assert chosen == ["omniglot", "dinov2-small+siglip-base", "dinov2-small+siglip-base"]


def test_a_scratch_before_a_fixed_camera_makes_no_copy(model):
    part = texture(0, 0).convert("L").resize((400, 400), Image.Resampling.BICUBIC)
    scratched = part.copy()
    ImageDraw.Draw(scratched).line([(150, 200), (182, 210)], fill=255, width=3)
    support = {"good": [part, texture(1, 0), texture(2, 0)], "scratched": scratched}
    assert Classifier.from_examples(support, model).check().duplicates == []


def test_many_copies_are_found_without_listing_their_pairs():
    sketches = np.repeat(np.asarray(texture(0, 0, (24, 24)))[None], 10_000, axis=0)
    assert not first_copies(sketches, 1 + np.arange(10_000) % 50).any()


def test_one_class_has_no_confidence_and_the_messages_name_inspect(cli, refusal, tmp_path):
    job = ["--support", write_glyphs(tmp_path / "s", "a", 3)]
    queries = write_glyphs(tmp_path / "q", "a", 1, first=5)
    _, out, err = cli("predict", *job, queries, "--format", "json")
    assert json.loads(out)[0]["confidence"] is None and "fsl-jax inspect" in err
    assert "fsl-jax inspect" in refusal("evaluate", *job, "--data", queries)


def test_a_correction_always_holds_and_none_of_these_counts(model, photos):
    stubborn, stranger = photos / "examples" / "a" / "0.png", [texture(7, n) for n in range(4)]
    classifier = Classifier.from_examples(photos / "examples", model)
    corrected = classifier.with_examples({"b": stubborn, "": stranger[:3]})
    assert corrected.classes == tuple("abcd") and corrected.check().examples == 23
    assert [each.label for each in corrected.predict([stubborn, stranger[3]])] == ["b", None]


def test_a_share_of_strangers_is_given_only_for_the_users_own(model):
    support = {str(kind): [texture(kind, n) for n in range(4)] for kind in range(3)}
    classifier = Classifier.from_examples(support, model, head="mean").with_rejection(0.1)
    assert classifier.rejection.strangers_admitted is None
    strangers = [texture(7, 0), texture(7, 1), texture(7, 2), texture(0, 9)]  # the last passes
    assert classifier.with_examples({"": strangers}).rejection.strangers_admitted == 1 / 4


def test_the_examples_overrule_a_model_that_labels_them_badly(backbone, monkeypatch):
    """Each class is one colour of ink, whatever is drawn, which a drawing model cannot see."""
    monkeypatch.setattr("fsl_jax.jobs.model_choice.FOR_PHOTOS", str(backbone))
    support = {
        ink: [
            ImageOps.colorize(draw_character(n, 0)[k].convert("L"), ink, "white") for n in range(5)
        ]
        for k, ink in enumerate(["red", "green", "blue"])
    }
    assert choose_model([each for group in support.values() for each in group]) == "omniglot"
    assert choose_model(support) == str(backbone)


def test_the_model_of_one_batch_can_be_kept_for_the_next(drawings, photos):
    first = embed_images(drawings / "c00")
    with pytest.warns(FewShotWarning, match="look like photos"):
        assert embed_images(photos / "new" / "a", first.model)[0].shape[1:] == first[0].shape[1:]
