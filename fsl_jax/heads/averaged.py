"""A head made of heads: each reads one encoder's features, and their logits are averaged."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fsl_jax.calibration import fit_temperature
from fsl_jax.features import LAYERS, VECTOR, Features
from fsl_jax.heads.auto.head import Auto, Mixture
from fsl_jax.heads.base import Head, HeldOut, Prior, Verdict


class Term(NamedTuple):
    """One head's fit, and the factor from its scores to its logits."""

    state: Mixture
    temperature: float


@dataclass(frozen=True, eq=False)
class Averaged(Head):
    """The head of an ensemble. A head that labels the held-out examples better has larger logits.

    Args:
        heads: One for each encoder.
        sizes: For each encoder, the length of its vector and the number of its layers.
    """

    reads: ClassVar[tuple[str, ...]] = (VECTOR, LAYERS)
    compiled: ClassVar[bool] = False

    heads: tuple[Auto, ...]
    sizes: tuple[tuple[int, int], ...]

    def fit(self, features: Features, labels: np.ndarray, way: int) -> list[Term]:
        """Each head, with a temperature of its own."""
        return self.fit_held_out(features, labels, way, len(labels))[0]

    def score(self, state: list[Term], query: Features) -> Any:
        """The mean of the heads' logits. Their sum is too sure, since they share mistakes."""
        return self.judge(state, query).scores

    def judge(self, state: list[Term], query: Features) -> Verdict:
        """The likeness is the mean of the heads' own."""
        asked = zip(self.heads, state, self.shares(query), strict=True)
        return _mean(state, [head.judge(term.state, share) for head, term, share in asked])

    def fit_held_out(
        self, features: Features, labels: np.ndarray, way: int, most: int
    ) -> tuple[list[Term], HeldOut]:
        """Every head leaves out the same examples."""
        terms, verdicts = [], []
        for head, share in zip(self.heads, self.shares(features), strict=True):
            state, (rows, verdict) = head.fit_held_out(share, labels, way, most)
            temperature = fit_temperature(verdict.scores, labels[rows], head.temperature)[0]
            terms.append(Term(state, temperature))
            verdicts.append(verdict)
        return terms, HeldOut(rows, _mean(terms, verdicts))

    def prior(self, state: list[Term], features: Features, labels: np.ndarray) -> Prior:
        """Each layer weighs as its own head says, and the joined vector as all of theirs."""
        fits = zip(self.heads, state, self.shares(features), strict=True)
        weights: Any = [head.prior(t.state, share, labels).part_weights for head, t, share in fits]
        joined = [*(w for each in weights for w in each[:-1]), sum(each[-1] for each in weights)]
        return Prior(1.0, self.heads[0].scale, part_weights=np.array(joined))

    def shares(self, features: Features) -> Iterator[Features]:
        """Each encoder's own features."""
        start, layers = 0, features.layers
        for length, count in self.sizes:
            yield Features(features.vector[:, start : start + length], layers[:count])
            start, layers = start + length, layers[count:]


def _mean(terms: list[Term], verdicts: list[Verdict]) -> Verdict:
    logits = [term.temperature * each.scores for term, each in zip(terms, verdicts, strict=True)]
    return Verdict(sum(logits) / len(terms), sum(each.likeness for each in verdicts) / len(terms))
