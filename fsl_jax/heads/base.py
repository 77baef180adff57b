"""What a head is, and the algebra that several of them share."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from fsl_jax.distances import unit_length
from fsl_jax.settings import check_settings

Features = Float[Array, "n *feature"]
Labels = Int[Array, " n"]
Scores = Float[Array, "queries way"]


@dataclass(frozen=True)
class Head:
    """An immutable way to score queries against a support set: two pure functions.

    Both work under `jit` (with `way` static), `vmap` and, where the head is smooth, `grad`.
    A `transductive` head lets the queries affect one another, so it must get all of them in one
    call, and no padding.

    >>> from fsl_jax.heads import Ridge
    >>> head, support = Ridge(), jnp.array([[1.0, 0.0], [0.9, 0.1], [0.0, 1.0]])
    >>> state = head.fit(support, jnp.array([0, 0, 1]), way=2)
    >>> head.score(state, jnp.array([[0.2, 0.8]])).argmax(axis=1).tolist()
    [1]
    """

    transductive: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_settings(self)

    def fit(self, features: Features, labels: Labels, way: int) -> Any:
        """A pytree of all that `score` needs to know about the support set.

        Args:
            features: One row for each example, of any shape.
            labels: Each example's class, from 0 to `way` − 1. Classes may differ in size.
                An example labelled −1 takes no part.
            way: The number of classes.
        """
        raise NotImplementedError

    def score(self, state: Any, query: Features) -> Scores:
        """How well each query fits each class, higher for closer. An empty class gets −inf."""
        raise NotImplementedError


def dot(a: Array, b: Array) -> Array:
    """Accelerators would round the factors, and a solver magnifies that."""
    return jnp.matmul(a, b, precision="highest")


def flat(features: Features) -> Array:
    return jnp.asarray(features, jnp.float32).reshape(len(features), -1)


def unit_rows(features: Features) -> Array:
    return unit_length(flat(features))


def memberships(labels: Labels, way: int) -> Float[Array, "n way"]:
    return jax.nn.one_hot(labels, way, dtype=jnp.float32)


def class_means(vectors: Array, members: Array) -> Float[Array, "way d"]:
    return dot(members.T, vectors) / jnp.maximum(members.sum(axis=0), 1)[:, None]


def balancing_weights(members: Array) -> Float[Array, " n"]:
    """They average 1 and give each class the same total, so that no class wins by its size."""
    counts = members.sum(axis=0)
    usual_count = counts.sum() / jnp.sum(counts > 0, dtype=jnp.float32)
    return dot(members, usual_count / jnp.maximum(counts, 1))


def absence(members: Array) -> Float[Array, " way"]:
    """To add to the scores: −inf for a class with no example, and otherwise 0."""
    return jnp.where(members.sum(axis=0) > 0, 0.0, -jnp.inf)
