"""Schedules, tuning at first use, and the options that steer a plan. No test depends on which plan wins."""

import logging
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy
import pytest

import cgc

STEPS = """
graph steps(size n, in int x[n], inout int total[n], out int y[n], int a = 1) {
    int t[n];
    forall (i < n) t[i] = 2 * x[i];
    forall (i < n) { total[i] += t[i]; y[i] = t[i] + a; }
}
"""
HEAT = """
graph heat(size n = 1024, inout float a[n][n], inout float b[n][n]) {
    for (int step = 0; step < 8; step++) {
        forall (i < n - 2, j < n - 2) b[i + 1][j + 1] = a[i][j + 1] + a[i + 2][j + 1] + a[i + 1][j] + a[i + 1][j + 2];
        forall (i < n - 2, j < n - 2) a[i + 1][j + 1] = b[i][j + 1] + b[i + 2][j + 1] + b[i + 1][j] + b[i + 1][j + 2];
    }
}
"""
#: Only the unoptimised and default plans are tried.
BRIEFLY = 0.001


@pytest.fixture
def source(tmp_path: Path) -> Path:
    """The comment makes it new to the cache."""
    path = tmp_path / "steps.cg"
    path.write_text(f"// {tmp_path}{STEPS}")
    return path


def call(function: cgc.Function, n: int = 3) -> list[int]:
    return list(function(numpy.arange(n, dtype="int32"), numpy.zeros(n, "int32")))


def test_the_first_call_tunes_and_has_the_effect_of_one_call(
    source: Path, writable: Any, caplog: pytest.LogCaptureFixture
) -> None:
    caplog.set_level(logging.INFO, "cgc")
    x, total = writable.array([1, 2, 3], "int32"), writable.array([10, 10, 10], "int32")
    assert writable.values(cgc.jit(source, tune=BRIEFLY)(x, total, a=5)) == [7, 9, 11]
    assert writable.values(total) == [12, 14, 16]
    assert "-O0" in caplog.text and "the default plan" in caplog.text

    caplog.clear()
    assert writable.values(cgc.jit(source, tune=BRIEFLY)(x, total)) == [3, 5, 7]
    assert not caplog.text


@pytest.mark.filterwarnings("error")
def test_a_missing_schedule_is_written_and_the_command_takes_it(source: Path) -> None:
    schedule = source.with_suffix(".schedule")
    assert call(cgc.jit(source, schedule=schedule, tune=BRIEFLY)) == [1, 3, 5]
    assert "size n 3" in schedule.read_text()
    command = [sys.executable, "-m", "cgc", "explain", str(source), "n=3", "--arch=90", f"--schedule={schedule}"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stderr == ""

    function = cgc.jit(source, schedule=schedule)
    assert call(function) == [1, 3, 5]
    with pytest.warns(cgc.CompileWarning, match="it is for n=3, not n=2"):
        assert call(function, 2) == [1, 3]
    schedule.write_text(schedule.read_text().replace("size n 3", "size n 4"))
    with pytest.warns(cgc.CompileWarning, match="damaged"):
        assert call(function, 4) == [1, 3, 5, 7]


def test_bad_arguments_are_refused_as_without_tuning(source: Path) -> None:
    with pytest.raises(cgc.ArgumentError, match="'a'"):
        cgc.jit(source, tune=BRIEFLY)(numpy.zeros(3, "int32"), numpy.zeros(3, "int32"), a=0.5)
    for options in ({"tune": -1}, {"tune": "yes"}, {"tune": float("nan")}, {"tolerance": -1}):
        with pytest.raises(ValueError, match=min(options)):
            cgc.jit(source, **options)


def test_tile_memory_limits_second_copies() -> None:
    def explanation(**options: Any) -> str:
        return cgc.jit_source(HEAT, architectures=90, **options).explain()

    assert "second copy" in explanation()
    assert "second copy" in explanation(tile_memory=8 << 20)
    assert "second copy" not in explanation(tile_memory=1 << 20)
    with pytest.raises(ValueError, match="tile_memory"):
        cgc.jit_source(HEAT, tile_memory=-1)


@pytest.mark.filterwarnings("error")
def test_tuning_calls_externs_and_leaves_an_instance_with_fresh_state(tmp_path: Path) -> None:
    text = f"""// {tmp_path}
    extern host note(int value);
    graph counter(out int count, int step = 1) {{ state int total; total += step; count = total; note(step); }}
    """
    noted: list[int] = []
    counter = cgc.jit_source(text, tune=BRIEFLY, externs={"note": lambda stream, value: noted.append(value)}).instance()
    assert [int(counter(step=2)), int(counter(step=3))] == [2, 5]
    assert len(noted) > 2 and noted[-2:] == [2, 3]
