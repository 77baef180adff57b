import dataclasses

import jax
import numpy as np
import pytest
from PIL import Image

from fsl_jax import Classifier, FewShotWarning, InputError, compare, load_model
from fsl_jax.data.builtin.glyphs import draw_character
from fsl_jax.models import encoder
from tests.helpers import count_embedded

pytestmark = pytest.mark.usefixtures("optimised")

DRAWINGS = {name: draw_character(number, 0) for number, name in enumerate("abcd")}
UNEVEN = {"a": DRAWINGS["a"][:1], "b": DRAWINGS["b"][:5], "c": DRAWINGS["c"][:2]}
QUERIES = [DRAWINGS[name][-1] for name in "abc"]


@pytest.fixture(scope="module")
def classifier():
    return Classifier.from_examples(UNEVEN)


def scores(predictions):
    return pytest.approx([score for p in predictions for _, score in p.top], abs=1e-4)


@pytest.mark.filterwarnings("error")
def test_the_default_model_labels_drawings_from_uneven_shots(classifier):
    predictions = classifier.predict(QUERIES, top_k=9)
    assert [prediction.label for prediction in predictions] == ["a", "b", "c"]
    for prediction in predictions:
        chances = [score for _, score in prediction.top]
        assert len(chances) == 3 and 1 >= chances[0] >= chances[1] >= chances[2] >= 0
        assert prediction.top[0] == (prediction.label, prediction.score)


def test_paths_pillow_images_and_arrays_give_one_answer(classifier, tmp_path):
    QUERIES[0].save(path := tmp_path / "query.png")
    array = np.asarray(QUERIES[0])
    forms = [path, str(path), array, array / 255, array[None], jax.numpy.asarray(array)]
    for form in forms:
        assert classifier.predict(form) == classifier.predict(QUERIES[0])


def test_a_query_scores_the_same_in_any_company(classifier):
    crowd = classifier.predict([*DRAWINGS["d"] * 4, QUERIES[1]], top_k=3)
    assert [s for _, s in crowd[-1].top] == scores(classifier.predict(QUERIES[1], top_k=3))


def test_a_stranger_can_be_rejected(classifier):
    known, stranger = classifier.predict([QUERIES[1], DRAWINGS["d"][0]], reject_below=0.5)
    assert (known.label, stranger.label) == ("b", None)


def test_a_class_is_added_without_embedding_the_others_again(classifier, monkeypatch):
    at_once = Classifier.from_examples(UNEVEN | {"d": DRAWINGS["d"][:2]}, classifier.model)
    counts = count_embedded(monkeypatch)
    extended = classifier.with_examples({"d": DRAWINGS["d"][:2]})
    assert (counts, classifier.classes, extended.classes) == ([2], tuple("abc"), tuple("abcd"))
    found = [s for p in extended.predict(QUERIES, top_k=4) for _, s in p.top]
    assert found == scores(at_once.predict(QUERIES, top_k=4))
    with pytest.raises(dataclasses.FrozenInstanceError):
        classifier.classes = ()


def test_survives_save_and_load(classifier, tmp_path):
    classifier.save(tmp_path / "saved.safetensors")
    loaded = Classifier.load(tmp_path / "saved.safetensors")
    assert loaded.predict(QUERIES, top_k=3) == classifier.predict(QUERIES, top_k=3)


def test_any_number_of_queries_takes_no_more_compilations(tiny_run):
    classifier, functions = Classifier.from_examples(UNEVEN, tiny_run), ("_features", "_score")
    classifier.predict(QUERIES[0])
    before = [getattr(encoder, name)._cache_size() for name in functions]
    assert len(classifier.predict(QUERIES * 111)) == 333
    assert [getattr(encoder, name)._cache_size() for name in functions] == before


def test_photos_get_a_warning_that_names_the_model_to_use(classifier):
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    with pytest.warns(FewShotWarning, match="model='auto'"):
        classifier.predict(photo)


@pytest.mark.parametrize(
    ("support", "cause"),
    [
        ({}, "no classes"),
        ({"a": []}, "class a has no image"),
        ({1: QUERIES}, "must be strings"),
        ({"caf\u00e9": QUERIES, "cafe\u0301": QUERIES}, "already a class named"),
    ],
)
def test_a_bad_support_set_is_refused(classifier, support, cause):
    with pytest.raises(InputError, match=cause):
        Classifier.from_examples(support, classifier.model)


def test_compare_is_symmetric_and_uses_the_fitted_threshold():
    model, (a, also_a), b = load_model(), DRAWINGS["a"][:2], DRAWINGS["b"][0]
    same, different = compare(a, also_a, model), compare(a, b, model)
    assert (same.same, different.same) == (True, False)
    assert different.score < same.threshold == model.calibration.threshold <= same.score
    assert compare(also_a, a, model).score == pytest.approx(same.score)
