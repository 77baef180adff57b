"""Everything that a run needs in order to go on, saved with Orbax."""

import dataclasses
import logging
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import jax

from fsl_jax.errors import InputError


@dataclass
class History:
    """`rows` are the lines of `metrics.jsonl`; `unlogged` has the metrics of the steps since."""

    rows: list[dict[str, float]] = field(default_factory=list)
    unlogged: dict[str, list[float]] = field(default_factory=dict)
    best_step: int = 0
    best_accuracy: float = -1.0
    seconds: float = 0.0


class Checkpoints:
    """The latest checkpoint only. It replaces the one before once it is complete."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def save(self, step: int, arrays: Any, history: History) -> None:
        from orbax.checkpoint import args

        content = args.Composite(
            arrays=args.StandardSave(_named(arrays)),
            history=args.JsonSave(dataclasses.asdict(history)),
        )
        try:
            self._manager.save(step, args=content)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError
            raise InputError(
                f"cannot write a checkpoint in {self.folder}: the disk is full or refuses it. "
                "Any earlier checkpoint is kept, so make room and pass --resume"
            ) from error

    def restore(self, like: Any) -> tuple[Any, History] | None:
        if not self.folder.exists() or (step := self._manager.latest_step()) is None:
            return None
        from orbax.checkpoint import args

        wanted = args.Composite(
            arrays=args.StandardRestore(_named(like)), history=args.JsonRestore()
        )
        try:
            saved = self._manager.restore(step, args=wanted)
            leaves = [saved.arrays[name] for name in _named(like)]
            return jax.tree.unflatten(jax.tree.structure(like), leaves), History(**saved.history)
        except Exception as error:  # Orbax raises bare exceptions too
            cause = str(error).splitlines()[0][:200]
            raise InputError(f"the checkpoint in {self.folder} is damaged: {cause}") from error

    @cached_property
    def _manager(self) -> Any:
        # Imported here because it takes a second, which the first step need not wait for.
        import orbax.checkpoint as ocp

        logging.getLogger("absl").setLevel(logging.CRITICAL)
        self.folder.mkdir(exist_ok=True)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1,
            create=False,
            enable_async_checkpointing=False,
            cleanup_tmp_directories=True,
            multiprocessing_options=ocp.options.MultiprocessingOptions(active_processes={0}),
        )
        return ocp.CheckpointManager(self.folder, options=options)


def _named(tree: Any) -> dict[str, Any]:
    return {f"{index:04}": leaf for index, leaf in enumerate(jax.tree.leaves(tree))}
