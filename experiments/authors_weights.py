"""A check of our evaluation from outside: Sung et al.'s own weights, on miniImageNet.

Under their protocol, PyTorch gives 49.8 ± 0.9 with them: 5-way 1-shot, three queries a class, and
the statistics of each batch.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from fsl_jax import EpisodeShape, InputError, Model, Preprocessing, open_dataset
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.evaluation import evaluate_dataset
from fsl_jax.methods import Relation, initialise
from fsl_jax.methods.base import Variables
from fsl_jax.reports.text import headline

METHOD = Relation(joint_norm=False, shot_pooling="sum")
TASK = EpisodeShape(way=5, shot=1, query=3)
PIXEL_SPREAD = 0.08426  # they divide by it. Batch norm cancels the mean that they subtract


def as_ours(name: str, array: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """Our path and layout for one of their arrays, such as `encoder.layer1.0.weight`."""
    part, layer, *rest = name.split(".")
    part, number = {"encoder": "encoder", "relation": "head"}[part], int(layer[-1]) - 1
    if layer.startswith("fc"):
        if name.endswith("fc1.weight"):  # they flatten channels first
            array = array.reshape(8, 64, -1).transpose(0, 2, 1).reshape(8, -1)
        return (part, f"Dense_{number}", "kernel" if rest == ["weight"] else "bias"), array.T
    kinds = {"0.weight": "kernel", "1.weight": "scale", "1.bias": "bias"}
    path = part, f"Block_{number}", kinds.get(".".join(rest), "unused")
    return path, array.transpose(2, 3, 1, 0) if array.ndim == 4 else array


def variables_of(stored: Mapping[str, np.ndarray], image_shape: tuple[int, ...]) -> Variables:
    """They serve only under a batch's own statistics, as the running ones are not theirs."""
    fresh = jax.jit(lambda: initialise(METHOD, jax.random.key(0), image_shape))()
    theirs = dict(as_ours(n, a) for n, a in stored.items() if n.startswith(("encoder", "relation")))
    return fresh | {"params": unflatten_dict({p: theirs[p] for p in flatten_dict(fresh["params"])})}


def model_of(stored: Mapping[str, np.ndarray]) -> Model:
    """It takes pixels from 0 to 1, so their scaling moves into the first kernel."""
    preprocessing = Preprocessing(84, "rgb")
    variables = variables_of(stored, preprocessing.shape)
    first = variables["params"]["encoder"]["Block_0"]
    first["kernel"] = first["kernel"] / PIXEL_SPREAD
    return Model(METHOD, variables, preprocessing)


def run() -> None:
    parser = Parser("python -m experiments.authors_weights", __doc__)
    add = parser.add_argument
    add("weights", type=Path, help="an .npz of their arrays, with the names in docs/results.md")
    add("--data", required=True, help="your copy of miniImageNet")
    add("--episodes", type=int, default=1000, help="(1000)")
    options = parser.parse_args()
    runtime.configure()
    try:
        model = model_of(dict(np.load(options.weights)))
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f"{options.weights} does not hold the authors' arrays") from error
    protocol: dict[str, Any] = {"episodes": options.episodes, "transductive": True, **vars(TASK)}
    print(headline(evaluate_dataset(model, open_dataset(options.data), **protocol)))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
