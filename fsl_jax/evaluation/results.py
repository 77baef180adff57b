"""The fields of `result.json` and of `evaluate --json`."""

import dataclasses
from typing import Any

from fsl_jax.data.dataset import Dataset
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation.statistics import Evaluation
from fsl_jax.methods.description import describe
from fsl_jax.models.model import Model


def summarise(
    model: Model,
    dataset: Dataset,
    evaluation: Evaluation,
    task: EpisodeShape,
    *,
    episodes: int,
    seed: int,
    split: str = "test",
) -> dict[str, Any]:
    return {
        **about_model(model),
        "data": dataset.name,
        "synthetic": dataset.synthetic,
        "split": split,
        **dataclasses.asdict(task),
        "episodes": episodes,
        "seed": seed,
        **about_accuracy(evaluation),
        "episode_accuracies": [round(each, 6) for each in evaluation.episode_accuracies],
    }


def about_model(model: Model) -> dict[str, Any]:
    description = describe(model.method)
    return {"method": description["name"], "backbone": description["encoder"]["name"]}


def about_accuracy(evaluation: Evaluation) -> dict[str, Any]:
    confused = evaluation.most_confused()
    return {
        "transductive": evaluation.transductive,
        "head": evaluation.head,
        "accuracy": evaluation.accuracy,
        "ci95": evaluation.ci95,
        "ci95_images": evaluation.ci95_images,
        "left_out": evaluation.left_out,
        "classes": len(evaluation.names),
        "most_confused": [{"true": t, "predicted": p, "count": n} for t, p, n in confused],
        "per_class": evaluation.per_class(),
    }
