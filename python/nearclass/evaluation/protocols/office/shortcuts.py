"""Work that BOW and MATCH would repeat in every draw, done once for all of them."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from nearclass._checks import Floats, Ints
from nearclass.bags import as_bags
from nearclass.baselines import BOW, MATCH, NearestNeighbour, VisualWords
from nearclass.baselines.bag_of_words import word_shares
from nearclass.baselines.match import match_distances
from nearclass.baselines.neighbours import nearest_of_each_class
from nearclass.evaluation.protocols.office.data import Domain
from nearclass.evaluation.protocols.office.results import Pair
from nearclass.kernels import match_kernel

Runner = Callable[..., dict[str, Floats]]  # `run_arrays`, told where to keep its results

_IMAGES_PER_TILE = 200
_DRAWS_THAT_REPAY_A_FULL_KERNEL = 3


class Task(NamedTuple):
    """An estimator, and what it is shown of each image in the two domains."""

    estimator: Any
    source: Any
    target: Any


def prepare_tasks(
    methods: Mapping[str, Any],
    domains: dict[str, Domain],
    pairs: list[Pair],
    n_draws: int,
    run: Runner,
) -> dict[tuple[str, Pair], Task]:
    """Return the task of each method on each pair."""
    tasks: dict[tuple[str, Pair], Task] = {}
    histograms: dict[str, dict[Pair, Floats]] = {}
    for name, method in methods.items():
        if type(method) is BOW:
            vocabulary, classifier = method._parts()
            if repr(vocabulary) not in histograms:
                histograms[repr(vocabulary)] = _histograms(vocabulary, domains, pairs, run)
            counted = histograms[repr(vocabulary)]
            found = [Task(classifier, counted[s, t], counted[t, t]) for s, t in pairs]
        elif type(method) is MATCH and n_draws >= _DRAWS_THAT_REPAY_A_FULL_KERNEL:
            found = _match_tasks(method.power, domains, pairs, run)
        else:
            found = [Task(method, domains[s].items, domains[t].items) for s, t in pairs]
        tasks |= {(name, pair): task for pair, task in zip(pairs, found, strict=True)}
    return tasks


def _histograms(
    vocabulary: VisualWords, domains: dict[str, Domain], pairs: list[Pair], run: Runner
) -> dict[Pair, Floats]:
    """Return each source's and target's histograms over the vocabulary of the whole target."""
    names = {
        t: f"{vocabulary.n_words} words of {t}, seed {vocabulary.random_state}" for _, t in pairs
    }
    words = run(_learn_words, domains, {name: (vocabulary, t) for t, name in names.items()})
    needed = {f"{s} in {names[t]}": (s, t) for s, t in [*pairs, *((t, t) for t in names)]}
    counted = run(_count, domains, {name: (words[names[t]], s) for name, (s, t) in needed.items()})
    return {pair: counted[name] for name, pair in needed.items()}


def _learn_words(domains: dict[str, Domain], unit: tuple[VisualWords, str]) -> Floats:
    vocabulary, letter = unit
    return clone(vocabulary).fit(domains[letter].items).words_


def _count(domains: dict[str, Domain], unit: tuple[Floats, str]) -> Floats:
    words, letter = unit
    return word_shares(as_bags(domains[letter].items), words).astype(np.float32)


class _Tile(NamedTuple):
    letter: str
    start: int

    def items(self, domains: dict[str, Domain]) -> Any:
        return domains[self.letter].items[self.start : self.start + _IMAGES_PER_TILE]


def _match_tasks(
    power: int, domains: dict[str, Domain], pairs: list[Pair], run: Runner
) -> list[Task]:
    """Compute the kernel between whole domains, in tiles, of which symmetry saves half."""
    tiles = {
        letter: [_Tile(letter, start) for start in range(0, len(domain.labels), _IMAGES_PER_TILE)]
        for letter, domain in domains.items()
    }
    blocks = [*pairs, *((t, t) for _, t in pairs)]
    needed = {(min(a, b), max(a, b)) for s, t in blocks for a, b in product(tiles[s], tiles[t])}
    needed |= {(tile, tile) for s, _ in pairs for tile in tiles[s]}
    names = {(a, b): f"match {power}, {a[0]}{a[1]} with {b[0]}{b[1]}" for a, b in sorted(needed)}
    values = run(_kernel_tile, (domains, power), {name: key for key, name in names.items()})

    def kernel(a: _Tile, b: _Tile) -> Floats:
        return values[names[a, b]] if a <= b else values[names[b, a]].T

    def norms(some: list[_Tile]) -> Floats:
        return np.concatenate([kernel(tile, tile).diagonal() for tile in some])

    tasks = []
    for source, target in pairs:
        rows, columns = tiles[target], tiles[target] + tiles[source]
        whole = np.block([[kernel(row, column) for column in columns] for row in rows])
        distances = match_distances(whole, norms(rows), norms(columns))
        numbers = np.arange(distances.shape[1])[:, None]
        tasks.append(Task(_LookUp(distances), numbers[len(whole) :], numbers[: len(whole)]))
    return tasks


def _kernel_tile(shared: tuple[dict[str, Domain], int], unit: tuple[_Tile, _Tile]) -> Floats:
    (domains, power), (a, b) = shared, unit
    return match_kernel(a.items(domains), None if a == b else b.items(domains), power=power)


class _LookUp(NearestNeighbour):
    """1-NN on images given by their numbers in a table of distances."""

    def __init__(self, distances: Floats) -> None:
        self.distances = distances

    def _scores(self, X: Floats) -> Floats:
        distances = self.distances[np.ix_(_numbers(X), _numbers(self.references_))]
        return -nearest_of_each_class(distances, self.reference_codes_)


def _numbers(column: Floats) -> Ints:
    return column[:, 0].astype(np.int64)
