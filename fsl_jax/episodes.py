"""Episodes: drawn from images on the device, and embedded."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt8

from fsl_jax.augment import Augmentation, augment, orient
from fsl_jax.impostor_sampling import add_impostor_rows, sample_impostor_indices
from fsl_jax.settings import require_range

__all__ = [
    "Episode",
    "EpisodeShape",
    "ImageBank",
    "embed_episode",
    "sample_episode",
    "sample_with_classes",
]

Augment = Callable[[PRNGKeyArray, Array], Array]


@dataclass(frozen=True)
class EpisodeShape:
    """`way` classes, each with `shot` support images and `query` queries."""

    way: int
    shot: int
    query: int

    def __post_init__(self) -> None:
        require_range("way", self.way, 2)
        require_range("shot", self.shot, 1)
        require_range("query", self.query, 1)


@jax.tree_util.register_static
@dataclass(frozen=True)
class HostImages:
    """In the place of a bank's array: the compiled step calls back for the images that it drew."""

    take: Callable[[np.ndarray], np.ndarray]
    image_shape: tuple[int, ...]

    def __getitem__(self, indices: Array) -> Array:
        taken = jax.ShapeDtypeStruct((*indices.shape, *self.image_shape), np.uint8)
        return jax.pure_callback(
            lambda rows: self.take(np.asarray(rows)), taken, indices, vmap_method="expand_dims"
        )


class ImageBank(NamedTuple):
    """Images sorted by class. Classes of one group, such as an alphabet, look alike.

    With `impostors`, so many imitations of each class follow the last class, in the same order.
    """

    images: UInt8[Array, "n s s c"]
    counts: Int[Array, " classes"]
    groups: Int[Array, " classes"]
    impostors: Int[Array, " classes"] | None = None


class Episode(NamedTuple):
    """Images, or their embeddings. A label is a row of `support`."""

    support: Float[Array, "way shot *feature"]
    query: Float[Array, "n *feature"]
    labels: Int[Array, " n"]

    def as_batch(self) -> tuple[Array, Array]:
        """The support and then the queries along one axis, and the label of each."""
        way, shot = self.support.shape[:2]
        everything = jnp.concatenate([jax.lax.collapse(self.support, 0, 2), self.query])
        return everything, jnp.concatenate([jnp.arange(way).repeat(shot), self.labels])


def sample_indices(
    key: PRNGKeyArray,
    counts: Int[Array, " classes"],
    groups: Int[Array, " classes"],
    shape: EpisodeShape,
    orientations: int = 1,
    group_share: float = 0.0,
) -> tuple[Int[Array, "way shot+query"], Int[Array, " way"]]:
    """Distinct images of distinct classes, and the orientation of each class."""
    class_key, group_key, image_key = jax.random.split(key, 3)
    priority = jax.random.uniform(class_key, (orientations, len(counts)))
    if group_share:
        turn, leader = jnp.divmod(priority.argmax(), len(counts))
        same_turn = jnp.arange(orientations) == turn
        alike = same_turn[:, None] & (groups == groups[leader])[None]
        within_group = jax.random.bernoulli(group_key, group_share)
        priority += (alike & within_group).astype(priority.dtype)
    _, chosen = jax.lax.top_k(priority.ravel(), shape.way)
    turns, classes = jnp.divmod(chosen, len(counts))
    within = _distinct_below(image_key, jnp.asarray(counts)[classes], shape.shot + shape.query)
    starts = jnp.cumsum(counts) - counts
    return starts[classes, None] + within, turns


def sample_episode(
    key: PRNGKeyArray,
    bank: ImageBank,
    shape: EpisodeShape,
    *,
    orientations: int = 1,
    group_share: float = 0.0,
    augmentation: Augmentation | Augment = Augmentation(),  # noqa: B008 (it is immutable)
) -> Episode:
    """One episode of float32 images in [0, 1].

    Args:
        key: Seeds the choice of classes and images, and their distortion.
        bank: It needs `way` classes, each with `shot + query` images; nothing here checks that.
        shape: Way, shot and queries a class.
        orientations: With 4, each quarter turn of a class is a class of its own; 8 adds the
            mirror images.
        group_share: The share of episodes that take their classes from one group, as far as it
            goes.
        augmentation: Its settings, or a function `(key, image) -> image` for one image.

    If the bank has impostors, the episode has one shot, and each class brings as many impostors
    as queries. Each is a further row of the support set, which no query belongs to.
    """
    return sample_with_classes(
        key,
        bank,
        shape,
        orientations=orientations,
        group_share=group_share,
        augmentation=augmentation,
    )[0]


