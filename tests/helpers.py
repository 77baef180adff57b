import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

from fsl_jax.data.glyphs import draw_character

ROOT = Path(__file__).parent.parent
# Tests that share these settings share their compilations.
TINY = [
    *("--width", 8, "--image-size", 22, "--way", 3, "--shot", 2, "--query", 2, "--episodes", 20),
    *("--train-way", 4, "--train-query", 2, "--steps", 40, "--validations", 2),
    *("--optimiser", "adam", "--episodes-per-step", 1),
]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def assert_close(actual, expected, tolerance=1e-4):
    """Each leaf, relative to its norm."""
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        a, b = np.asarray(a, float), np.asarray(b, float)
        assert a.shape == b.shape
        assert np.linalg.norm(a - b) <= tolerance * np.linalg.norm(b) + 1e-6


def assert_identical(actual, expected):
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def write_glyphs(folder, names, count, first=0):
    """A class folder for each name, with drawings `first` to `first + count`."""
    for number, name in enumerate(names):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(draw_character(number, 0)[first : first + count], first):
            image.save(folder / name / f"{index}.png")
    return folder


def start(*arguments, cwd=ROOT, **environment):
    """Python, in a process of its own."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": str(ROOT)} | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out


def metrics_of(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
