"""The CIFAR-FS table of docs/results.md: 5-way accuracy in %, with 15 queries a class."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from fsl_jax import Encoder, Model
from fsl_jax.data.dataset import Dataset
from fsl_jax.data.image_set import ImageSet
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation import Evaluation, evaluate
from fsl_jax.evaluation.results import about_model
from fsl_jax.heads import HEADS, Head
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown, printable
from fsl_jax.settings import values_of

WAY, SHOTS, QUERIES = 5, (1, 5), 15
CHOOSING_EPISODES = 200  # of validation classes, to find the best model
CONCENTRATION = 2.0  # of the Dirichlet distribution of class sizes, as in Veilleux et al. (2021)


class Published(NamedTuple):
    """A row of Table 2 of Lee et al. (2019), and how our method always differs from it."""

    figures: str
    network: str
    width: int | None
    difference: str


PUBLISHED = {
    "relation": Published("55.0 / 69.3", "conv4", 64, "running statistics for queries"),
    "prototypical": Published("55.5 / 72.0", "conv4-pooled", 64, ""),
    "maml": Published(
        "58.9 / 71.5", "conv4-pooled", 32, "running statistics; the last layer starts at zero"
    ),
    "r2d2": Published("65.3 / 79.4", "a Conv-4 of 96 to 512 filters", None, "unit-length features"),
}
BEST_PUBLISHED = Published("72.6 / 84.3", "resnet12", None, "the published row is MetaOptNet's")


def tables(models: Mapping[str, Encoder], dataset: Dataset, episodes: int) -> str:
    rows: list[list[object]] = [["Model", "1 shot", "5 shots", "Published", "Unlike the paper"]]
    cells = {}
    for name, model in models.items():
        say(printable(name))
        images = dataset.read(dataset.splits["test"], model.preprocessing)
        cells[name] = [cell(evaluate(model, images, _task(s), episodes=episodes)) for s in SHOTS]
        rows.append([printable(name), *cells[name], *beside_its_paper(model)])
    best = max(models, key=lambda name: _on_validation(models[name], dataset, episodes))
    rows.append([f"Best: {printable(best)}", *cells[best], *beside(BEST_PUBLISHED, models[best])])
    heads: list[list[object]] = [[f"Head on {printable(best)}", "Queries", "1 shot", "5 shots"]]
    heads += _rows_of_heads(models[best], dataset, episodes)
    return f"{markdown(rows)}\n\n{markdown(heads)}"


def unbalanced(
    head: Head, features: np.ndarray, images: ImageSet, shot: int, episodes: int
) -> Evaluation:
    """Episodes with as many queries as ever, but shared among the classes at random."""
    rng, starts = np.random.default_rng(0), images.counts.cumsum() - images.counts
    truth, predicted = np.empty((2, episodes, WAY * QUERIES), int)
    for number in range(episodes):
        classes = rng.choice(len(images.names), WAY, replace=False)
        sizes = rng.multinomial(WAY * QUERIES, rng.dirichlet([CONCENTRATION] * WAY))
        drawn = [
            starts[label] + rng.choice(images.counts[label], shot + size, replace=False)
            for label, size in zip(classes, sizes, strict=True)
        ]
        support = np.concatenate([rows[:shot] for rows in drawn])
        query = np.concatenate([rows[shot:] for rows in drawn])
        truth[number] = classes.repeat(sizes)
        predicted[number] = classes[_answers(head, features[support], features[query])]
    return Evaluation.of(images.names, truth, predicted, np.mean(truth == predicted, axis=1))


@partial(jax.jit, static_argnums=0)
def _answers(head: Head, support: jax.Array, query: jax.Array) -> jax.Array:
    labels = jax.numpy.arange(WAY).repeat(len(support) // WAY)
    return head.score(head.fit(support, labels, WAY), query).argmax(axis=1)


def _rows_of_heads(model: Encoder, dataset: Dataset, episodes: int) -> Iterator[list[object]]:
    images = dataset.read(dataset.splits["test"], model.preprocessing)
    features = model.embed(images.images)
    for name, kind in HEADS.items():
        say(f"  {name}")
        balanced = (evaluate(model, images, _task(s), episodes=episodes, head=name) for s in SHOTS)
        protocol = "together, balanced" if kind.transductive else "one at a time"
        yield [name, protocol, *map(cell, balanced)]
        if kind.transductive:
            uneven = (unbalanced(kind(), features, images, shot, episodes) for shot in SHOTS)
            yield [name, "together, unbalanced", *map(cell, uneven)]


def _on_validation(model: Encoder, dataset: Dataset, episodes: int) -> float:
    images = dataset.read(dataset.splits["val"], model.preprocessing)
    return evaluate(
        model, images, _task(SHOTS[-1]), episodes=min(episodes, CHOOSING_EPISODES)
    ).accuracy


def beside_its_paper(model: Encoder) -> tuple[str, str]:
    return beside(PUBLISHED.get(about_model(model)["method"], BEST_PUBLISHED), model)


def beside(paper: Published, model: Encoder) -> tuple[str, str]:
    about = about_model(model)
    differences = [paper.difference]
    if about["backbone"] != paper.network:
        differences.append(f"{about['backbone']}, not {paper.network}")
    elif paper.width and (width := model.network.width) != paper.width:
        differences.append(f"{width} filters, not {paper.width}")
    if not isinstance(model, Model):
        return paper.figures, "; ".join(filter(None, [*differences, "pretrained"]))
    usual = values_of(type(model.method)())
    differences += [f"{k} = {v}" for k, v in values_of(model.method).items() if v != usual[k]]
    if init := model.origin.get("init"):
        differences.append(f"fine-tuned from {printable(str(init))}")
    differences.append("one model for both shots")
    return paper.figures, "; ".join(filter(None, differences))


def _task(shot: int) -> EpisodeShape:
    return EpisodeShape(WAY, shot, QUERIES)


def cell(result: Evaluation) -> str:
    return f"{100 * result.accuracy:.2f} ± {100 * result.ci95:.2f}"
