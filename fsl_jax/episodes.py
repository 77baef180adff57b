"""Episodes: drawn from images on the device, and embedded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Shaped, UInt8

from fsl_jax.augment import Augmentation, augment, may_be_on, orient
from fsl_jax.errors import InputError, counted
from fsl_jax.impostor_sampling import add_impostor_rows, sample_impostor_indices
from fsl_jax.pairing import ShotMask
from fsl_jax.settings import require_range

__all__ = [
    "Episode",
    "EpisodeShape",
    "ImageBank",
    "embed_episode",
    "sample_episode",
    "sample_mask",
    "sample_with_classes",
]

Augment = Callable[[PRNGKeyArray, Array], Array]
MASK_STREAM = 7  # folded into an episode's key. `jax.random.split` takes the first few numbers
NO_IMAGE = 2**31 - 1  # an index past any bank's end


@dataclass(frozen=True)
class EpisodeShape:
    """The size of an episode: `way` classes, each with `shot` support images and `query` queries.

    With `min_way`, each episode has from that many classes up to `way`. With `min_shot`, each
    class has from that many support images up to `shot`. The arrays keep the largest size, and
    `sample_mask` says which part of them counts.
    """

    way: int
    shot: int
    query: int
    min_way: int | None = None
    min_shot: int | None = None

    def __post_init__(self) -> None:
        require_range("way", self.way, 2)
        require_range("shot", self.shot, 1)
        require_range("query", self.query, 1)
        if self.min_way is not None:
            require_range("min_way", self.min_way, 2, self.way)
        if self.min_shot is not None:
            require_range("min_shot", self.min_shot, 1, self.shot)

    def with_at_most(self, way: int) -> "EpisodeShape":
        """The same shape with its way cut down to `way`, for data with few classes."""
        least = self.min_way and min(self.min_way, way)
        return replace(self, way=min(self.way, way), min_way=least)

    @property
    def varies(self) -> bool:
        """Whether episodes differ in their way or their shots."""
        return self.min_way not in (None, self.way) or self.min_shot not in (None, self.shot)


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
    """The images that episodes are sampled from, on the device. `ImageSet.on_device` gives one.

    Attributes:
        images: (images, height, width, channels), sorted by class. Sampling scales uint8 to [0, 1],
            and leaves floats as they are.
        counts: (classes,), the number of images of each class.
        groups: (classes,), a number that classes which look alike share, as in one alphabet.
        impostors: (classes,), the number of imitations of each class. They follow the last class
            in `images`, in the same order.
    """

    images: Shaped[Array, "n s s c"]
    counts: Int[Array, " classes"]
    groups: Int[Array, " classes"]
    impostors: Int[Array, " classes"] | None = None


class Episode(NamedTuple):
    """One few-shot task: a support set, queries and their labels, as images or as embeddings.

    Attributes:
        support: (way, shot, ...), the labelled examples, with a row for each class.
        query: (queries, ...), the images to label.
        labels: (queries,), each query's class, as a row of `support`.
    """

    support: Float[Array, "way shot *feature"]
    query: Float[Array, "n *feature"]
    labels: Int[Array, " n"]

    def as_batch(self) -> tuple[Array, Array]:
        """The episode as one batch, (way·shot + queries, ...), support first, and its labels."""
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
    _require_enough(counts, shape, orientations)
    counts, needed = jnp.asarray(counts), shape.shot + shape.query
    class_key, group_key, image_key = jax.random.split(key, 3)
    priority = jax.random.uniform(class_key, (orientations, len(counts)))
    if group_share:
        turn, leader = jnp.divmod(priority.argmax(), len(counts))
        same_turn = jnp.arange(orientations) == turn
        alike = same_turn[:, None] & (groups == groups[leader])[None]
        within_group = jax.random.bernoulli(group_key, group_share)
        priority += (alike & within_group).astype(priority.dtype)
    # Traced counts cannot be refused, so a class with too few images is the last resort.
    priority = jnp.where(counts[None] >= needed, priority, (counts[None] - needed).astype(float))
    _, chosen = jax.lax.top_k(priority.ravel(), shape.way)
    turns, classes = jnp.divmod(chosen, len(counts))
    sizes, starts = counts[classes, None], (jnp.cumsum(counts) - counts)[classes, None]
    within = _distinct_below(image_key, jnp.maximum(sizes[:, 0], needed), needed)
    return jnp.where(sizes > 0, starts + within % sizes, NO_IMAGE), turns


def sample_mask(key: PRNGKeyArray, shape: EpisodeShape) -> Bool[Array, "way shot"]:
    """A random (way, shot) mask of the support images that count, for a shape that varies.

    The way is drawn uniformly, and so are the shots of each class. The first rows and columns are
    the ones that count. A class whose row is all false is absent, and so are its queries.

    >>> shape = EpisodeShape(way=3, shot=2, query=1, min_way=2, min_shot=1)
    >>> sample_mask(jax.random.key(0), shape).shape
    (3, 2)
    """
    way_key, shot_key = jax.random.split(key)
    way = jax.random.randint(way_key, (), shape.min_way or shape.way, shape.way + 1)
    shots = jax.random.randint(
        shot_key, (shape.way, 1), shape.min_shot or shape.shot, shape.shot + 1
    )
    rows, columns = jnp.indices((shape.way, shape.shot))
    return (rows < way) & (columns < shots)


def sample_episode(
    key: PRNGKeyArray,
    bank: ImageBank,
    shape: EpisodeShape,
    *,
    orientations: int = 1,
    group_share: float = 0.0,
    augmentation: Augmentation | Augment = Augmentation(),  # noqa: B008 (it is immutable)
) -> Episode:
    """A random `Episode` of float32 images, which are in [0, 1] if the bank holds bytes.

    Its support is (way, shot, height, width, channels), and it has way·query queries.

    Args:
        key: Seeds the choice of classes and images, and their distortion.
        bank: It needs `way` classes, each with `shot + query` images, or that is an error.
            Counts that are traced cannot be checked. Smaller classes are then drawn only if no
            others are left: such a class repeats its own images, and an empty one is black.
        shape: The size of an episode. One that varies is drawn at its largest size.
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
    """The episode of `sample_episode`, and its classes' numbers in the whole bank, (way,).

    Class c of n, in orientation t, has the number t·n + c. An impostor has −1.
    """
    _require_sound(bank)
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
    if isinstance(images, HostImages):
        drawn = images[indices]
    else:
        drawn = jnp.asarray(images).at[indices].get(mode="fill", fill_value=0)
    flips = isinstance(augmentation, Augmentation) and may_be_on(augmentation.flip)
    if isinstance(augmentation, Augmentation):
        augmentation = partial(augment, augmentation=augmentation)
    keys = jax.random.split(key, indices.shape)

    def oriented(images: Array) -> Array:
        return jax.vmap(jax.vmap(orient, (0, None)))(images, turns) if orientations > 1 else images

    def distorted(images: Array) -> Array:
        floats = to_float(images) if images.dtype == jnp.uint8 else images.astype(jnp.float32)
        return jax.vmap(jax.vmap(augmentation))(keys, floats)

    # A flip after a quarter turn would give the opposite turn, which is another class.
    return oriented(distorted(drawn)) if flips else distorted(oriented(drawn))


