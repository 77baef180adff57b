"""Write a row of features for each image, with its path, for numpy.load."""

import argparse
import io
from pathlib import Path

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.text import printable
from fsl_jax.system.outputs import FEATURES, require_free, write_output


def make_parser() -> Parser:
    parser = Parser("fsl-jax embed", __doc__)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=shared.IMAGES_HELP)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.npz")
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    import numpy as np

    from fsl_jax.cli.model_flags import model_of
    from fsl_jax.data.sources.folders import find_images
    from fsl_jax.labelling import embed_images
    from fsl_jax.reports.progress import Meter, say

    shared.require_suffix("--out", options.out, ".npz")
    require_free(options.out, FEATURES)
    skip, cache = options.skip_unreadable, not options.no_cache
    files = find_images(options.inputs, skip)
    model = model_of(options, files)
    with Meter(len(files), "image", quiet_at_first=True) as meter:
        features, paths = embed_images(
            files, model, skip_unreadable=skip, cache=cache, progress=meter.update
        )
    np.savez(content := io.BytesIO(), features=features, paths=np.array(paths), model=options.model)
    write_output(options.out, FEATURES, content.getvalue())
    say(printable(f"{len(paths):,} rows of {features.shape[1]:,} features are in {options.out}"))
