"""All the points within a radius, by searches for ever more neighbours."""

from collections.abc import Callable

import numpy as np

from nearclass._checks import Floats, Ints
from nearclass._config import require_memory

_FIRST_K, _GROWTH = 32, 8
_NEIGHBOURS_AT_ONCE = 1 << 22
_FLOAT32_STEP = 2.0**-23


def within_limits(
    search: Callable[[Ints, int, Floats], tuple[Floats, Ints]], limits: Floats, n_points: int
) -> tuple[list[Floats], list[Ints]]:
    """Return each query's costs up to its limit, and their points.

    `search(queries, k, limits)` takes the queries by their numbers. A cost is judged as the
    float32 that is returned, so that a limit copied from a result includes its own point. One that
    overflows is left to `search`, which judges it in float64.
    """
    costs: list[Floats] = [np.empty(0, np.float32)] * len(limits)
    places: list[Ints] = [np.empty(0, np.int64)] * len(limits)
    generous = limits * (1 + np.sign(limits) * _FLOAT32_STEP)
    waiting, k, n_found = list(range(len(limits))), min(_FIRST_K, n_points), 0
    while waiting and k:
        unfinished, step = [], max(_NEIGHBOURS_AT_ONCE // k, 1)
        for start in range(0, len(waiting), step):
            queries = np.array(waiting[start : start + step])
            for query, cost, place in zip(
                queries, *search(queries, k, generous[queries]), strict=True
            ):
                if place[-1] >= 0 and k < n_points:
                    unfinished.append(query)
                    continue
                is_within = cost.astype(np.float64) <= limits[query]
                inside = (place >= 0) & (is_within | np.isinf(cost))
                costs[query], places[query] = cost[inside], place[inside]
                n_found += len(costs[query])
            require_memory(12 * (n_found + k * len(unfinished)), "the result", "narrow the radius")
        waiting, k = unfinished, min(k * _GROWTH, n_points)
    return costs, places