def split_episode(by_class: Float[Array, "way images *feature"], shot: int) -> Episode:
    way, images = by_class.shape[:2]
    query = jax.lax.collapse(by_class[:, shot:], 0, 2)
    return Episode(by_class[:, :shot], query, jnp.arange(way).repeat(images - shot))


def embed_episode(embed: Callable[[Array], Array], episode: Episode) -> Episode:
    """The `Episode` with each image replaced by its embedding.

    `embed` maps (images, height, width, channels) to (images, ...), and gets all of the episode as
    one batch.

    For a function of one image, pass `jax.vmap(function)`.
    """
    way, shot = episode.support.shape[:2]
    support, query = jnp.split(embed(episode.as_batch()[0]), [way * shot])
    return Episode(support.reshape(way, shot, *support.shape[1:]), query, episode.labels)


def swap_roles(episode: Episode, share: float, mask: ShotMask | None = None) -> Episode:
    """The same images, with others of each class as its support and the rest as its queries.

    Each class's images move along by `share` of their number, and wrap round. Shots that `mask`
    leaves out stay where they are.
    """
    everything, labels = episode.as_batch()
    way, shot = episode.support.shape[:2]
    place = jnp.arange(len(labels))
    mates = labels[:, None] == labels[None]
    if mask is not None:
        moves = jnp.concatenate([mask.ravel(), jnp.ones(len(episode.labels), bool)])
        mates = mates & moves[:, None] & moves[None] | (place[:, None] == place[None])
    count, rank = mates.sum(axis=1), jnp.tril(mates, -1).sum(axis=1)
    wanted = (rank + jnp.round(share * count).astype(rank.dtype)) % count
    source = (mates & (rank[None] == wanted[:, None])).argmax(axis=1)
    support, query = jnp.split(everything.at[source].get(unique_indices=True), [way * shot])
    return Episode(support.reshape(episode.support.shape), query, episode.labels)


def to_float(images: UInt8[Array, "..."]) -> Float[Array, "..."]:
    return images.astype(jnp.float32) / 255


def _require_enough(counts: Array, shape: EpisodeShape, orientations: int) -> None:
    if (classes := orientations * len(counts)) < shape.way:
        raise InputError(f"an episode has {shape.way} classes, and the bank only {classes}")
    needed = shape.shot + shape.query
    if not isinstance(counts, jax.core.Tracer) and (sizes := np.asarray(counts)).min() < needed:
        raise InputError(
            f"class {sizes.argmin()} of the bank has {counted(sizes.min(), 'image')}, and an "
            f"episode needs {needed} of each class: {shape.shot} for support and {shape.query} as "
            "queries. Lower those, or leave the class out with ImageSet.select"
        )


def _require_sound(bank: ImageBank) -> None:
    if isinstance(images := bank.images, HostImages):
        return
    if images.dtype != jnp.uint8 and not jnp.issubdtype(images.dtype, jnp.floating):
        raise InputError(f"a bank's images must be uint8 or floats, not {images.dtype}")
    if not isinstance(bank.counts, jax.core.Tracer) and (
        total := np.asarray(bank.counts).sum()
    ) > len(images):
        raise InputError(f"the bank's counts add up to {total}, but it has {len(images)} images")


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
