"""Which classes a model has seen. Names such as 0, 1 and 2 recur, so the images decide."""

import os
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

from fsl_jax.data.builtin.omniglot_names import character_at
from fsl_jax.data.dataset import Dataset, canonical, class_digests
from fsl_jax.data.images.opening import ImageSource
from fsl_jax.errors import FewShotWarning, counted, some_of
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.ensemble import members_of
from fsl_jax.models.model import Model
from fsl_jax.networks.summaries import Layered

SEEN_IMAGES = "seen_images"  # in a model's origin: digests of some images of each class
KEPT_A_CLASS, DIGITS = 16, 12


def is_pretrained(model: Encoder) -> bool:
    """Whether any of its weights were trained elsewhere, and so may have seen any class."""
    return any(
        not isinstance(each, Model)
        or (each.origin.get("init") and isinstance(each.network, Layered))
        for each in members_of(model)
    )


def seen_images(
    dataset: Dataset, names: Sequence[str], init: Encoder | None
) -> dict[str, list[str]]:
    record = dict(init.origin.get(SEEN_IMAGES, {})) if init else {}
    for name in names if dataset.sources else ():
        digests = sorted(_digests(dataset, name))[:KEPT_A_CLASS]
        record[canonical(name)] = sorted({*record.get(canonical(name), ()), *digests})
    return record


def unseen_classes(model: Encoder, dataset: Dataset, names: Sequence[str]) -> list[str]:
    """Those of `names` that may be reported, with a warning about the others."""
    for member in members_of(model):
        names = _unseen_by(member, dataset, names)
    return list(names)


def _unseen_by(model: Encoder, dataset: Dataset, names: Sequence[str]) -> list[str]:
    known_names = set(map(canonical, model.seen_classes))
    record = model.origin.get(SEEN_IMAGES, {})
    known_images = {digest for digests in record.values() for digest in digests}
    unrecorded = known_names - record.keys()
    # Without digests, as in version 1, the data's own name is all there is to go by.
    same_data = Path(str(model.origin.get("data", dataset.name))).stem == Path(dataset.name).stem

    def is_seen(name: str) -> bool:
        named = canonical(name) in known_names
        if not dataset.sources:  # a built-in set's names are its own
            return named
        if unrecorded and any(_lies_in(source, unrecorded) for source in dataset.sources[name]):
            return True
        shared = len(_digests(dataset, name) & known_images) if known_images else 0
        if canonical(name) in record:
            return shared > 0
        return shared > 1 or (named and same_data)

    fresh = [name for name in names if not is_seen(name)]
    if known := len(names) - len(fresh):
        message = (
            f"left out {counted(known, 'class', 'classes')} that the model was trained or chosen on"
        )
        warnings.warn(message, FewShotWarning, 4)
    if namesakes := [name for name in fresh if canonical(name) in known_names]:
        message = (
            f"the model has seen classes named {some_of(namesakes, 5)}, but in other data, so "
            "these count as unseen. If they are the same classes, the figure is too high"
        )
        warnings.warn(message, FewShotWarning, 4)
    return fresh


def _lies_in(source: ImageSource, classes: Collection[str]) -> bool:
    """A built-in set leaves no digests, but its `alphabet/character` shows in a file's path."""
    path = getattr(source, "name", "")
    folders = Path(os.path.abspath(path)).parent  # noqa: PTH100
    names = character_at(path), f"{folders.parent.name.removesuffix('.zip')}/{folders.name}"
    return bool(path) and any(name in classes for name in names)


def _digests(dataset: Dataset, name: str) -> set[str]:
    return {digest[:DIGITS] for digest in class_digests(dataset, name)}


def seen_among(
    model: Encoder, sources: Sequence[ImageSource], digests: Sequence[str]
) -> list[bool]:
    """A model records only some images of a class, so one of them speaks for its class's folder."""
    known, unrecorded, classes = set[str](), set[str](), set[str]()
    for member in members_of(model):
        record = member.origin.get(SEEN_IMAGES, {})
        known.update(*record.values())
        classes |= {Path(name).name for name in record}
        unrecorded |= set(map(canonical, member.seen_classes)) - record.keys()
    recorded = [
        digest[:DIGITS] in known or _lies_in(source, unrecorded)
        for source, digest in zip(sources, digests, strict=True)
    ]
    folders = [Path(getattr(source, "name", "")).parent for source in sources]
    seen = {
        f for f, hit in zip(folders, recorded, strict=True) if hit and canonical(f.name) in classes
    }
    return [hit or folder in seen for hit, folder in zip(recorded, folders, strict=True)]
