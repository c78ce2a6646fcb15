"""Autograd's view of a call, and `torch_op`."""

import re

import pytest

import cgc

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    torch.compiler.reset()
    return request.param


@pytest.fixture
def gated(graph):
    return graph("gated").torch_op(graph("gated_backward"))


def gated_reference(x, b, a=3):
    gate = torch.exp(a * x).flatten()
    return gate * b.flatten(), gate


def gradients_of(function, *inputs):
    inputs = [tensor.detach().requires_grad_() for tensor in inputs]
    return torch.autograd.grad(function(*inputs), inputs)


def test_writing_a_saved_tensor_makes_backward_fail(graph, device):
    weight, x = torch.ones(3, device=device, requires_grad=True), torch.ones(3, device=device)
    saved = torch.ones(6, device=device)
    loss = (weight * saved[:3]).sum()
    graph("axpy")(x, x, y=saved[:3])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_only_what_is_written_gets_a_new_version(graph, device):
    w, g = (
        [torch.ones(2, device=device), torch.nn.Parameter(torch.ones(2, device=device))],
        torch.ones(2, device=device),
    )
    passed = torch.ones(2, device=device)
    for call in [graph("descend"), graph("descend").instance()]:
        before = [tensor._version for tensor in [*w, passed, g]]
        call(w=w, g=[g, g], before=[None, passed])
        assert [tensor._version - old for tensor, old in zip([*w, passed, g], before)] == [1, 1, 1, 0]


