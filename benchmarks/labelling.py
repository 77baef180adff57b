"""What the feature cache saves on a pile of photos, and how soon the page answers."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.contender import in_new_process, own_cache
from fsl_jax.cli import runtime
from fsl_jax.cli.main import Parser, guarded
from fsl_jax.reports.text import markdown

CLASSES = 10
ANSWERS = (20, 100, 1000)


def write_photos(folder: Path, count: int, rng: np.random.Generator) -> None:
    """Synthetic 320×240 JPEGs, each a blurred and noisy copy of its class's pattern."""
    for number in range(count):
        pattern = np.random.default_rng(number % CLASSES).uniform(0, 255, (6, 8, 3))
        pixels = (pattern + rng.normal(0, 60, pattern.shape)).clip(0, 255).astype(np.uint8)
        path = folder / str(number % CLASSES) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((320, 240), Image.Resampling.BICUBIC).save(path)


def predict(folder: Path, support: str, model: str) -> float:
    """Seconds from launch to exit."""
    command = [sys.executable, "-m", "fsl_jax", "predict", "--model", model, "--format", "csv"]
    command += ["--support", str(folder / support), str(folder / "pool")]
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def answer_times(folder: Path, model: str) -> list[float]:
    """Milliseconds from an answer's request to its reply: saving, relabelling and choosing."""
    runtime.configure()
    from fsl_jax.labelling import Pile
    from fsl_jax.web.app import Work, make_app

    with Pile(folder / "pool", folder / "labels.csv", model=model) as pile:
        work = Work(pile=pile)
        client, truth = make_app(work).test_client(), [Path(f.name).parent.name for f in pile.files]
        order, medians = np.random.default_rng(0).permutation(len(truth)).tolist(), []
        for count in (count for count in ANSWERS if count < len(order)):
            pile.answer({number: truth[number] for number in order[: count - 9]})
            times = []
            for number in order[count - 9 : count]:
                answer = {"numbers": [number], "label": truth[number], "edition": work.edition}
                started = time.perf_counter()
                if (reply := client.post("/answer", json=answer)).status_code != 200:
                    raise RuntimeError(reply.text)
                times.append(1000 * (time.perf_counter() - started))
            medians.append(statistics.median(times))
        return medians


def run() -> None:
    parser = Parser("python -m benchmarks.labelling", __doc__)
    parser.add_argument("--model", default="dinov2-small", help="(dinov2-small)")
    parser.add_argument("--images", type=int, default=10_000, help="(10000)")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch, own_cache(scratch):
        folder = Path(scratch)
        for name, count in {"pool": options.images, "first": 50, "changed": 50}.items():
            write_photos(folder / name, count, rng)
        first, second = (predict(folder, name, options.model) for name in ("first", "changed"))
        rows = [
            ["`predict`, first time", f"{first:.0f} s"],
            ["Again, with 50 other examples", f"{second:.1f} s: {first / second:.0f}× as fast"],
        ]
        times = in_new_process(answer_times, folder, options.model)
        rows += [
            [f"The page's answer {n:,}", f"{t:.0f} ms"]
            for n, t in zip(ANSWERS, times, strict=False)
        ]
    print(markdown([[f"{options.images:,} photos, {options.model}", "Time"], *rows]))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
