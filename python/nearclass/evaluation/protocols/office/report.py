"""A run's tables and figures, beside the mean accuracies that the paper gives."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from itertools import cycle, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy import nan
from scipy.stats import binomtest

from nearclass.core.extras import MissingExtraError
from nearclass.evaluation.protocols import output as out
from nearclass.evaluation.protocols.office.data import UNSUPERVISED, Pair, Protocol
from nearclass.evaluation.protocols.office.methods import SWEEP, SWEPT, office_methods
from nearclass.evaluation.protocols.runs import Row
from nearclass.io.outputs import write_text

FIRST_RELEASE = ", first release"  # ends the name of a method whose rules have changed since
_KEYS = ("method", "setting", "source", "target")
_CLAIMS = {  # the methods that each should beat
    "MATCH": ["BOW"],
    "NBNN": ["MATCH", "GFK"],
    "I2CDML": ["NBNN"],
    "DA-NBNN-paper": ["NBNN", "I2CDML", "GFK"],
    "DA-NBNN": ["DA-NBNN-paper", "NBNN", "I2CDML", "GFK"],
}
_FIGURE_3 = ("BOW", "GFK", "NBNN", "I2CDML", "DA-NBNN")
_COLOURS = dict(zip(_FIGURE_3, (out.GREY, out.ORANGE, out.SKY, out.GREEN, out.RED), strict=True))
_COLOURS["BOW-SVM"] = out.BLACK


class Results:
    """Rows of accuracy, looked up by method, setting and pair."""

    def __init__(self, protocol: Protocol, rows: list[Row]) -> None:
        self.protocol, self.rows = protocol, rows
        self.methods = list(dict.fromkeys(row["method"] for row in rows))
        self.settings = list(dict.fromkeys(row["setting"] for row in rows))
        self.pairs = list(dict.fromkeys((row["source"], row["target"]) for row in rows))
        self.across = [(source, target) for source, target in self.pairs if source != target]
        self.within = [(source, target) for source, target in self.pairs if source == target]
        self.is_swept = UNSUPERVISED in self.settings and any(m in SWEPT for m in self.methods)
        self._draws = defaultdict(list)
        for row in rows:
            self._draws[tuple(row[key] for key in _KEYS)].append(row["accuracy"])

    def draws(self, method: str, setting: str, *pairs: Pair) -> list[float]:
        """Return every draw's accuracy on these pairs, in the same order for each method."""
        return [value for s, t in pairs for value in self._draws[method, setting, s, t]]

    def mean(self, method: str, setting: str, *pairs: Pair) -> float:
        """Return the mean over the draws on these pairs, or NaN if there are none."""
        return float(np.mean(self.draws(method, setting, *pairs) or nan))

    def published(self, method: str, setting: str, *pairs: Pair) -> float:
        """Return the paper's mean over these pairs, or NaN unless it gives every one of them."""
        row = self.protocol.name, setting, method.removesuffix("-paper")
        return float(np.mean(out.published(*row, map("→".join, pairs)) or nan))


def write_report(folder: Path, results: Results, max_test: int | None) -> None:
    summary = [
        dict(zip(_KEYS, (method, setting, *pair), strict=True))
        | {"draws": len(draws), "accuracy": np.mean(draws)}
        | {"std": out.spread(draws) if len(draws) > 1 else None}
        | {"paper": results.published(method, setting, pair)}
        for setting, method, pair in product(results.settings, results.methods, results.pairs)
        if (draws := results.draws(method, setting, pair))
    ]
    out.write_csv(folder / "draws.csv", results.rows, [*_KEYS, "draw", "accuracy"])
    out.write_csv(folder / "results.csv", summary, [*_KEYS, "draws", "accuracy", "std", "paper"])
    write_text(folder / "results.md", _markdown(results, max_test))
    if results.protocol.name == "office-caltech":
        try:
            out.save_figure(accuracy_by_target(results), folder / "figure3.png", 5)
            if results.is_swept:
                out.save_figure(accuracy_by_vocabulary(results), folder / "figure4.png", 5)
        except MissingExtraError as error:
            warnings.warn(f"the figures were not drawn: {error}", stacklevel=3)


def _markdown(results: Results, max_test: int | None) -> str:
    n_draws = len({row["draw"] for row in results.rows})
    limit = f", on at most {max_test} test images" if max_test else ""
    parts = [
        f"# {results.protocol.name}\n\nAccuracy in percent: mean ± standard deviation over "
        f"{n_draws} draws{limit}. The paper's figures are in brackets.\n"
    ]
    if any(method.endswith(FIRST_RELEASE) for method in results.methods):
        parts.append("Rows of the first release have only the draws that results.csv counts.\n")
    tables = {
        results.protocol.table: _accuracies,
        "Accuracy drop against the target's own training set": _drops,
        "Sign test: draws won–lost, and two-sided p": _sign_tests,
    }
    tabled = [method for method in results.methods if method not in SWEPT]
    sections = {}
    for (title, table), setting in product(tables.items(), results.settings):
        methods = [method for method in tabled if results.draws(method, setting, *results.pairs)]
        sections[f"{title}, {setting}"] = table(results, methods, setting) if methods else ""
    if results.is_swept:
        sections["Figure 4: in-domain / cross-domain by vocabulary size"] = _vocabularies(results)
    return "\n".join(parts + [f"## {title}\n\n{text}" for title, text in sections.items() if text])


def _accuracies(results: Results, methods: list[str], setting: str) -> str:
    def line(method: str) -> list[str]:
        each = [(method, setting, pair) for pair in results.pairs]
        cells = [out.mean_cell(results.draws(*key), results.published(*key)) for key in each]
        ours = results.mean(method, setting, *results.across)
        paper = results.published(method, setting, *results.across)
        return [method, *cells, out.mean_cell([ours], paper)]

    header = ["Method", *map("→".join, results.pairs), "Cross-domain"]
    return out.markdown_table(header, map(line, methods))


