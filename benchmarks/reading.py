"""How reading a table grows with its length, for asv."""

import tempfile
from pathlib import Path

import numpy as np

from nearclass.io import read_features

from .measure import best_seconds, in_unit


class LongTable:
    """A CSV file of a million numbers with items and labels, and one ten times as long."""

    params = [[16, 512], [".", ","]]
    param_names = ["columns", "decimal mark"]
    timeout = 600

    def setup(self, width: int, mark: str) -> None:
        self.folder = tempfile.TemporaryDirectory()
        rows = np.random.default_rng(0).random(((1 << 20) // width, width)).round(5).tolist()
        lines = [";".join(map(str, row)).replace(".", mark) for row in rows]
        header = ";".join(["item", "label", *(f"f{n}" for n in range(width))])
        self.paths = Path(self.folder.name, "short.csv"), Path(self.folder.name, "long.csv")
        for path, repeats in zip(self.paths, (1, 10), strict=True):
            body = (f"{n}.jpg;{n % 7};{line}" for n, line in enumerate(lines * repeats))
            path.write_text("\n".join([header, *body]))

    def teardown(self, width: int, mark: str) -> None:
        self.folder.cleanup()

    @in_unit("x the time of a tenth")
    def track_time(self, width: int, mark: str) -> float:
        short, long = self.paths
        few, many = best_seconds(lambda: read_features(short), lambda: read_features(long), turns=2)
        return many / few
