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
from fsl_jax.methods.base import Metrics, Scores, Variables, classification
from fsl_jax.methods.with_head import FittedMethod, with_labels
from fsl_jax.naming import argument
from fsl_jax.networks import PooledConv4
from fsl_jax.networks.from_nnx import without_dropout
from fsl_jax.pairing import ShotMask
from fsl_jax.settings import setting

UNROLLED = 5  # steps: a loop copies what the gradient keeps of each
RATES = "inner_rates"
USUAL_WAY = 5
ABSENT = -1e30  # the logit of a class with no examples. It is finite, as its target of 0 scales it


class FastWeights(NamedTuple):
    """The weights that give vectors, and the last layer, whose last row is its bias."""

    params: Any
    layer: Array


class MAML(FittedMethod):
    """Model-agnostic meta-learning (Finn et al., 2017), which trains through gradient steps.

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
        learned_rates: Learn a factor on the rate of each weight array at each step (Antoniou et
            al., 2019). The last layer's also grows with the way, so one model suits any.
        shared_statistics: Batch norm takes an episode's statistics once, before the steps, for the
            support set and the queries. So running statistics can stand in for them in the test.
        centred_steps: The last layer takes its steps about the support set's mean. Features after a
            ReLU share a large mean, along which plain steps overshoot.
    """

    encoder: nn.Module = PooledConv4(32)
    inner_steps: int = setting(5, "gradient steps on the support set", least=1, most=1000)
    inner_rate: float = setting(0.2, "the learning rate of the inner steps", least=0)
    first_order: bool = setting(False, "drop the second derivatives")
    adapts: str = setting("all", "the layers that adapt; last is ANIL", choices=("all", "last"))
    encoder_share: float = setting(1.0, "the encoder's share of the inner rate", least=0)
    freeze_statistics: bool = setting(False, "batch norm keeps the statistics of --init")
    learned_rates: bool = setting(False, "learn the rate of each layer at each inner step")
    shared_statistics: bool = setting(False, "batch norm takes its statistics before the steps")
    centred_steps: bool = setting(False, "the last layer steps about the support set's mean")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.adapts_encoder and self.turned_views > 1:
            raise InputError(
                f"MAML adapts to one orientation only; leave out {argument('turned_views')}"
            )
        if self.adapts_encoder and self.role_swaps:
            raise InputError(
                f"MAML embeds anew for each support set; leave out {argument('role_swaps')}"
            )

    @property
    def adapts_encoder(self) -> bool:
        """Whether the inner steps change the encoder, and not only the last layer."""
        return self.adapts == "all"

    @property
    def needs_unmasked_support(self) -> bool:
        """Whether batch norm takes the support set's own statistics, which padding would sway."""
        return not (self.shared_statistics or self.freeze_statistics)

    @property
    def recipe_hints(self) -> dict[str, Any]:
        """The episode's shape and the learning rate that suit MAML, where the user gives none."""
        if self.learned_rates:
            return {"train_way": 16, "train_query": 3, "learning_rate": 4e-3}
        return {"train_way": 5, "train_shot": 2, "train_query": 5, "episodes_per_step": 4}

    def embed(self, images: Array, train: bool = False) -> Array:
        """The embeddings before adaptation, (images, length)."""
        return super().embed(images, train and not self.freeze_statistics)

    def score(
        self, support: Array, query: Array, mask: ShotMask | None = None, train: bool = False
    ) -> Scores:
        """The logits, (queries, way), after adapting only the last layer to embedded examples."""
        vectors, labels = with_labels(support, mask)
        adapted = self._descend((), lambda _: vectors, labels, len(support))
        return _logits(adapted.layer, query)

    def adapt(self, images: Array, labels: Array, way: int) -> FastWeights:
        """The weights after the inner steps on (examples, height, width, channels) `images`.

        Unless they are frozen or shared, the statistics are those of `images`.
        """
        return self._adapted(self._embedder(not self.shared_statistics), images, labels, way)

    def adapted_score(self, adapted: FastWeights, images: Array, train: bool = False) -> Scores:
        """The logits of query images under the adapted weights, (queries, way)."""
        vectors, changed = self._embedder(train)(adapted.params, images)
        for name, statistics in changed.get("batch_stats", {}).items() if train else ():
            self.put_variable("batch_stats", name, statistics)
        return _logits(adapted.layer, vectors)

    def loss(self, episode: Episode) -> tuple[Array, Metrics]:
        """The cross-entropy of the queries under the adapted weights, and the accuracy."""
        if self.is_initializing() or not self.adapts_encoder:
            found = super().loss(episode)
            if self.is_initializing() and self.learned_rates:
                self._declare_rates()
            return found
        masks = self.masks(episode)
        return classification(self._of_episode(episode, masks.shots), episode.labels, masks)

    def transductive_score(self, episode: Episode) -> Scores:
        """The logits, (queries, way), with queries normalised by their own statistics."""
        if not self.adapts_encoder:
            return super().transductive_score(episode)
        with without_dropout():
            return self._of_episode(episode)

    @nn.compact
    def _declare_rates(self) -> None:
        """Their logarithms: a row for each step, and the last column for the last layer."""
        arrays = len(jax.tree.leaves(self.variables["params"]))
        self.param(RATES, nn.initializers.zeros, (self.inner_steps, arrays + 1))

    def _of_episode(self, episode: Episode, mask: ShotMask | None = None) -> Scores:
        support, way = with_labels(episode.support, mask), len(episode.support)
        if not self.shared_statistics or self.freeze_statistics:
            return self.adapted_score(self.adapt(*support, way), episode.query, train=True)
        embed = self._embedder(False, self._statistics_of(episode.as_batch()[0]))
        adapted = self._adapted(embed, *support, way)
        return _logits(adapted.layer, embed(adapted.params, episode.query)[0])

    def _statistics_of(self, images: Array) -> Variables:
        """Batch norm gives only a running average, which two starting values solve for them."""
        running, params = self.variables.get("batch_stats", {}), self.variables["params"]

        def after(start: Variables) -> Variables:
            return self._embedder(True, start)(params, images)[1].get("batch_stats", {})

        from_zero, from_one = (
            after(jax.tree.map(f, running)) for f in (jnp.zeros_like, jnp.ones_like)
        )
        momenta = jax.lax.stop_gradient(jax.tree.map(jnp.subtract, from_one, from_zero))
        moved = jax.tree.map(lambda m, old, new: m * old + new, momenta, running, from_zero)
        for name, statistics in moved.items():
            self.put_variable("batch_stats", name, statistics)
        return jax.tree.map(lambda m, new: new / (1 - m), momenta, from_zero)

    def _adapted(self, embed: Any, images: Array, labels: Array, way: int) -> FastWeights:
        params = {name: part for name, part in self.variables["params"].items() if name != RATES}
        with without_dropout():
            return self._descend(params, lambda p: embed(p, images)[0], labels, way)

    def _embedder(self, train: bool, statistics: Any = None) -> Callable[[Any, Array], Any]:
        """A pure function of the weights, which a bound module's own `embed` is not."""
        method, variables = self.unbind()
        variables = {**variables, "batch_stats": statistics} if statistics else variables
        streams = {"dropout": self.make_rng("dropout")} if self.has_rng("dropout") else {}

        def embed(params: Any, images: Array) -> Any:
            options: Any = {"method": type(method).embed, "rngs": streams, "mutable": "batch_stats"}
            return method.apply({**variables, "params": params}, images, train, **options)

        return embed

    def _rates(self, params: Any, way: Array) -> FastWeights:
        """For each weight array, its rate at each step."""
        arrays, structure = jax.tree.flatten(params)
        factors = jnp.ones((self.inner_steps, len(arrays) + 1))
        if self.has_variable("params", RATES):
            factors = jnp.exp(self.get_variable("params", RATES)).at[:, -1].mul(way / USUAL_WAY)
        rates = self.inner_rate * factors.T
        of_encoder = [self.encoder_share * rate for rate in rates[: len(arrays)]]
        return FastWeights(jax.tree.unflatten(structure, of_encoder), rates[-1])

    def _descend(
        self, params: Any, vectors_of: Callable[[Any], Array], labels: Array, way: int
    ) -> FastWeights:
        members = memberships(labels, way)
        targets = members * balancing_weights(members)[:, None] / members.sum()
        present = members.any(axis=0)

        def support_loss(layer: Array, vectors: Array) -> Array:
            logits = jnp.where(present[None], _logits(layer, vectors - centre[None]), ABSENT)
            return -jnp.sum(targets * jax.nn.log_softmax(logits))

        def descended(weights: Any, loss: Callable[[Any], Array], rates: Any) -> Any:
            slopes = jax.grad(loss)(weights)
            slopes = jax.lax.stop_gradient(slopes) if self.first_order else slopes
            return jax.tree.map(lambda w, rate, slope: w - rate * slope, weights, rates, slopes)

        def loss_of(weights: FastWeights) -> Array:
            return support_loss(weights.layer, vectors_of(weights.params))

        def step(weights: FastWeights, rates: FastWeights) -> tuple[FastWeights, None]:
            return descended(weights, loss_of, rates), None

        # No gradient passes back through zeros, so the first step moves the last layer alone.
        vectors, rates = vectors_of(params), self._rates(params, present.sum(dtype=jnp.float32))
        centre = targets.sum(axis=1) @ vectors * float(self.centred_steps)
        zeros = jnp.zeros((vectors.shape[1] + 1, way))
        layer = descended(zeros, lambda layer: support_loss(layer, vectors), rates.layer[0])
        later = jax.tree.map(lambda rate: rate[1:], rates)
        params, layer = jax.lax.scan(step, FastWeights(params, layer), later, unroll=UNROLLED)[0]
        return FastWeights(params, layer.at[-1].add(-centre @ layer[:-1]))


def _logits(layer: Array, vectors: Array) -> Array:
    return vectors @ layer[:-1] + layer[-1:]
