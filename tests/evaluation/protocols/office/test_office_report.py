from itertools import product

import numpy as np
import pytest

from nearclass.evaluation.protocols.office import report
from nearclass.evaluation.protocols.office.data import OFFICE_CALTECH, SETTINGS
from nearclass.evaluation.protocols.office.report import Results, sign_test, write_report

pytest.importorskip("matplotlib")


@pytest.fixture(scope="module")
def results():
    """Five draws around the paper's own means, and a smaller vocabulary that scores 10."""
    rows, published = [], Results(OFFICE_CALTECH, []).published
    for draw, setting, pair in product(range(5), SETTINGS, OFFICE_CALTECH.per_class):
        for method in ("BOW", "MATCH", "NBNN", "BOW-200"):
            mean = np.nan_to_num(published(method, setting, pair), nan=10)
            row = {"method": method, "setting": setting, "source": pair[0], "target": pair[1]}
            rows.append(row | {"draw": draw, "accuracy": mean + draw - 2})
    return Results(OFFICE_CALTECH, rows)


def test_the_sign_test_drops_ties_and_counts_both_tails():
    assert sign_test([2, 2, 2, 2, 0, 1], [1] * 6) == (4, 1, pytest.approx(2 * (1 + 5) / 32))
    assert sign_test([1], [1]) == (0, 0, 1.0)


def test_the_report_finds_the_papers_drops_in_the_papers_figures(results, tmp_path):
    write_report(tmp_path, results, None)
    text = (tmp_path / "results.md").read_text(encoding="utf-8")
    assert "| BOW | 49 (49) |" in text
    assert "| MATCH | 39 (39) |" in text
    assert "| 28.4 ± 1.6 (28.4) | 32.8 (32.8) |" in text
    assert "| 0–5, 0.06 | 25–5, 0.0003 |" in text  # MATCH against BOW, lost on C→W alone
    for name in ("figure3.png", "figure4.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_a_run_of_other_vocabulary_sizes_alone_has_no_empty_table(results, tmp_path):
    rows = [row for row in results.rows if row["method"] == "BOW-200"]
    write_report(tmp_path, Results(OFFICE_CALTECH, rows), None)
    lines = (tmp_path / "results.md").read_text(encoding="utf-8").splitlines()
    assert [line[:11] for line in lines if line.startswith("## ")] == ["## Figure 4"]


def test_the_figures_show_the_means(results):
    amazon = report.accuracy_by_target(results).axes[0]
    heights = [bar.get_height() for bar in amazon.patches]
    assert heights == pytest.approx([41.1, 20.9, 16.1, 64.6, 41.0, 37.4])
    bow, _, nbnn = report.accuracy_by_vocabulary(results).axes[1].lines
    assert bow.get_ydata()[1] == pytest.approx(10)
    assert nbnn.get_ydata()[0] == pytest.approx(32.8, abs=0.05)
