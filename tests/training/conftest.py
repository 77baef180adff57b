import pytest

from tests.helpers import TINY, start

COMMAND = """
import sys
from fsl_jax.cli.main import main
from fsl_jax.training import outcome
outcome.PLOT_SUFFIXES = ()  # rendering takes seconds, and other tests cover it
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def launch(drawings):
    def launch(out, *flags, prelude="", **environment):
        arguments = ["train", "relation", "--data", drawings, *TINY, "--out", out, *flags]
        environment = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"} | environment
        return start("-c", f"{prelude}\n{COMMAND}", *arguments, **environment)

    return launch
