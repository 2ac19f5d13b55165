"""Classes from their names."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Labels, check_integer, check_number, some_of
from nearclass.core.attributes import ClassEmbeddings, read_attributes
from nearclass.core.estimator import Can, Records, declare
from nearclass.core.layout import Layout
from nearclass.core.statistics import class_means, unit_length
from nearclass.engine.labelled import Labelled
from nearclass.engine.rows import CalibratedFit
from nearclass.engine.self_trainer import SelfTrained, SelfTrainer
from nearclass.trust.strays import InlierBounds

LOGIT_SCALE = 100.0  # CLIP's, for embeddings that do not bring their own
CLEAR_LEAD = 5.0  # of a known item's class over the next three, in logits


@dataclass(frozen=True, eq=False)
class NameFit(CalibratedFit):
    """`texts` holds each class's unit text embedding. A row's further columns are extra."""

    texts: Floats


@declare("names", fitted=NameFit, adapted=SelfTrained, method="names", can=Can.NAMES)
@dataclass(eq=False, repr=False)
class NameClassifier(SelfTrainer[NameFit]):
    """The name nearest to each image, in the space of a model such as CLIP or SigLIP.

    `adapt` takes out the batch's logit bias towards some names, and then learns each class's look
    from the batch's surest images. Only the direction of an embedding counts.

    Args:
        class_embeddings: Each class's text embedding, as from `DeepFeatures.encode_names`. A class
            may have several, as the rows of an array.
        logit_scale: What the network multiplies its cosines by. By default it is taken from
            `encode_names`' result, and is otherwise 100, as in CLIP.
        extra_columns: How many of the last columns come from a second network. The names do not
            use them; neighbours and labels do.
        random_state: Seeds the sample of a large batch.

    Attributes:
        text_embeddings_: A unit row for each class, or zeros for one that has only examples.
    """

    class_embeddings: Any
    _: KW_ONLY
    logit_scale: float | None = None
    extra_columns: int = 0
    random_state: Any = 0

    @property
    def text_embeddings_(self) -> Floats:
        return unit_length(self._labelled.summed(self._fitted.texts.T).T)

    def fit(self, X: Any = None, y: Any = None, sample_domain: Any = None) -> "NameClassifier":
        """Place the classes by their names. Any examples, of some classes or all, are labels."""
        if X is None and y is None:
            width = _read(self.class_embeddings)[1].shape[1] + self._n_extra()
            X, y = np.empty((0, width)), []
        return super().fit(X, y, sample_domain)

    def _after_fit(self, X: Floats, codes: Ints, layout: Layout) -> Records:
        draft = self._holding(self._fit(X, codes, layout))
        labelled = draft._labelled_with(X, layout.classes[codes], with_batch=False)
        if len(nameless := np.setdiff1d(labelled.classes, draft.classes_)):
            message = f"these classes have no embedding, only their examples: {some_of(nameless)}"
            warnings.warn(message, stacklevel=4)
        return draft._teach(labelled)

    def _after_edit(self, labelled: Labelled, added: dict[Any, Floats | None]) -> Records:
        """Adapt again with the new names and without the dropped. Merged classes keep theirs."""
        new = {name: text for name, text in added.items() if text is not None}
        pairs = [*zip(labelled.fitted_names, self._fitted.texts, strict=True), *new.items()]
        named = sorted((pair for pair in pairs if pair[0] is not None), key=lambda pair: pair[0])
        is_same = len(named) == len(pairs) == len(self._fitted.texts)
        if is_same or len(named) < 2:
            return self._teach(labelled)
        names, texts = map(np.array, zip(*named, strict=True))
        layout = replace(self._fitted.layout, classes=names)
        draft = self._holding(replace(self._fitted, layout=layout, texts=unit_length(texts)))
        return self._adapted_again(draft, labelled, labelled.among(names))

    def _fit(self, X: Floats, codes: Ints, layout: Layout) -> NameFit:
        names, texts = _read(self.class_embeddings)
        if layout.n_features != texts.shape[1] + self._n_extra():
            raise ValueError(
                f"X has {layout.n_features} features, but class_embeddings has {texts.shape[1]} "
                f"and extra_columns is {self.extra_columns}: the first columns of X must come from "
                "the same network as the names"
            )
        bounds = InlierBounds.of_directions(layout.n_features)
        return NameFit(replace(layout, classes=names), 1 / self._logit_scale(), bounds, texts)

    def _embed(self, X: Floats) -> Floats:
        parts = [part for part in np.hsplit(X, [self._fitted.texts.shape[1]]) if part.shape[1]]
        return np.hstack([_directions(part) for part in parts]) / len(parts) ** 0.5

    def _fitted_scores(self, X: Floats) -> Floats:
        texts = self._fitted.texts
        return _directions(X[:, : texts.shape[1]]) @ texts.T

    def _distances(self, X: Floats, offsets: Floats | float) -> Floats:
        return 1 - self._fitted_scores(X) + offsets * self._fitted.temperature

    def _typical_margins(self) -> Floats:
        return np.full(len(self._fitted.texts), CLEAR_LEAD * self._fitted.temperature)

    def _n_extra(self) -> int:
        return check_integer(self.extra_columns, "extra_columns", 0)

    def _logit_scale(self) -> float:
        if self.logit_scale is not None:
            return check_number(self.logit_scale, "logit_scale", 1e-6)
        if isinstance(self.class_embeddings, ClassEmbeddings):
            return self.class_embeddings.logit_scale
        return LOGIT_SCALE


def _directions(X: Floats) -> Floats:
    largest = np.abs(X).max(axis=1, keepdims=True).astype(np.float64)  # so no square overflows
    return unit_length(X / np.where(largest > 0, largest, 1))


def _read(class_embeddings: Any) -> tuple[Labels, Floats]:
    """Return the sorted classes, and the mean direction of each one's embeddings."""
    classes, rows, owners = read_attributes(class_embeddings, "class_embeddings", "numbers")
    if len(classes) < 2:
        raise ValueError(f"only one class is named, {some_of(classes)}: at least 2 are needed")
    texts = unit_length(class_means(unit_length(rows), owners, len(classes)))
    if len(empty := classes[~texts.any(axis=1)]):
        raise ValueError(f"class_embeddings has only zeros for {some_of(empty)}")
    groups = np.unique(texts.round(6) + 0.0, axis=0, return_inverse=True)[1].ravel()
    if len(twins := classes[np.bincount(groups)[groups] > 1]):
        raise ValueError(
            f"these classes have the same embedding as another: {some_of(twins)}. "
            "Describe them in words that differ"
        )
    return classes, texts
