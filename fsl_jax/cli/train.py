"""Train a few-shot method, and test it on classes that it has never seen."""

import argparse
import difflib
import json
import shlex
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import COLUMNS, HELP_FLAGS, Parser, Summary
from fsl_jax.cli.setting_flags import add_settings, flags_of
from fsl_jax.errors import InputError

# What `catalogue` gives, so that `--help` need not wait for JAX. A test keeps it current.
STORED_CATALOGUE = Path(__file__).with_name("catalogue.json")
OVERRIDDEN_BY = {"episodes-per-step": "--all-devices", "seeds": "--seed"}
NOT_KEYS = ("--config", *HELP_FLAGS)
EXAMPLE = "--data omniglot --way 20 --shot 1 --out runs/mine"
USUAL_FLAGS = {
    "task": ["--data DATA", "--way N", "--shot N"],
    "training": ["--recipe RECIPE", "--steps N", "--backbone BACKBONE"],
    "run": ["--out DIR", "--resume", "--dry-run"],
}
CONFIG_HELP = (
    "read flags from a TOML file. It may name the `method` too, and typed flags override it"
)
SEEDS_HELP = "make a run for each seed, in OUT/seed-N, and then their table"
RECIPE_HELP = (
    "quick (default), full, paper, cifar or verification. Each is a set of the training settings. "
    "On a CPU, quick takes minutes and full up to an hour; paper is Sung et al.'s schedule, for an "
    "accelerator; cifar is for photos; verification is for pairs"
)


def make_parser(method: str | None, known: dict[str, Any] | None = None) -> Parser:
    """With no method, the parser has the flags that all methods share, and serves for help."""
    known = known or catalogue()
    defaults = "The defaults are the recipe quick's, on drawings. For MAML's, see --dry-run."
    if method:
        summary = Summary("[--data DATA]", EXAMPLE, USUAL_FLAGS)
        parser = Parser(f"fsl-jax train {method}", f"{__doc__}\n\n{defaults}", summary)
    else:
        summary = Summary("METHOD [--data DATA]", f"relation {EXAMPLE}", USUAL_FLAGS)
        about = f"{__doc__}\n{textwrap.fill(_methods(known), COLUMNS)}\n\n{defaults}"
        own = "fsl-jax train METHOD --help-all has a method's own flags too."
        parser = Parser("fsl-jax train", f"{about}\n{own}", summary)

    add = parser.add_argument_group("the data").add_argument
    add("--data", help=f"{shared.DATA_HELP}. If Omniglot cannot be reached, the default is glyphs")
    add("--splits", metavar="FILE", help=shared.SPLITS_HELP)
    add("--impostors", metavar="SUFFIX", help=shared.IMPOSTORS_HELP)
    add(
        "--image-size",
        type=image_size,
        metavar="SIDE|WIDTHxHEIGHT",
        help="the network's input, in pixels (default: chosen from the data)",
    )
    add(
        "--colour",
        choices=("ink", "strokes", "grey", "rgb"),
        help="ink is for drawings, and strokes for handwriting (default: chosen from the data)",
    )
    add("--framing", choices=shared.FRAMINGS, help=shared.FRAMING_HELP)
    add("--leaf-classes", action="store_true", help=shared.LEAVES_HELP)
    add("--skip-unreadable", action="store_true", help=shared.SKIP_HELP)

    add = parser.add_argument_group("the network").add_argument
    add(
        "--backbone",
        help="the network that embeds images (default: conv4). MAML has conv4-pooled. One of "
        f"{', '.join(known['backbones'])}; a pretrained model's folder, or its OWNER/NAME on "
        f"Hugging Face; or your own as {shared.OWN_CLASS}",
    )
    add("--width", type=int, help="the backbone's filters, or small-siamese's outputs")
    add("--init", metavar="MODEL", help="start from this model's weights")

    add = parser.add_argument_group("the run").add_argument
    add("--recipe", choices=known["recipes"], default="quick", help=RECIPE_HELP)
    add("--config", type=Path, metavar="FILE.toml", help=CONFIG_HELP)
    add("--out", type=Path, metavar="DIR", help="the run's folder (default: a new one in runs/)")
    add("--resume", action="store_true", help="go on with the run in --out")
    add("--overwrite", action="store_true", help="replace the run in --out")
    add("--dry-run", action="store_true", help="print every setting of the run, and write nothing")
    add("--tensorboard", type=Path, metavar="DIR", help="also write the metrics for TensorBoard")
    shared.add_task(parser, "the seed of the weights and the training episodes (default: 0)")

    add = parser.add_argument_group("comparing runs").add_argument
    add("--seeds", nargs="+", type=int, metavar="N", help=SEEDS_HELP)
    add("--split-seed", type=int, metavar="N", help="the seed that splits the classes (default: 0)")
    add(
        "--evaluation-seed",
        type=int,
        metavar="N",
        help="the seed of the validation and test episodes (default: 0)",
    )
    add(
        "--test",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="--no-test reports the validation classes, and leaves the test classes unread",
    )

    add = parser.add_argument_group("several devices and hosts").add_argument
    add("--all-devices", action="store_true", help="give each core or GPU an episode in every step")
    add("--distributed", action="store_true", help="join a Slurm, MPI or TPU job")
    add("--coordinator", metavar="HOST:PORT", help="on other clusters, the address of process 0")
    add("--processes", type=int, help="with --coordinator, the number of processes")
    add("--process-id", type=int, help="with --coordinator, this process's number, from 0")
    add_settings(parser, "training, where each flag overrides the recipe", known["recipe"])
    if method:
        add_settings(parser, f"the method {method}", _flags_of_method(method, known))
    return parser


