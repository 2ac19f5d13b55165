import csv
import json
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

from nearclass.baselines import ESZSL
from nearclass.cli import main
from nearclass.evaluation import reproduce_zero_shot
from nearclass.evaluation.protocols import output
from nearclass.evaluation.protocols.zero_shot import protocol, studies
from nearclass.evaluation.protocols.zero_shot.protocol import PRESETS
from nearclass.evaluation.protocols.zero_shot.report import recognise
from nearclass.io import read_xlsa
from toy_classes import write_xlsa, xlsa_variables, zero_shot_problem

P = zero_shot_problem(12, 4, n_attributes=4, width=12, per_class=10, noise=0.5, quirk=0.2)
BASELINES = "DAP IAP ConSE CMT SSE LATEM ALE DeViSE SJE ESZSL SYNC SAE GFZSL SR".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_xlsa(tmp_path_factory.mktemp("toy"), *xlsa_variables(P))


def read_results(folder):
    with (folder / "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_command_writes_every_table_and_figure(folder, tmp_path, capsys, monkeypatch):
    image = pytest.importorskip("matplotlib.image")
    for name, fewer in {"TRIALS": 2, "_RHOS": (0.0, 0.1), "_SEEN_SHARES": (0.5,)}.items():
        monkeypatch.setattr(studies, name, fewer)
    for name in ("CMT", "SSE", "SR"):
        make, grid = protocol._BASELINES[name]
        monkeypatch.setitem(protocol._BASELINES, name, (partial(make, n_batches=40), grid))
    assert not main(["reproduce", "zero-shot", str(folder), "-o", str(tmp_path), "--figures"])
    rows = read_results(tmp_path)
    assert list(rows[0]) == ["method", "protocol", "tr", "u", "s", "H"]
    protocols = {row["method"]: row["protocol"] for row in rows}
    assert len(protocols) == len(rows) == 24
    assert list(protocols)[:14] == BASELINES
    assert [protocols[name] for name in ("DEM", "RC", "RA", "RAC", "RA-mixed")] == [
        *["inductive"] * 2,
        *["oracle"] * 2,
        "mixed",
    ]
    for row in rows:
        tr, u, s, harmonic = (float(row[key]) for key in ("tr", "u", "s", "H"))
        assert tr >= max(u, 50)
        assert harmonic == pytest.approx(2 * u * s / (u + s), abs=1e-3)
    assert "## Table II" in capsys.readouterr().out
    for number in ("3", "4", "5", "6-7", "8", "9"):
        assert image.imread(tmp_path / f"figure{number}.png").std() > 0


def test_a_run_resumes_and_refuses_other_settings(folder, tmp_path, monkeypatch):
    first = reproduce_zero_shot(folder, methods=["eszsl"], output=tmp_path)
    monkeypatch.setattr(ESZSL, "fit", None)
    assert reproduce_zero_shot(folder, methods=["ESZSL", "SAE"], output=tmp_path)[:1] == first
    assert [row["method"] for row in read_results(tmp_path)] == ["ESZSL", "SAE"]
    with pytest.raises(ValueError, match="seed was 0, now 1"):
        reproduce_zero_shot(folder, methods=["SAE"], seed=1, output=tmp_path)


def test_a_folder_refuses_a_method_with_other_attributes_or_steps(folder, tmp_path):
    data = read_xlsa(folder)
    squared = {name: row**2 for name, row in data.attributes.items()}

    def run(attributes=data.attributes, inner=data.attributes, **parameters):
        methods = {"plain": ESZSL(attributes), "piped": make_pipeline(ESZSL(inner, **parameters))}
        return [row["H"] for row in reproduce_zero_shot(data, methods=methods, output=tmp_path)]

    first, path = run(), tmp_path / "settings.json"
    earlier = {k: v for k, v in json.loads(path.read_text()).items() if "inside" not in k}
    path.write_text(json.dumps(earlier))  # as earlier releases left it
    assert run() == run() == first
    for change in ({"attributes": squared}, {"inner": squared}, {"feature_penalty": 9.0}):
        with pytest.raises(ValueError, match="other settings"):
            run(**change)


def test_hyperparameters_are_chosen_without_test_images(folder):
    data = read_xlsa(folder)
    features = np.full_like(data.features, np.nan)
    features[data.trainval] = data.features[data.trainval]
    blind, model = replace(data, features=features), ESZSL(data.attributes)
    assert protocol._validate(model, blind, {"feature_penalty": 1.0}) > 0.5


class CountsItsBatch:
    """Not a scikit-learn estimator: right only if it adapted to exactly the unseen test rows."""

    def __init__(self, data):
        self.answers, self.n_adapted = dict(zip(data.features[:, 0], data.labels, strict=True)), 0

    def fit(self, X, y):
        self.fallback = y[0]

    def adapt(self, X):
        self.n_adapted = len(X)

    def predict(self, X):
        return [self.answers[x] if self.n_adapted == 40 else self.fallback for x in X[:, 0]]


def test_any_object_with_the_three_verbs_runs_under_each_protocol(folder):
    data = read_xlsa(folder)
    rows = reproduce_zero_shot(data, methods={"mine": CountsItsBatch(data)})
    assert [(row["method"], row["protocol"], round(row["H"])) for row in rows] == [
        ("mine", "inductive", 0),
        ("mine+adapt", "oracle", 100),
        ("mine+adapt-mixed", "mixed", 0),
    ]
    assert np.isnan(rows[0]["tr"])


def test_a_preset_brings_the_paper_s_settings(folder):
    data = read_xlsa(folder)
    chosen = protocol.paper_methods(data, PRESETS["cub"], seed=0)
    assert [chosen[name].estimator.gamma for name in ("R", "RC", "RAC")] == [None, 1.1, 0.97]
    assert chosen["R"].estimator.rho == 0
    doubled = protocol.relational_model(
        replace(data, features=2 * data.features), PRESETS["cub"], 0
    )
    assert doubled.weight_decay == pytest.approx(chosen["R"].estimator.weight_decay / 2)
    assert reproduce_zero_shot(data, methods=["RA"], preset="sun")[0]["H"] > 70


def shaped(n_seen, n_unseen, n_attributes, n_images):
    rows = np.arange(n_seen + n_unseen)
    splits = {"trainval": rows[:n_seen], "test_unseen": rows[n_seen:]}
    labels, attributes = np.resize(rows, n_images), {0: np.ones(n_attributes)}
    return SimpleNamespace(labels=labels, attributes=attributes, **splits)


def test_published_figures_go_with_the_right_data_set():
    published = partial(output.published, "zero-shot", columns=["tr", "u", "s", "H"])
    assert published(recognise(shaped(150, 50, 312, 11_788)), "RA") == [52.6, 47.6, 41.0, 44.1]
    assert recognise(shaped(40, 10, 85, 37_322)) == "awa2"
    assert np.isnan(published(recognise(shaped(40, 10, 85, 30_475)), "RA")).all()
    for data_set in PRESETS:
        for method in (*BASELINES, "DEM", "R", "RAC"):
            _, u, s, harmonic = published(data_set, method)
            assert harmonic == pytest.approx(2 * u * s / (u + s), abs=0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["GAN"]}, "'GAN'"),
        ({"preset": "mnist"}, "preset"),
        ({"figures": True}, "output"),
    ],
)
def test_bad_options_are_named(folder, options, message):
    with pytest.raises(ValueError, match=message):
        reproduce_zero_shot(folder, **options)
