"""The Python calls that the docs show, or that a release's did, do what they say there.

Arguments go by the docs' names, so that renaming one fails here.
"""

import copy
from dataclasses import asdict
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy.io import savemat
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.manifold import Isomap
from sklearn.pipeline import make_pipeline

import nearclass as nc
from toy_classes import write_xlsa, xlsa_variables, zero_shot_problem
from toy_domains import toy_domain
from toy_images import PATTERNS, toy_image, write_domain
from toy_names import write_clip

# Classes of eight rows are enough to try a call, but too small for adapting to be sure to help.
pytestmark = pytest.mark.filterwarnings("ignore::nearclass.trust.AdaptationWarning")

PROBLEM = zero_shot_problem(12, 3, n_attributes=4, width=12, per_class=8, noise=0.3, quirk=0.1)
# Some baselines take only histograms, so each column is split into its two signs.
X, MIXED = (np.hstack([rows, -rows]).clip(0) for rows in (PROBLEM.X, PROBLEM.X_test))
Y, MIXED_Y = PROBLEM.y, PROBLEM.y_test
BATCH, BATCH_Y = MIXED[~PROBLEM.novel], MIXED_Y[~PROBLEM.novel]
BAGS, BAG_LABELS = toy_domain(0, per_class=8)
TRUTH = np.repeat(PATTERNS, 2).tolist()

DESCRIBED = {"class_attributes": PROBLEM.attributes}
SEEDED = {"random_state": 1}
SOLVER = {"max_iter": 3, "n_components": 8, "max_memory_gb": 1.0, "n_jobs": 1}
EPOCHS = DESCRIBED | SEEDED | {"penalty": 1e-3, "n_epochs": 10}
BATCHES = DESCRIBED | SEEDED | {"n_batches": 60}
PARAMETERS = {
    "NameClassifier": SEEDED
    | {"class_embeddings": dict(enumerate(X[::8])), "logit_scale": 50.0, "extra_columns": 0},
    "PrototypeClassifier": SEEDED | {"shrinkage": 0.5, "normalize": False, "step": 0.5},
    "NBNN": {"local_neighbors": 10, "n_components": 8, "n_jobs": 1},
    "I2CDML": SOLVER | {"trade_off": 0.4},
    "DANBNN": SOLVER
    | {"n_rounds": 2, "per_class": 1, "lambda_s": 0.4, "lambda_t": 0.6, "gamma_step": 0.2}
    | {"as_published": False, "progress": False},
    "ZeroShotClassifier": DESCRIBED
    | SEEDED
    | {"shrinkage": 1.0, "normalize": False, "ridge": 0.1, "handicap": 0.0, "step": 0.5},
    "RelationalZSL": DESCRIBED
    | SEEDED
    | {"gamma": 0.01, "calibration": "shifted", "rho": 0.0, "weight_decay": 1e-3}
    | {"group_weight": 0.2, "n_steps": 2, "n_hidden": 16, "max_epochs": 3000},
    "BOW": SEEDED | {"classifier": None, "n_words": 24},
    "MATCH": {"power": 8},
    "NearestNeighbour": {},
    "IntersectionSVM": {"C": 10.0},
    "PCAT": {"n_components": 4},
    "SGF": {"n_components": 4, "n_subspaces": 3},
    "GFK": {"n_components": 4},
    "CrossDomainMetric": {"gamma": 0.5, "max_steps": 50},
    "ESZSL": DESCRIBED | {"feature_penalty": 0.1, "attribute_penalty": 0.1},
    "SAE": DESCRIBED | {"encoder_weight": 1.0, "space": "attributes"},
    "DAP": DESCRIBED | {"C": 1.0},
    "IAP": DESCRIBED | {"C": 1.0},
    "ConSE": DESCRIBED | {"C": 1.0, "n_top": 3},
    "BilinearRanking": EPOCHS | {"loss": "sje"},
    "LATEM": EPOCHS | {"n_maps": 3},
    "SYNC": EPOCHS | {"width": 0.5},
    "GFZSL": DESCRIBED | {"mean_penalty": 0.1, "variance_penalty": 10.0},
    "CMT": BATCHES | {"penalty": 1e-3, "n_hidden": 32},
    "SSE": BATCHES | {"smoothing": 0.5, "penalty": 1e-3},
    "SR": BATCHES
    | {"threshold": 0.1, "relation_weight": 0.5, "reconstruction_weight": 0.2, "n_hidden": 32},
}
RECOMMENDED = ["NameClassifier", "PrototypeClassifier", "ZeroShotClassifier"]
ZERO_SHOT = [name for name, parameters in PARAMETERS.items() if "class_attributes" in parameters]
FEW = [label if n % 8 == 0 else None for n, label in enumerate(BATCH_Y)]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARCLASS_CACHE", str(tmp_path.parent / "cache"))


