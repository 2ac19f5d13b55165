"""Format 1 to format 7. Both are frozen, so this reads nothing from today's classes.

Format 1 listed each estimator's attributes, in which `adapt` had overwritten what `fit` learnt.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearclass.store.values import Entry, Fields, Instance, check_fields

State = dict[str, Any]
Both = tuple[Fields, Fields | None]  # the fitted record, and any adapted one


def upgrade(value: Any, where: str = "model") -> Any:
    """Return a value of format 1 as format 7 would store it."""
    if isinstance(value, (Entry, Fields)):
        raise ValueError(f"{where} is not written in format 1")
    if type(value) is list:
        return [upgrade(part, where) for part in value]
    if not isinstance(value, Instance):
        return value
    state = {name: upgrade(part, f"{where}.{name}") for name, part in value.state.items()}
    later = _LATER.get(value.name, {})
    if value.name in _RECORDS.split():
        return Fields(later | state)
    if value.name not in _ESTIMATORS:
        raise ValueError(f"it names {value.name!r}, which is not a class of this version")
    old = _ESTIMATORS[value.name]
    parameters, is_fitted = old.parameters.split(), any(name.endswith("_") for name in state)
    present = [name for name in old.optional.split() if name in state]
    check_fields(state, parameters + is_fitted * (old.fitted.split() + present), where)
    records = old.to_records(state) if is_fitted else (None, None)
    return Entry(old.tag, later | {name: state[name] for name in parameters}, *records)


def _same(state: State, names: str) -> Fields:
    """Take the attributes that format 7 has as fields, less their underscore."""
    return Fields({name: state[f"{name}_"] for name in names.split()})


def _fit(state: State, same: str, **fields: Any) -> Fields:
    layout = Fields(
        classes=state["classes_"],
        n_features=state["n_features_in_"],
        feature_names=state.get("feature_names_in_"),
        roles={},
    )
    if "seen_" in state:
        fields["table"] = _same(state, "seen attributes owners")
    return Fields(layout=layout, **_same(state, same), **fields)


def _is_adapted(state: State, marks: str, has_moved: bool) -> bool:
    """Say whether `adapt` left its `marks`, which a model that has moved cannot be without."""
    present = [name for name in marks.split() if name in state]
    if present or has_moved:
        check_fields(present, marks.split(), "the adapted model")
    return bool(present)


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


def _nbnn(state: State) -> Both:
    fitted, change = _gallery(state)
    return fitted, change if len(change["added"]["codes"]) else None


def _i2cdml(state: State) -> Both:
    fitted, change = _nbnn(state)
    return (
        Fields(fitted, metrics=state["source_metrics_"], n_iter=state["n_iter_"]),
        change and Fields(change, metrics=state["metrics_"]),
    )


def _danbnn(state: State) -> Both:
    (fitted, change), metrics = _gallery(state), state["metrics_"]
    identity = np.broadcast_to(np.eye(metrics.shape[1], dtype=np.float32), metrics.shape).copy()
    fitted.update(
        temperature=state["source_temperature_"], metrics=identity, n_iter=state["n_iter_"]
    )
    has_moved = bool(state["history_"]) or state["temperature_"] != state["source_temperature_"]
    if not _is_adapted(state, "check_", has_moved):
        return fitted, None
    history = [Fields(summary) for summary in state["history_"]]
    change.update(_same(state, "metrics temperature adopted check"))
    return fitted, Fields(change, history=history, consensus=None)


def _moved_prototypes(state: State, same: str) -> Both:
    before, after = state["fitted_prototypes_"], state["prototypes_"]
    fitted = _fit(state, f"whitening spread held_out_distance step {same}", extent=None)
    fitted.update(prototypes=before, temperature=state["fitted_temperature_"])
    has_moved = not np.array_equal(before["points"], after["points"])
    if not _is_adapted(state, "adaptation_ check_", has_moved):
        return fitted, None
    moved = _same(state, "prototypes shift temperature check")
    return fitted, Fields(moved, report=state["adaptation_"], extent=None)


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
    is_rotated = len(gains) == len(axes)
    means = (
        means / gains @ axes.T if is_rotated else means + means @ axes * (1 / gains - 1) @ axes.T
    )
    owners = np.arange(len(variances)) % len(means)
    codes = np.concatenate([np.arange(len(means)), owners, owners])
    steps = (axes * np.sqrt(len(codes) * variances / 2)).T
    rows = np.vstack([means, means[owners] + steps, means[owners] - steps])
    rows = whitening["centre"] + rows / np.where(weights > 0, weights, np.inf)
    return Fields(rows=rows, codes=codes, added=np.zeros(len(codes), dtype=bool))


def _relational(state: State) -> Both:
    hidden_weights, hidden_bias, output_weights, output_bias = state["embedding_"]["layers"]
    hidden = np.maximum(state["attributes_"] @ hidden_weights + hidden_bias, 0)
    placed, now = hidden @ output_weights + output_bias, state["prototypes_"]
    has_moved = not np.allclose(placed, now, rtol=0, atol=1e-6 * np.abs(placed).max())
    # Undoing an adaptation left its duality gap behind, so that alone marks nothing.
    is_adapted = _is_adapted(state, "check_", has_moved)
    _is_adapted(state, "duality_gap_", is_adapted)
    fitted = _fit(
        state,
        "embedding feature_scale adapted_gamma n_steps temperature held_out_distance",
        prototypes=placed if is_adapted else now,
        gamma=state["fitted_gamma_"],
    )
    return fitted, _same(state, "prototypes gamma duality_gap check") if is_adapted else None


def _attribute_baseline(state: State, same: str = "") -> Both:
    return _fit(state, f"centre feature_scale attribute_scale weights {same}"), None


def _source_rows(state: State) -> Fields:
    return _fit(state, "", rows=state["source_"], codes=state["source_codes_"])


def _references(state: State) -> Fields:
    return Fields(rows=state["references_"], codes=state["reference_codes_"])


def _neighbour(state: State) -> Both:
    is_adapted = len(state["references_"]) > len(state["source_"])
    return _source_rows(state), _references(state) if is_adapted else None


def _projected(state: State) -> Both:
    is_adapted, moments = state["projection_"] is not None, _same(state, "mean scale")
    adapted = Fields(_references(state), **moments, projection=state["projection_"])
    fitted = Fields(_source_rows(state), **moments, moments_are_targets=is_adapted)
    return fitted, adapted if is_adapted else None


def _svm(state: State) -> Both:
    """Labelled target rows that did not become support vectors had no effect."""
    machine = _same(state, "support_vectors dual_coef intercept")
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
    return fitted, _same(state, "vocabulary classifier")


class _OldClass(NamedTuple):
    tag: str
    parameters: str
    fitted: str = ""
    to_records: Callable[[State], tuple[Fields | None, Fields | None]] = lambda _: (None, None)
    optional: str = ""


def _classifier(
    tag: str, parameters: str, fitted: str, to_records: Callable[[State], Both], marks: str = ""
) -> _OldClass:
    fitted = f"n_features_in_ classes_ temperature_ {fitted}"
    return _OldClass(tag, parameters, fitted, to_records, f"feature_names_in_ {marks}")


_GALLERY = "frame_ gallery_ source_codes_ source_distance_"
_TABLE = "seen_ attributes_ owners_"
_PROTOTYPES = (
    "whitening_ fitted_prototypes_ prototypes_ fitted_temperature_ shift_ spread_ "
    "held_out_distance_ step_"
)
_SCALED = f"{_TABLE} centre_ feature_scale_ attribute_scale_ weights_"
_NEIGHBOUR = "source_ source_codes_ references_ reference_codes_"
_PROJECTED = f"{_NEIGHBOUR} mean_ scale_ projection_"

_ESTIMATORS = {
    "nbnn.NBNN": _classifier("nbnn", "local_neighbors n_components n_jobs", _GALLERY, _nbnn),
    "nbnn.I2CDML": _classifier(
        "i2cdml",
        "trade_off max_iter n_components max_memory_gb n_jobs",
        f"{_GALLERY} n_iter_ metrics_ source_metrics_",
        _i2cdml,
    ),
    "nbnn.DANBNN": _classifier(
        "danbnn",
        "n_rounds per_class lambda_s lambda_t gamma_step max_iter n_components max_memory_gb "
        "progress n_jobs",
        f"{_GALLERY} n_iter_ metrics_ history_ adopted_ source_temperature_",
        _danbnn,
        "check_",
    ),
    "prototypes.PrototypeClassifier": _classifier(
        "prototypes",
        "shrinkage normalize step random_state",
        f"{_PROTOTYPES} linear_means_ linear_spread_",
        _prototypes,
        "adaptation_ check_",
    ),
    "zeroshot.ZeroShotClassifier": _classifier(
        "zero-shot",
        "class_attributes shrinkage normalize ridge handicap step random_state",
        f"{_TABLE} {_PROTOTYPES} seen_means_ settings_ rehearsed_gain_",
        lambda state: _moved_prototypes(state, "seen_means settings rehearsed_gain"),
        "adaptation_ check_",
    ),
    "zeroshot.RelationalZSL": _classifier(
        "relational",
        "class_attributes gamma calibration rho weight_decay group_weight n_steps n_hidden "
        "max_epochs random_state",
        f"{_TABLE} embedding_ prototypes_ feature_scale_ gamma_ fitted_gamma_ adapted_gamma_ "
        "n_steps_ held_out_distance_",
        _relational,
        "duality_gap_ check_",
    ),
    "baselines.ESZSL": _classifier(
        "eszsl", "class_attributes feature_penalty attribute_penalty", _SCALED, _attribute_baseline
    ),
    "baselines.SAE": _classifier(
        "sae", "class_attributes encoder_weight space", _SCALED, _attribute_baseline
    ),
    "baselines.BilinearRanking": _classifier(
        "bilinear-ranking",
        "class_attributes loss penalty n_epochs random_state",
        _SCALED,
        _attribute_baseline,
    ),
    "baselines.ConSE": _classifier(
        "conse",
        "class_attributes C n_top",
        f"{_SCALED} intercepts_",
        lambda state: _attribute_baseline(state, "intercepts"),
    ),
    "baselines.DAP": _classifier(
        "dap",
        "class_attributes C",
        f"{_SCALED} intercepts_ thresholds_ informative_ priors_",
        lambda state: _attribute_baseline(state, "intercepts thresholds informative priors"),
    ),
    "baselines.NearestNeighbour": _classifier("nearest-neighbour", "", _NEIGHBOUR, _neighbour),
    "baselines.PCAT": _classifier("pca-t", "n_components", _PROJECTED, _projected),
    "baselines.SGF": _classifier("sgf", "n_components n_subspaces", _PROJECTED, _projected),
    "baselines.GFK": _classifier("gfk", "n_components", _PROJECTED, _projected),
    "baselines.CrossDomainMetric": _classifier(
        "cross-domain-metric", "gamma max_steps", _PROJECTED, _projected
    ),
    "baselines.IntersectionSVM": _classifier(
        "intersection-svm",
        "C",
        "source_ source_codes_ support_vectors_ dual_coef_ intercept_",
        _svm,
    ),
    "baselines.MATCH": _classifier(
        "match", "power", "n_source_ references_ offsets_ reference_codes_ reference_norms_", _match
    ),
    "baselines.BOW": _classifier(
        "bow",
        "classifier n_words random_state",
        "source_ source_offsets_ source_codes_ vocabulary_ classifier_",
        _bow,
    ),
    "baselines.VisualWords": _OldClass(
        "visual-words",
        "n_words random_state",
        "n_features_in_ words_",
        lambda state: (Fields(centres=state["words_"]), None),
    ),
    "features.ImageClassifier": _OldClass(
        "image-classifier",
        "extractor classifier",
        "extractor_ classifier_",
        lambda state: (_same(state, "extractor classifier"), None),
    ),
    "features.DeepFeatures": _OldClass(
        "deep-features",
        "model output device cache",
        "revision_",
        lambda old: (Fields(revision=old["revision_"], projected=False, any_pooler=True), None),
    ),
    "features.RootSIFT": _OldClass("rootsift", "width threshold max_points cache"),
    "features.SURF": _OldClass("surf", "width threshold n_octaves max_points margin upright cache"),
}
_RECORDS = (
    "_gallery.Gallery nbnn.Frame trust.AdaptationCheck prototypes.AdaptationReport "
    "prototypes.Prototypes prototypes.Recipe prototypes.Shift prototypes.Whitening "
    "zeroshot.Confusion zeroshot.Embedding zeroshot.Regression zeroshot.Settings"
)
# The parameters and fields that came later, at the values that change nothing.
_LATER: dict[str, State] = {
    "nbnn.DANBNN": {"as_published": False},
    "features.DeepFeatures": {"precision": "float32"},
    "trust.AdaptationCheck": {
        "estimated_accuracy": math.nan,
        "stayed_put": False,
        "stray_rows": (),
    },
    "zeroshot.Settings": {"pooling": None, "credence": 1.0},
}
