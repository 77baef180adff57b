import numpy as np
import pytest

from fsl_jax import EpisodeShape, FewShotWarning, InputError, load_model, open_dataset
from fsl_jax.evaluation import evaluate, evaluate_features
from tests.helpers import clusters

SHAPE = EpisodeShape(3, 1, 2)


def test_it_draws_the_episodes_that_evaluate_draws(drawings):
    model, dataset = load_model("omniglot-triplet"), open_dataset(drawings)
    images = dataset.read(list(dataset.sizes), model.preprocessing)
    options = {"episodes": 30, "seed": 3, "head": "ridge"}
    shape, vectors = EpisodeShape(15, 1, 2), model.embed(images.images)
    ours = evaluate_features(vectors, images.labels, shape, **options)
    theirs = evaluate(model, images, shape, **options)
    assert ours.episode_accuracies == theirs.episode_accuracies and ours.accuracy < 1
    assert (ours.predicted == theirs.predicted).all() and ours.ci95_images == theirs.ci95_images


def test_classes_may_be_text_and_interleaved():
    features, labels, _ = clusters([6] * 4, spread=2)
    mixed = np.arange(24).reshape(4, 6).T.ravel()
    named = evaluate_features(
        features[mixed], np.array(list("abcd"))[labels[mixed]], SHAPE, episodes=20
    )
    usual = evaluate_features(features, labels, SHAPE, episodes=20)
    assert named.episode_accuracies == usual.episode_accuracies and 0.4 < usual.accuracy < 1
    assert set(named.per_class()) == set("abcd")


def test_a_query_that_equals_its_example_is_left_out():
    features, labels, _ = clusters([4] * 3)
    features[:4] = features[0]
    with pytest.warns(FewShotWarning, match="left out 20 queries"):
        assert evaluate_features(features, labels, SHAPE, episodes=10).left_out == 20


@pytest.mark.parametrize(
    ("features", "labels", "cause"),
    [
        (np.ones((9, 4)), [0] * 8, "shapes are"),
        (np.ones(9), [0] * 9, "shapes are"),
        (np.full((9, 4), np.nan), [0] * 9, "NaN"),
        (np.eye(9), [0, 1, None] * 3, "labels of one type"),
        (np.eye(9), [0, 1] * 4 + [2], "class"),
    ],
)
def test_bad_tables_are_refused(features, labels, cause):
    with pytest.raises(InputError, match=cause):
        evaluate_features(features, labels, SHAPE)
