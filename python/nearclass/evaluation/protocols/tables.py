"""Results as CSV and Markdown."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.evaluation.protocols.runs import Row
from nearclass.io.atomic import write_text

NOT_MEASURED = "–"


def write_results(path: Path, rows: Iterable[Row], columns: Sequence[str]) -> None:
    """Write these columns of the rows as CSV; a missing value is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    write_text(path, text.getvalue())


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose first column holds names, and whose others hold numbers."""
    rule = ["---", *["---:"] * (len(header) - 1)]
    lines = ([str(cell).replace("|", r"\|") for cell in line] for line in (header, rule, *rows))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def mean_and_spread(values: Sequence[float]) -> str:
    """Format draws as "mean ± standard deviation", or a single one as it is."""
    if len(values) == 0:
        return NOT_MEASURED
    spread = f" ± {np.std(values, ddof=1):.1f}" if len(values) > 1 else ""
    return f"{np.mean(values):.1f}{spread}"


def beside(ours: str | float | None, paper: float | None, digits: int = 1) -> str:
    """Format our figure, with the paper's after it in brackets where there is one."""
    if not isinstance(ours, str):
        ours = NOT_MEASURED if ours is None or np.isnan(ours) else f"{ours:.{digits}f}"
    return ours if paper is None else f"{ours} ({paper:.{digits}f})"


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if np.isnan(value) else round(value, 4)
    return value
