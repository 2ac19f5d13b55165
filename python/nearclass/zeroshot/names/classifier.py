"""Classes from their names."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Labels, Mask, check_number, some_of
from nearclass.core.embeddings import ClassEmbeddings
from nearclass.core.estimator import Can, declare, from_fit
from nearclass.core.labels import merge_classes
from nearclass.core.layout import Layout
from nearclass.core.statistics import class_means, unit_length
from nearclass.prototypes.kept import LabelledRows
from nearclass.prototypes.transductive import BatchAdaptation, TransductiveModel
from nearclass.trust.strays import Extent, set_aside
from nearclass.zeroshot.attributes import read_attributes
from nearclass.zeroshot.names import constants
from nearclass.zeroshot.names.adaptation import NameTransduction, transduce
from nearclass.zeroshot.names.evidence import NameFit


@dataclass(frozen=True, eq=False)
class NameAdaptation(BatchAdaptation):
    batch: NameTransduction


@declare(
    "names",
    fitted=NameFit,
    adapted=NameAdaptation,
    method="names",
    can=Can.NAMES | Can.CHECK | Can.REPORT | Can.FLAG_UNKNOWN | Can.UPDATE,
)
class NameClassifier(TransductiveModel[NameFit, NameAdaptation]):
    """The name nearest to each image, in the space of a model such as CLIP or SigLIP.

    `adapt` takes out the batch's leaning towards some names, and then learns each class's look
    from the batch's surest images. Only the direction of an embedding counts.

    Args:
        class_embeddings: Each class's text embedding, as from `DeepFeatures.encode_names`. A class
            may have several, as the rows of an array.
        logit_scale: What the network multiplies its cosines by. By default it is taken from
            `encode_names`' result, and is otherwise 100, as in CLIP.
        random_state: Seeds the sample of a large batch.

    Attributes:
        text_embeddings_: A unit row for each class, or zeros for one that has only examples.
        adaptation_: How far the last `adapt` moved each class, and why.
        check_: What it did to its batch's predictions, and how accurate they probably are.
    """

    text_embeddings_ = from_fit("texts")

    def __init__(
        self, class_embeddings: Any, *, logit_scale: float | None = None, random_state: Any = 0
    ) -> None:
        self.class_embeddings = class_embeddings
        self.logit_scale = logit_scale
        self.random_state = random_state

    def fit(self, X: Any = None, y: Any = None, sample_domain: Any = None) -> "NameClassifier":
        """Place the classes by their names, and by any example images, of some classes or all."""
        if X is None and y is None:
            X, y = np.empty((0, _read(self.class_embeddings)[1].shape[1])), []
        return super().fit(X, y, sample_domain)

    def _fit(self, X: Floats, codes: Ints, layout: Layout) -> NameFit:
        names, texts = _read(self.class_embeddings)
        if layout.n_features != texts.shape[1]:
            raise ValueError(
                f"X has {layout.n_features} features, but class_embeddings has {texts.shape[1]}: "
                "both must come from the same network"
            )
        extent = Extent.of_directions(layout.n_features)
        X, codes = set_aside(extent.excludes(X), X, codes)
        classes, named, codes = merge_classes(names, layout.classes[codes])
        if len(nameless := np.delete(classes, named)):
            message = f"these classes have no embedding, only their examples: {some_of(nameless)}"
            warnings.warn(message, stacklevel=4)
        source = LabelledRows(X, codes, np.zeros(len(X), dtype=bool))
        return NameFit(
            layout=replace(layout, classes=classes),
            temperature=1 / self._logit_scale(),
            extent=extent,
            source=source.sample(len(classes), np.random.default_rng(self.random_state)),
            texts=class_means(texts, named, len(classes)),
        )

    def _learn(self, source: LabelledRows, layout: Layout, extent: Extent) -> NameFit:
        old = np.searchsorted(layout.classes, self.classes_)
        texts = class_means(self._fitted.texts, old, layout.n_classes)
        return replace(self._fitted, layout=layout, source=source, texts=texts)

    def _needs_rows(self, classes: Labels) -> Mask:
        return ~np.isin(classes, self.classes_[self._fitted.named])

    def _transduce(
        self, X: Floats, codes: Ints, shares: Floats | None, rng: np.random.Generator
    ) -> NameAdaptation:
        return NameAdaptation(**self._judge(transduce(self._fitted, X, codes, shares, rng)))

    def _start_scores(self, X: Floats) -> Floats:
        fitted, adapted = self._fitted, self._adapted
        return adapted.batch.start_scores(fitted, X) if adapted else fitted.scores(X)

    def _logit_scale(self) -> float:
        if self.logit_scale is not None:
            return check_number(self.logit_scale, "logit_scale", 1e-6)
        if isinstance(self.class_embeddings, ClassEmbeddings):
            return self.class_embeddings.logit_scale
        return constants.LOGIT_SCALE


def _read(class_embeddings: Any) -> tuple[Labels, Floats]:
    """Return the sorted classes, and the mean direction of each one's embeddings."""
    classes, rows, owners = read_attributes(class_embeddings, "class_embeddings", "numbers")
    if len(classes) < 2:
        raise ValueError(f"only the class {some_of(classes)} is named: at least 2 are needed")
    texts = unit_length(class_means(unit_length(rows), owners, len(classes)))
    if len(empty := classes[~texts.any(axis=1)]):
        raise ValueError(f"class_embeddings has only zeros for {some_of(empty)}")
    _, groups, sizes = np.unique(
        texts.round(6) + 0.0, axis=0, return_inverse=True, return_counts=True
    )
    if len(twins := classes[sizes[groups.ravel()] > 1]):
        raise ValueError(
            f"these classes have the same embedding as another: {some_of(twins)}. "
            "Describe them in words that differ"
        )
    return classes, texts
