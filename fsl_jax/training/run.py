"""One training run, from a data set to a model that is tested on unseen classes."""

import dataclasses
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from fsl_jax.data.dataset import Dataset
from fsl_jax.data.image_set import without_impostors
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.episodes import Augment, EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.evaluation import evaluate
from fsl_jax.evaluation.draws import require_drawable
from fsl_jax.evaluation.error_rates import equal_error
from fsl_jax.evaluation.verification import fit_thresholds, pair_trials, score_claims
from fsl_jax.methods.base import Method, Variables
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.file import MODEL_FILE, save_model
from fsl_jax.models.head_choice import OWN
from fsl_jax.models.model import Model
from fsl_jax.models.seen_classes import SEEN_IMAGES, seen_images
from fsl_jax.settings import require_range
from fsl_jax.system.files import PathLike
from fsl_jax.training import checks, hosts, outcome, run_folder, succession
from fsl_jax.training.config import FROM_PYTHON, write_config
from fsl_jax.training.fine_tuning import origin_name
from fsl_jax.training.loop import Loop, StepReport
from fsl_jax.training.outcome import Outcome
from fsl_jax.training.planning import Plan, resolve_plan
from fsl_jax.training.preparation import Prepared, prepare_run
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.update import Optimiser

VALIDATION_EPISODES = 300
USUAL_TASK = EpisodeShape(5, 5, 15)


def train(
    method: Method,
    dataset: Dataset,
    recipe: Recipe,
    *,
    out: PathLike,
    task: EpisodeShape | None = None,
    seed: int = 0,
    split_seed: int | None = None,
    preprocessing: Preprocessing | None = None,
    init: Encoder | None = None,
    **options: Any,
) -> Outcome | None:
    """Train a method, keep its best checkpoint on validation classes, and test it on others.

    Args:
        method: The method to train. If its encoder is left out, it takes the network of `init`.
        dataset: From `open_dataset` or `Dataset.from_arrays`.
        recipe: The fields that it leaves out are fitted to the data and to `init`.
        out: The run's folder, which gets the model, its result and its plots.
        task: What is validated and reported: 5-way 5-shot, with up to 15 queries a class.
        seed: The seed of the weights and the training episodes.
        split_seed: The seed that splits the classes. By default it is 0.
        preprocessing: By default that of `init`, or else the one chosen from the data.
        init: A model to fine-tune. Another method keeps only its backbone.
        **options: Those of `run_plan`.

    Returns:
        The `Outcome`. Of several hosts, the first writes and gets it; the others get None.
    """
    if isinstance(method, type):
        raise InputError(f"method must be an instance, such as {method.__name__}()")
    if not isinstance(dataset, Dataset):
        raise InputError("dataset must be a Dataset, from open_dataset or Dataset.from_arrays")
    begun = succession.begun_in(out if options.get("resume") else None)
    with hosts.together():
        plan = resolve_plan(
            method,
            dataset,
            recipe,
            begun,
            task=task or USUAL_TASK,
            fits_queries=task is None,
            preprocessing=vars(preprocessing) if preprocessing else {},
            init=init,
            seed=seed,
            split_seed=split_seed,
        )
    return run_plan(plan, out, **options)


