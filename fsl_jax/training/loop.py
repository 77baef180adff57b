"""The loop around the step: logging, validation, checkpoints and interruption."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from fsl_jax.episodes import ImageBank
from fsl_jax.errors import DivergedError
from fsl_jax.methods.base import Metrics, Variables
from fsl_jax.naming import argument
from fsl_jax.system.memory import GrowthWatch, release_freed_memory
from fsl_jax.system.signals import Interrupted, handled_by
from fsl_jax.training import averaging, hosts, run_folder
from fsl_jax.training.checkpoints import History, restore_checkpoint, save_checkpoint
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.run_folder import CHECKPOINTS
from fsl_jax.training.sharding import episode_mesh, from_first_host, replicate, to_host
from fsl_jax.training.update import TrainState

LOG_STEPS = 20
CHECKPOINT_SECONDS = 25


class StepReport(NamedTuple):
    step: int
    steps: int
    loss: float
    validation_accuracy: float | None
    metrics: Mapping[str, float] = {}


@dataclass
class Loop:
    """Every process steps. The first alone validates, reports and writes."""

    step: Callable[[TrainState, ImageBank], tuple[TrainState, Metrics]]
    recipe: Recipe
    folder: Path
    validate: Callable[[Variables], float]
    report: Callable[[StepReport], None]

    def run(self, start: TrainState, bank: ImageBank) -> tuple[Variables, History]:
        """The variables that did best on validation, and the history of the whole run."""
        self._best, self._history = averaging.for_use(start.variables), History()
        signals: list[int] = []  # put off, so that a step or a save is never cut in half
        with handled_by(signals.append):
            with hosts.together():
                start = self._restored(start) if hosts.is_first() else start
            mesh, updates = (
                episode_mesh(self.recipe.episodes_per_step),
                updates_per_call(self.recipe),
            )
            state, bank = from_first_host(start, mesh), replicate(bank, mesh, copy=False)
            release_freed_memory()
            self._saved_at, memory = time.monotonic(), GrowthWatch()
            for done in range(int(to_host(state.step)) + updates, self.recipe.steps + 1, updates):
                state, on_device = self.step(state, bank)
                metrics = to_host(on_device)
                memory.after_step()
                finite = np.isfinite(metrics["loss"] + metrics["gradient_norm"])
                if not finite.all():
                    raise DivergedError(done - updates + 1 + int(finite.argmin()))
                self._after_step(done, state, metrics, signals)
        return self._best, self._history

    def _restored(self, start: TrainState) -> TrainState:
        if saved := restore_checkpoint(self.folder / CHECKPOINTS, (start, self._best)):
            (start, self._best), self._history = saved
        run_folder.write_metrics(self.folder, self._history.rows)
        return start

    def _after_step(
        self, done: int, state: TrainState, metrics: Metrics, signals: list[int]
    ) -> None:
        validating = done in validation_steps(self.recipe)
        with hosts.together():
            if hosts.is_first():
                self._log(done, state, metrics, validating)
        stopping = [number for caught in hosts.share(list(signals)) for number in caught]
        with hosts.together():
            overdue = time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
            if hosts.is_first() and (validating or stopping or overdue):
                self._save(done, state)
        if stopping:
            message = f"stopped and saved at step {done}; pass {argument('resume', True)} to go on"
            raise Interrupted(message, stopping[0])

    def _log(self, done: int, state: TrainState, metrics: Metrics, validating: bool) -> None:
        history = self._history
        for name, values in metrics.items():
            history.unlogged.setdefault(name, []).extend(values.tolist())
        means = {name: float(np.mean(values)) for name, values in sorted(history.unlogged.items())}
        accuracy = self._validate(done, state) if validating else None
        if validating or done % LOG_STEPS == 0:
            row = {"step": done, **means}
            if accuracy is not None:
                row["validation_accuracy"] = accuracy
            history.rows.append(row)
            history.unlogged.clear()
            run_folder.append_metrics(self.folder, row)
        self.report(StepReport(done, self.recipe.steps, means["loss"], accuracy, means))

    def _validate(self, done: int, state: TrainState) -> float:
        variables = averaging.for_use(_finite(to_host(state), done).variables)
        accuracy = self.validate(variables)
        if accuracy >= self._history.best_accuracy:
            self._best = variables
            self._history.best_step, self._history.best_accuracy = done, accuracy
        return accuracy

    def _save(self, done: int, state: TrainState) -> None:
        now = time.monotonic()
        self._history.seconds += now - self._saved_at
        self._saved_at = now
        arrays = _finite(to_host(state), done), self._best
        save_checkpoint(self.folder / CHECKPOINTS, done, arrays, self._history)


def updates_per_call(recipe: Recipe) -> int:
    """An accelerator finishes a step faster than Python can start the next."""
    return 1 if jax.default_backend() == "cpu" else math.gcd(LOG_STEPS, recipe.steps)


def validation_steps(recipe: Recipe) -> set[int]:
    interval = LOG_STEPS * math.ceil(recipe.steps / recipe.validations / LOG_STEPS)
    return {*range(interval, recipe.steps, interval), recipe.steps}


def _finite(state: TrainState, step: int) -> TrainState:
    """An optimiser's state may hold an infinity on purpose, as the best loss so far."""
    sound = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state.variables))
    if not sound or any(np.isnan(leaf).any() for leaf in jax.tree.leaves(state.optimiser)):
        raise DivergedError(step)
    return state
