"""Whole commands with the default networks, from the shell, against a plain transformers script."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from nearclass.features.deep import DEFAULT_MODEL, DeepFeatures

from . import data, plain_loop
from .commands import peak_megabytes
from .measure import best_seconds, in_unit
from .networks import photographs, require_networks
from .text_networks import SIGLIP, SIGLIP_2

N_PHOTOS = 200
WORK = ["one new photograph", "one cached photograph", "the README's job", "its first run"]


class Figures(NamedTuple):
    seconds: dict[str, tuple[float, float]]  # ours, and the script's
    megabytes: float


def nearclass(*words: object) -> None:
    subprocess.run(
        [sys.executable, "-m", "nearclass", *map(str, words)], check=True, capture_output=True
    )


def plain_script(paths: Sequence[Path]) -> None:
    command = [sys.executable, "-I", plain_loop.__file__, SIGLIP, *map(str, paths)]
    subprocess.run(command, check=True, capture_output=True)


def forget_features() -> None:
    """The converted networks stay."""
    for folder in Path(os.environ["NEARCLASS_CACHE"]).glob("DeepFeatures-*"):
        shutil.rmtree(folder)


def job() -> None:
    """The README's commands, without a person's review."""
    forget_features()
    shutil.rmtree("sorted", ignore_errors=True)
    names = ",".join(sorted(folder.name for folder in (data.PHOTOS / "webcam").iterdir()))
    nearclass("fit", "--names", names, "--adapt", "photos", "-o", "model.npz")
    nearclass("sort", "model.npz", "photos", "-o", "sorted")


def measure() -> Figures:
    os.environ["NEARCLASS_CACHE"] = str(Path("cache").resolve())
    *paths, new = photographs(N_PHOTOS + 1)
    Path("photos").mkdir()
    for number, path in enumerate(paths):
        shutil.copy(path, f"photos/{number}.jpg")

    def predict(is_new: bool) -> None:
        if is_new:
            forget_features()
        nearclass("predict", "model.npz", new)

    start = time.perf_counter()
    job()
    first_job = time.perf_counter() - start
    later_job, loop = best_seconds(job, lambda: plain_script(paths), turns=1)
    one, cached, script = best_seconds(
        lambda: predict(True), lambda: predict(False), lambda: plain_script([new])
    )
    forget_features()
    pairs = (one, script), (cached, script), (later_job, loop), (first_job, loop)
    return Figures(dict(zip(WORK, pairs, strict=True)), peak_megabytes("predict", "model.npz", new))


class Commands:
    """The script only embeds the same photographs, and with SigLIP alone."""

    def setup_cache(self) -> Figures:
        require_networks()
        for name in (SIGLIP, SIGLIP_2, DEFAULT_MODEL):  # no download is timed
            DeepFeatures(name, precision="float32", cache=False).transform(photographs(1))
        return measure()

    @in_unit("x the plain script's speed")
    def track_speedup(self, figures: Figures, work: str) -> float:
        ours, theirs = figures.seconds[work]
        return theirs / ours

    @in_unit("seconds")
    def track_seconds(self, figures: Figures, work: str) -> float:
        return figures.seconds[work][0]

    @in_unit("MB for one new photograph")
    def track_peak(self, figures: Figures) -> float:
        return figures.megabytes

    track_speedup.params = track_seconds.params = WORK  # type: ignore[attr-defined]
