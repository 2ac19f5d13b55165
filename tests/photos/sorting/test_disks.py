"""Sorting onto disks that fill, refuse or ignore things, and runs that are killed or meet."""

import errno
import os
import shutil
import stat
from functools import partial
from itertools import count
from pathlib import Path

import pytest

import nearclass as nc
from nearclass.photos import digests
from nearclass.photos.sorting import disk
from toy_sorts import contents, killed, model_of, needs_posix, photo, write

pytestmark = [needs_posix, pytest.mark.usefixtures("no_waiting")]

CARD = {"a.jpg": photo("red"), "a.xmp": b"stars", "b.jpg": photo("green")}


@pytest.fixture
def card(tmp_path):
    return write(tmp_path / "card", CARD)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def in_classes(red, green):
    return {f"{green if name == 'b.jpg' else red}/{name}": data for name, data in CARD.items()}


def refusal(code):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    return refuse


def before_each_copy(monkeypatch, action):
    def copy(path, copy_to=None):
        action(path, copy_to)
        return digests.file_digest(path, copy_to)

    monkeypatch.setattr(disk, "file_digest", copy)


def test_a_kill_at_any_instant_leaves_nothing_unaccounted_for(card, out):
    """The run that dies moves a link and an edited sidecar, replaces the link, and adds a copy."""
    first, second, third = map(model_of, ["abc", "def", "ghi"])
    for after in count():
        shutil.rmtree(out, ignore_errors=True)
        nc.photos.sort(first, card / "a.jpg", out, link=True)
        write(out, {"a/a.aae": b"mine"})
        if not killed(partial(nc.photos.sort, second, card, out), after):
            break
        assert set(contents(out).values()) <= {*CARD.values(), b"mine"}
        nc.photos.sort(third, card, out)
        assert contents(out) == in_classes("g", "h") | {"g/a.aae": b"mine"}
        assert not list(out.rglob("*.part"))
    assert after > 20


@pytest.mark.parametrize("has_flock", [True, False])
def test_a_second_sort_at_once_is_refused(card, out, tmp_path, monkeypatch, has_flock):
    other, refusals = write(tmp_path / "other", {"a.jpg": photo("red", 1)}), []

    def sort_the_other(*_):
        with pytest.raises(ValueError, match="another sort is filling") as refused:
            nc.photos.sort(model_of(), other, out)
        refusals.append(str(out) in str(refused.value))

    if not has_flock:
        monkeypatch.setattr("fcntl.flock", refusal(errno.ENOLCK))
    with monkeypatch.context() as patch:
        before_each_copy(patch, sort_the_other)
        nc.photos.sort(model_of(), card, out)
    nc.photos.sort(model_of(), other, out)
    assert refusals == [True] * 3
    assert contents(out) == in_classes("red", "green") | {"red/a (2).jpg": photo("red", 1)}


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_file_that_appears_meanwhile_is_not_replaced(card, out, monkeypatch, has_hard_links):
    if not has_hard_links:
        monkeypatch.setattr(os, "link", refusal(errno.EPERM))
    before_each_copy(monkeypatch, lambda *_: write(out, {"red/a.jpg": b"mine"}))
    with pytest.raises(FileExistsError, match=r"red/a\.jpg"):
        nc.photos.sort(model_of(), card, out)
    assert contents(out) == {"red/a.jpg": b"mine"}


def test_an_original_that_changes_meanwhile_is_not_copied(card, out, monkeypatch):
    before_each_copy(monkeypatch, lambda path, _: path.write_bytes(photo("blue")))
    with pytest.raises(ValueError, match=r"a\.jpg changed while"):
        nc.photos.sort(model_of(), card, out)
    assert contents(out) == {}


