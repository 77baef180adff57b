"""Time and memory of a Relation Network step as one thing at a time grows tenfold."""

import dataclasses
import statistics

from benchmarks.cases import Case
from benchmarks.contender import Contender
from fsl_jax.cli.main import Parser, guarded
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
        contender = Contender(case, "fsl-jax", 2, "float32")
        times.append(1000 / statistics.median(contender.rate(0.7) for _ in range(3)))
        memory = contender.finish()[1]
        rows.append(
            [name, f"{times[-1]:.1f}", f"{times[-1] / times[0]:.1f}", f"{memory / 1e6:.0f}"]
        )
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
