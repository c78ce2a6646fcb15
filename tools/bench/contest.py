"""Checks and times one case's contenders, on the GPU."""

import argparse
import ctypes
import statistics
import time

import torch
from build import PROLOGUES, cubin_path, library_path, program_path
from cases import Case, Data, Results
from report import Report, attempt, new_report

TOLERANCE = 1e-3
LEAST_ROUNDS = 3
# What the caches held before a launch this long makes no difference to it.
LONG_LAUNCH_US = 5000
# The benchmark captures the CUDA graph itself, in both modes.
TORCH_MODES = {"torch": "default", "max-autotune": "max-autotune-no-cudagraphs"}
COLD = ("exact", "cgc")


class Library:
    def __init__(self, options: argparse.Namespace) -> None:
        self.calls = ctypes.CDLL(str(library_path(options)))
        self.calls.bench_create.restype = self.calls.bench_adopt.restype = ctypes.c_void_p
        self.calls.bench_time.restype = ctypes.c_double

    def create(self, kind: str, pipeline: str, file: str, values: dict[str, int]) -> int:
        names = (ctypes.c_char_p * len(values))(*(name.encode() for name in values))
        numbers = (ctypes.c_int64 * len(values))(*values.values())
        texts = (text.encode() for text in (kind, pipeline, file))
        contender = self.calls.bench_create(*texts, len(values), names, numbers)
        if not contender:
            raise RuntimeError("it could not be built")
        return contender

    def adopt(self, graph: torch.cuda.CUDAGraph) -> int:
        return self.calls.bench_adopt(ctypes.c_void_p(graph.raw_cuda_graph_exec()))

    def time(self, contender: int, cold: bool = False) -> float:
        microseconds = self.calls.bench_time(ctypes.c_void_p(contender), ctypes.c_bool(cold))
        if microseconds < 0:
            raise RuntimeError("its launch failed")
        return microseconds


def check_results(found: Results, expected: dict[str, torch.Tensor], ties: float) -> None:
    for name, right in expected.items():
        parts = found[name]
        value = (torch.cat(parts) if isinstance(parts, list) else parts).view_as(right)
        if right.is_floating_point():
            error, limit = ((value - right).abs().max() / right.abs().max()).item(), TOLERANCE
        else:
            error, limit = (value != right).sum().item() / right.numel(), ties
        if not error <= limit:
            raise RuntimeError(f"'{name}' differs from the stream's, by {error:.2g}")


def make_data(case: Case) -> Data:
    torch.manual_seed(1)
    with torch.device("cuda"):
        return case.make(**case.values)


class TorchGraph:
    def __init__(self, data: Data, mode: str) -> None:
        assert data.in_torch
        # It owns tensors that the captured graph reads.
        self.run = data.in_torch(lambda function: torch.compile(function, dynamic=False, fullgraph=True, mode=mode))
        self.run()
        self.run()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.results = self.run()
        torch.cuda.synchronize()


class Contest:
    """Contenders on the same arrays. One that can't be built, or is wrong, drops out with its reason."""

    def __init__(self, case: Case, data: Data, options: argparse.Namespace) -> None:
        self.case, self.data, self.options = case, data, options
        self.library = Library(options)
        self.first = {name: array.clone() for name, array in data.updated.items()}
        self.written: dict[str, torch.Tensor] = data.outputs | data.updated
        self.contenders: dict[str, int] = {}
        self.report = new_report(case.name)
        self.launch_afresh(self.create("stream"))
        self.expected = {name: array.clone() for name, array in self.written.items()}

    def create(self, name: str) -> int:
        kind, file = name, ""
        if name.startswith("cgc"):
            kind, file = "cgc", str(program_path(self.options, self.case, 1 if name == "cgc -O1" else 2))
        elif name in PROLOGUES:
            kind, file = "programmatic", str(cubin_path(self.options, name))
        addresses = {key: array.data_ptr() for key, array in (self.data.inputs | self.written).items()}
        return self.library.create(kind, self.case.make.__name__, file, self.case.values | addresses)

    def launch(self, contender: int, cold: bool = False) -> float:
        for key, array in self.data.updated.items():
            array.copy_(self.first[key])
        return self.library.time(contender, cold)

    def launch_afresh(self, contender: int) -> None:
        for array in self.data.outputs.values():
            array.zero_()
        self.launch(contender)

    def enter(self, name: str, in_torch: TorchGraph | None = None) -> None:
        def admit() -> None:
            contender = self.library.adopt(in_torch.graph) if in_torch else self.create(name)
            self.launch_afresh(contender)
            check_results(in_torch.results if in_torch else dict(self.written), self.expected, self.data.ties)
            self.contenders[name] = contender

        attempt(self.report, name, admit)

    def measure(self, seconds: float) -> Report:
        turns = {name: (contender, False) for name, contender in self.contenders.items()}
        turns |= {f"{name} cold": (self.contenders[name], True) for name in COLD if name in self.contenders}
        samples: dict[str, list[float]] = {name: [] for name in turns}
        end = time.monotonic() + seconds
        rounds = 0
        while turns and (rounds < LEAST_ROUNDS or time.monotonic() < end):
            for name, (contender, cold) in turns.items():
                # An untimed launch first, so that each meets the caches as it left them itself.
                if rounds == 0 or samples[name][-1] < LONG_LAUNCH_US:
                    self.launch(contender)
                samples[name].append(self.launch(contender, cold))
            rounds += 1
        deciles = {name: statistics.quantiles(times, n=10, method="inclusive") for name, times in samples.items()}
        moved = (*self.data.inputs.values(), *self.written.values(), *self.first.values())
        return self.report | {
            "median_us": {name: values[4] for name, values in deciles.items()},
            "spread_us": {name: [values[0], values[-1]] for name, values in deciles.items()},
            "rounds": dict.fromkeys(samples, rounds),
            "bytes": sum(array.nbytes for array in moved),
        }


def measure_machine(options: argparse.Namespace) -> Report:
    """The floors: an empty launch, and the rate of a large copy."""
    source = torch.rand(2**28, device="cuda")
    target = torch.empty_like(source)
    times = []
    for _ in range(20):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        target.copy_(source)
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end))
    library = Library(options)
    empty = library.create("exact", "empty", "", {})
    return {
        "device": torch.cuda.get_device_name(),
        "torch": str(torch.__version__),
        "bytes_per_us": 2 * source.nbytes / statistics.median(times),
        "empty_launch_us": statistics.median(library.time(empty) for _ in range(500)),
    }


def measure_cuda(case: Case, options: argparse.Namespace, names: list[str]) -> Report:
    torch.cuda.empty_cache()
    contest = Contest(case, make_data(case), options)
    for name in names:
        contest.enter(name)
    # A fault in a kernel spoils the process. Raising it here has the case run again, in another.
    torch.cuda.synchronize()
    return contest.measure(options.seconds)


class TorchEntry:
    """One case in one mode, which is compiled long before it is timed."""

    def __init__(self, case: Case, name: str, options: argparse.Namespace) -> None:
        self.case, self.name, self.options = case, name, options
        self.data = make_data(case)
        self.graph = TorchGraph(self.data, TORCH_MODES[name])

    def measure(self) -> Report:
        contest = Contest(self.case, self.data, self.options)
        contest.enter(self.name, self.graph)
        report = contest.measure(self.options.seconds / 3)
        del contest
        torch.cuda.empty_cache()
        return report
