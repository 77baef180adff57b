"""The model that suits some images, and the scale of those that have more than 8 bits."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from warnings import catch_warnings

import numpy as np

from fsl_jax.batches import spread_over
from fsl_jax.data.images.drawings import is_on_plain_ground, looks_like_drawing
from fsl_jax.data.images.opening import Images, ImageSource, readable
from fsl_jax.data.images.reader import Reader
from fsl_jax.data.sources.folders import listed
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.jobs.embedder import USUAL, Embedder
from fsl_jax.jobs.examples import Examples
from fsl_jax.models.class_names import READS_NAMES
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.fast import checked_on
from fsl_jax.models.head_choice import AUTO, choose_head, suited
from fsl_jax.models.levels import scaled_to
from fsl_jax.models.loading import load_model
from fsl_jax.system.files import PathLike

FOR_DRAWINGS, FOR_PHOTOS = "omniglot", "dinov2-small+siglip-base"
FOR_SPEED = FOR_INSPECTION = "dinov2-small"
LOOKED_AT = 16
# A drawing model is useless on photos, and not the other way round, so a tie means photos.
SHARE_OF_DRAWINGS = 0.6
TRIED_CLASSES, TRIED_SHOTS = 12, 5
GOOD_ENOUGH = 0.85  # of the examples labelled right by the others, to need no second opinion
CLEAR_LEAD = 3  # more examples right, and a tenth of them

MakeEmbedder = Callable[[Encoder], Embedder]  # gives what a candidate model is tried through


def choose_model(
    images: Images | Mapping[str, Images],
    *,
    use_names: bool = False,
    fast: bool = False,
    cache: bool = True,
) -> str:
    """The name of the model for these images, folders or zips: that of `--model auto`.

    It is `omniglot` for simple symbols in one ink, on paper too. For all else it is
    `dinov2-small+siglip-base`, or with `fast` the first of those alone. Given images by class name,
    with marks on a plain ground, the examples themselves can overrule that. With `use_names` it is
    `siglip-base`, which alone reads text.
    """
    if use_names:
        return READS_NAMES
    groups = images if isinstance(images, Mapping) else {"": images}
    classes = {name: list(listed(group)) for name, group in groups.items()}
    sources = [source for group in classes.values() for source in group]
    sample = list(readable(spread_over(sources, LOOKED_AT)))
    if not sample:
        return FOR_DRAWINGS  # reading them in earnest will say why, with no download
    for_photos = FOR_SPEED if fast else FOR_PHOTOS
    make_embedder = partial(Embedder, cache=cache, reader=Reader(skip_unreadable=True))
    if by_looks([looks_like_drawing(image) for image in sample]) == FOR_DRAWINGS:
        return _better_on(classes, FOR_DRAWINGS, for_photos, make_embedder)
    if np.mean([is_on_plain_ground(image) for image in sample]) > 1 - SHARE_OF_DRAWINGS:
        return _better_on(classes, for_photos, FOR_DRAWINGS, make_embedder)
    return for_photos


def by_looks(are_drawings: Sequence[bool]) -> str:
    """The choice for images that have no classes to try the models on."""
    return FOR_DRAWINGS if np.mean(are_drawings) > SHARE_OF_DRAWINGS else FOR_PHOTOS


def _better_on(
    classes: Mapping[str, Sequence[ImageSource]],
    likely: str,
    other: str,
    make_embedder: MakeEmbedder,
) -> str:
    several = [(name, group[:TRIED_SHOTS]) for name, group in classes.items() if len(group) > 1]
    tried = dict(spread_over(several, TRIED_CLASSES))
    if len(tried) < 2:
        return likely
    with suppress(InputError):  # a model that cannot be downloaded cannot win
        right = _held_out_right(likely, tried, make_embedder)
        lead = max(CLEAR_LEAD, len(right) / 10)
        if np.sum(~right) >= lead and right.mean() < GOOD_ENOUGH:
            return (
                other
                if _held_out_right(other, tried, make_embedder).sum() >= right.sum() + lead
                else likely
            )
    return likely


def _held_out_right(
    name: str, classes: Mapping[str, Sequence[ImageSource]], make_embedder: MakeEmbedder
) -> np.ndarray:
    model = scaled_to(load_model(name), itertools.chain(*classes.values()))
    with catch_warnings(action="ignore", category=FewShotWarning):  # the real reading tells them
        examples = Examples.read(make_embedder(model), classes, USUAL)
    features, labels, way = examples.features, examples.labels, len(classes)
    if len(np.unique(labels)) < way:
        return np.empty(0, bool)
    head = suited(choose_head(model, AUTO), model, features, None)
    trials = examples.fitted_by(head).trials
    return trials.predicted == labels[trials.rows]


def embedder_for(
    model: Encoder | PathLike,
    images: Sequence[ImageSource] | Mapping[str, Sequence[ImageSource]],
    cache: bool,
    use_names: bool = False,
) -> Embedder:
    """The embedder that a user's `model` and `cache` stand for.

    The `images` settle what is open: which model `auto` is, the scale of 16-bit images, and whether
    a model that we have not measured may run in int8.
    """
    if model == AUTO:
        model = choose_model(images, use_names=use_names, cache=cache)
    sources = [*itertools.chain(*images.values())] if isinstance(images, Mapping) else images
    encoder = model if isinstance(model, Encoder) else load_model(model)
    return Embedder(checked_on(scaled_to(encoder, sources), sources), cache)
