"""The domains of the Office data sets, and the seeded draws from them."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from nearclass._checks import Ints, Labels, some_of
from nearclass.features import Extractor
from nearclass.io import list_images
from nearclass.io.outputs import AnyPath

FOLDER_NAMES = {"A": "amazon", "C": "caltech", "D": "dslr", "W": "webcam"}
UNSUPERVISED, SEMI_SUPERVISED = SETTINGS = ("unsupervised", "semi-supervised")
LABELLED_PER_CLASS = 3

Pair = tuple[str, str]


class Domain(NamedTuple):
    """One domain's images, as a list of bags or an array of embeddings, and their classes."""

    items: Any
    labels: Labels


Domains = dict[str, Domain]  # by their initials


class Split(NamedTuple):
    """Positions of the training images in the source, and of the others in the target."""

    train: Ints
    labelled: Ints
    test: Ints


class Protocol(NamedTuple):
    """Which pairs of domains are run, and how their images are divided."""

    name: str
    table: str  # where the paper gives its results
    per_class: dict[Pair, int]  # how many of the source's images of a class are trained on
    reserves_target: bool  # sets as many of the target's aside, so all sources have one test set


_TO_WEBCAM = {(source, "W"): 15 for source in "WAC"}
_TO_OTHERS = {(pair[0], pair[1]): 20 for pair in ("AA", "CA", "WA", "CC", "AC", "WC")}
OFFICE_CALTECH = Protocol("office-caltech", "Table 1", _TO_OTHERS | _TO_WEBCAM, True)
OFFICE31 = Protocol("office31", "Table 2", {("A", "W"): 20, ("D", "W"): 8, ("W", "D"): 8}, False)


def load_domains(data: Any, pairs: list[Pair], extractor: Extractor, progress: bool) -> Domains:
    """Return the domains of these pairs, from a folder or a mapping."""
    letters = "".join(sorted({letter for pair in pairs for letter in pair}))
    if not isinstance(data, Mapping):
        domains = read_domains(data, letters, extractor, progress)
    elif missing := [letter for letter in letters if letter not in data]:
        raise ValueError(f"data lacks the domains {some_of(missing)}")
    else:
        domains = {letter: _as_domain(letter, *data[letter]) for letter in letters}
    for source, target in pairs:
        if odd := np.setxor1d(domains[source].labels, domains[target].labels).tolist():
            raise ValueError(
                f"{FOLDER_NAMES[source]} and {FOLDER_NAMES[target]} must have the same classes, "
                f"but only one has {some_of(odd)}"
            )
    return domains


def _as_domain(letter: str, items: Any, labels: Any) -> Domain:
    if len(items) != len(labels):
        raise ValueError(f"data[{letter!r}] has {len(items)} items, but {len(labels)} labels")
    return Domain(items if isinstance(items, list) else np.asarray(items), np.asarray(labels))


def read_domains(folder: AnyPath, letters: str, extractor: Extractor, progress: bool) -> Domains:
    """Extract the features of these domains, each a subfolder such as `amazon` or `Caltech10`."""
    folders = {letter: _domain_folder(Path(folder), FOLDER_NAMES[letter]) for letter in letters}
    domains = {}
    for letter, path in folders.items():
        images = list_images(path)
        found = extractor.extract(images.paths, progress=progress)
        if found.problems:
            skipped = [f"{images.items[image]}: {why}" for image, why in found.problems.items()]
            message = f"{path}: skipped {len(skipped)} unusable images: {some_of(skipped)}"
            warnings.warn(message, stacklevel=2)
        domains[letter] = Domain(found.features, np.array(images.labels)[found.usable])
    return domains


def draw_split(
    protocol: Protocol,
    domains: Domains,
    pair: Pair,
    *,
    semi_supervised: bool,
    seed: tuple[int, int],
    max_test: int | None = None,
) -> Split:
    """Divide the images. A seed gives each domain one order, whatever the pair and the method."""
    source, target = pair
    n_train = protocol.per_class[pair]
    first = n_train if protocol.reserves_target else 0
    last = first + LABELLED_PER_CLASS * semi_supervised
    source_order, source_ranks = _shuffle(domains[source].labels, source, seed)
    order, ranks = _shuffle(domains[target].labels, target, seed)
    test = order[ranks >= last][:max_test]
    if len(test) == 0:
        raise ValueError(
            f"{FOLDER_NAMES[target]} has nothing to test on: no class has more than {last} images"
        )
    labelled = order[(ranks >= first) & (ranks < last)]
    return Split(source_order[source_ranks < n_train], labelled, test)


def _shuffle(labels: Labels, letter: str, seed: tuple[int, int]) -> tuple[Ints, Ints]:
    """Return the images in a random order, and how many of its class come before each."""
    order = np.random.default_rng([*seed, crc32(letter.encode())]).permutation(len(labels))
    ranks = np.empty(len(labels), dtype=np.int64)
    for label in np.unique(labels):
        members = labels[order] == label
        ranks[members] = np.arange(members.sum())
    return order, ranks


def _domain_folder(root: Path, name: str) -> Path:
    folders = sorted(path for path in root.iterdir() if path.is_dir())
    found = [path for path in folders if path.name.lower().startswith(name)]
    if len(found) != 1:
        raise ValueError(
            f"{root} must hold one folder whose name starts with {name!r}, "
            f"but holds {some_of([path.name for path in found or folders]) or 'no folders'}"
        )
    return found[0]
