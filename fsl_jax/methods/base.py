"""All that training, evaluation and prediction know about a method."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from fsl_jax.calibration import Calibration, fit_calibration
from fsl_jax.episodes import Episode, EpisodeShape, embed_episode, swap_roles
from fsl_jax.errors import InputError
from fsl_jax.losses import cross_entropy_loss
from fsl_jax.naming import task_name
from fsl_jax.networks import Conv4
from fsl_jax.networks.from_nnx import encode, without_dropout
from fsl_jax.networks.summaries import Layered, deepest_maps
from fsl_jax.pairing import ShotMask, without_absent
from fsl_jax.settings import check_settings, setting

Metrics = dict[str, Array]
Variables = dict[str, Any]
Scores = Float[Array, "n way"]

EPISODE_FACTS = "episode"  # a collection that the train step fills
MASK_WAS_READ = "mask_was_read"


class Masks(NamedTuple):
    """What counts in a training episode. Each is None if all of it does.

    `images` is in the order of `Episode.as_batch`.
    """

    shots: ShotMask | None = None
    queries: Bool[Array, " n"] | None = None
    images: Bool[Array, " images"] | None = None


class Method(nn.Module):
    """The base class of few-shot methods: an encoder, a score and a loss, as a Flax module.

    A method defines `score`, and `objective` if it has a loss of its own. Call it through the
    pure functions `embed`, `score` and `loss` of `fsl_jax.methods`.

    Args:
        encoder: A linen module, called as `encoder(images, train)` if it takes `train`, or an NNX
            class wrapped by `nnx.bridge.to_linen`.
        freeze_backbone: Train only the layers after the encoder.
        joint_norm: One batch norm over support and queries together, and not one for each.
        turned_views: Outside training, score the episode in this many orientations, and take the
            mean. It helps a model that was trained with as many `orientations`.
        mirrored_views: Outside training, average an image's features with its mirror image's.
            It suits photos, but not writing.
        role_swaps: In training, score each episode this many more times, with others of its
            images as the support set, and average the losses. The images are embedded once.
    """

    encoder: nn.Module = Conv4()
    freeze_backbone: bool = setting(False, "train only the layers after the backbone")
    joint_norm: bool = setting(True, "one batch norm over support and queries together")
    turned_views: int = setting(
        1, "outside training, score in this many orientations", choices=(1, 2, 4, 8)
    )
    mirrored_views: bool = setting(
        False, "outside training, average each image with its mirror image"
    )
    role_swaps: int = setting(
        0,
        "score each training episode this many more times, with other images as support",
        least=0,
        most=63,
        keyword_only=True,
    )

    def __post_init__(self) -> None:
        check_settings(self)
        if isinstance(self.encoder, type):
            raise InputError(f"encoder must be an instance, such as {self.encoder.__name__}()")
        super().__post_init__()

    @property
    def views(self) -> int:
        """The number of views of each image that it takes outside training."""
        return self.turned_views * (1 + self.mirrored_views)

    @property
    def adapts_encoder(self) -> bool:
        """Whether it adapts its encoder, and so answers by `adapt` and `adapted_score`."""
        return False

    @property
    def needs_unmasked_support(self) -> bool:
        """Whether images labelled −1 would sway `adapt`, which is then never given any."""
        return True

    @property
    def reads_maps(self) -> bool:
        """Whether `embed` takes a pretrained backbone's deepest maps, in place of its vector."""
        return False

    @property
    def scores_classes_apart(self) -> bool:
        """Whether a class's score ignores the other classes. Uneven ones then take less memory."""
        return False

    @property
    def recipe_hints(self) -> dict[str, Any]:
        """Fields of `Recipe` that suit this method, wherever the user leaves them out."""
        return {}

    @property
    def remedies(self) -> list[str]:
        """What to try, besides a lower learning rate, if the embeddings collapse."""
        return []

    def embed(self, images: Array, train: bool = False) -> Array:
        """The embeddings of (images, height, width, channels), as (images, ...)."""
        if self.freeze_backbone:
            return jax.lax.stop_gradient(self._encoded(images, False))
        return self._encoded(images, train)

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """The scores of embedded queries against each class, (queries, way), higher for closer.

        `support` is (way, shot, ...) and `query` is (queries, ...). `mask` is (way, shot), and
        marks the real shots of uneven classes.
        """
        raise InputError(
            f"{type(self).__name__} must define score(self, support, query, mask=None, train=False)"
        )

    def likeness(self, support: Array, query: Array, mask: ShotMask | None = None) -> Scores:
        """Scores like `score`'s that ignore the other classes, for pairs and for rejection."""
        return self.score(support, query, mask)

    def objective(self, episode: Episode) -> tuple[Array, Metrics]:
        """The loss of an embedded episode, and metrics to log. By default, cross-entropy."""
        masks = self.masks(episode)
        scores = self.score(episode.support, episode.query, masks.shots, train=True)
        if scores.shape != (expected := (len(episode.query), len(episode.support))):
            raise InputError(
                f"{type(self).__name__}.score gave the shape {scores.shape}, "
                f"and must give (queries, way), which is {expected} here"
            )
        return classification(scores, episode.labels, masks)

    def loss(self, episode: Episode) -> tuple[Array, Metrics]:
        """The loss of an episode of images. It updates the collection `batch_stats`."""
        embedded = self._embed_for_training(episode)
        if not self.role_swaps:
            return self.objective(embedded)
        mask: ShotMask | None = self.get_variable(EPISODE_FACTS, "mask")
        shares = [swap / (self.role_swaps + 1) for swap in range(1, self.role_swaps + 1)]
        episodes = [embedded, *(swap_roles(embedded, share, mask) for share in shares)]
        return jax.tree.map(lambda *each: sum(each) / len(each), *map(self.objective, episodes))

    def transductive_score(self, episode: Episode) -> Scores:
        """The scores, (queries, way), of an episode of images under its own batch statistics."""
        with without_dropout():
            support, query, _ = self._embed_for_training(episode)
            return self.score(support, query, train=True)

    def masks(self, episode: Episode) -> Masks:
        """The masks of what counts in a varying episode, for an objective.

        `shots` is (way, shot), `queries` is (queries,), and `images` is in the order of
        `episode.as_batch()`. Each is None if all count.
        """
        if not self.has_variable(EPISODE_FACTS, "mask"):
            return Masks()
        self.put_variable(EPISODE_FACTS, MASK_WAS_READ, True)
        shots = jnp.asarray(self.get_variable(EPISODE_FACTS, "mask"))
        queries = shots.any(axis=1)[episode.labels]
        return Masks(shots, queries, jnp.concatenate([shots.ravel(), queries]))

    def dataset_classes(self, episode: Episode) -> Int[Array, " images"]:
        """Each image's class in the whole training set, (images,), for an objective.

        The order is that of `episode.as_batch()`. Class c of n, in orientation t, is t·n + c.
        An impostor is −1.
        """
        labels = episode.as_batch()[1]
        if self.is_initializing():
            return labels
        if not self.has_variable(EPISODE_FACTS, "classes"):
            raise InputError("this objective asks for each image's class, so pass `classes`")
        return jnp.asarray(self.get_variable(EPISODE_FACTS, "classes"))[labels]

    @nn.nowrap
    def calibrate(self, scores: np.ndarray, same: np.ndarray) -> Calibration:
        """The map from a score to a probability, fitted on (pairs,) scores of validation pairs."""
        return fit_calibration(scores, same)

    @nn.nowrap
    def for_training_classes(self, count: int) -> "Method":
        """The method to train on data with this many classes, counting their orientations."""
        return self

    @nn.nowrap
    def starting_from(self, earlier: "Method") -> "Method":
        """The method to train when a run starts from the weights of `earlier`."""
        return earlier.clone(freeze_backbone=False) if type(earlier) is type(self) else self

    @nn.nowrap
    def passes_on(self, part: str, heir: "Method") -> bool:
        """Whether a run of `heir` that starts from this model takes the weights named `part`."""
        return part == "encoder" or type(heir) is type(self)

    @nn.nowrap
    def training_task(self, shape: EpisodeShape) -> str:
        """The name of the task that the training accuracy measures, for the plots."""
        return task_name(vars(shape))

    def __call__(self, episode: Episode) -> tuple[Array, Metrics]:
        return self.loss(episode)

    def _encoded(self, images: Array, train: bool) -> Array:
        if self.reads_maps and isinstance(self.encoder, Layered):
            return deepest_maps(self.encoder.features(images))
        return encode(self.encoder, images, train)

    def _embed_for_training(self, episode: Episode) -> Episode:
        if self.joint_norm:
            return embed_episode(lambda images: self.embed(images, True), episode)
        support = self.embed(jax.lax.collapse(episode.support, 0, 2), True)
        support = support.reshape(*episode.support.shape[:2], *support.shape[1:])
        return Episode(support, self.embed(episode.query, True), episode.labels)


