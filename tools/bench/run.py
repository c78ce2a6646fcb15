#!/usr/bin/env python3
"""Times cgc against hand-wired CUDA and torch.compile, on 16 pipelines at two sizes. Needs a GPU, nvcc and PyTorch.

Each case has a process of its own. They all prepare at once, and then measure one at a time.
"""

import argparse
import ctypes
import json
import multiprocessing
import os
import signal
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from cases import CASES, Case, Data, Results

ROOT = Path(__file__).resolve().parents[2]
BASELINE = "exact"
COLUMNS = {"stream": "stream", "captured": "captured", "exact": "exact graph", "torch": "torch.compile", "cgc": "cgc"}
TOLERANCE = 1e-3
Report = dict[str, Any]


def build_library(prefix: Path, work: Path) -> Path:
    library = work / "contenders.so"
    sources = [ROOT / "tools/bench/baselines.cu", ROOT / "tools/bench/contenders.cu"]
    archives = [path for name in ("runtime", "format") for path in prefix.glob(f"lib*/libcgc_{name}.a")]
    flags = ["-O3", "-std=c++20", "-arch=native", "-shared", "-Xcompiler=-fPIC", "-w"]
    includes = [f"-I{ROOT}", f"-I{ROOT}/runtime/include"]
    subprocess.run(["nvcc", *flags, *includes, *sources, *archives, "-o", library], check=True)
    return library


class Library:
    def __init__(self, path: Path) -> None:
        self.calls = ctypes.CDLL(str(path))
        self.calls.bench_create.restype = self.calls.bench_adopt.restype = ctypes.c_void_p
        self.calls.bench_time.restype = ctypes.c_double

    def create(self, kind: str, subject: str, values: dict[str, int]) -> int:
        names = (ctypes.c_char_p * len(values))(*(name.encode() for name in values))
        numbers = (ctypes.c_int64 * len(values))(*values.values())
        contender = self.calls.bench_create(kind.encode(), subject.encode(), len(values), names, numbers)
        if not contender:
            raise RuntimeError("it could not be built")
        return contender

    def adopt(self, graph: torch.cuda.CUDAGraph) -> int:
        return self.calls.bench_adopt(ctypes.c_void_p(graph.raw_cuda_graph_exec()))

    def time(self, contender: int) -> float:
        microseconds = self.calls.bench_time(ctypes.c_void_p(contender))
        if microseconds < 0:
            raise RuntimeError("its launch failed")
        return microseconds


def give_up(_signal: int, _frame: object) -> None:
    raise TimeoutError("it took too long to compile")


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