@cache
def _fitted(name):
    cls = getattr(nc, name, None) or getattr(nc.baselines, name)
    return cls(**PARAMETERS[name]).fit(X=X, y=Y)


def fitted(name):
    return copy.deepcopy(_fitted(name))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_classifier_fits_adapts_predicts_and_is_saved(name):
    model = fitted(name)
    if name not in ZERO_SHOT or name == "ZeroShotClassifier":
        model.adapt(X=BATCH, y=FEW)
    nc.save(model=model, path="model.npz")
    model, domain = nc.load(path="model.npz"), {"sample_domain": np.full(len(BATCH), -1)}
    for key, value in PARAMETERS[name].items():
        assert isinstance(value, dict) or model.get_params()[key] == value
    labels = model.predict(X=BATCH, **domain)
    assert model.score(X=BATCH, y=BATCH_Y, **domain) == np.mean(labels == BATCH_Y) > 0.3
    for method in (model.predict_proba, model.decision_function):
        assert model.classes_[method(X=BATCH, **domain).argmax(axis=1)].tolist() == labels.tolist()
    assert model.n_features_in_ == 24


@pytest.mark.parametrize("name", ["PrototypeClassifier", "ZeroShotClassifier", "DANBNN", "GFK"])
def test_sample_domain_adapts_to_the_rows_below_0(name):
    rows, labels = np.vstack([X, BATCH]), np.r_[Y, [-1] * len(BATCH)]
    model = clone(fitted(name)).fit(X=rows, y=labels, sample_domain=np.repeat([1, -2], len(X)))
    assert_close(model.predict_proba(BATCH), fitted(name).adapt(BATCH).predict_proba(BATCH))


@pytest.mark.parametrize("name", ZERO_SHOT)
def test_a_zero_shot_model_chooses_among_some_classes_and_adds_more(name):
    model = fitted(name)
    model.add_classes(class_attributes={15: np.array([3.0, -3, 3, -3])})
    assert model.classes_[~model.seen_].tolist() == [12, 13, 14, 15]
    for among, allowed in {"seen": model.seen_, "unseen": ~model.seen_}.items():
        assert set(model.predict(MIXED, among=among)) <= set(model.classes_[allowed])
        assert_close(model.predict_proba(MIXED, among=among)[:, allowed].sum(axis=1), 1)


def test_the_first_parameters_go_by_position():
    assert nc.DANBNN(3).n_rounds == 3
    assert nc.RelationalZSL(PROBLEM.attributes, "auto").gamma == "auto"
    assert nc.zeroshot.RelationalZSL is nc.RelationalZSL
    assert nc.zeroshot.ZeroShotClassifier is nc.ZeroShotClassifier


