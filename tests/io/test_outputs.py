import errno
import os

import pytest

from nearclass.io.outputs import atomic_write, csv_text, write_text


@pytest.mark.parametrize("stop", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_an_interrupted_write_leaves_the_old_file_whole(tmp_path, stop):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def write_half():
        with atomic_write(path) as file:
            file.write(b"ne")
            raise stop

    with pytest.raises(type(stop)) as caught:
        write_half()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
    assert isinstance(stop, KeyboardInterrupt) or caught.value.filename == str(path)


@pytest.mark.skipif(os.name != "posix", reason="needs links and file modes")
def test_links_and_permissions_survive(tmp_path):
    write_text(tmp_path / "new" / "real", "old")
    (tmp_path / "new" / "real").chmod(0o600)
    (tmp_path / "link").symlink_to(tmp_path / "new" / "real")
    write_text(tmp_path / "link", "new")
    assert (tmp_path / "new" / "real").read_text() == "new"
    assert (tmp_path / "link").stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
@pytest.mark.parametrize("is_asked_for", [False, True])
@pytest.mark.parametrize("has_chmod", [False, True])
def test_a_private_files_draft_is_private(tmp_path, monkeypatch, is_asked_for, has_chmod):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    (path := tmp_path / "out").touch(0o644 if is_asked_for else 0o600)
    if not has_chmod:
        monkeypatch.setattr(os, "chmod", refuse)
    with atomic_write(path, private=is_asked_for) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == 0o600
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_csv_cells_stay_text():
    rows = [["=SUM(A1)", "@a", "+1", "-x"], [-1, 'a,"b"', "<b>", "a\rb"]]
    expected = 'h\n\'=SUM(A1),\'@a,\'+1,\'-x\n-1,"a,""b""",<b>,"a\rb"\n'
    assert csv_text(["h"], rows) == expected
