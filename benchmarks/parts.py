"""What comparing parts costs `predict`, as the examples and the queries grow."""

import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.contender import in_new_process, own_cache, peak_memory
from experiments.scenes import in_scene, on_white, painted
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.jobs.model_choice import FOR_PHOTOS
from fsl_jax.reports.text import markdown

WARM_UP = 32  # queries


def measure(folder: Path, model: str, examples: int, queries: int, head: str) -> list[float]:
    """Seconds to fit, images a second from then on, and the peak of memory. Nothing is cached."""
    runtime.configure()
    from fsl_jax import Classifier

    support = {str(n): folder / "examples" / f"{n}.jpg" for n in range(examples)}
    scenes = [folder / "scenes" / f"{n}.jpg" for n in range(WARM_UP + queries)]
    started = time.perf_counter()
    classifier = Classifier.from_examples(support, model, head=head, cache=False)
    fitted = time.perf_counter()
    classifier.predict(scenes[:WARM_UP])
    warm = time.perf_counter()
    count = sum(1 for _ in classifier.stream(scenes[WARM_UP:]))
    return [fitted - started, count / (time.perf_counter() - warm), peak_memory()]


def write_pictures(folder: Path, examples: int, scenes: int) -> None:
    rng, clutter = np.random.default_rng(0), [painted(10**6 + n) for n in range(20)]

    def save(image: Image.Image, kind: str, number: int) -> None:
        (folder / kind).mkdir(exist_ok=True)
        image.save(folder / kind / f"{number}.jpg")

    for number in range(examples):
        save(on_white(painted(number)), "examples", number)
    for number in range(scenes):
        save(in_scene(painted(number % examples), clutter, rng), "scenes", number)


def run() -> None:
    parser = Parser("python -m benchmarks.parts", __doc__)
    parser.add_argument("--model", default=FOR_PHOTOS, help=f"({FOR_PHOTOS})")
    parser.add_argument("--examples", type=int, default=100, help="and ten times as many (100)")
    parser.add_argument("--queries", type=int, default=128, help="and four times as many (128)")
    options = parser.parse_args()
    few, some = options.examples, options.queries
    cases = [(few, some, "mean"), (few, some, "parts"), (few, 4 * some, "parts")]
    cases += [(10 * few, some, "parts"), (10 * few, some, "auto")]
    rows = [["`--head`", "Examples", "Queries", "Fit, s", "Images/s", "× the first row", "Peak MB"]]
    with tempfile.TemporaryDirectory() as scratch, own_cache(scratch):
        write_pictures(Path(scratch), 10 * few, WARM_UP + 4 * some)
        found = [in_new_process(measure, Path(scratch), options.model, *case) for case in cases]
    for (examples, queries, head), (seconds, rate, peak) in zip(cases, found, strict=True):
        figures = f"{seconds:.0f}", f"{rate:.1f}", f"{rate / found[0][1]:.2f}", f"{peak / 1e6:.0f}"
        rows.append([f"`{head}`", f"{examples:,}", f"{queries:,}", *figures])
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