@pytest.mark.parametrize("name", RECOMMENDED)
def test_a_recommended_model_takes_proportions_and_reports(name):
    model, batch = fitted(name), BATCH[BATCH_Y < 6]
    if name == "NameClassifier":
        model.fit()  # examples are labels, which count whatever the proportions say
    before = model.predict_proba(MIXED)
    with pytest.warns(nc.trust.StrayRowsWarning) as caught:
        model.adapt(
            np.vstack([batch, np.full(24, -9999)]), class_proportions=dict.fromkeys(range(6), 1)
        )
    warning = caught.pop(nc.trust.StrayRowsWarning).message
    assert list(warning.rows) == list(model.check_.stray_rows) == [48]
    assert set(model.predict(batch)) == set(range(6))
    assert isinstance(model.check_, nc.trust.AdaptationCheck)
    fields = "estimated_accuracy stayed_put domain_gap changed overturned collapsed probably_hurt"
    assert set(fields.split()) <= set(asdict(model.check_))
    assert "object at" not in str(model.adaptation_)
    assert np.median(model.score_samples(X=batch)) == pytest.approx(1, abs=0.3)
    assert nc.trust.is_unknown(model=model, X=[batch[0], np.full(24, -9999)]).tolist() == [0, 1]
    assert_close(nc.trust.unadapted(model=model).predict_proba(MIXED), before)


@pytest.mark.parametrize("name", [*RECOMMENDED, "DANBNN"])
def test_suggested_items_get_their_labels(name):
    model = fitted(name).adapt(BATCH)
    rows = nc.trust.worth_labelling(model=model, X=BATCH, n=3)
    labels = (BATCH_Y[rows] + 1) % 12
    assert model.partial_fit(X=BATCH[rows], y=labels).predict(BATCH[rows]).tolist() == [*labels]
    assert len(set(rows) | set(nc.trust.worth_labelling(model, BATCH))) == 13


@pytest.mark.parametrize("as_published", [False, True])
def test_the_nbnn_family_shows_its_distances_metrics_and_rounds(as_published, capsys):
    nbnn = nc.NBNN().fit(BAGS[1:], BAG_LABELS[1:])
    distances = nbnn.descriptor_distances(bag=BAGS[0])
    assert distances.shape == (len(BAGS[0]), 3)
    assert nbnn.classes_[distances.sum(axis=0).argmin()] == nbnn.predict(BAGS[:1])
    model = nc.DANBNN(n_rounds=2, as_published=as_published, progress=True).fit(BAGS, BAG_LABELS)
    model.adapt(toy_domain(1, per_class=8)[0])
    assert capsys.readouterr().err
    first, _ = model.history_
    assert min(first["objective"], first["active_triplets"], len(first["added"])) > 0
    assert (len(first["removed"]) > 0) == as_published
    for learner in (model, nc.I2CDML().fit(BAGS, BAG_LABELS)):
        maps = learner.components_
        assert_close(maps.transpose(0, 2, 1) @ maps, learner.get_mahalanobis_matrix())


def test_visual_words_make_a_histogram_of_each_bag():
    counts = nc.baselines.VisualWords(n_words=5, random_state=1).fit(BAGS).transform(BAGS)
    assert counts.shape == (24, 5)
    assert_close(counts.sum(axis=1), 1)


def test_the_likeliest_classes_and_unknown():
    model = fitted("PrototypeClassifier")
    labels, probabilities = nc.trust.top_k(model=model, X=MIXED, k=2)
    assert_close(probabilities, -np.sort(-model.predict_proba(MIXED))[:, :2])
    threshold = np.median(probabilities[:, 0])
    found = nc.trust.predict_or_unknown(model=model, X=MIXED, threshold=threshold, unknown=-7)
    assert found.tolist() == np.where(probabilities[:, 0] < threshold, -7, labels[:, 0]).tolist()
    assert issubclass(nc.trust.AdaptationWarning, UserWarning)


def test_an_audit_a_certificate_and_counts():
    model = fitted("PrototypeClassifier")
    audit = nc.trust.audit(model=model, X=BATCH, y=BATCH_Y, level=0.9)
    assert audit.low < audit.accuracy == model.score(BATCH, BATCH_Y) <= audit.high
    assert audit.interval == (audit.low, audit.high)
    assert (audit.level, audit.n_items, audit.n_taught) == (0.9, 96, 0)

    sample = {"model": model, "X": BATCH, "y": np.where(np.arange(96) % 2, BATCH_Y, None)}
    promise = nc.trust.certificate(**sample, accuracy=0.8, level=0.9)
    assert (promise.accuracy, promise.level, promise.n_sampled) == (0.8, 0.9, 48)
    assert promise.accepted.mean() > 0.8
    assert promise.accepted.tolist() == nc.trust.certify(**sample, accuracy=0.8, level=0.9).tolist()
    too_strict = nc.trust.certificate(**sample)
    assert min(too_strict.more_answers, too_strict.expected) > 0

    counts = nc.trust.count(**sample, level=0.9)
    assert list(counts.classes) == list(range(12))
    assert ((counts.low <= 8) & (counts.high >= 8)).all()
    assert_close([counts.estimate.sum(), counts.predicted.sum()], 96)
    assert (counts.level, counts.n_sampled, counts.n_others) == (0.9, 48, 0)
    assert list(counts.table()) == ["class", "estimate", "low", "high", "predicted"]
    pytest.importorskip("matplotlib")
    assert counts.plot().axes


