"""Write each image's feature vector to a file that NumPy reads."""

import argparse
import io
import zipfile
from pathlib import Path

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.errors import counted
from fsl_jax.reports.text import printable
from fsl_jax.system.outputs import FEATURES, MARK, require_free, write_output

SUMMARY = Summary(
    usage="INPUT... --out FILE.npz",
    example="photos/ --out features.npz --model dinov2-small",
    groups={
        "files": ["INPUT...", "--out FILE.npz"],
        "model": ["--model MODEL", "--fast"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax embed", __doc__, SUMMARY)
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=shared.IMAGES_HELP)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.npz",
        help="gets the arrays `features` and `paths`",
    )
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    import numpy as np

    from fsl_jax import embed_images
    from fsl_jax.cli.model_flags import model_of
    from fsl_jax.cli.reading_flags import files_of, watching
    from fsl_jax.reports.progress import say

    shared.require_suffix("--out", options.out, ".npz")
    require_free(options.out, FEATURES)
    files = files_of(options, options.inputs)
    model = model_of(options, files)
    with watching(options, len(files)) as reading:
        features, paths = embed_images(files, model, cache=options.cache, **reading)
    np.savez(content := io.BytesIO(), features=features, paths=np.array(paths), model=options.model)
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = MARK.encode()
    write_output(options.out, FEATURES, content.getvalue())
    rows = counted(len(paths), "row")
    say(printable(f"wrote {options.out}, with {rows} of {features.shape[1]:,} features"))
