from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Arrays are converted to C-ordered float32, or int64. n_jobs = 0 leaves the threads to OpenMP.
_Floats = NDArray[np.floating[Any]]
_Ints = NDArray[np.integer[Any]]

class Index:
    """A cost is a squared distance, or minus a similarity. Points keep their precision."""

    def __init__(
        self,
        reference: _Floats,
        metric: str,
        method: str,
        queries: _Floats | None,
        k: int,
        n_jobs: int,
    ) -> None: ...
    def search(
        self,
        queries: _Floats,
        k: int,
        query_groups: _Ints | None,
        reference_groups: _Ints | None,
        limits: _Floats | None,
        n_jobs: int,
        /,
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]: ...
    search_in_doubles: Callable[..., tuple[NDArray[np.float64], NDArray[np.int64]]]
    def describe(self) -> str: ...

def check_points(points: _Floats, name: str, n_jobs: int, /) -> None: ...
def config() -> dict[str, Any]: ...
def mahalanobis_distances(
    descriptors: _Floats, reference: _Floats, rows: _Ints, metrics: _Floats, n_jobs: int
) -> NDArray[np.float32]: ...
def residual_scatters(
    descriptors: _Floats, offsets: _Ints, reference: _Floats, rows: _Ints, n_jobs: int
) -> NDArray[np.float32]: ...
def triplet_loss(
    scatters: _Floats, labels: _Ints, pulls: _Floats, pushes: _Floats, metrics: _Floats, n_jobs: int
) -> tuple[float, NDArray[np.float32], int, NDArray[np.float32]]: ...
def project_psd(metrics: _Floats, n_jobs: int) -> NDArray[np.float32]: ...
def match_kernel(
    left: _Floats,
    left_offsets: _Ints,
    right: _Floats,
    right_offsets: _Ints,
    power: int,
    n_jobs: int,
) -> NDArray[np.float64]: ...
