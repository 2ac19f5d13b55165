"""Layouts that are particular to one kind of array file."""

import os
import struct

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

import nearclass as nc
from nearclass.io import match_columns, read_features, read_mat
from toy_files import ARRAYS, CLASSES, CODES, X, write_hdf5

ORDER = np.argsort(CODES, kind="stable")


def check(data, features=X, labels=CODES):
    np.testing.assert_array_equal(data.features, features)
    np.testing.assert_array_equal(data.labels, labels)


def cell(parts):
    return np.fromiter(parts, dtype=object)[None]


@pytest.mark.parametrize("name", ["a.npz", "a.mat", "v73.mat", "a.h5"])
def test_one_of_several_matrices_is_named_and_brings_its_labels(tmp_path, name):
    arrays = {"X_src": X.T, "Y_src": CODES, "X_tar": -X.T, "Y_tar": CODES[::-1]}
    ARRAYS[name](path := tmp_path / name, arrays)
    with pytest.raises(ValueError, match=r"X_src.*X_tar.*--array"):
        read_features(path)
    check(read_features(path, array="x_tar"), -X, CODES[::-1])
    check(read_features(path, array="X_tar", label_column="Y_src"), -X)


def test_the_labels_of_one_part_are_not_given_to_another(tmp_path):
    arrays = {"X": X, "y": CODES, "X_test": X, "query/data": X, "Xt": -X, "Yt": CODES[::-1]}
    np.savez(path := tmp_path / "a.npz", **arrays)
    assert [read_features(path, array=name).labels for name in ("X_test", "data")] == [None] * 2
    check(read_features(path, array="Xt"), -X, CODES[::-1])


def test_groups_and_text_in_hdf5(tmp_path):
    arrays = {"train/features": X, "train/labels": CLASSES, "test/features": -X}
    write_hdf5(tmp_path / "a.h5", arrays)
    check(read_features(tmp_path / "a.h5", array="train/features"), X, CLASSES)


def test_only_what_is_needed_is_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=CODES, settings=np.array({"a": 1}))
    check(read_features(tmp_path / "a.npz"))


@pytest.mark.parametrize("shape", [(24, 5, 1), (24, 1, 5), (24, 5, 1, 1)])
def test_spare_axes_and_one_hot_labels(tmp_path, shape):
    np.savez(tmp_path / "a.npz", X=X.reshape(shape), y=np.eye(3)[CODES])
    check(read_features(tmp_path / "a.npz"))


@pytest.mark.parametrize("column", [6, -1])
def test_labels_in_a_column_of_the_matrix(tmp_path, column):
    np.save(tmp_path / "a.npy", np.c_[X, CODES])
    check(read_features(tmp_path / "a.npy", label_column=column))
    np.save(tmp_path / "b.npy", X)
    assert read_features(tmp_path / "b.npy", label_column=column, width=5).labels is None


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_matrix(tmp_path, kind):
    sparse.save_npz(tmp_path / "a.npz", kind(X))
    np.testing.assert_array_equal(read_features(tmp_path / "a.npz").features, X)


def test_a_cell_for_each_class_or_for_each_image(tmp_path):
    parts, path = [X[code == CODES] for code in range(3)], tmp_path / "a.mat"
    labels = cell(CODES[code == CODES] for code in range(3))
    savemat(path, {"features": cell(part.T for part in parts), "labels": labels})
    check(read_features(path), X[ORDER], CODES[ORDER])
    savemat(path, {"fts": cell([X[:5], X[5:12], X[12:]])})
    check(read_features(path), X, [1] * 5 + [2] * 7 + [3] * 12)
    savemat(path, {"fts": cell([X[:5], X[5:12], X[12:]]), "y": [4, 4, 9]})
    assert [len(bag) for bag in read_features(path).features] == [5, 7, 12]


@pytest.mark.parametrize("version", ["v7", "v7.3"])
def test_matlab_strings(tmp_path, version):
    matio = pytest.importorskip("matio")
    strings = np.array(CLASSES, np.dtypes.StringDType())[:, None]
    matio.save_to_mat(tmp_path / "a.mat", {"X": X, "note": strings, "y": strings}, version=version)
    check(read_features(tmp_path / "a.mat"), X, CLASSES)
    assert list(read_mat(tmp_path / "a.mat")) == ["X"]


@pytest.mark.parametrize("wrong", [0, 14, 200])
def test_a_wrong_type_in_an_uncompressed_matlab_file_is_refused(tmp_path, wrong):
    savemat(path := tmp_path / "a.mat", {"X": cell([X, X])})
    doubles = struct.pack("<II", 9, X.nbytes)
    path.write_bytes(path.read_bytes().replace(doubles, struct.pack("<II", wrong, X.nbytes)))
    with pytest.raises(ValueError, match=r"a\.mat is damaged"):
        read_features(path)


def test_torch_tuples_half_precision_and_code(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file

    rows, path = torch.tensor(X).bfloat16(), tmp_path / "a.pt"
    torch.save((rows, torch.tensor(CODES)), path)
    check(read_features(path))
    torch.save({"embeddings": list(rows), "labels": CLASSES, "epoch": 3}, path)
    check(read_features(path), X, CLASSES)
    save_file({"X": rows, "y": torch.tensor(CODES)}, tmp_path / "a.safetensors")
    check(read_features(tmp_path / "a.safetensors"))

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"X": rows, "trap": Trap()}, path)
    with pytest.raises(ValueError, match="not safe to read"):
        read_features(path)
    assert not (tmp_path / "ran").exists()


def test_a_later_svmlight_file_may_lack_the_first_and_the_last_index(tmp_path):
    (tmp_path / "train").write_text("1 0:1 1:2 3:1\n2 1:5 2:1\n")
    (tmp_path / "new.t").write_text("0 1:7 2:8\n")
    model = nc.NBNN()
    model.fit(match_columns(read_features(tmp_path / "train"), model), [1, 2])
    later = match_columns(read_features(tmp_path / "new.t", model=model), model)
    assert np.array(later).tolist() == [[0, 7, 8, 0]]


@pytest.mark.parametrize("is_cell", [False, True])
def test_a_matlab_matrix_that_fits_both_ways_needs_the_option(tmp_path, is_cell):
    rows, path = X[:10] if is_cell else X[:5], tmp_path / "a.mat"
    content = {"fts": cell([rows[:5].T, rows[5:].T])} if is_cell else {"X": rows.T, "y": CODES[:5]}
    savemat(path, content)
    with pytest.raises(ValueError, match=r"rows or columns. Say which with --items-in"):
        read_features(path)
    np.testing.assert_array_equal(read_features(path, items_in="columns").features, rows)


def test_absolute_paths_of_an_older_file_follow_a_moved_project(tmp_path):
    (image := tmp_path / "photos/cat/a.jpg").parent.mkdir(parents=True)
    image.touch()
    details = {"items": ["cat/a.jpg"], "image_paths": ["/gone/photos/cat/a.jpg"], "extractor": "{}"}
    np.savez(tmp_path / "e.npz", features=X[:1], **details)
    assert read_features(tmp_path / "e.npz").paths == [image.resolve()]