@pytest.mark.parametrize(
    ("metric", "method", "scores"),
    [
        ("l2", "kdtree", cdist(BATCH, X, "sqeuclidean")),
        ("ip", "scan", BATCH @ X.T),
        ("cosine", "auto", 1 - cdist(BATCH, X, "cosine")),
    ],
)
def test_search(metric, method, scores):
    options = {"metric": metric, "method": method, "groups": Y, "n_jobs": 1}
    sign = 1 if metric == "l2" else -1
    order = np.argsort(np.where(BATCH_Y[:, None] == Y, np.inf, sign * scores))[:, :3]
    best = np.take_along_axis(scores, order, axis=1)
    nc.save(nc.Index(reference=X, **options), "index.npz")
    index, asked = nc.load("index.npz"), {"queries": BATCH, "exclude": BATCH_Y}
    for found, rows in (nc.knn(reference=X, k=3, **asked, **options), index.search(k=3, **asked)):
        assert (found.dtype, rows.dtype) == (np.float32, np.int64)
        assert rows.tolist() == order.tolist()
        assert_close(found, best)
    _, within = index.search_radius(radius=best[:, 1:].mean(axis=1), **asked)
    assert [list(rows) for rows in within] == order[:, :2].tolist()
    index.remove(rows=np.arange(96))
    assert (
        index.add(points=X[:1], groups=[0]).tolist() == index.search(X[:1])[1][0].tolist() == [96]
    )


def test_neighbors_transformer_stands_in_for_scikit_learns():
    graph = nc.NeighborsTransformer(mode="distance", n_neighbors=40, metric="euclidean", n_jobs=1)
    isomap = Isomap(n_neighbors=40, metric="precomputed")
    assert make_pipeline(graph, isomap).fit_transform(X).shape == (96, 2)
    assert graph.n_samples_fit_ == 96
    assert_close(graph.kneighbors(BATCH)[0], np.sort(cdist(BATCH, X))[:, :40])
    assert graph.kneighbors_graph(BATCH, n_neighbors=2).sum() == 2 * 96


def test_show_config(capsys):
    nc.show_config()
    assert nc.__version__ in capsys.readouterr().out


def test_the_kernels_agree_with_each_other():
    kernels, codes = nc.kernels, np.unique(BAG_LABELS, return_inverse=True)[1]
    bags, stacked = toy_domain(1, per_class=1)[0], np.vstack(BAGS)
    metrics = kernels.project_psd(metrics=np.tile(np.diag([2.0, 1, 1, 1, 1, -1]), (3, 1, 1)))
    assert_close(metrics[0], np.diag([2, 1, 1, 1, 1, 0]))
    owners, apart = np.repeat(codes, [len(bag) for bag in BAGS]), cdist(np.vstack(bags), stacked)
    rows = np.stack([np.where(owners == c, apart, np.inf).argmin(axis=1) for c in range(3)], axis=1)

    whole = kernels.image_to_class_distances(
        bags=bags, reference_bags=BAGS, y=BAG_LABELS, metrics=metrics
    )
    each = kernels.mahalanobis_distances(X=np.vstack(bags), Y=stacked, metrics=metrics, rows=rows)
    assert_close(each[: len(bags[0])].sum(axis=0), whole[0])
    scatters = kernels.residual_scatters(bags=bags, reference=stacked, rows=rows)
    loss = kernels.triplet_loss(scatters=scatters, y=[0, 1, 2], metrics=metrics)
    hinges = np.maximum(0, 1 + whole.diagonal()[:, None] - whole)[~np.eye(3, dtype=bool)]
    assert isinstance(loss, kernels.TripletLoss)
    assert_close(loss.value, (whole.trace() + hinges.sum()) / 2)
    assert (loss.n_active, loss.gradient.shape) == (np.count_nonzero(hinges), metrics.shape)
    matches = kernels.match_kernel(bags_a=bags, bags_b=BAGS, power=2)
    assert_close(matches[1, 2], np.mean((bags[1] @ BAGS[2].T) ** 2))


