import dataclasses

import jax
import numpy as np
import pytest

from fsl_jax import FewShotWarning, InputError, Model, load_model, open_dataset
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation import Evaluation, evaluate, scoring
from fsl_jax.evaluation.draws import draw_episodes, turned
from fsl_jax.evaluation.statistics import over_images
from fsl_jax.evaluation.verification import pair_trials, score_claims
from fsl_jax.heads import HEADS, SoftKMeans
from fsl_jax.heads.base import input_of, state_of, verdict_of
from fsl_jax.methods import MAML, Relation, initialise
from fsl_jax.models import own_scoring
from fsl_jax.models.head_choice import choose_head
from fsl_jax.networks import PooledConv4
from tests.helpers import assert_close, count_embedded, noise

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
    monkeypatch.setattr(scoring, "FEATURE_BYTES", feature_bytes)
    accuracies = []
    for indices, turns, _ in zip(*draw_episodes(images, SHAPE, 30, seed=3), strict=True):
        rows = zip(images.images[indices], turns[:, 0], strict=True)
        features = np.stack([model.embed(np.rot90(row, turn, (1, 2))) for row, turn in rows])
        answers = [model.score(features[:, :2], row[2:]).argmax(1) for row in features]
        accuracies.append(np.mean(np.array(answers) == np.arange(4)[:, None]))
    result = evaluate(model, images, SHAPE, episodes=30, seed=3)
    assert result.accuracy == pytest.approx(np.mean(accuracies))
    assert result.ci95 == pytest.approx(1.96 * np.std(accuracies, ddof=1) / 30**0.5)


def test_each_image_is_embedded_once(model, images, monkeypatch):
    counts = count_embedded(monkeypatch)
    evaluate(model, images, SHAPE, episodes=200)
    assert sum(counts) == 4 * len(images.images)


def test_only_the_transductive_protocol_lets_queries_affect_one_another(model, images):
    draws = draw_episodes(images, SHAPE, 1, seed=0)
    other = draws._replace(indices=draws.indices.copy())
    other.indices[0, 1:, 2:] = 0

    def first_query(transductive):
        episodes = (
            scoring.episode_scores(model, images, d, None, transductive) for d in (draws, other)
        )
        return [next(scores)[0] for scores in episodes]

    assert_close(*first_query(False))
    assert not np.allclose(*first_query(True), rtol=1e-3)


def test_episodes_follow_the_seed_and_not_their_number(images):
    few, many, other = (draw_episodes(images, SHAPE, *n).indices for n in [(5, 0), (30, 0), (5, 1)])
    assert (few == many[:5]).all() and (few != other).any()


def test_verification_scores_each_pair_within_a_class_once(model, images):
    two = images.select(images.names[:2])
    two = dataclasses.replace(two, images=two.images[np.r_[:3, -2:0]], counts=np.array([3, 2]))
    trials, vectors = pair_trials(score_claims(model, two, {})), model.embed(two.images)
    likeness = model.likeness(vectors[:, None], vectors)
    likeness = (likeness + likeness.T) / 2
    assert_close(np.sort(trials.genuine), np.sort(likeness[[0, 0, 1, 3], [1, 2, 2, 4]]))
    assert_close(np.unique(trials.random), np.unique(likeness[:3, 3:]))


def test_the_breakdown_counts_by_true_class():
    truth, predicted = np.array([[0, 0, 0, 0, 2, 2], [0, 1, 1, 2, 2, 2]])
    result = Evaluation.of(("a", "b", "c"), truth, predicted, truth == predicted)
    assert result.per_class() == {"a": 0.25, "c": 1.0}
    assert result.most_confused() == [("a", "b", 2), ("a", "c", 1)]


@dataclasses.dataclass(frozen=True)
class Counting(SoftKMeans):
    """It answers rightly only when it is given exactly an episode's 4 × 3 queries."""

    def score(self, state, query):
        return np.eye(4)[np.arange(4).repeat(3)] * (query != 0).any(axis=(1, 2, 3)).all()


def test_a_transductive_head_sees_an_episodes_queries_and_says_so(model, images):
    result = evaluate(model, images, SHAPE, episodes=7, head=Counting())
    assert (result.accuracy, result.transductive, result.head) == (1, True, "Counting")


@pytest.mark.parametrize("name", ["ridge", "soft-kmeans"])
def test_a_head_matches_a_loop_over_episodes(model, images, name, monkeypatch):
    monkeypatch.setattr(scoring, "BYTES_A_CALL", 40_000)  # the last call is padded
    upright, head, right = dataclasses.replace(images, orientations=1), HEADS[name](), []
    features = model.embed(images.images)
    for rows in draw_episodes(upright, SHAPE, 7, seed=0).indices:
        state = head.fit(features[rows[:, :2].ravel()], np.arange(4).repeat(2), 4)
        answers = head.score(state, features[rows[:, 2:].ravel()]).argmax(axis=1)
        right.append(answers == np.arange(4).repeat(3))
    assert evaluate(model, upright, SHAPE, episodes=7, head=name).accuracy == pytest.approx(
        np.mean(right)
    )


