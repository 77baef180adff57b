import itertools

import jax
import numpy as np
from hypothesis import given, strategies as st

from fsl_jax import mining
from tests.helpers import noise

N = 7


@st.composite
def batches(draw):
    labels = np.array(draw(st.lists(st.integers(0, 2), min_size=N, max_size=N)))
    mask = np.array(draw(st.lists(st.integers(0, 5), min_size=N, max_size=N))) < 5
    valid = {
        (a, p, n)
        for a, p, n in itertools.permutations(np.flatnonzero(mask).tolist(), 3)
        if labels[a] == labels[p] != labels[n]
    }
    return labels, mask, np.abs(noise(N, N, seed=draw(st.integers(0, 999)))), valid


def chosen(triplets):
    return set(map(tuple, np.argwhere(triplets).tolist()))


@given(batches())
def test_batch_all_and_semi_hard(batch):
    labels, mask, d, valid = batch
    assert chosen(mining.all_triplets(labels, mask=mask)) == valid
    semi_hard = {(a, p, n) for a, p, n in valid if d[a, p] < d[a, n] < d[a, p] + 0.5}
    assert chosen(mining.semi_hard_triplets(d, labels, margin=0.5, mask=mask)) == semi_hard


@given(batches())
def test_batch_hard_takes_each_anchors_worst_triplet(batch):
    labels, mask, d, valid = batch
    worst = {
        max(own, key=lambda t: d[t[0], t[1]] - d[t[0], t[2]])
        for _, own in itertools.groupby(sorted(valid), key=lambda t: t[0])
    }
    assert chosen(mining.hardest_triplets(d, labels, mask=mask)) == worst


@given(batches())
def test_random_triplets_give_each_anchor_one(batch):
    labels, mask, _, valid = batch
    drawn = chosen(mining.random_triplets(jax.random.key(0), labels, mask=mask))
    assert drawn <= valid
    assert sorted(a for a, _, _ in drawn) == sorted({a for a, _, _ in valid})


def test_random_triplets_are_uniform():
    labels, keys = np.array([0, 0, 0, 1, 1]), jax.random.split(jax.random.key(0), 2000)
    shares = jax.vmap(lambda key: mining.random_triplets(key, labels))(keys).mean(0)
    np.testing.assert_allclose(shares[0, 1:3, 3:], 0.25, atol=0.04)


@given(batches())
def test_pairs_are_balanced_and_follow_the_priority(batch):
    labels, mask, priority, valid = batch
    pairs = jax.device_get(mining.balanced_pairs(labels, priority, mask=mask))
    expected = set()
    for anchor, own in itertools.groupby(sorted(valid), key=lambda t: t[0]):
        _, p, n = max(own, key=lambda t: priority[t[0], t[1]] + priority[t[0], t[2]])
        expected |= {(anchor, p, True), (anchor, n, False)}
    assert {(a, b, same) for a, b, same, kept in zip(*pairs, strict=True) if kept} == expected
