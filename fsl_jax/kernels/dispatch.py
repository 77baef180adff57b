"""Operations that are defined in JAX, and run as routines of our own on a CPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir, xla

Arrays = tuple[Array, ...]
ROUTINES_TAKE = (jnp.float32, jnp.bfloat16)


@dataclass(frozen=True)
class Operation:
    """A function of arrays, or its gradients.

    If `inputs` is above 0, it is the gradients. Its arrays are then that many inputs of the
    function, followed by the gradients of the function's results.
    """

    definition: Callable[..., Any]
    module: str
    settings: tuple[tuple[str, Any], ...]
    precision: str | None  # of products. The caller's setting has ended by the time of compiling
    inputs: int = 0

    @property
    def name(self) -> str:
        return self.definition.__name__ + ("_gradients" if self.inputs else "")

    def label(self, arrays: Sequence[Any]) -> str:
        """What a profile calls it."""
        return f"{self.name}[{'x'.join(map(str, arrays[0].shape))}]"

    def as_defined(self, *arrays: Array) -> Any:
        function = partial(self.definition, **dict(self.settings))
        with jax.default_matmul_precision(self.precision):
            if not self.inputs:
                return function(*arrays)
            results, pull_back = jax.vjp(function, *arrays[: self.inputs])
            return pull_back(jax.tree.unflatten(jax.tree.structure(results), arrays[self.inputs :]))

    def on_cpu(self, *arrays: Array) -> Any:
        routine = getattr(import_module(f"fsl_jax.kernels.cpu.{self.module}"), self.name)
        with jax.named_scope(self.label(arrays)):
            return routine(*arrays, **dict(self.settings))


def with_cpu_routines(
    module: str, second_order: Callable[..., Arrays] | None = None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """On a CPU, `name` and `name_gradients` of that module in `cpu/` stand in for `name`.

    The function takes arrays, and settings by keyword. It gives an array or a tuple of them,
    and what the routines give is cast to those types.
    Its second derivatives are the definition's, unless `second_order(gradients, arrays,
    cotangents, **settings)` has a faster way to pull cotangents back through its gradients.
    """

    def decorated(definition: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(definition)
        def call(*arrays: Array, **settings: Any) -> Any:
            precision = jax.config.values["jax_default_matmul_precision"]
            operation = Operation(definition, module, tuple(settings.items()), precision)
            results = _values(operation, second_order, *_varying_alike(arrays))
            return results if len(results) > 1 else results[0]

        return call

    return decorated


def _varying_alike(arrays: Arrays) -> Arrays:
    """Under `shard_map`, weights that all devices share meet maps that differ among them."""
    own = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    return tuple(
        jax.lax.pcast(jnp.asarray(array), tuple(frozenset().union(*own) - axes), to="varying")
        for array, axes in zip(arrays, own, strict=True)
    )


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _values(operation: Operation, second_order: Any, *arrays: Array) -> Arrays:
    return tuple(_primitive.bind(*arrays, operation=operation))


def _forward(operation: Operation, second_order: Any, *arrays: Array) -> tuple[Arrays, Arrays]:
    return _values(operation, second_order, *arrays), arrays


def _backward(
    operation: Operation, second_order: Any, arrays: Arrays, cotangents: Arrays
) -> Arrays:
    if not operation.inputs:
        return _values(replace(operation, inputs=len(arrays)), second_order, *arrays, *cotangents)
    if second_order:
        gradients = partial(_values, operation, second_order)
        return second_order(gradients, arrays, cotangents, **dict(operation.settings))
    return jax.vjp(operation.as_defined, *arrays)[1](cotangents)


_values.defvjp(_forward, _backward)


# A primitive learns its platform last, so only what a CPU will really run is compiled.


def _shapes(*arrays: Any, operation: Operation) -> Sequence[Any]:
    return jax.make_jaxpr(operation.as_defined)(*arrays).out_avals


def _mapped(
    _: Any, arrays: Arrays, axes: Sequence[int | None], *, operation: Operation
) -> tuple[Sequence[Array], list[int | None]]:
    """Under `vmap`, one after another: each is a whole batch of images already."""
    mapped = {
        n: jnp.moveaxis(arrays[n], axis, 0) for n, axis in enumerate(axes) if axis is not None
    }

    def of_one(slices: dict[int, Array]) -> Sequence[Array]:
        return _primitive.bind(*(dict(enumerate(arrays)) | slices).values(), operation=operation)

    results = jax.lax.map(of_one, mapped) if mapped else of_one({})
    return results, [0 if mapped else None] * len(results)


def _lowering(form: Callable[..., Any], context: Any, *values: Any, operation: Operation) -> Any:
    def of_defined_types(*arrays: Array) -> list[Array]:
        results = zip(jax.tree.leaves(form(operation, *arrays)), context.avals_out, strict=True)
        return [result.astype(defined.dtype) for result, defined in results]

    return mlir.lower_fun(of_defined_types)(context, *values)


def _lowering_for_cpu(context: Any, *values: Any, operation: Operation) -> Any:
    arrays = (*context.avals_in, *context.avals_out)
    suits = all(array.dtype in ROUTINES_TAKE and array.size != 0 for array in arrays)
    # The routines live in this process, so `jax.export` gets the definition.
    is_export = context.module_context.lowering_parameters.for_export
    form = Operation.on_cpu if suits and not is_export else Operation.as_defined
    return _lowering(form, context, *values, operation=operation)


_primitive = Primitive("fsl_jax_operation")
_primitive.multiple_results = True
_primitive.def_impl(partial(xla.apply_primitive, _primitive))
_primitive.def_abstract_eval(_shapes)
batching.fancy_primitive_batchers[_primitive] = _mapped
mlir.register_lowering(_primitive, partial(_lowering, Operation.as_defined))
mlir.register_lowering(_primitive, _lowering_for_cpu, platform="cpu")