def test_a_copy_of_an_example_is_not_counted_as_a_query(model, images):
    doubled = dataclasses.replace(images, images=images.images[::2].repeat(2, axis=0))
    with pytest.warns(FewShotWarning, match="equal to an example"):
        result = evaluate(model, doubled, SHAPE, episodes=20)
    pairs = draw_episodes(doubled, SHAPE, 20, seed=0).indices.reshape(-1, 5) // 2
    assert result.left_out == sum(query in row[:2] for row in pairs for query in row[2:]) > 0


def test_the_interval_over_images_covers_the_truth_where_the_papers_does_not():
    """Two Gaussian classes on a line, 12 images each, labelled by the nearer mean of 3 shots."""
    rng = np.random.default_rng(0)

    def run(count):
        values = rng.normal(size=(2, count)) + np.array([[0], [1.5]])
        rows = (
            rng.integers(count, size=(9000, 2, 8))
            if count > 99
            else rng.random((1000, 2, count)).argsort()[..., :8]
        )
        rows += np.array([0, count])[:, None]
        drawn = values.ravel()[rows]
        gaps = np.abs(drawn[:, :, 3:, None] - drawn[:, None, None, :, :3].mean(-1))
        right = (gaps.argmin(-1) == np.arange(2)[:, None]).reshape(len(rows), -1)
        support, queries = (part.reshape(len(rows), -1) for part in (rows[..., :3], rows[..., 3:]))
        return (
            right.mean(),
            over_images(support, queries, right, np.ones(right.shape, bool)),
            1.96 * right.mean(1).std() / 1000**0.5,
        )

    truth = run(100_000)[0]
    found, honest, papers = np.array([run(12) for _ in range(100)]).T
    assert np.mean(abs(found - truth) <= honest) >= 0.93 and honest.mean() < 0.3
    assert np.mean(abs(found - truth) <= papers) < 0.3


def test_one_huge_class_pads_no_other(monkeypatch):
    monkeypatch.setattr(own_scoring, "SMALL_BYTES", 0)
    model, labels = (
        load_model("omniglot-triplet"),
        np.arange(40).repeat([1] * 20 + [500] + [1] * 19),
    )
    features, query = noise(len(labels), 128), noise(3, 128, seed=1)
    head = own_scoring.OwnScoring(model)
    blocks = head.fit(features, labels, 40)
    assert sum(block.support.nbytes for block in blocks) < 2 * features.nbytes
    expected = [model.score(features[labels == n][None], query)[:, 0] for n in range(40)]
    assert_close(head.score(blocks, query), np.transpose(expected))


VARYING = EpisodeShape(way=4, shot=3, query=2, min_way=2, min_shot=1)


def accuracies_of_cut_episodes(model, images, head, episodes):
    for indices, turns, mask in zip(*draw_episodes(images, VARYING, episodes, 0), strict=True):
        way = mask.any(axis=1).sum()
        pixels = turned(images, indices, turns)[:way]
        support, query = pixels[:, :3][mask[:way]], np.concatenate(pixels[:, 3:])
        support, query = (input_of(head, model.features(p, head.reads)) for p in (support, query))
        state = state_of(head, support, mask.nonzero()[0], way)
        answers = verdict_of(head, state, query).scores.argmax(axis=1)
        yield np.mean(answers == np.arange(way).repeat(2))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model", "ridge", "soft-kmeans", "maml", "shared-statistics"])
def test_varying_episodes_match_a_loop_over_smaller_ones(model, images, name):
    if name in ("maml", "shared-statistics"):
        method = MAML(PooledConv4(8), inner_steps=2, shared_statistics=name != "maml")
        variables = jax.jit(lambda: initialise(method, jax.random.key(0), (22, 22, 1)))()
        model, name = Model(method, variables, model.preprocessing), "model"
    expected = list(accuracies_of_cut_episodes(model, images, choose_head(model, name), 4))
    result = evaluate(model, images, VARYING, episodes=4, head=name)
    assert result.episode_accuracies == pytest.approx(expected)
    assert len(result.truth) == 2 * draw_episodes(images, VARYING, 4, 0).masks[:, :, 0].sum()


def test_varying_episodes_compile_once_and_take_no_batch_statistics(model, images, monkeypatch):
    traces, score = [], Relation.score
    monkeypatch.setattr(Relation, "score", lambda *given: traces.append(1) or score(*given))
    evaluate(model, images, dataclasses.replace(VARYING, query=5), episodes=30)
    assert len(traces) == 1
    with pytest.raises(InputError, match="cannot vary"):
        evaluate(model, images, VARYING, episodes=5, transductive=True)
