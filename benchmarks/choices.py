"""The wait for `fsl-jax predict` on a pile of photos, and its memory, with each choice of model.

The models take turns. Programs are compiled beforehand, and no features are in the cache.
"""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.contender import in_new_process, own_cache
from benchmarks.labelling import peak_of_predict, write_photos
from experiments.choices import CHOICES, FAST
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.jobs.feature_cache import feature_folder
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown

BASELINE, NO_VNNI = "dinov2-small", " without VNNI"
EXAMPLES = 50


def peak_with(choice: str, support: Path, queries: Path) -> int:
    if choice.endswith(NO_VNNI):  # the unsigned products that such a processor needs
        from fsl_jax.models import int8

        int8.signed_sums_are_right = lambda: False
    name = choice.removesuffix(NO_VNNI)
    flags = ["--model", name.removesuffix(FAST), *["--fast"] * name.endswith(FAST)]
    return peak_of_predict(support, queries, flags)


def launch(choice: str, support: Path, queries: Path) -> tuple[float, int]:
    """Seconds from launch to exit, and the peak of memory."""
    shutil.rmtree(feature_folder(), ignore_errors=True)
    started = time.perf_counter()
    peak = in_new_process(peak_with, choice, support, queries)
    return time.perf_counter() - started, peak


def run() -> None:
    parser = Parser("python -m benchmarks.choices", __doc__)
    add, usual = parser.add_argument, [*CHOICES, CHOICES[0] + NO_VNNI]
    add("--models", nargs="+", default=usual, help=f'each may end in "{FAST}", then "{NO_VNNI}"')
    add("--images", type=int, default=1000, help="(1000)")
    add("--turns", type=int, default=3, help="of which the median counts (3)")
    options = parser.parse_args()
    found: dict[str, list[tuple[float, int]]] = {each: [] for each in [BASELINE, *options.models]}
    with tempfile.TemporaryDirectory() as scratch, own_cache(scratch):
        rng, folder = np.random.default_rng(0), Path(scratch)
        for name, count in {"examples": EXAMPLES, "pile": options.images, "few": 10}.items():
            write_photos(folder / name, count, rng)
        for choice in found:
            launch(choice, folder / "few", folder / "few")
        for _ in range(options.turns):
            for choice, turns in found.items():
                turns.append(launch(choice, folder / "examples", folder / "pile"))
                say(f"{choice}: {turns[-1][0]:.1f} s")
    waits = {choice: statistics.median(s for s, _ in turns) for choice, turns in found.items()}
    rows = [["`--model`", "Seconds", f"× `{BASELINE}`", "Peak GB"]]
    for choice, wait in waits.items():
        peak = max(peak for _, peak in found[choice]) / 1e9
        rows.append([f"`{choice}`", f"{wait:.0f}", f"{wait / waits[BASELINE]:.2f}", f"{peak:.2f}"])
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
