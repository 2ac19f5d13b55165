"""The whole job: five rounds of DA-NBNN as published, fitting included."""

import numpy as np

import nearclass as nc

from . import data, peers
from .measure import best_seconds, in_unit, resident_megabytes, speedup

SURF = data.named("SURF")


def adapt(
    source: list[data.Array], y: object, target: list[data.Array], as_published: bool = True
) -> nc.DANBNN:
    return nc.DANBNN(5, as_published=as_published).fit(source, y).adapt(target)


class AgainstFaiss:
    """200 source and 250 target images."""

    params = [SURF]
    param_names = ["data"]

    def setup(self, name: str) -> None:
        peers.require("faiss")
        self.problem = data.adaptation_problem(name)

    @in_unit("of the time of one faiss pass")
    def track_share_of_one_pass(self, name: str) -> float:
        source, _, target = self.problem
        queries, search = np.concatenate(source + target), peers.searcher("faiss", 0)
        classes = [np.concatenate(source[start : start + 20]) for start in range(0, 200, 20)]
        return 1 / speedup(
            lambda: adapt(*self.problem), lambda: [search(queries, c, 1) for c in classes], turns=2
        )

    @in_unit("x the speed of NumPy and faiss")
    def track_speedup(self, name: str) -> float:
        """Both end with a prediction for every target image."""
        problem = self.problem
        return speedup(
            lambda: adapt(*problem).predict(problem[2]),
            lambda: peers.danbnn(*problem),
            turns=1,
        )


class Consensus:
    """What the default's departures cost, on 200 source and 250 target images."""

    params = [SURF]
    param_names = ["data"]

    @in_unit("x the time as published")
    def track_time(self, name: str) -> float:
        problem = data.adaptation_problem(name)
        return speedup(lambda: adapt(*problem), lambda: adapt(*problem, False), turns=2)


class TenTimesTheTarget:
    params = [SURF]
    param_names = ["data"]

    def setup(self, name: str) -> None:
        self.source, self.y, self.target = data.adaptation_problem(name, n_target=2500)

    def _adapt_to(self, count: int) -> None:
        adapt(self.source, self.y, self.target[:count])

    @in_unit("x the time")
    def track_time(self, name: str) -> float:
        few, many = best_seconds(lambda: self._adapt_to(250), lambda: self._adapt_to(2500), turns=1)
        return many / few

    @in_unit("x the memory")
    def track_memory(self, name: str) -> float:
        before, few = resident_megabytes(lambda: self._adapt_to(250))
        _, many = resident_megabytes(lambda: self._adapt_to(2500))
        return (many - before) / (few - before)


class Office31Size:
    """31 classes, 620 source and 2,800 target images."""

    params = [SURF]
    param_names = ["data"]

    def setup(self, name: str) -> None:
        self.problem = data.adaptation_problem(name, n_classes=31, n_target=2800)

    @in_unit("MB, the whole process")
    def track_peak(self, name: str) -> float:
        return resident_megabytes(lambda: adapt(*self.problem))[1]
