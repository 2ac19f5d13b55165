"""Carrying out a plan, so that a kill at any instant leaves every file whole and accounted for."""

import errno
import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout
from tqdm.auto import tqdm

from nearclass.io.outputs import create_like, draft_of, naming, relative_path
from nearclass.photos.digests import file_digest
from nearclass.photos.sorting.plan import Plan
from nearclass.photos.sorting.record import File, Log, stamp_of, target_of
from nearclass.photos.sorting.survey import Original, Survey

_LOCK, _SOFT_LOCK = ".nearclass-sort.lock", ".nearclass-sort.busy"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    busy = f"another sort is filling {folder}: run this one after it"
    with ExitStack() as stack:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # filelock's, as it turns to a soft lock
                stack.enter_context(FileLock(folder / _LOCK, timeout=0))
        except Timeout:
            raise ValueError(busy) from None
        except OSError:  # filelock knows only one of the ways in which disks refuse locks
            try:
                stack.enter_context(SoftFileLock(folder / _SOFT_LOCK, timeout=0))
            except Timeout:
                raise ValueError(f"{busy}, or else delete {folder / _SOFT_LOCK}") from None
        yield


class Writer:
    """Changes a sorted folder whose lock is held."""

    def __init__(self, survey: Survey, link: bool) -> None:
        self._folder, self._link, self._n_undated = survey.folder, link, 0
        for draft in survey.drafts:  # first, as the disk may be full of them
            draft.unlink(missing_ok=True)
        self._log = Log(survey.folder, survey.files)
        for file in survey.files.values():
            if file.is_link and file.placed_by and not file.target:  # the first release's: absolute
                path = survey.folder / file.place
                _write_link(path, path.readlink(), over_link=True)

    def carry_out(self, plan: Plan, homes: Collection[str], progress: bool) -> None:
        """Take the steps, and remove any emptied folder that is not among the classes' `homes`."""
        for copy, kept in plan.surplus.items():
            self._remove(copy, kept)
        for step in tqdm(plan.steps, "sorting", disable=not progress):
            self._make(*step)
        self._log.compact()
        left = [*plan.surplus, *(was for _, was, _ in plan.steps if was)]
        for name in {copy.folder for copy in left} - {"", *homes}:
            with suppress(OSError):
                (self._folder / name).rmdir()
        if self._n_undated:
            message = f"{self._folder} refused the dates of {self._n_undated:,} copies"
            warnings.warn(f"{message}, so they bear today's", stacklevel=3)

    def _make(self, file: File, was: File | None, original: Original | None) -> None:
        """Make `file` from the one that `was` there, or else from the `original`."""
        path, file = self._folder / file.place, replace(file, is_link=self._link)
        if was:
            file = replace(file, is_link=was.is_link, target=was.target, stamp=was.stamp)
        self._log.add(file)
        if was and was.place != file.place:
            old = self._folder / was.place
            is_as_surveyed = not was.is_link and stamp_of(old) == was.stamp
            path.parent.mkdir(exist_ok=True)
            _rename(old, path)
            self._log.forget(was.place)
            file = replace(file, stamp=stamp_of(path) if is_as_surveyed else None)
        if original and file.is_link and self._link:
            _write_link(path, original.path, over_link=was is not None)
            file = replace(file, target=target_of(path))
        elif original and (was is None or was.is_link):
            self._write_copy(path, original, over_link=was is not None)
            file = replace(file, is_link=False, target=None, stamp=stamp_of(path))
        self._log.add(file)

    def _remove(self, copy: File, kept: File) -> None:
        """Nothing else removes a photograph, so this takes neither name nor record on trust."""
        path, other = self._folder / copy.place, self._folder / kept.place
        if os.path.samestat(path.lstat(), other.lstat()):
            return
        if path.is_symlink() or (
            not other.is_symlink() and file_digest(path) == file_digest(other)
        ):
            path.unlink()
            self._log.forget(copy.place)

    def _write_copy(self, path: Path, original: Original, over_link: bool) -> None:
        status = original.path.stat()
        with draft_of(path) as draft:
            with create_like(draft, status) as file:
                if file_digest(original.path, copy_to=file) != original.digest:
                    raise ValueError(f"{original.path} changed while it was sorted: sort again")
                file.flush()
                os.fsync(file.fileno())  # the card may be erased as soon as this run ends
            try:
                os.utime(draft, ns=(status.st_atime_ns, status.st_mtime_ns))
            except OSError:
                self._n_undated += 1
            _publish(draft, path, over_link)


def _write_link(path: Path, target: Path, over_link: bool) -> None:
    way = relative_path(target, path.parent)
    if over_link and path.is_symlink() and path.readlink() == Path(way):
        return
    with draft_of(path) as draft, naming(path):
        (draft if over_link else path).symlink_to(way)
        if over_link:
            _publish(draft, path, over_link)


def _publish(draft: Path, path: Path, over_link: bool) -> None:
    """A hard link is the one portable way to give a whole file a name only if that is free."""
    if over_link and path.is_symlink():
        draft.replace(path)
        return
    if os.name == "posix":  # Windows renames that way, and cannot unlink a read-only draft
        with suppress(OSError):  # the name is taken, or the disk has no hard links
            os.link(draft, path)
            return
    _rename(draft, path)


def _rename(old: Path, new: Path) -> None:
    if os.path.lexists(new):
        raise FileExistsError(errno.EEXIST, "appeared while sorting: sort again", str(new))
    old.rename(new)
