"""Seconds from launch to the label of one new photo, with warm caches, and to a command's help."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.contender import in_new_process, machine, own_cache
from benchmarks.inference import write_weights
from benchmarks.labelling import CLASSES, write_photos
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.text import markdown

MODEL, ROUNDS = "dinov2-small", 5


def seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def run() -> None:
    Parser("python -m benchmarks.one_photo", __doc__).parse_args()
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch, own_cache(scratch):
        folder = Path(scratch)
        write_photos(folder / "examples", 5 * CLASSES, rng)
        write_photos(folder / "new", ROUNDS + 1, rng)
        weights, means = folder / "weights.safetensors", folder / "means.npy"
        in_new_process(write_weights, MODEL, weights)
        np.save(means, rng.normal(size=(CLASSES, 384)))
        predict = ["fsl_jax", "predict", "--model", MODEL, "--support", folder / "examples"]
        exported = folder / "classifier.onnx"
        seconds("fsl_jax", "export", *predict[2:], "--out", exported)
        rounds = [
            {
                "`fsl-jax predict --support FILE.onnx`": seconds(
                    "fsl_jax", "predict", "--support", exported, photo
                ),
                f"`fsl-jax predict --model {MODEL}`, 50 examples": seconds(*predict, photo),
                "A PyTorch script, with its class means stored": seconds(
                    "benchmarks.torch_backbones", weights, means, photo
                ),
                "`fsl-jax train relation --help`": seconds(
                    "fsl_jax", "train", "relation", "--help"
                ),
            }
            for photo in sorted(folder.glob("new/*/*.jpg"))
        ][1:]  # the first fills the caches
    rows = [[name, f"{statistics.median(r[name] for r in rounds):.2f}"] for name in rounds[0]]
    print(machine("cpu"), markdown([["From launch to exit", "Seconds"], *rows]), sep="\n\n")


if __name__ == "__main__":
    raise SystemExit(guarded(run))