class Contest:
    """One case's contenders, on the same arrays. One that fails drops out, with its reason."""

    def __init__(self, case: Case, options: argparse.Namespace) -> None:
        self.case, self.options = case, options
        torch.manual_seed(1)
        with torch.device("cuda"):
            self.data: Data = case.make(**case.values)
        self.first = {name: array.clone() for name, array in self.data.updated.items()}
        self.written = self.data.outputs | self.data.updated
        self.contenders: dict[str, int] = {}
        self.report: Report = {"case": case.name, "failures": {}}
        self.torch_graph = torch.cuda.CUDAGraph()
        self.torch_results: Results = {}
        self.torch_run: Callable[[], Results] | None = None

    def attempt(self, name: str, action: Callable[..., object], *arguments: object) -> None:
        try:
            action(*arguments)
        except Exception as error:
            self.report["failures"][name] = "".join(traceback.format_exception_only(error)).strip()[:600]
            self.contenders.pop(name, None)

    def run_cgc(self, *arguments: str) -> bytes:
        values = [f"{name}={value}" for name, value in self.case.values.items()]
        command = [self.options.prefix / "bin/cgc", ROOT / self.case.source, *values, *arguments]
        return subprocess.check_output(command, timeout=self.options.compile_seconds)

    def compile(self, level: int) -> str:
        path = str(self.options.work / f"{self.case.name}-O{level}.cgb")
        self.run_cgc(f"-O{level}", "-o", path)
        return path

    def note_memory(self) -> None:
        shapes = [json.loads(self.run_cgc(level, "--emit", "json")) for level in ("-O1", "-O2")]
        self.report["temp_bytes"] = [shape["temp_bytes"] for shape in shapes]

    def capture_torch(self) -> None:
        assert self.data.in_torch
        run = self.data.in_torch(lambda function: torch.compile(function, dynamic=False, fullgraph=True))
        self.torch_run = run  # It owns tensors that the captured graph reads.
        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(self.options.compile_seconds)
        try:
            run()
        finally:
            signal.alarm(0)
        run()
        with torch.cuda.graph(self.torch_graph):
            self.torch_results = run()

    def prepare(self, library: Library) -> None:
        arrays = self.data.inputs | self.written
        values = self.case.values | {name: array.data_ptr() for name, array in arrays.items()}

        def add(name: str) -> None:
            if name == "torch":
                self.capture_torch()
                self.contenders[name] = library.adopt(self.torch_graph)
            elif name.startswith("cgc"):
                self.contenders[name] = library.create("cgc", self.compile(1 if name == "cgc -O1" else 2), values)
            else:
                self.contenders[name] = library.create(name, self.case.make.__name__, values)

        names = ["stream", "captured", "exact", "cgc"] + ["cgc -O1"] * self.options.level_1
        for name in names + ["torch"] * bool(self.data.in_torch and self.options.torch):
            self.attempt(name, add, name)
        self.attempt("memory", self.note_memory)
        torch.cuda.synchronize()

    def launch(self, library: Library, name: str) -> float:
        for key, array in self.data.updated.items():
            array.copy_(self.first[key])
        return library.time(self.contenders[name])

    def compare(self, library: Library) -> None:
        def results(name: str) -> Results:
            for array in self.data.outputs.values():
                array.zero_()
            self.launch(library, name)
            return self.torch_results if name == "torch" else dict(self.written)

        results("stream")
        expected = {name: array.clone() for name, array in self.written.items()}
        for name in list(self.contenders):
            self.attempt(name, lambda which: check_results(results(which), expected, self.data.ties), name)

    def measure(self, library: Library) -> Report:
        self.compare(library)
        samples: dict[str, list[float]] = {name: [] for name in self.contenders}
        end = time.monotonic() + self.options.seconds
        rounds = 0
        while rounds < 5 or time.monotonic() < end:
            for name, times in samples.items():
                self.launch(library, name)  # so that each meets the caches as it left them itself
                times.append(self.launch(library, name))
            rounds += 1
        deciles = {name: statistics.quantiles(times, n=10, method="inclusive") for name, times in samples.items()}
        moved = sum(
            array.nbytes for array in (*self.data.inputs.values(), *self.written.values(), *self.first.values())
        )
        return self.report | {
            "median_us": {name: values[4] for name, values in deciles.items()},
            "spread_us": {name: [values[0], values[-1]] for name, values in deciles.items()},
            "rounds": rounds,
            "bytes": moved,
        }


def serve(case: Case, options: argparse.Namespace, library_path: Path, pipe: Connection) -> None:
    contest = Contest(case, options)
    library = Library(library_path)
    contest.prepare(library)
    pipe.send("ready")
    pipe.recv()
    pipe.send(contest.measure(library))


def measure_machine(library: Library) -> Report:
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
    empty = library.create(BASELINE, "empty", {})
    return {
        "device": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "bytes_per_us": 2 * source.nbytes / statistics.median(times),
        "empty_launch_us": statistics.median(library.time(empty) for _ in range(500)),
    }


