"""What a run takes from the encoder that it starts from."""

import flax.linen as nn
import jax

from fsl_jax.errors import InputError
from fsl_jax.methods.base import Method, Variables
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.model import Model, shaped_like
from fsl_jax.naming import argument, either


def network_to_tune(init: Encoder) -> nn.Module:
    if init.network is None:
        raise InputError(
            f"{argument('init')} must be one Flax network, and not an ONNX file, a function or A+B"
        )
    return init.network


def with_network_of(method: Method, init: Encoder | None) -> Method:
    """A method whose network was left at its default takes that of `init`."""
    if init is None or network_to_tune(init) == method.encoder:
        return method
    if method.encoder is type(method).encoder:
        return method.clone(encoder=init.network)
    advice = either(command="--backbone and --width", python="the method's encoder")
    raise InputError(f"{argument('init')} has another backbone; leave out {advice}")


def origin_name(init: Encoder) -> str:
    """The published weights that it is, or the method that trained it."""
    return init.origin.get("pretrained") or init.description["name"]


def inherit(method: Method, fresh: Variables, init: Encoder, with_network: bool) -> Variables:
    """The network's weights, and whatever else the method of `init` passes on."""
    inherited = jax.device_get(init.variables)
    variables = {kind: dict(parts) for kind, parts in fresh.items()}
    for kind, parts in variables.items():
        for part in parts.keys() & inherited.get(kind, {}).keys():
            if part == "encoder" and not with_network:
                continue
            if not isinstance(init, Model) or init.method.passes_on(part, method):
                parts[part] = inherited[kind][part]
    return shaped_like(fresh, variables, argument("init"))
