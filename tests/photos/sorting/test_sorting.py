import json
import shutil

import pytest

import nearclass as nc
from toy_images import PATTERNS
from toy_sorts import contents


def correct(model, photos, item, label):
    (table := photos.parent / "corrections.csv").write_text(f"item,label\n{item},{label}\n")
    return nc.photos.update(model, photos, table)


@pytest.mark.parametrize("link", [False, True])
def test_every_file_arrives_once_and_a_second_run_changes_nothing(
    make_model, photos, tmp_path, link
):
    before, out, model = contents(photos), tmp_path / "out", make_model()
    planned = nc.photos.sort(model, photos, out, dry_run=True)
    assert not out.exists()
    expected = {
        f"{pattern}/{folder}_{n}.png": before[f"{folder}/{n}.png"]
        for folder, pattern in zip("abc", PATTERNS, strict=True)
        for n in range(3)
    }
    for _ in range(2):
        assert nc.photos.sort(model, photos, out, link=link) == planned
        assert contents(out) == expected
    assert all(place.is_symlink() == link for place in planned.values())
    assert contents(photos) == before


def test_hostile_classes_stay_inside_and_apart(make_model, photos, tmp_path):
    (photos / "broken.jpg").write_text("no image")
    places = nc.photos.sort(make_model(["../x", "/x", "_flagged"]), photos, tmp_path / "deep/out")
    homes = {item[0]: place.parent.name for item, place in places.items() if "/" in item}
    assert homes == {"a": "_._x", "b": "_x", "c": "_flagged (2)"}
    assert places["broken.jpg"] == tmp_path / "deep/out/_flagged/broken.jpg"
    assert len(contents(tmp_path / "deep/out")) == len(contents(tmp_path / "deep")) == 10


def test_doubtful_images_are_flagged_on_request(make_model, photos, tmp_path):
    model = make_model().set_params(classifier__logit_scale=0.1).fit()
    for options in ({"unknown_below": 0.9}, {"flag_unknown": True}):
        places = nc.photos.sort(model, photos, tmp_path / "out", dry_run=True, **options)
        assert {place.parent.name for place in places.values()} == {"_flagged"}


@pytest.mark.parametrize("link", [False, True])
def test_a_corrected_image_leaves_its_old_folder(make_model, photos, tmp_path, link):
    model, out = make_model(), tmp_path / "out"
    nc.photos.sort(model, photos, out, link=link)
    nc.photos.sort(correct(model, photos, "a/0.png", "Rings"), photos, out)
    assert [path.parent.name for path in out.rglob("a_0.png")] == ["rings"]
    assert len(contents(out)) == len(contents(photos)) == 9


def test_the_users_own_files_and_edits_are_kept(make_model, photos, tmp_path):
    model, out = make_model(), tmp_path / "out"
    (out / "rings").mkdir(parents=True)
    (out / "rings/a_0.png").write_text("mine")
    shutil.copy(photos / "a/1.png", out / "rings/a_1.png")
    nc.photos.sort(model, photos, out)
    (out / "dots/a_0.png").write_text("edited")
    for _ in range(2):
        places = nc.photos.sort(correct(model, photos, "a/0.png", "rings"), photos, out)
        assert places["a/0.png"] == out / "rings/a_0 (2).png"
    found = contents(out)
    assert (found["rings/a_0.png"], found["dots/a_0.png"]) == (b"mine", b"edited")
    assert "rings/a_1.png" in found


def test_a_record_that_points_outside_removes_nothing(make_model, photos, tmp_path):
    (out := tmp_path / "out").mkdir()
    source = photos / "a/0.png"
    record = {"../photos/a/0.png": str(source), str(source): str(source)}
    (out / ".nearclass-sort.json").write_text(json.dumps(record))
    nc.photos.sort(make_model(), photos, out)
    assert source.exists()


def test_a_place_that_could_disturb_the_inputs_is_refused(make_model, photos, tmp_path):
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked/dots").symlink_to(photos / "a")
    before, model = contents(photos), make_model()
    for folder, message in [
        (photos, "is inside"),
        (photos / "sorted", "is inside"),
        (tmp_path, "is already inside"),
        (photos / "a/0.png", "is a file"),
        (tmp_path / "linked", "is a file or a link"),
    ]:
        with pytest.raises(ValueError, match=message):
            nc.photos.sort(model, photos, folder)
    assert contents(photos) == before
