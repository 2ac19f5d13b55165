"""Format 1 to format 7. Both are frozen, so this reads nothing from today's classes.

Format 1 listed each estimator's attributes, in which `adapt` had overwritten what `fit` learnt.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nearclass.store.values import Entry, Fields, Instance, check_fields

Both = tuple[Fields | None, Fields | None]  # the fitted record, and the adapted one


class State(Fields):
    """An estimator's attributes. A fitted one that its upgrade leaves `unread` is unknown."""

    def __init__(self, attributes: dict[str, Any]) -> None:
        super().__init__(attributes)
        self.unread = {name for name in attributes if name.endswith("_")}

    def __getitem__(self, name: str) -> Any:
        self.unread.discard(name)
        return super().__getitem__(name)

    def pick(self, names: str) -> Fields:
        """Return the attributes that format 7 has as fields, less their underscore."""
        return Fields({name: self[f"{name}_"] for name in names.split()})


def upgrade(value: Any, where: str = "model") -> Any:
    """Return a value of format 1 as format 7 would store it."""
    if isinstance(value, (Entry, Fields)):
        raise ValueError(f"{where} is not written in format 1")
    if type(value) is list:
        return [upgrade(part, where) for part in value]
    if not isinstance(value, Instance):
        return value
    parts = {name: upgrade(part, f"{where}.{name}") for name, part in value.state.items()}
    state = State(_LATER.get(value.name, {}) | parts)
    if value.name in _RECORDS.split():
        return Fields(state)
    if value.name not in _ESTIMATORS:
        raise ValueError(f"it names {value.name!r}, which is not a class of this version")
    tag, to_records = _ESTIMATORS[value.name]
    parameters = {name: part for name, part in state.items() if name not in state.unread}
    records = to_records(state) if to_records and state.unread else (None, None)
    check_fields(sorted(state.unread), (), where)
    return Entry(tag, parameters, *records)


def _fit(state: State, same: str, **fields: Any) -> Fields:
    """Return a classifier's fitted record, with the `same` attributes and some more `fields`."""
    state.pick("temperature")  # every classifier had one, though a baseline's was always 1
    classes, width = state["classes_"], state["n_features_in_"]
    state.unread.discard("feature_names_in_")  # which was optional
    names = state.get("feature_names_in_")
    layout = Fields(classes=classes, n_features=width, feature_names=names, roles={})
    return Fields(layout=layout, **state.pick(same), **fields)


def _table(state: State) -> Fields:
    return state.pick("seen attributes owners")


def _gallery(state: State) -> tuple[Fields, Fields]:
    """The gallery held the source images, less their codes if removed, and then the added ones."""
    gallery, codes = state["gallery_"], state["source_codes_"]
    descriptors, offsets, n_source = gallery["descriptors"], gallery["offsets"], len(codes)
    end = offsets[n_source]
    source = Fields(gallery, descriptors=descriptors[:end], offsets=offsets[: n_source + 1])
    added = Fields(gallery, descriptors=descriptors[end:], offsets=offsets[n_source:] - end)
    source["codes"], added["codes"] = codes, gallery["codes"][n_source:]
    change = Fields(added=added, removed=np.flatnonzero(gallery["codes"][:n_source] < 0))
    return _fit(state, "frame temperature source_distance", gallery=source), change


def _nbnn(state: State) -> tuple[Fields, Fields | None]:
    fitted, change = _gallery(state)
    return fitted, change if len(change["added"]["codes"]) else None


def _i2cdml(state: State) -> Both:
    (fitted, change), metrics = _nbnn(state), state["metrics_"]
    fitted.update(metrics=state["source_metrics_"], n_iter=state["n_iter_"])
    return fitted, change and Fields(change, metrics=metrics)


def _danbnn(state: State) -> Both:
    (fitted, change), metrics = _gallery(state), state["metrics_"]
    identity = np.broadcast_to(np.eye(metrics.shape[1], dtype=np.float32), metrics.shape).copy()
    temperature, history = state["source_temperature_"], list(map(Fields, state["history_"]))
    fitted.update(temperature=temperature, metrics=identity, n_iter=state["n_iter_"])
    change.update(state.pick("metrics temperature adopted"), history=history, consensus=None)
    is_adapted = "check_" in state or history or change["temperature"] != temperature
    return fitted, Fields(change, check=state["check_"]) if is_adapted else None


