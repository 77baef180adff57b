"""How an edit that another program made to the labels file joins the page's answers."""

import reprlib
from collections.abc import Collection
from typing import NamedTuple

from fsl_jax.errors import InputError, counted, some_of
from fsl_jax.jobs.prediction import NONE
from fsl_jax.labelling.classes import is_reserved, meant_by
from fsl_jax.labelling.versions import ByPath, merged
from fsl_jax.naming import NONE_OF_THESE


class Edited(NamedTuple):
    """The answers after an edit, the edit with its names as we read them, and what to tell."""

    labels: dict[str, str]
    edit: dict[str, str]
    notices: list[str]


def with_edit(
    start: ByPath,
    edited: ByPath,
    latest: ByPath,
    *,
    is_stamped: bool,
    classes: Collection[str],
    file: str,
) -> Edited:
    """Merge the changes from `start` to `edited` into `latest`.

    Args:
        is_stamped: Whether the file's stamp shows that the edit began from `start`. If not, the
            edit may be newer than the page's answers, so it wins where both changed an image.
        classes: Those that have examples outside the file.
        file: The file's name.
    """
    given = edited
    if not is_stamped:  # an empty cell where a class stood was cleared; it is not "none of these"
        before = {**latest, **start}
        given = {path: label for path, label in edited.items() if label or not before.get(path)}
    merge = merged(start, given, latest, edit_wins=not is_stamped)
    notices = []
    if merge.put_back:
        notices.append(
            f"{file} was saved from an older copy. It lacked "
            f"{counted(len(merge.put_back), 'later change')}, now put back: "
            f"{some_of(merge.put_back, 3)}. Reopen the file before you edit it again"
        )
    if merge.contested:
        notices.append(
            f"{file} and the page both changed {some_of(merge.contested, 3)}, and the "
            + (
                "page's answer was kept. To change it, reopen the file and edit that row again"
                if is_stamped
                else "file's label replaced the page's answer"
            )
        )
    readings = _readings(merge.labels.values(), {*latest.values()}, classes, file)
    notices += [
        f"{typed} in {file} was read as {name or NONE_OF_THESE}"
        for typed, name in readings.items()
        if typed != (name or NONE_OF_THESE)
    ]
    if removed := [path for path in latest if path not in merge.labels]:
        notices.append(f"{file} took back {counted(len(removed), 'answer')}: {some_of(removed, 3)}")
    if new := [name for typed, name in readings.items() if name == typed]:
        notices.append(f"{file} added {counted(len(new), 'class', 'classes')}: {some_of(new, 3)}")

    def read(labels: ByPath) -> dict[str, str]:
        return {path: readings.get(label, label) for path, label in labels.items()}

    return Edited(read(merge.labels), read(edited), notices)


def _readings(
    labels: Collection[str], before: Collection[str], classes: Collection[str], file: str
) -> dict[str, str]:
    """What each name that is new in `labels` stands for."""
    names, readings = dict.fromkeys(labels), {}
    known = [*(name for name in names if name in before and not is_reserved(name)), *classes]
    for name in (name for name in names if name not in known and name != NONE):
        try:
            readings[name] = meant_by(name, known)
        except InputError as error:
            raise InputError(f"{file} has the label {reprlib.repr(name)}, but {error}") from error
        known.append(readings[name])
    return readings
