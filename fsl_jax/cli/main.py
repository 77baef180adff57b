"""`fsl-jax`. JAX is imported only once a command's arguments are known to be sound."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib import import_module

from fsl_jax import __version__
from fsl_jax.cli import compilation_cache, runtime
from fsl_jax.cli.parser import Parser
from fsl_jax.errors import DivergedError, FewShotWarning, InputError
from fsl_jax.naming import as_command
from fsl_jax.reports.text import printable
from fsl_jax.system.memory import is_exhaustion
from fsl_jax.system.signals import handled_by, interrupt, signal_of

COMMANDS = {
    "predict": "label images from a few examples of each class",
    "check": "say whether those examples can be trusted",
    "label": "label a pile of images on a page in the browser",
    "suggest": "name the images most worth labelling next",
    "inspect": "find defects, from good examples alone",
    "compare": "say whether images show the same class",
    "search": "find the images in a gallery that are most like another",
    "export": "save a classifier as one file",
    "serve": "answer HTTP requests with a saved classifier or inspector",
    "embed": "write images' feature vectors for other tools",
    "train": "train a method, and test it on unseen classes",
    "evaluate": "measure a model's accuracy",
    "table": "make a paper's table of runs and evaluations",
}
OUT_OF_MEMORY = (
    "the memory ran out. End other programs that use it, or take a smaller model or task; "
    "on an accelerator, JAX_PLATFORMS=cpu uses the host's memory instead"
)


def main(arguments: Sequence[str] | None = None) -> int:
    return guarded(lambda: _dispatch(list(sys.argv[1:] if arguments is None else arguments)))


def guarded(command: Callable[[], None]) -> int:
    """Run `command`, tell its warnings and errors in plain lines, and give the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    told: set[str] = set()

    def warn(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in told and not compilation_cache.mend(str(message)):
            _tell("warning", message)
        told.add(str(message))

    with warnings.catch_warnings(), handled_by(interrupt), as_command([]):
        warnings.simplefilter("always", FewShotWarning)
        warnings.filterwarnings("ignore", module=r"PIL\.")  # about metadata that we do not use
        warnings.showwarning = warn
        try:
            command()
            sys.stdout.flush()
        except (InputError, DivergedError) as error:
            _tell("error", error)
            return 2 if isinstance(error, InputError) else 1
        except KeyboardInterrupt as interruption:
            _tell("interrupted", interruption)
            return 128 + signal_of(interruption)
        except BrokenPipeError:  # as under `| head`
            return 141
        except OSError as error:
            _tell("error", f"{error.filename or 'the output'}: {error.strerror or error}")
            return 2
        except (MemoryError, RuntimeError, ValueError) as error:
            if not is_exhaustion(error):
                raise
            _tell("error", OUT_OF_MEMORY)
            return 2
        finally:
            _settle_stdout()
    return 0


def _dispatch(arguments: list[str]) -> None:
    listing = "\n".join(f"  {name:10}{about}" for name, about in COMMANDS.items())
    example = "example:\n  fsl-jax predict --support examples/ new/"
    about = "Few-shot image classification. fsl-jax COMMAND --help explains each command."
    parser = Parser("fsl-jax", f"{about}\n\n{example}\n\ncommands:\n{listing}")
    parser.usage = "%(prog)s COMMAND ... | --version"
    parser.add_argument("command", choices=COMMANDS, help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=__version__, help=argparse.SUPPRESS)
    name = parser.parse_args(arguments[:1]).command
    command = import_module(f"fsl_jax.cli.{name}")
    if name == "train":  # its flags depend on the method
        parser, options = command.parse_arguments(arguments[1:])
    else:
        parser = command.make_parser()
        options = parser.parse_intermixed_args(arguments[1:])
    if not (hasattr(command, "exported") and command.exported(options)):  # ONNX needs no JAX
        runtime.configure(training=name == "train")
    with as_command(parser.flags):
        command.run(options)


def _settle_stdout() -> None:
    """Python would try again at exit, and complain, about output that cannot be written."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _tell(kind: str, message: object) -> None:
    print(f"{kind}: " + "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)