def _moved_prototypes(state: State, same: str, **fields: Any) -> tuple[Fields, Fields | None]:
    before, moved = state["fitted_prototypes_"], state.pick("prototypes shift temperature")
    fitted = _fit(state, f"whitening spread held_out_distance step {same}", **fields)
    fitted.update(prototypes=before, temperature=state["fitted_temperature_"], extent=None)
    if "check_" not in state and np.array_equal(before["points"], moved["prototypes"]["points"]):
        return fitted, None
    return fitted, Fields(moved, check=state["check_"], report=state["adaptation_"], extent=None)


def _zero_shot(state: State) -> Both:
    return _moved_prototypes(state, "seen_means settings rehearsed_gain", table=_table(state))


def _prototypes(state: State) -> Both:
    fitted, adapted = _moved_prototypes(state, "linear_means linear_spread")
    fitted["scaling"] = Fields(offset=None, weights=None, unit=False)
    fitted["source"] = _sigma_points(fitted["whitening"], fitted["linear_means"])
    return Fields(fitted, held_out_accuracy=math.nan), adapted and Fields(adapted, batch=None)


def _sigma_points(whitening: Fields, means: Any) -> Fields:
    """State the whitened class `means` and their shared covariance as rows, since none were kept.

    Each class's mean, and a pair of points on each axis, have exactly those moments (Julier and
    Uhlmann 1997).
    """
    axes, variances, weights = whitening["axes"], whitening["variances"], whitening["weights"]
    floor = whitening["recipe"]["shrinkage"] * variances.sum() / len(axes) + 1e-20
    gains = np.sqrt(floor / (variances + floor))
    if len(gains) == len(axes):
        means = means / gains @ axes.T
    else:  # the directions without an axis were left as they were
        means = means + means @ axes * (1 / gains - 1) @ axes.T
    owners = np.arange(len(variances)) % len(means)
    codes = np.concatenate([np.arange(len(means)), owners, owners])
    steps = (axes * np.sqrt(len(codes) * variances / 2)).T
    rows = np.vstack([means, means[owners] + steps, means[owners] - steps])
    rows = whitening["centre"] + rows / np.where(weights > 0, weights, np.inf)
    return Fields(rows=rows, codes=codes, added=np.zeros(len(codes), dtype=bool))


def _relational(state: State) -> Both:
    hidden_weights, hidden_bias, output_weights, output_bias = state["embedding_"]["layers"]
    hidden = np.maximum(state["attributes_"] @ hidden_weights + hidden_bias, 0)
    placed, now = hidden @ output_weights + output_bias, state.pick("prototypes gamma")
    same = "embedding feature_scale adapted_gamma n_steps temperature held_out_distance"
    fitted = _fit(state, same, table=_table(state), gamma=state["fitted_gamma_"])
    has_moved = not np.allclose(placed, now["prototypes"], rtol=0, atol=1e-6 * np.abs(placed).max())
    if has_moved or "check_" in state:
        return Fields(fitted, prototypes=placed), Fields(now, **state.pick("duality_gap check"))
    state.unread.discard("duality_gap_")  # undoing an adaptation left it behind
    return Fields(fitted, prototypes=now["prototypes"]), None


def _scaled(state: State, more: str = "") -> Both:
    same = f"centre feature_scale attribute_scale weights {more}"
    return _fit(state, same, table=_table(state)), None


def _source_rows(state: State) -> Fields:
    return _fit(state, "", rows=state["source_"], codes=state["source_codes_"])


def _references(state: State) -> Fields:
    return Fields(rows=state["references_"], codes=state["reference_codes_"])


def _neighbour(state: State) -> Both:
    fitted, adapted = _source_rows(state), _references(state)
    return fitted, adapted if len(adapted["rows"]) > len(fitted["rows"]) else None


def _projected(state: State) -> Both:
    is_adapted, moments = state["projection_"] is not None, state.pick("mean scale")
    adapted = Fields(_references(state), **moments, projection=state["projection_"])
    fitted = Fields(_source_rows(state), **moments, moments_are_targets=is_adapted)
    return fitted, adapted if is_adapted else None


