"""The end of a run: the test on unseen classes, its warnings and its plots."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fsl_jax.calibration import balanced
from fsl_jax.data.dataset import split_classes
from fsl_jax.data.image_set import ImageSet, without_impostors
from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import FewShotWarning
from fsl_jax.evaluation import Evaluation, evaluate
from fsl_jax.evaluation.error_rates import Trials
from fsl_jax.evaluation.results import result_fields
from fsl_jax.evaluation.verification import pair_trials, score_claims, verification_figures
from fsl_jax.models.head_choice import OWN
from fsl_jax.models.model import Model
from fsl_jax.naming import argument, task_name
from fsl_jax.reports import PLOT_SUFFIXES, text
from fsl_jax.training.checkpoints import History
from fsl_jax.training.planning import Plan


@dataclass(frozen=True, eq=False)
class Outcome:
    """The result of `train`: the best model, its test result and the training metrics.

    Attributes:
        model: The checkpoint that did best on validation classes, calibrated on them.
        result: The content of `result.json`.
        metrics: The rows of `metrics.jsonl`.
        test_images: The classes that the result is from.
        evaluation: Every answer on them.
    """

    model: Model
    result: dict[str, Any]
    metrics: list[dict[str, float]]
    test_images: ImageSet
    evaluation: Evaluation
    _with_impostors: ImageSet = field(repr=False)
    _impostors: Mapping[str, str] = field(repr=False)

    @cached_property
    def _claims(self) -> Any:
        return score_claims(self.model, self._with_impostors, self._impostors, self.result["seed"])

    @cached_property
    def trials(self) -> Trials:
        """Raw scores of test pairs, under `genuine`, and `skilled` and `random` for impostors.

        They are computed when they are first asked for.
        """
        return pair_trials(self._claims)

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Raw scores of balanced test pairs, and which are of one class, both (pairs,)."""
        return balanced(self.trials.genuine, self.trials.hardest)


def outcome_of(
    model: Model,
    plan: Plan,
    by_split: Mapping[str, ImageSet],
    history: History,
    episodes: int,
    seed: int,
) -> Outcome:
    """Measure the model on the test classes, or on the validation ones if those are unread."""
    split = "test" if "test" in by_split else "val"
    dataset, task = plan.dataset, plan.task
    images = without_impostors(by_split[split], dataset.impostors)
    evaluation = evaluate(model, images, task, episodes=episodes, seed=seed, head=OWN)
    result = result_fields(
        model, dataset, evaluation, task, episodes=episodes, seed=seed, split=split
    ) | {
        "best_step": history.best_step,
        "validation_accuracy": history.best_accuracy,
        "training_seconds": round(history.seconds, 1),
    }
    impostors = dataset.impostors or {}
    outcome = Outcome(model, result, history.rows, images, evaluation, by_split[split], impostors)
    if impostors or plan.recipe.chosen_on == "pairs":
        result["verification"] = verification_figures(model, outcome._claims)
    if model.default_head != OWN:  # it is what `predict` will answer with
        usual = evaluate(model, images, task, episodes=episodes, seed=seed)
        result["default_head"] = {
            "head": usual.head,
            "accuracy": usual.accuracy,
            "ci95": usual.ci95,
        }
    _warn_of_failure(model, images, evaluation, task)
    return outcome


def draw(outcome: Outcome, plan: Plan, folder: Path) -> None:
    from fsl_jax.reports import plots  # matplotlib is slow to import

    model, images, result = outcome.model, outcome.test_images, outcome.result
    figures = {
        "curves": plots.learning_curves(outcome.metrics, *_tasks(plan)),
        "episode": plots.episode(model, images, plan.task, result["seed"]),
        "confusion": plots.confusion(result),
    }
    if "verification" in result:
        figures["roc"] = plots.roc_curves(result["verification"])
    if model.embed(images.images[:1]).ndim == 2:  # vectors, which have distances
        figures["embedding"] = plots.embedding(model, images)
        figures["distances"] = plots.distances(*outcome.pairs)
    for name, figure in figures.items():
        classes = "" if name == "curves" else f", {result['split']} classes"
        for suffix in PLOT_SUFFIXES:
            plots.save_figure(figure, folder / (name + suffix), text.subject(result) + classes)


def _tasks(plan: Plan) -> tuple[str, str]:
    """Of training and of validation."""
    classes = split_classes(plan.dataset, plan.task.way, plan.split_seed)["val"]
    validation = task_name(vars(plan.task.with_at_most(len(classes))))
    if plan.recipe.chosen_on == "pairs":
        validation = "pairs at equal error"
    return plan.method.training_task(plan.recipe.shape), validation


def _warn_of_failure(
    model: Model, images: ImageSet, evaluation: Evaluation, task: EpisodeShape
) -> None:
    chance = np.mean(1 / np.arange(task.min_way or task.way, task.way + 1))
    features = model.embed(images.images[:: max(1, len(images.images) // 64)])
    if features.std(axis=0).max() <= 1e-4 * np.abs(features).max():
        problem = "the embeddings have collapsed to one point"
        advice = ", or ".join([f"a lower {argument('learning_rate')}", *model.method.remedies])
    elif evaluation.accuracy < chance + max(2 * evaluation.ci95, 0.02):
        problem = f"accuracy is not clearly better than chance ({chance:.0%})"
        advice = f"more {argument('steps')}, or another {argument('learning_rate')}"
    else:
        return
    warnings.warn(f"{problem}; try {advice}", FewShotWarning, 5)
