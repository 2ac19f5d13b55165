"""A run's tables and figures, beside what Das and Lee report on ResNet-101 features."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.evaluation.protocols import output as out
from nearclass.evaluation.protocols.runs import Row
from nearclass.io.outputs import write_text
from nearclass.io.xlsa import ZeroShotData

# Seen and unseen classes, and attributes. AwA1 has AwA2's shape, and differs in its images.
_SHAPES = {(40, 10, 85): "awa2", (20, 12, 64): "apy", (150, 50, 312): "cub", (645, 72, 102): "sun"}
_AWA2_IMAGES = 37_322

_LEGEND = """\
Per-class accuracy in percent. tr: unseen images among the unseen classes. u and s: unseen and seen
images among all classes. H: their harmonic mean.

- inductive: the model never sees a test image before predicting.
- oracle: it adapts to the test images of the unseen classes, as in the paper.
- mixed: it adapts to all test images, and is not told which are which.
"""
_BRACKETS = (
    "\nThe paper's figures are in brackets. They compare only if the features are ResNet-101's.\n"
)
_MEASURES = {
    "tr": ("tr: unseen, among unseen", out.GREY),
    "u": ("u: unseen, among all", out.GREEN),
    "s": ("s: seen, among all", out.RED),
    "H": ("H: harmonic mean", out.BLUE),
}
_WIDTH = 9.6


def recognise(data: ZeroShotData) -> str:
    """Return the name of the paper's data set that has this shape, or "" if none has."""
    n_seen, n_unseen = (len(np.unique(data.labels[r])) for r in (data.trainval, data.test_unseen))
    name = _SHAPES.get((n_seen, n_unseen, len(next(iter(data.attributes.values())))), "")
    return "" if name == "awa2" and len(data.labels) != _AWA2_IMAGES else name


def write_report(folder: Path, table: list[Row], studies: list[Row], data_set: str) -> None:
    """Write results.csv, results.md and, if hubness was studied, hubness.csv."""

    def line_1(row: Row) -> list[str]:
        ours = ([row[m]] for m in _MEASURES)
        paper = out.published("zero-shot", data_set, row["method"], _MEASURES)
        return [row["method"], row["protocol"], *map(out.mean_cell, ours, paper)]

    def line_2(method: str) -> list[str]:
        rows = _where(trials, "method", method)
        (paper,) = out.published("zero-shot", data_set, method, ["skewness"])
        skewness = out.mean_cell([row["skewness"] for row in rows], paper, digits=2)
        return [method, skewness, *(out.mean_cell([row[m] for row in rows]) for m in _MEASURES)]

    out.write_csv(folder / "results.csv", table, ["method", "protocol", *_MEASURES])
    parts = ["## Table I\n", _LEGEND + (_BRACKETS if data_set else "")]
    parts.append(out.markdown_table(["Method", "Protocol", *_MEASURES], map(line_1, table)))
    if chosen := [f"- {row['method']}: {row['chosen']}\n" for row in table if row["chosen"]]:
        parts += ["Chosen without test images:\n", "".join(chosen)]
    if trials := _where(studies, "study", "hubness"):
        out.write_csv(folder / "hubness.csv", trials, ["method", "skewness", *_MEASURES])
        methods = dict.fromkeys(row["method"] for row in trials)
        parts += [
            "## Table II\n",
            "Skewness of how often each class is predicted for the unseen images, and accuracy: "
            "mean ± standard deviation over the network's random starts. R has ρ = 0.1.\n",
            out.markdown_table(["Method", "Skewness", *_MEASURES], map(line_2, methods)),
        ]
    write_text(folder / "results.md", "\n".join(parts))


