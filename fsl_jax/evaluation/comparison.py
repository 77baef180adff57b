"""Several runs side by side: the spread over seeds, and differences on the same episodes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.evaluation.statistics import Z95


class Run(NamedTuple):
    """`settings` are those of `run.json`, and `result` is `result.json`."""

    name: str
    settings: Mapping[str, Any]
    result: Mapping[str, Any]


class Line(NamedTuple):
    """Runs that differ only in `seed`. Each figure is None where it cannot be known.

    `ci95` covers the episodes, and `seed_spread` is the standard deviation over the seeds.
    `difference` is from the first line, on the same episodes, with its own `paired_ci95`.
    """

    runs: list[Run]
    accuracy: float
    ci95: float
    seed_spread: float | None
    difference: float | None
    paired_ci95: float | None


def compare_runs(runs: Sequence[Run]) -> list[Line]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(_but_for_seeds(run), []).append(run)
    first = next(iter(groups.values()))
    return [_line(group, None if group is first else first) for group in groups.values()]


def _line(runs: list[Run], baseline: list[Run] | None) -> Line:
    accuracies = [run.result["accuracy"] for run in runs]
    spread = float(np.std(accuracies, ddof=1)) if len(runs) > 1 else None
    ours, theirs = _by_episodes(runs), _by_episodes(baseline or [])
    ci95 = float(np.mean([run.result["ci95"] for run in runs]))
    if ours:
        ci95 = _ci95(np.concatenate(list(ours.values())))
    difference = paired = None
    if ours and ours.keys() == theirs.keys():
        gaps = np.concatenate([ours[episodes] - theirs[episodes] for episodes in ours])
        difference, paired = float(gaps.mean()), _ci95(gaps)
    return Line(runs, float(np.mean(accuracies)), ci95, spread, difference, paired)


def _by_episodes(runs: Sequence[Run]) -> dict[str, np.ndarray]:
    """Each episode's accuracy, as the mean of the runs that met it. Older runs did not keep it."""
    if not all("episode_accuracies" in run.result for run in runs):
        return {}
    met: dict[str, list[list[float]]] = {}
    for run in runs:
        facts = [run.result[n] for n in ("data", "split", "way", "shot", "query", "seed")]
        facts += [sorted(run.result["per_class"]), len(run.result["episode_accuracies"])]
        met.setdefault(repr(facts), []).append(run.result["episode_accuracies"])
    return {episodes: np.mean(each, axis=0) for episodes, each in met.items()}


def _but_for_seeds(run: Run) -> str:
    settings = {k: v for k, v in run.settings.items() if "seed" not in k and k != "data"}
    return repr([settings, run.result["data"], run.result["split"]])


def _ci95(values: np.ndarray) -> float:
    return float(Z95 * values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else 1.0
