"""Label a pile of images on a page in the browser, the most useful first. Ctrl-C ends it."""

import argparse
import importlib.util
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

from fsl_jax.cli import options as shared
from fsl_jax.cli.main import Parser
from fsl_jax.errors import InputError
from fsl_jax.reports.text import printable


def make_parser() -> Parser:
    parser = Parser("fsl-jax label", __doc__)
    add = parser.add_argument
    add("pool", nargs="+", metavar="POOL", help=shared.IMAGES_HELP)
    shared.add_support(parser, required=False)
    add(
        "--labels",
        type=Path,
        default="labels.csv",
        metavar="FILE.csv",
        help="your answers; if it exists, the work goes on from there (labels.csv)",
    )
    add("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (any free one)")
    add("--no-browser", action="store_true", help="only print the page's address")
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    if not importlib.util.find_spec("flask"):
        raise InputError('the page needs an extra; in a clone: pip install ".[web]"')
    from fsl_jax.cli.opening import classifier_of, model_of
    from fsl_jax.data.folders import find_images
    from fsl_jax.labelling import Pile
    from fsl_jax.reports.progress import Meter, say
    from fsl_jax.web.app import Work
    from fsl_jax.web.server import serving

    shared.require_suffix("--labels", options.labels, ".csv")
    files = find_images(options.pool, options.skip_unreadable)
    work = Work(labels=printable(str(options.labels)))
    with serving(work, options.port) as address:
        print(address, flush=True)
        if not options.no_browser:
            webbrowser.open(address)
        classifier = classifier_of(options) if options.support else None
        model = classifier.model if classifier else model_of(options, files)
        work.model, work.total = printable(options.model), len(files)
        with Meter(len(files), "image", quiet_at_first=True) as meter:

            def progress(done: int) -> None:
                work.done = done
                meter.update(done)

            pile = Pile(
                files,
                options.labels,
                classifier,
                model=model,
                skip_unreadable=options.skip_unreadable,
                cache=not options.no_cache,
                progress=progress,
            )
        with pile, suppress(KeyboardInterrupt):
            work.pile = pile
            say(f"ready; each answer is saved in {work.labels}. Ctrl-C ends it")
            while True:
                time.sleep(1)
