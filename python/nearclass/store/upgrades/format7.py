"""Format 7 to format 8, which has one engine and keeps labels apart from what `fit` learnt.

Format 7 kept a model's batch and labels as they were given, so today's model learns from them
again. This upgrade therefore uses today's classes.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Labels, Mask
from nearclass.core.estimator import Estimator
from nearclass.core.labels import UNLABELLED
from nearclass.core.statistics import class_means, root_mean_square
from nearclass.engine.batch import ROUNDING, Batch, Items, Sphere, log_posteriors
from nearclass.engine.graph import Graph
from nearclass.engine.priors import with_prior
from nearclass.engine.rows import RowLearner
from nearclass.engine.self_trainer import Head, SelfTrained
from nearclass.engine.self_training import Discriminant
from nearclass.nbnn.consensus import fit_codebook
from nearclass.prototypes.points import Prototypes
from nearclass.search.gallery import Gallery
from nearclass.store.schema import build, describe
from nearclass.store.values import Entry, Fields, check_fields
from nearclass.trust import AdaptationCheck
from nearclass.trust.calibration import matching_temperature
from nearclass.trust.check import AdaptationReport
from nearclass.trust.strays import InlierBounds
from nearclass.zeroshot.links import Regression

_ADAPTATION = "bounds temperature report check"
_BATCH = (
    "rows codes known_shares axes classifier weight embedded degree posteriors typical_margins "
    "familiarity"
)
_CONSENSUS = "codebook weights bias centre vectors degree smoothing temperature posteriors places"
# By the name under which a record is held.
_RENAMED = {
    "whitening": {"recipe": "parameters"},
    "prototypes": {"inertia": "pseudo_counts"},
    "settings": {"unseen_inertia": "pseudo_count", "credence": "inverse_temperature"},
}
_FARTHEST = 20.0  # times a source row's typical distance from the centre
_NO_MOMENTS = (
    "this model's file had format 1, which kept no mean and scale of the source: "
    "the target's are used instead. Fit the model again to get the source's"
)
_NO_ROWS = np.empty((0, 0))


def upgrade(value: Any, where: str = "model") -> Any:
    """Return a value of format 7 as format 8 would store it. The innermost parts come first."""

    def each(parts: dict[str, Any]) -> Fields:
        return Fields({name: upgrade(part, f"{where}.{name}") for name, part in parts.items()})

    if type(value) is list:
        return [upgrade(part, where) for part in value]
    if isinstance(value, Fields):
        record = each(value)
        for old, new in _RENAMED.get(where.rpartition(".")[2], {}).items():
            record[new] = record.take(old)
        return record
    if not isinstance(value, Entry):
        return value
    records = each({"fitted": value.fitted, "adapted": value.adapted})
    entry = Entry(value.kind, each(value.parameters), **records)
    if entry.kind == "names":
        entry.parameters["extra_columns"] = 0
    if entry.kind in ("deep-features", "rootsift", "surf"):
        _extractor(entry, where)
    if entry.fitted is None or entry.kind not in _UPGRADES:
        return entry
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were given when the model was made
        model = _UPGRADES[entry.kind](entry, where)
    return entry if model is None else describe(model, where)


def _extractor(entry: Entry, where: str) -> None:
    """It keeps its crop, and reads each image alone, unless it only serves to fit again."""
    is_in_use = where == "model" or where.endswith(".fitted.extractor")
    entry.parameters["scale"] = "each" if is_in_use else "auto"
    if entry.kind != "deep-features":
        return
    entry.parameters["crop"] = is_in_use
    if (fitted := entry.fitted) is not None:
        pooling = "stored" if fitted.take("any_pooler") else "trained"
        fitted.update(pooling=pooling if fitted.take("projected") else "unprojected", scale=None)


def _give_bounds(entry: Any) -> None:
    """A model from format 1 had none. Its whitening tells the source's, and nothing its batch's."""
    fitted, adapted = entry.fitted, entry.adapted
    anywhere = InlierBounds.of_directions(fitted["layout"]["n_features"])
    if (bounds := fitted.take("extent")) is None:
        centre, weights = fitted["whitening"]["centre"], fitted["whitening"]["weights"]
        scales = np.divide(1, weights, out=np.full(len(weights), np.inf), where=weights > 0)
        bounds = describe(replace(anywhere, centre=centre, scales=scales, radius=_FARTHEST), "")
    fitted["bounds"] = bounds
    if adapted is not None:
        adapted["bounds"] = adapted.take("extent") or describe(anywhere, "")


def _names(entry: Any, where: str) -> Any:
    """Examples become labels, and so do the classes that had nothing else."""
    _give_bounds(entry)
    fitted, layout = entry.fitted, entry.fitted["layout"]
    source = _expect(fitted.take("source"), "rows codes added", where)
    classes, named = layout["classes"], fitted["texts"].any(axis=1)
    fitted.update(layout=Fields(layout, classes=classes[named]), texts=fitted["texts"][named])
    model = _built(entry, None, where)
    _teach(model, source["rows"], classes[source["codes"]])
    if entry.adapted is not None:
        adapted = _expect(entry.adapted, f"{_ADAPTATION} batch", where)
        batch = _expect(adapted["batch"], f"{_BATCH} offsets gain", where)
        _expect(batch["classifier"], "means transform height", where)
        _adapt_again(model, adapted, classes, where)
    return model


def _prototypes(entry: Any, where: str) -> Any:
    """The rows from `partial_fit` become labels."""
    _give_bounds(entry)
    model = _built(entry, None, where)
    source, classes = model._fitted.source, model.classes_
    _teach(model, source.rows[source.added], classes[source.codes[source.added]])
    if entry.adapted is None:
        return model
    adapted = _expect(entry.adapted, f"{_ADAPTATION} batch prototypes shift", where)
    moved = build(adapted["prototypes"], Prototypes, f"{where}.adapted.prototypes")
    if adapted["batch"] is None:
        head = _nearest_prototype(model, moved, adapted, where)
        bounds, report, check = _judgement(adapted, where)
        adapted = SelfTrained(bounds, 1.0, report, check, _NO_ROWS, None, None, None, head)
        return model._holding(model._fitted, adapted)
    _expect(_expect(adapted["batch"], _BATCH, where)["classifier"], "means transform", where)
    _adapt_again(model, adapted, classes, where)
    return model


def _adapt_again(model: Any, old: Fields, classes: Labels, where: str) -> None:
    """Build today's graph of the batch, but keep the answers and the classifier that it had."""
    rows, codes, priors = (old["batch"][name] for name in ("rows", "codes", "known_shares"))
    if model._taught:  # the batch repeated those labels
        codes = np.where(codes == model._taught.given(model._points(rows)), UNLABELLED, codes)
    is_new = codes != UNLABELLED
    labelled = model._labelled_with(rows[is_new], classes[codes[is_new]], with_batch=True)
    proportions = None if priors is None else dict(zip(classes.tolist(), priors, strict=True))
    # Not the model's own method, which might move labels into its source and fit again.
    adapt = RowLearner._adapted_with
    model._records = adapt(model, rows, labelled, is_new.sum(), proportions=proportions)
    bounds, report, check = _judgement(old, where)
    adapted, accuracy = model._adapted, model._adapted.check.estimated_accuracy
    adapted = replace(adapted, bounds=bounds, check=replace(check, estimated_accuracy=accuracy))
    if adapted.batch:
        is_fitted = np.isin(classes, model._fitted.layout.classes)
        batch, places = _answered_as_before(model, rows, old["batch"]["posteriors"][:, is_fitted])
        adapted = replace(
            adapted,
            temperature=matching_temperature(log_posteriors(batch.posteriors), accuracy),
            report=report if is_fitted.all() else adapted.report,
            head=_self_trained(old["batch"], is_fitted, adapted.head, model._fitted.temperature),
            batch=batch,
            open_set=replace(adapted.open_set, scores=adapted.open_set.scores[places]),
        )
    model._records = model._holding(model._fitted, adapted)._teach(model._labelled)


