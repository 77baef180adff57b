"""All that training, evaluation and prediction know about a method."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fsl_jax.calibration import Calibration, fit_calibration
from fsl_jax.episodes import Episode, embed_episode
from fsl_jax.losses import cross_entropy_loss
from fsl_jax.networks import Conv4
from fsl_jax.pairing import ShotMask
from fsl_jax.settings import check_settings, setting

Metrics = dict[str, Array]
Variables = dict[str, Any]
Scores = Float[Array, "n way"]


class Method(nn.Module):
    """An immutable Flax module. A method defines `score`, and `objective` if it has its own loss.

    Each entry point is a pure function through Flax's `apply`, as in
    `method.apply(variables, images, method="embed")`.
    """

    encoder: nn.Module = Conv4()
    freeze_backbone: bool = setting(False, "train only the layers after the backbone")
    joint_norm: bool = setting(True, "one batch norm over support and queries together")

    def __post_init__(self) -> None:
        check_settings(self)
        super().__post_init__()

    def embed(self, images: Array, train: bool = False) -> Array:
        """Features of a batch of images."""
        if self.freeze_backbone:
            return jax.lax.stop_gradient(self.encoder(images, False))
        return self.encoder(images, train)

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """How well each embedded query fits each class: any real number, higher for closer."""
        raise NotImplementedError

    def objective(self, episode: Episode) -> tuple[Array, Metrics]:
        """The loss of an embedded episode, and metrics to log. By default, cross-entropy."""
        scores = self.score(episode.support, episode.query, train=True)
        loss = cross_entropy_loss(scores, episode.labels)
        return loss, {"accuracy": accuracy(scores, episode.labels)}

    def loss(self, episode: Episode) -> tuple[Array, Metrics]:
        """The loss of an episode of images. It updates the collection `batch_stats`."""
        return self.objective(self._embed_for_training(episode))

    def transductive_score(self, episode: Episode) -> Scores:
        """Scores under the statistics of this episode, so queries affect one another."""
        support, query, _ = self._embed_for_training(episode)
        return self.score(support, query, train=True)

    @nn.nowrap
    def calibrate(self, scores: np.ndarray, same: np.ndarray) -> Calibration:
        """Fit the meaning of a score, on pairs from validation classes."""
        return fit_calibration(scores, same)

    def __call__(self, episode: Episode) -> tuple[Array, Metrics]:
        return self.loss(episode)

    def _embed_for_training(self, episode: Episode) -> Episode:
        if self.joint_norm:
            return embed_episode(lambda images: self.embed(images, True), episode)
        support = self.embed(jax.lax.collapse(episode.support, 0, 2), True)
        support = support.reshape(*episode.support.shape[:2], *support.shape[1:])
        return Episode(support, self.embed(episode.query, True), episode.labels)


class DistanceMethod(Method):
    """A method whose embeddings are float32 vectors."""

    embedding_size: int = setting(128, "length of the vector that maps are projected to", least=1)

    @nn.compact
    def embed(self, images: Array, train: bool = False) -> Array:
        features = super().embed(images, train)
        vectors = features.reshape(len(features), -1).astype(jnp.float32)
        if features.ndim > 2:
            return nn.Dense(self.embedding_size, use_bias=False, name="projection")(vectors)
        if self.freeze_backbone:  # leave something to train, and start from the backbone's answer
            return vectors @ self.param("adapter", lambda _: jnp.eye(vectors.shape[1]))
        return vectors


def accuracy(scores: Scores, labels: Array) -> Array:
    return jnp.mean(scores.argmax(axis=-1) == labels, axis=-1, dtype=jnp.float32)


def initialise(method: Method, key: Array, image_shape: tuple[int, ...]) -> Variables:
    """Fresh variables, which serve any way and shot."""
    episode = Episode(jnp.zeros((2, 1, *image_shape)), jnp.zeros((2, *image_shape)), jnp.arange(2))
    return {"params": {}, "batch_stats": {}, **method.init(key, episode)}
