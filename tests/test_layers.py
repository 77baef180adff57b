"""The rooms of docs/architecture.md."""

import ast

from tests.helpers import ROOT, finish, start

ROOMS = [
    *("", "heads", "kernels", "networks", "methods", "data", "models", "evaluation"),
    *("labelling", "reports", "training", "web", "cli"),
]


def imports():
    for path in (ROOT / "fsl_jax").rglob("[!_]*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("fsl_jax"):
                for alias in node.names:
                    yield path.relative_to(ROOT).parts, [*node.module.split("."), alias.name]


def test_imports_point_one_way_and_take_no_private_name():
    def room(parts):
        return ROOMS.index(parts[1]) if parts[1] in ROOMS else 0

    found = list(imports())
    assert len(found) > 100
    assert [(a, b) for a, b in found if room(b) > room(a)] == []
    assert [b for _, b in found if b[-1].startswith("_") and b[-1] != "__version__"] == []


def test_data_needs_no_jax_and_a_researcher_pays_nothing_for_labelling():
    program = """
import sys, fsl_jax.data.sources, fsl_jax.data.support
print("jax" in sys.modules)
import fsl_jax.training, fsl_jax.evaluation, fsl_jax.heads
print({"fsl_jax.labelling", "sqlite3", "flask", "tokenizers"} & set(sys.modules))
"""
    assert finish(start("-c", program)) == "False\nset()\n"
