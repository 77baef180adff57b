"""Impostors, such as forged signatures, added to an episode that was drawn without them.

Each class of the episode brings some of its imitations. Each of those becomes a class of its own,
with one support image and no query, so that every loss treats it as a negative.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fsl_jax.errors import InputError

NO_CLASS = -1  # an impostor's number among the classes of a data set


def sample_impostor_indices(
    key: PRNGKeyArray,
    counts: Int[Array, " classes"],
    impostors: Int[Array, " classes"],
    classes: Int[Array, " way"],
    count: int,
) -> Int[Array, "way count"]:
    """Rows of an `ImageBank` that imitate each of `classes`. A class with none gets any class's."""
    sizes, first = jnp.asarray(impostors), jnp.sum(counts)
    starts, lacking = (first + jnp.cumsum(sizes) - sizes)[classes], sizes[classes] == 0
    starts = jnp.where(lacking, first, starts)
    sizes = jnp.where(lacking, sizes.sum(), sizes[classes])
    return starts[:, None] + jax.random.randint(key, (len(classes), count), 0, sizes[:, None])


def add_impostor_rows(
    support: Float[Array, "way shot *image"],
    numbers: Int[Array, " way"],
    impostors: Float[Array, "way count *image"],
) -> tuple[Float[Array, "rows 1 *image"], Int[Array, " rows"]]:
    """The support set and the numbers of its classes, with a further row for each impostor."""
    if support.shape[1] > 1:
        raise InputError("an episode with impostors has one shot, as each of them stands alone")
    rows = jax.lax.collapse(impostors, 0, 2)[:, None]
    numbers = jnp.pad(numbers, (0, len(rows)), constant_values=NO_CLASS)
    return jnp.concatenate([support, rows]), numbers
