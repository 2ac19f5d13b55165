"""Cards that come and go, sidecars, and a person at work in the sorted folder."""

import json
import os
import shutil
from pathlib import Path

import pytest

import nearclass as nc
from toy_sorts import contents, model_of, needs_posix, photo, write

pytestmark = [needs_posix, pytest.mark.usefixtures("no_waiting")]

RED, GREEN = photo("red"), photo("green")
SWAPPED = ("green", "red", "blue")
SIDECARS = {"a.xmp": b"1", "a.JPG.XMP": b"2", "A.aae": b"3", "a.MOV": b"4", "a.CR2": photo("blue")}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "project", {"card/a.JPG": RED, "card/b.JPG": GREEN}))


def sort(names=("red", "green", "blue"), card="card", **options):
    nc.photos.sort(model_of(names), card, "out", **options)
    return contents(Path("out"))


def with_sidecars(stem):
    endings = {name[1:]: content for name, content in SIDECARS.items()} | {".JPG": RED}
    return {stem + ending: content for ending, content in endings.items()}


def test_a_plain_sort_turns_links_into_copies_and_never_back():
    write(Path("card"), SIDECARS)
    linked = sort(link=True)
    assert Path("out/red/a.JPG").readlink() == Path("../../card/a.JPG")
    assert sort() == sort(link=True) == linked
    sort(SWAPPED, link=True)
    shutil.rmtree("card")
    assert contents(Path("out")) == with_sidecars("green/a") | {"red/b.JPG": GREEN}


@pytest.mark.parametrize("link", [False, True])
def test_a_moved_project_is_sorted_on_and_holds_no_absolute_path(tmp_path, link):
    before = sort(link=link)
    Path.cwd().rename(tmp_path / "moved")
    assert contents(Path("out")) == before
    assert sort(SWAPPED, link=link) == {"green/a.JPG": RED, "red/b.JPG": GREEN}
    assert tmp_path.name not in Path("out/.nearclass-sort.jsonl").read_text()


@pytest.mark.parametrize("link", [False, True])
def test_a_card_is_known_under_another_path(link):
    sort(link=link)
    Path("card").rename("elsewhere")
    assert sort(SWAPPED, "elsewhere", link=link) == {"green/a.JPG": RED, "red/b.JPG": GREEN}


@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize("stem", ["blue/a", "red/Grandma", "mine/2020/a"])
def test_a_move_by_hand_stands_is_named_and_takes_the_sidecars_along(stem, link):
    write(Path("card"), SIDECARS)
    sort(link=link)
    Path("out", stem).parent.mkdir(parents=True, exist_ok=True)
    Path("out/red/a.JPG").rename(f"out/{stem}.JPG")
    for names in (SWAPPED, ("blue", "x", "y"), ("red", "green", "blue")):
        with pytest.warns(UserWarning, match=f"moved by hand.*{stem}.JPG"):
            found = sort(names, link=link)
        assert found == with_sidecars(stem) | {f"{names[1]}/b.JPG": GREEN}


@pytest.mark.filterwarnings("ignore:these were moved by hand")
def test_a_move_stands_when_the_copy_is_edited_later():
    sort()
    Path("out/red/a.JPG").rename("out/green/a.JPG")
    sort()
    Path("out/green/a.JPG").write_bytes(b"cropped")
    expected = {"green/a.JPG": b"cropped", "green/a (2).JPG": RED, "green/b.JPG": GREEN}
    assert sort() == sort() == expected


def test_a_link_that_was_moved_by_hand_does_not_hold_the_next_cards_photograph():
    sort(link=True)
    Path("out/red/a.JPG").rename("out/green/a.JPG")
    write(Path("card"), {"a.JPG": photo("blue")})
    assert sort() == {"blue/a.JPG": photo("blue"), "green/b.JPG": GREEN}


def test_a_copy_that_was_moved_and_edited_at_once_is_followed_and_named():
    sort()
    Path("out/red/a.JPG").rename("out/green/a.JPG").write_bytes(b"cropped")
    expected = {"green/a.JPG": b"cropped", "green/a (2).JPG": RED, "green/b.JPG": GREEN}
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"moved by hand.*green/a \(2\).JPG"):
            assert sort() == expected


@pytest.mark.filterwarnings("ignore:these were moved by hand")
def test_a_new_twin_follows_a_move_by_hand():
    sort()
    Path("out/red/a.JPG").rename("out/green/a.JPG")
    write(Path("card"), {"c.JPG": RED})
    assert sort() == sort() == {"green/a.JPG": RED, "green/b.JPG": GREEN, "green/c.JPG": RED}


