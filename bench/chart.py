#!/usr/bin/env python3
"""Turns the file of `run.py --json` into a chart, and prints its table as Markdown. Needs Matplotlib.

Each workload is shown with its fastest entry, and as its example stands.
"""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from results import Result

UNTUNED = "tilec"


def yardstick(result: Result) -> tuple[str, float]:
    """The fastest of the peers and of the limits, such as a plain copy."""
    return min((result.peers | result.limits).items(), key=lambda item: item[1])


def best(result: Result) -> str:
    return min(result.ours, key=result.ours.__getitem__)


def ratio(result: Result, label: str) -> float:
    return yardstick(result)[1] / result.ours[label]


def table(results: list[Result]) -> str:
    lines = ["| Workload | Rate | Against | Ratio | Untuned | Setting |", "|---|---|---|---|---|---|"]
    for result in results:
        label = best(result)
        cells = [result.name, f"{result.amount / result.ours[label] / 1e6:.4g} {result.unit}", yardstick(result)[0]]
        cells += [f"{ratio(result, label):.2f}", f"{ratio(result, UNTUNED):.2f}"]
        lines.append(f"| {' | '.join(cells)} | {'' if label == UNTUNED else f'`{label}`'} |")
    return "\n".join(lines)


def draw(results: list[Result], title: str, path: Path) -> None:
    figure = Figure(figsize=(8, 1.2 + 0.22 * len(results)), layout="constrained")
    axes = figure.subplots()
    names = [f"{result.name}  ({yardstick(result)[0]})" for result in results]
    bars = axes.barh(names, [ratio(result, best(result)) for result in results], color="#7fb2dd", label="tuned")
    axes.bar_label(bars, fmt="%.2f", padding=4, fontsize=8)
    axes.plot([ratio(result, UNTUNED) for result in results], names, "k|", label="untuned")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.set(xlabel="The peer's time over tilec's", ylim=(len(results) - 0.4, -0.6))
    axes.margins(x=0.08)
    axes.tick_params(labelsize=8)
    axes.set_title(title, fontsize=9)
    axes.legend(loc="upper right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tilec"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("picture", type=Path, help="a .svg or .png file to write")
    options = parser.parse_args()
    report = json.loads(options.figures.read_text("utf-8"))
    results = [Result(**fields) for fields in report["results"]]
    results = [result for result in results if UNTUNED in result.ours and not result.void]
    if not results:
        parser.error(f"{options.figures} has no workload that ran as it stands, beside its best peer")
    draw(results, report["machine"], options.picture)
    print(table(results))


if __name__ == "__main__":
    main()