def test_the_steps_of_relational_zero_shot_learning():
    steps, attributes = nc.zeroshot, np.array([*PROBLEM.attributes.values()])
    means, images = X.reshape(12, 8, 24).mean(axis=1), MIXED[PROBLEM.novel]
    embedding = steps.fit_embedding(attributes=attributes[:12], means=means, counts=np.full(12, 8))
    assert isinstance(embedding, steps.Embedding)
    placed = embedding(attributes)
    assert cdist(placed[:12], means).argmin(axis=1).tolist() == list(range(12))

    match = steps.solve_correspondence(descriptors=placed[12:], images=images)
    assert isinstance(match, steps.Correspondence)
    assert match.gap < match.objective
    assert match.n_steps >= 1
    moved = steps.move_descriptors(descriptors=placed[12:], images=images, matrix=match.matrix)
    assert np.mean(12 + cdist(images, moved).argmin(axis=1) == MIXED_Y[PROBLEM.novel]) > 0.9

    distances, seen = np.array([[1.0, 4], [2, 3]]), np.array([True, False])
    gamma = steps.choose_gamma(distances=distances, codes=np.arange(2), seen=seen)
    assert 1.5 < gamma < 4
    assert_close(steps.calibrate(distances=distances, seen=seen, gamma=2), [[2, 4], [4, 3]])


def test_scores():
    evaluation, labels = nc.evaluation, {"y_true": [0, 0, 1, 2], "y_pred": [0, 1, 1, 2]}
    assert evaluation.per_class_accuracy(**labels) == pytest.approx(2.5 / 3)
    scores = evaluation.generalized_scores(**labels, seen_classes=[0])
    assert isinstance(scores, evaluation.GeneralizedScores)
    assert_close([scores.seen, scores.unseen, scores.harmonic_mean], [0.5, 1, 2 / 3])
    curve = evaluation.seen_unseen_curve(
        y_true=[0, 1], scores=np.eye(2), classes=[0, 1], seen_classes=[0]
    )
    assert isinstance(curve, evaluation.SeenUnseenCurve)
    assert (max(curve.seen), max(curve.unseen), curve.area) == (1, 1, 1)
    assert evaluation.hubness(y_pred=[0, 0, 0, 1], classes=[0, 1, 2, 3]) > 0.5


def test_a_method_of_your_own_stands_beside_the_papers():
    methods = nc.evaluation.office_methods()
    names = "BOW PCA_T SGF GFK Metric MATCH NBNN I2CDML DA-NBNN-paper DA-NBNN"
    assert set(names.split()) <= set(methods)
    methods = {"NBNN": methods["NBNN"], "Local NBNN": nc.NBNN(local_neighbors=10)}
    data = {domain: toy_domain(seed, per_class=24) for seed, domain in enumerate("ACW")}
    rows = nc.evaluation.reproduce_office(
        protocol="office-caltech", data=data, methods=methods, pairs=["A-W"], draws=1, output="mine"
    )
    assert sorted(row["method"] for row in rows) == ["Local NBNN"] * 2 + ["NBNN"] * 2
    assert min(row["accuracy"] for row in rows) > 50
    assert "Local NBNN" in Path("mine/results.csv").read_text()

    data = nc.io.read_xlsa(folder=write_xlsa(Path("xlsa"), *xlsa_variables(PROBLEM)))
    assert isinstance(data, nc.io.ZeroShotData)
    mine = nc.ZeroShotClassifier(data.attributes, normalize=False, step=0.5)
    rows = nc.evaluation.reproduce_zero_shot(data=data, methods={"Mine": mine}, output="zero-shot")
    assert [row["protocol"] for row in rows] == ["inductive", "oracle", "mixed"]
    assert min(row["H"] for row in rows) > 50


