"""A run's tables: results.csv, hubness.csv and results.md."""

from pathlib import Path

import numpy as np

from nearclass.evaluation.protocols.runs import Row
from nearclass.evaluation.protocols.tables import (
    beside,
    markdown_table,
    mean_and_spread,
    write_results,
)
from nearclass.evaluation.protocols.zero_shot.published import MEASURES, SKEWNESS, published
from nearclass.io.atomic import write_text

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


def write_report(folder: Path, table: list[Row], trials: list[Row], data_set: str | None) -> None:
    write_results(folder / "results.csv", table, ["method", "protocol", *MEASURES])
    parts = ["## Table I\n", _LEGEND + (_BRACKETS if data_set else ""), _table_1(table, data_set)]
    if chosen := [f"- {row['method']}: {row['chosen']}\n" for row in table if row["chosen"]]:
        parts += ["Chosen without test images:\n", "".join(chosen)]
    if trials:
        write_results(folder / "hubness.csv", trials, ["method", "skewness", *MEASURES])
        parts += [
            "## Table II\n",
            "Skewness of how often each class is predicted for the unseen images, and accuracy: "
            "mean ± standard deviation over the network's random starts. R has ρ = 0.1.\n",
            _table_2(trials, data_set),
        ]
    write_text(folder / "results.md", "\n".join(parts))


def _table_1(rows: list[Row], data_set: str | None) -> str:
    def line(row: Row) -> list[str]:
        paper = published(data_set, row["method"])
        return [row["method"], row["protocol"], *(beside(row[m], paper.get(m)) for m in MEASURES)]

    return markdown_table(["Method", "Protocol", *MEASURES], map(line, rows))


def _table_2(rows: list[Row], data_set: str | None) -> str:
    def line(method: str) -> list[str]:
        trials = [row for row in rows if row["method"] == method]
        skewness = np.array([row["skewness"] for row in trials])
        ours = f"{skewness.mean():.2f} ± {skewness.std(ddof=1):.2f}"
        accuracies = (mean_and_spread([row[m] for row in trials]) for m in MEASURES)
        return [method, beside(ours, SKEWNESS.get((data_set or "", method)), digits=2), *accuracies]

    methods = dict.fromkeys(row["method"] for row in rows)
    return markdown_table(["Method", "Skewness", *MEASURES], map(line, methods))
