import sys

import numpy as np
import pytest

from nearclass.features import RootSIFT, compiled
from nearclass.features.cache import cache_folder as usual_folder
from toy_images import write_domain

pytest.importorskip("cv2")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="modes and places differ")


def fill(tmp_path):
    RootSIFT(width=96).transform(write_domain(tmp_path / "photos", 1).glob("dots/*"))
    compiled.keep(
        compiled.Compiled(np.zeros(1, "u1"), compiled.Precision(), None),
        usual_folder() / "networks" / "one",
    )


def modes(folder):
    return [path.stat().st_mode & 0o777 for path in (folder, *sorted(folder.iterdir()))]


@pytest.mark.parametrize("existing", [[], ["networks", "SURF-0123456789abcdef"]])
def test_the_cache_is_private(tmp_path, cache_folder, existing):
    for name in existing:
        (cache_folder / name).mkdir(parents=True)
        cache_folder.chmod(0o755)
    fill(tmp_path)
    own, features, *_, networks = modes(cache_folder)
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
