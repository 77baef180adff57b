"""From the shared flags to a model or a classifier, with a word on what was chosen."""

import argparse
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from fsl_jax import (
    Classifier,
    Encoder,
    FewShotWarning,
    InputError,
    Inspector,
    choose_model,
    load_model,
)
from fsl_jax.cli.options import USUAL
from fsl_jax.cli.own_classes import own_classes
from fsl_jax.cli.reading_flags import files_of, reader_of, watching
from fsl_jax.cut import USUAL_RATE
from fsl_jax.data.images.opening import Images, ImageSource
from fsl_jax.data.sources.inspection_sets import good_images
from fsl_jax.data.sources.support import find_support, saved_classifier
from fsl_jax.data.sources.trees import is_tree
from fsl_jax.models.ensemble import members_of
from fsl_jax.models.head_choice import AUTO
from fsl_jax.models.onnx_encoder import OnnxEncoder
from fsl_jax.reports import text
from fsl_jax.reports.progress import say

REASONS = {"omniglot": "it suits these drawings best", "siglip-base": "it reads class names"}
REASONS["dinov2-small"] = "it is the fastest good one for photos"


def model_of(options: argparse.Namespace, images: Images | Mapping[str, Images]) -> Encoder:
    """`options.model` becomes the name that was chosen."""
    if options.model == AUTO:
        use_names = getattr(options, "use_names", False)
        options.model = choose_model(
            images, use_names=use_names, fast=options.fast, cache=options.cache
        )
        reason = REASONS.get(options.model, "it suits these pictures best")
        say(f"model: {options.model}, since {reason} (--model chooses another)")
    model = load_model(
        options.model, method=own_classes(options), framing=options.framing, fast=options.fast
    )
    for member in members_of(model):
        if isinstance(member, OnnxEncoder):  # a wrong scaling shows in no other way
            say(text.printable(member.input_line()))
    return model


def classifier_of(options: argparse.Namespace) -> Classifier:
    saved = saved_classifier(options.support)
    classifier = _loaded(options, saved) if saved else _from_examples(options)
    if (rate := getattr(options, "reject_unknown", None)) is not None:
        classifier = classifier.with_rejection(None if rate == USUAL else rate)
    if classifier.rejection:
        say(text.rejection_line(classifier.rejection._asdict()))
    return classifier


def model_and_support(
    options: argparse.Namespace, images: Images
) -> tuple[Encoder, Classifier | None]:
    """The model of a job for which `--support` is optional, and the classifier if it is given."""
    classifier = classifier_of(options) if options.support else None
    return classifier.model if classifier else model_of(options, images), classifier


def inspector_of(options: argparse.Namespace, good: Sequence[ImageSource] = ()) -> Inspector:
    """`good` stands in for `--support`."""
    rate = options.false_alarms
    if saved := saved_classifier(options.support or []):
        if options.model != AUTO or options.fast or options.keep_suspects or options.support[1:]:
            raise InputError(
                f"{saved} holds its own model and examples; leave out --model, --fast, "
                "--keep-suspects and any other --support"
            )
        inspector = Inspector.load(saved, cache=options.cache)
    else:
        good = good or [each for place in options.support for each in _good_at(options, place)]
        given = {name: getattr(options, name) for name in ("fast", "keep_suspects", "cache")}
        given["false_alarms"] = USUAL_RATE if rate is None else rate
        with watching(options, len(good), "example") as reading:
            inspector = Inspector.from_examples(good, options.model, **given, **reading)
    if rate is not None:
        inspector = inspector.with_false_alarms(rate)
    if options.threshold is not None:
        inspector = inspector.with_threshold(options.threshold)
    if options.bad:
        keep = rate is not None or options.threshold is not None
        with watching(options, len(bad := files_of(options, options.bad)), "bad part") as reading:
            inspector = inspector.with_bad(bad, keep_threshold=keep, **reading)
    say(text.threshold_line(inspector.alarm))
    return inspector


def warn_of_examples(classifier: Classifier) -> list[str]:
    """It gives the cautions that it has printed."""
    if len(classifier.classes) == 1:
        message = (
            "with one class there is nothing to choose, and so no confidence; "
            "`fsl-jax inspect` finds the images that are unlike the examples"
        )
        warnings.warn(message, FewShotWarning, 1)
        return [message]
    check = classifier.check(thorough=False)
    if worst := check.worst():
        warnings.warn(f"{worst} (`fsl-jax check` says more)", FewShotWarning, 1)
    if limit := check.limit():
        say(f"note: {text.printable(limit)}")
    return [caution for caution in (worst, limit) if caution]


def _good_at(options: argparse.Namespace, place: str) -> Sequence[ImageSource]:
    """A path that is typed must exist, even with `--skip-unreadable`."""
    return (
        good_images(place, reader_of(options))
        if is_tree(Path(place))
        else files_of(options, [place])
    )


def _from_examples(options: argparse.Namespace) -> Classifier:
    use_names = getattr(options, "use_names", False)
    examples = find_support(options.support, reader_of(options), use_names, options.leaf_classes)
    model = model_of(options, examples)
    head = getattr(options, "head", None) or AUTO
    with watching(options, sum(map(len, examples.values())), "example") as reading:
        return Classifier.from_examples(
            examples, model, head=head, use_names=use_names, cache=options.cache, **reading
        )


def _loaded(options: argparse.Namespace, saved: Path) -> Classifier:
    if options.model != AUTO or options.framing or options.fast:
        raise InputError(f"{saved} holds its own model; leave out --model, --framing and --fast")
    classifier = Classifier.load(saved, method=own_classes(options), cache=options.cache)
    options.model = str(saved)
    head, use_names = getattr(options, "head", None), getattr(options, "use_names", False)
    if head or use_names:
        classifier = classifier.with_head(head or AUTO, use_names=use_names)
    if others := [place for place in options.support if Path(place) != saved]:
        more = find_support(others, reader_of(options), use_names, options.leaf_classes)
        return classifier.with_examples(more, skip_unreadable=options.skip_unreadable)
    return classifier