def draw_figures(folder: Path, studies: list[Row]) -> None:
    """Write one PNG for each study. The paper's Figures 6 and 7 are one figure on two data sets."""
    tested = "share of the unseen test images that RA adapts to and is scored on"
    trained = "share of the seen classes that R is trained on"
    figures: dict[str, tuple[str, Callable[[list[Row]], Any]]] = {
        "3": ("map", _map),
        "4": ("rho", _rho),
        "5": ("gamma", lambda rows: _together(rows, ["u", "s", "H"], "-", xlabel="γ")),
        "6-7": ("epochs", _epochs),
        "8": ("test share", lambda rows: _together(rows, ["H"], "o-", xlabel=tested, xscale="log")),
        "9": ("seen share", lambda rows: _together(rows, [*_MEASURES], "o-", xlabel=trained)),
    }
    for number, (study, draw) in figures.items():
        out.save_figure(draw(_where(studies, "study", study)), folder / f"figure{number}.png", 4)


def _map(rows: list[Row]) -> Any:
    points = {row["group"]: np.reshape(row["points"], (-1, 2)).T for row in rows}
    shown = {"Before adapting": "unseen", "After adapting (oracle)": "adapted"}
    marker = {"s": 45, "edgecolors": "white", "linewidths": 0.7}
    for panel, title in zip(out.panels(1, 2, (_WIDTH, 4.2))[0], shown, strict=True):
        unseen = points[f"{shown[title]} descriptors"]
        panel.scatter(*points["seen images"], s=6, c="#e8b48f", label="seen images")
        panel.scatter(*points["unseen images"], s=6, c="#7fcdb8", label="unseen images")
        panel.scatter(*points["seen descriptors"], c=out.RED, label="seen descriptors", **marker)
        panel.scatter(*unseen, c=out.BLUE, marker="D", label="unseen descriptors", **marker)
        panel.set(title=title, xticks=[], yticks=[], frame_on=False)
    return panel.figure


def _rho(rows: list[Row]) -> Any:
    for key, panel in _panels_by_measure("ρ"):
        _line(panel, [row for row in rows if row["x"] > 0], key, "o-", "R", out.RED)
        baseline = _where(rows, "x", 0)[0][key]
        panel.axhline(baseline, linestyle=":", color=out.BLUE, label="DEM (ρ = 0)")
        panel.set_xscale("log")
    return panel.figure


def _epochs(rows: list[Row]) -> Any:
    for key, panel in _panels_by_measure("epochs"):
        _line(panel, _where(rows, "method", "R"), key, "-", "R", out.RED)
        _line(panel, _where(rows, "method", "DEM"), key, ":", "DEM", out.BLUE)
    return panel.figure


def _together(rows: list[Row], keys: list[str], style: str, **axis: str) -> Any:
    panel = out.panels(1, 1, (_WIDTH, 3.2))[0, 0]
    for key in keys:
        _line(panel, rows, key, style, *_MEASURES[key])
    panel.set(ylabel="per-class accuracy (%)", **axis)
    panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
    return panel.figure


def _line(panel: Any, rows: list[Row], key: str, style: str, label: str, colour: str) -> None:
    """Plot the trials' mean at each x, in a band of one standard deviation."""
    xs = sorted({row["x"] for row in rows})
    trials = [[row[key] for row in _where(rows, "x", x)] for x in xs]
    means, spreads = np.array([*map(np.mean, trials)]), np.array([*map(out.spread, trials)])
    panel.plot(xs, means, style, color=colour, label=label, markersize=4)
    panel.fill_between(xs, means - spreads, means + spreads, color=colour, alpha=0.15, linewidth=0)


def _panels_by_measure(xlabel: str) -> list[tuple[str, Any]]:
    (panels,) = out.panels(1, len(_MEASURES), (_WIDTH, 2.9))
    for panel, (title, _) in zip(panels, _MEASURES.values(), strict=True):
        panel.set_title(title, fontsize="medium")
        panel.set_xlabel(xlabel)
    panels[0].set_ylabel("per-class accuracy (%)")
    return list(zip(_MEASURES, panels, strict=True))


def _where(rows: list[Row], key: str, value: Any) -> list[Row]:
    return [row for row in rows if row[key] == value]
