"""Format 7 to format 8, which has one engine and keeps labels apart from what `fit` learnt.

Format 7 kept a model's batch and labels as they were given, so today's model learns from them
again. Unlike the earlier upgrades, this one therefore uses today's classes.
"""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Labels
from nearclass.core.estimator import Estimator
from nearclass.core.statistics import class_means, root_mean_square
from nearclass.engine.batch import ROUNDING, Items, Sphere, log_posteriors
from nearclass.engine.graph import Graph
from nearclass.engine.head import Head, SelfTrained
from nearclass.engine.labelled import Labelled
from nearclass.engine.report import AdaptationReport
from nearclass.engine.self_training import Discriminant
from nearclass.nbnn.vlad import fit_codebook
from nearclass.prototypes.points import Prototypes
from nearclass.search.gallery import Gallery
from nearclass.store.schema import build, describe
from nearclass.store.values import Entry, Fields, amended, check_fields
from nearclass.trust import AdaptationCheck
from nearclass.trust.strays import Extent
from nearclass.trust.temperature import matching_temperature

_ADAPTATION = "extent temperature report check"
_BATCH = (
    "rows codes known_shares axes classifier weight embedded degree posteriors typical_margins "
    "familiarity"
)
_DOMAIN_FIT = (
    "layout temperature extent whitening prototypes spread held_out_distance step source scaling "
    "linear_means linear_spread held_out_accuracy"
)
_METRIC_FIT = "layout frame gallery temperature source_distance metrics n_iter"
_ADOPTION = "added removed metrics temperature adopted history check consensus"
_CONSENSUS = "codebook weights bias centre vectors degree smoothing temperature posteriors places"
_EXTRACTORS = {
    "deep-features": "model output device precision cache",
    "rootsift": "width threshold max_points cache",
    "surf": "width threshold n_octaves max_points margin upright cache",
}
_NO_ROWS = np.empty((0, 0))


def upgrade(value: Any) -> Any:
    """Return a value of format 7 as format 8 would store it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were given when the model was made
        return amended(value, _amend)


def _amend(value: Any, where: str) -> Any:
    if not isinstance(value, Entry):
        return value
    if value.kind == "names":
        _expect(value.parameters, "class_embeddings logit_scale random_state", where)
        value.parameters["extra_columns"] = 0
    if value.kind in _EXTRACTORS:
        _extractor(value, where)
    if value.kind == "relational" and value.adapted is not None:
        _expect(value.adapted, "prototypes gamma duality_gap check", f"{where}.adapted")
        value.adapted.update(labelled_rows=_NO_ROWS, labels=np.empty(0, int))
    if value.kind in _UPGRADES and value.fitted is not None:
        return describe(_UPGRADES[value.kind](value, where), where)
    return value


def _extractor(entry: Entry, where: str) -> None:
    """It keeps its crop, and reads each image alone, unless it only serves to fit again."""
    _expect(entry.parameters, _EXTRACTORS[entry.kind], f"{where}.parameters")
    is_in_use = where == "model" or where.endswith(".fitted.extractor")
    entry.parameters["scale"] = "each" if is_in_use else "auto"
    if entry.kind != "deep-features":
        return
    entry.parameters["crop"] = is_in_use
    if entry.fitted is not None:
        fitted = _expect(entry.fitted, "revision projected any_pooler", f"{where}.fitted")
        pooling = "stored" if fitted.pop("any_pooler") else "trained"
        fitted.update(pooling=pooling if fitted.pop("projected") else "unprojected", scale=None)


def _names(entry: Entry, where: str) -> Any:
    """Examples become labels, and so do the classes that had nothing else."""
    fitted = _expect(entry.fitted, "layout temperature extent source texts", where)
    source, layout = _expect(fitted.pop("source"), "rows codes added", where), fitted["layout"]
    _expect(layout, "classes n_features feature_names roles", where)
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


def _prototypes(entry: Entry, where: str) -> Any:
    """The rows from `partial_fit` become labels."""
    fitted = _expect(entry.fitted, _DOMAIN_FIT, where)
    source = _expect(fitted["source"], "rows codes added", where)
    added, model = source["added"], _built(entry, None, where)
    classes = model.classes_
    _teach(model, source["rows"][added], classes[source["codes"][added]])
    if entry.adapted is None:
        return model
    adapted = _expect(entry.adapted, f"{_ADAPTATION} batch prototypes shift", where)
    moved = build(adapted["prototypes"], Prototypes, f"{where}.adapted.prototypes")
    if adapted["batch"] is None:
        head = _nearest_prototype(model, moved, adapted, where)
        extent, report, check = _judgement(adapted, where)
        return model._holding(
            model._fitted, SelfTrained(extent, 1.0, report, check, _NO_ROWS, None, None, None, head)
        )
    _expect(_expect(adapted["batch"], _BATCH, where)["classifier"], "means transform", where)
    _adapt_again(model, adapted, classes, where)
    return model


def _adapt_again(model: Any, old: Fields, classes: Labels, where: str) -> None:
    """Labels teach far more than they did. Without any, the model keeps the answers that it had."""
    rows, codes, shares = (old["batch"][name] for name in ("rows", "codes", "known_shares"))
    if model._taught:  # the batch repeated those labels
        codes = np.where(
            codes == model._taught.given(model._inputs(rows, model._labelled)), -1, codes
        )
    proportions = None if shares is None else dict(zip(classes.tolist(), shares, strict=True))
    model._records = model._after_adapt(rows, codes, proportions=proportions)
    extent, report, check = _judgement(old, where)
    adapted = model._adapted
    adapted = replace(
        adapted, extent=extent, check=replace(adapted.check, stray_rows=check.stray_rows)
    )
    if (batch := adapted.batch) and not model._taught:
        items = batch.nearest(batch.sphere(model._embed(rows)))[1][:, 0]
        posteriors = class_means(old["batch"]["posteriors"], items, len(batch.points))
        accuracy = adapted.check.estimated_accuracy
        adapted = replace(
            adapted,
            temperature=matching_temperature(log_posteriors(posteriors), accuracy),
            report=report,
            head=_self_trained(old["batch"], adapted.head, model._fitted.temperature),
            check=replace(check, estimated_accuracy=accuracy),
            batch=replace(batch, posteriors=posteriors, absence=0 * batch.absence),
        )
    model._records = model._records._replace(adapted=adapted)


def _self_trained(batch: Fields, head: Head, temperature: float) -> Head:
    """Format 7's cosine classifier, with the constants that it was read with."""
    old, is_names = batch["classifier"], "gain" in batch
    means = old["means"] @ old["transform"]
    height = old["height"] if is_names else root_mean_square(means - means.mean(axis=0)) / 2
    sphere = Sphere(means.mean(axis=0), height)
    scale, anchor = (10.0, batch["gain"]) if is_names else (20.0, 0.3)
    learnt = Discriminant(batch["axes"] @ old["transform"], sphere, scale * sphere(means), anchor)
    offsets = batch["offsets"] / temperature if is_names else np.zeros(len(means))
    return Head(offsets - offsets.mean(), learnt, batch["weight"], head.bias)


