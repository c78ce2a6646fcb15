#!/usr/bin/env python3
"""Draws the figures of `run.py --json FILE`: how many times as fast as the baseline each contender is. Needs matplotlib."""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot
from report import medians

SERIES = {
    "cgc": ("cgc", "#2a6fb0"),
    "best torch": ("torch.compile, the faster mode", "#e39b3a"),
    "programmatic": ("programmatic edges", "#8c8c8c"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    report = json.loads(options.figures.read_bytes())

    figure, panels = pyplot.subplots(1, 2, figsize=(9, 8), sharex=True, sharey=True, layout="constrained")
    for axes, scale in zip(panels, ("small", "large"), strict=True):
        cases = [case for case in report["cases"] if case["case"].endswith(scale)]
        for shift, (name, (label, colour)) in zip((-0.28, 0, 0.28), SERIES.items(), strict=True):
            times = [medians(case) for case in cases]
            gains = {
                row + shift: each["exact"] / each[name]
                for row, each in enumerate(times)
                if {"exact", name} <= each.keys()
            }
            bars = axes.barh(list(gains), [gain - 1 for gain in gains.values()], 0.28, 1, color=colour, label=label)
            axes.bar_label(bars, [f"{gain:.2f}" for gain in gains.values()], padding=2, fontsize=7)
        axes.set_yticks(range(len(cases)), [case["case"].rpartition("-")[0] for case in cases])
        axes.set_xscale("log", base=2)
        axes.set_xlim(0.25, 24)
        axes.xaxis.set_major_formatter("{x:g}×")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_title(scale, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"Speed against an nvcc-built graph with exact edges, {report['device']}", fontsize=11)
    figure.savefig(options.picture, dpi=110)


if __name__ == "__main__":
    main()
