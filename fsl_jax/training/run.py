"""One training run, from a data set to a model that is tested on unseen classes."""

import dataclasses
import hashlib
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fsl_jax.data.dataset import Dataset, require_episodes, split_classes, unseen
from fsl_jax.data.image_set import ImageSet, host_budget, require_memory
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.evaluation import Evaluation, evaluate, score_pairs, verification
from fsl_jax.files import PathLike
from fsl_jax.methods.base import Method, Variables
from fsl_jax.methods.description import describe
from fsl_jax.model import Model, require_fit
from fsl_jax.model_file import MODEL_FILE, save_model
from fsl_jax.results import summarise
from fsl_jax.settings import require_range
from fsl_jax.training import run_folder
from fsl_jax.training.checkpoints import History
from fsl_jax.training.loop import Loop, Progress
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.sharding import episode_mesh
from fsl_jax.training.step import initial_state

VALIDATION_EPISODES = 300


@dataclass(frozen=True, eq=False)
class Outcome:
    """`result` is the content of `result.json`, and `metrics` that of `metrics.jsonl`."""

    model: Model
    result: dict[str, Any]
    metrics: list[dict[str, float]]
    test_images: ImageSet
    evaluation: Evaluation
    pairs: tuple[np.ndarray, np.ndarray]


def train(
    method: Method,
    dataset: Dataset,
    recipe: Recipe,
    *,
    out: PathLike,
    task: EpisodeShape = EpisodeShape(5, 5, 15),  # noqa: B008 (it is immutable)
    episodes: int = 1000,
    seed: int = 0,
    preprocessing: Preprocessing | None = None,
    init: Model | None = None,
    resume: bool = False,
    overwrite: bool = False,
    command: str | None = None,
    report: Callable[[Progress], None] = lambda progress: None,
) -> Outcome | None:
    """Train, keep the checkpoint that does `task` best on validation classes, and test it.

    Of several hosts, the first writes to `out` and gets the outcome; the others get None.
    """
    folder, leader = Path(out), jax.process_index() == 0
    preprocessing = preprocessing or (init.preprocessing if init else dataset.preprocessing)
    require_range("seed", seed, 0, 2**31 - 1)
    require_range("episodes", episodes, 1)
    splits = _checked_splits(dataset, recipe, task, seed, init)
    _require_room(dataset, recipe, preprocessing)
    start = jax.device_get(initial_state(method, recipe, preprocessing.shape, seed))
    if init:
        start = start._replace(variables=_inherit(method, start.variables, init, preprocessing))

    with run_folder.claim(folder) if leader else nullcontext():
        images = {split: dataset.read(names, preprocessing) for split, names in splits.items()}
        _require_episodes({split: images[split].sizes for split in images}, recipe, task)
        settings = {
            "method": describe(method),
            "recipe": dataclasses.asdict(recipe),
            "task": dataclasses.asdict(task),
            "seed": seed,
            "preprocessing": dataclasses.asdict(preprocessing),
            "data": {split: _digest([s.images, s.counts]) for split, s in images.items()},
            "init": _digest(jax.tree.leaves(init.variables)) if init else None,
        }
        if leader:
            run_folder.begin(folder, settings, splits, resume=resume, overwrite=overwrite)

        def validate(variables: Variables) -> float:
            shape = dataclasses.replace(task, way=min(task.way, len(splits["val"])))
            model = Model(method, variables, preprocessing)
            count = min(episodes, VALIDATION_EPISODES)
            return evaluate(model, images["val"], shape, episodes=count, seed=seed).accuracy

        loop = Loop(method, recipe, folder, validate, report)
        variables, history = loop.run(start, images["train"].on_device())
        if not leader:
            return None
        seen = {*splits["train"], *splits["val"], *(init.seen_classes if init else ())}
        origin = run_folder.environment() | {"data": dataset.name, "command": command}
        origin |= {"seed": seed, "recipe": settings["recipe"], "step": history.best_step}
        model = Model(
            method, variables, preprocessing, seen_classes=tuple(sorted(seen)), origin=origin
        )
        model = dataclasses.replace(
            model, calibration=method.calibrate(*score_pairs(model, images["val"], seed))
        )
        save_model(model, folder / MODEL_FILE)
        outcome = _test(model, dataset, images["test"], history, task, episodes, seed)
        run_folder.write_json(folder / run_folder.RESULT, outcome.result)
        return outcome


