"""Flags that several commands share. Nothing heavy is imported, so `--help` answers at once."""

import argparse
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from fsl_jax.cli.parser import Parser
from fsl_jax.errors import InputError
from fsl_jax.naming import flag

DATA_HELP = "omniglot, omniglot-background, cifar-fs, glyphs, tfds:NAME, or a folder, zip or file"
SPLITS_HELP = "a JSON, a CSV or a folder of text files that lists each split's classes"
IMPOSTORS_HELP = "with _forg, the class 017_forg holds impostors of 017, and is no class itself"
IMAGES_HELP = "images, or folders or zips of them"
HEADS = (
    *("auto", "model", "mean", "nearest", "ridge", "lda", "logistic"),
    *("soft-kmeans", "tim", "graph", "parts"),
)
FRAMINGS = ("auto", "crop", "pad", "stretch")
OF_THE_ALARM = ("false_alarms", "threshold", "bad", "keep_suspects")
USUAL = "usual"  # a bare --reject-unknown
FRAMING_HELP = "how a photo becomes square; auto crops it, unless it is very long (stretch)"
LEAVES_HELP = "of nested folders, each innermost one is a class, and not each outermost"
OWN_CLASS = "package.module:Class"


def add_support(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.add_argument(
        "--support",
        action="append",
        required=required,
        help="the examples: a folder or zip with a sub-folder a class, a CSV of paths and labels, "
        "or a saved classifier. Repeat the flag for several",
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add(
        "--model",
        default="auto",
        help="auto (the default) chooses by the images; omniglot is for drawings; dinov2-small, "
        "dinov2-base, siglip-base and resnet18 are for photos; or a model file, a run's folder, "
        "OWNER/NAME on the Hugging Face hub, or FILE.onnx; A+B uses two at once",
    )
    add_own_classes(add)
    add("--framing", choices=FRAMINGS, help=FRAMING_HELP)
    add("--leaf-classes", action="store_true", help=LEAVES_HELP)
    add(
        "--fast",
        action="store_true",
        help="faster, and less accurate: int8, and with no --model, dinov2-small alone",
    )
    add_reading(parser)


def add_own_classes(add: Callable[..., object]) -> None:
    add("--method", metavar=OWN_CLASS, help="your own method, if the model was made with it")
    add("--backbone", metavar=OWN_CLASS, help="your own encoder, likewise")


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading images").add_argument
    add("--skip-unreadable", action="store_true", help="skip and count bad images")
    add(
        "--no-cache",
        dest="cache",
        action="store_false",
        help="neither use nor keep features on disk, nor decoded images that fit in memory",
    )


def add_head(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--head",
        choices=HEADS,
        metavar="HEAD",
        help="auto (the default) is fitted to the examples for a photo backbone, and is `model`, "
        f"the method's own scoring, for a trained one. Or {', '.join(HEADS[2:])}; "
        "soft-kmeans, tim and graph are transductive, and parts finds an example in a scene",
    )
    parser.add_argument(
        "--use-names",
        action="store_true",
        help="add what the class names say, with siglip-base; a class then needs no image",
    )


def add_rejection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reject-unknown",
        nargs="?",
        const=USUAL,
        metavar="RATE",
        help="turn strangers away, at the price of this share of known images (0.05, or the "
        "lowest that the examples allow)",
    )


def add_alarm(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the threshold of inspection")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--false-alarms",
        type=float,
        metavar="RATE",
        help="the share of good images that may be flagged; 0.05 takes 19 examples (0.05)",
    )
    add("--threshold", type=float, metavar="X", help="flag an anomaly over this")
    group.add_argument(
        "--bad",
        action="append",
        help="a few defective parts. They set the threshold, unless one of the flags above does, "
        "and show how many defects it will miss. Repeat it for several",
    )
    group.add_argument(
        "--keep-suspects",
        action="store_true",
        help="trust every good example, even one that is much odder than the others",
    )


def add_false_accepts(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--false-accepts",
        type=float,
        metavar="RATE",
        help="put the threshold where this share of impostors passed, on the model's validation "
        "classes or on --support (where the mistakes were fewest)",
    )


def add_answering(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--transductive", action="store_true", help="let the queries affect one another"
    )
    add_rejection(parser)


def settle_rate(options: argparse.Namespace) -> None:
    """`--reject-unknown new/` gives the flag a query, which goes back to the others."""
    if (typed := options.reject_unknown) in (None, USUAL):
        return
    try:
        options.reject_unknown = float(typed)
    except ValueError:
        if "queries" not in options or not Path(typed).exists():
            raise InputError(f"--reject-unknown takes a share such as 0.05, not {typed}") from None
        options.queries.insert(0, typed)
        options.reject_unknown = USUAL


def add_task(parser: argparse.ArgumentParser, seed_help: str) -> None:
    task = parser.add_argument_group("the task that is reported")
    task.add_argument("--way", type=int, default=5, help="classes of an episode (5)")
    task.add_argument("--shot", type=int, default=5, help="support images a class (5)")
    task.add_argument("--query", type=int, help="queries a class (15, or all that are left)")
    task.add_argument("--min-way", type=int, help="vary each episode's classes, down to this")
    task.add_argument("--min-shot", type=int, help="vary each class's support images, down to this")
    task.add_argument("--episodes", type=int, default=1000, help="test episodes (1000)")
    task.add_argument("--seed", type=int, default=0, help=seed_help)


def names_onnx(places: Iterable[str | Path]) -> bool:
    return any(Path(place).suffix.lower() == ".onnx" for place in places)


def refuse_flags(parser: Parser, options: argparse.Namespace, refusal: str, *names: str) -> None:
    """The message is `refusal`, and then the first of these flags that was given."""
    for name in names:
        if getattr(options, name) != parser.get_default(name):
            parser.error(f"{refusal} {flag(name)}")


def exported_support(parser: Parser, options: argparse.Namespace, *fixed: str) -> str:
    """The path of the ONNX file that `--support` names. The `fixed` flags cannot change it."""
    path, *others = options.support
    if others:
        raise InputError("an ONNX file cannot gain examples, so it must be the only --support")
    refuse_flags(parser, options, f"{path} was fixed when it was exported; leave out", *fixed)
    return path


def require_outside(flag: str, output: Path | None, places: Iterable[str], harm: str) -> None:
    for place in places if output else ():
        if Path(os.path.realpath(str(output))).is_relative_to(os.path.realpath(place)):
            raise InputError(f"{flag} lies in {place}, where {harm}; choose a folder outside it")


def require_suffix(flag: str, path: Path | None, *suffixes: str) -> None:
    """`--report *.png` would otherwise overwrite a picture."""
    if path and path.suffix.lower() not in suffixes:
        raise InputError(f"{flag} must name a file that ends in {' or '.join(suffixes)}")
