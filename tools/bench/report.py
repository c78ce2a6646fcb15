"""The benchmark's figures, and the table and summary that show them."""

import statistics
import traceback
from collections.abc import Callable
from typing import Any

Report = dict[str, Any]

FASTEST_OF = {
    "programmatic": ("early release", "late release"),
    "best graph": ("exact", "early release", "late release"),
    "best torch": ("torch", "max-autotune"),
}
# A heading, and a time or the two times of a ratio.
COLUMNS: dict[str, str | tuple[str, str]] = {
    "stream": "stream",
    "captured": "captured",
    "exact graph": "exact",
    "programmatic": "programmatic",
    "torch.compile": "torch",
    "max-autotune": "max-autotune",
    "cgc": "cgc",
    "exact graph ÷ cgc": ("exact", "cgc"),
    "programmatic ÷ cgc": ("programmatic", "cgc"),
    "exact graph, cold": "exact cold",
    "cgc, cold": "cgc cold",
    "exact graph ÷ cgc, cold": ("exact cold", "cgc cold"),
}
FIRST_TEN = ("tone_map", "edges", "fdtd", "solver", "bfs", "sort", "decode", "channels", "adam", "rows")


def new_report(case: str) -> Report:
    return {"case": case, "failures": {}, "median_us": {}, "spread_us": {}, "rounds": {}}


def merge(report: Report, part: Report) -> None:
    for key, value in part.items():
        # The first reason for a failure is its cause.
        report[key] = value | report[key] if isinstance(value, dict) else value


def attempt(report: Report, name: str, action: Callable[..., object], *arguments: object) -> bool:
    try:
        action(*arguments)
    except Exception as error:
        report["failures"][name] = "".join(traceback.format_exception_only(error)).strip()[:600]
        return False
    return True


def medians(report: Report) -> dict[str, float]:
    times = dict(report["median_us"])
    for best, names in FASTEST_OF.items():
        if found := [times[name] for name in names if name in times]:
            times[best] = min(found)
    return times


class Table:
    def __init__(self, machine: Report, level_1: bool) -> None:
        self.machine = machine
        self.columns = COLUMNS | ({"cgc -O1": "cgc -O1"} if level_1 else {})

    def print_heading(self) -> None:
        rate, empty = self.machine["bytes_per_us"] / 1e3, self.machine["empty_launch_us"]
        print(f"{self.machine['device']}, PyTorch {self.machine['torch']}. Median µs from launch to completion.")
        print(f"A copy moves {rate:.0f} GB/s; an empty launch takes {empty:.1f}.\n")
        print(f"| Case | floor | {' | '.join(self.columns)} | temporary kB, -O1 → -O2 |")
        print("| --- " + "| ---: " * (len(self.columns) + 2) + "|", flush=True)

    def print_row(self, report: Report) -> None:
        times = medians(report)

        def cell(column: str | tuple[str, str]) -> str:
            if isinstance(column, str):
                return f"{times[column]:,.1f}" if column in times else ""
            return f"{times[column[0]] / times[column[1]]:.2f}" if set(column) <= times.keys() else ""

        floor = max(report.get("bytes", 0) / self.machine["bytes_per_us"], self.machine["empty_launch_us"])
        cells = " | ".join(map(cell, self.columns.values()))
        memory = " → ".join(f"{count / 1e3:,.0f}" for count in report.get("temp_bytes", []))
        print(f"| {report['case']} | {floor:,.1f} | {cells} | {memory} |", flush=True)


def print_summary(reports: list[Report]) -> None:
    def line(title: str, among: list[Report], rival: str, ours: str = "cgc") -> None:
        ratios = [times[rival] / times[ours] for times in map(medians, among) if {rival, ours} <= times.keys()]
        if ratios:
            mean, median = statistics.geometric_mean(ratios), statistics.median(ratios)
            print(
                f"{title}, {len(ratios)} cases: geometric mean {mean:.2f}, median {median:.2f}, least {min(ratios):.2f}"
            )

    print()
    first_ten = [report for report in reports if report["case"].startswith(FIRST_TEN)]
    for scope, among in (("all", reports), ("the first ten pipelines", first_ten)):
        line(f"exact graph ÷ cgc, {scope}", among, "exact")
        line(f"programmatic ÷ cgc, {scope}", among, "programmatic")
        line(f"the faster of those two ÷ cgc, {scope}", among, "best graph")
        line(f"exact graph ÷ cgc, cold, {scope}", among, "exact cold", "cgc cold")
    no_edges = [report for report in reports if not report["case"].startswith("edges")]
    line("PyTorch's faster mode ÷ cgc, all", reports, "best torch")
    line("PyTorch's faster mode ÷ cgc, without edges", no_edges, "best torch")
    for report in reports:
        for name, reason in report["failures"].items():
            print(f"FAILED {report['case']}, {name}: {reason}")
