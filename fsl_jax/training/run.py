"""One training run, from a data set to a model that is tested on unseen classes."""

import dataclasses
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from fsl_jax.data.dataset import Dataset, split_classes
from fsl_jax.data.image_set import ImageSet
from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.episodes import Augment, EpisodeShape
from fsl_jax.evaluation import evaluate
from fsl_jax.evaluation.draws import require_drawable
from fsl_jax.evaluation.pairs import score_pairs
from fsl_jax.files import PathLike
from fsl_jax.methods.base import Method, Variables
from fsl_jax.models.file import MODEL_FILE, save_model
from fsl_jax.models.model import Model
from fsl_jax.models.seen import SEEN_IMAGES, seen_images
from fsl_jax.settings import require_range
from fsl_jax.training import checks, hosts, outcome, replacing, run_folder
from fsl_jax.training.fitting import fit_method, fit_recipe
from fsl_jax.training.inheriting import name_of, with_backbone_of
from fsl_jax.training.loop import Loop, Progress
from fsl_jax.training.outcome import Outcome
from fsl_jax.training.planning import Plan, with_most_queries
from fsl_jax.training.preparing import Prepared, prepare
from fsl_jax.training.recipe import Recipe, suggest
from fsl_jax.training.update import Optimiser

VALIDATION_EPISODES = 300
USUAL_TASK = EpisodeShape(5, 5, 15)


def train(
    method: Method,
    dataset: Dataset,
    recipe: Recipe,
    *,
    out: PathLike,
    task: EpisodeShape = USUAL_TASK,
    episodes: int = 1000,
    seed: int = 0,
    preprocessing: Preprocessing | None = None,
    init: Model | None = None,
    resume: bool = False,
    overwrite: bool = False,
    command: str | None = None,
    report: Callable[[Progress], None] = lambda progress: None,
    optimiser: Optimiser | None = None,
    augmentation: Augment | None = None,
    split_seed: int | None = None,
    evaluation_seed: int | None = None,
    test: bool = True,
) -> Outcome | None:
    """Train, keep the checkpoint that does `task` best on validation classes, and test it.

    Args:
        method: The method to train. If its encoder is left out, it takes that of `init`.
        dataset: From `open_dataset` or `Dataset.from_arrays`.
        recipe: The fields that it leaves out are fitted to the data and to `init`.
        out: The run's folder, which gets the model, its result and its plots.
        task: What is validated and reported: 5-way 5-shot, with up to 15 queries a class.
        episodes: Of the test.
        seed: Of the weights and the training episodes, and by default of the two below.
        preprocessing: By default that of `init`, or else the one chosen from the data.
        init: A model to fine-tune. Another method keeps only its backbone.
        resume: Go on with the run in `out`.
        overwrite: Replace the run in `out`, once the new one is whole.
        command: Recorded in the model file.
        report: Called after each step, with `step`, `steps`, `loss`, `validation_accuracy`,
            and in `metrics` the mean of each metric since the last logged row.
        optimiser: Any of Optax's, in place of the recipe's with its clipping and schedule.
        augmentation: `(key, image) -> image`, in place of the recipe's distortions.
        split_seed: Of the split into classes.
        evaluation_seed: Of the validation and test episodes.
        test: If false, the test classes stay unread, and the result is on the validation ones.
            Resuming the finished run with it true then tests the model.

    Returns:
        The `Outcome`. Of several hosts, the first writes and gets it; the others get None.
    """
    folder = place = Path(out)
    split_seed, evaluation_seed = (seed if s is None else s for s in (split_seed, evaluation_seed))
    with ExitStack() as claimed:
        with hosts.together():
            require_drawable(task, episodes, seed)
            require_range("evaluation_seed", evaluation_seed, 0, 2**31 - 1)
            checks.require_apart(folder, dataset)
            splits = split_classes(dataset, task.way, split_seed)
            task = with_most_queries(task, dataset, splits) if task is USUAL_TASK else task
            method = with_backbone_of(method, init)
            preprocessing = preprocessing or (init or dataset).preprocessing
            sizes = dataset.sizes_of(splits["train"])
            recipe = fit_recipe(recipe, method, dataset, sizes, preprocessing, init)
            method = fit_method(method, recipe, len(sizes))
            if hosts.is_first():
                replacing.require_usable(folder, resume=resume, overwrite=overwrite)
        plan = Plan(method, dataset, recipe, task, preprocessing, init, seed, split_seed)
        plan = _as_first_trained(plan, folder) if resume else plan
        recipe = plan.recipe
        with hosts.together():
            ready = prepare(plan, splits, optimiser, augmentation, evaluation_seed, test)
        with hosts.together():
            if hosts.is_first():
                claimed.enter_context(run_folder.claim(folder))
                place = replacing.begin(
                    folder, ready.settings, ready.splits, resume=resume, overwrite=overwrite
                )

        validate = partial(_validate, plan, ready.images["val"], episodes, evaluation_seed)
        loop = Loop(ready.step, recipe, place, validate, report)
        variables, history = loop.run(ready.start, ready.bank)

        with hosts.together():
            if not hosts.is_first():
                return None
            model = _calibrated_model(plan, ready, variables, command, history.best_step)
            save_model(model, place / MODEL_FILE)
            tested = outcome.measure(model, plan, ready.images, history, episodes, evaluation_seed)
            run_folder.write_json(place / run_folder.RESULT, tested.result)
            outcome.draw(tested, plan, place / run_folder.PLOTS)
            replacing.finish(folder, place)
            return tested


def _as_first_trained(plan: Plan, folder: Path) -> Plan:
    """Runs of version 1 were fitted by other rules, and go on with the values that they had."""
    run = hosts.share(run_folder.read_run(folder))[0]
    replaced = hosts.share((folder / replacing.REPLACEMENT).exists())[0]
    if not run or run["format_version"] > 1 or replaced:
        return plan
    stored = Preprocessing(**run["settings"]["preprocessing"])
    chosen_by_us = plan.preprocessing.colour == plan.dataset.preprocessing.colour and not plan.init
    if chosen_by_us and (stored.colour == "ink") != (plan.preprocessing.colour == "ink"):
        plan = plan._replace(preprocessing=stored)
    return plan._replace(recipe=suggest(plan.recipe, **run_folder.settings_of(run)["recipe"]))


def _validate(
    plan: Plan, images: ImageSet, episodes: int, seed: int, variables: Variables
) -> float:
    shape = dataclasses.replace(plan.task, way=min(plan.task.way, len(images.names)))
    model = Model(plan.method, variables, plan.preprocessing)
    count = min(episodes, VALIDATION_EPISODES)
    return evaluate(model, images, shape, episodes=count, seed=seed).accuracy


def _calibrated_model(
    plan: Plan, ready: Prepared, variables: Variables, command: str | None, step: int
) -> Model:
    used = [*ready.splits["train"], *ready.splits["val"]]
    seen = tuple(sorted({*used, *(plan.init.seen_classes if plan.init else ())}))
    origin = run_folder.environment() | {
        "data": plan.dataset.name,
        "command": command,
        "init": name_of(plan.init) if plan.init else None,
        "seed": plan.seed,
        "recipe": ready.settings["recipe"],
        "step": step,
        SEEN_IMAGES: seen_images(plan.dataset, used, plan.init),
    }
    model = Model(plan.method, variables, plan.preprocessing, seen_classes=seen, origin=origin)
    pairs = score_pairs(model, ready.images["val"], ready.settings["evaluation_seed"])
    return dataclasses.replace(model, calibration=plan.method.calibrate(*pairs))
