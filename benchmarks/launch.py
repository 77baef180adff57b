"""Seconds from launching `experiments.relation` to its first step, and to a 99% result."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.data.open_dataset import open_dataset
from fsl_jax.reports.text import markdown

TARGET = 0.99  # on validation classes, so that the test classes choose nothing
LENGTHS = (100, 200, 400, 800, 1600)


def launch(data: str, steps: int, scratch: Path) -> tuple[float, float, float, float]:
    """Seconds to the first step and to the printed result; validation and test accuracy."""
    command = [sys.executable, "-m", "experiments.relation", "--data", data, "--steps", str(steps)]
    command += ["--validations", "1", "--out", str(scratch / "run"), "--overwrite"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(scratch / "cache")}
    started, seen, lines = time.perf_counter(), dict[str, float](), []
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            seen.setdefault(line.partition(" ")[0], time.perf_counter() - started)
    if process.returncode:
        raise RuntimeError("".join(lines))
    result = json.loads((scratch / "run" / "result.json").read_bytes())
    return seen["step"], seen["relation"], result["validation_accuracy"], result["accuracy"]


def run() -> None:
    parser = Parser("python -m benchmarks.launch", __doc__)
    parser.add_argument("--data", default="omniglot")
    data = parser.parse_args().data
    open_dataset(data)  # decoding happens once for each machine, so it is left out
    rows = [["Steps", "Compilation cache", "First step, s", "Result, s", "Validation", "Test"]]
    for steps in LENGTHS:
        with tempfile.TemporaryDirectory() as scratch:
            for cache in ("empty", "filled"):
                first, result, validation, test = launch(data, steps, Path(scratch))
                figures = f"{first:.1f}", f"{result:.0f}", f"{validation:.2%}", f"{test:.2%}"
                rows.append([str(steps), cache, *figures])
                if validation < TARGET:
                    break
            else:
                break
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
