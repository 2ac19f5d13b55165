"""Results as CSV, Markdown and figures, and the papers' own to set beside them."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.core.extras import require
from nearclass.evaluation.protocols.runs import Row
from nearclass.io.outputs import atomic_write, csv_text, write_text

# Okabe and Ito's palette, which readers with any colour vision can tell apart.
BLACK, GREY, ORANGE, SKY, GREEN = "#000000", "#999999", "#e69f00", "#56b4e9", "#009e73"
YELLOW, BLUE, RED, PINK = "#f0e442", "#0072b2", "#d55e00", "#cc79a7"


def published(experiment: str, case: str, method: str, columns: Iterable[str]) -> list[float]:
    """Return a paper's figures for one setting or data set, with NaN where it gives none."""
    text = (Path(__file__).parent / f"published/{experiment}.csv").read_text(encoding="utf-8")
    rows = {(row["case"], row["method"]): row for row in csv.DictReader(text.splitlines())}
    return [float(rows.get((case, method), {}).get(column) or "nan") for column in columns]


def write_csv(path: Path, rows: Iterable[Row], columns: Sequence[str]) -> None:
    """Write these columns of the rows; a missing value is an empty cell."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return "" if np.isnan(value) else round(value, 4)
        return value

    write_text(path, csv_text(columns, ([cell(row.get(name)) for name in columns] for row in rows)))


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose first column holds names, and whose others hold numbers."""
    rule = ["---", *["---:"] * (len(header) - 1)]
    lines = ([str(cell).replace("|", r"\|") for cell in line] for line in (header, rule, *rows))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def spread(values: Sequence[float]) -> float:
    """Return the standard deviation of a sample, or 0 for a single value."""
    return float(np.std(values, ddof=1)) if len(values) > 1 else 0.0


def mean_cell(ours: Sequence[float], paper: float = np.nan, digits: int = 1) -> str:
    """Format our draws as "mean ± standard deviation", and any figure of the paper's after it."""
    text = f"{np.mean(ours):.{digits}f}" if ours and not np.isnan(ours).any() else "–"
    if len(ours) > 1:
        text += f" ± {spread(ours):.{digits}f}"
    return text if np.isnan(paper) else f"{text} ({paper:.{digits}f})"


def panels(n_rows: int, n_columns: int, size: tuple[float, float], sharey: bool = False) -> Any:
    """Return the (rows, columns) axes of a new figure."""
    # A Figure made without pyplot needs no display and changes no global state.
    figure = require("matplotlib.figure", "plot").Figure(size, layout="constrained")
    grid = figure.subplots(n_rows, n_columns, sharey=sharey, squeeze=False)
    for panel in grid.flat:
        panel.grid(axis="y", color="#e0e0e0")
        panel.set_axisbelow(True)
        panel.spines[["top", "right"]].set_visible(False)
    return grid


def save_figure(figure: Any, path: Path, legend_columns: int) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=legend_columns, frameon=False)
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=90)
