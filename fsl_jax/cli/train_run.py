"""Carrying out `fsl-jax train`: joining the hosts, planning the run, and showing its progress."""

import argparse
import itertools
import os
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import jax

from fsl_jax import load_model
from fsl_jax.cli.own_classes import import_class
from fsl_jax.cli.setting_flags import given_settings
from fsl_jax.cli.table import print_table
from fsl_jax.data.builtin.downloads import UnreachableError
from fsl_jax.data.dataset import Dataset
from fsl_jax.data.open_dataset import open_dataset
from fsl_jax.errors import FewShotWarning, InputError, counted
from fsl_jax.methods import Method
from fsl_jax.naming import task_name
from fsl_jax.reports import text
from fsl_jax.reports.progress import Meter, say
from fsl_jax.reports.tensorboard import event_log
from fsl_jax.settings import require_range
from fsl_jax.training import Plan, hosts, plan, run_plan, succession
from fsl_jax.training.config import config_text
from fsl_jax.training.loop import LOG_STEPS, StepReport
from fsl_jax.training.planning import kind_of
from fsl_jax.training.preparation import splits_of
from fsl_jax.training.run import require_runnable
from fsl_jax.training.run_folder import folder_of_seed, read_run, runs_of_seeds
from fsl_jax.training.sharding import episode_mesh


def run_training(options: argparse.Namespace) -> None:
    _join_hosts(options)
    fewest = min(hosts.share(jax.local_device_count()))  # every host gives as many
    name = options.method.rpartition(":")[2]
    out = options.out or _default_folder(name, reuse=options.resume or options.overwrite)
    runs = _each_run(options, out)
    with hosts.together():
        for run in runs if hosts.is_first() else ():  # so that no later seed is refused hours on
            require_range("seed", run.seed, 0, 2**31 - 1)
            succession.require_usable(run.out, resume=run.resume, overwrite=run.overwrite)
    planned = partial(
        plan_of, devices=fewest * jax.process_count(), dataset=cache(partial(_open, options))
    )
    if options.dry_run:
        for run in runs[1:]:
            splits_of(planned(run), run.test)  # it refuses what this seed's run would
        return _print_plan(name, planned(runs[0]), runs[0], options)
    for run in runs:
        _train(name, planned(run), run)
    if options.seeds and hosts.is_first():
        print()
        print_table([(out.resolve().name, run.out) for run in runs])


def _each_run(options: argparse.Namespace, out: Path) -> list[argparse.Namespace]:
    """The options of each. From a folder of several seeds, each starts from its own."""

    def changed(**changes: object) -> argparse.Namespace:
        return argparse.Namespace(**vars(options) | changes)

    def init_of(seed: int) -> str | None:
        if not (options.init and runs_of_seeds(Path(options.init))):
            return options.init
        if not (own := folder_of_seed(Path(options.init), seed)).is_dir():
            raise InputError(f"--init has a run for each of several seeds, but no {own}")
        return str(own)

    if not options.seeds:
        return [changed(out=out, init=init_of(options.seed))]
    if len(set(options.seeds)) < len(options.seeds):
        raise InputError("--seeds names one seed twice")
    if read_run(out):
        raise InputError(f"{out} holds a single run, so --seeds needs another --out")
    return [
        changed(
            seed=seed,
            out=folder_of_seed(out, seed),
            init=init_of(seed),
            tensorboard=options.tensorboard and folder_of_seed(options.tensorboard, seed),
        )
        for seed in options.seeds
    ]


def _print_plan(
    name: str, request: Plan, options: argparse.Namespace, typed: argparse.Namespace
) -> None:
    """As a file that `--config` takes, with the rest in comments. `options` are the first run's."""
    seed = options.evaluation_seed
    if seed is None:
        seed = succession.begun_in(options.out if options.resume else None).evaluation_seed
    require_runnable(request, options.out, options.episodes, seed)
    splits = splits_of(request, options.test)
    print(f"# {_announcement(name, request, options.out)}")
    for split, names in splits.items():
        images = sum(request.dataset.sizes_of(names).values())
        print(f"# {split}: {len(names):,} classes, with {images:,} images")
    flags = {"episodes": options.episodes, "evaluation_seed": seed, "test": options.test}
    if typed.seeds:
        flags |= {"seed": None, "seeds": typed.seeds}
        flags |= {"init": typed.init} if typed.init else {}
    print(config_text(request, flags), end="")


