"""How a method is trained."""

import dataclasses
from dataclasses import dataclass
from typing import Any, TypeAlias

from fsl_jax.augment import Augmentation
from fsl_jax.episodes import EpisodeShape
from fsl_jax.errors import InputError
from fsl_jax.naming import argument
from fsl_jax.settings import check_settings, setting, values_of
from fsl_jax.training.flag_files import TOP_LEVEL, read_defaults

DEFAULTS = read_defaults()
Open: TypeAlias = Any  # None, which a recipe that has been filled in never holds


@dataclass(frozen=True)
class Recipe:
    """The settings of training. Each field is a flag, which `fsl-jax train --help-all` explains.

    A field that you leave out is None. `train` keeps every field that you give, and fits the others
    to the data and to `init`, as the command does: photos are mirrored and never turned into new
    classes, episodes shrink to fit small data, and fine-tuning takes gentler steps. `plan` shows
    the outcome.

    Training episodes need not have the shape of the task: wide, shallow ones teach more.

    >>> Recipe(steps=100).optimiser, Recipe(steps=100).filled().optimiser
    (None, 'muon')
    """

    steps: int | Open = setting(None, "the number of weight updates", least=1, most=2**31 - 1)
    episodes_per_step: int | Open = setting(
        None, "episodes in each update, shared among the devices", least=1
    )
    train_way: int | Open = setting(None, "classes in a training episode", least=2)
    train_shot: int | Open = setting(None, "examples of each class in training", least=1)
    train_query: int | Open = setting(None, "queries of each class in training", least=1)
    orientations: int | Open = setting(
        None, "4 makes each quarter turn a new class, and 8 its mirror image too", choices=(1, 4, 8)
    )
    group_share: float | Open = setting(
        None, "share of episodes drawn from one group, such as an alphabet", least=0, most=1
    )
    affine: float | Open = setting(
        None, "strength of the random turn, scale and shear", least=0, most=1
    )
    shift: float | Open = setting(
        None, "largest random shift, as a share of the side", least=0, most=1
    )
    elastic: float | Open = setting(
        None, "largest elastic distortion, as a share of the side", least=0, most=1
    )
    flip: bool | Open = setting(None, "mirror half of the images, keeping their class")
    optimiser: str | Open = setting(None, "the update rule", choices=("adam", "muon", "sgd"))
    learning_rate: float | Open = setting(None, "the peak learning rate", least=0)
    schedule: str | Open = setting(
        None,
        "linear and cosine warm up and fall to zero; halving is every 100,000 steps",
        choices=("linear", "halving", "cosine"),
    )
    weight_decay: float | Open = setting(
        None, "weight decay of the kernels, decoupled except with sgd", least=0
    )
    clip: float | Open = setting(None, "clip the gradient to this norm", least=1e-9)
    precision: str | Open = setting(
        None,
        "the type of the activations; bfloat16 is faster where the processor has it",
        choices=("float32", "bfloat16"),
    )
    validations: int | Open = setting(None, "the number of validations in a run", least=1)
    crop: float | Open = setting(
        None, "largest share of the side that a crop cuts", least=0, most=0.9
    )
    jitter: float | Open = setting(None, "largest change of colour and brightness", least=0, most=1)
    adapter_rank: int | Open = setting(
        None, "train only low-rank adapters on a pretrained backbone; 8 is usual", least=0, most=256
    )
    chosen_on: str | Open = setting(
        None,
        "keep the checkpoint with the best accuracy on episodes, or equal error on pairs",
        choices=("episodes", "pairs"),
    )

    min_train_way: int | Open = setting(
        None, "vary each training episode's classes, down to this; 0 is off", least=0
    )
    min_train_shot: int | Open = setting(
        None, "vary each training class's support images, down to this; 0 is off", least=0
    )
    average_weights: float | Open = setting(
        None,
        "validate and keep a moving average of the weights, with this decay, such as 0.99",
        least=0,
        most=0.99999,
    )

    def __post_init__(self) -> None:
        check_settings(self)

    def filled(self, others: "Recipe | None" = None) -> "Recipe":
        """A copy whose None fields come from `others`, by default the values for Omniglot."""
        given = {name: value for name, value in values_of(self).items() if value is not None}
        return dataclasses.replace(others or Recipe(**DEFAULTS[TOP_LEVEL]), **given)

    @property
    def shape(self) -> EpisodeShape:
        """The `EpisodeShape` of a training episode."""
        whole = self.filled()
        for name, fewest in {"train_way": 2, "train_shot": 1}.items():
            least, most = getattr(whole, f"min_{name}"), getattr(whole, name)
            if least and not fewest <= least <= most:
                raise InputError(
                    f"{argument(f'min_{name}')} must be from {fewest} to {argument(name)}, "
                    f"which is {most}, not {least}"
                )
        lowest = whole.min_train_way or None, whole.min_train_shot or None
        return EpisodeShape(whole.train_way, whole.train_shot, whole.train_query, *lowest)

    @property
    def augmentation(self) -> Augmentation:
        """The distortions of a training image."""
        whole = self.filled()
        return Augmentation(
            whole.affine, whole.shift, whole.elastic, whole.flip, whole.crop, whole.jitter
        )