def _svm(state: State) -> Both:
    """Labelled target rows that did not become support vectors had no effect."""
    machine = state.pick("support_vectors dual_coef intercept")
    source = {row.tobytes() for row in state["source_"]}
    if all(row.tobytes() in source for row in state["support_vectors_"]):
        return Fields(_source_rows(state), machine=machine), None
    return Fields(_source_rows(state), machine=None), machine


def _match(state: State) -> Both:
    def first(n_images: int) -> Fields:
        offsets = state["offsets_"][: n_images + 1]
        return Fields(
            descriptors=state["references_"][: offsets[-1]],
            offsets=offsets,
            codes=state["reference_codes_"][:n_images],
            norms=state["reference_norms_"][:n_images],
        )

    n_source, n_all = state["n_source_"], len(state["reference_codes_"])
    adapted = Fields(references=first(n_all)) if n_all > n_source else None
    return _fit(state, "", references=first(n_source)), adapted


def _bow(state: State) -> Both:
    """Nothing tells whose vocabulary was kept, so it is taken for a target's."""
    bags = {"descriptors": state["source_"], "offsets": state["source_offsets_"]}
    fitted = _fit(state, "", **bags, codes=state["source_codes_"], parts=None)
    return fitted, state.pick("vocabulary classifier")


def _visual_words(state: State) -> Both:
    return Fields(centres=state.pick("words n_features_in")["words"]), None


def _parts(state: State) -> Both:
    return state.pick("extractor classifier"), None


def _network(state: State) -> Both:
    return Fields(revision=state["revision_"], projected=False, any_pooler=True), None


# Each class's tag, and what turns its fitted attributes into records.
_ESTIMATORS: dict[str, tuple[str, Callable[[State], Both] | None]] = {
    "nbnn.NBNN": ("nbnn", _nbnn),
    "nbnn.I2CDML": ("i2cdml", _i2cdml),
    "nbnn.DANBNN": ("danbnn", _danbnn),
    "prototypes.PrototypeClassifier": ("prototypes", _prototypes),
    "zeroshot.ZeroShotClassifier": ("zero-shot", _zero_shot),
    "zeroshot.RelationalZSL": ("relational", _relational),
    "baselines.ESZSL": ("eszsl", _scaled),
    "baselines.SAE": ("sae", _scaled),
    "baselines.BilinearRanking": ("bilinear-ranking", _scaled),
    "baselines.ConSE": ("conse", partial(_scaled, more="intercepts")),
    "baselines.DAP": ("dap", partial(_scaled, more="intercepts thresholds informative priors")),
    "baselines.NearestNeighbour": ("nearest-neighbour", _neighbour),
    "baselines.PCAT": ("pca-t", _projected),
    "baselines.SGF": ("sgf", _projected),
    "baselines.GFK": ("gfk", _projected),
    "baselines.CrossDomainMetric": ("cross-domain-metric", _projected),
    "baselines.IntersectionSVM": ("intersection-svm", _svm),
    "baselines.MATCH": ("match", _match),
    "baselines.BOW": ("bow", _bow),
    "baselines.VisualWords": ("visual-words", _visual_words),
    "features.ImageClassifier": ("image-classifier", _parts),
    "features.DeepFeatures": ("deep-features", _network),
    "features.RootSIFT": ("rootsift", None),
    "features.SURF": ("surf", None),
}
_RECORDS = (
    "_gallery.Gallery nbnn.Frame trust.AdaptationCheck prototypes.AdaptationReport "
    "prototypes.Prototypes prototypes.Recipe prototypes.Shift prototypes.Whitening "
    "zeroshot.Confusion zeroshot.Embedding zeroshot.Regression zeroshot.Settings"
)
# The parameters and fields that came later, at the values that change nothing.
_LATER: dict[str, dict[str, Any]] = {
    "nbnn.DANBNN": {"as_published": False},
    "features.DeepFeatures": {"precision": "float32"},
    "trust.AdaptationCheck": {
        "estimated_accuracy": math.nan,
        "stayed_put": False,
        "stray_rows": (),
    },
    "zeroshot.Settings": {"pooling": None, "credence": 1.0},
}