@pytest.mark.parametrize("xmp", ["a.xmp", "a.CR2.xmp"])
def test_a_raw_file_stays_with_its_edits_when_its_jpeg_is_edited(xmp):
    write(Path("card"), {"a.CR2": b"raw"})
    sort()
    write(Path("out"), mine := {"red/a.JPG": b"cropped", f"red/{xmp}": b"mine"})
    mine |= {"red/a.CR2": b"raw"}
    assert sort() == mine | {"red/a (2).JPG": RED, "green/b.JPG": GREEN}
    assert sort(SWAPPED) == mine | {"green/a.JPG": RED, "red/b.JPG": GREEN}
    Path("out/red/a.JPG").unlink()
    together = {"green/a.JPG": RED, "green/a.CR2": b"raw", f"green/{xmp}": b"mine"}
    assert sort(SWAPPED) == together | {"red/b.JPG": GREEN}


@pytest.mark.filterwarnings("ignore:these were moved by hand")
@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize(("moved_to", "home"), [("out/a.JPG", ""), ("bin.JPG", "green/")])
def test_an_editors_new_sidecar_follows_a_moved_or_deleted_copy(moved_to, home, link):
    sort(link=link)
    write(Path("out"), {"red/a.xmp": b"mine"})
    Path("out/red/a.JPG").rename(moved_to)
    expected = {f"{home}a.JPG": RED, f"{home}a.xmp": b"mine", "red/b.JPG": GREEN}
    assert sort(SWAPPED, link=link) == expected


def test_an_editors_sidecar_does_not_go_with_the_next_cards_photograph():
    sort(link=True)
    write(Path("out"), {"red/a.xmp": b"mine"})
    Path("card").rename("archive")
    write(Path("card"), {"a.JPG": photo("blue")})
    assert sort(link=True) == {"blue/a.JPG": photo("blue"), "red/a.xmp": b"mine"}
    found = sort(SWAPPED, "archive", link=True)
    assert (found["green/a.JPG"], found["green/a.xmp"]) == (RED, b"mine")


def test_links_lead_to_the_folder_that_was_sorted_last():
    write(Path("card"), SIDECARS)
    before = sort(link=True)
    shutil.copytree("card", "disk")
    sort(card="disk", link=True)
    shutil.rmtree("card")
    assert contents(Path("out")) == before


def test_a_plain_sort_turns_a_duplicated_link_into_a_copy():
    before = sort(link=True)
    for name in (further := {"green/best.JPG": RED, "red/a copy.JPG": RED}):
        shutil.copy("out/red/a.JPG", f"out/{name}", follow_symlinks=False)
    Path("out/mine.JPG").symlink_to("red/a.JPG")
    sort()
    shutil.rmtree("card")
    assert contents(Path("out")) == before | further | {"mine.JPG": RED}
    assert Path("out/mine.JPG").is_symlink()


def test_a_raw_file_that_was_put_apart_stays_apart():
    write(Path("card"), SIDECARS)
    sort()
    Path("out/red/a.CR2").rename("out/a.CR2")
    with pytest.warns(UserWarning, match="moved by hand.*a.CR2"):
        assert [name for name in sort(SWAPPED) if name.endswith("CR2")] == ["a.CR2"]


def test_a_further_copy_by_hand_displaces_nothing():
    sort()
    write(Path("out"), {"best/a.JPG": RED})
    assert sort(SWAPPED) == {"best/a.JPG": RED, "green/a.JPG": RED, "red/b.JPG": GREEN}


def test_a_deleted_copy_comes_back_beside_its_sidecars():
    write(Path("card"), SIDECARS)
    before = sort()
    Path("out/#recycle").mkdir()
    Path("out/red/a.JPG").rename("out/#recycle/a.JPG")
    assert sort() == before | {"#recycle/a.JPG": RED}


