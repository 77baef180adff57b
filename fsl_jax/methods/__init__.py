"""Few-shot methods as Flax modules, and pure functions that call any of them."""

from fsl_jax.methods.base import DistanceMethod, Method
from fsl_jax.methods.baseline import Baseline
from fsl_jax.methods.feat import FEAT
from fsl_jax.methods.functional import embed, initialise, loss, score
from fsl_jax.methods.maml import MAML
from fsl_jax.methods.matching import Matching
from fsl_jax.methods.prototypical import Prototypical
from fsl_jax.methods.r2d2 import R2D2
from fsl_jax.methods.relation import Relation
from fsl_jax.methods.siamese import Siamese
from fsl_jax.methods.triplet import Triplet

__all__ = [
    "FEAT",
    "MAML",
    "R2D2",
    "Baseline",
    "DistanceMethod",
    "Matching",
    "Method",
    "Prototypical",
    "Relation",
    "Siamese",
    "Triplet",
    "embed",
    "initialise",
    "loss",
    "score",
]

METHODS: dict[str, type[Method]] = {
    "relation": Relation,
    "siamese": Siamese,
    "triplet": Triplet,
    "prototypical": Prototypical,
    "matching": Matching,
    "maml": MAML,
    "baseline": Baseline,
    "r2d2": R2D2,
    "feat": FEAT,
}
