"""Time and memory of a train step as one thing grows tenfold, and of very uneven classes."""

import dataclasses
import statistics
import tempfile
from pathlib import Path

from benchmarks.cases import Case
from benchmarks.contender import Contender, in_new_process
from benchmarks.evaluation import predict
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.text import markdown

BASE = Case("relation", way=5, shot=1, query=5)
GROWN = {
    "5-way 1-shot, 5 queries, 28×28, 20,560 images": BASE,
    "50-way": dataclasses.replace(BASE, way=50),
    "50 queries": dataclasses.replace(BASE, query=50, classes=403),  # about as many images
    "280×280": dataclasses.replace(BASE, size=280, classes=10),  # about as many bytes
    "205,600 images": dataclasses.replace(BASE, classes=10 * BASE.classes),
}


def run() -> None:
    Parser("python -m benchmarks.scaling", __doc__).parse_args()
    rows, times = [["Case", "ms an episode", "× the first row", "Peak MB"]], []
    for name, case in GROWN.items():
        contender = Contender("jax_side.prepare", case, "fsl-jax", 2, "float32")
        times.append(1000 / statistics.median(contender.rate(0.7) for _ in range(3)))
        memory = contender.finish()[1]
        rows.append(
            [name, f"{times[-1]:.1f}", f"{times[-1] / times[0]:.1f}", f"{memory / 1e6:.0f}"]
        )
    print(markdown(rows), end="\n\n", flush=True)

    rows = [["`fsl-jax predict`, 100 queries", "Examples", "Seconds", "Peak MB"]]
    for name, largest in {"1,000 classes of one": 1, "One of them has 500": 500}.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds, memory = in_new_process(predict, Path(folder), 1000, 100, largest)
        rows.append([name, f"{999 + largest:,}", f"{seconds:.0f}", f"{memory / 1e6:.0f}"])
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
