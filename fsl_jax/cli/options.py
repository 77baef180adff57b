"""Options that several commands share, and flags made from settings."""

import argparse
import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from fsl_jax.data.dataset import most_queries
from fsl_jax.episodes import EpisodeShape
from fsl_jax.settings import flag, settings_of

Settings = TypeVar("Settings")
DATA_HELP = "omniglot, omniglot-background, glyphs, tfds:NAME, or a folder or zip of class folders"


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        default="omniglot",
        help="a model file, a run's folder, omniglot (the default, for drawings), "
        "or dinov2-small or resnet18 (for photos)",
    )


def add_skipping(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--skip-unreadable", action="store_true", help="skip and count bad images")


def add_task(parser: argparse.ArgumentParser) -> None:
    task = parser.add_argument_group("the task that is reported")
    task.add_argument("--way", type=int, default=5, help="classes of an episode (5)")
    task.add_argument("--shot", type=int, default=5, help="support images a class (5)")
    task.add_argument("--query", type=int, help="queries a class (15, or all that are left)")
    task.add_argument("--episodes", type=int, default=1000, help="test episodes (1000)")
    task.add_argument("--seed", type=int, default=0, help="of all random choices (0)")


def task_of(options: argparse.Namespace, sizes: Mapping[str, int]) -> EpisodeShape:
    query = most_queries(sizes, options.shot) if options.query is None else options.query
    return EpisodeShape(options.way, options.shot, query)


def add_settings(parser: argparse.ArgumentParser, title: str, defaults: Any) -> None:
    """A flag that is not given stays None, so that recipes and models can fill it in."""
    group = parser.add_argument_group(title)
    for field in settings_of(defaults):
        default = getattr(defaults, field.name)
        kind: dict[str, Any] = {"type": field.type, "choices": field.metadata["choices"]}
        if field.type is bool:
            kind = {"action": argparse.BooleanOptionalAction}
        elif not kind["choices"]:
            kind["metavar"] = "N" if field.type is int else "X"
        # A method's `loss` is a function, so the setting behind `--loss` has another name.
        name = flag("loss" if field.name == "criterion" else field.name)
        group.add_argument(
            name, dest=field.name, help=f"{field.metadata['about']} ({default})", **kind
        )


def overridden(settings: Settings, options: argparse.Namespace) -> Settings:
    given = {field.name: getattr(options, field.name) for field in settings_of(settings)}
    changes = {name: value for name, value in given.items() if value is not None}
    return dataclasses.replace(settings, **changes)  # type: ignore[type-var]
