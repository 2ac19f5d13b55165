"""Figures 3 to 9 of the zero-shot paper, for one data set."""

from pathlib import Path
from typing import Any

import numpy as np

from nearclass.core.extras import require
from nearclass.evaluation.protocols.runs import Row
from nearclass.io.atomic import atomic_write

_TITLES = {
    "tr": "tr: unseen, among unseen",
    "u": "u: unseen, among all",
    "s": "s: seen, among all",
    "H": "H: harmonic mean",
}
# Okabe and Ito's palette, which readers with any colour vision can tell apart.
_COLOURS = {"tr": "#999999", "u": "#009e73", "s": "#d55e00", "H": "#0072b2"}
_R, _DEM = "#d55e00", "#0072b2"
_DPI = 90


def draw_figures(folder: Path, rows: list[Row]) -> None:
    """Write one PNG for each study. The paper's Figures 6 and 7 are one figure on two data sets."""
    for name, study, draw in (
        ("figure3", "map", _map),
        ("figure4", "rho", _rho),
        ("figure5", "gamma", _gamma),
        ("figure6-7", "epochs", _epochs),
        ("figure8", "test share", _test_share),
        ("figure9", "seen share", _seen_share),
    ):
        figure = draw([row for row in rows if row["study"] == study])
        handles, labels = figure.axes[0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False)
        with atomic_write(folder / f"{name}.png") as file:
            figure.savefig(file, format="png", dpi=_DPI)


def _map(rows: list[Row]) -> Any:
    points = {row["group"]: np.reshape(row["points"], (-1, 2)).T for row in rows}
    figure, panels = _panels(2, height=4.2)
    marker = {"s": 45, "edgecolors": "white", "linewidths": 0.7}
    for panel, title, unseen in zip(
        panels,
        ("Before adapting", "After adapting (oracle)"),
        (points["unseen descriptors"], points["adapted descriptors"]),
        strict=True,
    ):
        panel.scatter(*points["seen images"], s=6, c="#e8b48f", label="seen images")
        panel.scatter(*points["unseen images"], s=6, c="#7fcdb8", label="unseen images")
        panel.scatter(*points["seen descriptors"], c=_R, label="seen descriptors", **marker)
        panel.scatter(*unseen, c=_DEM, marker="D", label="unseen descriptors", **marker)
        panel.set(title=title, xticks=[], yticks=[], frame_on=False)
    return figure


def _rho(rows: list[Row]) -> Any:
    figure, panels = _panels_by_measure("ρ")
    for key, panel in panels.items():
        _line(panel, [row for row in rows if row["x"] > 0], key, "o-", _R, "R")
        baseline = next(row[key] for row in rows if row["x"] == 0)
        panel.axhline(baseline, linestyle=":", color=_DEM, label="DEM (ρ = 0)")
        panel.set_xscale("log")
    return figure


def _epochs(rows: list[Row]) -> Any:
    figure, panels = _panels_by_measure("epochs")
    for key, panel in panels.items():
        for method, style, colour in (("R", "-", _R), ("DEM", ":", _DEM)):
            _line(
                panel, [row for row in rows if row["method"] == method], key, style, colour, method
            )
    return figure


def _gamma(rows: list[Row]) -> Any:
    return _measures_together(rows, ("u", "s", "H"), "-", xlabel="γ")


def _test_share(rows: list[Row]) -> Any:
    label = "share of the unseen test images that RA adapts to and is scored on"
    return _measures_together(rows, ("H",), "o-", xlabel=label, xscale="log")


def _seen_share(rows: list[Row]) -> Any:
    label = "share of the seen classes that R is trained on"
    return _measures_together(rows, tuple(_TITLES), "o-", xlabel=label)


def _measures_together(rows: list[Row], keys: tuple[str, ...], style: str, **axis: str) -> Any:
    figure, (panel,) = _panels(1, height=3.2)
    for key in keys:
        _line(panel, rows, key, style, _COLOURS[key], _TITLES[key])
    panel.set(ylabel="per-class accuracy (%)", **axis)
    panel.set_ylim(0, 1.05 * panel.get_ylim()[1])
    return figure


def _line(panel: Any, rows: list[Row], key: str, style: str, colour: str, label: str) -> None:
    """Plot the trials' mean at each x, in a band of one standard deviation."""
    xs = sorted({row["x"] for row in rows})
    trials = [[row[key] for row in rows if row["x"] == x] for x in xs]
    means = np.array([np.mean(values) for values in trials])
    spreads = np.array([np.std(values, ddof=1) if len(values) > 1 else 0 for values in trials])
    panel.plot(xs, means, style, color=colour, label=label, markersize=4)
    panel.fill_between(xs, means - spreads, means + spreads, color=colour, alpha=0.15, linewidth=0)


def _panels_by_measure(xlabel: str) -> tuple[Any, dict[str, Any]]:
    figure, panels = _panels(len(_TITLES), height=2.9)
    for panel, title in zip(panels, _TITLES.values(), strict=True):
        panel.set_title(title, fontsize="medium")
        panel.set_xlabel(xlabel)
    panels[0].set_ylabel("per-class accuracy (%)")
    return figure, dict(zip(_TITLES, panels, strict=True))


def _panels(count: int, height: float) -> tuple[Any, Any]:
    # A Figure made without pyplot needs no display and changes no global state.
    figure = require("matplotlib.figure", "plot").Figure((9.6, height), layout="constrained")
    panels = figure.subplots(1, count, squeeze=False)[0]
    for panel in panels:
        panel.grid(axis="y", color="#e0e0e0")
        panel.set_axisbelow(True)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels
