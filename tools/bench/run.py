#!/usr/bin/env python3
"""Times cgc against hand-wired CUDA and torch.compile, on 16 pipelines at two sizes. Needs a GPU, nvcc and PyTorch.

Everything is compiled at once, and then timed one at a time. Only child processes use the GPU, so none can stop the run.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from build import PROLOGUES, ROOT, build_all
from cases import CASES, Case
from contest import TORCH_MODES, TorchEntry, measure_cuda, measure_machine
from report import Report, Table, attempt, merge, new_report, print_summary

# How long a measurement may overrun before it counts as hung.
PATIENCE_SECONDS = 30


class Worker:
    """A process that runs `serve`, which answers requests through a pipe."""

    def __init__(self, serve: Callable[..., None], *arguments: object) -> None:
        # Forked, so that it has PyTorch imported already.
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, *arguments))
        self.process.start()
        theirs.close()

    def answer(self, seconds: float) -> Any:
        try:
            if self.pipe.poll(max(seconds, 0)):
                return self.pipe.recv()
            reason = "it took too long"
        except (EOFError, ConnectionError):
            reason = "its process died"
        self.process.kill()
        raise RuntimeError(reason)

    def ask(self, request: object, seconds: float) -> Any:
        self.pipe.send(request)
        return self.answer(PATIENCE_SECONDS + seconds)


def stop_workers() -> None:
    children = multiprocessing.active_children()
    for process in children:
        process.kill()
    for process in children:
        process.join()


def serve_torch(pipe: Connection, case: Case, name: str, options: argparse.Namespace) -> None:
    os.nice(5 if name == "torch" else 10)  # nvcc and cgc first, then the default mode
    entry = TorchEntry(case, name, options)
    pipe.send("ready")
    pipe.recv()
    pipe.send(entry.measure())
    pipe.recv()  # Ending now would disturb the next one's timing.


def serve_cuda(pipe: Connection) -> None:
    while True:
        function, *arguments = pipe.recv()
        pipe.send(function(*arguments))


class Benchmark:
    def __init__(self, cases: list[Case], options: argparse.Namespace) -> None:
        self.cases, self.options = cases, options
        self.reports = {case.name: new_report(case.name) for case in cases}
        self.machine: Report = {}
        self.start = time.monotonic()

    def note(self, text: str) -> None:
        print(f"[{time.monotonic() - self.start:.0f} s] {text}", file=sys.stderr, flush=True)

    def save(self) -> None:
        if self.options.json:
            figures = self.machine | {"cases": list(self.reports.values())}
            self.options.json.write_text(json.dumps(figures, indent=1) + "\n")

    def measure(self, case: Case, worker: Worker, request: object) -> None:
        merge(self.reports[case.name], worker.ask(request, self.options.seconds))
        self.save()

    def start_torch(self) -> list[tuple[Case, str, Worker]]:
        cases = [case for case in self.cases if case.has_torch and self.options.torch]
        return [(case, name, Worker(serve_torch, case, name, self.options)) for name in TORCH_MODES for case in cases]

    def time_torch(self, workers: list[tuple[Case, str, Worker]]) -> None:
        deadline = self.start + self.options.limit
        ready = [
            (case, name, worker)
            for case, name, worker in workers
            if attempt(self.reports[case.name], name, worker.answer, deadline - time.monotonic())
        ]
        for case, name, worker in workers:
            if (case, name, worker) not in ready:
                worker.process.join()  # It may still be on the GPU.
        self.note(f"{len(ready)} of {len(workers)} PyTorch contenders are compiled")
        for case, name, worker in ready:
            report = self.reports[case.name]
            attempt(report, name, self.measure, case, worker, "measure")
            if name in report["median_us"]:
                self.note(f"{case.name}, {name}: {report['median_us'][name]:,.1f}")
        stop_workers()

    def time_cuda(self) -> None:
        worker = Worker(serve_cuda)
        self.machine = worker.ask((measure_machine, self.options), 0)
        table = Table(self.machine, self.options.level_1)
        table.print_heading()
        plain = ["stream", "captured", "exact", "cgc"] + ["cgc -O1"] * self.options.level_1
        for case in self.cases:
            report = self.reports[case.name]
            for blamed, names in (
                ("the run with programmatic edges", [*plain, *PROLOGUES]),
                ("the run without", plain),
            ):
                if attempt(report, blamed, self.measure, case, worker, (measure_cuda, case, self.options, names)):
                    break
                stop_workers()
                worker = Worker(serve_cuda)
            table.print_row(report)

    def run(self) -> None:
        workers = self.start_torch()
        build_all(self.cases, self.options, self.reports)
        self.note("nvcc and cgc are done")
        if workers:
            self.time_torch(workers)
        self.time_cuda()
        self.save()
        print_summary(list(self.reports.values()))
        self.note("done")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose names hold one of these, such as 'bfs' or 'small'")
    parser.add_argument("--prefix", type=Path, default=ROOT / "build", help="cgc's build or install tree")
    parser.add_argument("--work", type=Path, default=ROOT / "build/bench", help="the folder for what is built")
    parser.add_argument("--json", type=Path, help="also write every figure to this file")
    parser.add_argument("--no-torch", dest="torch", action="store_false", help="leave out torch.compile")
    parser.add_argument("--level-1", action="store_true", help="add cgc -O1")
    parser.add_argument("--seconds", type=float, default=0.3, help="how long to measure each case, at least")
    parser.add_argument("--limit", type=float, default=100, help="how many seconds PyTorch may take to compile it all")
    parser.add_argument("--compile-seconds", type=int, default=120, help="how long cgc may take to compile a case")
    options = parser.parse_args()
    cases = [case for case in CASES if any(word in case.name for word in options.only or [""])]
    if not cases:
        parser.error(f"the cases are {', '.join(case.name for case in CASES)}")
    options.work = options.work.resolve()
    options.work.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")

    benchmark = Benchmark(cases, options)
    try:
        benchmark.run()
    finally:
        stop_workers()
    return 1 if any(report["failures"] for report in benchmark.reports.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
