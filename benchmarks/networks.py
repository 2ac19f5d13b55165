"""Extraction from files, against the loop that one would write with transformers."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import nearclass as nc
from nearclass.core.statistics import unit_length
from nearclass.features.conversion import native_floats
from nearclass.features.deep import DEFAULT_MODEL

from . import data
from .measure import best_seconds, in_unit
from .plain_loop import plain_loop
from .text_networks import SIGLIP, SIGLIP_2

# The networks, and how many photographs.
MODELS = {
    "DINOv2-small": ([DEFAULT_MODEL], 64),
    "SigLIP": ([SIGLIP], 32),
    "SigLIP 2 with DINOv2-small": ([SIGLIP_2, DEFAULT_MODEL], 32),
}
_LIMITS = ("OV_CPU_MAX_ISA", "ONEDNN_MAX_CPU_ISA")
# What makes OpenVINO, and torch, see an older processor.
PROCESSORS = {
    "as it is": {},
    "without bfloat16": dict.fromkeys(_LIMITS, "AVX512_CORE_VNNI"),
    "with AVX2 alone": dict.fromkeys([*_LIMITS, "MKL_ENABLE_INSTRUCTIONS"], "AVX2")
    | {"ATEN_CPU_CAPABILITY": "avx2"},
}

Figures = dict[tuple[str, str], dict[str, float]]


def require_networks() -> None:
    if not (data.PHOTOS.is_dir() and importlib.util.find_spec("transformers")):
        raise NotImplementedError("this needs photographs, and the deep extra")


def photographs(count: int) -> list[Path]:
    paths = nc.io.list_images(data.PHOTOS).paths
    return paths[:: len(paths) // count][:count]


def measure(names: list[str], n_photos: int) -> dict[str, float]:
    paths = photographs(n_photos)
    kind = nc.features.JoinedFeatures if len(names) == 2 else nc.features.DeepFeatures
    ours = kind(*names, crop=True, cache=False).fit().transform  # as the loop crops
    found, loops = ours(paths), [plain_loop(name) for name in names]
    expected = np.hstack([loop(paths) for loop in loops])
    cosines = np.sum(unit_length(found) * unit_length(expected), axis=1).tolist()
    our_time, their_time = best_seconds(
        lambda: ours(paths), lambda: [loop(paths) for loop in loops], turns=2
    )
    return {"speedup": their_time / our_time, "rate": n_photos / our_time, "cosine": min(cosines)}


def measure_apart(title: str, limits: dict[str, str]) -> dict[str, float]:
    """The libraries read their limits as they load, so each case takes a process."""
    path = os.pathsep.join([str(Path(__file__).parents[1]), *filter(None, sys.path)])
    command = [sys.executable, "-m", "benchmarks.networks", title]
    return json.loads(
        subprocess.check_output(command, env=os.environ | limits | {"PYTHONPATH": path})
    )


class Extraction:
    """The networks are loaded, and ours converted, before the timing."""

    params = [list(MODELS), list(PROCESSORS)]
    param_names = ["network", "processor"]

    def setup_cache(self) -> Figures:
        require_networks()
        figures: Figures = {}
        for title in MODELS:
            for processor, limits in PROCESSORS.items():
                is_same = processor == "without bfloat16" and native_floats() == "f32"
                figures[title, processor] = (
                    figures[title, "as it is"] if is_same else measure_apart(title, limits)
                )
        return figures

    @in_unit("x the plain loop's speed")
    def track_speedup(self, figures: Figures, title: str, processor: str) -> float:
        return figures[title, processor]["speedup"]

    @in_unit("images a second")
    def track_rate(self, figures: Figures, title: str, processor: str) -> float:
        return figures[title, processor]["rate"]

    @in_unit("cosine to float32")
    def track_lowest_cosine(self, figures: Figures, title: str, processor: str) -> float:
        return figures[title, processor]["cosine"]


if __name__ == "__main__":
    print(json.dumps(measure(*MODELS[sys.argv[1]])))
