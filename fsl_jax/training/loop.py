"""The loop around the step: logging, validation, checkpoints and interruption."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all

from fsl_jax.episodes import ImageBank
from fsl_jax.errors import DivergedError
from fsl_jax.methods.base import Method, Variables
from fsl_jax.training import run_folder
from fsl_jax.training.checkpoints import Checkpoints, History
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.sharding import episode_mesh, replicate, to_host
from fsl_jax.training.step import TrainState, make_step

LOG_STEPS = 20
CHECKPOINT_SECONDS = 25


class Progress(NamedTuple):
    step: int
    steps: int
    loss: float
    validation_accuracy: float | None


class Interrupted(KeyboardInterrupt):
    """A signal ended the run, after its state was saved."""

    def __init__(self, step: int, signal_number: int) -> None:
        super().__init__(f"stopped and saved at step {step}; pass --resume to go on")
        self.signal_number = signal_number


@dataclass
class Loop:
    """Every process steps. The first alone validates, reports and writes."""

    method: Method
    recipe: Recipe
    folder: Path
    validate: Callable[[Variables], float]
    report: Callable[[Progress], None]

    def run(self, start: TrainState, bank: ImageBank) -> tuple[Variables, History]:
        """The variables that did best on validation, and the history of the whole run."""
        mesh, leader = episode_mesh(self.recipe.episodes_per_step), jax.process_index() == 0
        self._checkpoints, self._best = (
            Checkpoints(self.folder / run_folder.CHECKPOINTS),
            start.variables,
        )
        self._history = History()
        if leader:
            if saved := self._checkpoints.restore((start, self._best)):
                (start, self._best), self._history = saved
            run_folder.write_metrics(self.folder, self._history.rows)
        if jax.process_count() > 1:
            start = broadcast_one_to_all(start)
        updates = updates_per_call(self.recipe)
        step = make_step(self.method, self.recipe, mesh=mesh, updates=updates)
        state, bank = replicate((start, bank), mesh)
        self._saved_at = time.monotonic()
        with _deferred_signals(leader) as signals:
            for done in range(int(start.step) + updates, self.recipe.steps + 1, updates):
                state, on_device = step(state, bank)
                metrics = {name: np.asarray(values) for name, values in to_host(on_device).items()}
                finite = np.isfinite(metrics["loss"] + metrics["gradient_norm"])
                if not finite.all():
                    raise DivergedError(done - updates + 1 + int(finite.argmin()))
                if leader:
                    self._after_step(done, state, metrics, signals)
        return self._best, self._history

    def _after_step(
        self, done: int, state: TrainState, metrics: dict[str, np.ndarray], signals: list[int]
    ) -> None:
        history, validating = self._history, done in validation_steps(self.recipe)
        for name, values in metrics.items():
            history.unlogged.setdefault(name, []).extend(values.tolist())
        loss = float(np.mean(history.unlogged["loss"]))
        if validating or done % LOG_STEPS == 0:
            row = {"step": done} | {
                k: float(np.mean(v)) for k, v in sorted(history.unlogged.items())
            }
            if validating:
                row["validation_accuracy"] = self._validate(done, state)
            history.rows.append(row)
            history.unlogged.clear()
            run_folder.append_metrics(self.folder, row)
        accuracy = history.rows[-1]["validation_accuracy"] if validating else None
        self.report(Progress(done, self.recipe.steps, loss, accuracy))
        stopping = list(signals)  # one that arrives later waits for the next step
        if validating or stopping or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
            self._save(done, state)
        if stopping:
            raise Interrupted(done, stopping[0])

    def _validate(self, done: int, state: TrainState) -> float:
        variables = _finite(to_host(state), done).variables
        accuracy = self.validate(variables)
        if accuracy >= self._history.best_accuracy:
            self._best, self._history.best_step, self._history.best_accuracy = (
                variables,
                done,
                accuracy,
            )
        return accuracy

    def _save(self, done: int, state: TrainState) -> None:
        now = time.monotonic()
        self._history.seconds += now - self._saved_at
        self._saved_at = now
        self._checkpoints.save(done, (_finite(to_host(state), done), self._best), self._history)


def updates_per_call(recipe: Recipe) -> int:
    """An accelerator finishes a step faster than Python can start the next."""
    return 1 if jax.default_backend() == "cpu" else math.gcd(LOG_STEPS, recipe.steps)


def validation_steps(recipe: Recipe) -> set[int]:
    interval = LOG_STEPS * math.ceil(recipe.steps / recipe.validations / LOG_STEPS)
    return {*range(interval, recipe.steps, interval), recipe.steps}


def _finite(state: TrainState, step: int) -> TrainState:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
        raise DivergedError(step)
    return state


@contextmanager
def _deferred_signals(wanted: bool) -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that a step or a save is never cut in half."""
    caught: list[int] = []
    able = wanted and threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if able else ()
    before = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
