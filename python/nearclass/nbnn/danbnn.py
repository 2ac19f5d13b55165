"""Domain-adaptive NBNN."""

from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from nearclass._checks import Floats, Ints, Labels, check_integer, check_number
from nearclass.bags import Bags
from nearclass.core.estimator import Can, Records, declare
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import Layout
from nearclass.core.statistics import evenly_spaced
from nearclass.engine.batch import Items
from nearclass.engine.graph import group_copies
from nearclass.engine.labelled import Labelled, digest
from nearclass.engine.learner import Learner
from nearclass.nbnn.consensus import MOST_IMAGES, Codebook, Ensemble, count_words, fit_codebook
from nearclass.nbnn.i2cdml import MetricClassifier, MetricFit
from nearclass.nbnn.rounds import PseudoLabelling, Rounds, RoundSettings
from nearclass.search.gallery import NO_IMAGE, ROWS_PER_CHUNK, Gallery


@dataclass(frozen=True, eq=False)
class CodebookFit(MetricFit):
    codebook: Codebook


@declare(
    "danbnn",
    takes="bags",
    fitted=CodebookFit,
    adapted=PseudoLabelling,
    method="danbnn",
    can=Can.SHOW_PROGRESS,
)
@dataclass(eq=False, repr=False)
class DANBNN(Learner, MetricClassifier[CodebookFit, PseudoLabelling]):
    """DA-NBNN (Tommasi and Caputo, 2013). Until it is adapted, it is plain NBNN.

    Each round pseudo-labels some target images, adds them to the source, and relearns a metric per
    class. Ridge regression, and each image's neighbours in the batch, join in those predictions
    and in the final ones. The numbers' defaults are the paper's.

    Args:
        n_rounds: Rounds of adaptation.
        per_class: The most images of each class that a round adds, or removes.
        lambda_s: The weight of the source's margin violations against its own-class distances.
        lambda_t: The same for the target.
        gamma_step: Round k weighs the target by Γ_t = min(k * gamma_step, 1), and Γ_s = 1 − Γ_t.
        max_iter: Steps of the metric solver in each round.
        as_published: Follow the paper instead: predict by distances alone, add the images at the
            margin's bound, and remove the source images farthest beyond it.
        n_components: Wider descriptors are projected onto this many principal axes; None keeps all.
        max_memory_gb: A job that would need more is refused before it starts.
        progress: Show a progress bar on standard error.
        n_jobs: Threads. None follows OMP_NUM_THREADS and threadpoolctl, and -1 is every core.

    Attributes:
        history_: A dict for each round: `round`, `gamma_t`, `objective`, `active_triplets`, `added`
            (positions among the target images), `added_labels`, and `removed` (among the source
            images followed by the target's).
    """

    n_rounds: int = 5
    _: KW_ONLY
    per_class: int = 2
    lambda_s: float = 0.5
    lambda_t: float = 0.5
    gamma_step: float = 0.1
    max_iter: int = 40
    as_published: bool = False
    n_components: int | None = 64
    max_memory_gb: float = 4.0
    progress: bool = False
    n_jobs: int | None = None

    @property
    def history_(self) -> list[dict[str, Any]]:
        check_is_fitted(self)
        return [asdict(summary) for summary in self._adapted.history] if self._adapted else []

    def _fit(self, X: Bags, codes: Ints, layout: Layout) -> CodebookFit:
        self._settings()
        plain = self._fit_euclidean(X, codes, layout)
        return CodebookFit(**vars(plain), codebook=fit_codebook(plain.gallery, self.n_jobs))

    def _after_adapt(self, X: Bags, codes: Ints, **options: Any) -> Records:
        if not self._settings().as_published:
            return super()._after_adapt(X, codes)
        self._require_memory_for(X, codes, 0)
        return Records(self._fitted, self._run(X, codes, np.arange(len(X)), None))

    def _check_teachable(self) -> None:
        if self._settings().as_published:
            raise ValueError("as published, DANBNN learns from labels only in adapt(X, y)")

    def _taught_items(self) -> tuple[Any, Labels]:
        return Learner._taught_items(self) if self._taught else MetricClassifier._taught_items(self)

    def _recognise(self, X: Bags, exactly: bool = False) -> Ints:
        if self._taught:
            return Learner._recognise(self, X, exactly)
        return MetricClassifier._recognise(self, X)

    def _taught_gallery(self) -> Gallery:
        """As published, the labelled images are those that joined without a pseudo-label."""
        added = super()._taught_gallery()
        places = len(self._fitted.gallery) + np.arange(len(added))
        is_labelled = ~np.isin(places, [*self._pseudo_labelled.values()])
        return added.subset(np.flatnonzero(is_labelled & self.as_published))

    def _adapt_to(self, X: Bags, labelled: Labelled) -> PseudoLabelling:
        """Run the rounds on a sample of the distinct images, and on all labelled ones."""
        positions = np.flatnonzero(np.random.default_rng(0).permutation(len(X)) < MOST_IMAGES)
        X, codes = X[positions], np.full(len(positions), UNLABELLED)
        # The latest come first, since the first of an image's copies stands for them all.
        if len(labelled):
            # A merged class does not say which of its fitted classes an image is of.
            homes = labelled.homes.tolist()
            known = {home: code for code, home in enumerate(homes) if homes.count(home) == 1}
            given = [known.get(code, UNLABELLED) for code in labelled.codes.tolist()]
            X = Bags([*labelled.items("bags")[::-1], *X], X.width)
            codes = np.append(given[::-1], codes)
            positions = np.append(np.full(len(given), NO_IMAGE), positions)
        self._require_memory_for(X, codes, min(len(self._fitted.gallery), MOST_IMAGES) + len(X))
        vectors = self._embed(X)
        groups = group_copies(vectors, self._fitted.layout.n_classes)
        firsts = np.unique(groups, return_index=True)[1]

        def ensemble_of(logits: Floats) -> Ensemble:
            source = self._fitted.gallery
            by_class = np.argsort(source.codes, kind="stable")
            source = source.subset(by_class[evenly_spaced(len(source), MOST_IMAGES)])
            known, distinct = self._fitted.codebook.encode(source, self.n_jobs), vectors[firsts]
            # VLAD vectors are all but orthogonal, so a height would swamp their cosines.
            items = Items.of(distinct, vectors, groups, height=0.0)
            return Ensemble(known, source.codes, distinct, codes[firsts], logits, items)

        return self._run(X[firsts], codes[firsts], positions[firsts], ensemble_of)

    def _require_memory_for(self, X: Bags, codes: Ints, n_vectors: int) -> None:
        settings, source = self._settings(), self._fitted.gallery
        most_added = settings.n_rounds * settings.per_class * source.n_classes
        n_rows, width = int(len(source.descriptors) + X.sizes.sum()), self._fitted.frame.width
        n_training = len(source) + min(len(X), int((codes >= 0).sum()) + most_added)
        n_cells = count_words(source) * n_vectors
        self._require_memory(n_rows, n_training, source.n_classes, width, n_cells)

    def _run(self, X: Bags, codes: Ints, positions: Ints, ensemble_of: Any) -> PseudoLabelling:
        settings = self._settings()
        with tqdm(desc="Adapting", total=settings.n_rounds + 1, disable=not self.progress) as bar:
            rounds = Rounds(self._fitted, self._as_gallery(X, codes), settings, ensemble_of)
            bar.update()
            for _ in range(settings.n_rounds):
                rounds.run(positions)
                bar.update()
        return rounds.outcome(X)

    def _scores(self, X: Bags) -> Floats:
        return MetricClassifier._scores(self, X)  # which hands chunks to any workers

    def _chunk_scores(self, bags: Bags) -> Floats:
        return Learner._scores(self, bags)

    def _embed(self, X: Bags) -> Floats:
        return self._fitted.codebook.encode(self._as_gallery(X, np.zeros(len(X), int)), self.n_jobs)

    def _fitted_scores(self, X: Bags) -> Floats:
        return (self._holding(self._fitted) if self._adapted else self)._distance_scores(X)

    def _adapted_scores(self, X: Bags) -> Floats:
        consensus, scores = self._records.adapted.consensus, self._distance_scores(X)
        return consensus.logits(scores, self._embed(X)) if consensus else scores

    def _distance_scores(self, X: Bags) -> Floats:
        parts = (MetricClassifier._chunk_scores(self, part) for part in X.chunks(ROWS_PER_CHUNK))
        return np.concatenate([np.empty((0, self._fitted.layout.n_classes)), *parts])

    def _own_images(self, bags: Bags) -> Ints | None:
        # A pseudo-label is only a guess, which the image's own descriptors would make certain.
        if not (places := self._pseudo_labelled):
            return None
        return np.repeat([places.get(digest(bag), NO_IMAGE) for bag in bags], bags.sizes)

    @property
    def _pseudo_labelled(self) -> dict[str, int]:
        return self._adapted.pseudo_labelled if self._adapted else {}

    def _settings(self) -> RoundSettings:
        if self.as_published not in (True, False):
            raise ValueError(f"as_published must be True or False, not {self.as_published!r}")
        return RoundSettings(
            n_rounds=check_integer(self.n_rounds, "n_rounds", 0),
            per_class=check_integer(self.per_class, "per_class"),
            lambda_s=check_number(self.lambda_s, "lambda_s", 0, 1),
            lambda_t=check_number(self.lambda_t, "lambda_t", 0, 1),
            gamma_step=check_number(self.gamma_step, "gamma_step", 0, 1),
            max_iter=check_integer(self.max_iter, "max_iter", 0),
            as_published=bool(self.as_published),
            n_jobs=self.n_jobs,
        )