def _answered_as_before(model: Any, rows: Floats, old: Floats) -> tuple[Batch, Ints]:
    """Return a batch with the rows' `old` posteriors, and its items' places in the model's."""
    batch, members = model._batch, model._embed(rows)
    nearest = batch.nearest(batch.sphere(members))[1][:, 0]
    # Rows that today count as one burst stay apart if they had different classes.
    keys, groups = np.unique(nearest * old.shape[1] + old.argmax(axis=1), return_inverse=True)
    places, posteriors = keys // old.shape[1], class_means(old, groups, len(keys))
    # Format 7 clamped these to their labels, which would make the model look infallible.
    taught = groups[model._recognise(rows, exactly=True) != UNLABELLED]
    posteriors[taught] = batch.posteriors[places[taught]]
    posteriors = with_prior(posteriors, np.ones(1))  # so that they sum to 1 again
    items = Items.of(class_means(members, groups, len(keys)), members, groups)
    # Format 7 made no exception for the classes that a batch lacked.
    return items.batch(posteriors, batch.smoothing, priors_known=True), places


def _self_trained(batch: Fields, kept: Mask, head: Head, temperature: float) -> Head:
    """Format 7's cosine classifier for the `kept` classes, with the constants that it had."""
    old, is_names = batch["classifier"], "gain" in batch
    means = old["means"] @ old["transform"]
    height = old["height"] if is_names else root_mean_square(means - means.mean(axis=0)) / 2
    sphere = Sphere(means.mean(axis=0), height)
    scale, anchor = (10.0, batch["gain"]) if is_names else (20.0, 0.3)
    weights = scale * sphere(means[kept])
    learnt = Discriminant(batch["axes"] @ old["transform"], sphere, weights, anchor)
    offsets = batch["offsets"][kept] / temperature if is_names else np.zeros(len(weights))
    return Head(offsets - offsets.mean(), learnt, batch["weight"], head.bias)


