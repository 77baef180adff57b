"""Our side of `benchmarks.inference`: the functions that the commands call."""

from collections.abc import Callable

from benchmarks.cases import stored_episodes
from benchmarks.jax_side import device
from fsl_jax import load_model
from fsl_jax.evaluation.scoring import head_scores
from fsl_jax.heads import HEADS
from fsl_jax.labelling import embed_images

__all__ = ["device", "prepare_features", "prepare_head"]


def prepare_features(name: str, paths: list[str], fast: bool) -> Callable[[], int]:
    model = load_model(name, fast=fast)
    return lambda: len(embed_images(paths, model, cache=False)[1])


def prepare_head(name: str, episodes: int) -> Callable[[], int]:
    features, places, shot = stored_episodes(episodes)
    head = HEADS[name]()
    return lambda: len([each.argmax(axis=1) for each in head_scores(head, features, places, shot)])
