"""The figures of a run and of an evaluation."""

import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fsl_jax.data.image_set import ImageSet
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation.draws import draw_episodes, turned
from fsl_jax.evaluation.scoring import LIKENESS, episode_scores
from fsl_jax.files import write_atomically
from fsl_jax.models.model import Model
from fsl_jax.reports.text import printable

SHOWN_CLASSES = 10


def save(figure: Figure, path: Path, caption: str) -> None:
    figure.suptitle(printable(caption), parse_math=False, fontsize=10)
    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the bundled font has no CJK
        figure.savefig(content, format="png", dpi=110)
    write_atomically(path, content.getvalue())


def learning_curves(rows: Sequence[Mapping[str, float]]) -> Figure:
    figure = Figure((9, 3.4), layout="constrained")
    loss, shares = figure.subplots(1, 2)
    labels = {
        "loss": "loss",
        "accuracy": "accuracy on training episodes",
        "validation_accuracy": "validation accuracy",
        "active_triplets": "active triplets",
    }
    for name, label in labels.items():
        if points := [(row["step"], row[name]) for row in rows if name in row]:
            axes = loss if name == "loss" else shares
            axes.plot(*np.transpose(points), "o-" if len(points) < 30 else "-", label=label)
    for axes in (loss, shares):
        axes.set(xlabel="step")
        axes.legend()
    return figure


def episode(model: Model, images: ImageSet, task: EpisodeShape, seed: int) -> Figure:
    """A row for each class: its support images, then its score for each query."""
    shape = EpisodeShape(min(task.way, SHOWN_CLASSES), min(task.shot, 5), min(task.query, 2))
    draws = draw_episodes(images, shape, 1, seed)
    scores = next(episode_scores(model, images, draws, shape.shot)).T
    pixels = turned(images, draws.indices[0], draws.turns[0])
    pixels = 255 - pixels if model.preprocessing.colour == "ink" else pixels
    pixels = np.broadcast_to(pixels, (*pixels.shape[:-1], 3))
    columns = scores.shape[1]
    figure = Figure(
        (0.6 * (shape.shot + columns) + 0.6, 0.6 * shape.way + 1.4), layout="constrained"
    )
    axes = figure.subplots()
    chances = model.calibration.chance(
        next(episode_scores(model, images, draws, shape.shot, LIKENESS)).T
    )
    axes.imshow(chances, cmap="Blues", vmin=0, vmax=1, extent=(0, columns, shape.way, 0))
    for (row, column), chance in np.ndenumerate(chances):
        style: dict[str, Any] = {"color": "white" if chance > 0.6 else "black", "fontsize": 9}
        weight = "bold" if row == scores[:, column].argmax() else "normal"
        axes.text(
            column + 0.5,
            row + 0.5,
            f"{chance:.2f}",
            ha="center",
            va="center",
            weight=weight,
            **style,
        )
    for row, index in np.ndindex(pixels.shape[:2]):
        is_query = index >= shape.shot
        left = row * shape.query + index - shape.shot if is_query else index - shape.shot - 0.2
        top = -1.1 if is_query else row
        axes.imshow(pixels[row, index], extent=(left + 0.04, left + 0.96, top + 0.96, top + 0.04))
    axes.text(columns / 2, -1.2, "queries", ha="center")
    axes.text(-shape.shot / 2 - 0.2, -0.2, "support", ha="center")
    axes.set(xlim=(-shape.shot - 0.2, columns), ylim=(shape.way, -1.5))
    axes.set_axis_off()
    return figure


def embedding(model: Model, images: ImageSet) -> Figure:
    shown = images.select(
        images.names[:: max(1, len(images.names) // SHOWN_CLASSES)][:SHOWN_CLASSES]
    )
    points = model.embed(shown.images)
    figure = Figure((6.5, 5), layout="constrained")
    axes = figure.subplots()
    if points.shape[1] != 2:
        left, strengths, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
        points = np.pad(left * strengths, [(0, 0), (0, 1)])[:, :2]
        axes.set(xlabel="first principal component", ylabel="second")
    axes.scatter(points[:, 0], points[:, 1], c=shown.labels, cmap="tab10", vmin=0, vmax=9, s=14)
    for label, name in enumerate(shown.names):
        centre = points[shown.labels == label].mean(0)
        axes.annotate(printable(name), centre, fontsize=7, ha="center", parse_math=False)
    return figure


def distances(scores: np.ndarray, same: np.ndarray) -> Figure:
    figure = Figure((6.5, 3.6), layout="constrained")
    axes = figure.subplots()
    bins = np.histogram_bin_edges(-scores.astype(float), 60).tolist()
    axes.hist(-scores[same], bins, alpha=0.7, label="same class")
    axes.hist(-scores[~same], bins, alpha=0.7, label="different classes")
    axes.set(xlabel="distance (the negated raw score)", ylabel="pairs")
    axes.legend()
    return figure


def confusion(result: Mapping[str, Any]) -> Figure:
    figure = Figure((12, 5), layout="constrained")
    worst = sorted(result["per_class"].items(), key=lambda item: item[1])[:20]
    pairs = [
        (f"{row['true']} → {row['predicted']}", row["count"]) for row in result["most_confused"]
    ]
    titles = ("accuracy of the hardest classes", "most confused (true → predicted)")
    for axes, bars, title in zip(figure.subplots(1, 2), (worst, pairs), titles, strict=True):
        axes.barh(range(len(bars)), [value for _, value in bars])
        names = [printable(name)[-70:] for name, _ in bars]
        axes.set_yticks(range(len(bars)), names, fontsize=7, parse_math=False)
        axes.set(xlabel=title)
        axes.invert_yaxis()
    return figure


def reliability(curves: Mapping[str, tuple[np.ndarray, ...]]) -> Figure:
    """Each curve is which answers were right, and the chance that was stated for them."""
    figure = Figure((5.6, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
    for name, (right, stated) in curves.items():
        bins = np.minimum(10 * stated, 9).astype(int)
        filled = [bins == number for number in range(10) if np.mean(bins == number) > 0.005]
        points = [(stated[chosen].mean(), right[chosen].mean()) for chosen in filled]
        axes.plot(*np.transpose(points), "o-", label=name, clip_on=False)
    axes.set(xlabel="stated", ylabel="share that was right", xlim=(0, 1), ylim=(0, 1))
    axes.legend()
    return figure
