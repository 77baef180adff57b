"""The routines on several threads, in bfloat16, and as other processors get them."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from llvmlite import binding

from fsl_jax.kernels import operations, plain, tuned
from fsl_jax.kernels.cpu import launch, target
from fsl_jax.kernels.cpu.target import Target
from tests.helpers import assert_close, noise
from tests.kernels.comparing import value_and_gradients, weights

HOST = target.host()
ARGUMENTS = noise(5, 23, 22, 3), weights(3, 32), weights(32, 32), weights(64, 32)


def network(form, images, first, second, of_pairs):
    """It takes every routine."""
    maps, _ = form.block(images, first, None, padding=0, pool=True)
    maps, _ = form.block(maps, second, None, padding=1, pool=True)
    maps, _ = form.block(maps, second, None, padding=1, pool=False)
    return form.pair_block(maps[:2], maps[2:], of_pairs, None, padding=1)


@pytest.fixture(scope="module")
def expected():
    return value_and_gradients(partial(network, plain), *ARGUMENTS)


def without(*features):
    """This processor, as one that lacks these features and all that build on them."""
    lacking = "".join(f",-{feature}" for feature in features)
    kept = [name for name in HOST.features.split(",") if not name[1:].startswith(features)]
    return Target(HOST.triple, "", ",".join(kept) + lacking * HOST.triple.startswith("x86"))


def error(found, wanted):
    return np.linalg.norm(np.float32(found) - np.float32(wanted)) / np.linalg.norm(
        np.float32(wanted)
    )


def test_threads_that_share_a_batch_unevenly(expected, monkeypatch):
    monkeypatch.setattr(launch, "cores", lambda: 3)
    monkeypatch.setattr(launch, "VALUES_A_PART", 1)
    assert launch.division_of(ARGUMENTS[0]).parts == 3
    assert_close(value_and_gradients(partial(network, tuned), *ARGUMENTS), expected, 1e-3)


def test_threads_give_the_same_bits_every_time(monkeypatch):
    monkeypatch.setattr(launch, "cores", lambda: 4)
    monkeypatch.setattr(launch, "VALUES_A_PART", 1)
    maps, kernel = jnp.array(noise(9, 12, 12, 16)), jnp.array(noise(3, 3, 16, 16))
    slope = jax.jit(jax.grad(lambda kernel: jnp.sin(tuned.convolve(maps, kernel, 1)).sum()))
    assert len({np.asarray(slope(kernel)).tobytes() for _ in range(300)}) == 1


def test_devices_side_by_side_divide_the_cores(monkeypatch):
    monkeypatch.setattr(launch, "cores", lambda: 6)
    parts = []
    monkeypatch.setattr(launch, "write_handler", _noting(parts, launch.write_handler))
    mesh = jax.sharding.Mesh(jax.devices("cpu")[:2], ["episodes"])
    everywhere = jax.sharding.PartitionSpec()
    pooled = jax.shard_map(tuned.max_pool, mesh=mesh, in_specs=everywhere, out_specs=everywhere)
    jax.jit(pooled).lower(jax.ShapeDtypeStruct((16, 62, 62, 16), jnp.float32))
    assert parts == [3]


def _noting(parts, write_handler):
    def noted(*arguments):
        parts.append(arguments[-1])
        return write_handler(*arguments)

    return noted


@pytest.mark.slow
@pytest.mark.parametrize("lacking", [("avx512",), ("avx", "fma", "f16c", "vaes", "vpclmul")])
def test_narrower_vectors(lacking, expected, monkeypatch):
    monkeypatch.setattr(target, "host", lambda: without(*lacking))
    assert target.host().lanes <= 8
    assert_close(value_and_gradients(partial(network, tuned), *ARGUMENTS), expected, 1e-3)


@pytest.mark.slow
def test_every_routine_compiles_for_arm(monkeypatch):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    arm, sizes = Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), []

    class Unloadable:
        def __init__(self, module, machine):
            sizes.append(machine.emit_assembly(module).count(".4s"))  # vectors of four floats

        def finalize_object(self):
            pass

        def get_function_address(self, name):
            return 1

    monkeypatch.setattr(target, "host", lambda: arm)
    monkeypatch.setattr(binding, "create_mcjit_compiler", Unloadable)
    monkeypatch.setattr(jax.ffi, "register_ffi_target", lambda *_, **__: None)
    jax.jit(jax.grad(lambda *x: network(tuned, *x)[0].sum(), 1)).lower(*ARGUMENTS)
    assert len(sizes) > 15 and min(sizes) > 0


with_and_without_the_instructions = pytest.mark.parametrize(
    "host", [HOST, without("avx512bf16")], ids=["here", "without-bfloat16"]
)


@with_and_without_the_instructions
@pytest.mark.parametrize("maps", [(5, 10, 9, 32), (3, 5, 5, 20)])
def test_a_convolution_in_bfloat16(host, maps, monkeypatch):
    """Winograd's largest tile magnifies a rounding of 0.23% about eleven times."""
    monkeypatch.setattr(target, "host", lambda: host)
    maps, kernel = noise(*maps), noise(3, 3, maps[-1], 48)
    found = value_and_gradients(
        partial(tuned.convolve, padding=1), maps.astype(jnp.bfloat16), kernel
    )
    wanted = value_and_gradients(partial(plain.convolve, padding=1), maps, kernel)
    assert [leaf.dtype for leaf in jax.tree.leaves(found)] == [jnp.bfloat16] * 2 + [jnp.float32]
    limit = 0.04 if host.multiplies_bfloat16 else 0.006
    assert max(jax.tree.leaves(jax.tree.map(error, found, wanted))) < limit


