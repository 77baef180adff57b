"""The peak memory of whole runs on miniImageNet: decoding, training, validation and the test."""

import os
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks.contender import in_new_process, peak_memory
from benchmarks.large_data import write_set
from fsl_jax.cli.main import guarded, main
from fsl_jax.cli.parser import Parser
from fsl_jax.errors import InputError
from fsl_jax.reports.text import markdown

CONFIGS = Path(__file__).parent.parent / "experiments" / "configs"
RUNS: dict[str, list[object]] = {
    "mini-relation": ["--config", CONFIGS / "mini-relation.toml"],
    "mini-prototypical": ["--config", CONFIGS / "mini-prototypical.toml"],
    "relation": ["relation"],  # with no config, and so with an episode on each of two cores
}
CLASSES, IMAGES_A_CLASS = 100, 600


def peak_of(arguments: list[str], scratch: str) -> int:
    os.environ.update(TFDS_DATA_DIR=scratch, XDG_CACHE_HOME=scratch)  # as on a first run
    with Path(os.devnull).open("w", encoding="utf-8") as nowhere, redirect_stdout(nowhere):
        if main(["train", *arguments, "--out", str(Path(scratch, "run"))]):
            raise InputError("the run failed")
    return peak_memory()


def run() -> None:
    parser = Parser("python -m benchmarks.mini_memory", __doc__)
    add = parser.add_argument
    add("--data", help="your copy of miniImageNet (synthetic images of its size and number)")
    add("--runs", nargs="+", choices=RUNS, default=list(RUNS), help="(all)")
    add("--steps", type=int, default=100, help="of each run, in place of its own (100)")
    options = parser.parse_args()
    rows = [["Run", "Peak, GB"]]
    with tempfile.TemporaryDirectory(dir=".") as scratch:  # /tmp may be in memory
        data = options.data or write_set(Path(scratch, "data"), IMAGES_A_CLASS, CLASSES)
        for name in options.runs:
            flags = [*RUNS[name], "--data", data, "--colour", "rgb"]
            flags += ["--steps", options.steps, "--validations", 2]
            own = tempfile.mkdtemp(dir=scratch)
            peak = in_new_process(peak_of, list(map(str, flags)), own)
            rows.append([name, f"{peak / 1e9:.2f}"])
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
