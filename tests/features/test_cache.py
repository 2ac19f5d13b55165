import os
import pickle
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from nearclass.features import RootSIFT, cache
from nearclass.features.cache import Cache, Description, digest
from nearclass.features.cache import cache_folder as usual_folder
from toy_images import write_domain

pytest.importorskip("cv2")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="modes and places differ")

BLOCK = 4096
ENTRY = Description(np.ones((1, 4), "f4"), np.ones((1, 2), "f4"))  # which takes one block
KEYS = [digest(b"%d" % n) for n in range(200)]
FEATURES = f"SURF-{'0' * 16}/ab"
NETWORK = f"OpenVINO-{'0' * 16}/ab/{'ab' * 16}.nearclass"


def fill(tmp_path):
    RootSIFT(width=96).transform(write_domain(tmp_path / "photos", 1).glob("dots/*"))
    with cache.writing(usual_folder() / NETWORK) as file:
        file.write(b"weights")


def limit_to(n_blocks, monkeypatch):
    monkeypatch.setenv("NEARCLASS_CACHE_GB", str((n_blocks + 0.5) * BLOCK / 1e9))


def plant(folder, names, age, **arrays):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            np.savez(file, **arrays or ENTRY._asdict())
        os.utime(folder / name, (time.time() - age,) * 2)


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix() for path in found} - {".nearclass-tally"}


def put_all(keys):
    entries = Cache("Toy", {})
    for key in keys:
        entries.put(key, ENTRY)
    return entries


def refuse(*_, **__):
    raise PermissionError(30, "Read-only file system")


def modes(folder):
    return [path.stat().st_mode & 0o777 for path in (folder, *sorted(folder.glob("[!.]*")))]


@pytest.mark.parametrize("existing", [[], ["networks", "SURF-0123456789abcdef"]])
def test_the_cache_is_private(tmp_path, cache_folder, existing):
    for name in existing:
        (cache_folder / name).mkdir(parents=True)
        cache_folder.chmod(0o755)
    fill(tmp_path)
    own, networks, features, *_ = modes(cache_folder)
    assert own == features == networks == 0o700
    assert {path.stat().st_mode & 0o777 for path in cache_folder.rglob("*.npz")} == {0o600}


def test_a_folder_that_holds_other_things_keeps_its_mode(tmp_path, cache_folder):
    (cache_folder / "thesis").mkdir(parents=True)
    for path in (cache_folder, cache_folder / "thesis"):
        path.chmod(0o755)
    fill(tmp_path)
    assert modes(cache_folder) == [0o755, 0o700, 0o700, 0o755]


