"""`jax_op`."""

import subprocess
import sys
from pathlib import Path

import numpy
import pytest

import cgc

jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(params=["cpu", "gpu"], autouse=True)
def device(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    with jax.default_device(jax.devices(request.param)[0]):
        yield request.param


def assert_close(found, expected):
    jax.tree.map(lambda a, b: numpy.testing.assert_allclose(a, b, rtol=1e-5, strict=True), found, expected)


def test_jit_holds_a_custom_call(graph):
    axpy, x = graph("axpy").jax_op(), jnp.arange(3.0)
    model = jax.jit(lambda x: axpy(axpy(x + 1, x, a=10), b=x) - 1)
    assert model(x).tolist() == [19, 42, 65] and model(x[:2]).tolist() == [19, 42]
    assert model(x).devices() == x.devices() and "cgc_graph" in model.lower(x).as_text()
    assert axpy(x, x).tolist() == [0, 3, 6]


def test_a_call_keeps_its_place_in_the_stream(graph):
    mirror = graph("mirror").jax_op()
    x = jnp.ones((256, 256))
    y = jax.jit(lambda x: jax.lax.fori_loop(0, 4, lambda _, x: mirror(x @ x).reshape(x.shape) / 1024 * 2, x))(x)
    assert (y == 2**15).all()


def test_scalars_may_be_traced(graph):
    x = jnp.arange(3.0)
    axpy = jax.jit(graph("axpy").jax_op())
    assert [axpy(x, x, a).tolist() for a in (3.0, 5)] == [[0, 4, 8], [0, 6, 12]]
    assert jax.jit(graph("rotate").jax_op())(x + 1j, by=(0, 1)).tolist() == [-1, -1 + 1j, -1 + 2j]
    with pytest.raises(cgc.ArgumentError, match="'n' is a size, so it must be an integer"):
        axpy(x, x, n=3)


def test_an_inout_array_is_returned_and_the_callers_is_kept(graph):
    x = jnp.array([3.0, 20.0])
    result = jax.jit(graph("halve").jax_op())(x)
    assert (result.x.tolist(), result.steps.tolist(), x.tolist()) == ([3 / 32, 20 / 32], 5, [3, 20])


def test_one_array_may_be_passed_to_be_read_and_to_be_written(graph):
    descend = graph("descend").jax_op()
    w, before = jax.jit(lambda x: descend(w=[x + 1] * 2, g=[x + 1] * 2))(jnp.ones(2))
    assert [array.tolist() for array in w + before] == [[1, 1], [1, 1], [2, 2], [2, 2]]


def test_every_kind_of_parameter(graph):
    def traced(name, *arrays, **values):
        result = jax.jit(lambda *arrays: graph(name).jax_op()(*arrays, **values))(*arrays)
        return jax.tree.map(lambda array: array.tolist(), result)

    x = jnp.array([[1, 2], [3, 4]])
    assert traced("iota", first=2) == [2, 3, 4, 5, 6]
    assert traced("transpose", x.T) == x.tolist()
    assert traced("evens", x) == [1, 0, 3, 0] and traced("evens", x[:0]) == []
    assert traced("differences", x**2, n=3) == [3, 5, 7]
    assert traced("extremes", 1.0 * x) == (1, 4)
    assert traced("running_totals", (x[0], x[1])) == [[0, 0], [1, 2], [4, 6]]
    assert traced("pyramid", 1.0 * x, m=1) == ([[1, 2, 3, 4], [1, 3]], [1] * 4)
    assert traced("narrow", x[0].astype("float16"), x[1].astype("bfloat16"), shift=0.5) == ([4.5, 6.5], [False] * 2)
    hit = traced("collide", jnp.array([[0, 3, 0, 0]]), **{"with": numpy.array([0, 2, 0, 0], "int32")})
    assert hit == [[0, 0, 0, 0, 5, *[0] * 11]]


def test_fp8_is_passed_as_a_struct_of_one_byte():
    bits = cgc.jit_source("""cuda { struct Byte { unsigned char bits; }; }
        graph bits(in Byte x[1], out int y[1]) { forall (i < 1) y[i] = x[i].bits; }""").jax_op()
    assert [bits(jnp.ones(1, dtype)).item() for dtype in ("float8_e4m3fn", "float8_e5m2")] == [0x38, 0x3C]


def test_vmap_makes_a_call_for_each_row(graph):
    x = jnp.arange(6.0).reshape(2, 3)
    assert_close(jax.vmap(graph("axpy").jax_op(), (0, None))(x, x[0]), 2 * x + x[0])


def test_the_backward_graph_gives_the_gradients(graph):
    gated = graph("gated").jax_op(graph("gated_backward"))
    x, b = jnp.arange(6.0).reshape(2, 3) / 6, jnp.arange(6.0)

    def gradients(function, *scalars):
        return jax.jit(jax.grad(lambda x, b, *scalars: function(x, b, *scalars)[0].sum(), (0, 1)))(x, b, *scalars)

    for scalars in [(), (0.5,)]:
        expected = gradients(lambda x, b, a=3: [jnp.exp(a * x).ravel() * b], *scalars)
        assert_close(gradients(gated, *scalars), expected)
    with pytest.raises(cgc.ArgumentError, match="'a' needs a gradient, which gated_backward doesn't give"):
        jax.grad(lambda a: gated(x, b, a).y.sum())(0.5)


def test_gradients_of_lists_and_complex_numbers(graph):
    squares, x = graph("squares").jax_op(graph("squares_backward")), jnp.arange(3.0)
    assert_close(jax.grad(lambda x: 3 * squares(x, 1.0)[1].sum())([x, x + 1]), [0 * x, 6 * (x + 1)])
    rotate = graph("rotate").jax_op(graph("rotate_backward"))
    found = jax.grad(lambda z: (rotate(z, (2, 3)) ** 2).imag.sum())(x + 1j)
    assert_close(found, jax.grad(lambda z: ((z * (2 + 3j)) ** 2).imag.sum())(x + 1j))


def test_errors_name_the_parameter(graph):
    axpy, x = graph("axpy").jax_op(), jnp.ones(3)
    with pytest.raises(cgc.ArgumentError, match="'b' is missing"):
        axpy(x)
    with pytest.raises(cgc.ArgumentError, match="there is no input 'y'"):
        axpy(x, x, y=x)
    with pytest.raises(jax.errors.JaxRuntimeError, match="'b' must have dtype float32"):
        jax.jit(axpy)(x, x.astype("int32")).block_until_ready()
    with pytest.raises(cgc.ArgumentError, match="'x' is being traced.*jax_op"):
        jax.jit(lambda x: graph("axpy")(x, x))(x)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_the_interface_is_laid_out_as_in_the_header_of_jaxlib():
    """These are the parts that only a GPU would otherwise show to be wrong."""
    text = """
#include "runtime/python/xla_abi.hpp"
#include "xla/ffi/api/c_api.h"
using namespace cgc::python::xla;
static_assert(major_version == XLA_FFI_API_MAJOR);
static_assert(offsetof(Api, stream) == offsetof(XLA_FFI_Api, XLA_FFI_Stream_Get));
static_assert(offsetof(Api, device_ordinal) == offsetof(XLA_FFI_Api, XLA_FFI_DeviceOrdinal_Get));
static_assert(offsetof(CallFrame, context) == offsetof(XLA_FFI_CallFrame, ctx));
static_assert(offsetof(Query<void*>, answer) == offsetof(XLA_FFI_Stream_Get_Args, stream));
static_assert(offsetof(Query<int32_t>, answer) == offsetof(XLA_FFI_DeviceOrdinal_Get_Args, device_ordinal));
"""
    command = ["g++", "-std=c++20", "-fsyntax-only", "-xc++", "-", "-I", jax.ffi.include_dir()]
    subprocess.run([*command, "-I", Path(__file__).parents[2]], input=text, text=True, check=True)


def test_exit_with_calls_in_flight(device):
    script = """
import sys, cgc, jax
x = jax.device_put(jax.numpy.ones(1 << 16), jax.devices(sys.argv[2])[0])
mirror = cgc.jit(sys.argv[1], graph="mirror").jax_op()
loop = jax.jit(lambda x: jax.lax.fori_loop(0, 200, lambda _, x: mirror(x) / 4, x))
print(loop(x)[0])
loop(x)
"""
    graphs = Path(__file__).parent / "graphs.cg"
    result = subprocess.run([sys.executable, "-c", script, graphs, device], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (0, "1.0\n"), result.stderr
