"""Train a method, choose its checkpoint on validation classes, and test it on unseen ones."""

import argparse
import itertools
import shlex
import warnings
from pathlib import Path

import jax

from fsl_jax.cli import options as shared
from fsl_jax.cli.main import Parser
from fsl_jax.cli.planning import Request, plan_request
from fsl_jax.data.dataset import Dataset
from fsl_jax.data.omniglot_archives import UnreachableError
from fsl_jax.data.sources import open_dataset
from fsl_jax.errors import FewShotWarning
from fsl_jax.methods import METHODS, DistanceMethod
from fsl_jax.networks import BACKBONES
from fsl_jax.reports import text
from fsl_jax.reports.progress import Meter, say
from fsl_jax.training.loop import Progress
from fsl_jax.training.recipes import RECIPES, named_plan
from fsl_jax.training.run import Outcome, train
from fsl_jax.training.run_folder import PLOTS
from fsl_jax.training.sharding import episode_mesh

RECIPE_HELP = (
    "a named set of the settings below. On a CPU, quick takes minutes and full up to an hour; "
    "paper needs an accelerator. docs/results.md has each one's time and accuracy"
)


def make_parser(method: str) -> Parser:
    parser = Parser(
        f"fsl-jax train {method}", f"{__doc__}\nThe defaults shown are those of `quick`."
    )
    add = parser.add_argument
    add("--data", help=f"{shared.DATA_HELP} (omniglot, or glyphs if that cannot be reached)")
    add("--recipe", choices=RECIPES, default="quick", help=RECIPE_HELP)
    add("--backbone", help=f"{', '.join(BACKBONES)}, or a folder with pretrained weights")
    add("--width", type=int, help="the backbone's filters, or small-siamese's outputs")
    add("--image-size", type=int, help="side of the network's input (chosen from the data)")
    add(
        "--colour",
        choices=("ink", "grey", "rgb"),
        help="ink is for drawings (chosen from the data)",
    )
    add("--init", metavar="MODEL", help="start from this model's weights")
    add("--out", type=Path, help=f"the run's folder (runs/{method}, numbered if that is taken)")
    again = parser.add_mutually_exclusive_group()
    again.add_argument("--resume", action="store_true", help="go on with the run in --out")
    again.add_argument("--overwrite", action="store_true", help="replace the run in --out")
    shared.add_skipping(parser)
    shared.add_task(parser)
    shared.add_settings(parser, "the method", named_plan(method, "quick").method)
    shared.add_settings(parser, "the recipe", named_plan(method, "quick").recipe)
    hosts = parser.add_argument_group("several hosts")
    hosts.add_argument("--distributed", action="store_true", help="join a Slurm, MPI or TPU job")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="otherwise, process 0's address")
    hosts.add_argument("--processes", type=int, help="their number")
    hosts.add_argument("--process-id", type=int, help="this one's number, from 0")
    return parser


def run(arguments: list[str]) -> None:
    chooser = Parser("fsl-jax train", __doc__)
    chooser.add_argument("method", choices=METHODS, help="train METHOD --help has its options")
    name = chooser.parse_args(arguments[:1]).method
    parser = make_parser(name)
    options = parser.parse_args(arguments[1:])
    _join_hosts(parser, options)
    request = plan_request(name, options, lambda: _open(options))
    out = options.out or _default_folder(name, reuse=options.resume or options.overwrite)

    with Meter(request.recipe.steps, "step") as meter:
        validation = ""
        announced = False

        def report(progress: Progress) -> None:
            nonlocal validation, announced
            if not announced:
                say(_announcement(name, request, out))
                announced = True
            if validated := progress.validation_accuracy is not None:
                validation = f"  validation {progress.validation_accuracy:.2%}"
            meter.update(
                progress.step, f"loss {progress.loss:.4f}{validation}", important=validated
            )

        outcome = train(
            **request._asdict(),
            out=out,
            episodes=options.episodes,
            seed=options.seed,
            resume=options.resume,
            overwrite=options.overwrite,
            command=shlex.join(["fsl-jax", "train", *arguments]),
            report=report,
        )
    if outcome:
        print(text.headline(outcome.result))
        print(text.verification_line(outcome.result["verification"]), flush=True)
        _draw(outcome, request, out / PLOTS)
        say(f"the model, its result and its plots are in {text.printable(str(out))}")


def _join_hosts(parser: Parser, options: argparse.Namespace) -> None:
    by_hand = (options.coordinator, options.processes, options.process_id)
    if by_hand.count(None) not in (0, 3):
        parser.error("--coordinator, --processes and --process-id go together")
    if options.coordinator and not 0 <= options.process_id < options.processes:
        parser.error("--process-id must be from 0 to one less than --processes")
    if options.distributed or options.coordinator:
        try:
            jax.distributed.initialize(*by_hand)
        except ValueError as error:
            parser.error(f"cannot join the other hosts: {error}")


def _open(options: argparse.Namespace) -> Dataset:
    try:
        return open_dataset(options.data or "omniglot", skip_unreadable=options.skip_unreadable)
    except UnreachableError as error:
        if options.data:
            raise
        warnings.warn(
            f"{error}\nTraining on the synthetic set `glyphs` instead.", FewShotWarning, 1
        )
        return open_dataset("glyphs")


def _default_folder(name: str, reuse: bool) -> Path:
    """The first free name, or with `reuse` the last one taken."""
    paths = itertools.pairwise(
        Path("runs", f"{name}-{n}" if n > 1 else name) for n in itertools.count(1)
    )
    return next(path for path, following in paths if not (following if reuse else path).exists())


def _announcement(name: str, request: Request, out: Path) -> str:
    recipe, image = request.recipe, request.preprocessing
    devices = episode_mesh(recipe.episodes_per_step).size
    return text.printable(
        f"training {name} on {request.dataset.name} ({image.size}×{image.size}, {image.colour}) "
        f"into {out}: each step has {recipe.episodes_per_step} episode(s) of {recipe.train_way} "
        f"classes, with {recipe.train_shot} shot(s) and {recipe.train_query} queries a class, "
        f"on {devices} of {jax.device_count()} {jax.default_backend()} device(s)"
    )


def _draw(outcome: Outcome, request: Request, folder: Path) -> None:
    from fsl_jax.reports import plots  # matplotlib is slow to import

    model, images, result = outcome.model, outcome.test_images, outcome.result
    figures = {
        "curves": plots.learning_curves(outcome.metrics),
        "episode": plots.episode(model, images, request.task, result["seed"]),
        "confusion": plots.confusion(result),
    }
    if isinstance(model.method, DistanceMethod):
        figures["embedding"] = plots.embedding(model, images)
        figures["distances"] = plots.distances(*outcome.pairs)
    for name, figure in figures.items():
        classes = "" if name == "curves" else ", unseen classes"
        plots.save(figure, folder / f"{name}.png", text.subject(result) + classes)
