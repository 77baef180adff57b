"""Training: the compiled step, the loop around it, and the state of a run."""

from fsl_jax.training.recipe import Recipe
from fsl_jax.training.run import train
from fsl_jax.training.step import TrainState, initial_state, make_step

__all__ = ["Recipe", "TrainState", "initial_state", "make_step", "train"]