TABLE = "photo,kind,u,v,cost\na.jpg,猫,0.5,1,7.5\nb.jpg,狗,2,3.5,8\nc.jpg,猫,4,5,9\n"
ROLES = {"label_column": "kind", "item_column": "photo", "ignore_columns": ["cost"]}
ROWS = [[0.5, 1], [2, 3.5], [4, 5]]


def test_tables_are_read_with_their_options():
    Path("t.csv").write_bytes(TABLE.encode("gbk"))
    options = ROLES | {"header": True, "encoding": "gbk"}
    data = nc.io.read_features(path="t.csv", feature_columns=["u"], **options)
    assert isinstance(data, nc.io.FeatureSet)
    assert (data.features.tolist(), data.columns, data.path) == (ROWS, ["u", "v"], Path("t.csv"))
    assert (data.items, data.labels) == (["a.jpg", "b.jpg", "c.jpg"], ["猫", "狗", "猫"])
    assert "'cost'" in str(data.reading)
    assert nc.io.read_labels(path="t.csv", **options) == (data.items, data.labels)
    assert nc.io.match_labels(data=data, file="t.csv", **options) == data.labels
    attributes = nc.io.read_attributes(
        "t.csv", label_column="photo", ignore_columns=["kind", "cost"], header=True, encoding="gbk"
    )
    assert [attributes[item].tolist() for item in data.items] == ROWS

    model = nc.NBNN()
    model.fit(nc.io.match_columns(data=data, model=model), data.labels)
    Path("later.csv").write_text("V,cost,kind,U,photo\n1,0,x,0.5,d.jpg\n")
    Path("other.csv").write_text("p,q\n0.5,1\n")
    for path, options in (("later.csv", {}), ("other.csv", {"by_position": True})):
        later = nc.io.read_features(path, model=model, **options)
        assert np.asarray(nc.io.match_columns(later, model)).tolist() == ROWS[:1]


def test_arrays_are_read_with_their_options():
    savemat("a.mat", {"mine": np.transpose(ROWS), "X": np.eye(3)})
    assert nc.io.read_mat(path="a.mat")["mine"].shape == (2, 3)
    data = nc.io.read_features("a.mat", array="mine", items_in="columns")
    assert data.features.tolist() == ROWS
    assert list(nc.io.read_attributes("a.mat", array="X", count_from=0)) == [0, 1, 2]
    Path("numbered.csv").write_text("index,label\n1,a\n2,b\n")
    assert nc.io.match_labels(data, "numbered.csv", count_from=0) == [None, "a", "b"]
    assert nc.io.match_labels(data, "numbered.csv", count_from=1) == ["a", "b", None]
    Path("named.csv").write_text("item,label\nz.jpg,a\ny.jpg,b\nx.jpg,a\n")
    assert nc.io.match_labels(data, "named.csv", by_order=True) == ["a", "b", "a"]

    nc.io.write_bags(path="photos.bags", bags=iter(BAGS))
    model = nc.NBNN().fit(BAGS, BAG_LABELS)
    with joblib.parallel_config(n_jobs=2):
        assert model.predict(nc.io.open_bags(path="photos.bags")).tolist() == BAG_LABELS.tolist()


