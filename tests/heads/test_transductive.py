import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import softmax

from fsl_jax.heads import TIM, Graph, SoftKMeans
from tests.helpers import assert_close, clusters, unit

pytestmark = pytest.mark.parametrize("counts", [(1, 1, 1), (1, 5, 2)])


def scores(head, counts):
    support, labels, query = clusters(counts)
    both = unit(np.concatenate([support, query]).astype(float))
    known, asked = np.split(unit(both - both.mean(0)), [len(support)])
    return head.score(head.fit(support, labels, 3), query), known, labels, asked


def test_soft_kmeans(counts):
    found, support, labels, query = scores(SoftKMeans(10.0, 3), counts)
    sums = known = np.array([support[labels == label].sum(0) for label in range(3)])
    for _ in range(3):
        sums = known + sum(np.outer(softmax(10 * unit(sums) @ q), q) for q in query)
    assert_close(found, 10 * query @ unit(sums).T)


def test_tim_follows_adam_on_the_papers_loss(counts):
    found, support, labels, query = scores(TIM(15.0, 4, 0.01), counts)

    def chances(means, points):
        return softmax(-7.5 * np.sum((points[:, None] - means.reshape(3, -1)) ** 2, axis=2), axis=1)

    def loss(means):
        known, asked = chances(means, support), chances(means, query)
        mistakes = -np.log(known[range(len(labels)), labels]).mean()
        doubt, usage = -(asked * np.log(asked)).sum(1).mean(), asked.mean(0)
        return 0.1 * mistakes + 0.1 * doubt + usage @ np.log(usage)

    means = np.concatenate([support[labels == label].mean(0) for label in range(3)])
    first = second = 0
    for step in range(1, 5):
        slope = approx_fprime(means, loss)
        first, second = 0.9 * first + 0.1 * slope, 0.999 * second + 0.001 * slope**2
        means = means - 0.01 * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
    assert_close(softmax(np.asarray(found), axis=1), chances(means, query), 2e-3)


def test_graph_is_the_closed_form_of_label_spreading(counts):
    found, support, labels, query = scores(Graph(4, 0.7), counts)
    points = np.concatenate([support, query])
    links = np.zeros((len(points), len(points)))
    for number, point in enumerate(points):
        for other in np.argsort(-points @ point)[1:5]:
            links[number, other] = max(points[other] @ point, 0) ** 3
    links += links.T
    links /= np.sqrt(np.outer(links.sum(1), links.sum(1)))
    seeds = np.pad(np.eye(3)[labels] / counts, [(0, len(query)), (0, 0)])
    expected = np.linalg.solve(np.eye(len(points)) - 0.7 * links, seeds)[len(support) :]
    assert_close(found, expected, 2e-3)


def test_tim_leaves_a_lone_query_where_it_started(counts):
    support, labels, query = clusters(counts)
    found, start = (h.score(h.fit(support, labels, 3), query[:1]) for h in (TIM(), TIM(steps=0)))
    assert_close(found, start)
