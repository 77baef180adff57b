"""The fields of `result.json` and of `evaluate --json`."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from fsl_jax.data.dataset import Dataset, data_digest
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation.statistics import Evaluation
from fsl_jax.models.backbones import encoder_name
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.ensemble import members_of
from fsl_jax.models.head_choice import OWN
from fsl_jax.models.model import Model
from fsl_jax.models.seen_classes import is_pretrained
from fsl_jax.naming import data_name
from fsl_jax.system.files import digest_of

MATRIX_CLASSES = 20
# Settings that count only when they are on, so runs from before they existed share a row.
OPTIONAL = ("min_train_way", "min_train_shot", "average_weights", "role_swaps")
OWN_CODE = ("own_optimiser", "own_augmentation")


def result_fields(
    model: Encoder,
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
        "training": training_of(model.description, vars(model.preprocessing), model.origin),
        "data": dataset.name,
        "data_digest": data_digest(dataset, split),
        "views": _views(model, evaluation),
        "synthetic": dataset.synthetic,
        "split": split,
        **dataclasses.asdict(task),
        "episodes": episodes,
        "seed": seed,
        **about_accuracy(evaluation),
        "episode_accuracies": [round(each, 6) for each in evaluation.episode_accuracies],
    }


def about_model(model: Encoder) -> dict[str, Any]:
    return {
        "method": model.description["name"],
        "backbone": encoder_name(model),
        "pretrained": is_pretrained(model),
    }


def training_of(
    method: Mapping[str, Any], preprocessing: Mapping[str, Any], origin: Mapping[str, Any]
) -> dict[str, Any]:
    """Its `seed` and the weights of its `init`, and a digest of all its other `settings`.

    So runs share the digest if they, and the runs that they start from, differ only in their seeds.
    """
    chosen = {name: value for name, value in preprocessing.items() if name != "levels"}
    data = origin.get("data_digest") or data_name(origin.get("data", ""))
    init = origin.get("init_settings") or origin.get("init_weights")
    if recipe := origin.get("recipe"):
        recipe = {name: value for name, value in recipe.items() if value or name not in OPTIONAL}
    own = {name: v for name, v in method.get("settings", {}).items() if v or name not in OPTIONAL}
    facts = [{**method, "settings": own}, chosen, data, recipe, init]
    facts += [origin.get("folder"), origin.get("fast")]
    facts += [[name, origin[name]] for name in OWN_CODE if origin.get(name)]
    digest = digest_of([json.dumps(facts, sort_keys=True).encode()])
    own_init = origin.get("init_weights") if "init_settings" in origin else None
    return {"seed": origin.get("seed"), "init": own_init, "settings": digest[:16]}


def _views(model: Encoder, evaluation: Evaluation) -> int:
    """A model's own transductive scoring takes one view, whatever its method has."""
    if evaluation.transductive and evaluation.head == OWN:
        return 1
    return max(each.method.views if isinstance(each, Model) else 1 for each in members_of(model))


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
        "confusion": _confusion(evaluation),
    }


def _confusion(evaluation: Evaluation) -> dict[str, Any]:
    """Of many classes, the matrix has those of the commonest mistakes."""
    names, number = evaluation.names, {name: n for n, name in enumerate(evaluation.names)}
    mistaken = [number[name] for *pair, _ in evaluation.most_confused(1000) for name in pair]
    shown = sorted(list(dict.fromkeys([*mistaken, *range(len(names))]))[:MATRIX_CLASSES])
    answers = [evaluation.predicted[evaluation.truth == label] for label in shown]
    return {
        "classes": [names[label] for label in shown],
        "queries": [len(row) for row in answers],
        "counts": [np.bincount(row, minlength=len(names))[shown].tolist() for row in answers],
    }
