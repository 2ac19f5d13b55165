"""The paper's methods, and the work that BOW and MATCH do once in place of in every draw."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import clone

from nearclass import baselines
from nearclass._checks import Floats
from nearclass.bags import as_bags
from nearclass.baselines import BOW, MATCH, NearestNeighbour, VisualWords
from nearclass.baselines.local_features import match_distances, word_shares
from nearclass.evaluation.protocols.office.data import Domains, Pair
from nearclass.evaluation.protocols.runs import Runner
from nearclass.kernels import match_kernel
from nearclass.nbnn import DANBNN, I2CDML, NBNN

# Figure 4's methods, and their names at each vocabulary size. The paper's own is 800 words.
SWEEP = {
    name: {size: name if size == 800 else f"{name}-{size}" for size in (100, 200, 400, 800, 1600)}
    for name in ("BOW", "BOW-SVM")
}
SWEPT = {name: (bow, size) for bow in SWEEP for size, name in SWEEP[bow].items() if name != bow}
_IMAGES_PER_TILE = 200
_DRAWS_THAT_REPAY_A_FULL_KERNEL = 3

Tile = tuple[str, int]  # a domain, and the first of some images
Tasks = dict[Pair, tuple[Any, Any, Any]]  # an estimator, and what it sees of source and target


def office_methods() -> dict[str, Any]:
    """Return the DA-NBNN paper's methods by name, unfitted, to run or to add one's own to."""
    return {
        "BOW": BOW(),
        "BOW-SVM": BOW(baselines.IntersectionSVM()),
        "PCA_T": BOW(baselines.PCAT()),
        "SGF": BOW(baselines.SGF()),
        "GFK": BOW(baselines.GFK()),
        "Metric": BOW(baselines.CrossDomainMetric()),
        "MATCH": MATCH(),
        "NBNN": NBNN(),
        "I2CDML": I2CDML(),
        "DA-NBNN-paper": DANBNN(as_published=True),
        "DA-NBNN": DANBNN(),
    }


def vocabulary_sweep() -> dict[str, Any]:
    """Return Figure 4's other vocabulary sizes, with names such as BOW-SVM-200."""
    return {name: office_methods()[bow].set_params(n_words=n) for name, (bow, n) in SWEPT.items()}


def tasks_of(method: Any, domains: Domains, pairs: list[Pair], draws: int, runner: Runner) -> Tasks:
    if type(method) is BOW:
        return _bow_tasks(method, domains, pairs, runner)
    if type(method) is MATCH and draws >= _DRAWS_THAT_REPAY_A_FULL_KERNEL:
        return _match_tasks(method.power, domains, pairs, runner)
    return {(s, t): (method, domains[s].items, domains[t].items) for s, t in pairs}


def _bow_tasks(bow: BOW, domains: Domains, pairs: list[Pair], runner: Runner) -> Tasks:
    """Count each source's and target's images over the vocabulary of the whole target."""
    vocabulary, classifier = bow._parts()
    titles = {t: f"{bow.n_words} words of {t}, seed {bow.random_state}" for _, t in pairs}
    learning = {title: partial(_learn_words, vocabulary, t) for t, title in titles.items()}
    words = runner.run(learning, domains, ".npy")
    names = {(d, t): f"{d} in {titles[t]}" for s, t in pairs for d in (s, t)}
    counting = {name: partial(_count, words[titles[t]], d) for (d, t), name in names.items()}
    shares = runner.run(counting, domains, ".npy")
    return {(s, t): (classifier, shares[names[s, t]], shares[names[t, t]]) for s, t in pairs}


def _learn_words(vocabulary: VisualWords, letter: str, domains: Domains) -> Floats:
    return clone(vocabulary).fit(domains[letter].items).words_


def _count(words: Floats, letter: str, domains: Domains) -> Floats:
    return word_shares(as_bags(domains[letter].items), words).astype(np.float32)


def _match_tasks(power: int, domains: Domains, pairs: list[Pair], runner: Runner) -> Tasks:
    """Compute the kernel between whole domains, in tiles, of which symmetry saves half."""
    tiles = {
        letter: [(letter, start) for start in range(0, len(domain.labels), _IMAGES_PER_TILE)]
        for letter, domain in domains.items()
    }
    blocks = [block for s, t in pairs for block in product(tiles[t], tiles[t] + tiles[s])]
    blocks += [(tile, tile) for s, _ in pairs for tile in tiles[s]]
    needed = sorted({(min(block), max(block)) for block in blocks})
    names = {(a, b): f"match {power}, {a[0]}{a[1]} with {b[0]}{b[1]}" for a, b in needed}
    units = {name: partial(_kernel_tile, a, b, power) for (a, b), name in names.items()}
    values = runner.run(units, domains, ".npy")

    def kernel(a: Tile, b: Tile) -> Floats:
        return values[names[a, b]] if a <= b else values[names[b, a]].T

    tasks = {}
    for source, target in pairs:
        columns = tiles[target] + tiles[source]
        whole = np.block([[kernel(row, column) for column in columns] for row in tiles[target]])
        norms = np.concatenate([kernel(tile, tile).diagonal() for tile in columns])
        table = _LookUp(match_distances(whole, norms[: len(whole)], norms))
        numbers = np.arange(len(norms))[:, None]
        tasks[source, target] = table, numbers[len(whole) :], numbers[: len(whole)]
    return tasks


def _kernel_tile(a: Tile, b: Tile, power: int, domains: Domains) -> Floats:
    left, right = (domains[d].items[start : start + _IMAGES_PER_TILE] for d, start in (a, b))
    return match_kernel(left, None if a == b else right, power=power)


class _LookUp(NearestNeighbour):
    """1-NN on images given by their numbers in a table of distances."""

    def __init__(self, distances: Floats) -> None:
        self.distances = distances

    def _distances(self, X: Floats, references: Floats) -> Floats:
        return self.distances[X.astype(int), references.astype(int).T]
