import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from PIL import Image, ImageDraw

from fsl_jax import Encoder
from fsl_jax.data.builtin.glyphs import draw_character

ROOT = Path(__file__).parent.parent
SKETCHES = ROOT / "docs" / "sketches"
PUBLISHED = ROOT / "tests" / "networks" / "published"  # small random transformers
HUB_REFUSES = "the hub refuses these large weights"
# Tests that share these settings share their compilations.
TINY = [
    *("--width", 8, "--image-size", 22, "--way", 3, "--shot", 2, "--query", 2, "--episodes", 20),
    *("--train-way", 4, "--train-query", 2, "--steps", 40, "--validations", 2),
    *("--optimiser", "adam", "--episodes-per-step", 1),
]


AT_STEP = """
import os, resource, signal
from fsl_jax.reports.progress import Meter
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
Meter.update = lambda self, done, *_, **__: done == {} and {}
"""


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


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def clusters(counts, seed=0, spread=1.0, queries=5):
    """Support features, their labels, and queries in class order, around random centres."""
    rng, labels = np.random.default_rng(seed), np.arange(len(counts)).repeat(counts)
    centres = rng.normal(size=(len(counts), 12))
    points = centres[labels], centres.repeat(queries, axis=0)
    support, query = (np.float32(p + spread * rng.normal(size=p.shape)) for p in points)
    return support, labels, query


def texture(kind, index, size=(48, 48)):
    """A synthetic photo: noisy stripes, whose colour and direction are its class."""
    rng, tint = np.random.default_rng([kind, index]), np.random.default_rng(kind).uniform(size=3)
    y, x = np.indices(size[::-1])
    waves = np.sin((x * np.cos(kind) + y * np.sin(kind)) / 2 + rng.uniform(0, 6))
    pixels = 255 * tint * (0.7 + 0.3 * waves[:, :, None]) + rng.normal(0, 20, (*size[::-1], 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def write_textures(folder, names, count, first=0):
    for kind, name in enumerate(names):
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index in range(first, first + count):
            texture(kind, index).save(folder / name / f"{index}.png")
    return folder


def python_blocks(page, language="python"):
    text = (ROOT / page if page[0].isupper() else ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def count_embedded(monkeypatch):
    """A list that gets the number of images of each pass through a network."""
    counts, features = [], Encoder.features

    def counting(model, images, *names, **options):
        counts.append(len(images))
        return features(model, images, *names, **options)

    monkeypatch.setattr(Encoder, "features", counting)
    return counts


def signature(writer, index, forged=False, pen=("black", 3)):
    """Synthetic: a writer's loops, which a forger follows less closely."""
    style, hand = np.random.default_rng(writer), np.random.default_rng([writer, index, forged])
    waves = style.normal(size=(2, 6)) + hand.normal(0, 0.5 if forged else 0.08, (2, 6))
    time = np.linspace(0, 1, 300)
    x, y = waves @ np.sin(np.outer(style.uniform(8, 45, 6), time) + style.uniform(0, 6, (6, 1)))
    image = Image.new("RGB", (400, 160), "white")
    points = np.stack([50 + 300 * time + 8 * x, 80 + 55 * y / np.abs(y).max()], axis=1)
    ImageDraw.Draw(image).line(points.ravel().tolist(), *pen, "curve")
    return image


def write_signatures(folder, writers, count, forgeries):
    for writer in writers:
        for suffix, number in {"": count, "_forg": forgeries}.items():
            (place := folder / f"{writer:03}{suffix}").mkdir(parents=True)
            for index in range(number):
                signature(writer, index, bool(suffix)).save(place / f"{index}.png")
    return folder
