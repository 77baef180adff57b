import dataclasses

import numpy as np
import pytest

from fsl_jax import evaluation, load_model, open_dataset
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation import Draws, Evaluation, draw_episodes, evaluate, score_pairs
from tests.helpers import assert_close

SHAPE = EpisodeShape(way=4, shot=2, query=3)


@pytest.fixture(scope="module")
def model(tiny_run):
    return load_model(tiny_run)


@pytest.fixture(scope="module")
def images(drawings, model):
    dataset = open_dataset(drawings)
    images = dataset.read(list(dataset.sizes)[:6], model.preprocessing)
    return dataclasses.replace(images, orientations=4)


@pytest.mark.parametrize("feature_bytes", [2**29, 30_000])
def test_matches_a_loop_that_embeds_each_episode_anew(model, images, feature_bytes, monkeypatch):
    monkeypatch.setattr(evaluation, "FEATURE_BYTES", feature_bytes)
    accuracies = []
    for indices, turns in zip(*draw_episodes(images, SHAPE, 30, seed=3), strict=True):
        rows = zip(images.images[indices], turns[:, 0], strict=True)
        features = np.stack([model.embed(np.rot90(row, turn, (1, 2))) for row, turn in rows])
        answers = [model.score(features[:, :2], row[2:]).argmax(1) for row in features]
        accuracies.append(np.mean(np.array(answers) == np.arange(4)[:, None]))
    result = evaluate(model, images, SHAPE, episodes=30, seed=3)
    assert result.accuracy == pytest.approx(np.mean(accuracies))
    assert result.ci95 == pytest.approx(1.96 * np.std(accuracies, ddof=1) / 30**0.5)


def test_each_image_is_embedded_once(model, images, monkeypatch):
    counts, embed = [], type(model).embed
    monkeypatch.setattr(type(model), "embed", lambda m, x: counts.append(len(x)) or embed(m, x))
    evaluate(model, images, SHAPE, episodes=200)
    assert sum(counts) == 1 + 4 * len(images.images)  # one more measures a feature's size


def test_only_the_transductive_protocol_lets_queries_affect_one_another(model, images):
    draws = draw_episodes(images, SHAPE, 1, seed=0)
    other = Draws(draws.indices.copy(), draws.turns)
    other.indices[0, 1:, 2:] = 0

    def first_query(score):
        return [next(score(model, images, each, 2))[0] for each in (draws, other)]

    assert_close(*first_query(evaluation.inductive_scores))
    assert not np.allclose(*first_query(evaluation.transductive_scores), rtol=1e-3)


def test_episodes_follow_the_seed_and_not_their_number(images):
    few, many, other = (draw_episodes(images, SHAPE, *n).indices for n in [(5, 0), (30, 0), (5, 1)])
    assert (few == many[:5]).all() and (few != other).any()


def test_verification_pairs_are_balanced_and_labelled_one_for_the_same_class(model, images):
    scores, same = score_pairs(model, images)
    assert same.mean() == 0.5
    assert scores[same].mean() > scores[~same].mean()


def test_the_breakdown_counts_by_true_class():
    truth, predicted = np.array([[0, 0, 0, 0, 2, 2], [0, 1, 1, 2, 2, 2]])
    result = Evaluation.of(("a", "b", "c"), truth, predicted, truth == predicted)
    assert result.per_class() == {"a": 0.25, "c": 1.0}
    assert result.most_confused() == [("a", "b", 2), ("a", "c", 1)]
