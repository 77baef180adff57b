"""Everything that a run needs in order to go on, saved with Orbax and verified on the way back."""

import dataclasses
import json
import logging
import shutil
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax

from fsl_jax.errors import FewShotWarning, InputError, first_line
from fsl_jax.naming import argument
from fsl_jax.system.files import digest_of, writing

KEPT = 2  # the earlier one stands in if the later is damaged
UNFINISHED = "*.orbax-checkpoint-tmp*"


@dataclass
class History:
    """`rows` are the lines of `metrics.jsonl`; `unlogged` has the metrics of the steps since."""

    rows: list[dict[str, float]] = field(default_factory=list)
    unlogged: dict[str, list[float]] = field(default_factory=dict)
    best_step: int = 0
    best_accuracy: float = -1.0
    seconds: float = 0.0


def save_checkpoint(folder: Path, step: int, arrays: Any, history: History) -> None:
    """Earlier checkpoints are removed only once this one is complete."""
    from orbax.checkpoint import args  # it takes a second, which the first step need not wait

    record = dataclasses.asdict(history)
    content = args.Composite(
        arrays=args.StandardSave(_named(arrays)),
        history=args.JsonSave(record | {"sha256": _digest(arrays, record)}),
    )
    try:
        folder.mkdir(exist_ok=True)
        for unfinished in folder.glob(UNFINISHED):
            shutil.rmtree(unfinished)
        _checkpointer().save((folder / str(step)).resolve(), args=content)
        for earlier in saved_in(folder)[:-KEPT]:
            shutil.rmtree(earlier)
    except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
        raise InputError(
            f"cannot write a checkpoint in {folder}: the disk is full or refuses it. "
            f"Any earlier checkpoint is kept, so make room and pass {argument('resume', True)}"
        ) from error


def restore_checkpoint(folder: Path, like: Any) -> tuple[Any, History] | None:
    """The latest sound checkpoint, or None if none was ever saved."""
    damaged: dict[Path, str] = {}
    for path in reversed(saved_in(folder)):
        try:
            found = _read(path, like)
        except Exception as error:  # Orbax raises bare exceptions too
            cause = first_line(error)[:200]
            damaged[path] = f"the checkpoint {path} is damaged ({cause})"
            continue
        for later, message in damaged.items():
            warnings.warn(f"{message}; going on from step {path.name}", FewShotWarning, 2)
            with writing(later):
                shutil.rmtree(later)  # its step will be saved again
        return found
    if damaged:
        raise InputError(
            f"{'; '.join(damaged.values())}, and there is no earlier one. "
            f"{argument('overwrite', True)} in place of {argument('resume', True)} starts it again"
        )
    return None


def saved_in(folder: Path) -> list[Path]:
    """In the order of their steps."""
    found = [path for path in folder.glob("*") if path.name.isdecimal() and path.is_dir()]
    return sorted(found, key=lambda path: int(path.name))


def _read(path: Path, like: Any) -> tuple[Any, History]:
    from orbax.checkpoint import args

    wanted = args.Composite(arrays=args.StandardRestore(_named(like)), history=args.JsonRestore())
    saved = _checkpointer().restore(path.resolve(), args=wanted)
    leaves, record = [saved.arrays[name] for name in _named(like)], dict(saved.history)
    stored = record.pop("sha256", None)  # version 1 has none
    if stored not in (None, _digest(leaves, record)):
        raise ValueError("its checksum is wrong")
    return jax.tree.unflatten(jax.tree.structure(like), leaves), History(**record)


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp

    logging.getLogger("absl").setLevel(logging.CRITICAL)
    alone = ocp.options.MultiprocessingOptions(active_processes={0})
    options = ocp.CompositeOptions(multiprocessing_options=alone)
    handler = ocp.CompositeCheckpointHandler(composite_options=options)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _named(tree: Any) -> dict[str, Any]:
    return {f"{index:04}": leaf for index, leaf in enumerate(jax.tree.leaves(tree))}


def _digest(arrays: Any, record: dict[str, Any]) -> str:
    return digest_of([json.dumps(record, sort_keys=True).encode(), *jax.tree.leaves(arrays)])
