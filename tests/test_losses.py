import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, strategies as st

from fsl_jax import losses, mining
from fsl_jax.distances import pairwise_euclidean
from tests.helpers import assert_close, noise

N = 6
SAME = np.array([True, False] * 3)
LABELS = np.array([0, 1, 2, 2, 1, 0])


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


# Each loss, its arguments from three (N, 3) arrays, and its formula for one row.
CASES = {
    "contrastive": (
        losses.contrastive_loss,
        lambda a, b, c: (a, b, SAME),
        lambda a, b, y: (y * math.dist(a, b) ** 2 + (1 - y) * max(2 - math.dist(a, b), 0) ** 2) / 2,
    ),
    "triplet": (
        losses.triplet_loss,
        lambda a, b, c: (a, b, c),
        lambda a, p, n: max(0, math.dist(a, p) - math.dist(a, n) + 0.2),
    ),
    "verification": (
        losses.verification_loss,
        lambda a, b, c: (a[:, 0], SAME),
        lambda x, y: -math.log(sigmoid(x) if y else 1 - sigmoid(x)),
    ),
    "cross-entropy": (
        losses.cross_entropy_loss,
        lambda a, b, c: (a, LABELS),
        lambda x, label: -math.log(math.exp(x[label]) / sum(map(math.exp, x))),
    ),
    "mse": (
        losses.mse_loss,
        lambda a, b, c: (a, LABELS),
        lambda r, label: sum((r[i] - (i == label)) ** 2 for i in range(3)) / 3,
    ),
}
every_loss = pytest.mark.parametrize("name", CASES)


@every_loss
@given(seed=st.integers(0, 999), mask=st.lists(st.booleans(), min_size=N, max_size=N))
def test_equals_a_plain_loop_over_the_unmasked_rows(name, seed, mask):
    loss, arrange, formula = CASES[name]
    arguments = arrange(*noise(3, N, 3, seed=seed))
    rows = [formula(*row) for row in zip(*(part.tolist() for part in arguments), strict=True)]
    assert_close(loss(*arguments), np.mean(rows))
    kept = [row for row, keep in zip(rows, mask, strict=True) if keep]
    mask = np.array(mask)[:, None] if name == "mse" else np.array(mask)
    assert_close(loss(*arguments, mask=mask), np.mean(kept or [0]))


@every_loss
def test_takes_jit_grad_and_vmap_with_no_silent_promotion(name, strict):
    loss, arrange, _ = CASES[name]
    one, batch = jax.value_and_grad(lambda x: loss(*arrange(*x))), jnp.asarray(noise(2, 3, N, 3))
    values, gradients = jax.jit(jax.vmap(one))(batch)
    assert_close((values[1], gradients[1]), one(batch[1]))


@every_loss
def test_identical_embeddings_give_finite_values_and_gradients(name):
    loss, arrange, _ = CASES[name]
    value, gradient = jax.value_and_grad(lambda x: loss(*arrange(*x)))(jnp.ones((3, N, 3)))
    assert np.isfinite(value) and np.isfinite(gradient).all()


def test_one_means_the_same_class():
    a, far = jnp.zeros((1, 2)), jnp.array([[3.0, 0.0]])
    assert losses.contrastive_loss(a, far, jnp.array([1])) == 4.5
    assert losses.contrastive_loss(a, far, jnp.array([0])) == 0
    assert losses.contrastive_loss(a, far, jnp.array([0]), margin=4.0) == 0.5


def test_mse_covers_every_pair_of_per_sample_scores():
    scores = noise(N, 3, 2)
    errors = [(scores[i, c, s] - (c == LABELS[i])) ** 2 for i, c, s in np.ndindex(scores.shape)]
    assert_close(losses.mse_loss(scores, LABELS), np.mean(errors))


def test_mined_loss_is_the_mean_of_the_active_triplets():
    distances, triplets = np.abs(noise(N, N)), mining.all_triplets(LABELS)
    excess = [distances[a, p] - distances[a, n] + 0.5 for a, p, n in np.argwhere(triplets)]
    active = [value for value in excess if value > 0]
    assert_close(losses.mined_triplet_loss(distances, triplets, margin=0.5), np.mean(active))
    assert_close(mining.active_share(distances, triplets, margin=0.5), len(active) / len(excess))


