"""MAML (Finn et al., 2017): a few gradient steps on the support set adapt the weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from fsl_jax.episodes import Episode
from fsl_jax.errors import InputError
from fsl_jax.heads.algebra import balancing_weights, memberships
from fsl_jax.losses import cross_entropy_loss
from fsl_jax.methods.base import Metrics, Scores, accuracy
from fsl_jax.methods.fitted import FittedMethod, with_labels
from fsl_jax.networks import PooledConv4
from fsl_jax.networks.from_nnx import without_dropout
from fsl_jax.pairing import ShotMask
from fsl_jax.settings import setting
from fsl_jax.system.naming import argument

UNROLLED = 5  # steps: a loop copies what the gradient keeps of each


class Adapted(NamedTuple):
    """The weights that give vectors, and the last layer, whose last row is its bias."""

    params: Any
    layer: Array


class MAML(FittedMethod):
    """MAML (Finn et al., 2017). Training differentiates through the adaptation.

    The last layer starts each episode at zero, so one model serves any way, and the order of the
    classes does not matter. Queries are normalised by running statistics, so it is inductive.

    Args:
        inner_steps: Gradient steps on the support set.
        inner_rate: Their learning rate.
        first_order: Drop the second derivatives.
        adapts: `all` the weights, or only the `last` layer, which is ANIL (Raghu et al., 2020).
        encoder_share: The encoder's inner rate, as a share of `inner_rate`. Weights that another
            method trained bear only small steps.
        freeze_statistics: Batch norm keeps the running statistics that training starts with, and
            uses them for the support set too. It is meant for `init`.
    """

    encoder: nn.Module = PooledConv4(32)
    inner_steps: int = setting(5, "gradient steps on the support set", least=1, most=1000)
    inner_rate: float = setting(0.2, "their learning rate", least=0)
    first_order: bool = setting(False, "drop the second derivatives")
    adapts: str = setting("all", "which layers; last is ANIL", choices=("all", "last"))
    encoder_share: float = setting(1.0, "the encoder's share of the inner rate", least=0)
    freeze_statistics: bool = setting(False, "batch norm keeps the statistics of --init")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.adapts_encoder and self.turned_views > 1:
            raise InputError(
                f"MAML adapts to one orientation, so has no {argument('turned_views')}"
            )

    @property
    def adapts_encoder(self) -> bool:
        """Whether `adapt` and `adapted_score` answer, from images, in place of `score`."""
        return self.adapts == "all"

    @property
    def recipe_hints(self) -> dict[str, Any]:
        """Its steps suit the way that they were trained for."""
        return {"train_way": 5, "train_shot": 2, "train_query": 5, "episodes_per_step": 4}

    def embed(self, images: Array, train: bool = False) -> Array:
        """One vector for each image."""
        return super().embed(images, train and not self.freeze_statistics)

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """The logits when only the last layer adapts, which is all that features allow."""
        vectors, labels = with_labels(support, mask)
        adapted = self._descend((), lambda _: vectors, labels, len(support))
        return _logits(adapted.layer, query)

    def adapt(self, images: Array, labels: Array, way: int) -> Adapted:
        """All the weights after the steps. Unless frozen, the statistics are those of `images`."""
        params, embed = self.variables["params"], self._embedder(train=True)
        with without_dropout():
            return self._descend(params, lambda p: embed(p, images)[0], labels, way)

    def adapted_score(self, adapted: Adapted, images: Array, train: bool = False) -> Scores:
        """The logits of query images."""
        vectors, changed = self._embedder(train)(adapted.params, images)
        for name, statistics in changed.get("batch_stats", {}).items() if train else ():
            self.put_variable("batch_stats", name, statistics)
        return _logits(adapted.layer, vectors)

    def loss(self, episode: Episode) -> tuple[Array, Metrics]:
        """The cross-entropy of the queries under the adapted weights, and the accuracy."""
        if self.is_initializing() or not self.adapts_encoder:
            return super().loss(episode)
        scores = self._of_episode(episode)
        loss = cross_entropy_loss(scores, episode.labels)
        return loss, {"accuracy": accuracy(scores, episode.labels)}

    def transductive_score(self, episode: Episode) -> Scores:
        """The paper's protocol: queries are normalised by their own statistics."""
        if not self.adapts_encoder:
            return super().transductive_score(episode)
        with without_dropout():
            return self._of_episode(episode)

    def _of_episode(self, episode: Episode) -> Scores:
        adapted = self.adapt(*with_labels(episode.support), len(episode.support))
        return self.adapted_score(adapted, episode.query, train=True)

    def _embedder(self, train: bool) -> Callable[[Any, Array], Any]:
        """A pure function of the weights, which a bound module's own `embed` is not."""
        method, variables = self.unbind()
        streams = {"dropout": self.make_rng("dropout")} if self.has_rng("dropout") else {}

        def embed(params: Any, images: Array) -> Any:
            options: Any = {"method": type(method).embed, "rngs": streams, "mutable": "batch_stats"}
            return method.apply({**variables, "params": params}, images, train, **options)

        return embed

    def _descend(
        self, params: Any, vectors_of: Callable[[Any], Array], labels: Array, way: int
    ) -> Adapted:
        members = memberships(labels, way)
        targets = members * balancing_weights(members)[:, None] / members.sum()

        def support_loss(layer: Array, vectors: Array) -> Array:
            return -jnp.sum(targets * jax.nn.log_softmax(_logits(layer, vectors)))

        def descended(weights: Any, loss: Callable[[Any], Array], rates: Any) -> Any:
            slopes = jax.grad(loss)(weights)
            slopes = jax.lax.stop_gradient(slopes) if self.first_order else slopes
            return jax.tree.map(moved, rates, weights, slopes)

        def moved(rate: float, weights: Any, slopes: Any) -> Any:
            return jax.tree.map(lambda w, slope: w - rate * slope, weights, slopes)

        def loss_of(weights: Adapted) -> Array:
            return support_loss(weights.layer, vectors_of(weights.params))

        def step(weights: Adapted, _: None) -> tuple[Adapted, None]:
            rates = Adapted(self.inner_rate * self.encoder_share, self.inner_rate)  # type: ignore[arg-type]
            return descended(weights, loss_of, rates), None

        # No gradient passes back through zeros, so the first step moves the last layer alone.
        vectors = vectors_of(params)
        zeros = jnp.zeros((vectors.shape[1] + 1, way))
        layer = descended(zeros, lambda layer: support_loss(layer, vectors), self.inner_rate)
        start = Adapted(params, layer)
        return jax.lax.scan(step, start, length=self.inner_steps - 1, unroll=UNROLLED)[0]


def _logits(layer: Array, vectors: Array) -> Array:
    return vectors @ layer[:-1] + layer[-1:]
