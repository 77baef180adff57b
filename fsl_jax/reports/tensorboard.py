"""A run's metrics as TensorBoard's events."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from fsl_jax.errors import require_extra
from fsl_jax.system.files import writing


@contextmanager
def event_log(folder: Path | None) -> Iterator[Callable[[int, Mapping[str, float]], None]]:
    """`log(step, metrics)`. A run that is refused before its first step writes nothing."""
    if folder:
        require_extra("tensorboardX", "tensorboard", "TensorBoard")
    with ExitStack() as stack:

        @cache
        def writer() -> Any:
            from tensorboardX import SummaryWriter

            with writing(str(folder)):
                return stack.enter_context(SummaryWriter(str(folder), flush_secs=10))

        def log(step: int, metrics: Mapping[str, float]) -> None:
            for name, value in metrics.items() if folder else ():
                writer().add_scalar(name, value, step)

        yield log
