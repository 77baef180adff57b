"""Fit what a pretrained backbone's score means, on the validation classes of CIFAR-FS."""

import numpy as np

from fsl_jax import load_model
from fsl_jax.calibration import balanced, fit_calibration
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.data.sources.support import find_support
from fsl_jax.jobs.embedder import Embedder
from fsl_jax.models.backbones import PRETRAINED


def run() -> None:
    parser = Parser("python -m experiments.backbone_pairs", __doc__)
    parser.add_argument("data", help="the validation classes, such as cifar_fs_sample.zip/val")
    parser.add_argument("--model", choices=PRETRAINED, required=True)
    parser.add_argument("--images", type=int, default=15, help="of each class (15)")
    options = parser.parse_args()
    runtime.configure()

    model = load_model(options.model)
    classes = [files[: options.images] for files in find_support(options.data).values()]
    labels = np.arange(len(classes)).repeat([len(files) for files in classes])
    vectors = Embedder(model).whole([file for files in classes for file in files]).features.vector
    first, second = np.triu_indices(len(labels), 1)
    scores = model.score(vectors[:, None], vectors)[first, second]
    same = labels[first] == labels[second]
    print(fit_calibration(*balanced(scores[same], scores[~same])))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
