"""Accuracy on seeded episodes."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from fsl_jax.data.dataset import Dataset, most_queries, require_episodes
from fsl_jax.data.image_set import ImageSet, in_parts, take, without_impostors
from fsl_jax.data.images.drawings import SAMPLED, warn_unless_drawings
from fsl_jax.data.images.opening import readable
from fsl_jax.data.on_disk import is_too_large, read_once, read_through_disk
from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import FewShotWarning, InputError, counted
from fsl_jax.evaluation import ranking
from fsl_jax.evaluation.draws import draw_episodes, require_drawable
from fsl_jax.evaluation.results import result_fields
from fsl_jax.evaluation.scoring import episode_scores
from fsl_jax.evaluation.statistics import Evaluation, over_images
from fsl_jax.evaluation.verification import score_claims, verification_figures
from fsl_jax.heads import Head
from fsl_jax.models.class_names import embed_names
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.fast import checked_on
from fsl_jax.models.head_choice import choose_head, head_name, is_transductive
from fsl_jax.models.levels import scaled_to
from fsl_jax.models.seen_classes import is_pretrained, unseen_classes
from fsl_jax.models.similarity import Similarity


def evaluate(
    model: Encoder,
    images: ImageSet,
    shape: EpisodeShape,
    *,
    episodes: int = 1000,
    seed: int = 0,
    transductive: bool = False,
    head: str | Head = "auto",
    use_names: bool = False,
) -> Evaluation:
    """A model's mean accuracy over seeded few-shot episodes, with its 95% intervals.

    Args:
        model: The model to measure.
        images: Classes that it has not seen, prepared with its preprocessing.
        shape: The size of an episode. The way and the shots may vary between episodes.
        episodes: How many to draw. The first ones are the same whatever this is.
        seed: The seed of the episodes.
        transductive: Let an episode's queries affect one another: for a trained model through
            the batch statistics, as in the Relation Network's paper, and for a pretrained
            backbone by teaching one another.
        head: `auto` for the model's default, `model` for its own scoring,
            a name in `heads.HEADS`, or a `Head`.
        use_names: Add what the class names say, with a backbone that reads text.
    """
    if not isinstance(images, ImageSet):
        raise InputError("images must be an ImageSet; for a Dataset, call evaluate_dataset")
    model = checked_on(model, images.images)
    chosen = choose_head(model, head, use_names)
    transductive = is_transductive(chosen, transductive)
    draws = draw_episodes(images, shape, episodes, seed)
    names = embed_names(model, images.names) if use_names else None
    scores = episode_scores(model, images, draws, chosen, transductive, names)
    rows, present = np.arange(shape.way).repeat(shape.query), draws.masks[:, :, 0]
    answers = np.zeros((episodes, len(rows)), int)
    for answer, each, way in zip(answers, scores, present.sum(axis=1), strict=True):
        answer[: way * shape.query] = each[: way * shape.query, :way].argmax(axis=1)

    right = answers == rows  # by row, since a class can meet its own quarter turn
    classes = images.labels[draws.indices[:, :, 0]]
    truth, predicted = classes[:, rows], np.take_along_axis(classes, answers, axis=1)
    contents = _first_copies(images, draws.indices)
    support = np.where(draws.masks, contents[:, :, : shape.shot], -1).reshape(episodes, -1)
    queries = contents[:, :, shape.shot :].reshape(episodes, -1)
    copied = _among_examples(contents * 8 + draws.turns, draws.masks)
    counted = present[:, rows] & ~copied
    asked = counted.sum(axis=1)
    trials = (right & counted).sum(axis=1)[asked > 0] / asked[asked > 0]
    return dataclasses.replace(
        Evaluation.of(images.names, truth[counted], predicted[counted], trials),
        ci95_images=over_images(
            support[asked > 0], *(a[asked > 0] for a in (queries, right, counted))
        ),
        head=head_name(chosen),
        transductive=transductive,
        left_out=int(copied.sum()),
        episode_accuracies=tuple(trials.tolist()),
    )


def evaluate_dataset(
    model: Encoder,
    dataset: Dataset,
    *,
    way: int = 5,
    shot: int = 5,
    query: int | None = None,
    min_way: int | None = None,
    min_shot: int | None = None,
    episodes: int = 1000,
    seed: int = 0,
    transductive: bool = False,
    head: str | Head = "auto",
    use_names: bool = False,
    retrieval: bool = False,
    false_accepts: float | None = None,
    cache: bool = True,
) -> dict[str, Any]:
    """A model's accuracy on a data set's test classes, as `fsl-jax evaluate --json` prints it.

    Those that the model is known to have seen are left out. Nobody knows which classes a
    `pretrained` encoder has seen.

    An unsplit data set gives all its classes. `query` is 15, or all that the smallest class
    leaves. `retrieval` adds that function's figures. Impostors in the data add those of
    verification, and so does a rate of `false_accepts`. `cache` keeps a large set's decoded images
    on disk. The others are arguments of `evaluate`, or fields of `EpisodeShape`.
    """
    Similarity.of(model).threshold(false_accepts)  # refuses before the work
    task = EpisodeShape(way, shot, 1 if query is None else query, min_way, min_shot)
    require_drawable(task, episodes, seed)
    chosen = choose_head(model, head, use_names)
    is_transductive(chosen, transductive)
    if model.preprocessing.colour == "ink" and dataset.sources:
        warn_unless_drawings(readable([files[0] for files in dataset.sources.values()][:SAMPLED]))
    imitations = set((dataset.impostors or {}).values())
    everything = [name for name in dataset.sizes if name not in imitations]
    names = unseen_classes(model, dataset, dataset.splits.get("test") or everything)
    sizes = dataset.sizes_of(names)
    task = dataclasses.replace(task, query=query or most_queries(sizes, shot))
    split = "test" if is_pretrained(model) else "unseen"
    require_episodes(sizes, task.way, task.shot, task.query, split=split)
    require_drawable(task, episodes, seed)
    names = dataset.with_impostors(names)
    model = scaled_to(model, (each for name in names for each in dataset.sources.get(name, ())))
    if is_too_large(dataset, names, model.preprocessing):
        with_impostors = read_through_disk(dataset, names, model.preprocessing)
    elif cache:
        with_impostors = read_once(dataset, names, model.preprocessing)
    else:
        with_impostors = dataset.read(names, model.preprocessing)
    images = without_impostors(with_impostors, dataset.impostors)
    model = checked_on(model, images.images)
    evaluation = evaluate(
        model,
        images,
        task,
        episodes=episodes,
        seed=seed,
        transductive=transductive,
        head=chosen,
        use_names=use_names,
    )
    result = result_fields(model, dataset, evaluation, task, episodes=episodes, seed=seed)
    if dataset.impostors or false_accepts is not None:
        claims = score_claims(model, with_impostors, dataset.impostors or {}, seed)
        result["verification"] = verification_figures(model, claims, false_accepts)
    return result | ({"retrieval": ranking.retrieval(model, images)} if retrieval else {})


def _first_copies(images: ImageSet, indices: np.ndarray) -> np.ndarray:
    """For each of `indices`, the first of them that has the same pixels."""
    drawn, places = np.unique(indices, return_inverse=True)
    firsts: dict[int, int] = {}
    copies = [
        firsts.setdefault(hash(image.tobytes()), index)
        for part in in_parts(images, drawn)
        for index, image in zip(part, take(images, part), strict=True)
    ]
    return np.array(copies)[places].reshape(indices.shape)


def _among_examples(contents: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """(episodes, queries): true for a query that is a copy of an example of its class."""
    support, queries = np.split(contents, [masks.shape[2]], axis=2)
    copied = np.zeros(queries.shape, bool)
    for example in range(masks.shape[2]):
        copied |= (queries == support[:, :, example, None]) & masks[:, :, example, None]
    if copied[masks.any(axis=2)].all():
        raise InputError("every query is a copy of one of its examples, so nothing can be measured")
    if copied.any():
        message = f"left out {counted(copied.sum(), 'query', 'queries')} equal to an example"
        warnings.warn(message, FewShotWarning, 3)
    return copied.reshape(len(contents), -1)
