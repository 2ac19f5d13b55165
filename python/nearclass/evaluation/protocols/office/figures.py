"""Figures 3 and 4 of the DA-NBNN paper."""

from pathlib import Path
from typing import Any

import numpy as np

from nearclass.core.extras import require
from nearclass.evaluation.protocols.office.methods import (
    VOCABULARY_SIZES,
    office_methods,
    sweep_name,
    vocabulary_sweep,
)
from nearclass.evaluation.protocols.office.results import UNSUPERVISED, Results, arrow
from nearclass.io.atomic import atomic_write

# Okabe and Ito's palette, which readers with any colour vision can tell apart.
_COLOURS = {
    "BOW": "#999999",
    "BOW-SVM": "#000000",
    "GFK": "#e69f00",
    "NBNN": "#56b4e9",
    "I2CDML": "#009e73",
    "DA-NBNN": "#d55e00",
}
_OTHER_COLOURS = ("#0072b2", "#cc79a7", "#f0e442", "#000000")
_FIGURE_3_METHODS = ("BOW", "GFK", "NBNN", "I2CDML", "DA-NBNN")
_DPI = 90


def draw_figures(folder: Path, results: Results) -> None:
    """Write figure3.png and, if vocabulary sizes were varied, figure4.png."""
    _save(_accuracy_by_target(results), folder / "figure3.png")
    if UNSUPERVISED in results.settings and vocabulary_sweep().keys() & results.methods:
        _save(_accuracy_by_vocabulary(results), folder / "figure4.png")


def _accuracy_by_target(results: Results) -> Any:
    """One panel for each setting and target, with a group of bars for each source."""
    left_out = (office_methods() | vocabulary_sweep()).keys() - _FIGURE_3_METHODS
    methods = [name for name in results.methods if name not in left_out] or results.methods
    others = iter(_OTHER_COLOURS * len(methods))
    colours = [_COLOURS.get(method) or next(others) for method in methods]
    targets = list(dict.fromkeys(target for _, target in results.pairs))
    figure, panels = _panels(len(results.settings), len(targets), height=2.8)
    width = 0.8 / len(methods)
    for setting, row in zip(results.settings, panels, strict=True):
        for target, panel in zip(targets, row, strict=True):
            pairs = [pair for pair in results.pairs if pair[1] == target]
            for place, (method, colour) in enumerate(zip(methods, colours, strict=True)):
                draws = [results.draws(method, setting, pair) for pair in pairs]
                panel.bar(
                    np.arange(len(pairs)) - 0.4 + (place + 0.5) * width,
                    [results.mean(method, setting, pair) for pair in pairs],
                    width,
                    yerr=[np.std(values, ddof=1) if len(values) > 1 else 0 for values in draws],
                    error_kw={"linewidth": 0.8},
                    color=colour,
                    label=method,
                )
            panel.set_xticks(range(len(pairs)), map(arrow, pairs))
        row[0].set(ylabel=f"{setting}\naccuracy (%)", ylim=(0, 100))
    return figure


def _accuracy_by_vocabulary(results: Results) -> Any:
    """BOW against its vocabulary size, with the methods that have none as level lines."""
    groups = {"Source → source": results.within, "Source → target": results.across}
    groups = {title: pairs for title, pairs in groups.items() if pairs}
    figure, (panels,) = _panels(1, len(groups), height=3.2)
    for (title, pairs), panel in zip(groups.items(), panels, strict=True):
        for method, label in (("BOW", "BOW, 1-NN"), ("BOW-SVM", "BOW, SVM")):
            names = [sweep_name(method, n_words) for n_words in VOCABULARY_SIZES]
            means = [results.mean(name, UNSUPERVISED, *pairs) for name in names]
            panel.plot(VOCABULARY_SIZES, means, "o-", color=_COLOURS[method], label=label)
        for method in ("NBNN", "DA-NBNN"):
            if method in results.methods:
                mean = results.mean(method, UNSUPERVISED, *pairs)
                panel.axhline(mean, linestyle="--", color=_COLOURS[method], label=method)
        panel.set(title=title, xlabel="visual words", xscale="log")
        panel.set_xticks(VOCABULARY_SIZES, map(str, VOCABULARY_SIZES))
        panel.minorticks_off()
    panels[0].set_ylabel("unsupervised accuracy (%)")
    panels[0].set_ylim(0, None)
    return figure


def _panels(n_rows: int, n_columns: int, height: float) -> tuple[Any, Any]:
    # A Figure made without pyplot needs no display and changes no global state.
    size = (max(3.4 * n_columns, 6.8), height * n_rows)
    figure = require("matplotlib.figure", "plot").Figure(size, layout="constrained")
    panels = figure.subplots(n_rows, n_columns, sharey=True, squeeze=False)
    for panel in panels.flat:
        panel.grid(axis="y", color="#e0e0e0")
        panel.set_axisbelow(True)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _save(figure: Any, path: Path) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=5, frameon=False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=_DPI)
