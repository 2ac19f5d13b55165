"""What users stored with a release still opens."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import nearclass as nc
from fixtures import freeze
from toy_models import toy_rows

FORMATS = sorted(Path(__file__).parents[1].glob("fixtures/format-*"))
RELEASES = [folder for folder in FORMATS if (folder / "reproduce").exists()]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_no_fixture_was_rewritten(folder):
    files = [path for path in folder.rglob("[!.]*") if path.is_file() and path.name != "SHA256SUMS"]
    recorded = (folder / "SHA256SUMS").read_text().splitlines(keepends=True)
    assert sorted(freeze.checksum_line(path, folder) for path in files) == sorted(recorded)


def test_the_generator_adds_but_never_replaces(tmp_path):
    for text in ("first", "second"):
        freeze.add(tmp_path / "entry", lambda path, text=text: path.write_text(text))
    assert (tmp_path / "entry").read_text() == "first"


def test_a_bags_file_opens(release):
    bags = nc.io.open_bags(release / "photos.bags")
    assert [len(bag) for bag in bags] == [3, 1, 16, 12]
    np.testing.assert_allclose(np.concatenate(bags), toy_rows(0)[0], rtol=1e-6)


def test_a_pickled_index_searches(release):
    index, queries = pickle.loads((release / "index.pickle").read_bytes()), toy_rows(1)[0]
    expected = nc.knn(queries, toy_rows(0)[0], 3, groups=np.arange(32) // 4, exclude=2)
    np.testing.assert_allclose(index.search(queries, 3, exclude=2), expected, rtol=1e-5)
