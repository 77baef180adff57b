"""A line of `public_api.txt` is a promise: see CONTRIBUTING.md before you change one."""

import dataclasses
import inspect
import re
from importlib import import_module

import pytest

import fsl_jax
from fsl_jax.cli.main import COMMANDS
from fsl_jax.cli.parser import HELP_FLAGS
from fsl_jax.methods import METHODS
from tests.helpers import ROOT, finish, start

MODULES = [
    *("", ".augment", ".distances", ".episodes", ".evaluation", ".losses", ".methods", ".mining"),
    *(".networks", ".pairing", ".settings", ".training", ".heads", ".kernels", ".labelling"),
    *(".patches", ".sklearn"),
]
MADE_FOR_YOU = ("Backbone", "Classifier", "Inspector")  # the docs show no constructor


def signature(function):
    """Names, order and plain defaults. Flax adds `parent` and `name` to every module."""

    def bare(parameter):
        default = parameter.default
        if not isinstance(default, int | float | str | tuple | None | type):
            default = ...
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    hidden = ("parent", "name") if hasattr(function, "apply") else ()
    kept = [bare(p) for p in parameters if p.name not in hidden and p.name[0] != "_"]
    return str(inspect.Signature(kept)).replace("Ellipsis", "...")


def is_own(kind, member):
    """A public method that the class does not merely fill in for a public base."""
    bases = [base for base in kind.__mro__[1:] if base.__module__.startswith(("fsl_jax", "flax"))]
    is_added = member.endswith("_request")  # by scikit-learn
    return member[0] != "_" and not is_added and not any(hasattr(base, member) for base in bases)


def python_lines():
    described = {}
    for module in (import_module("fsl_jax" + suffix) for suffix in [*MODULES[1:], ""]):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.ismodule(value):
                continue
            if id(value) in described:  # under a second name
                yield f"{path} is {described[id(value)]}"
                continue
            described[id(value)] = path
            if isinstance(value, dict):
                yield f"{path} {{{','.join(value)}}}"
                continue
            built = not inspect.isclass(value) or dataclasses.is_dataclass(value)
            built = (
                built or hasattr(value, "_fields") or (".labelling" in path and "Error" not in name)
            )
            built = built and name not in MADE_FOR_YOU
            yield path + (signature(value) if built else "")
            for member in vars(value) if inspect.isclass(value) else ():
                function = getattr(value, member, None)
                if callable(function) and is_own(value, member):
                    yield f"{path}.{member}{signature(function)}"


def flags(parser):
    for action in parser._actions:
        if not set(action.option_strings) & set(HELP_FLAGS):
            choices = " {" + ",".join(map(str, action.choices)) + "}" if action.choices else ""
            yield " ".join(action.option_strings or [action.dest]) + choices


def command_lines():
    for command in (name for name in COMMANDS if name != "train"):
        parser = import_module(f"fsl_jax.cli.{command}").make_parser()
        yield from (f"fsl-jax {command} {flag}" for flag in flags(parser))
    make_parser = import_module("fsl_jax.cli.train").make_parser
    by_method = {method: list(flags(make_parser(method))) for method in METHODS}
    common = [f for f in by_method["relation"] if all(f in own for own in by_method.values())]
    yield from (f"fsl-jax train METHOD {flag}" for flag in common)
    for method, own in by_method.items():
        yield from (f"fsl-jax train {method} {flag}" for flag in own if flag not in common)


def test_the_public_names_signatures_and_flags_are_the_pinned_ones():
    pinned = (ROOT / "tests" / "public_api.txt").read_text().splitlines()
    assert [*python_lines(), *command_lines()] == pinned


def test_the_reference_has_every_public_module():
    index = (ROOT / "docs" / "reference" / "index.rst").read_text(encoding="utf-8")
    assert sorted(re.findall(r"automodule:: fsl_jax(\S*)", index)) == sorted(MODULES)


def test_importing_changes_no_global_setting_and_needs_no_other_framework():
    program = f"""
import importlib, os, sys, jax
before = dict(jax.config.values), dict(os.environ)
for suffix in {MODULES}:
    module = importlib.import_module("fsl_jax" + suffix)
    [getattr(module, name) for name in module.__all__]
print(before == (jax.config.values, os.environ), {{"torch", "tensorflow"}} & set(sys.modules))
jax.config.update("jax_num_cpu_devices", 3)  # refused once a backend has started
"""
    assert finish(start("-c", program)) == "True set()\n"


def test_every_public_name_has_help_of_its_own_and_dir_lists_it():
    for module in (import_module("fsl_jax" + suffix) for suffix in MODULES):
        for name in module.__all__:
            text = getattr(module, name).__doc__
            assert text and not text.startswith(f"{name}("), name
    assert {*fsl_jax.__all__, *(suffix[1:] for suffix in MODULES[1:-1])} <= set(dir(fsl_jax))


@pytest.mark.parametrize("command", [[], ["train", "maml"], *([name] for name in COMMANDS)])
def test_help_does_not_wait_for_the_heavy_libraries(command):
    out, imports = start("-X", "importtime", "-m", "fsl_jax", *command, "--help").communicate()
    assert "usage: fsl-jax" in out and "fsl_jax.cli.main" in imports
    assert not re.search(r"\| +(jax|numpy|PIL)\b", imports)