class DistanceMethod(Method):
    """The base class of methods whose embeddings are float32 vectors.

    Args:
        embedding_size: An encoder's maps are projected to this length. Its vectors stay as
            they are.
    """

    embedding_size: int = setting(128, "length of the vector that maps are projected to", least=1)

    @nn.compact
    def embed(self, images: Array, train: bool = False) -> Array:
        """The embeddings of (images, height, width, channels), as (images, length)."""
        features = super().embed(images, train)
        vectors = features.reshape(len(features), -1).astype(jnp.float32)
        if features.ndim > 2:
            return nn.Dense(self.embedding_size, use_bias=False, name="projection")(vectors)
        if self.freeze_backbone:  # leave something to train, and start from the backbone's answer
            return vectors @ self.param("adapter", lambda _: jnp.eye(vectors.shape[1]))
        return vectors


def classification(scores: Scores, labels: Array, masks: Masks) -> tuple[Array, Metrics]:
    """The cross-entropy of the queries that count, among the classes that are present."""
    loss = cross_entropy_loss(without_absent(scores, masks.shots), labels, mask=masks.queries)
    return loss, {"accuracy": accuracy(scores, labels, masks)}


def accuracy(scores: Scores, labels: Array, masks: Masks = Masks()) -> Array:  # noqa: B008
    right = without_absent(scores, masks.shots).argmax(axis=-1) == labels
    return jnp.mean(right, axis=-1, dtype=jnp.float32, where=masks.queries)
