"""What must change no answer: the order of the images, the other queries, and a stored file."""

import importlib.util
import io
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st
from PIL import Image

from fsl_jax import Classifier, InputError, Inspector, OnnxClassifier, compare, load_model
from tests.helpers import texture


def saved_again(image):
    image.save(file := io.BytesIO(), "JPEG", quality=98, subsampling=0)
    return Image.open(file).convert("RGB")


# Four classes, among them a near copy, an exact one, and a wrong label.
EXAMPLES = [(name, texture(kind, n)) for kind, name in enumerate("abcd") for n in range(3)]
EXAMPLES += [("a", saved_again(texture(0, 0))), ("b", texture(1, 0)), ("c", texture(3, 7))]
QUERIES = [texture(kind, 20 + n) for kind in range(5) for n in range(2)] + [texture(2, 1)]
EDITS = st.lists(
    st.one_of(
        st.tuples(
            st.just("with_examples"),
            st.builds(
                lambda name, kind, n: {name: texture(kind, n)},
                st.sampled_from(["a", "b", "new", ""]),
                st.integers(0, 4),
                st.sampled_from([0, 20, 30]),  # an example, a query, or neither
            ),
        ),
        st.tuples(st.just("without_examples"), st.builds(texture, st.integers(0, 3), st.just(2))),
        st.tuples(st.just("without_class"), st.sampled_from("bd")),
        st.tuples(st.just("with_rejection"), st.sampled_from([None, 0.3])),
        st.tuples(st.just("with_head"), st.sampled_from(["auto", "mean"])),
    ),
    min_size=1,
    max_size=4,
)


@pytest.fixture(scope="module")
def model(backbone):
    return load_model(backbone)


@pytest.fixture(scope="module")
def classifier(model):
    return Classifier.from_examples(by_class(EXAMPLES), model).with_rejection(0.2)


def by_class(examples):
    names = dict.fromkeys(name for name, _ in examples)
    return {name: [image for other, image in examples if other == name] for name in names}


def assert_same(found, expected, tolerance=1e-4):
    assert [(p.label, p.confidence, p.score) for p in found] == [
        pytest.approx((p.label, p.confidence, p.score), abs=tolerance) for p in expected
    ]


@settings(max_examples=6)
@given(st.permutations(EXAMPLES))
def test_the_order_of_examples_and_classes_changes_no_answer(classifier, model, examples):
    shuffled = Classifier.from_examples(by_class(examples), model).with_rejection(0.2)
    assert_same(shuffled.predict(QUERIES), classifier.predict(QUERIES))
    found, expected = (
        compare(*QUERIES[1:3], support=each, false_accepts=0.2) for each in (shuffled, classifier)
    )
    assert found == pytest.approx(expected, abs=1e-4)


@settings(max_examples=8)
@given(st.lists(st.integers(0, len(QUERIES) - 1), min_size=1, max_size=14))
def test_a_query_is_answered_alike_among_any_others(classifier, rows):
    expected = classifier.predict(QUERIES)
    assert_same(classifier.predict([QUERIES[n] for n in rows]), [expected[n] for n in rows])


@pytest.mark.slow
@settings(max_examples=3)
@given(st.permutations(range(7)), st.lists(st.integers(0, 10), min_size=1, max_size=4))
def test_an_inspection_ignores_the_order_of_examples_and_other_images(model, order, rows):
    good = [*(texture(0, n) for n in range(6)), saved_again(texture(0, 0))]
    usual, shuffled = (
        Inspector.from_examples(each, model, false_alarms=0.2)
        for each in (good, [good[n] for n in order])
    )
    expected = {n: usual.inspect(QUERIES[n])[0] for n in rows}
    assert shuffled.threshold == pytest.approx(usual.threshold, abs=1e-5)
    assert [each[1:3] for each in shuffled.inspect([QUERIES[n] for n in rows])] == [
        pytest.approx(expected[n][1:3], abs=1e-5) for n in rows
    ]


def edited(classifier, edits, after_each=lambda classifier: classifier):
    """The classifier, and which of the edits it refused."""
    refused = []
    for number, (name, argument) in enumerate(edits):
        try:
            classifier = after_each(getattr(classifier, name)(argument))
        except InputError:
            refused.append(number)
    return classifier, refused


def reloaded(classifier):
    with tempfile.TemporaryDirectory() as folder:
        classifier.save(path := Path(folder, "saved.safetensors"))
        return Classifier.load(path)


@settings(max_examples=6)
@given(EDITS)
def test_saving_and_loading_between_any_edits_changes_no_answer(classifier, edits):
    kept, refused = edited(classifier, edits)
    stored, also_refused = edited(reloaded(classifier), edits, reloaded)
    assert refused == also_refused
    assert_same(stored.predict(QUERIES), kept.predict(QUERIES))


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("jax2onnx"), reason="the onnx extra")
@settings(max_examples=3)
@given(EDITS)
def test_exporting_after_any_edits_changes_no_answer(classifier, edits):
    stored = edited(reloaded(classifier), edits)[0]
    with tempfile.TemporaryDirectory() as folder:
        stored.export(path := Path(folder, "exported.onnx"))
        found = OnnxClassifier(path).predict(QUERIES)
    assert_same(found, edited(classifier, edits)[0].predict(QUERIES), 1e-3)
