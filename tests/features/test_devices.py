"""A GPU that is missing or fails gives way to the processor. None is needed here."""

import sys

import numpy as np
import pytest

import nearclass as nc
from nearclass.features import DeepFeatures, runtimes
from nearclass.features.network import Network
from toy_images import PATTERNS, toy_image, write_network
from toy_names import write_clip

torch = pytest.importorskip("torch")
IMAGES = [toy_image("dots", seed)[: 96 - seed] for seed in range(50)]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_model_saved_for_a_gpu_runs_without_one(tmp_path):
    folder = write_network(tmp_path / "network")
    nc.save(DeepFeatures(folder, device="cuda", precision="float32").fit(), tmp_path / "m.npz")
    with pytest.warns(UserWarning, match="runs on the processor, since cuda failed") as caught:
        found = [nc.load(tmp_path / "m.npz").transform(IMAGES[:2]) for _ in range(2)]
    assert len(caught) == 1
    expected = DeepFeatures(folder, precision="float32").transform(IMAGES[:2])
    np.testing.assert_array_equal(found, [expected] * 2)


@pytest.mark.parametrize(("precision", "n_runs"), [("auto", 0), ("float32", 0), ("float32", 2)])
def test_a_gpu_that_fills_loses_no_image(tmp_path, monkeypatch, precision, n_runs):
    folder, forward, on_gpu, runs = write_network(tmp_path), Network.forward, set(), []
    options = {"output": "patches", "precision": "float32"}
    expected = DeepFeatures(folder, **options).transform(IMAGES)

    def move(self, device):
        on_gpu.update([self] if device == "cuda" else [])
        return self

    def filling(self, batch, use):
        if self.is_on_gpu and len(runs) == n_runs:
            raise torch.OutOfMemoryError("CUDA out of memory")
        runs.append(self.is_on_gpu)
        return forward(self, batch, use)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr("transformers.ViTModel.to", move)
    monkeypatch.setattr(Network, "is_on_gpu", property(lambda self: self.model in on_gpu))
    monkeypatch.setattr(Network, "forward", filling)
    monkeypatch.setattr("nearclass.features.fastest.find_spec", lambda _: None)
    with pytest.warns(UserWarning, match="runs on the processor.*out of memory"):
        found = DeepFeatures(folder, **options | {"precision": precision}).transform(IMAGES)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert sum(runs) == n_runs


def test_names_are_read_where_a_device_takes_the_weights_and_cannot_run(tmp_path):
    clip = write_clip(tmp_path / "clip")
    with pytest.warns(UserWarning, match="runs on the processor, since meta failed"):
        found = DeepFeatures(clip, device="meta").encode_names(PATTERNS)
    np.testing.assert_equal(found, DeepFeatures(clip).encode_names(PATTERNS))


def test_a_mistyped_device_is_refused(tmp_path):
    with pytest.raises(ValueError, match="device must be a torch device"):
        DeepFeatures(write_network(tmp_path), device="cdua").transform(IMAGES[:1])


@pytest.mark.parametrize(
    ("system", "version", "driver", "is_asked"),
    [
        ("linux", "2.9.0", "null", True),
        ("linux", "2.9.0+rocm6.4", "null", True),
        ("linux", "2.9.0", "no-such-driver", False),
        ("linux", "2.9.0+cpu", "null", False),
        ("darwin", "2.9.0", "no-such-driver", True),
        ("win32", "2.9.0+cu128", "no-such-driver", True),
        ("win32", "2.9.0", "no-such-driver", False),
    ],
)
def test_torch_is_asked_only_where_it_may_see_a_gpu(monkeypatch, system, version, driver, is_asked):
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(runtimes, "require", lambda *_: torch)
        patch.setattr(runtimes, "version_of", lambda *_: version)
        patch.setattr(runtimes, "_DRIVERS", [driver])
        patch.setattr(sys, "platform", system)
        patch.delitem(sys.modules, "torch")
        found = runtimes.devices_for("network", None)
    assert found == (["cuda", "cpu"] if is_asked else ["cpu"])
