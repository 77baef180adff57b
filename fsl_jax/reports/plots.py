"""The figures of a run and of an evaluation."""

import io
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.special import softmax

from fsl_jax.data.image_set import ImageSet
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation.draws import draw_episodes, turned
from fsl_jax.evaluation.scoring import episode_scores
from fsl_jax.models.model import Model
from fsl_jax.models.own_scoring import own_scoring
from fsl_jax.reports.text import equal_error_text, printable
from fsl_jax.system.files import write_atomically
from fsl_jax.system.outputs import MARK

SHOWN_CLASSES = 10
LONGEST_NAME = 30
LETTERS_AN_INCH = 12


def save_figure(figure: Figure, path: Path, caption: str) -> None:
    """As PNG or PDF, by the suffix. Publishers refuse the Type 3 fonts that are the default."""
    lines = textwrap.fill(printable(caption), int(LETTERS_AN_INCH * figure.get_figwidth()))
    figure.suptitle(lines, parse_math=False, fontsize=10)
    kind, content = path.suffix[1:].lower(), io.BytesIO()
    about = {"Creator": MARK, "CreationDate": None} if kind == "pdf" else {"Software": MARK}
    with warnings.catch_warnings(), matplotlib.rc_context({"pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the bundled font has no CJK
        figure.savefig(content, format=kind, dpi=110, metadata=about)
    write_atomically(path, content.getvalue())


def learning_curves(
    rows: Sequence[Mapping[str, float]], training_task: str, validation_task: str
) -> Figure:
    figure = Figure((9, 3.4), layout="constrained")
    loss, shares = figure.subplots(1, 2)
    labels = {
        "loss": f"training, {training_task}",
        "accuracy": f"training, {training_task}",
        "validation_accuracy": f"validation, {validation_task}",
        "active_triplets": "share of triplets that are active",
    }
    for name, label in labels.items():
        if points := [(row["step"], row[name]) for row in rows if name in row]:
            axes = loss if name == "loss" else shares
            axes.plot(*np.transpose(points), "o-" if len(points) < 30 else "-", label=label)
    for axes, quantity in ((loss, "loss"), (shares, "accuracy")):
        axes.set(xlabel="step", ylabel=quantity)
        axes.legend()
    return figure


def episode(model: Model, images: ImageSet, task: EpisodeShape, seed: int) -> Figure:
    """A row for each class: its support images, then the chance that each query is of it."""
    shape = EpisodeShape(min(task.way, SHOWN_CLASSES), min(task.shot, 5), min(task.query, 2))
    draws = draw_episodes(images, shape, 1, seed)
    scores = next(episode_scores(model, images, draws)).T
    pixels = turned(images, draws.indices[0], draws.turns[0])
    pixels = 255 - pixels if model.preprocessing.finds_ink else pixels
    pixels = np.broadcast_to(pixels, (*pixels.shape[:-1], 3))
    columns = scores.shape[1]
    figure = Figure(
        (0.6 * (shape.shot + columns) + 0.6, 0.6 * shape.way + 1.4), layout="constrained"
    )
    axes = figure.subplots()
    chances = softmax(own_scoring(model).prior(None, None, np.empty(0)).temperature * scores, 0)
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
    for column, answer in enumerate(scores.argmax(axis=0)):
        if answer != column // shape.query:
            axes.add_patch(Rectangle((column, answer), 1, 1, fill=False, color="red", linewidth=2))
    axes.text(columns / 2, -1.2, "queries (answers in bold, wrong ones in red)", ha="center")
    axes.text(-shape.shot / 2 - 0.2, -0.2, "support", ha="center")
    axes.set(xlim=(-shape.shot - 0.2, columns), ylim=(shape.way, -1.5))
    axes.set_axis_off()
    return figure


def embedding(model: Model, images: ImageSet) -> Figure:
    shown = images.select(
        images.names[:: max(1, len(images.names) // SHOWN_CLASSES)][:SHOWN_CLASSES]
    )
    points = model.embed(shown.images)
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplots()
    if points.shape[1] != 2:
        left, strengths, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
        points = np.pad(left * strengths, [(0, 0), (0, 1)])[:, :2]
        axes.set(xlabel="first principal component", ylabel="second")
    for label, name in enumerate(shown.names):
        x, y = points[shown.labels == label].T
        # The space keeps a name that starts with an underscore in the legend.
        axes.scatter(x, y, s=14, label=f" {_short(name)}")
    for entry in figure.legend(loc="outside right center", fontsize=8).get_texts():
        entry.set_parse_math(False)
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


def roc_curves(figures: Mapping[str, Any]) -> Figure:
    figure = Figure((5.6, 4.6), layout="constrained")
    axes = figure.subplots()
    for kind, each in figures["impostors"].items():
        label = f"{kind} impostors: equal error {equal_error_text(each, 1)}"
        axes.plot(*100 * np.transpose(each["roc"]), label=label)
    axes.set(xscale="log", xlabel="false accepts, %", ylabel="true accepts, %", ylim=(0, 101))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def confusion(result: Mapping[str, Any]) -> Figure:
    matrix = result["confusion"]
    names = [_short(name) for name in matrix["classes"]]
    shares = 100 * np.array(matrix["counts"]) / np.maximum(matrix["queries"], 1)[:, None]
    side = 4 + 0.22 * len(names)
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    picture = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    figure.colorbar(picture, label="% of the true class's queries", shrink=0.7)
    for (row, column), share in np.ndenumerate(shares):
        if share >= 0.5:
            colour = "white" if share > 60 else "black"
            axes.text(column, row, f"{share:.0f}", ha="center", va="center", c=colour, size=7)
    axes.set_xticks(range(len(names)), names, fontsize=8, parse_math=False, rotation=90)
    axes.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    if len(names) < result["classes"]:
        axes.set_title(f"the {len(names)} most confused of {result['classes']} classes", size=9)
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


def _short(name: str) -> str:
    """Long names differ at their ends."""
    name = printable(name)
    return name if len(name) <= LONGEST_NAME else "…" + name[1 - LONGEST_NAME :]
