"""How well an inspector tells defects from good parts, by image and by pixel."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fsl_jax.calibration import roc_auc
from fsl_jax.data.images.opening import open_image
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.inspection_sets import GOOD, marked_pixels, read_inspection_set
from fsl_jax.errors import FewShotWarning, InputError, counted, some_of
from fsl_jax.evaluation.results import about_model
from fsl_jax.jobs.good_examples import digest_of_part
from fsl_jax.jobs.inspection import Inspection
from fsl_jax.jobs.inspector import Inspector, inspections
from fsl_jax.system.files import PathLike

LEVELS, HIGHEST = 4096, 2.0  # pixels are counted by their oddness, so that memory stays small
OWN_ANOMALY = 1e-5  # older inspectors kept no digests; an anomaly this low shows an example


def measure_inspector(
    inspector: Inspector,
    labelled: PathLike,
    *,
    skip_unreadable: bool = False,
    progress: Progress = unwatched,
) -> dict[str, Any]:
    """An inspector's `roc_auc`, `pixel_roc_auc` and error rates on labelled images.

    Args:
        inspector: The inspector to measure.
        labelled: A folder with `good` and one for each kind of defect, or one that holds those in
            `test`. Masks, if any, lie in `masks` or `ground_truth` beside either. One product
            of MVTec AD, MVTec LOCO, VisA or BTAD is read as it is distributed.
        skip_unreadable: Skip and count the files that cannot be read.
        progress: Called with the number of images that are done.
    """
    if (found := read_inspection_set(Path(labelled), Reader(skip_unreadable))) is None:
        raise InputError(f"{labelled} needs a folder named {GOOD}, and one for each kind of defect")
    kind_of = {file.name: (kind, file) for kind, files in found.kinds.items() for file in files}
    files, answers, copied = [file for _, file in kind_of.values()], [], []
    counts, unmasked = np.zeros((2, LEVELS)), []
    seen = {*inspector.digests, *inspector.other_digests}
    for image, each in inspections(inspector, files, Reader(skip_unreadable, progress)):
        kind, file = kind_of[each.path]
        if digest_of_part(image) in seen or (not inspector.digests and each.anomaly < OWN_ANOMALY):
            copied.append(each.path)
            continue
        answers.append((kind, each.anomaly, each.anomalous))
        if kind == GOOD or file.name in found.masks:
            counts += pixel_counts(
                each, marked_pixels(found.masks.get(file.name, []), open_image(file).size)
            )
        else:
            unmasked.append(file.name)
    for names, message in [
        (copied, "left out {} equal to an example"),
        (unmasked if found.masks else [], "the figure by pixel leaves out {} with no mask"),
    ]:
        if names:
            told = message.format(counted(len(names), "image"))
            warnings.warn(f"{told}: {some_of(names, 3)}", FewShotWarning, 2)
    figures = _figures(answers, inspector) | {
        "pixel_roc_auc": pixel_roc_auc(counts),
        "left_out": len(copied),
    }
    return about_model(inspector.model) | figures


def _figures(answers: Sequence[tuple[str, float, Any]], inspector: Inspector) -> dict[str, Any]:
    kinds, anomalies, flagged = (np.array([each[n] for each in answers]) for n in range(3))
    if (good := kinds == GOOD).all() or not good.any():
        raise InputError("measuring needs good images and defective ones, besides the examples")
    has_cut, defects = inspector.threshold is not None, sorted(set(kinds[~good].tolist()))

    def against_good(kind: str) -> float:
        chosen = good | (kinds == kind)
        return roc_auc(anomalies[chosen], ~good[chosen])

    return {
        "good": int(good.sum()),
        "defective": int(np.sum(~good)),
        "roc_auc": roc_auc(anomalies, ~good),
        "per_defect": {kind: against_good(kind) for kind in defects},
        "false_alarms": inspector.alarm.expected_false_alarms,
        "threshold": inspector.threshold,
        "good_flagged": float(flagged[good].mean()) if has_cut else None,
        "defects_found": float(flagged[~good].mean()) if has_cut else None,
        "found_per_defect": {
            kind: float(flagged[kinds == kind].mean()) if has_cut else None for kind in defects
        },
    }


def pixel_counts(found: Inspection, marked: np.ndarray) -> np.ndarray:
    """(2, levels): the sound pixels, and then those that are `marked` as defective."""
    heat = found.heat_at((marked.shape[1], marked.shape[0]))
    levels = np.clip(heat / HIGHEST * LEVELS, 0, LEVELS - 1).astype(int)
    return np.bincount((marked * LEVELS + levels).ravel(), minlength=2 * LEVELS).reshape(2, LEVELS)


def pixel_roc_auc(counts: np.ndarray) -> float | None:
    sound, defective = counts
    if not defective.any():
        return None
    return float(defective @ (sound.cumsum() - sound / 2) / (sound.sum() * defective.sum()))
