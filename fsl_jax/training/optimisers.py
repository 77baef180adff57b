"""The Optax optimiser that a recipe describes."""

import jax
import optax

from fsl_jax.methods import Method
from fsl_jax.training.recipe import Recipe

WARM_UP_SHARE = 0.05
HALVING_STEPS = 100_000


def make_optimiser(recipe: Recipe) -> optax.GradientTransformation:
    recipe = recipe.filled()
    rate = _schedule(recipe)
    if recipe.optimiser == "adam":
        rule = optax.adamw(rate, weight_decay=recipe.weight_decay, mask=_matrices)
    elif recipe.optimiser == "sgd":
        decay = optax.add_decayed_weights(recipe.weight_decay, _matrices)
        rule = optax.chain(decay, optax.sgd(rate, momentum=0.9, nesterov=True))
    else:
        rule = optax.contrib.muon(
            rate,
            weight_decay=recipe.weight_decay,
            consistent_rms=0.2,  # steps as large as Adam's, so that one learning rate serves both
            muon_weight_dimension_numbers=lambda params: jax.tree.map(_muon_axes, params),
        )
    return optax.chain(optax.clip_by_global_norm(recipe.clip), rule)


def for_method(method: Method, rule: optax.GradientTransformation) -> optax.GradientTransformation:
    """A frozen backbone is kept from `rule`, whose weight decay would still move it."""
    if not method.freeze_backbone:
        return rule
    return optax.partition(
        {"frozen": optax.set_to_zero(), "trained": rule},
        lambda params: {name: "frozen" if name == "encoder" else "trained" for name in params},
    )


def _schedule(recipe: Recipe) -> optax.Schedule:
    peak = recipe.learning_rate
    if recipe.schedule == "halving":
        return optax.exponential_decay(peak, HALVING_STEPS, 0.5, staircase=True)
    warm_up = min(int(recipe.steps * WARM_UP_SHARE), 200)
    rise = optax.linear_schedule(peak / 10, peak, warm_up)
    fall = optax.linear_schedule(peak, 0, recipe.steps - warm_up)
    if recipe.schedule == "cosine":
        fall = optax.cosine_decay_schedule(peak, recipe.steps - warm_up)
    return optax.join_schedules([rise, fall], [warm_up])


def _matrices(params: optax.Params) -> optax.Params:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _muon_axes(leaf: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
    """Muon orthogonalises the update of each kernel. Vectors and thin layers are left to Adam."""
    if leaf.ndim < 2 or min(leaf.shape[-2:]) < 8:
        return None
    return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)