@pytest.mark.parametrize("labels", [[0, 1, 2, 3], [0, 0, 1, 1]], ids=["no valid", "no active"])
def test_without_triplets_the_loss_and_gradients_are_zero(labels):
    def loss(x):
        triplets = mining.all_triplets(jnp.array(labels))
        return losses.mined_triplet_loss(pairwise_euclidean(x, x), triplets)

    value, gradient = jax.value_and_grad(loss)(jnp.array([[0.0], [0.0], [9.0], [9.0]]))
    assert value == 0 and not gradient.any()


@pytest.mark.parametrize(
    "loss",
    [
        lambda **options: losses.mse_loss(noise(4, 1), np.zeros(4, int), **options),
        lambda **options: losses.cross_entropy_loss(noise(4, 3), np.array([0, 2, 1, 0]), **options),
        lambda **options: losses.contrastive_loss(*noise(2, 4, 3), np.arange(4) % 2, **options),
        lambda **options: losses.verification_loss(noise(4), np.arange(4) % 2, **options),
        lambda **options: losses.triplet_loss(*noise(3, 4, 3), margin=3.0, **options),
    ],
)
def test_reductions_and_masks_agree_with_each_entrys_loss(loss):
    each = np.asarray(loss(reduction="none"))
    mask = np.array([True, False, True, True]).reshape(each.shape)
    assert each.size == 4 and loss() == pytest.approx(each.mean())
    assert loss(mask=mask) == pytest.approx(each[mask].mean())
    assert loss(mask=mask, reduction="sum") == pytest.approx(each[mask].sum())


def by_anchor(similarities, labels, kept):
    """The positives and the negatives of each image that has a positive."""
    for i in np.flatnonzero(kept):
        others = [j for j in np.flatnonzero(kept) if j != i]
        if positives := [similarities[i, j] for j in others if labels[j] == labels[i]]:
            yield positives, [similarities[i, j] for j in others if labels[j] != labels[i]]


def supervised_contrastive(positives, negatives):
    total = sum(math.exp(s / 0.1) for s in positives + negatives)
    return np.mean([-math.log(math.exp(s / 0.1) / total) for s in positives])


def multi_similarity(positives, negatives):
    pull = math.log1p(sum(math.exp(-2 * (s - 0.5)) for s in positives)) / 2
    return pull + math.log1p(sum(math.exp(50 * (s - 0.5)) for s in negatives)) / 50


@pytest.mark.parametrize("formula", [supervised_contrastive, multi_similarity])
@given(seed=st.integers(0, 999))
def test_a_loss_on_similarities_equals_its_formula_and_has_finite_gradients(formula, seed):
    rng, loss = np.random.default_rng(seed), getattr(losses, formula.__name__ + "_loss")
    similarities = rng.uniform(-1, 1, (N, N)).astype(np.float32)
    labels, mask = rng.integers(0, 4, N), rng.random(N) > 0.3
    with jax.numpy_rank_promotion("raise"):
        value, gradient = jax.value_and_grad(loss)(similarities, labels, mask=mask)
    rows = [formula(*anchor) for anchor in by_anchor(similarities, labels, mask)]
    assert_close(value, np.mean(rows or [0]))
    assert np.isfinite(gradient).all() and not gradient[~mask].any()


def test_arcface_equals_its_formula_on_both_sides_of_the_turning_point():
    angles, labels = np.array([0.0, 0.4, 2.0, 3.0]), np.zeros(4, int)
    embeddings, centres = 3 * np.stack([np.cos(angles), np.sin(angles)], 1), 2 * np.eye(2)
    own = np.where(angles < np.pi - 0.5, np.cos(angles + 0.5), np.cos(angles) - 0.5 * np.sin(0.5))
    expected = np.log1p(np.exp(8 * (np.sin(angles) - own)))
    found = losses.arcface_loss(embeddings, centres, labels, scale=8.0, reduction="none")
    assert_close(found, expected)
    assert_close(
        losses.arcface_loss(embeddings, centres, labels, scale=8.0, mask=angles > 1),
        expected[2:].mean(),
    )
    assert np.isfinite(jax.grad(losses.arcface_loss)(embeddings, centres, labels)).all()
