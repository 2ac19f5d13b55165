"""A run's files: results.csv, draws.csv, results.md and the figures."""

import warnings
from itertools import product
from pathlib import Path

import numpy as np

from nearclass.core.extras import MissingExtraError
from nearclass.evaluation.protocols.office.data import OFFICE_CALTECH, Protocol
from nearclass.evaluation.protocols.office.figures import draw_figures
from nearclass.evaluation.protocols.office.methods import (
    VOCABULARY_SIZES,
    office_methods,
    sweep_name,
    vocabulary_sweep,
)
from nearclass.evaluation.protocols.office.published import published
from nearclass.evaluation.protocols.office.results import (
    UNSUPERVISED,
    Pair,
    Results,
    accuracy_drop,
    arrow,
    sign_test,
)
from nearclass.evaluation.protocols.runs import Row
from nearclass.evaluation.protocols.tables import (
    beside,
    markdown_table,
    mean_and_spread,
    write_results,
)
from nearclass.io.atomic import write_text

_KEYS = ("method", "setting", "source", "target")
_CLAIMS = (
    ("MATCH", "BOW"),
    ("NBNN", "MATCH"),
    ("NBNN", "GFK"),
    ("I2CDML", "NBNN"),
    ("DA-NBNN-paper", "NBNN"),
    ("DA-NBNN-paper", "I2CDML"),
    ("DA-NBNN-paper", "GFK"),
    ("DA-NBNN", "DA-NBNN-paper"),
    ("DA-NBNN", "NBNN"),
    ("DA-NBNN", "I2CDML"),
    ("DA-NBNN", "GFK"),
)


def write_report(folder: Path, protocol: Protocol, results: Results, max_test: int | None) -> None:
    write_results(folder / "draws.csv", results.rows, [*_KEYS, "draw", "accuracy"])
    summary = _summary(protocol, results)
    write_results(folder / "results.csv", summary, [*_KEYS, "draws", "accuracy", "std", "paper"])
    write_text(folder / "results.md", _markdown(protocol, results, max_test))
    if protocol is OFFICE_CALTECH:
        try:
            draw_figures(folder, results)
        except MissingExtraError as error:
            warnings.warn(f"the figures were not drawn: {error}", stacklevel=3)


def _summary(protocol: Protocol, results: Results) -> list[Row]:
    return [
        dict(zip(_KEYS, (method, setting, *pair), strict=True))
        | {
            "draws": len(draws),
            "accuracy": np.mean(draws),
            "std": np.std(draws, ddof=1) if len(draws) > 1 else None,
            "paper": published(protocol, method, setting, pair),
        }
        for setting, method, pair in product(results.settings, results.methods, results.pairs)
        if (draws := results.draws(method, setting, pair))
    ]


def _markdown(protocol: Protocol, results: Results, max_test: int | None) -> str:
    limit = f", on at most {max_test} test images" if max_test else ""
    parts = [
        f"# {protocol.name}\n\nAccuracy in percent: mean ± standard deviation over "
        f"{results.n_draws} draws{limit}. The paper's figures are in brackets.\n"
    ]
    table = "Table 1" if protocol is OFFICE_CALTECH else "Table 2"
    sections = {
        f"{title}, {setting}": make(protocol, results, setting)
        for title, make in (
            (table, _accuracies),
            ("Accuracy drop against the target's own training set", _drops),
            ("Sign test: draws won–lost, and two-sided p", _sign_tests),
        )
        for setting in results.settings
    }
    sections["Figure 4: in-domain / cross-domain by vocabulary size"] = _vocabularies(results)
    parts += [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    return "\n".join(parts)


def _accuracies(protocol: Protocol, results: Results, setting: str) -> str:
    rows = []
    for method in _table_methods(results, setting):
        ours = [mean_and_spread(results.draws(method, setting, pair)) for pair in results.pairs]
        paper = [published(protocol, method, setting, pair) for pair in results.pairs]
        across = beside(
            results.mean(method, setting, *results.across),
            published(protocol, method, setting, *results.across),
        )
        rows.append([method, *map(beside, ours, paper), across])
    return _table(["Method", *map(arrow, results.pairs), "Cross-domain"], rows)


def _drops(protocol: Protocol, results: Results, setting: str) -> str:
    pairs = [(s, t) for s, t in results.across if (t, t) in results.within]

    def cell(method: str, *some: Pair) -> str:
        ours, paper = [], []
        for source, target in some:
            both = (source, target), (target, target)
            ours.append(accuracy_drop(*(results.mean(method, setting, pair) for pair in both)))
            across, within = (published(protocol, method, setting, pair) for pair in both)
            if across and within:
                paper.append(accuracy_drop(across, within))
        return beside(float(np.mean(ours)), float(np.mean(paper)) if paper else None, digits=0)

    rows = [
        [method, *(cell(method, pair) for pair in pairs), cell(method, *pairs)]
        for method in _table_methods(results, setting)
        if pairs
    ]
    return _table(["Method", *map(arrow, pairs), "Mean"], rows)


def _sign_tests(protocol: Protocol, results: Results, setting: str) -> str:
    methods = _table_methods(results, setting)
    own = [name for name in methods if name not in office_methods()]

    def cell(claim: tuple[str, str], *pairs: Pair) -> str:
        test = sign_test(*(results.draws(method, setting, *pairs) for method in claim))
        return f"{test.wins}–{test.losses}, {test.p_value:.1g}"

    rows = [
        [
            " against ".join(claim),
            *(cell(claim, pair) for pair in results.across),
            cell(claim, *results.across),
        ]
        for claim in (*_CLAIMS, *product(own, ("NBNN", "DA-NBNN")))
        if results.across and set(claim) <= set(methods)
    ]
    return _table(["Methods", *map(arrow, results.across), "All"], rows)


def _vocabularies(results: Results) -> str:
    def cell(method: str) -> str:
        groups = results.within, results.across
        return " / ".join(beside(results.mean(method, UNSUPERVISED, *g), None) for g in groups)

    swept = UNSUPERVISED in results.settings and vocabulary_sweep().keys() & results.methods
    rows = [
        [method, *(cell(sweep_name(method, n_words)) for n_words in VOCABULARY_SIZES)]
        for method in ("BOW", "BOW-SVM")
        if swept
    ]
    return _table(["Words", *map(str, VOCABULARY_SIZES)], rows)


def _table_methods(results: Results, setting: str) -> list[str]:
    return [
        method
        for method in results.methods
        if method not in vocabulary_sweep() and results.draws(method, setting, *results.pairs)
    ]


def _table(header: list[str], rows: list[list[str]]) -> str:
    return markdown_table(header, rows) if rows else ""