def _nearest_prototype(model: Any, moved: Prototypes, old: Fields, where: str) -> Head:
    """Format 1 kept no batch, but a shift and moved prototypes, which are a linear classifier."""
    whitening, width = model.whitening_, model.n_features_in_
    shift = old["shift"] or Fields(translation=np.zeros(width), scale=1.0)
    _expect(shift, "translation scale", where)
    transform = replace(whitening, centre=np.zeros(width), weights=np.ones(width)).linear(
        np.eye(width)
    )
    weights = moved.points / old["temperature"]
    bias = (moved.offsets - (moved.points**2).sum(axis=1) / 2) / old["temperature"]
    if whitening.recipe.normalize:
        height, weights = 0.0, np.column_stack([weights, np.zeros(len(bias))])
    else:  # seen from far above, a sphere is flat
        height = 1e6
        weights, bias = np.column_stack([height * weights, bias]), np.zeros(len(bias))
    sphere = Sphere(shift["translation"] / shift["scale"], height)
    discriminant = Discriminant(transform / shift["scale"], sphere, weights, 0.0)
    return Head(np.zeros(len(bias)), discriminant, 1.0, bias)


def _zero_shot(entry: Entry, where: str) -> Any:
    """It kept neither batch nor labels: both are in its prototypes."""
    model = _built(entry, None, where)
    if entry.adapted is None:
        return model
    adapted = _expect(entry.adapted, f"{_ADAPTATION} prototypes shift", where)
    adapted.pop("shift")
    adapted.update(
        temperature=adapted["temperature"] / model.temperature_,
        head=adapted.pop("prototypes"),
        rows=_NO_ROWS,
        shares=None,
        batch=None,
        open_set=None,
    )
    return _built(entry, adapted, where)


def _danbnn(entry: Entry, where: str) -> Any:
    """The images that joined the gallery without being adopted are the labelled ones."""
    fitted = _expect(entry.fitted, _METRIC_FIT, where)
    gallery = build(fitted["gallery"], Gallery, f"{where}.fitted.gallery")
    adapted = entry.adapted and _expect(entry.adapted, _ADOPTION, where)
    old = adapted and adapted["consensus"] and _expect(adapted["consensus"], _CONSENSUS, where)
    fitted["codebook"] = old["codebook"] if old else describe(fit_codebook(gallery), where)
    if not adapted:
        return _built(entry, None, where)
    adapted["batch"] = None
    if old:
        points = np.pad(old["vectors"].astype(np.float32), ((0, 0), (0, 1)))
        radii = np.full(len(points), ROUNDING)
        items = Items(Sphere(old["centre"], 0.0), points, radii, Graph.of(points))
        adapted["batch"] = describe(items.batch(old["posteriors"], old["smoothing"]), where)
        adapted["consensus"] = Fields(
            {name: old[name] for name in ("weights", "bias", "temperature")}
        )
    model = _built(entry, adapted, where)
    added, frame = model._adapted.added, model.frame_
    given = np.setdiff1d(np.arange(len(added)), np.array([*model.adopted_.values()]) - len(gallery))
    if len(given) and not model.as_published:
        added = added.subset(given)
        bags = frame.undo(added.descriptors, added.offsets)
        labelled = Labelled.of(bags, model.classes_[added.codes], model.classes_, with_batch=True)
        model._records = model._teach(labelled)
    return model


def _expect(record: Any, names: str, where: str) -> Any:
    check_fields(record, names.split(), where)
    return record


def _built(entry: Entry, adapted: Fields | None, where: str) -> Any:
    return build(replace(entry, adapted=adapted), Estimator, where)


def _judgement(old: Fields, where: str) -> tuple[Extent | None, AdaptationReport, AdaptationCheck]:
    types = {"extent": Extent | None, "report": AdaptationReport, "check": AdaptationCheck}
    extent, report, check = (build(old[n], t, f"{where}.adapted.{n}") for n, t in types.items())
    return extent, report, check


def _teach(model: Any, rows: Floats, labels: Labels) -> None:
    model._records = model._teach(model._labelled_with(rows, labels, with_batch=False))


_UPGRADES = {"names": _names, "prototypes": _prototypes, "zero-shot": _zero_shot, "danbnn": _danbnn}