def run_plan(
    plan: Plan,
    out: PathLike,
    *,
    episodes: int = 1000,
    resume: bool = False,
    overwrite: bool = False,
    command: str | None = None,
    report: Callable[[StepReport], None] = lambda progress: None,
    optimiser: Optimiser | None = None,
    augmentation: Augment | None = None,
    evaluation_seed: int | None = None,
    test: bool = True,
    plots: bool = True,
) -> Outcome | None:
    """Run a `Plan` as it stands, and give the `Outcome`, as `train` does.

    Args:
        plan: From `plan`.
        out: The run's folder.
        episodes: The number of test episodes.
        resume: Go on with the run in `out`.
        overwrite: Replace the run in `out`, once the new one is whole.
        command: Recorded in the model file.
        report: Called after each step, with `step`, `steps`, `loss`, `validation_accuracy`,
            and in `metrics` the mean of each metric since the last logged row.
        optimiser: Any of Optax's, in place of the recipe's with its clipping and schedule.
        augmentation: `(key, image) -> image`, in place of the recipe's distortions.
        evaluation_seed: The seed of the validation and test episodes. By default it is 0.
        test: If false, the test classes stay unread, and the result is on the validation ones.
            Resuming the finished run with it true then tests the model.
        plots: If false, none are drawn, and Matplotlib is not imported.
    """
    folder = place = Path(out)
    if evaluation_seed is None:
        evaluation_seed = succession.begun_in(folder if resume else None).evaluation_seed
    flags: dict[str, Any] = {"episodes": episodes, "evaluation_seed": evaluation_seed, "test": test}
    own = {"optimiser": optimiser, "augmentation": augmentation}
    flags |= {name: FROM_PYTHON for name, given in own.items() if given}
    with ExitStack() as claimed:
        with hosts.together():
            require_runnable(plan, folder, episodes, evaluation_seed)
            if hosts.is_first():
                succession.require_usable(folder, resume=resume, overwrite=overwrite)
        with hosts.together():
            ready = prepare_run(plan, optimiser, augmentation, evaluation_seed, test)
        with hosts.together():
            if hosts.is_first():
                claimed.enter_context(run_folder.claim(folder))
                place = succession.begin(
                    folder, ready.settings, ready.splits, resume=resume, overwrite=overwrite
                )
                if place == folder:
                    write_config(folder, plan, flags)

        validate = partial(_validate, plan, ready, episodes, evaluation_seed)
        loop = Loop(ready.step, plan.recipe, place, validate, report)
        variables, history = loop.run(ready.start, ready.bank)

        with hosts.together():
            if not hosts.is_first():
                return None
            model = _calibrated_model(
                plan, ready, ready.whole(variables), command, history.best_step
            )
            save_model(model, place / MODEL_FILE)
            tested = outcome.outcome_of(
                model, plan, ready.images, history, episodes, evaluation_seed
            )
            run_folder.write_json(place / run_folder.RESULT, tested.result)
            if plots:
                outcome.draw(tested, plan, place / run_folder.PLOTS)
            succession.finish(folder, place)
            write_config(folder, plan, flags)
            return tested


def require_runnable(plan: Plan, folder: Path, episodes: int, evaluation_seed: int) -> None:
    require_drawable(plan.task, episodes, plan.seed)
    require_range("evaluation_seed", evaluation_seed, 0, 2**31 - 1)
    checks.require_apart(folder, plan.dataset)


def _validate(plan: Plan, ready: Prepared, episodes: int, seed: int, variables: Variables) -> float:
    images, impostors = ready.images["val"], plan.dataset.impostors or {}
    model = Model(plan.method, ready.whole(variables), plan.preprocessing)
    if plan.recipe.chosen_on == "pairs":
        trials = pair_trials(score_claims(model, images, impostors, seed))
        return 1 - equal_error(trials.genuine, trials.hardest)
    images = without_impostors(images, impostors)
    shape = plan.task.with_at_most(len(images.names))
    count = min(episodes, VALIDATION_EPISODES)
    return evaluate(model, images, shape, episodes=count, seed=seed, head=OWN).accuracy


def _calibrated_model(
    plan: Plan, ready: Prepared, variables: Variables, command: str | None, step: int
) -> Model:
    used = [*ready.splits["train"], *ready.splits["val"]]
    seen = tuple(sorted({*used, *(plan.init.seen_classes if plan.init else ())}))
    origin = run_folder.environment() | {
        "data": plan.dataset.name,
        "command": command,
        "init": origin_name(plan.init) if plan.init else None,
        "init_weights": ready.settings["init"],
        "seed": plan.seed,
        "recipe": ready.settings["recipe"],
        "step": step,
        **ready.provenance,
        SEEN_IMAGES: seen_images(plan.dataset, used, plan.init),
    }
    # A backbone that is frozen, or nearly, still has all that its own default head reads.
    is_kept = plan.method.freeze_backbone or plan.recipe.adapter_rank
    head = plan.init.default_head if plan.init and is_kept else OWN
    model = Model(
        plan.method,
        variables,
        plan.preprocessing,
        seen_classes=seen,
        origin=origin,
        default_head=head,
    )
    impostors, seed = plan.dataset.impostors or {}, ready.settings["evaluation_seed"]
    claims = score_claims(model, ready.images["val"], impostors, seed)
    thresholds = fit_thresholds(claims, plan.method.calibrate)
    calibration = thresholds.by_references[0].calibration
    return dataclasses.replace(model, calibration=calibration, thresholds=thresholds)
