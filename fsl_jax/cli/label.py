"""Label a pile of images in the browser, the most useful first. Ctrl-C ends it."""

import argparse
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.errors import InputError, require_extra
from fsl_jax.reports.text import printable

if TYPE_CHECKING:
    from fsl_jax import Pile
    from fsl_jax.data.images.opening import ImageFile
    from fsl_jax.web.work import Work

SECONDS_TO_TELL = 3  # for an open page to learn why the command ends
SUMMARY = Summary(
    usage="POOL...",
    example="pile/ --labels labels.csv",
    groups={
        "images": ["POOL...", "--support SUPPORT", "--labels FILE.csv"],
        "model": ["--model MODEL", "--fast"],
        "page": ["--port N", "--no-browser"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax label", __doc__, SUMMARY)
    add = parser.add_argument
    add("pool", nargs="+", metavar="POOL", help=shared.IMAGES_HELP)
    shared.add_support(parser, required=False, purpose="any examples so far")
    add(
        "--labels",
        type=Path,
        default="labels.csv",
        metavar="FILE.csv",
        help="where your answers are kept (default: labels.csv). If the file exists, the work "
        "goes on from it",
    )
    add(
        "--port",
        type=int,
        default=0,
        metavar="N",
        help="the port on 127.0.0.1 (default: any free one)",
    )
    add("--no-browser", action="store_true", help="only print the page's address")
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    require_extra("flask", "web", "the page")
    from fsl_jax.cli.reading_flags import files_of
    from fsl_jax.reports.progress import say
    from fsl_jax.web.server import serving, shown_in_browser
    from fsl_jax.web.work import Work

    shared.require_suffix("--labels", options.labels, ".csv")
    files = files_of(options, options.pool)
    work = Work(labels=printable(str(options.labels)), total=len(files))
    with ExitStack() as running:
        address = running.enter_context(serving(work, options.port))
        print(address, flush=True)
        if not options.no_browser:
            running.enter_context(shown_in_browser(address))
        try:
            work.pile = running.enter_context(_pile_of(options, files, work))
        except InputError as error:
            work.failure = printable(str(error))
            work.failure_seen.wait(SECONDS_TO_TELL)
            time.sleep(0.1)  # for that reply to leave
            raise
        say(f"ready; each answer is saved in {work.labels}. Ctrl-C ends it")
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)


def _pile_of(options: argparse.Namespace, files: "list[ImageFile]", work: "Work") -> "Pile":
    from fsl_jax import Pile
    from fsl_jax.cli.model_flags import model_and_support
    from fsl_jax.cli.reading_flags import watching

    model, support = model_and_support(options, files)
    work.model = printable(options.model)
    with watching(options, len(files)) as reading:

        def progress(done: int) -> None:
            work.done = done
            reading["progress"](done)

        given = reading | {"progress": progress, "cache": options.cache}
        return Pile(files, options.labels, support, model=model, patient=False, **given)
