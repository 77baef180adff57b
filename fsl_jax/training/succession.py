"""Starting, resuming or replacing the run in a folder, with nothing of the user's lost.

A run that replaces another works in a sub-folder, and moves up only once it is whole.
"""

import json
import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fsl_jax import migrations
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.methods.description import differences
from fsl_jax.models.file import MODEL_FILE, peek
from fsl_jax.naming import argument, either
from fsl_jax.reports import PLOT_SUFFIXES, RUN_PLOTS
from fsl_jax.system.files import PathLike, writing
from fsl_jax.system.outputs import MARK
from fsl_jax.training import checkpoints, hosts, run_folder
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.run_folder import CHECKPOINTS, METRICS, PLOTS, RESULT, RUN, SPLITS

REPLACEMENT = ".replacement"
MOVING = "moving"  # in the replacement, once it is whole: the list of what moves up


class Begun(NamedTuple):
    """What stands in for the defaults in a run that is resumed."""

    split_seed: int = 0
    evaluation_seed: int = 0
    preprocessing: Preprocessing | None = None
    recipe: Recipe = Recipe()
    method: Mapping[str, Any] | None = None


def begun_in(folder: PathLike | None) -> Begun:
    """Every host calls this, and gets what the first one finds."""
    if folder is None:
        return Begun()
    found = run_folder.read_run(Path(folder, REPLACEMENT)) or run_folder.read_run(Path(folder))
    run = hosts.share(found)[0]
    if not run or run["format_version"] > run_folder.FORMAT_VERSION:
        return Begun()
    settings = migrations.run_settings(run)
    seeds = settings["split_seed"], settings["evaluation_seed"]
    begun = Begun(*seeds, Preprocessing(**settings["preprocessing"]))
    if migrations.had_other_defaults(run):
        return begun._replace(recipe=Recipe(**settings["recipe"]), method=settings["method"])
    return begun


def require_usable(folder: Path, *, resume: bool, overwrite: bool) -> None:
    """It only reads, so a refusal leaves the folder as it was."""
    if (folder / REPLACEMENT / MOVING).exists():
        return  # half moved; `begin` finishes that, and asks again
    with writing(folder):
        foreign = _foreign(folder)
    if foreign:
        raise InputError(
            f"{foreign} was not made by a run in this folder, so it is kept; "
            f"move it, or choose another {argument('out')}"
        )
    if seeds := run_folder.runs_of_seeds(folder):
        raise InputError(
            f"{folder} holds the runs of several seeds, such as {seeds[0].name}; "
            f"{either(command='give --seeds, or ', python='')}choose another {argument('out')}"
        )
    if run_folder.read_run(folder) and not (resume or overwrite):
        raise InputError(
            f"{folder} already holds a run; pass {argument('resume', True)} to go on with it, "
            f"{argument('overwrite', True)} to replace it, or another {argument('out')}"
        )


def begin(
    folder: Path,
    settings: Mapping[str, Any],
    splits: Mapping[str, Any],
    *,
    resume: bool,
    overwrite: bool,
) -> Path:
    """The folder to work in, with its `run.json` and `splits.json`."""
    _move_up(folder)
    require_usable(folder, resume=resume, overwrite=overwrite)
    replacement = folder / REPLACEMENT
    runs = {place: run for place in (replacement, folder) if (run := run_folder.read_run(place))}
    if resume and runs:
        changes = {place: _changes(place, run, settings) for place, run in runs.items()}
        place = min(changes, key=lambda place: len(changes[place]))
        if _only_pixels_differ(place, runs[place], splits, changes[place]):
            message = (
                "the images differ from those that this run began with: either they were changed, "
                "or this release reads some of them better"
            )
            warnings.warn(message, FewShotWarning, 3)
        elif changes[place] and not overwrite:
            raise InputError(
                f"cannot resume {folder} with other settings or data: {'; '.join(changes[place])}. "
                f"To train it further, give it as {argument('init')} to a new run"
            )
        if not (changes[place] and overwrite):
            run_folder.write_json(place / SPLITS, splits)
            return place
    if replacement in runs:
        with writing(replacement):
            shutil.rmtree(replacement)
    place = replacement if runs else folder
    run_folder.record_run(place, settings)
    run_folder.write_json(place / SPLITS, splits)
    return place


def finish(folder: Path, place: Path) -> None:
    if place != folder:
        names = [path.relative_to(place).as_posix() for path in _written(place)]
        run_folder.write_json(place / MOVING, names)
        _move_up(folder)


def _move_up(folder: Path) -> None:
    """It can be repeated after a kill at any point, and the folder is never without a model."""
    replacement = folder / REPLACEMENT
    if not (names := run_folder.read_json(replacement / MOVING)):
        return
    with writing(folder):
        for old in _written(folder):
            name = old.relative_to(folder).as_posix()
            if name not in names or (old.is_dir() and (replacement / name).exists()):
                shutil.rmtree(old) if old.is_dir() else old.unlink()
        for new in _written(replacement):
            target = folder / new.relative_to(replacement)
            target.parent.mkdir(exist_ok=True)
            new.replace(target)
        shutil.rmtree(replacement)


def _written(folder: Path) -> list[Path]:
    """What a run writes, and nothing else that the user keeps beside it."""
    files = [folder / name for name in (MODEL_FILE, RESULT, METRICS, SPLITS, RUN)]
    plots = [folder / PLOTS / (name + suffix) for name in RUN_PLOTS for suffix in PLOT_SUFFIXES]
    saved = checkpoints.saved_in(folder / CHECKPOINTS)
    return [path for path in (*files, *plots, *saved) if path.exists()]


def _foreign(folder: Path) -> Path | None:
    """Something with the name of a run's output that this folder's run did not write."""
    if not (run := run_folder.read_run(folder)):
        names = (RUN, MODEL_FILE, RESULT, METRICS, SPLITS, CHECKPOINTS, PLOTS)
        return next((folder / name for name in names if (folder / name).exists()), None)
    if (model := folder / MODEL_FILE).exists():
        stored = peek(model) or {"origin": {}, "extra": {}}
        began = {name: run["settings"].get(name) for name in ("seed", "recipe")}
        if stored["extra"] or differences(began, stored["origin"]):
            return model
    if (result := folder / RESULT).exists() and "best_step" not in (
        run_folder.read_json(result) or ()
    ):
        return result
    pdfs = [path for path in _written(folder) if path.suffix == ".pdf"]  # version 1 drew none
    return next((path for path in pdfs if MARK.encode() not in path.read_bytes()), None)


def _only_pixels_differ(
    place: Path, run: Mapping[str, Any], splits: Mapping[str, Any], changes: list[str]
) -> bool:
    same_classes = run_folder.read_json(place / SPLITS) == splits
    only_data = bool(changes) and all(change.startswith("data.") for change in changes)
    return migrations.reads_pictures_otherwise(run) and same_classes and only_data


def _changes(place: Path, run: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    if run["format_version"] > run_folder.FORMAT_VERSION:
        raise InputError(
            f"cannot resume {place}: its format version is {run['format_version']}; upgrade fsl-jax"
        )
    stored, now = migrations.compared_settings(run), run_folder.environment()
    if any(run.get(name) != now[name] for name in now):  # the same code may lower otherwise
        stored.pop("own_programs", None)
    return differences(stored, json.loads(json.dumps(settings)))
