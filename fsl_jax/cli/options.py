"""Flags that several commands share. Nothing heavy is imported, so `--help` answers at once."""

import argparse
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from fsl_jax.cli.parser import Parser
from fsl_jax.errors import InputError
from fsl_jax.naming import flag

DATA_HELP = (
    "a folder, zip or table of labelled images, or omniglot, cifar-fs or glyphs (default: "
    "omniglot). Also omniglot-background, or tfds:NAME"
)
SPLITS_HELP = "a JSON, a CSV or a folder of text files that lists each split's classes"
IMPOSTORS_HELP = "the suffix of folders of forgeries: with _forg, 017_forg holds impostors of 017"
IMAGES_HELP = "images, or folders or zips of them"
JSON_HELP = "print the result as JSON"
SKIP_HELP = "skip and count images that cannot be read"
HEADS = (
    *("auto", "model", "mean", "nearest", "ridge", "lda", "logistic"),
    *("soft-kmeans", "tim", "graph", "parts"),
)
FRAMINGS = ("auto", "crop", "pad", "stretch")
OF_THE_ALARM = ("false_alarms", "threshold", "bad", "keep_suspects")
USUAL = "usual"  # a bare --reject-unknown
FRAMING_HELP = (
    "how a photo is fitted to the network's input (default: stretch). auto crops it, unless it is "
    "very long"
)
LEAVES_HELP = "of nested folders, take the innermost as the classes, and not the outermost"
OWN_CLASS = "package.module:Class"


def add_support(parser: argparse.ArgumentParser, *, required: bool, purpose: str = "") -> None:
    parser.add_argument(
        "--support",
        action="append",
        required=required,
        help=f"{purpose or 'the labelled examples'}: a folder of class folders, a CSV, or a saved "
        "classifier. A CSV has the columns path and label, and a zip stands for a folder. Repeat "
        "the flag for several",
    )


def add_format(parser: argparse.ArgumentParser, remark: str = "") -> None:
    parser.add_argument(
        "--format",
        choices=("table", "csv", "json"),
        default="table",
        help=f"table, csv or json (default: table){remark}",
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add(
        "--model",
        default="auto",
        help="a model's name, file or run folder (default: one that suits the images). omniglot "
        "is for drawings; dinov2-small, dinov2-base, siglip-base and resnet18 are for photos. "
        "OWNER/NAME is a model on Hugging Face, FILE.onnx a network of your own, and A+B uses two",
    )
    add_own_classes(add)
    add("--framing", choices=FRAMINGS, help=FRAMING_HELP)
    add("--leaf-classes", action="store_true", help=LEAVES_HELP)
    add(
        "--fast",
        action="store_true",
        help="faster and less accurate on photos. It computes with 8-bit numbers, and with no "
        "--model takes dinov2-small alone",
    )
    add_reading(parser)


def add_own_classes(add: Callable[..., object]) -> None:
    add("--method", metavar=OWN_CLASS, help="your own method, if the model was trained with one")
    add("--backbone", metavar=OWN_CLASS, help="your own network, if the model was trained with one")


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading images").add_argument
    add("--skip-unreadable", action="store_true", help=SKIP_HELP)
    add(
        "--no-cache",
        dest="cache",
        action="store_false",
        help="neither use nor keep the cache of features and decoded images on disk",
    )


def add_head(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--head",
        choices=HEADS,
        metavar="HEAD",
        help="how queries are scored against the examples (default: auto). auto is a regression "
        "for a photo backbone, and for a trained model it is `model`, the method's own scoring. "
        f"The others are {', '.join(HEADS[2:])}. With soft-kmeans, tim and graph, the queries "
        "affect one another; parts finds an example within a scene",
    )
    parser.add_argument(
        "--use-names",
        action="store_true",
        help="also use what the class names mean in English. A class then needs no image",
    )


def add_rejection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reject-unknown",
        nargs="?",
        const=USUAL,
        metavar="RATE",
        help='answer "none of these" for images of no class. RATE is the share of known images '
        "that this may lose (default: 0.05, or the lowest that the examples allow)",
    )


def add_alarm(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the threshold for defects")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--false-alarms",
        type=float,
        metavar="RATE",
        help="the share of good parts that may be flagged (default: 0.05, which needs 19 examples)",
    )
    add("--threshold", type=float, metavar="X", help="flag each image whose anomaly is over X")
    group.add_argument(
        "--bad",
        action="append",
        help="a few defective parts, to set the threshold by. Beside --false-alarms or "
        "--threshold, they only show how many defects it will miss. Repeat the flag for several",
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
        help="the share of different pairs that may pass as the same. The threshold is fitted on "
        "--support, or on the model's validation classes (default: for the fewest mistakes)",
    )


def add_answering(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--transductive",
        action="store_true",
        help="let the queries affect one another's answers, which helps with very few examples",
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
    task = parser.add_argument_group("the test episodes")
    add = partial(task.add_argument, type=int, metavar="N")
    add("--way", default=5, help="classes in a test episode (default: 5)")
    add("--shot", default=5, help="examples of each class (default: 5)")
    add("--query", help="queries of each class (default: up to 15)")
    add("--min-way", help="vary each episode's classes, down to this")
    add("--min-shot", help="vary each class's examples, down to this")
    add("--episodes", default=1000, help="test episodes (default: 1000)")
    add("--seed", default=0, help=seed_help)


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
        raise InputError(
            f"{flag} must name a file that ends in {' or '.join(suffixes)}, not {path}"
        )
