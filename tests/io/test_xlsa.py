import shutil

import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from nearclass.io import read_mat, read_xlsa
from toy_classes import write_xlsa, xlsa_variables, zero_shot_problem

P = zero_shot_problem(8, 3, width=5, per_class=4)
SPLITS = ("trainval", "train", "val", "test_seen", "test_unseen")


def assert_same(data, clean):
    for name in ("features", *SPLITS):
        assert_array_equal(getattr(data, name), getattr(clean, name))
    assert_array_equal(list(data.attributes.values()), list(clean.attributes.values()))


@pytest.fixture
def clean(tmp_path):
    return read_xlsa(write_xlsa(tmp_path / "clean", *xlsa_variables(P)))


def test_a_folder_is_read_without_the_validation_leak(clean):
    assert_array_equal(clean.features[clean.trainval], P.X)
    assert_array_equal(clean.labels[clean.trainval], [f"class+{c:03}" for c in P.y])
    assert_array_equal(clean.attributes["class+009"], P.attributes[9])
    assert_array_equal(clean.original_attributes["class+009"], 100 * P.attributes[9])
    assert_array_equal(np.sort(np.append(clean.train, clean.val)), clean.trainval)
    assert set(clean.labels[clean.val]) == {"class+000", "class+004"}


@pytest.mark.parametrize(
    "missing",
    [["train_loc"], ["val_loc"], ["train_loc", "val_loc"], ["allclasses_names"], ["original_att"]],
)
def test_optional_variables(tmp_path, clean, missing):
    features, splits = xlsa_variables(P)
    splits = {name: value for name, value in splits.items() if name not in missing}
    assert_same(read_xlsa(write_xlsa(tmp_path, features, splits)), clean)


def test_other_types_orientations_and_extra_variables(tmp_path, clean):
    features, splits = xlsa_variables(P)
    features = {name: value.T.astype(float) for name, value in features.items()}
    splits = {name: value.T for name, value in splits.items()} | {"notes": {"year": 2017}}
    assert_same(read_xlsa(write_xlsa(tmp_path, features, splits, "features.mat")), clean)


def test_version_7_3(tmp_path, clean):
    for name, variables in zip(("res101.mat", "att_splits.mat"), xlsa_variables(P), strict=True):
        variables.pop("allclasses_names", None)
        with h5py.File(tmp_path / name, "w", userblock_size=512) as file:
            file.update({key: value.T for key, value in variables.items()})
    data = read_xlsa(tmp_path)
    assert_same(data, clean)
    assert list(data.attributes) == list(range(1, 12))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "trainval_loc",
            lambda rows: rows - 1,
            "trainval_loc must hold whole numbers from 1 to 76",
        ),
        ("test_seen_loc", lambda rows: rows + 70, "entry 1 is 103"),
        ("test_seen_loc", lambda rows: rows - 2, "2 images are in both"),
        ("test_unseen_loc", lambda rows: rows - 1, r"test_unseen_loc: 'class\+007'"),
        ("test_unseen_loc", lambda rows: rows[:0], "is empty"),
        ("labels", lambda labels: labels + 1, "labels reach 12"),
        ("features", lambda X: X[:, 1:], r"shape \(5, 75\), but there are 76 labels"),
        ("features", lambda X: X * np.nan, "res101.mat: features has NaN"),
        ("att", lambda table: None, "att_splits.mat has no 'att'"),
    ],
)
def test_faults_are_named(tmp_path, name, change, message):
    files = xlsa_variables(P)
    holder = next(variables for variables in files if name in variables)
    if (value := change(holder.pop(name))) is not None:
        holder[name] = value
    with pytest.raises(ValueError, match=message):
        read_xlsa(write_xlsa(tmp_path, *files))


def test_the_parent_folder_lists_its_data_sets(tmp_path, clean):
    with pytest.raises(FileNotFoundError, match=r"no res101\.mat or features\.mat.*'clean'"):
        read_xlsa(tmp_path)


@pytest.mark.parametrize(
    ("name", "n_classes", "n_unseen"), [("AWA2", 50, 10), ("APY", 32, 12), ("SUN", 717, 72)]
)
def test_the_real_split_files(data_dir, tmp_path, name, n_classes, n_unseen):
    splits = read_mat(shutil.copy(data_dir / "xlsa17_splits" / name / "att_splits.mat", tmp_path))
    unseen, val = (splits[key].ravel() - 1 for key in ("test_unseen_loc", "val_loc"))
    rows = np.arange(
        sum(splits[f"{key}_loc"].size for key in SPLITS if key not in ("train", "val"))
    )
    labels = n_unseen + 3 + rows % (n_classes - n_unseen - 3)
    labels[val], labels[unseen] = n_unseen + val % 3, unseen % n_unseen
    savemat(tmp_path / "res101.mat", {"features": np.ones((2, len(rows))), "labels": labels + 1})
    data = read_xlsa(tmp_path)
    assert len(data.attributes) == n_classes
    for split in ("train", "val"):
        assert_array_equal(
            np.sort(getattr(data, split)), np.intersect1d(splits[f"{split}_loc"] - 1, data.trainval)
        )


def test_awa1_loses_its_leak(data_dir):
    data = read_xlsa(data_dir / "awa1")
    assert data.features.shape == (30_475, 192)
    assert len(data.train) == 16_864 - 3_404
    assert not np.isin(np.append(data.train, data.val), data.test_seen).any()
