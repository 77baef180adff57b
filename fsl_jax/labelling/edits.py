"""How an edit that another program made to the labels file joins the page's answers."""

from collections.abc import Collection

from fsl_jax.errors import InputError, counted, some_of
from fsl_jax.jobs.prediction import NONE
from fsl_jax.labelling.classes import as_read
from fsl_jax.labelling.versions import ByPath, Versions, merged
from fsl_jax.naming import NONE_OF_THESE


def with_edit(
    versions: Versions, stamp: str, edited: ByPath, classes: Collection[str], file: str
) -> tuple[dict[str, str], list[str]]:
    """The answers after an edit of the version `stamp`, and notices of where they differ from it.

    `classes` are those that have examples outside the file, which is named `file`.
    """
    if versions.is_empty:  # the file is met for the first time, so it is the truth
        return dict(edited), []
    start = versions.at(stamp)
    if start and not stamp:  # without our column, only this tells a cleared label from "none"
        edited = {path: label for path, label in edited.items() if label or not start.get(path)}
    # Unless its version is known, nothing shows that the edit was made from an older one.
    merge = merged(start or {}, edited, versions.latest, edit_wins=start is None or not stamp)
    notices = []
    if merge.put_back:
        notices.append(
            f"{file} was saved without {counted(len(merge.put_back), 'change')} that the page had "
            "made, so these were put back. Open the file again before you edit it further"
        )
    if merge.contested:
        notices.append(
            f"{file} and the page both changed {some_of(merge.contested, 3)}, and the page's "
            "answer was kept. To change it, open the file again"
        )
    readings = _readings(merge.labels.values(), {*versions.latest.values()}, classes, file)
    notices += [
        f"{typed} in {file} was read as {name or NONE_OF_THESE}"
        for typed, name in readings.items()
        if name != typed
    ]
    return {path: readings.get(label, label) for path, label in merge.labels.items()}, notices


def _readings(
    labels: Collection[str], before: Collection[str], classes: Collection[str], file: str
) -> dict[str, str]:
    """What each name that is new in `labels` stands for."""
    names = dict.fromkeys(labels)
    known, readings = [*(name for name in names if name in before), *classes], {}
    for name in (name for name in names if name not in known and name != NONE):
        try:
            readings[name] = as_read(name, known)
        except InputError as error:
            raise InputError(f"{file} has the label {name[:40]}…, but {error}") from error
        known.append(readings[name])
    return readings
