"""The start of every head that learns from the queries too."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from fsl_jax.distances import unit_length
from fsl_jax.heads.algebra import memberships, unit_rows
from fsl_jax.heads.base import Head, Labels, Rows


class UnitSupport(NamedTuple):
    vectors: Array
    members: Array


@dataclass(frozen=True)
class TransductiveHead(Head):
    transductive: ClassVar[bool] = True

    def fit(self, features: Rows, labels: Labels, way: int) -> UnitSupport:
        """The examples themselves: the work waits for the queries."""
        return UnitSupport(unit_rows(features), memberships(labels, way))


def centred_together(state: UnitSupport, query: Rows) -> tuple[Array, Array]:
    """The support and the queries, measured from the mean of both, at unit length."""
    queries, present = unit_rows(query), state.members.sum(axis=1, keepdims=True)
    total = jnp.sum(present * state.vectors, axis=0) + queries.sum(axis=0)
    centre = total[None] / (present.sum() + len(queries))
    return unit_length(state.vectors - centre), unit_length(queries - centre)