def test_names_and_folders_are_read():
    Path("names.csv").write_text("class,description\nglass,a bottle\nglass,a jar\ntin,a can\n")
    assert nc.io.read_names(path="names.csv") == {"glass": ["a bottle", "a jar"], "tin": ["a can"]}
    assert nc.io.match_names(names=["a_b"], known=["A B", "c"]) == {"a_b": "A B"}
    for site in ("north", "south"):
        write_domain(Path("photos", site), 1)
    Path("photos/notes.txt").touch()
    folder = nc.io.list_images(folder="photos", class_folder="inner")
    assert isinstance(folder, nc.io.ImageFolder)
    assert (folder.items[0], folder.paths[0].name) == ("north/dots/0.png", "0.png")
    assert (folder.labels, len(folder.ignored)) == ([*PATTERNS] * 2, 1)
    assert set(nc.io.list_images("photos", class_folder="outer").labels) == {"north", "south"}
    Path("labels.csv").write_text("item,label\ncamA/north/dots/0.png,a\n")
    assert nc.io.match_labels(folder, "labels.csv", labels_folder="camA") == ["a", *[None] * 5]
    assert nc.io.read_image(source=folder.paths[0]).mode == "RGB"
    with pytest.raises(nc.io.UnusableImageError):
        nc.io.read_image("photos/notes.txt")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip")


@pytest.fixture
def photos():
    return nc.io.list_images(write_domain(Path("photos"), 2))


@pytest.mark.parametrize(
    ("name", "needs", "options", "width"),
    [
        ("RootSIFT", "cv2", {"threshold": 0.01}, 128),
        ("SURF", "mahotas", {"threshold": 0.2, "upright": True, "n_octaves": 3, "margin": 40}, 64),
        ("SURF", "mahotas", {"upright": False}, 64),
    ],
)
def test_local_descriptors(photos, name, needs, options, width):
    pytest.importorskip(needs)
    shared = {"width": 200, "max_points": 9, "scale": (0, 4000), "cache": False}
    extractor = getattr(nc.features, name)(**shared, **options).fit(photos.paths)
    assert isinstance(extractor, nc.features.Extractor)
    assert extractor.scale_ == (0, 4000)
    found = extractor.extract(X=[b"no image", photos.paths[2], toy_image("rings", [0, 1, 0])])
    assert isinstance(found, nc.features.Extraction)
    assert (list(found.usable), list(found.problems)) == ([1, 2], [0])
    assert [bag.shape for bag in found.features] == [(9, width)] * 2
    assert_close(extractor.transform(X=photos.paths[2:3])[0], found.features[1])
    assert {len(part) for part in extractor.locate(image=photos.paths[2])} == {9}

    model = nc.features.ImageClassifier(extractor=extractor, classifier=nc.NBNN())
    assert model.fit(photos.paths, photos.labels).predict(photos.paths).tolist() == TRUTH
    assert (type(model.extractor_), type(model.classifier_)) == (type(extractor), nc.NBNN)
    assert nc.features.vote_picture(model=model, image=photos.paths[2]).mode == "RGB"


def test_networks(photos, clip):
    options = {"crop": True, "scale": "each", "device": "cpu", "precision": "float32"}
    network = nc.features.DeepFeatures(model=clip, output="embedding", cache=False, **options)
    rows = network.fit().transform(photos.paths)
    assert clone(network).set_params(output="patches").transform(photos.paths)[0].shape[0] == 576
    both = nc.features.JoinedFeatures(first=clip, second=clip, cache=False, **options).fit()
    assert_close(both.transform(photos.paths), np.hstack([rows, rows]))

    described = both.encode_names(names={"d": ["dots"], "r": ["rings"]}, templates=["a {}"])
    assert_close(described["r"], network.encode_names(["rings"], templates=["a {}"])["rings"])
    names = nc.NameClassifier(both.encode_names(PATTERNS), extra_columns=both.extra_columns_)
    model = nc.features.ImageClassifier(both, names).fit().adapt(photos.paths)
    assert model.predict(photos.paths).tolist() == TRUTH
    assert model.check_.stayed_put
    assert str(model.adaptation_) == str(model.classifier_.adaptation_)
    assert model.score_samples(photos.paths).shape == (6,)
    assert model.partial_fit(photos.paths[:1], ["new"]).predict(photos.paths[:1]) == ["new"]


