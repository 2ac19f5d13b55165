"""The peak memory of a whole command, for ten times the rows. The model has 1,000 classes."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import nearclass as nc

from .measure import in_unit

N_CLASSES, WIDTH, SIZES = 1000, 384, (10_000, 100_000)
CASES = ["predict .npz", "predict .npy", "predict .parquet", "predict .csv", "evaluate .npz"]

# A child's own count of its peak would start from its parent's.
_RUN = """if True:
    import sys
    from nearclass.cli import main
    assert main(sys.argv[1:]) == 0
    print(open("/proc/self/status").read(), file=sys.stderr)
"""

Peaks = dict[str, list[float]]


def write_rows(path: Path, rows: np.ndarray, labels: np.ndarray) -> None:
    if path.suffix == ".npz":
        np.savez(path, X=rows, y=labels)
    elif path.suffix == ".npy":
        np.save(path, rows)
    else:
        table = pa.table({f"f{n}": column for n, column in enumerate(rows.T)})
        (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(table, path)


def peak_megabytes(*words: object) -> float:
    command = [sys.executable, "-c", _RUN, *map(str, words)]
    status = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


class Memory:
    params = CASES
    param_names = ["command"]

    def setup_cache(self) -> Peaks:
        if sys.platform != "linux":
            raise NotImplementedError("measuring memory needs Linux")
        rng = np.random.default_rng(0)
        labels = np.arange(max(SIZES)) % N_CLASSES
        rows = rng.standard_normal((len(labels), WIDTH), np.float32)
        rows += rng.standard_normal((N_CLASSES, WIDTH), np.float32)[labels]
        nc.save(nc.PrototypeClassifier().fit(rows[:3000], labels[:3000]), "model.npz")
        peaks: Peaks = {case: [] for case in CASES}
        for case in CASES:
            verb, suffix = case.split()
            for size in SIZES:
                write_rows(path := Path(f"rows{suffix}"), rows[:size], labels[:size])
                peaks[case].append(peak_megabytes(verb, "model.npz", path))
                path.unlink()
        return peaks

    @in_unit("MB for 10,000 rows")
    def track_peak(self, peaks: Peaks, case: str) -> float:
        return peaks[case][0]

    @in_unit("x as much for 100,000 rows")
    def track_growth(self, peaks: Peaks, case: str) -> float:
        return peaks[case][1] / peaks[case][0]
