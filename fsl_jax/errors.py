"""What the user is told when something is wrong."""


class InputError(ValueError):
    """A mistake in the user's files or settings. Commands print it and exit with status 2."""


class FewShotWarning(UserWarning):
    """A result that is valid but probably not what the user wants."""


class DivergedError(ArithmeticError):
    """Training met a NaN or an infinity."""

    def __init__(self, step: int) -> None:
        super().__init__(
            f"the loss turned NaN or infinite at step {step}. Any checkpoint from before is kept; "
            "start again with a lower --learning-rate"
        )
