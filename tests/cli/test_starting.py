"""What a command imports, in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import nearclass as nc
from nearclass.cli import main
from toy_images import PATTERNS, write_domain, write_network
from toy_names import write_clip

pytestmark = pytest.mark.skipif(not find_spec("openvino"), reason="no OpenVINO")

NETWORKS = {"torch", "transformers", "huggingface_hub"}
UNUSED = {"openvino", "ot", "jinja2", "flask", "h5py", "pandas", "pyarrow"}
UNUSED |= {"nearclass.baselines", "nearclass.zeroshot", "nearclass.store.upgrades"}
PROGRAM = """if True:
    import json, sys
    from nearclass.__main__ import run
    assert run() == 0
    print(json.dumps(list(sys.modules)))
"""


def imported_by(command):
    environment = os.environ | {"PYTHONWARNINGS": "error::UserWarning"}
    words = [sys.executable, "-c", PROGRAM, *command.split()]
    run = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return set(json.loads(run.stdout.splitlines()[-1]))


def test_only_the_first_command_imports_torch(tmp_path, monkeypatch):
    if pytest.importorskip("torch").accelerator.is_available():
        pytest.skip("a GPU runs networks in torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARCLASS_CACHE", str(cache := tmp_path / "cache"))
    write_domain(tmp_path / "photos", 2), write_clip(tmp_path / "a"), write_network(tmp_path / "b")
    networks = "--features a --features b"

    def forget_features():
        for folder in cache.glob("DeepFeatures-*"):
            shutil.rmtree(folder)

    assert main(f"fit --names {','.join(PATTERNS)} {networks} -o m.npz".split()) == 0
    assert main(f"embed photos {networks} -o first.npz".split()) == 0
    assert not imported_by("predict m.npz photos -o first.csv") & (NETWORKS | UNUSED)
    forget_features()
    imported = imported_by("predict m.npz photos -o later.csv")
    assert imported & (NETWORKS | UNUSED) == {"openvino"}
    forget_features()
    assert not imported_by(f"embed photos {networks} -o later.npz") & NETWORKS
    assert (tmp_path / "first.csv").read_text() == (tmp_path / "later.csv").read_text()
    np.testing.assert_array_equal(
        *(nc.io.read_features(f"{n}.npz").features for n in ("first", "later"))
    )


@pytest.mark.parametrize("kind", ["ESZSL", "NBNN"])
def test_a_model_of_a_rarer_kind_loads_in_a_new_process(tmp_path, kind):
    model = nc.NBNN() if kind == "NBNN" else nc.baselines.ESZSL({"a": [0.0], "b": [1.0]})
    nc.save(model, tmp_path / "m.npz")
    program = "import sys, nearclass as nc; print(type(nc.load(sys.argv[1])).__name__)"
    run = subprocess.run([sys.executable, "-c", program, tmp_path / "m.npz"], capture_output=True)
    assert run.stdout.decode().strip() == kind, run.stderr
