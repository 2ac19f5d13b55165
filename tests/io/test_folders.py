import os
import unicodedata

import pytest

from nearclass.io import list_images, match_names

ITEMS = ["café, noir/a b.JPG", "café, noir/b.png", "mug/c.WebP", "mug/more/d.tiff"]
LABELS = ["café, noir", "café, noir", "mug", "mug"]
LITTER = [".DS_Store", "mug/._c.WebP", "mug/Thumbs.db", "__MACOSX/mug/c.jpg", ".git/x/e.png"]


def make(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return list_images(root)


@pytest.mark.parametrize("prefix", ["", "images/", "amazon/images/"])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_every_layout_gives_the_same_classes_and_items(tmp_path, prefix, form):
    names = [prefix + unicodedata.normalize(form, name) for name in reversed(ITEMS)]
    folder = make(
        tmp_path, [*names, *(prefix + name for name in LITTER), "notes.txt", "empty/Thumbs.db"]
    )
    assert folder.items == [prefix + item for item in ITEMS]
    assert folder.labels == LABELS
    assert folder.ignored == ["empty", "notes.txt"]
    assert all(path.is_file() for path in folder.paths)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.jpg", "b.jpg"], "no class folders"),
        (["cat/a.jpg", "dog/a.jpg", "stray.jpg"], "outside any class folder: 'stray.jpg'"),
        (["train/cat/a.jpg", "train/dog/a.jpg", "test/cat/a.jpg"], "ambiguous"),
    ],
)
def test_images_without_clear_classes_are_listed_but_not_labelled(tmp_path, names, message):
    folder = make(tmp_path, names)
    assert folder.items == sorted(names)
    with pytest.raises(ValueError, match=message):
        _ = folder.labels


def test_a_folder_without_images_says_what_it_holds(tmp_path):
    with pytest.raises(ValueError, match=r"holds no images, only 'a\.txt'"):
        make(tmp_path, ["a.txt"])


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, ["elsewhere/a.jpg", "data/cat/b.jpg"])
    (tmp_path / "data/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/cat/up").symlink_to(tmp_path / "data")
    assert list_images(tmp_path / "data").items == ["cat/b.jpg", "dog/a.jpg"]


def test_class_names_match_across_spellings():
    names = ["polar_bear", "polar+bear", "POLAR-BEAR", "7", "007", "c++"]
    matches = match_names(names, ["Polar Bear", 7, "C", "C++"])
    assert list(matches.values()) == ["Polar Bear"] * 3 + [7, 7, "C++"]


def test_an_exact_name_wins_and_an_unclear_one_is_refused():
    known = ["Polar Bear", "polar_bear"]
    assert match_names(["polar_bear"], known) == {"polar_bear": "polar_bear"}
    with pytest.raises(ValueError, match=r"'polar\+bear' could be 'Polar Bear', 'polar_bear'"):
        match_names(["polar+bear"], known)


def test_unmatched_names_are_listed():
    with pytest.raises(ValueError, match=r"matches 'zebar', '1\.5' \(left over: 'zebra', '15'\)"):
        match_names(["zebar", "otter", "1.5"], ["zebra", "otter", "15"])
