"""What every head must do."""

from functools import partial

import jax
import numpy as np
import pytest

from fsl_jax.cli import options
from fsl_jax.heads import HEADS
from tests.helpers import assert_close, clusters, noise

SUPPORT, LABELS, QUERY = clusters((1, 4, 2))


@pytest.fixture(params=HEADS)
def head(request):
    return HEADS[request.param]()


@partial(jax.jit, static_argnums=(0, 4))
def scores(head, support, labels, query, way=3):
    return head.score(head.fit(support, labels, way), query)


def test_the_flag_offers_them_all():
    assert ("auto", "model", *HEADS, "parts") == options.HEADS


def test_vmap_over_episodes_matches_one_at_a_time(head):
    episodes = [(SUPPORT, LABELS, QUERY), clusters((3, 2, 2), seed=1)]
    mapped = jax.vmap(partial(scores, head))(*map(np.stack, zip(*episodes, strict=True)))
    assert_close(list(mapped), [scores(head, *episode) for episode in episodes], 1e-3)


def test_only_a_transductive_head_lets_queries_affect_one_another(head):
    changed = np.concatenate([QUERY[:1], noise(*QUERY[1:].shape)])
    first, second = (scores(head, SUPPORT, LABELS, query)[0] for query in (QUERY, changed))
    assert np.allclose(first, second, atol=1e-5) != head.transductive


def test_absent_examples_change_nothing_and_an_empty_class_never_wins(head):
    padded = np.concatenate([SUPPORT, noise(2, 12)]), np.append(LABELS, [-1, -1])
    found = scores(head, *padded, QUERY, 4)
    assert_close(found[:, :3], scores(head, SUPPORT, LABELS, QUERY), 2e-3)
    assert (found[:, 3] == -np.inf).all()


def test_the_gradient_matches_a_finite_difference(head):
    weights, direction = noise(len(QUERY), 3, seed=2), noise(*SUPPORT.shape, seed=3)

    def total(support):
        return (weights * scores(head, support, LABELS, QUERY)).sum()

    difference = (total(SUPPORT + 1e-3 * direction) - total(SUPPORT - 1e-3 * direction)) / 2e-3
    slope = np.sum(jax.grad(total)(SUPPORT) * direction)
    assert slope == pytest.approx(float(difference), rel=0.05, abs=0.01)