def _drops(results: Results, methods: list[str], setting: str) -> str:
    """The paper's measure of shift, in percent: 1 − (source→target) / (target→target)."""
    pairs = [(s, t) for s, t in results.across if (t, t) in results.within]

    def drops(mean: Callable[..., float], method: str) -> list[float]:
        means = [(mean(method, setting, (s, t)), mean(method, setting, (t, t))) for s, t in pairs]
        each = [100 * (1 - across / (within or nan)) for across, within in means]
        return [*each, float(np.mean(each))]

    def line(method: str) -> list[str]:
        both = zip(drops(results.mean, method), drops(results.published, method), strict=True)
        return [method, *(out.mean_cell([ours], paper, digits=0) for ours, paper in both)]

    header = ["Method", *map("→".join, pairs), "Mean"]
    return out.markdown_table(header, map(line, methods)) if pairs else ""


def _sign_tests(results: Results, methods: list[str], setting: str) -> str:
    own = [m for m in methods if m not in office_methods() and not m.endswith(FIRST_RELEASE)]
    claims = _CLAIMS | {method: ["NBNN", "DA-NBNN"] for method in own}
    columns = {"→".join(pair): [pair] for pair in results.across} | {"All": results.across}

    def cell(method: str, rival: str, pairs: list[Pair]) -> str:
        test = sign_test(*(results.draws(name, setting, *pairs) for name in (method, rival)))
        return "{}–{}, {:.1g}".format(*test)

    rows = [
        [f"{method} against {rival}", *(cell(method, rival, pairs) for pairs in columns.values())]
        for method, rivals in claims.items()
        for rival in rivals
        if results.across and method in methods and rival in methods
    ]
    return out.markdown_table(["Methods", *columns], rows) if rows else ""


def sign_test(first: list[float], second: list[float]) -> tuple[int, int, float]:
    """Return wins, losses, and the two-sided p of their being equally likely. Ties are dropped."""
    wins, losses = np.greater(first, second).sum(), np.less(first, second).sum()
    return wins, losses, binomtest(wins, wins + losses).pvalue if wins + losses else 1.0


def _vocabularies(results: Results) -> str:
    def cell(method: str) -> str:
        means = (results.mean(method, UNSUPERVISED, *g) for g in (results.within, results.across))
        return " / ".join(out.mean_cell([mean]) for mean in means)

    rows = [[method, *map(cell, names.values())] for method, names in SWEEP.items()]
    return out.markdown_table(["Words", *map(str, SWEEP["BOW"])], rows)


def accuracy_by_target(results: Results) -> Any:
    """Figure 3: one panel for each setting and target, with a group of bars for each source."""
    left_out = {*office_methods(), *SWEPT}.difference(_FIGURE_3)
    methods = [name for name in results.methods if name not in left_out] or results.methods
    others = cycle([out.BLUE, out.PINK, out.YELLOW, out.BLACK])
    colours = [_COLOURS.get(method) or next(others) for method in methods]
    targets = list(dict.fromkeys(target for _, target in results.pairs))
    panels = _panels(len(results.settings), len(targets), height=2.8)
    width, thin = 0.8 / len(methods), {"linewidth": 0.8}
    for setting, row in zip(results.settings, panels, strict=True):
        for target, panel in zip(targets, row, strict=True):
            pairs = [pair for pair in results.pairs if pair[1] == target]
            for place, (method, colour) in enumerate(zip(methods, colours, strict=True)):
                xs = np.arange(len(pairs)) - 0.4 + (place + 0.5) * width
                means = [results.mean(method, setting, pair) for pair in pairs]
                spreads = [out.spread(results.draws(method, setting, pair)) for pair in pairs]
                panel.bar(xs, means, width, yerr=spreads, error_kw=thin, color=colour, label=method)
            panel.set_xticks(range(len(pairs)), map("→".join, pairs))
        row[0].set(ylabel=f"{setting}\naccuracy (%)", ylim=(0, 100))
    return panels[0, 0].figure


def accuracy_by_vocabulary(results: Results) -> Any:
    """Figure 4: BOW against its vocabulary size, with the methods that have none as level lines."""
    groups = {"Source → source": results.within, "Source → target": results.across}
    groups = {title: pairs for title, pairs in groups.items() if pairs}
    sizes, (panels,) = list(SWEEP["BOW"]), _panels(1, len(groups), height=3.2)
    for (title, pairs), panel in zip(groups.items(), panels, strict=True):
        for method, label in (("BOW", "BOW, 1-NN"), ("BOW-SVM", "BOW, SVM")):
            means = [results.mean(name, UNSUPERVISED, *pairs) for name in SWEEP[method].values()]
            panel.plot(sizes, means, "o-", color=_COLOURS[method], label=label)
        for method in ("NBNN", "DA-NBNN"):
            if method in results.methods:
                mean = results.mean(method, UNSUPERVISED, *pairs)
                panel.axhline(mean, linestyle="--", color=_COLOURS[method], label=method)
        panel.set(title=title, xlabel="visual words", xscale="log")
        panel.set_xticks(sizes, map(str, sizes))
        panel.minorticks_off()
    panels[0].set(ylabel="unsupervised accuracy (%)", ylim=(0, None))
    return panels[0].figure


def _panels(n_rows: int, n_columns: int, height: float) -> Any:
    return out.panels(n_rows, n_columns, (max(3.4 * n_columns, 6.8), height * n_rows), sharey=True)