def test_a_full_disk_is_named_and_the_next_run_goes_on(card, out, monkeypatch):
    def fill(path, draft):
        if path.name == "b.jpg":
            draft.write(b"half")
            refusal(errno.ENOSPC)()

    with monkeypatch.context() as patch:
        before_each_copy(patch, fill)
        with pytest.raises(OSError, match="No space") as caught:
            nc.photos.sort(model_of(), card, out)
    assert caught.value.filename == str(out / "green/b.jpg")
    assert list((out / "green").iterdir()) == []
    nc.photos.sort(model_of("xyz"), card, out)
    assert contents(out) == in_classes("x", "y")


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOTSUP, errno.ENOSYS])
def test_a_share_that_takes_only_files_gets_them_all(card, out, monkeypatch, code):
    for name in ("os.utime", "os.chmod", "os.fchmod", "os.link", "fcntl.flock"):
        monkeypatch.setattr(name, refusal(code))
    with pytest.warns(UserWarning, match="refused the dates of 3 copies") as caught:
        nc.photos.sort(model_of(), card, out)
    assert len(caught) == 1
    assert contents(out) == in_classes("red", "green")
    nc.photos.sort(model_of("xyz"), card, out)
    assert contents(out) == in_classes("x", "y")


@pytest.mark.parametrize("mode", [0o600, 0o400, 0o640, 0o666])
def test_copies_keep_their_mode_and_date_and_are_never_more_open(card, out, monkeypatch, mode):
    for path in card.iterdir():
        path.chmod(mode)
        os.utime(path, (1e9, 1e9))
    drafts, chmod = [], Path.chmod
    monkeypatch.setattr(Path, "chmod", lambda p, m: (drafts.append((p, p.stat())), chmod(p, m)))
    nc.photos.sort(model_of(), card, out)
    at_first = [stat.S_IMODE(status.st_mode) for path, status in drafts if path.parent != out]
    assert [first & ~mode for first in at_first] == [0] * 3
    copies = [(out / name).stat() for name in contents(out)]
    assert {(stat.S_IMODE(copy.st_mode), copy.st_mtime) for copy in copies} == {(mode, 1e9)}


def ignore_case(monkeypatch, out):
    """Let `glass` lead to `Glass`, in every call that takes a path."""

    def folding(call):
        def respelt(one):
            is_path = isinstance(one, (str, Path))
            return str(one).replace(f"{out}/glass", f"{out}/Glass") if is_path else one

        return lambda *args, **options: call(*map(respelt, args), **options)

    for name in ("stat", "lstat", "open", "mkdir", "rename", "replace", "link", "unlink", "utime"):
        monkeypatch.setattr(os, name, folding(getattr(os, name)))


@pytest.mark.parametrize("kind", ["calls", "link to the old name", "link to the new name"])
def test_a_class_that_only_changes_case_keeps_its_copies(card, out, monkeypatch, kind):
    nc.photos.sort(model_of(["Glass", "paper", "tin"]), card, out)
    listed = "glass" if kind == "link to the new name" else "Glass"
    if kind == "calls":
        ignore_case(monkeypatch, out)
    else:
        (out / "Glass").rename(out / listed)
        (out / f"{listed[0].swapcase()}lass").symlink_to(listed)
    nc.photos.sort(model_of(["glass", "paper", "tin"]), card, out)
    assert contents(out) == in_classes(listed, "paper")
    nc.photos.sort(model_of("xyz"), card, out)
    assert contents(out) == in_classes("x", "y")


def test_a_copy_is_not_removed_for_the_sake_of_itself_under_another_name(card, out):
    nc.photos.sort(model_of("abc"), card / "b.jpg", out)
    (out / "y").mkdir()
    os.link(out / "b/b.jpg", out / "y/b.jpg")
    with pytest.warns(UserWarning, match="moved by hand"):
        nc.photos.sort(model_of("xyz"), card / "b.jpg", out)
    assert contents(out) == {"b/b.jpg": CARD["b.jpg"], "y/b.jpg": CARD["b.jpg"]}


@pytest.mark.parametrize("link", [False, True])
def test_a_second_run_reads_no_file_that_has_not_changed(card, out, monkeypatch, link):
    nc.photos.sort(model_of(), card, out, link=link)
    monkeypatch.setattr(digests, "_read", refusal(errno.EIO))
    for _ in range(2):
        nc.photos.sort(model_of("xyz"), card, out, link=link)
        assert contents(out) == in_classes("x", "y")
