"""One query against a large gallery whose features are cached, from launch to exit."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.contender import in_new_process, machine, own_cache
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.text import markdown

A_FOLDER, DISTINCT = 1000, 64


def write_gallery(folder: Path, count: int) -> None:
    """Few pictures under many names, so that the cache fills quickly. It holds a row for each."""
    rng, pictures = np.random.default_rng(0), []
    for number in range(DISTINCT):
        pictures.append(path := folder / f"{number}.png")
        Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8)).save(path)
    for number in range(count):
        (place := folder / "gallery" / str(number // A_FOLDER)).mkdir(parents=True, exist_ok=True)
        (place / f"{number}.png").write_bytes(pictures[number % DISTINCT].read_bytes())


def searched(*arguments: object) -> tuple[float, int]:
    """Seconds, and peak bytes."""
    command = [sys.executable, "-m", "fsl_jax", "search", *map(str, arguments)]
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit("the search failed")
    return time.perf_counter() - started, usage.ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def run() -> None:
    parser = Parser("python -m benchmarks.search", __doc__)
    parser.add_argument("--images", type=int, default=100_000, help="in the gallery (100000)")
    parser.add_argument("--models", nargs="+", default=["dinov2-small", "omniglot"])
    options = parser.parse_args()
    rows: list[list[object]] = [["Model", "Gallery", "Seconds", "Peak GB"]]
    with tempfile.TemporaryDirectory() as scratch, own_cache(scratch):
        folder = Path(scratch)
        in_new_process(write_gallery, folder, options.images)
        for model in options.models:
            job = folder / "0.png", "--in", folder / "gallery", "--model", model
            searched(*job)
            seconds, peak = searched(*job)
            rows.append(
                [f"`{model}`", f"{options.images:,}", f"{seconds:.1f}", f"{peak / 1e9:.2f}"]
            )
    print(machine("cpu"), markdown(rows), sep="\n\n")


if __name__ == "__main__":
    raise SystemExit(guarded(run))
