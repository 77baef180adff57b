"""Pairs, lists of pairs, search and the nearest examples all go by one score."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from fsl_jax import Classifier, Features, InputError, compare, compare_pairs, load_model, search
from fsl_jax.calibration import Calibration
from fsl_jax.cut import Cut
from fsl_jax.evaluation.verification import Claim, fit_thresholds
from fsl_jax.models.similarity import Similarity, against_references
from fsl_jax.models.thresholds import MatchRule
from tests.helpers import SKETCHES, assert_close


def test_a_learned_score_is_the_mean_of_the_models_likeness_both_ways(tiny_run):
    model = load_model(tiny_run)
    shape = (20, *model.preprocessing.shape)
    points = model.embed(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    one_way, similarity = model.likeness(points[:, None], points), Similarity.of(model)
    expected, pairs = (one_way + one_way.T) / 2, np.array([*itertools.product(range(20), repeat=2)])
    assert_close(similarity.of_all(points[:18], points), expected[:18])
    assert_close(similarity.of_pairs(points, pairs), expected.ravel())


@pytest.mark.parametrize("kind", ["trained", "backbone"])
def test_a_pair_scores_the_same_on_every_path(kind, tiny_run, backbone, photos):
    model, examples, query = {
        "trained": (tiny_run, SKETCHES / "examples", SKETCHES / "new" / "a.png"),
        "backbone": (backbone, photos / "examples", photos / "new" / "b" / "5.png"),
    }[kind]
    classifier = Classifier.from_examples(examples, model)
    given = {"model": classifier.model, "support": classifier if kind == "backbone" else None}
    ((_, matches),) = search(query, examples, top_k=20, **given)
    paths, scores = zip(*matches, strict=True)
    expected = pytest.approx(scores, abs=1e-5)
    assert [compare(path, query, **given).score for path in paths] == expected
    assert [each.score for each in compare_pairs([(query, p) for p in paths], **given)] == expected
    ((_, answer),) = classifier.stream(query, nearest=6)
    own = [path for path in paths if Path(path).parent.name == answer.label]
    assert [path for _, path in answer.nearest[:-1]] == own


def test_a_threshold_lets_its_rate_of_new_impostors_through_or_is_refused():
    known, new = np.random.default_rng(0).normal(size=(2, 20_000))
    rule = MatchRule(Calibration(2.0, -1.0), Cut(known))
    for rate in (0.2, 0.01):
        passed = rule.calibration.chance(new) >= rule.threshold(rate)
        assert passed.mean() == pytest.approx(rate, rel=0.2)
    with pytest.raises(InputError, match="needs 99,999 impostors"):
        rule.threshold(1e-5)


def test_references_that_vary_more_forgive_more():
    query = -np.array([[1.0, 3.0, 2.0, 9.0]])
    steady, loose = (against_references(query, d * (np.eye(4) - 1), 2.0) for d in (1, 4))
    assert (steady, loose) == pytest.approx((-1.5 / (5 / 4), -1.5 / (14 / 4)))


def test_false_accepts_hold_on_new_classes_though_each_two_are_alike_in_all_their_pairs(backbone):
    model, labels, passed = load_model(backbone), np.arange(12).repeat(5), []
    taught, different = labels < 5, labels[25:, None] != labels[None, 25:]
    for rng in map(np.random.default_rng, range(40)):
        vectors = rng.normal(size=(12, 8))[labels] + rng.normal(0, 0.2, (60, 8))
        features = Features(vectors.astype(np.float32))
        similarity = Similarity.fitted_to(model, features[taught], labels[taught])
        points = similarity.points(features[~taught])
        scores = similarity.scores(similarity.of_all(points, points))
        passed.append(np.mean(scores[different] >= similarity.threshold(0.1)))
    assert 0.01 < np.mean(passed) <= 0.11
    with pytest.raises(InputError, match=r"5% needs 7 classes to set .* there are 5"):
        similarity.threshold(0.05)


def test_false_accepts_hold_on_new_writers_though_each_ones_forgeries_pass_or_fail_together():
    def claim(rng):
        forgeries = rng.normal() + rng.normal(0, 0.2, (24, 2))
        return Claim(3 + np.eye(2), forgeries, np.empty((0, 2)))

    passed = []
    for rng in map(np.random.default_rng, range(200)):
        rule = fit_thresholds([claim(rng) for _ in range(9)], lambda *_: Calibration()).rule_for(1)
        new = np.array([claim(rng).skilled for _ in range(30)])
        passed.append(np.mean(rule.calibration.chance(new) >= rule.threshold(0.1)))
    assert 0.01 < np.mean(passed) <= 0.11
    with pytest.raises(InputError, match="5% needs 19 validation classes with impostors"):
        rule.threshold(0.05)