@pytest.mark.parametrize("kind", ["folder", "listed", "file", "read"])
def test_the_steps_on_photos_take_images_in_every_form(photos, clip, kind):
    network = nc.features.DeepFeatures(clip)
    data = nc.photos.embed(
        extractor=network, images=photos, path="p.npz", labels=[*"aabbcc"], progress=True
    )
    read = nc.io.read_features("p.npz")
    assert read.labels == data.labels == [*"aabbcc"]
    assert [path.resolve() for path in read.paths] == [path.resolve() for path in photos.paths]
    assert (len(set(read.digests)), clip.name in read.extractor) == (6, True)

    images = {"folder": "photos", "listed": photos, "file": "p.npz", "read": read}[kind]
    model = nc.features.ImageClassifier(network, nc.NameClassifier(network.encode_names(PATTERNS)))
    given = {"model": model.fit(), "images": images, "progress": True}
    counts = nc.photos.count(**given, labels=dict(zip(photos.items, TRUTH, strict=True)), level=0.9)
    assert (counts.estimate.tolist(), counts.level) == ([2, 2, 2], 0.9)
    nc.photos.review(**given, path="review.html")
    assert "squares/1.png" in Path("review.html").read_text(encoding="utf-8")
    Path("corrections.csv").write_text("item,label\ndots/0.png,rings\n")
    nc.photos.update(**given, labels="corrections.csv")
    table = nc.photos.predict(**given, top=2, flag_unknown=False, unknown_below=0.1, among="all")
    assert (table["item"], table["label"][0]) == (photos.items, "rings")

    options = {"folder": "sorted", "link": True, "flag_unknown": False, "unknown_below": 0.1}
    places = nc.photos.sort(**given, **options, dry_run=True)
    assert not Path("sorted").exists()
    assert nc.photos.sort(**given, **options) == places
    assert [places[item].parent.name for item in photos.items] == table["label"]
    assert all(place.is_symlink() for place in places.values())


def test_a_live_review_says_its_address(photos, clip, monkeypatch):
    waitress, ports, said = pytest.importorskip("waitress.server"), [], []
    monkeypatch.setattr(waitress.BaseWSGIServer, "run", lambda s: ports.append(s.effective_port))
    nc.save(nc.photos.fit(names=PATTERNS, features=clip), "model.npz")
    nc.photos.review("model.npz", "photos/", audit=3, port=0, browser=False, say=said.append)
    assert said[-1].startswith(f"http://127.0.0.1:{ports[0]}/")


@pytest.mark.filterwarnings("ignore:these classes have no embedding")
def test_photos_fit_update_and_sort_take_their_keywords(photos, clip):
    network = {"features": clip, "precision": "float32", "scale": "each", "progress": True}
    Path("some.csv").write_text("item,label\ndots/0.png,dots\nsquares/0.png,boxes\n")
    Path("few.csv").write_text("item,label\nrings/0.png,dots\n")
    model = nc.photos.fit(
        labelled="photos",
        labels="some.csv",
        names="dots,rings",
        new_classes=["boxes"],
        templates=["a photo of a {}"],
        adapt="photos",
        target_labels="few.csv",
        method="names",
        random_state=3,
        **network,
    )
    assert model.predict(photos.paths[::2]).tolist() == ["dots", "dots", "boxes"]
    assert (model.classifier_.random_state, model.extractor_.precision) == (3, "float32")

    nc.save(model, "model.npz")
    edits = {"rename": {"boxes": "tiles"}, "drop": ["rings"], "new_classes": ["hoops"]}
    nc.photos.update("model.npz", "photos", {"item": ["rings/1.png"], "label": ["hoops"]}, **edits)
    assert sorted(nc.load("model.npz").classes_) == ["dots", "hoops", "tiles"]

    Path("classes.csv").write_text("class,size,hollow\ndots,1,0\nrings,3,1\nsquares,3,0\no,1,1\n")
    with pytest.warns(UserWarning, match="seen classes"):
        model = nc.photos.fit(["photos"], attributes="classes.csv", **network)
    assert nc.photos.predict(model, "photos", among="unseen")["label"] == ["o"] * 6
    sample = dict(zip(photos.items, TRUTH, strict=True))
    places = nc.photos.sort(model, "photos", "sorted", accuracy=0.5, labels=sample)
    assert [places[item].parent.name for item in photos.items] == TRUTH
