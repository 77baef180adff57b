"""Results side by side: a row for each model, a column for each task, and differences."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.errors import InputError
from fsl_jax.evaluation.statistics import Z95
from fsl_jax.naming import UNTRAINED, task_name


class RunResult(NamedTuple):
    """`result` is a run's or an evaluation's, from `path`. Entries of one `name` share a row."""

    path: str
    name: str | None
    result: Mapping[str, Any]


class Task(NamedTuple):
    """`data` is a digest of the images. For a built-in set or an older result, it is the name."""

    data: str
    shape: str
    split: str


class Cell(NamedTuple):
    """One row's `entries` for one task. Each figure is None where it cannot be known.

    `ci95` covers the episodes, and `seed_spread` is the standard deviation over training `seeds`.
    `difference` is from the column's first cell, on the same episodes. Its `paired_ci95` covers
    the episodes and the seeds, and so takes two seeds or more of each trained model.
    """

    entries: list[RunResult]
    seeds: int
    accuracy: float
    ci95: float
    seed_spread: float | None
    difference: float | None
    paired_ci95: float | None


def side_by_side(entries: Sequence[RunResult]) -> list[dict[Task, Cell]]:
    """Entries with no name share a row if their training differs only in its seeds."""
    for entry in entries:
        if not _is_result(entry.result):
            raise InputError(f"{entry.path} is JSON of another shape than a result from fsl-jax")
    firsts: dict[Task, list[RunResult]] = {}
    rows = []
    for row in _grouped(entries, lambda entry: entry.name or _model_of(entry)).values():
        cells = _grouped(row, _task_of)
        rows.append({task: _cell(own, firsts.setdefault(task, own)) for task, own in cells.items()})
    return rows


def _is_result(result: Mapping[str, Any]) -> bool:
    """Older results lack some fields."""
    kinds: dict[Any, tuple[str, ...]] = {
        str: ("method", "backbone", "head", "data", "split"),
        int: ("way", "shot", "query", "seed", "views"),
        str | None: ("data_digest",),
        bool: ("synthetic", "transductive"),
        int | float: ("accuracy", "ci95"),
        dict: ("per_class",),
    }
    match whole := {"head": "model", "episode_accuracies": [0], "views": 1, **result}:
        case {
            "training": {"seed": int() | str() | None, "settings": str() | None},
            "episode_accuracies": [_, *_] as episodes,
        }:
            return all(isinstance(each, int | float) for each in episodes) and all(
                isinstance(whole.get(name), kind) for kind, names in kinds.items() for name in names
            )
    return False


def _cell(entries: list[RunResult], baseline: list[RunResult]) -> Cell:
    if len({_model_of(entry) for entry in entries}) > 1:
        raise InputError(
            f"the results named {entries[0].name} differ in more than their seeds, for one task; "
            "give them names of their own"
        )
    by_seed, ours, theirs = _by_seed(entries), _by_episodes(entries), _by_episodes(baseline)
    spread = float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None
    ci95 = float(np.mean([entry.result["ci95"] for entry in entries]))
    if ours:
        ci95 = Z95 * _variance_of_mean(np.concatenate(list(ours.values()))) ** 0.5
    difference = paired = None
    if entries is not baseline and ours and ours.keys() == theirs.keys():
        gaps = np.concatenate([ours[episodes] - theirs[episodes] for episodes in ours])
        trained = [_by_seed(side) for side in (entries, baseline) if _is_trained(side[0])]
        difference, paired = float(gaps.mean()), _welch([gaps, *trained])
    return Cell(entries, len(by_seed), float(by_seed.mean()), ci95, spread, difference, paired)


def _welch(samples: list[np.ndarray]) -> float | None:
    """The 95% half-width for a sum of the samples' means (Welch, 1947)."""
    from scipy.special import stdtrit

    if min(map(len, samples)) < 2:
        return None
    variances = np.array([_variance_of_mean(sample) for sample in samples])
    if not variances.any():
        return 0.0
    freedom = variances.sum() ** 2 / np.sum(variances**2 / [len(each) - 1 for each in samples])
    return float(stdtrit(freedom, 0.975) * variances.sum() ** 0.5)


def _variance_of_mean(values: np.ndarray) -> float:
    return float(values.var(ddof=1) / len(values)) if len(values) > 1 else Z95**-2


def _by_seed(entries: Sequence[RunResult], figure: str = "accuracy") -> np.ndarray:
    """A model that was measured twice counts once."""

    def model(entry: RunResult) -> str:
        return repr([entry.result["training"].get(name) for name in ("seed", "init")])

    groups = _grouped(entries, model)
    return np.array([np.mean([e.result[figure] for e in group], 0) for group in groups.values()])


def _by_episodes(entries: Sequence[RunResult]) -> dict[str, np.ndarray]:
    """Each episode's accuracy, as the mean of the models that met it. Older runs lack it."""
    if not all("episode_accuracies" in entry.result for entry in entries):
        return {}

    def episodes(entry: RunResult) -> str:
        result = entry.result
        count = len(result["episode_accuracies"])
        return repr([result["query"], result["seed"], sorted(result["per_class"]), count])

    return {
        met: _by_seed(group, "episode_accuracies").mean(axis=0)
        for met, group in _grouped(entries, episodes).items()
    }


def _is_trained(entry: RunResult) -> bool:
    return entry.result["method"] not in UNTRAINED


def _model_of(entry: RunResult) -> tuple[Any, ...]:
    result = entry.result
    settings = result["training"]["settings"] or entry.name or entry.path
    return settings, result.get("head", "model"), result["transductive"]


def _task_of(entry: RunResult) -> Task:
    result = entry.result
    return Task(result.get("data_digest") or result["data"], task_name(result), result["split"])


def _grouped(
    entries: Sequence[RunResult], key: Callable[[RunResult], Hashable]
) -> dict[Any, list[RunResult]]:
    groups: dict[Any, list[RunResult]] = {}
    for entry in entries:
        groups.setdefault(key(entry), []).append(entry)
    return groups
