import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from damage import damaged
from nearclass.io import read_attributes, read_features, read_labels, read_mat
from toy_images import write_mat73

X = np.arange(12.0).reshape(4, 3) / 2
NUMBERS = np.array([[1], [1], [2], [255]], np.uint8)
NAMES = ["cat", "cat", "polar bear", "éel"]


def write_mat5(path, variables):
    cells = {k: np.array(v, object)[:, None] for k, v in variables.items() if isinstance(v, list)}
    savemat(path, variables | cells)


def write_npz(path, variables):
    np.savez(path, **variables)


WRITERS = [(write_mat5, "data.mat"), (write_mat73, "data.mat"), (write_npz, "data.npz")]


@pytest.mark.parametrize("write", [write_mat5, write_mat73])
def test_both_matlab_versions_give_the_same_variables(tmp_path, write):
    write(tmp_path / "a.mat", {"X": X, "n": NUMBERS, "names": NAMES, "title": "é b"})
    variables = read_mat(tmp_path / "a.mat")
    assert sorted(variables) == ["X", "n", "names", "title"]
    np.testing.assert_array_equal(variables["X"], X, strict=True)
    np.testing.assert_array_equal(variables["n"], NUMBERS, strict=True)
    assert variables["names"].tolist() == [[name] for name in NAMES]
    assert variables["title"].tolist() == ["é b"]


@pytest.mark.parametrize(("write", "name"), WRITERS)
@pytest.mark.parametrize(
    ("variables", "labels"),
    [
        ({"X": X, "y": NUMBERS.T}, [1, 1, 2, 255]),
        ({"features": X.T, "labels": NUMBERS / 1, "extra": np.eye(2)}, [1, 1, 2, 255]),
        ({"resnet": X, "gnd": NAMES}, NAMES),
    ],
)
def test_features_and_labels_are_found(tmp_path, write, name, variables, labels):
    write(tmp_path / name, variables)
    data = read_features(tmp_path / name)
    np.testing.assert_array_equal(data.features, X)
    assert data.labels == labels == read_labels(tmp_path / name)[1]
    assert {type(label) for label in data.labels} == {type(labels[0])}


def test_an_npy_file_is_mapped_and_turned_to_fit(tmp_path):
    np.save(tmp_path / "x.npy", X.T)
    data = read_features(tmp_path / "x.npy", width=3)
    np.testing.assert_array_equal(data.features, X)
    assert isinstance(data.features, np.memmap)
    assert (data.items, data.labels) == (["1", "2", "3", "4"], None)


def test_offsets_cut_descriptors_into_bags(tmp_path):
    np.savez(tmp_path / "x.npz", descriptors=X, offsets=[0, 1, 4], y=[5, 6], items=["a", "b"])
    data = read_features(tmp_path / "x.npz")
    assert [bag.tolist() for bag in data.features] == [X[:1].tolist(), X[1:].tolist()]
    assert (data.items, data.labels) == (["a", "b"], [5, 6])


def test_attributes_count_from_one_in_matlab_and_from_zero_in_numpy(tmp_path):
    write_mat5(tmp_path / "a.mat", {"att": X.T, "allclasses_names": list("abcd")})
    np.save(tmp_path / "a.npy", X)
    np.testing.assert_array_equal(read_attributes(tmp_path / "a.mat")["b"], X[1])
    np.testing.assert_array_equal(read_attributes(tmp_path / "a.mat", numbered=True)[2], X[1])
    np.testing.assert_array_equal(read_attributes(tmp_path / "a.npy")[1], X[1])


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"a": X, "b": X}, r"holds 'a \(4, 3\)', 'b \(4, 3\)'"),
        ({"X": X, "y": [1, 2]}, "2 labels for features of shape"),
        ({"X": np.where(X == 3, np.nan, X)}, "NaN or infinity in row 2"),
        ({"X": X, "offsets": [0, 3, 2, 4]}, "offsets must rise"),
        ({"X": X, "y": np.array(NAMES, object)}, "pickled"),
    ],
)
def test_unclear_arrays_are_refused(tmp_path, variables, message):
    np.savez(tmp_path / "x.npz", **variables)
    with pytest.raises(ValueError, match=rf"x\.npz.*{message}"):
        read_features(tmp_path / "x.npz")


def content_of(write):
    out = io.BytesIO()
    write(out)
    return out.getvalue()


FILES = {
    ".npy": content_of(lambda out: np.save(out, X)),
    ".npz": content_of(lambda out: np.savez(out, X=X, y=NAMES)),
    ".mat": content_of(lambda out: savemat(out, {"X": X, "y": NUMBERS}, do_compression=True)),
}


@pytest.mark.parametrize("suffix", FILES)
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused_by_name(tmp_path_factory, suffix, data):
    path = tmp_path_factory.mktemp("damaged") / f"data{suffix}"
    path.write_bytes(data.draw(damaged(FILES[suffix])))
    try:
        result = read_features(path)
    except ValueError as error:
        result = str(error)
    assert path.name in result if isinstance(result, str) else np.isfinite(result.features).all()