def sample_with_classes(
    key: PRNGKeyArray,
    bank: ImageBank,
    shape: EpisodeShape,
    *,
    orientations: int = 1,
    group_share: float = 0.0,
    augmentation: Augmentation | Augment = Augmentation(),  # noqa: B008 (it is immutable)
) -> tuple[Episode, Int[Array, " way"]]:
    """The episode of `sample_episode`, and the number of each of its classes in the whole bank.

    Class c of n, in orientation t, has the number t·n + c. An impostor has −1.
    """
    index_key, augment_key = jax.random.split(key)
    indices, turns = sample_indices(
        index_key, bank.counts, bank.groups, shape, orientations, group_share
    )
    classes = jnp.searchsorted(jnp.cumsum(bank.counts), indices[:, 0], side="right")
    numbers = turns * len(bank.counts) + classes
    load = partial(_load_images, augment_key, bank.images, turns, orientations, augmentation)
    if bank.impostors is None:
        return split_episode(load(indices), shape.shot), numbers

    impostor_key = jax.random.fold_in(index_key, 1)
    drawn = sample_impostor_indices(impostor_key, bank.counts, bank.impostors, classes, shape.query)
    images = load(jnp.concatenate([indices, drawn], axis=1))
    genuine, impostors = jnp.split(images, [shape.shot + shape.query], axis=1)
    episode = split_episode(genuine, shape.shot)
    support, numbers = add_impostor_rows(episode.support, numbers, impostors)
    return episode._replace(support=support), numbers


def _load_images(
    key: PRNGKeyArray,
    images: Array | HostImages,
    turns: Int[Array, " way"],
    orientations: int,
    augmentation: Augmentation | Augment,
    indices: Int[Array, "way images"],
) -> Float[Array, "way images s s c"]:
    """The images at `indices` as floats, with each row turned as a whole and each one distorted."""
    stored = images if isinstance(images, HostImages) else jnp.asarray(images)
    flips = isinstance(augmentation, Augmentation) and augmentation.flip
    if isinstance(augmentation, Augmentation):
        augmentation = partial(augment, augmentation=augmentation)
    keys = jax.random.split(key, indices.shape)

    def oriented(images: Array) -> Array:
        return jax.vmap(jax.vmap(orient, (0, None)))(images, turns) if orientations > 1 else images

    def distorted(images: Array) -> Array:
        return jax.vmap(jax.vmap(augmentation))(keys, to_float(images))

    # A flip after a quarter turn would give the opposite turn, which is another class.
    return oriented(distorted(stored[indices])) if flips else distorted(oriented(stored[indices]))


def split_episode(by_class: Float[Array, "way images *feature"], shot: int) -> Episode:
    way, images = by_class.shape[:2]
    query = jax.lax.collapse(by_class[:, shot:], 0, 2)
    return Episode(by_class[:, :shot], query, jnp.arange(way).repeat(images - shot))


def embed_episode(embed: Callable[[Array], Array], episode: Episode) -> Episode:
    """Pass all of an episode's images through `embed` as one batch.

    For a function of one image, pass `jax.vmap(function)`.
    """
    way, shot = episode.support.shape[:2]
    support, query = jnp.split(embed(episode.as_batch()[0]), [way * shot])
    return Episode(support.reshape(way, shot, *support.shape[1:]), query, episode.labels)


def to_float(images: UInt8[Array, "..."]) -> Float[Array, "..."]:
    return images.astype(jnp.float32) / 255


def _distinct_below(key: PRNGKeyArray, limits: Int[Array, " way"], count: int) -> Array:
    """`count` distinct numbers below each limit, in random order, at a cost free of the limits.

    Draw i picks among the limit − i numbers that are left. Going backwards, each draw then
    pushes up the later ones that reach it (decoding a Lehmer code).
    """
    order = jnp.arange(count)[None]
    draws = jax.random.randint(key, (len(limits), count), 0, limits[:, None] - order)

    def push(step: Array, draws: Array) -> Array:
        index = count - 1 - step
        return draws + ((order > index) & (draws >= draws[:, index, None])).astype(draws.dtype)

    return jax.lax.fori_loop(0, count, push, draws)
