"""Tests keep their caches in a temporary folder, and reach no host but for pretrained weights."""

import os
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub.constants
import jax
import numpy as np
import pytest
from hypothesis import settings

from fsl_jax import Backbone, InputError, Preprocessing, load_model, save_model
from fsl_jax.cli.main import main
from fsl_jax.models.backbones import published_shapes
from fsl_jax.networks import ResNet18
from fsl_jax.training import outcome
from tests.helpers import HUB_REFUSES, TINY, write_glyphs, write_textures

collect_ignore = ["networks/publish.py"]  # it runs in an environment of its own

jax.config.update("jax_num_cpu_devices", 4)
# Tests spend their time compiling, which the lower level and the older code generator each halve.
OLDER_GENERATOR = " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1" + OLDER_GENERATOR)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_sessionfinish(session):
    """With the real data at hand, everything must be tested."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", []) if reporter else []
    unexcused = [report for report in skipped if HUB_REFUSES not in report.longreprtext]
    if os.environ.get("FSL_JAX_TEST_DATA") and unexcused:
        reporter.write_line("\nFAILED: FSL_JAX_TEST_DATA is set, so no test may skip")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    os.environ.update(
        TFDS_DATA_DIR=str(shared / "tfds"),
        JAX_COMPILATION_CACHE_DIR=str(shared / "compiled"),
        HF_HOME=huggingface_hub.constants.HF_HOME,  # or it would follow XDG_CACHE_HOME
        XDG_CACHE_HOME=str(shared / "cache"),
        FSL_JAX_OMNIGLOT="http://127.0.0.1:1/",
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        JAX_DISABLE_MOST_OPTIMIZATIONS="1",
        no_proxy="127.0.0.1",
    )
    jax.config.update("jax_disable_most_optimizations", True)
    jax.config.update("jax_compilation_cache_dir", str(shared / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


@pytest.fixture(autouse=True)
def _slow_runs_render_no_plots(request, monkeypatch):
    """They still make their figures. Rendering takes seconds a run, and other tests cover it."""
    if request.node.get_closest_marker("slow"):
        monkeypatch.setattr(outcome, "PLOT_SUFFIXES", ())


@contextmanager
def optimisation(enabled):
    before = jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", not enabled)
    yield
    jax.config.update("jax_disable_most_optimizations", before)


@pytest.fixture(scope="module")
def optimised():
    """Small tests spend their time compiling, so only those that ask get optimised code."""
    with optimisation(True):
        yield


@pytest.fixture
def real_data():
    if not os.environ.get("FSL_JAX_TEST_DATA"):
        pytest.skip("needs real data: set FSL_JAX_TEST_DATA (see CONTRIBUTING.md)")
    return Path(os.environ["FSL_JAX_TEST_DATA"]).resolve()


@pytest.fixture
def omniglot(real_data, monkeypatch):
    monkeypatch.setenv("FSL_JAX_OMNIGLOT", str(real_data / "omniglot"))
    return real_data / "omniglot"


@pytest.fixture
def tfds():
    pytest.importorskip("array_record")
    return pytest.importorskip("tensorflow_datasets")


@pytest.fixture(scope="session")
def drawings(tmp_path_factory):
    """20 classes of 8 drawings. Tests do not change it."""
    return write_glyphs(tmp_path_factory.mktemp("drawings"), [f"c{n:02}" for n in range(20)], 8)


@pytest.fixture(scope="session")
def tiny_run(drawings, tmp_path_factory):
    """The folder of a finished run of a small Relation Network. Tests do not change it."""
    folder = tmp_path_factory.mktemp("tiny") / "run"
    arguments = ["train", "relation", "--data", drawings, *TINY, "--out", folder]
    with optimisation(False):  # whichever test asks first, it must give the same bits
        assert main(list(map(str, arguments))) == 0
    return folder


@pytest.fixture
def cli(capsys):
    """Run `fsl-jax` in this process: its exit status, stdout and stderr."""

    def run(*arguments):
        capsys.readouterr()
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run


@pytest.fixture
def refusal(cli):
    """The message of a command that must fail as a mistake in the input."""

    def run(*arguments):
        status, out, err = cli(*arguments)
        assert (status, out) == (2, "")
        return err[err.index("error: ") :]

    return run


@pytest.fixture
def strict():
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        yield


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """The file of a stand-in for a photo backbone: ResNet-18's random weights, on 32 pixels."""
    small, rng = Preprocessing(32, "rgb"), np.random.default_rng(0)

    def fill(path, leaf):
        if leaf.ndim > 1:
            return (
                rng.standard_normal(leaf.shape, np.float32) * (leaf.size / leaf.shape[-1]) ** -0.5
            )
        return np.full(leaf.shape, path[-1].key in ("scale", "var"), np.float32)

    shapes = published_shapes(ResNet18(), small)
    variables, origin = jax.tree.map_with_path(fill, shapes), {"pretrained": "a stand-in"}
    path = tmp_path_factory.mktemp("backbone") / "model.safetensors"
    save_model(Backbone(ResNet18(), variables, small, origin=origin), path)
    return path


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """`examples` and `new`: 4 classes, with 5 and 6 synthetic photos. Tests do not change them."""
    folder = tmp_path_factory.mktemp("photos")
    write_textures(folder / "examples", "abcd", 5)
    write_textures(folder / "new", "abcd", 6, first=5)
    return folder


@pytest.fixture
def pretrained(real_data):
    """A backbone by name. They are downloaded, so these tests run only beside the real data."""

    def load(name):
        try:
            return load_model(name)
        except InputError as error:
            if name.endswith("-base") and "cannot download" in str(error):
                pytest.skip(HUB_REFUSES)
            raise

    return load
