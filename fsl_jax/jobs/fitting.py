"""Fitting a classifier's head to its examples, and suiting the `auto` head to them."""

import warnings

import numpy as np

from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.features import MAPS
from fsl_jax.heads import Auto, Head
from fsl_jax.heads.averaged import Averaged
from fsl_jax.heads.fitted import Fitted
from fsl_jax.heads.scenes import Scenes, plain_border_of
from fsl_jax.jobs.embedder import Embedder
from fsl_jax.jobs.examples import Examples
from fsl_jax.models.head_choice import suited

MOST_FOR_SCENES = 1000  # examples, whose maps are all held in memory
PLAIN_BORDER = 0.4  # the share of a cut-out's border that shows the ground
NO_MAPS = (
    "the examples now lie on a plain ground, but the saved classifier lacks their feature maps, so "
    "it cannot find them in scenes; for that, make it again from the images"
)


def fit_examples(
    embedder: Embedder, head: Head, examples: Examples, name_features: np.ndarray | None
) -> tuple[Fitted, Examples]:
    """The fit, and the examples with all the features that it read."""
    if not any(examples.outcomes):
        raise InputError("there are no classes; give examples of at least one")
    counts = np.bincount(examples.labels, minlength=len(examples.outcomes))
    if name_features is None and not counts.all():
        raise InputError(
            f"class {examples.outcomes[counts.argmin()]} has no image left; "
            "give it one that can be read, or remove the class"
        )
    head = suited(head, embedder.model, examples.features, name_features)
    if isinstance(head, Auto | Averaged) and counts.all() and _are_cut_outs(examples):
        if examples.has([MAPS]) or examples.have_images:
            head = Scenes(head, plain_border_of(examples.features))
        else:
            warnings.warn(NO_MAPS, FewShotWarning, 4)
    examples = examples.with_features(embedder, head.reads)
    return examples.fitted_by(head), examples


def _are_cut_outs(examples: Examples) -> bool:
    """Whether parts can be compared. Without a plain ground, backgrounds would match too."""
    are_few = len(examples.outcomes) > 1 and 1 < len(examples.distinct) <= MOST_FOR_SCENES
    is_backbone = bool(examples.features.layers)
    return is_backbone and are_few and plain_border_of(examples.features) >= PLAIN_BORDER
