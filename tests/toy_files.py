"""One small data set, written in every container that nearclass reads."""

import csv
import gzip
import io
import json

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet
from safetensors.numpy import save_file
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

from toy_images import write_mat73

CODES = np.arange(24) * 7 % 3
CLASSES = np.array(["café", "polar bear", "y"])[CODES].tolist()
ITEMS = [f"p{n}.jpg" for n in range(24)]
# Sixteenths, which every container holds exactly.
X = np.round(np.random.default_rng(0).normal(size=(24, 5)) * 16 + 64 * np.eye(5)[CODES]) / 16


def rows_of(columns):
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def as_csv(columns, delimiter=",", decimal=".", ending="\n"):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator=ending).writerows(
        [str(cell).replace(".", decimal) if isinstance(cell, float) else cell for cell in row]
        for row in rows_of(columns)
    )
    return out.getvalue()


def write_csv(path, columns, encoding="utf-8", **style):
    content = as_csv(columns, **style).encode(encoding)
    path.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)


def write_xlsx(path, columns):
    book = openpyxl.Workbook()
    for row in rows_of(columns):
        book.active.append([str(cell) if isinstance(cell, list) else cell for cell in row])
    book.save(path)


def write_jsonl(path, columns):
    header, *rows = rows_of(columns)
    path.write_text("".join(json.dumps(dict(zip(header, r, strict=True))) + "\n" for r in rows))


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as root:
        for name, array in arrays.items():
            root[name] = array


def write_torch(path, arrays):
    torch = pytest.importorskip("torch")
    torch.save({name: torch.tensor(array) for name, array in arrays.items()}, path)


def write_svmlight(path, arrays):
    dump_svmlight_file(*arrays.values(), str(path), zero_based=False)


def write_sparse_mat(path, arrays):
    savemat(path, {n: sparse.csc_array(a) if a.ndim == 2 else a for n, a in arrays.items()})


TABLES = {
    "t.csv": write_csv,
    "t.csv.gz": write_csv,
    "t.xlsx": write_xlsx,
    "t.jsonl": write_jsonl,
    "t.parquet": lambda path, columns: parquet.write_table(pa.table(columns), path),
}
ARRAYS = {
    "a.npz": lambda path, arrays: np.savez_compressed(path, **arrays),
    "a.mat": lambda path, arrays: savemat(path, arrays, do_compression=True),
    "plain.mat": savemat,
    "v4.mat": lambda path, arrays: savemat(path, arrays, format="4"),
    "v73.mat": write_mat73,
    "sparse.mat": write_sparse_mat,
    "a.h5": write_hdf5,
    "a.safetensors": lambda path, arrays: save_file(arrays, path),
    "a.pt": write_torch,
    "a.svmlight": write_svmlight,
}


def table(**more):
    return {f"f{n}": column.tolist() for n, column in enumerate(X.T)} | more