def _checked_splits(
    dataset: Dataset, recipe: Recipe, task: EpisodeShape, seed: int, init: Model | None
) -> dict[str, list[str]]:
    splits = split_classes(dataset, task.way, seed)
    if init and (fresh := unseen(splits["test"], init.seen_classes)) != splits["test"]:
        known = len(splits["test"]) - len(fresh)
        message = f"{known} test classes are left out, because the --init model has seen them"
        warnings.warn(message, FewShotWarning, 3)
        splits["test"] = fresh
    _require_episodes({split: dataset.sizes_of(splits[split]) for split in splits}, recipe, task)
    return splits


def _require_episodes(
    sizes: Mapping[str, Mapping[str, int]], recipe: Recipe, task: EpisodeShape
) -> None:
    require_episodes(sizes["test"], task.way, task.shot, task.query, split="test")
    require_episodes(sizes["val"], 2, task.shot, task.query, split="validation")
    shape = dataclasses.astuple(recipe.shape)
    require_episodes(sizes["train"], *shape, split="training", prefix="--train-")


def _require_room(dataset: Dataset, recipe: Recipe, preprocessing: Preprocessing) -> None:
    episode_mesh(recipe.episodes_per_step)  # refuses episodes that the hosts cannot share
    device_limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    budget = min(host_budget(), device_limit // 2) if device_limit else host_budget()
    require_memory(sum(dataset.sizes.values()), preprocessing, budget)


def _inherit(
    method: Method, fresh: Variables, init: Model, preprocessing: Preprocessing
) -> Variables:
    """Take the backbone from `init`, and the layers after it too if the method is the same."""
    if init.method.encoder != method.encoder:
        raise InputError("--init has another backbone; leave out --backbone and --width")
    inherited = jax.device_get(init.variables)
    variables = {
        kind: {
            part: inherited[kind].get(part, values)
            if part == "encoder" or type(init.method) is type(method)
            else values
            for part, values in parts.items()
        }
        for kind, parts in fresh.items()
    }
    require_fit(method, variables, preprocessing, "--init")
    return variables


def _test(
    model: Model,
    dataset: Dataset,
    images: ImageSet,
    history: History,
    task: EpisodeShape,
    episodes: int,
    seed: int,
) -> Outcome:
    evaluation = evaluate(model, images, task, episodes=episodes, seed=seed)
    pairs = score_pairs(model, images, seed)
    result = summarise(model, dataset, evaluation, task, episodes=episodes, seed=seed) | {
        "verification": verification(model, *pairs),
        "best_step": history.best_step,
        "validation_accuracy": history.best_accuracy,
        "training_seconds": round(history.seconds, 1),
    }
    _warn_of_failure(model, images, evaluation, task.way)
    return Outcome(model, result, history.rows, images, evaluation, pairs)


def _warn_of_failure(model: Model, images: ImageSet, evaluation: Evaluation, way: int) -> None:
    features = model.embed(images.images[:: max(1, len(images.images) // 64)])
    if features.std(axis=0).max() <= 1e-4 * np.abs(features).max():
        problem = "the embeddings have collapsed to one point"
        advice = "a lower --learning-rate, easier --mining, or a smaller --margin"
    elif evaluation.accuracy < 1 / way + max(2 * evaluation.ci95, 0.02):
        problem = f"accuracy is not clearly better than chance ({1 / way:.0%})"
        advice = "more --steps, another --learning-rate, or a pretrained --backbone"
    else:
        return
    warnings.warn(f"{problem}; try {advice}", FewShotWarning, 4)


def _digest(arrays: list[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]
