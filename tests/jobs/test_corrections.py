import io
import shutil

import numpy as np
import pytest

from fsl_jax import Classifier, InputError
from fsl_jax.heads import HEADS, Ridge
from fsl_jax.labelling import embed_images
from tests.helpers import texture


@pytest.fixture(scope="module")
def classifier(backbone, photos):
    return Classifier.from_examples(photos / "examples", backbone)


def answers(classifier, photos):
    found = classifier.predict(photos / "new", top_k=9)
    return [(p.label, pytest.approx(p.confidence, abs=1e-4), len(p.top)) for p in found]


def files(photos, names, count=5):
    return {name: sorted((photos / "examples" / name).iterdir())[:count] for name in names}


def test_gaining_and_losing_examples_and_classes_is_as_starting_with_them(classifier, photos):
    def fresh(support):
        return answers(Classifier.from_examples(support, classifier.model), photos)

    last = [photos / "examples" / name / "4.png" for name in "abcd"]
    assert answers(classifier.without_examples(last), photos) == fresh(files(photos, "abcd", 4))
    fewer = classifier.without_class("b")
    assert answers(fewer, photos) == fresh(files(photos, "acd"))
    regained = fewer.without_examples(last[0]).with_examples(files(photos, "b") | {"a": last[0]})
    assert answers(regained, photos) == answers(classifier, photos)


@pytest.mark.slow
def test_an_example_is_removed_by_its_picture_too(classifier):
    assert classifier.without_examples(texture(0, 1)).check().examples == 19
    with pytest.raises(InputError, match="not among the examples"):
        classifier.without_examples(texture(0, 99))
    with pytest.raises(InputError, match="class a has no image"):
        classifier.without_examples([texture(0, index) for index in range(5)])


def test_bytes_open_files_and_folders_are_images(classifier, photos):
    path = photos / "new" / "a" / "10.png"
    with path.open("rb") as file:
        forms = [path.read_bytes(), io.BytesIO(path.read_bytes()), file, path.parent]
        found = [classifier.predict(form)[0].confidence for form in forms]
    assert found == pytest.approx([classifier.predict(path)[0].confidence] * 4, abs=1e-4)


@pytest.mark.parametrize("name", HEADS)
def test_a_named_head_picks_the_label_from_the_models_features(classifier, photos, name):
    support, query = (embed_images(photos / f, classifier.model)[0] for f in ("examples", "new"))
    head = HEADS[name]()
    expected = head.score(head.fit(support, np.arange(4).repeat(5), 4), query).argmax(axis=1)
    found = classifier.with_head(name).predict(photos / "new")
    assert [prediction.label for prediction in found] == ["abcd"[n] for n in expected]


@pytest.mark.parametrize("head", ["auto", "model", Ridge(2.0)])
def test_a_saved_classifier_keeps_its_head(classifier, photos, tmp_path, head):
    classifier.with_head(head).export(path := tmp_path / "saved.safetensors")
    assert answers(Classifier.load(path), photos) == answers(classifier.with_head(head), photos)


def test_queries_affect_one_another_only_when_asked(classifier, photos):
    def alone_and_together(**options):
        queries = sorted(photos.glob("new/*/*"))
        answers = [classifier.predict(q, **options)[0] for q in (queries[:1], queries)]
        return np.log([1 - answer.confidence for answer in answers])

    assert np.ptp(alone_and_together()) < 1e-3 < np.ptp(alone_and_together(transductive=True))
    with pytest.raises(InputError, match="ridge answers each query alone; with transductive=True"):
        classifier.with_head("ridge").predict(photos / "new", transductive=True)


EDITS = {
    "a class less": lambda classifier, photos: classifier.without_class("d"),
    "an example less": lambda classifier, photos: classifier.without_examples(texture(2, 0)),
    "an example more": lambda classifier, photos: classifier.with_examples({"b": texture(1, 77)}),
    "a copy again": lambda classifier, photos: classifier.with_examples({"a": texture(0, 0)}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_a_loaded_classifier_that_is_edited_answers_as_a_fresh_one(
    classifier, photos, tmp_path, edit
):
    """Two examples are an earlier one saved again, which only their pictures show."""
    support = files(photos, "abcd", 3)
    for kind, name in enumerate("ab"):
        texture(kind, 0).save(copy := tmp_path / f"{name}.jpg", quality=98, subsampling=0)
        support[name].append(copy)
    fresh = Classifier.from_examples(support, classifier.model).with_rejection()
    assert len(fresh.check().duplicates) == 2
    fresh.save(tmp_path / "saved.safetensors")
    found, expected = (
        EDITS[edit](each, photos).predict(photos / "new")
        for each in (Classifier.load(tmp_path / "saved.safetensors"), fresh)
    )
    assert [(p.label, p.confidence, p.score) for p in found] == [
        pytest.approx((p.label, p.confidence, p.score), abs=1e-5) for p in expected
    ]


def test_a_loaded_classifier_loses_one_copy_for_each_file_that_is_named(
    classifier, photos, tmp_path
):
    original, support = photos / "examples" / "a" / "0.png", files(photos, "ab", 3)
    support["a"].append(copy := shutil.copy(original, tmp_path))
    fresh = Classifier.from_examples(support, classifier.model)
    fresh.save(tmp_path / "saved.safetensors")
    loaded = Classifier.load(tmp_path / "saved.safetensors")
    for named, left in [([copy], 6), ([copy, original], 5), ([texture(0, 0)], 5)]:
        edited = [each.without_examples(named) for each in (loaded, fresh)]
        assert [each.check().examples for each in edited] == [left, left]
        assert answers(edited[0], photos) == answers(edited[1], photos)


def test_the_default_rate_follows_the_examples_and_a_stated_one_holds(classifier, tmp_path):
    classifier.with_rejection().save(tmp_path / "saved.safetensors")
    for usual in (classifier.with_rejection(), Classifier.load(tmp_path / "saved.safetensors")):
        fewer = usual.without_class("a")
        assert (usual.rejection.rate, fewer.rejection.rate) == (0.05, 0.063)  # 1 / 16, rounded up
        assert fewer.rejection == classifier.without_class("a").with_rejection().rejection
    assert classifier.with_rejection(0.1).without_class("a").rejection.rate == 0.1
    with pytest.raises(InputError, match="5% needs 19 examples"):
        classifier.with_rejection(0.05).without_class("a")
