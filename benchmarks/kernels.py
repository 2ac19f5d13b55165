"""The metric kernels against NumPy with BLAS, on a DA-NBNN round's real operands."""

import numpy as np

import nearclass as nc

from . import data, peers
from .measure import in_unit, speedup


class _Round:
    def setup(self, name: str, *_: object) -> None:
        source, self.y = data.adaptation_problem(name)[:2]
        self.descriptors = np.concatenate(source)
        owners = np.repeat(np.arange(len(source)), [len(bag) for bag in source])
        self.rows = np.empty((len(owners), 10), np.int64)
        for code in range(10):
            members = np.flatnonzero(self.y[owners] == code)
            found = nc.knn(
                self.descriptors, self.descriptors[members], groups=owners[members], exclude=owners
            )
            self.rows[:, code] = members[found[1][:, 0]]
        self.scatters = nc.kernels.residual_scatters(source, self.descriptors, self.rows)
        noise = np.random.default_rng(0).standard_normal((10, 64, 64), np.float32)
        self.metrics = nc.kernels.project_psd(np.eye(64) + 0.01 * noise)


class Mahalanobis(_Round):
    params = [data.named("SURF")]
    param_names = ["data"]

    @in_unit("x NumPy's speed")
    def track_speedup(self, name: str) -> float:
        operands = self.descriptors, self.descriptors, self.metrics, self.rows
        ours, peer = nc.kernels.mahalanobis_distances, peers.mahalanobis_distances
        np.testing.assert_allclose(ours(*operands), peer(*operands), rtol=1e-3, atol=1e-6)
        return speedup(lambda: ours(*operands), lambda: peer(*operands))


class TripletGradient(_Round):
    params = ([data.named("SURF")], ["whole matrices", "packed triangles"])
    param_names = ["data", "NumPy's layout"]

    @in_unit("x NumPy's speed")
    def track_speedup(self, name: str, layout: str) -> float:
        scatters, upper = self.scatters.swapaxes(0, 1).copy(), np.triu_indices(64)
        if layout == "whole matrices":
            whole = np.empty((10, len(self.y), 64, 64), np.float32)
            whole[:, :, upper[0], upper[1]] = whole[:, :, upper[1], upper[0]] = scatters
            scatters = whole.reshape(10, len(self.y), -1)
        weights = np.ones(len(self.y), np.float32)

        def ours() -> data.Array:
            return nc.kernels.triplet_loss(self.scatters, self.y, self.metrics).gradient

        def peer() -> data.Array:
            return peers.triplet_loss(scatters, self.y, self.metrics, weights)[1]

        np.testing.assert_allclose(ours(), peer(), atol=1e-2)
        return speedup(ours, peer)
