"""How a method is trained."""

from dataclasses import dataclass

import jax
import optax

from fsl_jax.augment import Augmentation
from fsl_jax.episodes import EpisodeShape
from fsl_jax.settings import check_settings, setting

WARM_UP_SHARE = 0.05
HALVING_STEPS = 100_000


@dataclass(frozen=True)
class Recipe:
    """Training episodes need not have the shape of the task: wide, shallow ones teach more."""

    steps: int = setting(2000, "updates of the weights", least=1, most=2**31 - 1)
    episodes_per_step: int = setting(2, "episodes an update, shared among the devices", least=1)
    train_way: int = setting(24, "classes of a training episode", least=2)
    train_shot: int = setting(1, "its support images a class", least=1)
    train_query: int = setting(2, "its queries a class", least=1)
    orientations: int = setting(8, "4: turns are new classes; 8: mirrors too", choices=(1, 4, 8))
    group_share: float = setting(0.5, "share of episodes within one alphabet", least=0, most=1)
    affine: float = setting(0.13, "largest change to an entry of the affine map", least=0, most=1)
    shift: float = setting(0.04, "largest shift, as a share of the side", least=0, most=1)
    elastic: float = setting(0.04, "largest local shift, as a share of the side", least=0, most=1)
    flip: bool = setting(False, "mirror half of the images, keeping their class")
    optimiser: str = setting("muon", "the update rule", choices=("adam", "muon"))
    learning_rate: float = setting(6e-3, "the peak learning rate", least=0)
    schedule: str = setting(
        "linear",
        "warm up and fall to zero, or halve every 100,000 steps",
        choices=("linear", "halving"),
    )
    weight_decay: float = setting(0.1, "decoupled decay of the kernels", least=0)
    clip: float = setting(0.5, "largest gradient norm", least=1e-9)
    precision: str = setting("float32", "of the activations", choices=("float32", "bfloat16"))
    validations: int = setting(8, "times that the model is validated", least=1)

    def __post_init__(self) -> None:
        check_settings(self)

    @property
    def shape(self) -> EpisodeShape:
        return EpisodeShape(self.train_way, self.train_shot, self.train_query)

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(self.affine, self.shift, self.elastic, self.flip)


def make_optimiser(recipe: Recipe, freeze_backbone: bool = False) -> optax.GradientTransformation:
    rate = _schedule(recipe)
    if recipe.optimiser == "adam":
        rule = optax.adamw(rate, weight_decay=recipe.weight_decay, mask=_matrices)
    else:
        rule = optax.contrib.muon(
            rate,
            weight_decay=recipe.weight_decay,
            consistent_rms=0.2,  # steps as large as Adam's, so that one learning rate serves both
            muon_weight_dimension_numbers=lambda params: jax.tree.map(_muon_axes, params),
        )
    rule = optax.chain(optax.clip_by_global_norm(recipe.clip), rule)
    if not freeze_backbone:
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
    return optax.join_schedules([rise, fall], [warm_up])


def _matrices(params: optax.Params) -> optax.Params:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _muon_axes(leaf: jax.Array) -> optax.contrib.MuonDimensionNumbers | None:
    """Muon orthogonalises the update of each kernel. Vectors and thin layers are left to Adam."""
    if leaf.ndim < 2 or min(leaf.shape[-2:]) < 8:
        return None
    return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)
