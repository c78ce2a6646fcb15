"""Wrong arguments raise errors that name the parameter."""

import numpy
import pytest

import cgc

ONES = numpy.ones(3, "float32")
INTS = numpy.ones(3, "int32")
FROZEN = numpy.frombuffer(bytes(12), "float32")


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("axpy", dict(x=ONES), "'b' is missing"),
        ("axpy", dict(x=ONES, b=[1, 2, 3]), "'b' must be an array that supports DLPack, not list"),
        ("axpy", dict(x=ONES, b=ONES.astype(">f4")), "'b' can't be exported"),
        ("axpy", dict(x=ONES, b=ONES, c=1), "no parameter 'c'; it has n, x, b, y, a"),
        ("axpy", dict(x=ONES, b=ONES, y=FROZEN), "'y' is written by the graph, but the array is read-only"),
        ("axpy", dict(x=ONES, b=ONES, a="2"), "'a' must be a number, not str"),
        ("axpy", dict(x=ONES, b=ONES, a=1e300), "'a' has type float, which can't hold 1e\\+300"),
        ("axpy", dict(x=ONES, b=ONES, n=4), "'x' has shape \\(3\\), but its axis 0 must be n = 4"),
        ("axpy", dict(x=ONES, b=ONES, n=3.0), "'n' is a size, so it must be an integer"),
        ("axpy", dict(x=ONES, b=ONES, n=-1), "'n' is a size, so it can't be -1"),
        ("axpy", dict(x=ONES, b=ONES, stream="default"), "'stream' must be a CUDA stream"),
        ("running_totals", dict(), "'x' is missing"),
        ("running_totals", dict(x=INTS), "'x' must be a list or a tuple of arrays, not .*ndarray"),
        ("running_totals", dict(x=[]), "'x' is an empty list"),
        ("running_totals", dict(x=[INTS, None]), "'x\\[1\\]' is missing"),
        ("running_totals", dict(x=[INTS, ONES]), "'x\\[1\\]' must have dtype int32"),
        ("running_totals", dict(x=[INTS], count=2), "'x' has 1 arrays, but its length must be count = 2"),
        ("running_totals", dict(x=[INTS], totals=[None] * 3), "'totals' must have 2 arrays, not 3"),
        ("increment", dict(x=INTS), "'step' is missing"),
        ("increment", dict(x=INTS, step=1.5), "'step' has type int, which can't hold 1.5"),
        ("increment", dict(x=INTS, step=2**31), "'step' has type int, which can't hold 2147483648"),
        ("increment", dict(x=INTS, step=2**70), "'step' has type int, which can't hold"),
        ("differences", dict(x=INTS), "'n' is missing, and no shape gives it"),
        ("differences", dict(x=INTS[:2], n=2), "'x' must have shape \\(3,\\), not \\(2,\\)"),
        ("doubled", dict(x=numpy.ones(101, "float32")), "'n' is at most 100, and can't be 101 as in the shape of 'x'"),
        ("doubled", dict(x=ONES, n=4), "'x' must have shape \\(4,\\), not \\(3,\\)"),
        ("rotate", dict(z=ONES, by=1), "'z' is float2\\[n\\], so its last axis must have length 2"),
        ("transpose", dict(x=INTS), "'x' is int\\[h\\]\\[w\\], so it must have 2 axes, but its shape is \\(3,\\)"),
        ("differences", dict(x=numpy.ones((2, 2), "int32"), n=2), "'x' must have 3 elements, but its shape is"),
        ("rotate", dict(z=numpy.ones(2, "complex64"), by=(1, 2, 3)), "'by' .* a sequence of 2 numbers"),
        ("collide", {"p": numpy.ones((2, 4), "float32"), "with": b"short"}, "'with' .* must be 16 bytes"),
    ],
)
def test_a_wrong_argument(graph, name, arguments, message):
    with pytest.raises(cgc.ArgumentError, match=message):
        graph(name)(**arguments)


