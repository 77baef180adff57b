"""What a run takes from the model that it starts from."""

import jax

from fsl_jax.data.preprocessing import Preprocessing
from fsl_jax.errors import InputError
from fsl_jax.methods import Baseline
from fsl_jax.methods.base import Method, Variables
from fsl_jax.methods.description import describe
from fsl_jax.models.model import Model, fitted_variables
from fsl_jax.naming import argument, either


def with_backbone_of(method: Method, init: Model | None) -> Method:
    """A method whose encoder was left at its default takes that of `init`."""
    if init is None or init.method.encoder == method.encoder:
        return method
    if method.encoder is type(method).encoder:
        return method.clone(encoder=init.method.encoder)
    advice = either(command="--backbone and --width", python="the method's encoder")
    raise InputError(f"{argument('init')} has another backbone; leave out {advice}")


def name_of(init: Model) -> str:
    """The published weights that it is, or the method that trained it."""
    return init.origin.get("pretrained") or describe(init.method)["name"]


def inherit(
    method: Method, fresh: Variables, init: Model, preprocessing: Preprocessing
) -> Variables:
    """Take the backbone from `init`, and the layers after it too if the method is the same."""
    inherited, same_method = jax.device_get(init.variables), type(init.method) is type(method)
    # A Baseline's features are the point of it, and its last layer is of other classes.
    always = ("encoder", "projection") if isinstance(init.method, Baseline) else ("encoder",)
    variables = {kind: dict(parts) for kind, parts in fresh.items()}
    for kind, parts in variables.items():
        for part in parts.keys() & inherited.get(kind, {}).keys():
            if part in always or (same_method and part != "class_weights"):
                parts[part] = inherited[kind][part]
    return fitted_variables(method, variables, preprocessing, argument("init"))