def test_a_captured_call_gives_a_new_version(graph, gpu):
    x = torch.ones(2, dtype=torch.int32, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        graph("increment")(x, step=1)
    assert x._version == 1


def test_an_inference_tensor_can_be_written(graph):
    with torch.inference_mode():
        x = torch.ones(2, dtype=torch.int32)
    graph("increment")(x, step=1)
    assert x.tolist() == [2, 2]


def test_an_operator_is_registered_once_with_its_schema(graph, fresh):
    axpy = graph("axpy").torch_op()
    assert axpy is graph("axpy").torch_op() and axpy is not fresh("axpy").torch_op()
    assert str(axpy._schema).endswith("(Tensor x, Tensor b, float? a=None, *, SymInt? n=None) -> Tensor")
    descend = fresh("descend").torch_op(name="tests::descend")
    assert descend is torch.ops.tests.descend.default
    assert [argument.name for argument in descend._schema.arguments if argument.is_write] == ["w"]


def test_operators_pass_opcheck(graph, gated, device):
    def floats(*shape):
        return torch.rand(shape, device=device)

    cases = [
        (gated, (floats(2, 3).requires_grad_(), floats(6).requires_grad_()), {}),
        (graph("increment").torch_op(), (floats(3).int(), 2), {}),
        (graph("descend").torch_op(), ([floats(3), floats(3)], [floats(3), floats(3)]), {"rate": 2.0}),
        (graph("pyramid").torch_op(), (floats(6),), {}),
    ]
    for case in cases:
        assert set(torch.library.opcheck(*case).values()) == {"SUCCESS"}


def test_an_operator_takes_every_kind_of_parameter(graph, device):
    assert graph("iota").torch_op()(2, device=device).tolist() == [2, 3, 4, 5, 6]
    assert graph("iota").torch_op()(device=device).device.type == device
    z = torch.tensor([1 + 2j], device=device)
    assert graph("rotate").torch_op()(z.conj(), (0, 1)).tolist() == [2 + 1j]
    assert graph("doubled").torch_op()(z.conj().imag).tolist() == [-4]
    half = torch.tensor([1.5, 4], device=device).half()
    total, greater = graph("narrow").torch_op()(half, half.flip(0).bfloat16(), 0.5)
    assert (total.tolist(), greater.tolist()) == ([6, 6], [False, True])
    particle = torch.tensor([[0, 3, 0, 0]], dtype=torch.int32, device=device)
    hit = graph("collide").torch_op()(particle, with_=[0, 0, 0, 0, 2, *[0] * 11])
    assert hit.view(torch.int32).tolist() == [[0, 5, 0, 0]]


def test_an_operator_copies_what_is_not_contiguous(graph, device):
    x = torch.tensor([[1, 2], [3, 4]], dtype=torch.int32, device=device)
    assert graph("transpose").torch_op()(x.T).tolist() == x.tolist()
    graph("increment").torch_op()(x[:, 0], 10)
    assert x.tolist() == [[11, 2], [13, 4]] and x._version > 0


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_an_operator_writes_through_a_negated_view(graph, device, mode):
    with mode():
        z = torch.tensor([1 - 6j], device=device)
        assert graph("halve").torch_op()(z.conj().imag).item() == 3
    assert z.tolist() == [1 - 0.75j]


def test_an_operator_names_a_wrong_argument(graph):
    with pytest.raises(cgc.ArgumentError, match="'b' must have dtype float32"):
        graph("axpy").torch_op()(torch.ones(3), torch.ones(3).double())
    with pytest.raises(cgc.ArgumentError, match="'n' is missing, and no shape gives it"):
        graph("differences").torch_op()(torch.ones(3).int())


def test_the_backward_graph_gives_the_gradients(gated, device):
    x, b = torch.rand(2, 3, device=device), torch.rand(3, 2, device=device).T
    for scalars in [{}, {"a": 0.5}]:
        found = gradients_of(lambda x, b: gated(x, b, **scalars)[0].sum(), x, b)
        torch.testing.assert_close(found, gradients_of(lambda x, b: gated_reference(x, b, **scalars)[0].sum(), x, b))
    assert [output.requires_grad for output in gated(x.requires_grad_(), b)] == [True, False]


def test_gradients_of_lists_and_complex_numbers(graph, device):
    squares, shift = graph("squares").torch_op(graph("squares_backward")), torch.ones((), device=device)
    x = torch.rand(3, device=device)
    found = gradients_of(lambda *x: 3 * squares(x, shift)[1].sum(), x, x + 1)
    torch.testing.assert_close(found, (0 * x, 6 * (x + 1)))
    rotate, z = graph("rotate").torch_op(graph("rotate_backward")), torch.complex(x, x + 1)
    found = gradients_of(lambda z: (rotate(z, (2, 3)) ** 2).imag.sum(), z)
    torch.testing.assert_close(found, gradients_of(lambda z: ((z * (2 + 3j)) ** 2).imag.sum(), z))


def test_a_gradient_that_nothing_gives_is_an_error(graph, gated):
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        graph("axpy").torch_op()(x, x).sum().backward()
    with pytest.raises(cgc.ArgumentError, match="'shift' needs a gradient, which squares_backward doesn't give"):
        graph("squares").torch_op(graph("squares_backward"))([x], x.sum())[0].sum().backward()
    with pytest.raises(cgc.ArgumentError, match="halve: it has no gradient"):
        graph("halve").torch_op()(2 * x)
    with pytest.raises(cgc.ArgumentError, match="gated_backward: it has no gradient"):
        torch.autograd.grad(gated(x, x)[0].sum(), x, create_graph=True)


def test_one_compiled_model_serves_every_shape(graph, gated, device):
    shaped, differences = graph("shaped").torch_op(), graph("differences").torch_op()

    def model(x):
        steps = differences((10 * x).int(), n=x.numel() - 1)
        return gated(x.sin(), x)[0].sum() + steps.sum(), *(part + 1 for part in shaped(x.detach()))

    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for rows, stance in [(4, "default"), (7, "fail_on_recompile")]:
        x = torch.rand(rows, 3, device=device, requires_grad=True)
        with torch.compiler.set_stance(stance):
            found = compiled(x)
        torch.testing.assert_close(found, model(x))
        torch.testing.assert_close(torch.autograd.grad(found[0], x), torch.autograd.grad(model(x)[0], x))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_compiled_model_sees_mutations_and_lists(graph, device, mode):
    descend, pyramid = graph("descend").torch_op(), graph("pyramid").torch_op()

    @torch.compile(fullgraph=True)
    def step(w, g):
        doubled, own = 2 * w, g + 1
        before = descend([w, own], [g, doubled], rate=1.0)
        return doubled, w + 0, own, before[1], pyramid(w)[0][1]

    for n in [2, 4]:
        w = torch.full((n,), 5.0, device=device)
        with mode():
            results = step(w, torch.ones(n, device=device))
        assert [result.tolist() for result in results] == [[10] * n, [4] * n, [-8] * n, [2] * n, [4] * (n // 2)]
        assert w.tolist() == [4] * n


def test_operators_in_a_captured_graph(fresh, gpu):
    mirror, halve = fresh("mirror").torch_op(), fresh("halve").torch_op()
    x, captured = torch.ones(1000, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        y = mirror(mirror(x + 1))
        steps = halve(y)
    for value, expected in [(1, 5), (3, 6)]:
        x.fill_(value)
        captured.replay()
        assert (steps.item(), y.tolist()) == (expected, [1] * 1000)


def test_training_with_the_cuda_graphs_of_torch_compile(graph, gated, gpu):
    from torch._dynamo.utils import counters

    torch.compiler.reset()
    counters.clear()
    halve = graph("halve").torch_op()

    def loss(x):
        scale = 8 * x.detach()
        halve(scale)
        return gated(gated(x.sin(), scale)[0] / 20, x)[0].sum()

    compiled = torch.compile(loss, fullgraph=True, mode="reduce-overhead")
    for _ in range(5):
        x = torch.rand(1000, device="cuda")
        torch.testing.assert_close(gradients_of(compiled, x), gradients_of(loss, x), rtol=1e-4, atol=1e-4)
    manager = torch._inductor.cudagraph_trees.get_manager(0, create_if_none_exists=False)
    assert counters["inductor"]["cudagraph_skips"] == 0 and list(manager.get_roots())


def test_a_macro_in_an_extent_changes_the_name():
    text = "graph repeat(size n, in float x[n], out float y[n * K]) { forall (i < n * K) y[i] = x[i / K]; }"
    names = [str(cgc.jit_source(text, definitions={"K": k}).torch_op()) for k in (2, 3)]
    first, second = (re.search(r"_[0-9a-f]{8}", name)[0] for name in names)
    assert first != second
