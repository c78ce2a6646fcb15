"""The host's time for one call from Python: cgc against a CuPy RawKernel and torch.compile. Needs a GPU.

Each contender computes y = a * x + b on 1,024 floats. A round times 500 calls that start on an idle GPU, too few to
fill its queue; rounds are interleaved, and each result is checked.
"""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import torch

import cgc

N = 1024
CALLS = 500
ROUNDS = 61

GRAPH = """
graph axpy(size n, in float x[n], in float b[n], out float y[n], float a) { forall (i < n) y[i] = a * x[i] + b[i]; }
"""
KERNEL = """
extern "C" __global__ void axpy(const float* x, const float* b, float* y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + b[i];
}
"""


def contenders(sets: int) -> dict[str, Callable[[], Any]]:
    """Each call takes the next of so many sets of arrays, and returns its output."""
    raw = cupy.RawKernel(KERNEL, "axpy")
    a, n = cupy.float32(2), cupy.int32(N)

    def cupy_arrays() -> Any:
        return itertools.cycle([[cupy.full(N, value, "float32") for value in (1, 3, 0)] for _ in range(sets)])

    def tensors() -> Any:
        return itertools.cycle(
            [[torch.full((N,), value, device="cuda") for value in (1.0, 3.0, 0.0)] for _ in range(sets)]
        )

    def raw_kernel(arrays: Any = cupy_arrays()) -> Any:
        x, b, y = next(arrays)
        raw((N // 256,), (256,), (x, b, y, a, n))
        return y

    def with_cgc(arrays: Any, pass_output: bool) -> Callable[[], Any]:
        axpy = cgc.jit_source(GRAPH)

        def call() -> Any:
            x, b, y = next(arrays)
            return axpy(x=x, b=b, y=y if pass_output else None, a=2.0)

        return call

    def as_operator(arrays: Any = tensors()) -> Callable[[], Any]:
        axpy = cgc.jit_source(GRAPH).torch_op()
        return lambda: axpy(*next(arrays)[:2], 2.0)

    def with_torch(function: Callable[..., Any]) -> Callable[[], Any]:
        compiled, arrays = torch.compile(function), tensors()
        return lambda: compiled(*next(arrays))

    return {
        "cgc, PyTorch tensors": with_cgc(tensors(), True),
        "cgc, CuPy arrays": with_cgc(cupy_arrays(), True),
        "CuPy RawKernel": raw_kernel,
        "torch.compile": with_torch(lambda x, b, y: y.copy_(2 * x + b)),
        "cgc, PyTorch tensors, new output": with_cgc(tensors(), False),
        "cgc's torch_op, new output": as_operator(),
        "torch.compile, new output": with_torch(lambda x, b, y: 2 * x + b),
    }


def microseconds(call: Callable[[], Any]) -> tuple[float, float]:
    """For each call: until the last has returned, and until the GPU has finished."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        result = call()
    queued = time.perf_counter()
    torch.cuda.synchronize()
    finished = time.perf_counter()
    if result.tolist() != [5] * N:
        raise AssertionError("a contender gave the wrong result")
    return (queued - start) / CALLS * 1e6, (finished - start) / CALLS * 1e6


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, CuPy {cupy.__version__}")
    for title, sets in [("The same arrays for each call", 1), ("Other arrays for each call", 64)]:
        calls = contenders(sets)
        for call in calls.values():
            microseconds(call)
        rounds = [[microseconds(call) for call in calls.values()] for _ in range(ROUNDS)]
        print(f"\n{title + ', in microseconds':50} median   quartiles   until done   to RawKernel")
        baseline = list(calls).index("CuPy RawKernel")
        for name, times in zip(calls, zip(*rounds)):
            queued, finished = zip(*times)
            low, median, high = statistics.quantiles(queued)
            # Within each round, since the host's speed drifts.
            ratio = statistics.median(own / others[baseline][0] for own, others in zip(queued, rounds))
            print(f"  {name:48} {median:6.2f} {low:6.2f}-{high:<6.2f} {statistics.median(finished):8.2f} {ratio:12.2f}")


if __name__ == "__main__":
    main()
