"""Draw the latest asv run's speed ratios.

python -m benchmarks.report docs/figures/speed.png
"""

import json
import sys
from itertools import product
from pathlib import Path

RESULTS = Path(__file__).parents[1] / ".asv" / "results"

# The benchmarks to draw, and how to word each one's parameters.
LABELS = {
    "search.Descriptors.track_speedup": "{0}, k = {1} / {2}",
    "batches.Batches.track_speedup": "{0}, {1} / {2}",
    "batches.SelfSearch.track_speedup": "{0} searching itself, k = {1} / faiss",
    "networks.Extraction.track_speedup": "{0} / transformers",
    "shell.Commands.track_speedup": "{0} / transformers",
    "search.Points.track_speedup": "{0}, k = {1} / {2}",
    "search.OneQuery.track_speedup": "one query, index {1} / faiss",
    "kernels.Mahalanobis.track_speedup": "Mahalanobis distances / NumPy",
    "kernels.TripletGradient.track_speedup": "triplet gradient / NumPy",
    "danbnn.AgainstFaiss.track_speedup": "DA-NBNN / NumPy and faiss",
}


def ratios_to_the_fastest_peer() -> list[tuple[str, float]]:
    latest = max(RESULTS.glob("*/*-*.json"), key=lambda path: path.stat().st_mtime)
    results = json.loads(latest.read_text())["results"]
    lowest: dict[str, tuple[str, float]] = {}
    for name, label in LABELS.items():
        values, parameters = results[name][:2]
        for value, combination in zip(values, product(*parameters), strict=True):
            if {"'without bfloat16'", "'with AVX2 alone'"} & set(combination):
                continue
            text = label.format(*(part.strip("'\"").partition(" (")[0] for part in combination))
            work = text.partition(" / ")[0]
            if value and value < lowest.get(work, ("", float("inf")))[1]:
                lowest[work] = text, value
    return list(lowest.values())


def draw(path: str) -> None:
    from matplotlib.figure import Figure

    labels, ratios = zip(*ratios_to_the_fastest_peer(), strict=True)
    figure = Figure(figsize=(7.5, 0.28 * len(labels) + 0.9), layout="constrained")
    axes = figure.subplots()
    colours = ["#2b6ca3" if ratio >= 1 else "#c4542d" for ratio in ratios]
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios], padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(min(*ratios, 1) / 1.5, max(ratios) * 1.5)
    ticks = [tick for tick in (0.5, 1, 2, 5, 10, 20) if tick < max(ratios) * 1.5]
    axes.set_xticks(ticks, map(str, ticks))
    axes.set_xticks([], minor=True)
    axes.set_xlabel("nearclass's speed over the fastest peer's")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    draw(sys.argv[1])
