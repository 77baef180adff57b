"""Training: planning, the compiled step, the loop around it, and the run's folder."""

from fsl_jax.training.outcome import Outcome
from fsl_jax.training.planning import Plan, plan
from fsl_jax.training.recipe import Recipe
from fsl_jax.training.run import run_plan, train
from fsl_jax.training.step import make_step
from fsl_jax.training.update import TrainState, initial_state, make_update

__all__ = [
    "Outcome",
    "Plan",
    "Recipe",
    "TrainState",
    "initial_state",
    "make_step",
    "make_update",
    "plan",
    "run_plan",
    "train",
]