def _nearest_prototype(model: Any, moved: Prototypes, old: Fields, where: str) -> Head:
    """Format 1 kept no batch, but a shift and moved prototypes, which are a linear classifier."""
    whitening, width = model._fitted.whitening, model.n_features_in_
    shift = old["shift"] or Fields(translation=np.zeros(width), scale=1.0)
    _expect(shift, "translation scale", where)
    damping = replace(whitening, centre=np.zeros(width), weights=np.ones(width))
    transform = damping.linear(np.eye(width))
    weights = moved.points / old["temperature"]
    bias = (moved.offsets - (moved.points**2).sum(axis=1) / 2) / old["temperature"]
    if whitening.parameters.normalize:
        height, weights = 0.0, np.column_stack([weights, np.zeros(len(bias))])
    else:  # seen from far above, a sphere is flat
        height = 1e6
        weights, bias = np.column_stack([height * weights, bias]), np.zeros(len(bias))
    sphere = Sphere(shift["translation"] / shift["scale"], height)
    discriminant = Discriminant(transform / shift["scale"], sphere, weights, 0.0)
    return Head(np.zeros(len(bias)), discriminant, 1.0, bias)


def _zero_shot(entry: Any, where: str) -> None:
    """It kept neither batch nor labels: both are in its prototypes."""
    _give_bounds(entry)
    fitted, adapted, settings = entry.fitted, entry.adapted, entry.fitted["settings"]
    regression = settings.take("regression")
    build(regression, Regression, f"{where}.fitted.settings.regression")  # checked, even if unused
    settings["link"] = settings.take("pooling") or regression
    fitted["validated_gain"] = fitted.take("rehearsed_gain")
    if adapted is not None:
        adapted.take("shift")
        adapted["temperature"] /= fitted["temperature"]
        adapted["head"] = adapted.take("prototypes")
        adapted.update(rows=_NO_ROWS, priors=None, batch=None, open_set=None)


