"""Heads, which `fit` a support set's features and then `score` queries, with no training.

`HEADS` maps each name that `--head` takes to its class.
"""

from fsl_jax.heads.auto.head import Auto
from fsl_jax.heads.base import Head, Prior, Verdict
from fsl_jax.heads.graph import Graph
from fsl_jax.heads.lda import LDA
from fsl_jax.heads.logistic import Logistic
from fsl_jax.heads.mean import Mean
from fsl_jax.heads.nearest import Nearest
from fsl_jax.heads.parts import Parts
from fsl_jax.heads.ridge import Ridge
from fsl_jax.heads.soft_kmeans import SoftKMeans
from fsl_jax.heads.tim import TIM

__all__ = [
    "HEADS",
    "LDA",
    "TIM",
    "Auto",
    "Graph",
    "Head",
    "Logistic",
    "Mean",
    "Nearest",
    "Parts",
    "Prior",
    "Ridge",
    "SoftKMeans",
    "Verdict",
]

HEADS: dict[str, type[Head]] = {
    "mean": Mean,
    "nearest": Nearest,
    "ridge": Ridge,
    "lda": LDA,
    "logistic": Logistic,
    "soft-kmeans": SoftKMeans,
    "tim": TIM,
    "graph": Graph,
}
