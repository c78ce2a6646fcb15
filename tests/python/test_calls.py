"""Calls that work, with each library's arrays."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import cgc


def test_an_output_is_made_and_returned(graph, library):
    x, b = library.array([1, 2, 3], "float32"), library.array([10, 20, 30], "float32")
    assert library.values(graph("axpy")(x=x, b=b, a=0.5)) == [10.5, 21, 31.5]


def test_a_passed_output_is_written_in_place(graph, writable):
    x, y = writable.array([1, 2, 3], "float32"), writable.array([0, 0, 0], "float32")
    assert graph("axpy")(x, x, y, 3) is y
    assert y.tolist() == [4, 8, 12]


def test_a_scalar_that_is_left_out_goes_back_to_its_default(graph, library):
    x = library.array([1, 2, 3], "float32")
    assert graph("axpy")(x, x, a=numpy.float32(9)).tolist() == [10, 20, 30]
    assert graph("axpy")(x, x).tolist() == [3, 6, 9]


def test_sizes_follow_the_shapes(graph, library):
    for shape in [(2, 3), (3, 2), (2, 3), (0, 3)]:
        x = numpy.arange(shape[0] * shape[1]).reshape(shape)
        assert library.values(graph("transpose")(library.array(x, "int32"))) == x.T.tolist()


def test_a_size_that_no_shape_gives_goes_by_keyword(graph, library):
    assert graph("differences")(library.array([1, 4, 9], "int32"), n=2).tolist() == [3, 5]


@pytest.mark.parametrize("shape", [(), (2, 3), (1, 2, 3), (0, 2)])
def test_an_array_of_one_dimension_takes_any_rank(graph, library, shape):
    values = numpy.arange(numpy.prod(shape)).reshape(shape)
    y = graph("axpy")(library.array(values, "float32"), library.array(values.ravel(), "float32"))
    assert library.values(y) == (3 * values).ravel().tolist()


def test_any_rank_for_outputs_lists_vectors_and_bounded_sizes(graph, writable):
    x, y = writable.array([[1, 2], [3, 4]], "float32"), writable.array([[0], [0], [0], [0]], "float32")
    assert graph("doubled")(x, y, n=3) is y and y.tolist() == [[2], [4], [6], [0]]
    assert graph("rotate")(x[None], by=(0, 1)).tolist() == [[-2, 1], [-4, 3]]
    layers = [writable.array(values, "int32") for values in ([[1], [2]], [[10, 20]])]
    assert graph("running_totals")(layers)[-1].tolist() == [11, 22]


def test_an_inout_array_is_updated_and_not_returned(graph, writable):
    x = writable.array([1, 2, 3], "int32")
    assert graph("increment")(x, step=5) is None
    assert x.tolist() == [6, 7, 8]


def test_a_list_gives_its_length_and_its_arrays_their_sizes(graph, library):
    x = [library.array(values, "int32") for values in ([1, 2], [10, 20])]
    assert [library.values(total) for total in graph("running_totals")(x)] == [[0, 0], [1, 2], [11, 22]]
    assert [library.values(total) for total in graph("running_totals")((x[1],), first=5)] == [[5, 5], [15, 25]]


def test_a_passed_list_of_outputs_is_written_in_place(graph, writable):
    x, last = writable.array([1, 2], "int32"), writable.array([0, 0], "int32")
    first, result = graph("running_totals")([x], [None, last], 5)
    assert result is last and (first.tolist(), last.tolist()) == ([5, 5], [6, 7])


def test_several_outputs_are_a_named_tuple(graph, library):
    result = graph("extremes")(library.array([3, -1, 7], "float32"))
    least, most = result
    assert (library.values(least), library.values(most)) == (-1, 7)
    assert result.most is most


def test_elements_of_a_new_output_that_are_not_written_are_zero(graph, library):
    assert graph("evens")(library.array([1, 2, 3, 4], "int32")).tolist() == [1, 0, 3, 0]


def test_like_places_a_graph_that_has_no_input(graph, library):
    assert library.values(graph("iota")(like=library.array([0], "float32"), first=2)) == [2, 3, 4, 5, 6]


def test_without_any_array_the_graph_runs_on_the_cpu(graph):
    y = graph("iota")()
    assert isinstance(y, numpy.ndarray) and y.tolist() == [0, 1, 2, 3, 4]


def test_a_bounded_size_compiles_once(fresh, library, monkeypatch):
    doubled = fresh("doubled")
    assert doubled(library.array([1, 2], "float32")).tolist() == [2, 4]
    monkeypatch.setattr(doubled, "_program_for", None)
    for n in [100, 0, 7]:
        assert doubled(library.array(range(n), "float32")).tolist() == list(range(0, 2 * n, 2))


def test_arrays_may_have_room_for_more_than_a_named_bounded_size(graph, writable):
    y = writable.array([-1] * 4, "float32")
    graph("doubled")(writable.array([1, 2, 3], "float32"), y, n=2)
    assert y.tolist() == [2, 4, -1, -1]


def test_a_view_off_the_usual_alignment_is_not_copied(graph, writable):
    x = writable.array(range(9), "int32")
    graph("increment")(x[1:], step=10)
    assert x.tolist() == [0, *range(11, 19)]


def test_a_device_loop(graph, writable):
    x = writable.array([3, 20], "float32")
    assert graph("halve")(x).tolist() == 5
    assert x.tolist() == [3 / 32, 20 / 32]


def test_each_instance_has_its_own_state(graph, library):
    first, second = graph("accumulate").instance(n=2), graph("accumulate").instance()
    x = library.array([1, 2], "float32")
    totals = [first(x), first(x), second(x)]
    first.reset()
    assert [total.tolist() for total in [*totals, first(x)]] == [[1, 2], [2, 4], [1, 2], [1, 2]]


def test_an_instance_takes_new_defaults_and_remembers_its_device(graph, library):
    iota = graph("iota").instance(n=2, first=7)
    iota(like=library.array([0], "int32"))
    assert library.values(iota()) == [7, 8]


def test_half_bfloat16_and_bool(graph, library):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    if library.name == "torch":
        b = library.array([2, 1], "float32").bfloat16()
    else:
        b = library.array([2, 1], bfloat16)
    total, greater = graph("narrow")(library.array([1.5, 4], "float16"), b, shift=0.5)
    assert total.dtype == b.dtype and total.tolist() == [4, 5.5]
    assert "bool" in str(greater.dtype) and greater.tolist() == [False, True]


def test_a_vector_is_a_last_axis_or_a_complex_number(graph, library):
    assert graph("rotate")(library.array([[1, 2], [3, 4]], "float32"), by=(0, 1)).tolist() == [[-2, 1], [-4, 3]]
    assert graph("rotate")(library.array([1 + 2j, 3 + 4j], "complex64"), by=1j).tolist() == [-2 + 1j, -4 + 3j]


class Particle(ctypes.Structure):
    _fields_ = [("x", ctypes.c_float), ("hits", ctypes.c_int), ("mass", ctypes.c_double)]


def test_a_struct_is_a_record_or_a_last_axis_of_bytes(graph, library):
    records = numpy.array([(1, 2, 3), (4, 5, 6)], numpy.dtype(Particle))
    given = records if library.name == "numpy" else library.array(records.view("uint8").reshape(2, 16), "uint8")
    for scalar in [Particle(1, 2, 3), records[0]]:
        result = numpy.array(graph("collide")(given, **{"with": scalar}).tolist(), "uint8")
        assert result.view(records.dtype).ravel().tolist() == [(2, 4, 9), (5, 7, 18)]


def test_a_read_only_array_can_be_read(graph):
    x = numpy.frombuffer(numpy.array([1, 2, 3], "float32").tobytes(), "float32")
    assert graph("axpy")(x, x).tolist() == [3, 6, 9]


def test_a_tensor_that_needs_a_gradient_can_be_read(graph):
    x = pytest.importorskip("torch").ones(3, requires_grad=True)
    y = graph("axpy")(x, x)
    assert y.tolist() == [3, 3, 3] and not y.requires_grad


def test_a_new_output_is_written_though_its_library_exports_it_as_read_only(graph, monkeypatch):
    def zeros(self, name, shape, dtype, device, host):
        array = numpy.zeros(shape, dtype)
        array.flags.writeable = False
        return array

    monkeypatch.setattr(cgc._frameworks.Framework, "zeros", zeros)
    assert graph("iota")().tolist() == [0, 1, 2, 3, 4]


def test_any_dlpack_producer(graph):
    class Old:
        """From before DLPack 1.0."""

        def __dlpack__(self, stream=None):
            return numpy.array([1, 2, 3], "float32").__dlpack__()

        def __dlpack_device__(self):
            return (1, 0)

    assert graph("axpy")(Old(), Old()).tolist() == [3, 6, 9]


def test_threads_share_a_function(graph, library):
    def work(value):
        x = library.array([value] * 1000, "float32")
        return [graph("mirror")(x) for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        for value, results in enumerate(pool.map(work, range(4))):
            assert all(y.tolist() == [4 * value] * 1000 for y in results)


def test_check_reports_a_race():
    racy = cgc.jit_source("graph racy(size n, in int x[n], out int y[1]) { forall (i < n) y[x[i]] = i; }", check=True)
    with pytest.raises(cgc.Error, match="race"):
        racy(numpy.zeros(8, "int32"))
