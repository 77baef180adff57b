"""The nearest example."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.heads.algebra import absence, dot, memberships, unit_rows
from fsl_jax.heads.base import Head, Labels, Rows, Scores


class Neighbours(NamedTuple):
    vectors: Array
    labels: Array
    absence: Array


@dataclass(frozen=True)
class Nearest(Head):
    """The nearest neighbour: a class's score is the cosine to its nearest example."""

    def fit(self, features: Rows, labels: Labels, way: int) -> Neighbours:
        """The examples' features, (examples, ...), at unit length."""
        return Neighbours(
            unit_rows(features), jnp.asarray(labels), absence(memberships(labels, way))
        )

    def score(self, state: Neighbours, query: Rows) -> Scores:
        """The largest cosine within each class, (queries, way)."""
        cosines = dot(state.vectors, unit_rows(query).T)
        return jax.ops.segment_max(cosines, state.labels, len(state.absence)).T
