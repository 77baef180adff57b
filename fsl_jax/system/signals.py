"""Ctrl-C and SIGTERM, as one exception that can be put off."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Interrupted(KeyboardInterrupt):
    """A command exits with 128 plus `signal_number`."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def signal_of(interruption: KeyboardInterrupt) -> int:
    return getattr(interruption, "signal_number", signal.SIGINT)


@contextmanager
def handled_by(handler: Callable[[int], None]) -> Iterator[None]:
    """Only the main thread gets signals, so in any other this does nothing."""
    able = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if able else ()
    before = {n: signal.signal(n, lambda number, _: handler(number)) for n in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


def interrupt(number: int) -> None:
    raise Interrupted(f"by {signal.Signals(number).name}", number)