def run_cases(cases: list[Case], options: argparse.Namespace, library: Path) -> list[Report]:
    # Forked before this process uses CUDA, so that each child has PyTorch imported already.
    context = multiprocessing.get_context("fork")
    workers = []
    for case in cases:
        ours, theirs = context.Pipe()
        process = context.Process(target=serve, args=(case, options, library, theirs))
        process.start()
        theirs.close()
        workers.append((case, process, ours))
    for _, _, pipe in workers:
        pipe.poll(None)
    reports = []
    for case, process, pipe in workers:
        report: Report = {
            "case": case.name,
            "failures": {"all": "its process died or hung"},
            "median_us": {},
            "bytes": 0,
        }
        try:
            pipe.recv()
            pipe.send("measure")
            if pipe.poll(30 + options.seconds):
                report = pipe.recv()
        except (EOFError, BrokenPipeError):
            traceback.print_exc(0)
        process.kill()
        process.join()
        print(case.name, {name: round(value, 1) for name, value in report["median_us"].items()}, file=sys.stderr)
        reports.append(report)
    return reports


def print_table(machine: Report, reports: list[Report], columns: dict[str, str]) -> None:
    print(f"\n{machine['device']}, PyTorch {machine['torch']}. Median microseconds from launch to completion.")
    print(
        f"A copy moves {machine['bytes_per_us'] / 1e3:.0f} GB/s; an empty launch takes {machine['empty_launch_us']:.1f}.\n"
    )
    print(f"| Case | floor | {' | '.join(columns.values())} | exact graph ÷ cgc | temporary kB, -O1 → -O2 |")
    print("| --- " + "| ---: " * (len(columns) + 3) + "|")
    for report in reports:
        medians = report["median_us"]
        floor = max(report["bytes"] / machine["bytes_per_us"], machine["empty_launch_us"])
        cells = [f"{medians[name]:,.1f}" if name in medians else "" for name in columns]
        ratio = f"{medians[BASELINE] / medians['cgc']:.2f}" if {BASELINE, "cgc"} <= medians.keys() else ""
        memory = " → ".join(f"{count / 1e3:,.0f}" for count in report.get("temp_bytes", []))
        print(f"| {report['case']} | {floor:,.1f} | {' | '.join(cells)} | {ratio} | {memory} |")
    print()
    for rival in (BASELINE, "torch"):
        medians = [report["median_us"] for report in reports]
        ratios = [times[rival] / times["cgc"] for times in medians if {rival, "cgc"} <= times.keys()]
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(
                f"{columns[rival]} ÷ cgc, over {len(ratios)} cases: geometric mean {mean:.2f}, least {min(ratios):.2f}"
            )
    for report in reports:
        for name, reason in report["failures"].items():
            print(f"FAILED {report['case']}, {name}: {reason}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose names hold one of these, such as 'bfs' or 'small'")
    parser.add_argument("--prefix", type=Path, default=ROOT / "build", help="cgc's build or install tree")
    parser.add_argument("--work", type=Path, default=ROOT / "build/bench", help="the folder for what is built")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    parser.add_argument("--no-torch", dest="torch", action="store_false", help="leave out torch.compile")
    parser.add_argument("--level-1", action="store_true", help="add cgc -O1")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long to measure each case, at least")
    parser.add_argument("--compile-seconds", type=int, default=120, help="how long a contender may take to compile")
    options = parser.parse_args()
    cases = [case for case in CASES if any(word in case.name for word in options.only or [""])]
    if not cases:
        parser.error(f"the cases are {', '.join(case.name for case in CASES)}")
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

    library = build_library(options.prefix, options.work.resolve())
    reports = run_cases(cases, options, library)
    machine = measure_machine(Library(library))
    print_table(machine, reports, COLUMNS | ({"cgc -O1": "cgc -O1"} if options.level_1 else {}))
    if options.json:
        options.json.write_text(json.dumps(machine | {"cases": reports}, indent=1) + "\n")
    return 1 if any(report["failures"] for report in reports) else 0


if __name__ == "__main__":
    sys.exit(main())
