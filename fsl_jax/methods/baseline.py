"""Baseline and Baseline++ (Chen et al., 2019): ordinary classification of the training classes."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.distances import cosine_similarity, unit_length
from fsl_jax.episodes import Episode, EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.losses import cross_entropy_loss
from fsl_jax.methods.base import DistanceMethod, Masks, Method, Metrics, Scores, accuracy
from fsl_jax.networks.block import MOMENTUM
from fsl_jax.pairing import ShotMask, pool_shots
from fsl_jax.settings import setting

COSINE_GAIN = 16.0


class Baseline(DistanceMethod):
    """A classifier of all the training classes (Chen et al., 2019), used without its last layer.

    A training episode is only its batch. New classes go by the cosine to their means, on
    standardised features, as in SimpleShot (Wang et al., 2019), or by any head.

    Args:
        last_layer: `linear`, or `cosine` for Baseline++.
        smoothing: The share of each label that is spread over all the classes.
        classes: The training classes, times their orientations. `train` fills it in.
    """

    last_layer: str = setting(
        "linear", "the classifier; cosine is Baseline++", choices=("linear", "cosine")
    )
    smoothing: float = setting(0.1, "share of a label spread over all classes", least=0, most=1)
    classes: int = 0

    @property
    def scores_classes_apart(self) -> bool:
        return True

    @nn.nowrap
    def for_training_classes(self, count: int) -> Method:
        return self.clone(classes=count)

    @nn.nowrap
    def passes_on(self, part: str, heir: Method) -> bool:
        """Whether `heir` takes the weights named `part`. The last layer is never passed on."""
        return part == "projection" or (part != "class_weights" and super().passes_on(part, heir))

    @nn.nowrap
    def training_task(self, shape: EpisodeShape) -> str:
        return f"all {self.classes:,} classes"

    @nn.compact
    def embed(self, images: Array, train: bool = False) -> Array:
        """The embeddings, (images, length), standardised by the training images' statistics."""
        norm = nn.BatchNorm(not train, momentum=MOMENTUM, use_bias=False, use_scale=False)
        return norm(super().embed(images, train))

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """16 times the cosine to the mean of each class's unit vectors, (queries, way)."""
        means = pool_shots(unit_length(support), mask=mask)
        return COSINE_GAIN * cosine_similarity(query, means)

    @nn.compact
    def objective(self, episode: Episode) -> tuple[Array, Metrics]:
        """The cross-entropy and the accuracy over all the training classes."""
        if self.classes < 2:
            raise InputError("Baseline needs `classes`: the training classes × their orientations")
        vectors, classes = episode.as_batch()[0], self.dataset_classes(episode)
        shape = (vectors.shape[1], self.classes)
        weights = self.param("class_weights", nn.initializers.lecun_normal(), shape)
        if self.last_layer == "cosine":
            logits = COSINE_GAIN * cosine_similarity(vectors, weights.T)
        else:
            logits = vectors @ weights
        real = self.masks(episode).images
        known = classes >= 0 if real is None else real & (classes >= 0)  # impostors have no class
        spread = -jnp.mean(
            jax.nn.log_softmax(logits), where=None if real is None else real[:, None]
        )
        mistakes = cross_entropy_loss(logits, classes, mask=known)
        loss = (1 - self.smoothing) * mistakes + self.smoothing * spread
        return loss, {"accuracy": accuracy(logits, classes, Masks(queries=real))}
