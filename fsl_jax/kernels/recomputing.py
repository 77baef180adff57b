"""Trading work for memory in a gradient."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def recomputed(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(weights, maps)`, whose gradient keeps only those, and computes the rest again.

    On a CPU, XLA sees through `jax.checkpoint`: it recomputes early and postpones the weights'
    gradients, so that everything is alive at once. It cannot move work out of a branch.
    """
    sparing = jax.checkpoint(function)

    def branching(weights: Any, maps: Any) -> Any:
        shapes = jax.eval_shape(sparing, weights, maps)

        def diverged(*_: Any) -> Any:
            return jax.tree.map(lambda each: jnp.full(each.shape, jnp.nan, each.dtype), shapes)

        is_sound = jnp.isfinite(jax.tree.leaves(weights)[0].ravel()[0])
        return lax.cond(is_sound, sparing, diverged, weights, maps)

    return branching
