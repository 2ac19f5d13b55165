import tracemalloc

import numpy as np
import pytest

import nearclass as nc
from nearclass.io import open_bags, write_bags
from toy_domains import toy_domain

BAGS, LABELS = toy_domain(0, per_class=2)


def test_bags_come_back_as_read_only_views(tmp_path):
    write_bags(tmp_path / "bags", (np.asfortranarray(bag, np.float64) for bag in BAGS))
    for read, written in zip(open_bags(tmp_path / "bags"), BAGS, strict=True):
        np.testing.assert_array_equal(read, written, strict=True)
        assert not read.flags.writeable
    write_bags(tmp_path / "none", [])
    assert open_bags(tmp_path / "none") == []


def test_a_bad_bag_is_named_and_the_old_file_is_kept(tmp_path):
    write_bags(tmp_path / "bags", BAGS)
    for bad in (np.ones((2, 5)), np.full((2, 6), np.nan), np.full((2, 6), 1e300)):
        with pytest.raises(ValueError, match=r"bags\[1\] has"):
            write_bags(tmp_path / "bags", [BAGS[0], bad])
    assert len(open_bags(tmp_path / "bags")) == len(BAGS)


def test_truncated_and_foreign_files_are_refused(tmp_path):
    write_bags(tmp_path / "bags", BAGS)
    whole = (tmp_path / "bags").read_bytes()
    bad_offset = whole[:-40] + b"\xff" * 8 + whole[-32:]
    for content in (b"", whole[:100], whole[:-1], b"x" + whole[1:], bad_offset):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(ValueError, match="not a whole file of bags"):
            open_bags(tmp_path / "bad")


def test_predicting_does_not_bring_the_collection_into_memory(tmp_path):
    bag = np.random.default_rng(0).random((1000, 32), dtype=np.float32)
    model = nc.NBNN().fit([bag[:4], bag[4:8]], ["a", "b"])
    write_bags(tmp_path / "bags", [bag] * 800)
    tracemalloc.start()
    try:
        predicted = model.predict(open_bags(tmp_path / "bags"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert predicted.tolist() == model.predict([bag]).tolist() * 800
    assert peak < 800 * bag.nbytes / 3
