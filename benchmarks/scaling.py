"""What one image costs in one process, in two, and on a local Dask cluster of two workers.

Run as `python -m benchmarks.scaling DATA`, DATA being the Office-Caltech folder.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

import nearclass as nc
from nearclass.core.parallel import workers
from nearclass.evaluation.protocols.office.data import OFFICE_CALTECH, draw_split, read_domains
from nearclass.evaluation.protocols.output import markdown_table

N_PHOTOS = 64


def milliseconds_each(function: Callable[[Any], object], items: Any, n_warm_up: int) -> str:
    function(items[:n_warm_up])  # so that workers have started, and imported what they need
    start = time.perf_counter()
    function(items)
    return f"{1000 * (time.perf_counter() - start) / len(items):.1f}"


def main(root: Path, scratch: Path) -> None:
    from distributed import LocalCluster  # here, since asv imports every module of this folder

    domains = read_domains(root, "AC", nc.features.SURF(upright=True), progress=False)
    split = draw_split(OFFICE_CALTECH, domains, ("A", "C"), semi_supervised=False, seed=(0, 0))
    (source, labels), (target, _) = domains["A"], domains["C"]
    model = nc.I2CDML().fit([source[image] for image in split.train], labels[split.train])
    nc.io.write_bags(scratch / "target.bags", target)
    bags = nc.io.open_bags(scratch / "target.bags")
    photos = nc.io.list_images(root).paths[::37][:N_PHOTOS]

    def measure() -> tuple[str, str]:
        extract = nc.features.SURF(upright=True, cache=False).transform
        return milliseconds_each(extract, photos, 48), milliseconds_each(model.predict, bags, 220)

    with threadpool_limits(1):
        rows = [["One process, one thread", *measure()]]
    with workers(jobs=2):
        rows.append(["`--jobs 2`", *measure()])
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, workers(scheduler=cluster.scheduler_address):
        rows.append(["`--scheduler`, two workers", *measure()])
    print(markdown_table(["Milliseconds an image", "SURF", "Prediction"], rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