def test_positional_arguments(graph):
    with pytest.raises(TypeError, match="too many positional"):
        graph("increment")(INTS, 1, 3)
    with pytest.raises(TypeError, match="'x' is given twice"):
        graph("increment")(INTS, x=INTS)


def test_dtype_and_shape(graph, library):
    x = library.array([1, 2, 3], "float32")
    with pytest.raises(TypeError, match="'b' must have dtype float32 for its type float, not int32"):
        graph("axpy")(x, library.array([1, 2, 3], "int32"))
    with pytest.raises(ValueError, match="'b' has shape \\(2\\), but its axis 0 must be n = 3"):
        graph("axpy")(x, library.array([1, 2], "float32"))
    with pytest.raises(ValueError, match="'b' has shape \\(3, 2\\), but its count of elements must be n = 3"):
        graph("axpy")(x, library.array([[1, 2]] * 3, "float32"))


def test_layout(graph, writable):
    x = writable.array([[1, 2], [3, 4]], "int32")
    for view in [x.T, x[:, :1]]:
        with pytest.raises(cgc.ArgumentError, match="'x' must be contiguous"):
            graph("transpose")(view)
        with pytest.raises(cgc.ArgumentError, match="'x' must be contiguous"):
            graph("evens")(view)


def test_device(graph, library):
    if not library.on_gpu:
        pytest.skip("needs arrays on a GPU")
    x = library.array([1, 2, 3], "float32")
    with pytest.raises(cgc.ArgumentError, match="'b' is on the CPU, but 'x' is on GPU 0"):
        graph("axpy")(x, ONES)
    instance = graph("axpy").instance()
    instance(x, x)
    with pytest.raises(cgc.ArgumentError, match="'x' is on the CPU, but this instance is on GPU 0"):
        instance(ONES, ONES)


def test_a_jax_array_is_never_written(graph):
    x = pytest.importorskip("jax").numpy.ones(3)
    with pytest.raises(cgc.ArgumentError, match="'y' is written, but the array is immutable; leave it out"):
        graph("axpy")(x, x, y=x + 1)


def test_a_lazily_conjugated_tensor(graph):
    z = pytest.importorskip("torch").tensor([1j, 2j])
    with pytest.raises(cgc.ArgumentError, match="'z' is a conjugated view"):
        graph("rotate")(z.conj(), by=1)


def test_a_lazily_negated_tensor(graph):
    torch = pytest.importorskip("torch")
    x, negated = torch.ones(1), torch.tensor([2j]).conj().imag
    with pytest.raises(cgc.ArgumentError, match="'b' is a negated view"):
        graph("axpy")(x, negated)
    with pytest.raises(cgc.ArgumentError, match="'y' is a negated view"):
        graph("axpy")(x, x, negated)
    assert graph("axpy")(x, negated.resolve_neg()).tolist() == [0]


def test_an_output_may_not_overlap_an_input(graph):
    x = ONES.copy()
    with pytest.raises(cgc.Error, match="'y' is written, so it may not overlap 'x'"):
        graph("axpy")(x, ONES, y=x)
    assert graph("axpy")(x, ONES).tolist() == [3, 3, 3]


def test_state_needs_an_instance(graph):
    with pytest.raises(cgc.Error, match="has state.*instance"):
        graph("accumulate")(numpy.ones(2, "float32"))


def test_an_instance_keeps_its_sizes(graph):
    with pytest.raises(cgc.ArgumentError, match="'x' has shape \\(3\\), but its axis 0 must be n = 2"):
        graph("accumulate").instance(n=2)(ONES)
    instance = graph("accumulate").instance()
    instance(ONES[:2])
    with pytest.raises(cgc.ArgumentError, match="'n' is fixed at 2, and can't be 3 as in the shape of 'x'"):
        instance(ONES)
    assert instance(ONES[:2]).tolist() == [2, 2]
    with pytest.raises(cgc.ArgumentError, match="no size or scalar 'm'"):
        graph("accumulate").instance(m=2)
