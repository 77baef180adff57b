"""The rooms of docs/architecture.md."""

import ast

import fsl_jax
from fsl_jax.methods import METHODS
from tests.helpers import ROOT, finish, start

ROOMS = [
    *("", "heads", "migrations", "kernels", "networks", "methods", "data", "models", "evaluation"),
    *("jobs", "labelling", "reports", "training", "web", "cli", "sklearn"),
]


def imports():
    for path in (ROOT / "fsl_jax").rglob("[!_]*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fsl_jax"):
                for alias in node.names:
                    yield path.relative_to(ROOT).parts, [*node.module.split("."), alias.name]


def test_imports_point_one_way_and_take_no_private_name():
    def room(parts):
        name = parts[1].removesuffix(".py")
        return ROOMS.index(name) if name in ROOMS else 0

    found = list(imports())
    assert len(found) > 100
    assert [(a, b) for a, b in found if room(b) > room(a)] == []
    assert [b for _, b in found if b[-1].startswith("_") and b[-1] != "__version__"] == []


def test_the_commands_and_the_page_decide_nothing_through_private_names():
    deciding = ("jobs", "labelling", "heads")
    used = {b[-1] for a, b in imports() if a[1] in ("cli", "web") and b[1] in deciding}
    assert len(used) > 5 and used <= {*fsl_jax.__all__, *fsl_jax.labelling.__all__}


def test_generic_code_knows_no_particular_method():
    generic = ("training", "evaluation", "models", "jobs", "labelling", "reports")
    ours = {kind.__name__ for kind in METHODS.values()}
    named = {a[-1] for a, b in imports() if a[1] in generic and b[-1] in ours}
    assert named == set()


def test_data_needs_no_jax_and_a_researcher_pays_nothing_for_labelling():
    program = """
import sys, fsl_jax.data.open_dataset, fsl_jax.data.sources.support
print("jax" in sys.modules)
import fsl_jax.training, fsl_jax.evaluation, fsl_jax.heads
print({"fsl_jax.jobs", "fsl_jax.labelling", "sqlite3", "flask"} & set(sys.modules))
"""
    assert finish(start("-c", program)) == "False\nset()\n"