def _relational(entry: Any, where: str) -> None:
    if entry.adapted is not None:
        entry.adapted.update(labelled_rows=_NO_ROWS, labels=np.empty(0, int))


def _danbnn(entry: Any, where: str) -> Any:
    """The images that joined the gallery without a pseudo-label are the labelled ones."""
    fitted, adapted = entry.fitted, entry.adapted
    gallery = build(fitted["gallery"], Gallery, f"{where}.fitted.gallery")
    old = adapted and adapted["consensus"] and _expect(adapted["consensus"], _CONSENSUS, where)
    fitted["codebook"] = old["codebook"] if old else describe(fit_codebook(gallery), where)
    if not adapted:
        return _built(entry, None, where)
    adapted.update(batch=None, pseudo_labelled=adapted.take("adopted"))
    if old:
        points = np.pad(old["vectors"].astype(np.float32), ((0, 0), (0, 1)))
        radii = np.full(len(points), ROUNDING)
        items = Items(Sphere(old["centre"], 0.0), points, radii, Graph.of(points))
        adapted["batch"] = describe(items.batch(old["posteriors"], old["smoothing"]), where)
        adapted["consensus"] = Fields({k: old[k] for k in ("weights", "bias", "temperature")})
    model = _built(entry, adapted, where)
    guessed = np.array([*model._pseudo_labelled.values()]) - len(gallery)
    given = np.setdiff1d(np.arange(len(model._adapted.added)), guessed)
    if len(given) and not model.as_published:
        added = model._adapted.added.subset(given)
        bags = model._fitted.frame.undo(added.descriptors, added.offsets)
        _teach(model, bags, model.classes_[added.codes], with_batch=True)
    return model


def _projected(entry: Any, where: str) -> None:
    entry.fitted["warning"] = _NO_MOMENTS if entry.fitted.take("moments_are_targets") else None


def _retrained(entry: Any, where: str) -> None:
    """In format 1, adapting a baseline overwrote what `fit` had learnt."""
    fitted, learnt = entry.fitted, "parts" if entry.kind == "bow" else "machine"
    if fitted[learnt] is None:
        model = build(Entry(entry.kind, entry.parameters), Estimator, where)
        if entry.kind == "bow":
            model.fit(np.split(fitted["descriptors"], fitted["offsets"][1:-1]), fitted["codes"])
        else:
            model.fit(fitted["rows"], fitted["codes"])
        fitted[learnt] = describe(model, where).fitted[learnt]


def _expect(record: Any, names: str, where: str) -> Any:
    check_fields(record, names.split(), where)
    return record


def _built(entry: Entry, adapted: Fields | None, where: str) -> Any:
    return build(replace(entry, adapted=adapted), Estimator, where)


def _judgement(old: Fields, where: str) -> tuple[InlierBounds, AdaptationReport, AdaptationCheck]:
    types = {"bounds": InlierBounds, "report": AdaptationReport, "check": AdaptationCheck}
    bounds, report, check = (build(old[n], t, f"{where}.adapted.{n}") for n, t in types.items())
    return bounds, report, check


def _teach(model: Any, X: Any, y: Labels, with_batch: bool = False) -> None:
    model._records = model._teach(model._labelled_with(X, y, with_batch))


# Each edits an entry's records, or returns today's model to take its place.
_UPGRADES: dict[str, Callable[[Entry, str], Any]] = {
    "names": _names,
    "prototypes": _prototypes,
    "zero-shot": _zero_shot,
    "relational": _relational,
    "danbnn": _danbnn,
    **dict.fromkeys(("pca-t", "sgf", "gfk", "cross-domain-metric"), _projected),
    **dict.fromkeys(("bow", "intersection-svm"), _retrained),
}
