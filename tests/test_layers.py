"""The map of the code in CONTRIBUTING.md."""

import ast
import graphlib
import re
from collections import defaultdict

import fsl_jax
from fsl_jax.methods import METHODS
from tests.helpers import ROOT, finish, start

CORE = ""  # the modules at the top of the package
MAP = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
LAYERS = [
    CORE,
    *re.findall(r"^\| `(\w+)(?:/|\.py)` \|", MAP.partition("## Tests")[0], re.MULTILINE),
]
# Each of these is one idea, in a form for every command, backbone or kind of kernel.
ONE_IDEA = {"make_parser", "run", "from_torch", "convolve", "pointwise", "max_pool", "block"}
ONE_IDEA |= {"batch_norm", "pair_block", "recomputed", "exported"}
# An operation and the routine that stands in for it on a CPU.
ONE_IDEA |= {"convolution", "projection", "powers", "activation", "pooling"}
ONE_IDEA |= {"pooled_convolution", "pooled_sums"}


def module_of(path):
    parts = path.relative_to(ROOT).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


TREES = {module_of(p): ast.parse(p.read_bytes()) for p in (ROOT / "fsl_jax").rglob("*.py")}
STUB = ast.parse((ROOT / "fsl_jax" / "__init__.pyi").read_bytes())
HOMES = {
    alias.name: f"fsl_jax.{node.module or alias.name}"
    for node in STUB.body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}


def imports():
    """The importing module, the imported one and the name, in functions and for types too."""
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                source = getattr(node, "module", alias.name)
                if f"{source}.{alias.name}" in TREES:
                    source = f"{source}.{alias.name}"
                elif source == "fsl_jax":
                    source = HOMES.get(alias.name, source)
                if source.startswith("fsl_jax"):
                    yield module, source, alias.name


def layer_of(module):
    name = f"{module}.".split(".")[1].replace("__main__", "cli")
    is_folder = (ROOT / "fsl_jax" / name).is_dir()
    return LAYERS.index(name) if is_folder or name in LAYERS else LAYERS.index(CORE)


def test_no_import_goes_upward_or_takes_a_private_name():
    found = list(imports())
    assert len(found) > 1000
    assert [(a, b) for a, b, _ in found if layer_of(b) > layer_of(a)] == []
    assert [name for *_, name in found if name.startswith("_") and name != "__version__"] == []


def test_no_import_goes_in_a_circle():
    needs = defaultdict(set)
    for module, source, _ in imports():
        needs[module].add(source)
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) > 200  # or it raises


def test_one_name_means_one_thing():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_"):
                homes[node.name].append(module)
    assert {name for name, modules in homes.items() if len(modules) > 1} <= ONE_IDEA


def test_the_tests_mirror_the_package():
    def folders(root, pattern):
        return {path.parent.relative_to(root).as_posix() for path in root.rglob(pattern)}

    beside_the_package = {"benchmarks", "experiments"}
    tested = folders(ROOT / "tests", "test_*.py") - beside_the_package
    assert tested == folders(ROOT / "fsl_jax", "*.py")


def test_cache_and_skip_unreadable_are_declared_only_where_users_pass_them():
    """`embedder_for` and `Comparer.of` turn them into an embedder."""
    public = {*fsl_jax.__all__}
    declaring = set()
    for tree in TREES.values():
        for node in (each for each in tree.body if getattr(each, "name", "") not in public):
            names = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
            if names & {"cache", "skip_unreadable"}:
                declaring.add(node.name)
    in_their_modules = {"FewShotClassifier", "ImageFeatures", "evaluate_dataset"}
    assert declaring == in_their_modules | {"embedder_for", "Comparer"}


def test_the_commands_and_the_page_decide_nothing_through_private_names():
    above, deciding = ("fsl_jax.cli", "fsl_jax.web"), ("jobs", "labelling", "heads")
    used = {n for a, b, n in imports() if a.startswith(above) and LAYERS[layer_of(b)] in deciding}
    assert len(used) > 5 and used <= {*fsl_jax.__all__, *fsl_jax.labelling.__all__}


def test_generic_code_knows_no_particular_method():
    ours = {kind.__name__ for kind in METHODS.values()}
    assert {LAYERS[layer_of(a)] for a, _, name in imports() if name in ours} == {"methods"}


def test_data_needs_no_jax_and_a_researcher_pays_nothing_for_labelling():
    program = """
import sys, fsl_jax
print("numpy" in sys.modules)
import fsl_jax.data.open_dataset, fsl_jax.data.sources.support
print("jax" in sys.modules)
from fsl_jax import contrastive_loss, embed_episode, pair_per_class, sample_episode, triplet_loss
print("flax" in sys.modules)
import fsl_jax.training, fsl_jax.evaluation, fsl_jax.heads
print({"fsl_jax.jobs", "fsl_jax.labelling", "sqlite3", "flask"} & set(sys.modules))
"""
    assert finish(start("-c", program)) == "False\nFalse\nFalse\nset()\n"
