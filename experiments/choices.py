"""The accuracy of each choice of model, on folders of photo sets, with the shipped settings.

The draws are those of `experiments.photos`. `benchmarks.choices` times the same models.
"""

from pathlib import Path

import numpy as np

from experiments.photo_trials import PhotoSet, sets_in
from experiments.photos import answers_of
from fsl_jax import load_model
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.jobs.model_choice import FOR_PHOTOS
from fsl_jax.models.head_choice import AUTO
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown, printable

FAST = " --fast"
TRANSFORMERS = ("dinov2-small", "siglip-base", "dinov2-base")
CHOICES = [FOR_PHOTOS, *(name + way for name in TRANSFORMERS for way in ("", FAST)), "resnet18"]
SHOTS, DRAWS = (1, 5), 20


def accuracies(choice: str, folder: Path) -> list[str]:
    """The mean over the sets, at each number of shots."""
    model = load_model(choice.removesuffix(FAST), fast=choice.endswith(FAST))
    sets = [PhotoSet.read(path, model) for path in sets_in(folder)]
    found = [
        [answers_of(photos, photos.shipped, AUTO, shot, DRAWS).right.mean() for shot in SHOTS]
        for photos in sets
    ]
    return [f"{100 * each:.1f}" for each in np.mean(found, axis=0)]


def run() -> None:
    parser = Parser("python -m experiments.choices", __doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--models", nargs="+", default=CHOICES, help=f'each may end in "{FAST}"')
    options = parser.parse_args()
    runtime.configure()
    names = [printable(folder.name) for folder in options.folders]
    rows = [["`--model`", *(f"{name}, {shot}-shot" for name in names for shot in SHOTS)]]
    for choice in options.models:
        cells = [cell for folder in options.folders for cell in accuracies(choice, folder)]
        rows.append([f"`{choice}`", *cells])
        say(" ".join(rows[-1]))
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
