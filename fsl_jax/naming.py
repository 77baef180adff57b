"""How a message names a setting: as an argument in Python, and as a flag in a command."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import PureWindowsPath
from typing import Any

# A method's `loss` is a function, so the setting behind `--loss` has another name.
FLAGS = {"criterion": "--loss"}

# Where a description or a result names a method, these stand for encoders that we did not train.
UNTRAINED = PUBLISHED, ENSEMBLE, OWN_GRAPH, OWN_FUNCTION = (
    "pretrained",
    "ensemble",
    "onnx",
    "custom:function",
)
NONE_OF_THESE = "(none of these)"  # stands where a label would

_flags: ContextVar[Collection[str] | None] = ContextVar("flags", default=None)
EMPTY = '""'  # as it is typed in a shell


def flag(name: str) -> str:
    return FLAGS.get(name) or "--" + name.replace("_", "-")


@contextmanager
def as_command(flags: Collection[str]) -> Iterator[None]:
    """Meanwhile, messages are for the user of a command that has these flags."""
    token = _flags.set(flags)
    try:
        yield
    finally:
        _flags.reset(token)


def either(*, command: str, python: str) -> str:
    return python if _flags.get() is None else command


def argument(name: str, value: object = None) -> str:
    """
    >>> argument("train_way"), argument("resume", True)
    ('train_way', 'resume=True')
    >>> with as_command([]):
    ...     argument("train_way", 5), argument("resume", True)
    ('--train-way 5', '--resume')
    """
    if value is None:
        return either(command=flag(name), python=name)
    typed = flag(name) if value is True else f"{flag(name)} {EMPTY if value == '' else value}"
    return either(command=typed, python=f"{name}={value!r}")


def if_offered(name: str, advice: str) -> str:
    """`advice`, unless the running command lacks the flag that it needs."""
    flags = _flags.get()
    return advice if flags is None or flag(name) in flags else ""


def task_name(shape: Mapping[str, Any]) -> str:
    """From the fields of an `EpisodeShape`, or of a result.

    >>> task_name({"way": 5, "shot": 1}), task_name({"way": 20, "min_way": 5, "shot": 1})
    ('5-way 1-shot', '5- to 20-way 1-shot')
    """

    def span(name: str) -> str:
        least, most = shape.get(f"min_{name}"), shape[name]
        return f"{most}-{name}" if least in (None, most) else f"{least}- to {most}-{name}"

    return f"{span('way')} {span('shot')}"


def data_name(data: str) -> str:
    """Without the path, which says nothing to a reader.

    >>> data_name("/sets/birds.zip"), data_name("birds/test/"), data_name("tfds:beans")
    ('birds.zip', 'birds/test', 'tfds:beans')
    """
    path = PureWindowsPath(data)  # it takes either slash
    is_split = path.name.lower() in ("train", "val", "valid", "validation", "test")
    return "/".join(path.parts[bool(path.anchor) :][-1 - is_split :]) or data
