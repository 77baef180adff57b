"""What one user has done to a pile, in order, so that it can be undone and redone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

Labels = Mapping[int, str | None]


class Marks(NamedTuple):
    """By image number: the user's label or None, and whether the image is skipped."""

    labels: Labels = {}  # noqa: RUF012 (it is never changed)
    skipped: Mapping[int, bool] = {}

    @property
    def numbers(self) -> list[int]:
        return [*self.labels, *self.skipped]


class Act(NamedTuple):
    """An answer, a skip or a renaming. Its `description` reads like "skipped a.png"."""

    description: str
    before: Marks
    after: Marks


@dataclass
class UndoHistory:
    """The acts that a `Pile` can undo and redo. Each list ends with the one that is next."""

    done: list[Act] = field(default_factory=list)
    undone: list[Act] = field(default_factory=list)
