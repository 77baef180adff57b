"""Progress on stderr: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from typing import Self

from tqdm import tqdm

LINE_SECONDS, QUIET_SECONDS = 15, 2


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


class Meter:
    """The clock starts at the first update, so that compiling does not count in the time left."""

    def __init__(self, total: int, unit: str, *, quiet_at_first: bool = False) -> None:
        """`quiet_at_first` spares a short job any line."""
        self._total, self._unit = total, unit
        self._bar: tqdm | None = None
        self._first: tuple[int, float] | None = None
        self._printed_at = 0.0
        self._quiet_until = time.monotonic() + QUIET_SECONDS * quiet_at_first

    def update(self, done: int, detail: str = "", *, important: bool = False) -> None:
        now = time.monotonic()
        over_at_once = done == self._total and not (self._bar or self._first or detail)
        if now < self._quiet_until or over_at_once:
            return
        if sys.stderr.isatty():
            if self._bar is None:
                self._bar = tqdm(
                    total=self._total, initial=done, unit=self._unit, dynamic_ncols=True
                )
            self._bar.set_postfix_str(detail, refresh=False)
            self._bar.update(done - self._bar.n)
        elif self._first is None or important or now - self._printed_at > LINE_SECONDS:
            self._first, self._printed_at = self._first or (done, now), now
            parts = [f"{self._unit} {done}/{self._total}", detail]
            if done > self._first[0]:
                pace = (now - self._first[1]) / (done - self._first[0])
                parts.append(f"{tqdm.format_interval(pace * (self._total - done))} left")
            say("  ".join(filter(None, parts)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
