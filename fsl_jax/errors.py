"""What the user is told when something is wrong."""

import importlib.util

from fsl_jax.naming import argument


class InputError(ValueError):
    """An error in the user's files or settings. Commands print it and exit with status 2."""


class FewShotWarning(UserWarning):
    """A warning of a result that is valid, but probably not what the user wants."""


class DivergedError(ArithmeticError):
    """An error for a NaN or an infinity in training. Commands exit with status 1."""

    def __init__(self, step: int) -> None:
        super().__init__(
            f"the loss turned NaN or infinite at step {step}. Any checkpoint from before is kept; "
            f"start again with a lower {argument('learning_rate')}"
        )


def some_of(names: list[str], most: int = 10) -> str:
    """
    >>> some_of(["a", "b", "c"], most=2)
    'a, b and 1 more'
    """
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(number: int, one: str, several: str = "") -> str:
    """
    >>> counted(1, "row"), counted(2000, "row"), counted(1, "image is", "images are")
    ('1 row', '2,000 rows', '1 image is')
    """
    return f"{number:,} {one if number == 1 else several or one + 's'}"


def first_line(error: Exception) -> str:
    """Of another library's message, which may run to a page."""
    return str(error).strip().partition("\n")[0]


def require_extra(module: str, extra: str, purpose: str) -> None:
    if not importlib.util.find_spec(module):
        raise InputError(
            f'{purpose} needs more packages; in a clone, run: pip install ".[{extra}]"'
        )
