import pickle

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator

from fsl_jax import Classifier, Encoder, InputError, Preprocessing, load_model
from fsl_jax.sklearn import FewShotClassifier, HeadClassifier, ImageFeatures
from tests.helpers import ROOT, SKETCHES, clusters, python_blocks


@pytest.fixture
def data(photos):
    paths = sorted(photos.glob("examples/*/*"))
    return paths, [path.parent.name for path in paths]


def test_it_gives_the_classifiers_answers_from_any_form_and_after_a_pickle(data, photos, backbone):
    (paths, labels), queries = data, sorted(photos.glob("new/*/5.png"))
    expected = Classifier.from_examples(photos / "examples", backbone).predict(queries)
    arrays = np.stack([Image.open(path) for path in paths])
    for images in (np.array(paths, str)[:, None], arrays):
        fitted = FewShotClassifier(backbone).fit(images, labels)
        for each in (fitted, pickle.loads(pickle.dumps(fitted))):
            chances = each.predict_proba(list(map(Image.open, queries)))
            assert each.predict(queries).tolist() == [answer.label for answer in expected]
            assert chances.max(1) == pytest.approx([a.confidence for a in expected], abs=1e-4)
            assert chances.sum(1) == pytest.approx(1)


@pytest.mark.parametrize("names", [[10, 9, 2, 1], [1, "1", (2, 3), 2.5]])
def test_labels_keep_their_type(data, backbone, names):
    labels = [names["abcd".index(label)] for label in data[1]]
    assert FewShotClassifier(backbone).fit(data[0], labels).predict(data[0]).tolist() == labels


def test_both_work_in_scikit_learns_tools(data, backbone):
    model = load_model(backbone)
    pipeline = make_pipeline(ImageFeatures(model), LogisticRegression(C=1e4))
    for estimator in (FewShotClassifier(model), pipeline):
        assert cross_val_score(clone(estimator), *data, cv=2).min() > 0.6
    restored = pickle.loads(pickle.dumps(pipeline.fit(*data)))
    assert restored.predict(data[0]).tolist() == pipeline.predict(data[0]).tolist()


@pytest.mark.filterwarnings("ignore:these look like photos")
def test_the_model_is_fixed_at_fit_and_mistakes_are_named(data):
    sketches = sorted(SKETCHES.glob("new/*"))
    features = ImageFeatures().fit(sketches)
    assert features.transform(data[0][:2]).shape == (2, len(features.get_feature_names_out()))
    with pytest.raises(NotFittedError):
        FewShotClassifier().predict(sketches)
    with pytest.raises(InputError, match="Reshape"):
        FewShotClassifier().fit(np.zeros((2, 64)), [0, 1])


def test_the_guides_example_labels_the_sketches(monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(python_blocks("deploying.md")[2], names := {})
    assert names["scores"].mean() == 1


@pytest.mark.parametrize("labels", [np.eye(2), [[1, 0], [0, 1]], list(np.eye(2)), None])
def test_one_hot_labels_get_scikit_learns_own_message(data, labels):
    with pytest.raises(ValueError, match="y should be a 1d array"):
        FewShotClassifier().fit(data[0][:2], labels)


def test_the_tags_say_what_goes_in_and_comes_out(data, backbone):
    for estimator in (FewShotClassifier(), ImageFeatures()):
        takes = get_tags(estimator).input_tags
        assert takes.string and takes.three_d_array and not takes.two_d_array
    features = ImageFeatures(backbone)
    kept = get_tags(features).transformer_tags.preserves_dtype
    assert kept == [features.fit_transform(data[0][:2]).dtype.name]


def test_the_head_classifier_passes_scikit_learns_checks():
    results = check_estimator(HeadClassifier(), on_skip=None)
    assert sum(each["status"] == "passed" for each in results) > 45


@pytest.mark.parametrize("head", ["auto", "ridge"])
def test_the_head_classifier_gives_the_classifiers_confidences(data, photos, head):
    model = Encoder.from_function(lambda x: x.reshape(len(x), -1), Preprocessing(8, "rgb"))
    queries = sorted(photos.glob("new/*/*"))
    whole = FewShotClassifier(model, head).fit(*data)
    parts = make_pipeline(ImageFeatures(model), HeadClassifier(head)).fit(*data)
    assert parts.predict_proba(queries) == pytest.approx(whole.predict_proba(queries), abs=5e-3)


def test_a_repeated_row_makes_the_head_classifier_no_surer():
    vectors, labels, queries = clusters([3, 3, 3], spread=2)
    once, twice = (HeadClassifier().fit(vectors.repeat(n, 0), labels.repeat(n)) for n in (1, 2))
    assert once.predict_proba(queries) == pytest.approx(twice.predict_proba(queries))
