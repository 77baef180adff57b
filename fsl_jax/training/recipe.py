"""How a method is trained."""

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import InitVar, dataclass
from typing import Any, NamedTuple, TypeVar

from fsl_jax.augment import Augmentation
from fsl_jax.episodes import EpisodeShape
from fsl_jax.settings import check_settings, setting, values_of

Kind = TypeVar("Kind", bound=type)


class Openness(NamedTuple):
    """The fields that the user left out, with their values, and whether those fit the data yet."""

    values: Mapping[str, Any]
    fitted: bool = False


def _noting_omissions(kind: Kind) -> Kind:
    """`Recipe()` and `Recipe(orientations=8)` have equal fields, but are different requests."""
    plain_init, fields = vars(kind)["__init__"], dataclasses.fields(kind)

    @functools.wraps(plain_init)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        omitted = {f.name: f.default for f in fields[len(args) :] if f.name not in kwargs}
        plain_init(self, *args, **{"_open": Openness(omitted), **kwargs})

    kind.__init__ = init  # type: ignore[misc]
    return kind


@_noting_omissions
@dataclass(frozen=True)
class Recipe:
    """How a method is trained. Each field is a flag of `fsl-jax train`, whose help explains it.

    The defaults suit Omniglot. `train` keeps every field that you give, and fits the others to
    the data and to `init`, as the command does: photos are mirrored and never turned into new
    classes, episodes shrink to fit small data, and fine-tuning takes gentler steps. `plan` shows
    the outcome. With `dataclasses.replace`, a field counts as given once its value changes.

    Training episodes need not have the shape of the task: wide, shallow ones teach more.
    """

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
    optimiser: str = setting("muon", "the update rule", choices=("adam", "muon", "sgd"))
    learning_rate: float = setting(6e-3, "the peak learning rate", least=0)
    schedule: str = setting(
        "linear",
        "linear and cosine warm up and fall to zero; halving is every 100,000 steps",
        choices=("linear", "halving", "cosine"),
    )
    weight_decay: float = setting(0.1, "decay of the kernels; decoupled, but for sgd", least=0)
    clip: float = setting(0.5, "largest gradient norm", least=1e-9)
    precision: str = setting("float32", "of the activations", choices=("float32", "bfloat16"))
    validations: int = setting(8, "times that the model is validated", least=1)
    crop: float = setting(0.0, "largest share of the side that a crop cuts", least=0, most=0.9)
    jitter: float = setting(0.0, "largest change of colour and brightness", least=0, most=1)
    # No field, so it is neither stored nor compared. `dataclasses.replace` still passes it on.
    _open: InitVar[Openness] = Openness({})  # noqa: RUF009 (it is never changed)

    def __post_init__(self, _open: Openness) -> None:
        check_settings(self)
        unchanged = {name: v for name, v in _open.values.items() if getattr(self, name) == v}
        object.__setattr__(self, "_open", _open._replace(values=unchanged))

    @property
    def shape(self) -> EpisodeShape:
        """Of a training episode."""
        return EpisodeShape(self.train_way, self.train_shot, self.train_query)

    @property
    def augmentation(self) -> Augmentation:
        """The distortions of a training image."""
        return Augmentation(
            self.affine, self.shift, self.elastic, self.flip, self.crop, self.jitter
        )


def preset(**values: Any) -> Recipe:
    """A recipe whose values are all ours, and so may all be fitted."""
    recipe = Recipe(**values)
    return dataclasses.replace(recipe, _open=Openness(values_of(recipe)))


def suggest(recipe: Recipe, **values: Any) -> Recipe:
    """Change only those of the fields that the user left out."""
    openness = _openness(recipe)
    changes = {name: value for name, value in values.items() if name in openness.values}
    changed = openness._replace(values={**openness.values, **changes})
    return dataclasses.replace(recipe, **changes, _open=changed)


def insist(recipe: Recipe, **values: Any) -> Recipe:
    """Change these fields, and keep them from any fitting."""
    openness = _openness(recipe)
    left = {name: value for name, value in openness.values.items() if name not in values}
    return dataclasses.replace(recipe, **values, _open=openness._replace(values=left))


def is_fitted(recipe: Recipe) -> bool:
    return _openness(recipe).fitted


def marked_fitted(recipe: Recipe) -> Recipe:
    return dataclasses.replace(recipe, _open=_openness(recipe)._replace(fitted=True))


def _openness(recipe: Recipe) -> Openness:
    return vars(recipe)["_open"]
