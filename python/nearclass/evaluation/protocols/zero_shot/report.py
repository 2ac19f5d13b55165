"""A run's tables and figures, beside what Das and Lee report on ResNet-101 features."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.evaluation.protocols import output as out
from nearclass.evaluation.protocols.runs import Row
from nearclass.io.outputs import write_text
from nearclass.io.xlsa import ZeroShotData

# Each row holds tr, u, s and H for AwA2, then aPY, CUB and SUN.
_TABLE_1 = """
DAP     46.1  0.0 84.7  0.0   33.8  4.8 78.3  9.0   40.0  1.7 67.9  3.3   39.9  4.2 25.1  7.2
IAP     35.9  0.9 87.6  1.8   36.6  5.7 65.6 10.4   24.0  0.2 72.8  0.4   19.4  1.0 37.8  1.8
ConSE   44.5  0.5 90.6  1.0   26.9  0.0 91.2  0.0   34.3  1.6 72.2  3.1   38.8  6.8 39.9 11.6
CMT     37.9  0.5 90.0  1.0   28.0  1.4 85.2  2.8   34.6  7.2 49.8 12.6   39.9  8.1 21.8 11.8
SSE     61.0  8.1 82.5 14.8   34.0  0.2 78.9  0.4   43.9  8.5 46.9 14.4   51.5  2.1 36.4  4.0
LATEM   55.8 11.5 77.3 20.0   35.2  0.1 73.0  0.2   49.3 15.2 57.3 24.0   55.3 14.7 28.8 19.5
ALE     62.5 14.0 81.8 23.9   39.7  4.6 73.7  8.7   54.9 23.7 62.8 34.4   58.1 21.8 33.1 26.3
DeViSE  59.7 17.1 74.7 27.8   39.8  4.9 76.9  9.2   52.0 23.8 53.0 32.8   56.5 16.9 27.4 20.9
SJE     61.9  8.0 73.9 14.4   32.9  3.7 55.7  6.9   53.9 23.5 59.2 33.6   53.7 14.7 30.5 19.8
ESZSL   58.6  5.9 77.8 11.0   38.3  2.4 70.1  4.6   53.9 12.6 63.8 21.0   54.5 11.0 27.9 15.8
SYNC    46.6 10.0 90.5 18.0   23.9  7.4 66.3 13.3   55.6 11.5 70.9 19.8   56.3  7.9 43.3 13.4
SAE     54.1  1.1 82.2  2.2    8.3  0.4 80.9  0.9   33.3  7.8 54.0 13.6   40.3  8.8 18.0 11.8
GFZSL   63.8  2.5 80.1  4.8   38.4  0.0 83.3  0.0   49.3  0.0 45.7  0.0   60.6  0.0 39.6  0.0
SR      63.8 20.7 73.8 32.3   38.4 13.5 51.4 21.4   56.0 24.6 54.3 33.9   61.4 20.8 37.2 26.7
DEM     67.1 30.5 86.4 45.1   35.0 11.1 75.1 19.4   51.7 19.6 57.9 29.2   40.3 20.5 34.3 25.6
R       63.4 36.5 80.6 50.3   29.9 15.3 71.4 25.2   46.6 20.2 48.6 28.6   59.9 21.7 38.1 27.6
RA      64.4 61.8 69.9 65.6   35.4 30.4 72.9 42.9   52.6 47.6 41.0 44.1   67.5 54.4 36.6 43.7
RC      63.4 57.9 72.0 64.2   29.9 26.4 53.3 35.3   46.6 27.2 43.9 33.6   59.9 42.4 32.6 36.8
RAC     64.4 60.6 72.3 65.9   35.4 34.1 63.5 44.4   52.6 44.0 45.1 44.6   67.5 54.1 36.6 43.7
"""
_SKEWNESS = {"awa2": {"DEM": 3.39, "R": 2.41}, "apy": {"DEM": 1.85, "R": 1.33}}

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


def published(data_set: str, method: str) -> list[float]:
    """Return the method's tr, u, s and H in Table I, which are NaN if it has none."""
    for name, *figures in map(str.split, _TABLE_1.strip().splitlines()):
        if name == method and data_set:
            start = 4 * list(_SHAPES.values()).index(data_set)
            return [float(figure) for figure in figures[start : start + 4]]
    return [np.nan] * 4


def write_report(folder: Path, table: list[Row], studies: list[Row], data_set: str) -> None:
    """Write results.csv, results.md and, if hubness was studied, hubness.csv."""

    def line_1(row: Row) -> list[str]:
        ours, paper = ([row[m]] for m in _MEASURES), published(data_set, row["method"])
        return [row["method"], row["protocol"], *map(out.mean_cell, ours, paper)]

    def line_2(method: str) -> list[str]:
        rows, paper = _where(trials, "method", method), _SKEWNESS.get(data_set, {})
        skewness = out.mean_cell([row["skewness"] for row in rows], paper.get(method, np.nan), 2)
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
