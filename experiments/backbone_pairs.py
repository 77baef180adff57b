"""Fit what a pretrained backbone's score means, on the validation classes of CIFAR-FS."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from fsl_jax import load_model
from fsl_jax.cli import runtime
from fsl_jax.cli.main import Parser, guarded
from fsl_jax.data.folders import find_classes
from fsl_jax.files import write_atomically
from fsl_jax.labelling.embedding import embed_whole
from fsl_jax.labelling.pair_metric import balanced
from fsl_jax.models.familiarity import describe_features
from fsl_jax.models.head_choice import usual_features
from fsl_jax.models.pretrained import PRETRAINED


def run() -> None:
    parser = Parser("python -m experiments.backbone_pairs", __doc__)
    parser.add_argument("data", help="the validation classes, such as cifar_fs_sample.zip/val")
    parser.add_argument("--model", choices=PRETRAINED, required=True)
    parser.add_argument("--images", type=int, default=15, help="of each class (15)")
    parser.add_argument("--out", type=Path, help="a folder for the features' mean and spread")
    options = parser.parse_args()
    runtime.configure()

    model = load_model(options.model)
    classes = [files[: options.images] for files in find_classes(options.data).values()]
    labels = np.arange(len(classes)).repeat([len(files) for files in classes])
    features = embed_whole(
        model, [file for files in classes for file in files], False, True
    ).features
    usual, (first, second) = usual_features(model, features), np.triu_indices(len(labels), 1)
    scores, same = (
        model.score(usual[:, None], usual)[first, second],
        labels[first] == labels[second],
    )
    print(model.method.calibrate(*balanced(scores[same], scores[~same])))
    if options.out:
        content = safetensors.numpy.save(describe_features(features, labels))
        write_atomically(options.out / f"{options.model}.safetensors", content)


if __name__ == "__main__":
    raise SystemExit(guarded(run))
