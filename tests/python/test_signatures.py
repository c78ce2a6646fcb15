"""What operators work out before a call runs. This needs neither PyTorch nor JAX."""

import numpy
import pytest

import cgc
from cgc._formulas import NotPlain, evaluate
from cgc._signature import Gradients, Layout, Signature, each


def ones(shape, dtype="float32"):
    return numpy.ones(shape, dtype)


@pytest.mark.parametrize(
    ("name", "arguments", "is_plain"),
    [
        ("shaped", dict(x=ones(5)), True),
        ("shaped", dict(x=ones((2, 6)), k=3), True),
        ("rotate", dict(z=ones((3, 1, 2)), by=1), True),
        ("rotate", dict(z=ones((3, 2), "complex64"), by=1), True),
        ("collide", {"p": ones((2, 4)), "with": bytes(16)}, True),
        ("running_totals", dict(x=[ones(2, "int32")]), True),
        ("doubled", dict(x=ones(5), n=3), True),
        ("pyramid", dict(x=ones(6)), False),
        ("pyramid", dict(x=ones(6), m=1), False),
    ],
)
def test_layouts_are_those_that_a_call_makes(graph, name, arguments, is_plain):
    signature, result = Signature(graph(name)), graph(name)(**arguments)
    outputs = result if isinstance(result, tuple) else [result]
    made = [each(lambda array: Layout(array.shape, array.dtype.name), output) for output in outputs]
    assert list(signature.layouts(arguments, -1).values()) == made
    assert signature._compiled.cache_info().misses == (not is_plain)


def test_remembered_layouts_follow_shapes_sizes_and_dtypes(graph):
    rotate, doubled = Signature(graph("rotate")), Signature(graph("doubled"))
    for _ in range(2):
        found = [rotate.layouts({"z": ones((3, 2), dtype)}, -1)["turned"] for dtype in ("float32", "complex64")]
        assert found == [Layout((3, 2), "float32"), Layout((6,), "complex64")]
        calls = [{"x": ones(4)}, {"x": ones(5)}, {"x": ones(5), "n": 2}]
        assert [doubled.layouts(arguments, -1)["y"].shape for arguments in calls] == [(4,), (5,), (2,)]


@pytest.mark.parametrize("text", ["(n - 3) / 2 + 1", "(n - 3) % 2", "n / 0", "n - 3", "n * 1.5", "010", "1u", "m", ""])
def test_what_python_might_misread_is_left_to_the_compiler(text):
    with pytest.raises(NotPlain):
        evaluate(text, {"n": 2})


def test_a_backward_graph_gets_the_defaults_of_the_forward_one(graph, fresh):
    backward = Signature(graph("gated_backward"))
    gradients = Gradients(Signature(graph("gated")), backward)
    assert (gradients.saved, gradients.incoming) == (["y", "gate"], {"y": "grad_y"})
    assert gradients.outgoing == {"in": "grad_in", "b": "db"}
    assert gradients.values({"n": 2}, -1) == {"n": 2, "a": 3}
    assert Gradients(Signature(fresh("gated", values={"a": 5})), backward).values({"n": 2}, -1) == {"n": 2, "a": 5}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("in float dy, out float gx", "'gx' is not an array of axpy"),
        ("in float x, out float dx", "takes no output's gradient, such as 'grad_y'"),
        ("in float dy, out float y", "'y' must be in"),
        ("in float dy, in float dx, out float db", "'dx' must be out or inout"),
        ("in float dy, out float dx, out float grad_x", "'grad_x' is a second gradient of 'x'"),
        ("in float dy, out float da", "'da' is not the same kind of parameter as 'a'"),
        ("in float dy, out float dx, float c", "'c' has no default"),
    ],
)
def test_a_backward_graph_that_does_not_suit(graph, parameters, message):
    with pytest.raises(cgc.ArgumentError, match=message):
        Gradients(Signature(graph("axpy")), Signature(cgc.jit_source(f"graph back({parameters}) {{}}")))


def test_graphs_that_make_no_operator(graph):
    with pytest.raises(cgc.ArgumentError, match="can't take the host array 'x'"):
        Signature(graph("staged"))
    with pytest.raises(cgc.ArgumentError, match="must have an 'out' or an 'inout' array"):
        Signature(graph("reported"))
    with pytest.raises(cgc.ArgumentError, match="changes 'x' in place, so it can't have a backward graph"):
        Gradients(Signature(graph("halve")), Signature(graph("axpy")))
