"""From a function of one image to an ONNX graph, and from that to one in int8 or for batches."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from fsl_jax.errors import InputError, first_line
from fsl_jax.kernels import use_plain
from fsl_jax.system.files import digest_of
from fsl_jax.system.outputs import MARK

OPSET, IR_VERSION = 21, 10
INPUT = "image"
TOLERANCE = 1e-3
FLOAT, BYTE = 1, 2  # as ONNX numbers its types

Graph = Any  # onnx.ModelProto


class Builder:
    """A graph, node by node. A value goes by its name, and an array becomes a constant.

    `signed` weights are faster, but their sums overflow on some processors.
    """

    def __init__(self, prefix: str = "", signed: bool = False) -> None:
        self._zero = np.int8(0) if signed else np.uint8(128)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names = (f"{prefix}{number}" for number in itertools.count())

    def add(self, operator: str, *inputs: Any, outputs: Any = 1, **attributes: Any) -> Any:
        """`outputs` are their names or their number."""
        from onnx import helper, numpy_helper

        names = [each if isinstance(each, str) else next(self._names) for each in inputs]
        for name, each in zip(names, inputs, strict=True):
            if not isinstance(each, str):
                self.constants.append(numpy_helper.from_array(np.asarray(each), name))
        if isinstance(outputs, int):
            outputs = [next(self._names) for _ in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs if len(outputs) > 1 else outputs[0]

    def product_in_int8(self, rows: str, kernel: np.ndarray, by_row: bool) -> str:
        """With a scale for each output channel, and one for `rows` that is found as it runs.

        `by_row` gives each row a scale of its own, so that a few huge ones do not flatten the rest.
        """
        if by_row:
            peaks = self.add("ReduceMax", self.add("Abs", rows), np.array([-1]))
            peaks = self.add("Max", peaks, np.float32(1e-12))
            product = self.product_in_int8(self.add("Div", rows, peaks), kernel, by_row=False)
            return self.add("Mul", product, peaks)
        steps = np.maximum(np.abs(kernel).max(axis=0), 1e-12) / 127
        whole, step, zero = self.add("DynamicQuantizeLinear", rows, outputs=3)
        weights = (np.rint(kernel / steps) + self._zero).astype(self._zero.dtype)
        sums = self.add("MatMulInteger", whole, weights, zero, self._zero)
        return self.add("Mul", self.add("Cast", sums, to=FLOAT), self.add("Mul", step, steps))

    def graph(self, inputs: Any, outputs: Any) -> Graph:
        from onnx import helper

        domains = sorted({node.domain for node in self.nodes} | {""})
        opsets = [helper.make_opsetid(domain, 1 if domain else OPSET) for domain in domains]
        whole = helper.make_graph(self.nodes, MARK, inputs, outputs, self.constants)
        return helper.make_model(whole, opset_imports=opsets, ir_version=IR_VERSION)


def converted(function: Callable[..., Any], shape: Sequence[int], outputs: Sequence[str]) -> Graph:
    """It is run once, since a converter can be wrong in silence about a new network."""
    import jax2onnx

    probe = np.random.default_rng(0).integers(0, 256, (1, *shape), np.uint8)
    with use_plain():
        program = jax.make_jaxpr(function)(probe)

    # The converter patches Flax and jax.numpy while it traces. Given a jaxpr, it meets neither.
    def traced(pixels: Any) -> tuple[jax.Array, ...]:
        return tuple(jax.core.eval_jaxpr(program.jaxpr, program.consts, pixels))

    image, names = jax.ShapeDtypeStruct(probe.shape, probe.dtype), list(outputs)
    try:
        graph = _folded(
            jax2onnx.to_onnx(traced, [image], opset=OPSET, input_names=[INPUT], output_names=names)
        )
        found = session_of(graph.SerializeToString()).run(None, {INPUT: probe})
    except Exception as error:  # neither library's errors share a base class
        raise InputError(f"this model cannot be written as ONNX: {first_line(error)}") from error
    for ours, theirs in zip(jax.jit(traced)(probe), found, strict=True):
        allowed = TOLERANCE * max(1, np.nanmax(np.abs(theirs), initial=0))
        if theirs.dtype.kind == "f" and not np.allclose(ours, theirs, 0, allowed, equal_nan=True):
            raise InputError("this model cannot be written as ONNX: the graph gives other answers")
    return graph


def in_int8(graph: Graph, weights: Any) -> Graph:
    """The products with these `weights` alone, so that a head keeps its precision."""
    from onnx import numpy_helper

    kernels = {digest_of([leaf]) for leaf in jax.tree.leaves(weights) if leaf.ndim == 2}
    arrays = {each.name: numpy_helper.to_array(each) for each in graph.graph.initializer}
    chosen = {name for name, a in arrays.items() if a.ndim == 2 and digest_of([a]) in kernels}
    built = Builder("int8/")
    for node in graph.graph.node:
        if node.op_type in ("Gemm", "MatMul") and node.input[1] in chosen:
            product = built.product_in_int8(node.input[0], arrays[node.input[1]], by_row=True)
            built.add("Identity", product, outputs=node.output)
        else:
            built.nodes.append(node)
    used = {name for node in built.nodes for name in node.input}
    built.constants += [each for each in graph.graph.initializer if each.name in used]
    return built.graph(graph.graph.input, graph.graph.output)


def for_batches(graph: Graph, outputs: Sequence[str]) -> Graph:
    """With only these outputs, each one number an image.

    It scans over the images, since int8 scales by the largest value in a whole array, and so would
    let one image's answer depend on the others.
    """
    import onnx
    from onnx import helper

    one = onnx.utils.Extractor(graph).extract_model([INPUT], list(outputs))
    body = onnx.compose.add_prefix(one, "one/").graph

    def batched(value: Any, name: str) -> Any:
        tensor = value.type.tensor_type
        shape = ["batch", *(size.dim_value for size in tensor.shape.dim[1:])]
        return helper.make_tensor_value_info(name, tensor.elem_type, shape)

    built, axis = Builder(), np.array([1])
    # A scan of no images fails, so an empty batch gains a blank one, whose answer is cut off.
    count = built.add("Shape", INPUT, end=1)
    lacking = built.add("Max", built.add("Sub", np.array([1]), count), zero := np.array([0]))
    padded = built.add("Pad", INPUT, built.add("Concat", zero, lacking, axis=0), "", zero)
    each = built.add("Unsqueeze", padded, axis)
    stacked = built.add("Scan", each, outputs=len(outputs), body=body, num_scan_inputs=1)
    for values, name in zip(stacked, outputs, strict=True):
        built.add("Slice", built.add("Squeeze", values, axis), zero, count, outputs=[name])
    return built.graph([batched(body.input[0], INPUT)], list(map(batched, body.output, outputs)))


def by_shape(graphs: Iterable[Graph]) -> Graph:
    """One graph that runs whichever of these takes the image's shape. They share their weights."""
    import onnx
    from onnx import helper, numpy_helper

    built, weights, branches = Builder(), {}, []
    for number, graph in enumerate(graphs):
        branch, aliases = onnx.compose.add_prefix(graph, f"shape{number}/", inplace=True).graph, []
        for tensor in branch.initializer:
            array = numpy_helper.to_array(tensor)
            name = "weights/" + digest_of([f"{array.dtype}{array.shape}".encode(), array])[:16]
            weights[name] = array
            aliases.append(helper.make_node("Identity", [name], [tensor.name]))
        aliases.append(helper.make_node("Identity", [INPUT], [branch.input[0].name]))
        shape = np.array([size.dim_value for size in branch.input[0].type.tensor_type.shape.dim])
        ends = [helper.make_tensor_value_info(each.name, FLOAT, None) for each in branch.output]
        branches.append((shape, helper.make_graph([*aliases, *branch.node], "one shape", [], ends)))

    ranks = {
        each.name.partition("/")[2]: len(each.type.tensor_type.shape.dim) for each in branch.output
    }
    *others, (shape, chosen) = branches
    for number, (other_shape, other) in enumerate(others):
        test, names = Builder(f"test{number}/"), [f"test{number}/{name}" for name in ranks]
        gap = test.add("ReduceMax", test.add("Abs", test.add("Sub", "shape", other_shape)))
        fits = test.add("Equal", gap, np.array([0]))
        test.add("If", fits, outputs=names, then_branch=other, else_branch=chosen)
        ends = [helper.make_tensor_value_info(name, FLOAT, None) for name in names]
        chosen = helper.make_graph(test.nodes, "several shapes", [], ends)
        built.constants += test.constants
    built.add("Shape", INPUT, outputs=["shape"])
    built.nodes += chosen.node
    for inner, name in zip(chosen.output, ranks, strict=True):
        built.add("Identity", inner.name, outputs=[name])
    built.constants += [numpy_helper.from_array(array, name) for name, array in weights.items()]
    sides = ["height", "width"] if others else shape[1:3].tolist()
    image = helper.make_tensor_value_info(INPUT, BYTE, [1, *sides, int(shape[3])])
    ends = [helper.make_tensor_value_info(name, FLOAT, [None] * n) for name, n in ranks.items()]
    whole = built.graph([image], ends)
    whole.graph.name = "inspector"  # `MARK` is a classifier's
    return whole


def session_of(source: bytes | Path, options: Any = None) -> Any:
    import onnxruntime

    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def session_on_one_core(graph: bytes, **settings: str) -> Any:
    """For threads that each take images of their own, which is faster than sharing one."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # errors are raised anyway
    for name, value in settings.items():
        options.add_session_config_entry(f"session.{name}", value)
    return session_of(graph, options)


def _folded(graph: Graph) -> Graph:
    """What follows from the weights alone is worked out now. The operators stay standard ones."""
    import onnx
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        session_of(graph.SerializeToString(), options)
        return onnx.load(options.optimized_model_filepath)
