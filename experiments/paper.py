"""Accuracy on simulated photos of Omniglot's test characters: in shadow, ruled, beside a desk."""

import io
import itertools
from collections.abc import Collection

import numpy as np
from PIL import Image, ImageFilter

from fsl_jax import load_model
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.data.builtin.omniglot import standard_split
from fsl_jax.data.builtin.omniglot_archives import find_archives
from fsl_jax.data.image_set import read_classes
from fsl_jax.data.images.drawings import looks_like_drawing
from fsl_jax.data.images.opening import open_image
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation import evaluate
from fsl_jax.reports.text import markdown

FAULTS = ("shadow", "ruled", "desk")
WIDTH, HEIGHT = 480, 360
DRAWINGS = 4  # of each character


def photographed(drawing: Image.Image, rng: np.random.Generator, faults: Collection[str]) -> bytes:
    """A JPEG of a black-on-white drawing, in pen or pencil, on a sheet under a lamp."""
    side = int(rng.uniform(0.5, 0.8) * HEIGHT)
    corner = rng.integers(36, (WIDTH - side - 35, HEIGHT - side - 35))
    sheet = Image.new("L", (WIDTH, HEIGHT), 255)
    sheet.paste(drawing.convert("L").resize((side, side), Image.Resampling.BICUBIC), tuple(corner))
    light = 1 - rng.uniform(0.4, 0.85) * (1 - np.asarray(sheet) / 255)

    y, x = np.indices(light.shape) - np.array([HEIGHT, WIDTH])[:, None, None] / 2

    def along(angle: float) -> np.ndarray:
        return x * np.cos(angle) + y * np.sin(angle)

    if "ruled" in faults:
        spacing, across = rng.uniform(25, 60), along(np.pi / 2 + rng.uniform(-0.1, 0.1))
        gaps = np.abs((across + rng.uniform(0, spacing)) % spacing - spacing / 2)
        light *= 1 - rng.uniform(0.15, 0.35) * np.clip(1.5 - gaps, 0, 1)
    if "desk" in faults:
        edge = rng.integers(4)
        beyond = along(edge * np.pi / 2 + rng.uniform(-0.08, 0.08))
        on_desk = beyond > (WIDTH, HEIGHT)[edge % 2] / 2 - rng.uniform(12, 32)
        wood = rng.uniform(0.15, 0.55) * (1 + 0.1 * np.sin(along(rng.uniform(0, np.pi)) / 3))
        light = np.where(on_desk, wood, light)
    light *= 1 + rng.uniform(0, 0.15) * along(rng.uniform(0, 2 * np.pi)) / WIDTH
    if "shadow" in faults:
        inside = (along(rng.uniform(0, 2 * np.pi)) - rng.uniform(-80, 80)) / rng.uniform(5, 60)
        light *= 1 - rng.uniform(0.3, 0.6) * (1 + np.tanh(inside)) / 2

    grey = rng.uniform(185, 235) * light + rng.normal(0, rng.uniform(1, 4), light.shape)
    pixels = (grey[:, :, None] * rng.uniform(0.92, 1, 3)).clip(0, 255).astype(np.uint8)
    photo = Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1)))
    photo.save(content := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 95)))
    return content.getvalue()


def run() -> None:
    parser = Parser("python -m experiments.paper", __doc__)
    parser.add_argument("--model", default="omniglot", help="(omniglot)")
    parser.add_argument("--split", choices=("val", "test"), default="test", help="(test)")
    options = parser.parse_args()
    runtime.configure()
    model, rng = load_model(options.model), np.random.default_rng(0)
    clean = {
        name: [open_image(file) for file in files[:DRAWINGS]]
        for name, files in find_archives().characters().items()
        if standard_split(name) == options.split
    }
    rows = [["Examples and queries", "20-way 1-shot accuracy, %", "Taken for a drawing, %"]]
    for faults in [None, *([fault] for fault in FAULTS), FAULTS]:
        classes = {
            name: [photographed(image, rng, faults) if faults else image for image in images]
            for name, images in clean.items()
        }
        images = read_classes(classes, model.preprocessing)
        accuracy = evaluate(model, images, EpisodeShape(20, 1, DRAWINGS - 1), episodes=300).accuracy
        sample = itertools.islice(itertools.chain(*classes.values()), 0, None, 2 * DRAWINGS)
        drawn = np.mean([looks_like_drawing(open_image(image)) for image in sample])
        rows.append([", ".join(faults or ["clean"]), f"{100 * accuracy:.1f}", f"{100 * drawn:.0f}"])
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