def image_size(typed: str) -> tuple[int, int]:
    width, _, height = typed.lower().replace("×", "x").partition("x")
    return int(width), int(height or width)


def parse_arguments(arguments: list[str]) -> tuple[Parser, argparse.Namespace]:
    """The method's parser and its options, where typed flags override those of `--config`."""
    for_help = not arguments or set(HELP_FLAGS) & set(arguments)
    known = json.loads(STORED_CATALOGUE.read_bytes()) if for_help else catalogue()
    finder = Parser("fsl-jax train", None, add_help=False)
    finder.add_argument("--config", type=Path)
    path = finder.parse_known_args(arguments)[0].config
    stored = {}
    if path:
        from fsl_jax.training.flag_files import read_flags

        stored = read_flags(path)
    method, command = stored.pop("method", None), shlex.join(["fsl-jax", "train", *arguments])
    if method and arguments[0].startswith("-"):
        arguments = [str(method), *arguments]
    elif path and arguments[0].startswith("-"):
        raise InputError(f"{path} has no key method, so name one: fsl-jax train METHOD --config")
    elif not arguments or arguments[0].startswith("-"):
        make_parser(None, known).parse_known_args(arguments)  # exits if help is asked for
        raise InputError(f"name a method first, as in fsl-jax train relation. {_methods(known)}")
    typed = argparse.Namespace(command=command, method=arguments[0])
    parser = make_parser(typed.method, known)
    flags = {argument.partition("=")[0] for argument in arguments}
    if {"--seed", "--seeds"} <= flags:
        parser.error("give only one of --seed and --seeds")
    stored = {key: value for key, value in stored.items() if OVERRIDDEN_BY.get(key) not in flags}
    earlier = _as_arguments(stored, path, parser)
    return parser, parser.parse_args([*earlier, *arguments[1:]], typed)


def run(options: argparse.Namespace) -> None:
    from fsl_jax.cli.train_run import run_training

    run_training(options)


def _as_arguments(values: Mapping[str, Any], path: Path, parser: Parser) -> list[str]:
    """The keys and values of a `--config` file, as the flags that they name."""
    keys = [flag[2:] for flag in parser.flags if flag.startswith("--") and flag not in NOT_KEYS]
    arguments = []
    for key, value in values.items():
        if key not in keys:
            nearest = "".join(
                f"; did you mean {k}?" for k in difflib.get_close_matches(key, keys, 1)
            )
            raise InputError(f"{path} has the key {key}, which is no flag of this method{nearest}")
        is_switch = f"--{key}" in parser.switches
        if isinstance(value, dict) or isinstance(value, bool) != is_switch:
            wanted = "true or false" if is_switch else "a number or a text"
            raise InputError(f"in {path}, {key} must be {wanted}, not {value!r}")
        opposite = key.removeprefix("no-") if key.startswith("no-") else f"no-{key}"
        if key == "seeds" and isinstance(value, list):
            arguments += ["--seeds", *map(str, value)]
        elif not is_switch:
            items = value if isinstance(value, list) else [value]
            arguments.append(f"--{key}={','.join(map(str, items))}")
        elif value or opposite in keys:
            arguments.append(f"--{key if value else opposite}")
    return arguments


def catalogue() -> dict[str, Any]:
    """The names and the flags that come from the library's classes."""
    from fsl_jax.methods import METHODS
    from fsl_jax.networks import BACKBONES
    from fsl_jax.training import Recipe
    from fsl_jax.training.flag_files import RECIPES, read_recipe
    from fsl_jax.training.planning import method_in_recipe

    methods = {
        name: flags_of(method_in_recipe(kind, read_recipe("quick", name)))
        for name, kind in METHODS.items()
    }
    return {
        "backbones": [*BACKBONES],
        "recipes": [*RECIPES],
        "recipe": flags_of(Recipe().filled()),
        "methods": methods,
    }


def _methods(known: dict[str, Any]) -> str:
    return f"METHOD is one of {', '.join(known['methods'])}, or your own as {shared.OWN_CLASS}."


def _flags_of_method(method: str, known: dict[str, Any]) -> list[Any]:
    if method in known["methods"]:
        return known["methods"][method]
    from fsl_jax.cli.train_run import typed_kind

    return flags_of(typed_kind(method)())


if __name__ == "__main__":
    STORED_CATALOGUE.write_text(json.dumps(catalogue()).replace("], [", "],\n[") + "\n")