def test_the_cache_is_where_the_docs_say(tmp_path, monkeypatch):
    monkeypatch.delenv("NEARCLASS_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert usual_folder() == tmp_path / ".cache/nearclass"


def test_what_was_used_least_lately_goes_first(cache_folder, monkeypatch):
    limit_to(10, monkeypatch)
    entries = put_all(KEYS[:10])
    for path in cache_folder.rglob("*.npz"):
        os.utime(path, (KEYS.index(path.stem),) * 2)
    assert entries.get(KEYS[0])
    entries.put(KEYS[10], ENTRY)
    assert [n for n in range(11) if not entries.get(KEYS[n])] == [1, 2]


def test_every_versions_files_count_and_go(cache_folder, monkeypatch):
    old = [NETWORK, f"{FEATURES}/{'ab' * 16}.npz", f"{FEATURES}/.nearclass-{'0' * 16}.part"]
    plant(cache_folder, old, age=1e6)
    limit_to(1, monkeypatch)
    put_all(KEYS[:1])
    assert [Path(name).stem for name in files_in(cache_folder)] == KEYS[:1]


def test_other_files_stay_and_so_does_a_draft_under_way(cache_folder, tmp_path, monkeypatch):
    lookalike = f"{'ab' * 16}.npz"
    others = ["model.npz", "network.bin", lookalike, f"thesis/ab/{lookalike}", "networks/facts.txt"]
    others += ["networks/mine/network.xml", f"{FEATURES}/notes.txt", f"{FEATURES}/mine.npz"]
    others += [f"networks/{'0' * 32}/network.bin", "networks/tmp/draft/network.xml"]
    others += [f"{FEATURES}/{'cd' * 16}.npz", f"my {FEATURES}/{lookalike}"]
    others += [f"{FEATURES}/{lookalike}/inside", f"{FEATURES}/{lookalike}.copy"]
    plant(cache_folder, others, age=1e6)
    plant(cache_folder, draft := [f"{FEATURES}/.nearclass-{'0' * 16}.part"], age=10)
    limit_to(0, monkeypatch)
    put_all(KEYS[:2])
    assert files_in(cache_folder) == {*others, *draft}


def test_an_entrys_name_is_not_enough_for_a_file_to_go(cache_folder, tmp_path, monkeypatch):
    plant(cache_folder, [arrays := f"{FEATURES}/ab{'0' * 30}.npz"], age=1e6, weights=np.ones(3))
    plant(tmp_path, ["mine.npz"], age=1e6)
    (cache_folder / (link := f"{FEATURES}/ab{'1' * 30}.npz")).symlink_to(tmp_path / "mine.npz")
    limit_to(0, monkeypatch)
    put_all(KEYS[:2])
    assert files_in(cache_folder) == {arrays, link}


def test_a_file_that_cannot_fit_pushes_out_no_other(cache_folder, monkeypatch):
    limit_to(10, monkeypatch)
    _, before = put_all(KEYS[:5]), files_in(cache_folder)
    with cache.writing(cache_folder / NETWORK) as file:
        file.write(bytes(11 * BLOCK))
    assert files_in(cache_folder) == before


def test_a_job_larger_than_the_limit_is_done(cache_folder, tmp_path, monkeypatch):
    photos = sorted(write_domain(tmp_path / "photos", 4).glob("*/*"))
    expected = RootSIFT(width=96, cache=False).transform(photos)
    limit_to(40, monkeypatch)
    for _ in range(2):
        np.testing.assert_equal(RootSIFT(width=96).transform(photos), expected)
        sizes = [path.stat().st_size for path in cache_folder.rglob("*.npz")]
        assert 0 < len(sizes) < len(photos)
        assert sum(sizes) <= 40 * BLOCK


def test_processes_share_the_limit(cache_folder, monkeypatch):
    limit_to(20, monkeypatch)
    program = f"""if True:
        import numpy as np
        from nearclass.features.cache import Cache, Description
        entries = Cache("Toy", {{}})
        for key in np.random.permutation({KEYS} * 3):
            entries.put(key, Description(np.array([key]), np.ones(2)))
            assert (found := entries.get(key)) is None or found.descriptors == key
    """
    command = [sys.executable, "-W", "error::UserWarning", "-c", program]
    runs = [subprocess.Popen(command) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    # What is written during another's scan is counted by the next scan.
    put_all(KEYS[:21])
    assert len(files_in(cache_folder)) <= 20


def test_only_a_full_cache_is_scanned_and_only_by_a_write(cache_folder, monkeypatch):
    limit_to(100, monkeypatch)
    entries, scans, evict = put_all(KEYS[:1]), [], cache._evict
    monkeypatch.setattr(cache, "_evict", lambda *a: scans.append(a) or evict(*a))
    put_all(KEYS[1:100])
    assert scans == []
    put_all(KEYS[100:110])
    assert len(scans) == 1
    limit_to(1, monkeypatch)
    assert entries.get(KEYS[109])
    assert len(scans) == 1


def test_a_read_only_cache_is_read_and_left_whole(cache_folder, monkeypatch):
    """Modes would not stop root."""
    entries, before = put_all(KEYS[:5]), files_in(cache_folder)
    limit_to(1, monkeypatch)
    with monkeypatch.context() as patch:
        for change in ("open", "utime", "chmod"):
            patch.setattr(os, change, refuse)
        with pytest.warns(UserWarning, match="not cached.*Read-only"):
            entries.put(KEYS[5], ENTRY)
        assert all(map(entries.get, KEYS[:5]))
    assert files_in(cache_folder) == before


class Trap:
    def __reduce__(self):
        return os.mkdir, (os.fspath(usual_folder() / "unpickled"),)


def test_an_entry_is_never_unpickled(cache_folder):
    entries = put_all(KEYS[:1])
    (path,) = cache_folder.rglob("*.npz")
    np.savez(path, descriptors=np.array([Trap()]), places=ENTRY.places)
    assert entries.get(KEYS[0]) is None
    path.write_bytes(pickle.dumps(Trap()))
    assert entries.get(KEYS[0]) is None
    assert not (cache_folder / "unpickled").exists()


@pytest.mark.parametrize("limit", ["5GB", "-1", "nan"])
def test_a_bad_limit_is_refused_and_inf_is_none(cache_folder, monkeypatch, limit):
    monkeypatch.setenv("NEARCLASS_CACHE_GB", limit)
    with pytest.raises(ValueError, match=f"NEARCLASS_CACHE_GB must be a number.*{limit}"):
        put_all(KEYS[:1])
    monkeypatch.setenv("NEARCLASS_CACHE_GB", "inf")
    assert put_all(KEYS[:1]).get(KEYS[0])
