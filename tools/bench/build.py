"""Compiles what the benchmark runs, but for PyTorch's part."""

import argparse
import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cases import Case
from report import Report, attempt

ROOT = Path(__file__).resolve().parents[2]
# What each kernel of a programmatic contender begins with. Without a release, a block's end is one.
PROLOGUES = {
    "early release": "griddepcontrol.wait;\ngriddepcontrol.launch_dependents;\n",
    "late release": "griddepcontrol.wait;\n",
}


def library_path(options: argparse.Namespace) -> Path:
    return options.work / "contenders.so"


def cubin_path(options: argparse.Namespace, contender: str) -> Path:
    return options.work / "nvcc" / f"{contender.replace(' ', '_')}.cubin"


def program_path(options: argparse.Namespace, case: Case, level: int) -> Path:
    return options.work / f"{case.name}-O{level}.cgb"


def build_waiting_kernels(ptx: str, prologue: str, cubin: Path) -> None:
    """From the library's own PTX, so the kernels have the same names and differ only by the prologue."""
    source = cubin.with_suffix(".ptx")
    source.write_text(re.sub(r"\.entry\s[^{;]*\{\n", lambda head: head[0] + prologue, ptx))
    target = re.findall(r"^\.target (\w+)", ptx, re.MULTILINE)[0]
    # If this fails, as it does before sm_90, the contender finds no cubin and drops out.
    subprocess.run(["nvcc", "-cubin", f"-arch={target}", source, "-o", cubin], check=False)


def build_library(options: argparse.Namespace) -> None:
    archives = [path for name in ("runtime", "format") for path in options.prefix.glob(f"lib*/libcgc_{name}.a")]
    if not archives:
        raise SystemExit(f"{options.prefix} has no lib/libcgc_runtime.a")
    kept = options.work / "nvcc"
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir()
    nvcc = ["nvcc", "-O3", "-std=c++20", "-arch=native", "-Xcompiler=-fPIC", "-w"]

    def compile_object(name: str) -> Path:
        flags = [f"-I{ROOT}", f"-I{ROOT}/runtime/include", "--keep", f"--keep-dir={kept}"]
        subprocess.run([*nvcc, *flags, "-c", ROOT / f"tools/bench/{name}.cu", "-o", kept / f"{name}.o"], check=True)
        return kept / f"{name}.o"

    with ThreadPoolExecutor() as pool:
        objects = list(pool.map(compile_object, ("baselines", "contenders")))
        ptx = next(kept.glob("baselines*.ptx")).read_text()
        jobs = [pool.submit(build_waiting_kernels, ptx, text, cubin_path(options, n)) for n, text in PROLOGUES.items()]
        subprocess.run([*nvcc, "-shared", *objects, *archives, "-o", library_path(options)], check=True)
        for job in jobs:
            job.result()


def build_all(cases: list[Case], options: argparse.Namespace, reports: dict[str, Report]) -> None:
    def run_cgc(case: Case, *arguments: str) -> bytes:
        values = [f"{name}={value}" for name, value in case.values.items()]
        command = [options.prefix / "bin/cgc", ROOT / case.source, *values, *arguments]
        return subprocess.check_output(command, timeout=options.compile_seconds)

    def compile_program(case: Case, level: int) -> None:
        path = program_path(options, case, level)
        path.unlink(missing_ok=True)
        run_cgc(case, f"-O{level}", "-o", str(path))

    def note_memory(case: Case) -> None:
        shapes = [json.loads(run_cgc(case, level, "--emit", "json")) for level in ("-O1", "-O2")]
        reports[case.name]["temp_bytes"] = [shape["temp_bytes"] for shape in shapes]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        library = pool.submit(build_library, options)
        for case in cases:
            pool.submit(attempt, reports[case.name], "cgc", compile_program, case, 2)
            pool.submit(attempt, reports[case.name], "memory", note_memory, case)
            if options.level_1:
                pool.submit(attempt, reports[case.name], "cgc -O1", compile_program, case, 1)
        library.result()
