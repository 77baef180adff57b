import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge as SklearnRidge
from sklearn.utils.class_weight import compute_sample_weight

from fsl_jax.heads import LDA, Logistic, Mean, Nearest, Ridge
from tests.helpers import assert_close, clusters, unit

# One shot; uneven classes; and more examples than features, which is solved the other way round.
pytestmark = pytest.mark.parametrize("counts", [(1, 1, 1), (1, 5, 2), (9, 4, 12)])


def scores(head, counts):
    support, labels, query = clusters(counts)
    return head.score(head.fit(support, labels, 3), query), unit(support), labels, unit(query)


def test_mean(counts):
    found, support, labels, query = scores(Mean(), counts)
    means = np.array([support[labels == label].mean(0) for label in range(3)])
    assert_close(found, query @ unit(means).T)


def test_nearest(counts):
    found, support, labels, query = scores(Nearest(), counts)
    expected = [[max(q @ s for s in support[labels == c]) for c in range(3)] for q in query]
    assert_close(found, np.array(expected))


def test_ridge(counts):
    found, support, labels, query = scores(Ridge(0.3), counts)
    weights = compute_sample_weight("balanced", labels)
    centred = support - np.average(support, 0, weights)
    penalty = 0.3 * np.average(np.sum(centred**2, axis=1), weights=weights)
    assert_close(
        found, SklearnRidge(penalty).fit(support, np.eye(3)[labels], weights).predict(query)
    )


def test_lda(counts):
    found, support, labels, query = scores(LDA(0.8), counts)
    means = np.array([support[labels == label].mean(0) for label in range(3)])
    within = (support - means[labels]).T @ (support - means[labels]) / len(labels)
    covariance = 0.2 * within + 0.8 * (np.trace(within) or 1) / 12 * np.eye(12)
    gaps = query[:, None] - means[None]
    expected = -np.einsum("qcd,de,qce->qc", gaps, np.linalg.inv(covariance), gaps) / 2
    assert_close(found - found.mean(1, keepdims=True), expected - expected.mean(1)[:, None], 1e-3)


def test_logistic(counts):
    found, support, labels, query = scores(Logistic(0.01, steps=600), counts)
    peer = LogisticRegression(C=100, class_weight="balanced", tol=1e-9, max_iter=5000)
    assert_close(found, peer.fit(support.astype(float), labels).decision_function(query), 1e-2)
