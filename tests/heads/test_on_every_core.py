import pytest

from tests.helpers import finish, start

PROGRAM = """
import numpy as np
from fsl_jax.cli import runtime
runtime.configure()
from benchmarks.cases import stored_episodes
from fsl_jax.evaluation.scoring import head_scores
from fsl_jax.heads import Ridge
features, places, shot = stored_episodes(3000)
shared = np.array(list(head_scores(Ridge(), features, places, shot)))
alone = np.array(list(head_scores(Ridge(), features, places[-30:], shot)))
print(len(shared), np.allclose(shared[-30:], alone, atol=1e-5))
"""


@pytest.mark.slow
def test_solving_on_every_core_at_once_ends_with_the_scores_of_one_device():
    assert finish(start("-c", PROGRAM)) == "3000 True\n"
