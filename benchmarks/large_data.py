"""Training on a set that is too large for memory, beside the same step on one that fits."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.contender import in_new_process, peak_memory
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown

SIZE, CLASSES, DISTINCT = 84, 608, 25  # tieredImageNet's size and classes
STEPS, WARM_UP, EPISODES = 60, 10, 20


def write_set(folder: Path, each: int, classes: int = CLASSES) -> Path:
    """Most files are links, which decode to as many bytes as any other."""
    rng = np.random.default_rng(0)
    for label in range(classes):
        paths = [folder / str(label) / f"{number}.jpg" for number in range(each)]
        paths[0].parent.mkdir(parents=True)
        for path in paths[:DISTINCT]:
            Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8)).resize((SIZE, SIZE)).save(
                path
            )
        for number, path in enumerate(paths[DISTINCT:]):
            path.hardlink_to(paths[number % DISTINCT])
    return folder


def train_on(folder: Path, decoded: Path) -> tuple[float, float, int]:
    """Seconds to the first step, steps a second, and the peak bytes of the whole run."""
    started, times = time.perf_counter(), []
    os.environ["TFDS_DATA_DIR"] = str(decoded)
    runtime.configure()
    from fsl_jax import open_dataset
    from fsl_jax.training import plan, train

    def report(_: object) -> None:
        for path in decoded.rglob("*.pixels"):  # or the system would serve them from memory
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        times.append(time.perf_counter())

    settings = plan("prototypical", open_dataset(folder), colour="rgb", steps=STEPS, validations=1)
    out = folder.with_suffix(".run")
    train(**settings._asdict(), out=out, episodes=EPISODES, overwrite=True, report=report)
    return times[0] - started, 1 / float(np.median(np.diff(times[WARM_UP:]))), peak_memory()


def run() -> None:
    parser = Parser("python -m benchmarks.large_data", __doc__)
    parser.add_argument("--gigabytes", type=float, default=16, help="once decoded (16)")
    each = round(parser.parse_args().gigabytes * 1e9 / (CLASSES * SIZE * SIZE * 3))
    rows = [["Images", "Read from", "First step, s", "Steps/s", "× the first row", "Peak MB"]]
    with tempfile.TemporaryDirectory(dir=".") as scratch:  # /tmp may be in memory
        decoded, rates = Path(scratch, "decoded"), []
        small, large = (write_set(Path(scratch, f"{n}-each"), n) for n in (DISTINCT, each))
        for folder, count in [(small, DISTINCT), (large, each), (large, each)]:
            say(f"training on {CLASSES * count:,} images")
            wait, rate, memory = in_new_process(train_on, folder, decoded)
            rates.append(rate)
            place = "disk" if any(decoded.rglob("*.pixels")) else "memory"
            figures = f"{wait:.0f}", f"{rate:.2f}", f"{rate / rates[0]:.2f}", f"{memory / 1e6:.0f}"
            rows.append([f"{CLASSES * count:,}", place, *figures])
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
