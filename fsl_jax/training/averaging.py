"""A moving average of the weights, which lives beside them as one more collection."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.methods.base import Variables

AVERAGE = "average"
LEARNED = ("params", "batch_stats")


def started(variables: Variables) -> Variables:
    """With an average that is a copy of the weights."""
    return variables | {AVERAGE: jax.tree.map(lambda leaf: leaf.copy(), _learned(variables))}


def updated(variables: Variables, decay: float, steps: Array) -> Variables:
    """The weights of k updates ago count `decay`ᵏ times, and those before the first not at all."""
    share = (1 - decay) / -jnp.expm1(steps * math.log(decay))

    def moved(old: Array, new: Array) -> Array:
        return (old + share * (new - old)).astype(old.dtype)

    return variables | {AVERAGE: jax.tree.map(moved, variables[AVERAGE], _learned(variables))}


def for_use(variables: Variables) -> Variables:
    """With the average, if there is one, in the weights' place."""
    others = {kind: tree for kind, tree in variables.items() if kind != AVERAGE}
    return others | variables.get(AVERAGE, {})


def _learned(variables: Variables) -> Variables:
    return {kind: variables[kind] for kind in LEARNED}