def test_a_new_card_in_the_same_slot_loses_nothing_of_the_old():
    write(Path("card"), SIDECARS)
    before, dates = sort(), Path("card/a.JPG").stat()
    shutil.rmtree("card")
    write(
        Path("card"), {"a.JPG": photo("red", 1), "a.JPG.xmp": b"new", "b.HEIC": photo("green", 1)}
    )
    write(Path("card"), {"b.mov": b"film"})
    os.utime("card/a.JPG", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert sort() == before | {
        "red/a (2).JPG": photo("red", 1),
        "red/a (2).JPG.xmp": b"new",
        "green/b (2).HEIC": photo("green", 1),
        "green/b (2).mov": b"film",
    }


def test_twins_have_a_copy_each_and_stay_together_when_one_original_goes():
    write(Path("card"), {"c.JPG": RED, "a.xmp": b"a", "c.xmp": b"c"})
    twins = {"a.JPG": RED, "c.JPG": RED, "a.xmp": b"a", "c.xmp": b"c"}
    assert sort() == {f"red/{n}": c for n, c in twins.items()} | {"green/b.JPG": GREEN}
    Path("card/a.JPG").unlink()
    assert sort(SWAPPED) == {f"green/{n}": c for n, c in twins.items()} | {"red/b.JPG": GREEN}


def test_sidecars_take_the_name_that_their_photograph_is_given():
    write(Path("card"), {"x/a.JPG": photo("red", 1), "x/a.xmp": b"x", "a.png": photo("red", 2)})
    write(Path("card"), {"a.png.xmp": b"png"})
    found = sort()
    assert (found["red/x_a.JPG"], found["red/x_a.xmp"]) == (photo("red", 1), b"x")
    assert (found["red/a (2).png"], found["red/a (2).png.xmp"]) == (photo("red", 2), b"png")


def test_every_version_of_a_sidecar_is_kept_and_travels():
    write(Path("card"), {"a.xmp": b"first"})
    sort()
    write(Path("card"), {"a.xmp": b"second"})
    assert sort().items() >= {"red/a.xmp": b"second", "red/a (2).xmp": b"first"}.items()
    write(Path("out"), {"red/a.xmp": b"mine", "red/a.JPG.xmp": b"darktable's"})
    found = sort(SWAPPED)
    assert found == sort(SWAPPED)
    assert (found.pop("green/a.xmp"), found.pop("green/a.JPG.xmp")) == (b"mine", b"darktable's")
    rest = {content for name, content in found.items() if name.startswith("green/")}
    assert rest == {RED, b"first", b"second"}


def test_a_raw_file_stays_with_a_jpeg_that_the_card_has_lost():
    write(Path("card"), {"a.CR2": photo("blue"), "a.xmp": b"1"})
    before = sort()
    Path("card/a.JPG").unlink()
    assert sort() == before


def test_the_folder_of_a_renamed_class_goes():
    sort()
    sort(("crimson", "green", "blue"))
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["crimson", "green"]


def as_released(places, link, made_in):
    """Lay out `out` as the first release did, when the project lay in `made_in`."""
    record = {place: str(made_in / "card" / Path(place).name) for place in places}
    for place, source in record.items():
        (path := Path("out", place)).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(source) if link else shutil.copy(f"card/{path.name}", path)
    Path("out/.nearclass-sort.json").write_text(json.dumps(record))


@pytest.mark.parametrize("link", [False, True])
@pytest.mark.parametrize("has_moved", [False, True])
def test_a_folder_of_the_first_release_is_taken_over(tmp_path, link, has_moved):
    write(Path("card"), SIDECARS)
    places = ["red/a.JPG", "blue/a.JPG", "green/b.JPG", "_flagged/a.CR2"]
    as_released(places, link, tmp_path / "old" if has_moved else Path.cwd())
    assert sort(SWAPPED, link=link) == with_sidecars("green/a") | {"red/b.JPG": GREEN}
    links = [path.readlink() for path in Path("out").rglob("*") if path.is_symlink()]
    assert [way.parts[:3] for way in links] == [("..", "..", "card")] * 7 * link
    assert not Path("out/.nearclass-sort.json").exists()


def test_a_move_by_hand_under_the_first_release_stands():
    as_released(["red/a.JPG", "green/b.JPG"], False, Path.cwd())
    Path("out/red/a.JPG").rename("out/green/a.JPG")
    with pytest.warns(UserWarning, match="moved by hand.*green/a.JPG"):
        assert sort() == {"green/a.JPG": RED, "green/b.JPG": GREEN}


@pytest.mark.parametrize("link", [False, True])
def test_what_the_first_release_left_when_it_was_killed_is_taken_as_it_stands(link):
    as_released(["red/a.JPG", "blue/b.JPG"], link, Path.cwd())
    Path("out/.nearclass-sort.json").rename(draft := Path("out/red/.nearclass-0123abcd.part"))
    assert sort(link=link) == {"red/a.JPG": RED, "blue/b.JPG": GREEN}
    assert sort(SWAPPED, link=link) == {"green/a.JPG": RED, "blue/b.JPG": GREEN}
    assert not draft.exists()
    assert not link or Path("out/blue/b.JPG").readlink() == Path("../../card/b.JPG")


def test_a_damaged_record_is_refused_but_one_cut_short_is_read():
    sort()
    with Path("out/.nearclass-sort.jsonl").open("a") as record:
        record.write('{"place": "re')
    assert sort(SWAPPED) == {"green/a.JPG": RED, "red/b.JPG": GREEN}
    Path("out/.nearclass-sort.jsonl").write_text("[]\n")
    with pytest.raises(ValueError, match=r"out/\.nearclass-sort\.jsonl is damaged"):
        sort()