def _train(name: str, request: Plan, options: argparse.Namespace) -> None:
    out = options.out
    with Meter(request.recipe.steps, "step") as meter, event_log(options.tensorboard) as log:
        validation = ""
        announced = False

        def report(progress: StepReport) -> None:
            nonlocal validation, announced
            if not announced:
                say(_announcement(name, request, out))
                announced = True
            if (accuracy := progress.validation_accuracy) is not None:
                validation = f"  validation {accuracy:.2%}"
                log(progress.step, {"validation_accuracy": accuracy})
            if accuracy is not None or progress.step % LOG_STEPS == 0:
                log(progress.step, progress.metrics)
            detail = f"loss {progress.loss:.4f}{validation}"
            meter.update(progress.step, detail, important=accuracy is not None)

        outcome = run_plan(
            request,
            out,
            episodes=options.episodes,
            resume=options.resume,
            overwrite=options.overwrite,
            command=options.command,
            report=report,
            evaluation_seed=options.evaluation_seed,
            test=options.test,
        )
    if outcome:
        print(text.headline(outcome.result))
        if usual := outcome.result.get("default_head"):
            print(text.default_head_line(usual))
        if figures := outcome.result.get("verification"):
            print(text.verification_report(figures))
        sys.stdout.flush()
        say(f"the model, its result and its plots are in {text.printable(str(out))}")


def plan_of(
    options: argparse.Namespace, devices: int = 1, dataset: Callable[[], Dataset] | None = None
) -> Plan:
    with hosts.together():
        kind, backbone, init = typed_kind(options.method), options.backbone, options.init
        if backbone and ":" in backbone and not Path(backbone).exists():
            backbone = import_class(backbone)
        if init:
            own = [kind, backbone] if isinstance(backbone, type) else [kind]
            init = load_model(init, method=own)
    names = ["way", "shot", "query", "min_way", "min_shot", "seed", "split_seed", "width"]
    names += ["image_size", "colour", "framing"]
    given = {name: getattr(options, name) for name in names} | given_settings(options)
    if options.all_devices:
        if "episodes_per_step" in given:
            raise InputError("--all-devices sets --episodes-per-step; give only one of them")
        given["episodes_per_step"] = max(devices, 2)
    return plan(
        kind,
        dataset or partial(_open, options),
        options.recipe,
        init=init,
        backbone=backbone,
        resuming=options.out if options.resume else None,
        **given,
    )


def typed_kind(typed: str) -> type[Method]:
    return kind_of(import_class(typed) if ":" in typed else typed)


def _join_hosts(options: argparse.Namespace) -> None:
    by_hand = (options.coordinator, options.processes, options.process_id)
    if by_hand.count(None) not in (0, 3):
        raise InputError("--coordinator, --processes and --process-id go together")
    if options.coordinator and not 0 <= options.process_id < options.processes:
        raise InputError("--process-id must be from 0 to one less than --processes")
    if options.distributed or options.coordinator:
        jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            # Only the first host writes it, and then would not meet the others as they compile.
            jax.config.update("jax_enable_compilation_cache", False)
        try:
            jax.distributed.initialize(*by_hand)
        except ValueError as error:
            raise InputError(f"cannot join the other hosts: {error}") from error


def _open(options: argparse.Namespace) -> Dataset:
    try:
        return open_dataset(
            options.data or "omniglot",
            skip_unreadable=options.skip_unreadable,
            splits=options.splits,
            leaf_classes=options.leaf_classes,
            impostors=options.impostors,
        )
    except UnreachableError as error:
        if options.data or options.splits:
            raise
        warnings.warn(
            f"{error}\nTraining on the synthetic set `glyphs` instead.", FewShotWarning, 1
        )
        return open_dataset("glyphs")


def _default_folder(name: str, reuse: bool) -> Path:
    """The first free name, or with `reuse` the last one taken."""
    paths = itertools.pairwise(
        Path("runs", f"{name}-{n}" if n > 1 else name) for n in itertools.count(1)
    )
    return next(path for path, following in paths if not (following if reuse else path).exists())


def _announcement(name: str, request: Plan, out: Path) -> str:
    recipe, colour = request.recipe, request.preprocessing.colour
    height, width, _ = request.preprocessing.shape
    devices = episode_mesh(recipe.episodes_per_step).size
    idle = (
        "; most are idle, and --all-devices uses them" if 2 * devices < jax.device_count() else ""
    )
    return text.printable(
        f"training {name} on {request.dataset.name} ({width}×{height}, {colour}) "
        f"into {out}: each step has {counted(recipe.episodes_per_step, 'episode')}, each "
        f"{task_name(vars(recipe.shape))} "
        f"with {counted(recipe.train_query, 'query', 'queries')} a class, "
        f"on {devices} of {counted(jax.device_count(), jax.default_backend() + ' device')}{idle}"
    )