@with_and_without_the_instructions
@pytest.mark.parametrize("colours", [1, 3])
def test_the_first_convolution_in_bfloat16(host, colours, monkeypatch):
    """Whole numbers this small are exact in bfloat16, so the same corners win the pooling."""
    monkeypatch.setattr(target, "host", lambda: host)
    images, kernel = np.sign(noise(3, 11, 9, colours)), np.round(2 * noise(3, 3, colours, 32))
    found, wanted = (
        value_and_gradients(operations.pooled_convolution, images.astype(dtype), kernel)
        for dtype in (jnp.bfloat16, jnp.float32)
    )
    assert max(jax.tree.leaves(jax.tree.map(error, found, wanted))) < 0.01


def test_pale_images_keep_their_contrast_in_bfloat16():
    pale, first = jnp.bfloat16(np.round(250 + 2 * noise(4, 12, 12, 3)) / 256), weights(3, 32)
    found, _ = tuned.block(pale, first, None, padding=0, pool=True)
    assert error(found, plain.block(jnp.float32(pale), first, None, padding=0, pool=True)[0]) < 0.01
    edges = first.kernel - first.kernel.mean((0, 1))
    assert error(tuned.convolve(pale, edges, 0), plain.convolve(jnp.float32(pale), edges, 0)) < 0.01


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("pooling", [(3, 5, 7, 32)]),
        ("pooled_sums", [(2, 5, 4, 32), (3, 5, 4, 32)]),
        ("projection", [(2, 3, 3, 32), (32, 16)]),
    ],
)
def test_the_other_operations_in_bfloat16(name, shapes):
    arrays = [np.round(8 * noise(*shape, seed=n)) for n, shape in enumerate(shapes)]
    found = value_and_gradients(getattr(operations, name), *map(jnp.bfloat16, arrays))
    wanted = value_and_gradients(getattr(operations, name), *arrays)
    assert max(jax.tree.leaves(jax.tree.map(error, found, wanted))) < 0.01


def test_rounding_to_bfloat16_is_jax_s_own():
    ties = np.float32(1 + np.arange(32) / 256)
    numbers = np.concatenate([ties, -ties, noise(60), [np.inf, -np.inf, 0, 3.4e38]])

    def _rounded(code, part, source, result):
        for place in code.vectors(source.shape[0]):
            result[place] = source[place]

    for lanes in (4, HOST.lanes):
        outputs = [launch.Buffer(numbers.shape, jnp.bfloat16)]
        with jax.default_device(jax.devices("cpu")[0]):
            (found,) = launch.launch(
                _rounded, [jnp.float32(numbers)], outputs, launch.Division(1, lanes)
            )
        np.testing.assert_array_equal(found, np.float32(numbers).astype(jnp.bfloat16))
