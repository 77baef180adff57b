"""Synthetic scenes, on which the settings for comparing parts are chosen."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIDE = 320


def painted(seed: int) -> Image.Image:
    """A made-up package, with shapes and a name of its own."""
    rng = np.random.default_rng(seed)

    def colour() -> tuple[int, ...]:
        return tuple(rng.integers(20, 236, 3).tolist())

    pen = ImageDraw.Draw(package := Image.new("RGB", (200, 280), colour()))
    for _ in range(9):
        circle = *rng.integers(0, package.size).tolist(), int(rng.integers(15, 60))
        pen.regular_polygon(circle, int(rng.integers(3, 9)), rng.uniform(0, 90), fill=colour())
    name = "".join(rng.choice(list("ABCDEFGHIKLMNOPRSTUVZ"), 4))
    pen.text(
        (100, rng.uniform(40, 240)),
        name,
        "white",
        anchor="mm",
        stroke_width=3,
        stroke_fill=colour(),
        font_size=56,
    )
    return package


def on_white(product: Image.Image) -> Image.Image:
    """A catalogue picture."""
    page, product = Image.new("RGB", (SIDE, SIDE), "white"), product.convert("RGB")
    page.paste(product.resize((SIDE * 5 // 8, SIDE * 7 // 8)), (SIDE * 3 // 16, SIDE // 16))
    return page


def in_scene(
    product: Image.Image, clutter: Sequence[Image.Image], rng: np.random.Generator
) -> Image.Image:
    """The product, smaller, turned and dimmed, among other pictures."""
    scene = Image.new("RGB", (SIDE, SIDE))
    cell = SIDE // 3 + 1
    for row, column in np.ndindex(3, 3):
        tile = clutter[int(rng.integers(len(clutter)))].convert("RGB").resize((cell, cell))
        scene.paste(tile, (column * SIDE // 3, row * SIDE // 3))
    height = int(SIDE * rng.uniform(0.35, 0.7))
    shown = product.convert("RGBA").resize((int(height * rng.uniform(0.55, 0.85)), height))
    shown = shown.rotate(rng.uniform(-15, 15), Image.Resampling.BICUBIC, expand=True)
    scene.paste(shown, tuple(int(rng.integers(SIDE - side + 1)) for side in shown.size), shown)  # type: ignore[arg-type]
    light = rng.uniform(0.6, 1)
    return scene.point(lambda value: light * value).filter(
        ImageFilter.GaussianBlur(rng.uniform(0, 1.2))
    )
