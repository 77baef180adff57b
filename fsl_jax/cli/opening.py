"""From the shared flags to a model or a classifier, with a word on what was chosen."""

import argparse
import itertools
from collections.abc import Sequence
from pathlib import Path

from fsl_jax.cli.own_classes import import_class
from fsl_jax.data.images import ImageSource
from fsl_jax.data.support import find_support, saved_classifier
from fsl_jax.errors import InputError
from fsl_jax.labelling.choosing import AUTO, FOR_DRAWINGS, choose_model
from fsl_jax.labelling.classifier import Classifier
from fsl_jax.models.file import load_model
from fsl_jax.models.model import Model
from fsl_jax.models.pretrained import PRETRAINED, downloaded
from fsl_jax.reports.progress import say


def model_of(options: argparse.Namespace, images: Sequence[ImageSource]) -> Model:
    """`options.model` becomes the name that was chosen."""
    if options.model == AUTO:
        use_names = getattr(options, "use_names", False)
        options.model = choose_model(images, use_names=use_names)
        kind = "drawings" if options.model == FOR_DRAWINGS else "photos"
        reason = "it reads class names" if use_names else f"these look like {kind}"
        say(f"model: {options.model}, since {reason} (--model chooses another)")
    announce_download(options.model)
    return load_model(
        options.model, method=_own_classes(options), framing=options.framing, fast=options.fast
    )


def announce_download(name: str | None) -> None:
    if name in PRETRAINED and not downloaded(name):
        record = PRETRAINED[name]
        say(f"downloading {record.repository} from Hugging Face, once: {record.megabytes} MB")


def classifier_of(options: argparse.Namespace) -> Classifier:
    head, use_names = getattr(options, "head", None), getattr(options, "use_names", False)
    skip, cache = options.skip_unreadable, not options.no_cache
    if not (saved := saved_classifier(options.support)):
        examples = find_support(options.support, skip, keep_empty=use_names)
        model = model_of(options, list(itertools.chain(*examples.values())))
        return Classifier.from_examples(
            examples,
            model,
            skip_unreadable=skip,
            head=head or AUTO,
            use_names=use_names,
            cache=cache,
        )
    if options.model != AUTO or options.framing or options.fast:
        raise InputError(f"{saved} holds its own model; leave out --model, --framing and --fast")
    classifier = Classifier.load(saved, method=_own_classes(options), cache=cache)
    options.model = str(saved)
    if head or use_names:
        classifier = classifier.with_head(head or AUTO, use_names=use_names)
    others = [place for place in options.support if Path(place) != saved]
    return classifier.with_examples(others, skip_unreadable=skip) if others else classifier


def _own_classes(options: argparse.Namespace) -> list[type]:
    return [import_class(typed) for typed in (options.method, options.backbone) if typed]
