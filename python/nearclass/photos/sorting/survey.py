"""What there is: the files to sort, and what the sorted folder holds and who put it there."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from tqdm.auto import tqdm

from nearclass.io.data import Data, origin, root_of
from nearclass.io.folders import SYSTEM_LITTER
from nearclass.io.names import folded
from nearclass.io.outputs import DRAFTS, relative_path
from nearclass.photos.digests import check_images, digest_if_readable, file_digest
from nearclass.photos.sorting.names import may_be_sidecar, owners
from nearclass.photos.sorting.record import File, read_record, stamp_of, target_of


@dataclass(frozen=True, eq=False)
class Original:
    """A file to sort. Its `path` leads through no link."""

    item: str
    path: Path
    digest: str
    stamp: str
    sidecars: list["Original"] = field(default_factory=list)


def read_originals(data: Data, folder: Path, progress: bool) -> list[Original]:
    """Return the photographs, unless sorting into `folder` could disturb the files."""
    if not data.paths:
        raise ValueError(f"{origin(data)} holds only features: give the folder of images")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file: name the folder to sort into")
    inside = folder.resolve()
    if len(data.paths) > 1 and inside.is_relative_to(root_of(data).resolve()):  # not one named file
        raise ValueError(f"{folder} is inside {root_of(data)}: sort into a folder beside it")
    parents = {parent: parent.resolve() for parent in {path.parent for path in data.paths}}
    known = {file.original_stamp: file.digest for file in read_record(folder).values()}

    def read(path: Path, item: str) -> Original:
        real = Path(os.path.realpath(path))
        if real.is_relative_to(inside) or parents[path.parent].is_relative_to(inside):
            raise ValueError(f"{path} is already inside {folder}: sort into another folder")
        if not (real.is_file() and os.access(real, os.R_OK)):
            remedy = "mend its permissions, or take it out of the folder"
            raise ValueError(f"{path} cannot be read: {remedy}")
        stamp = stamp_of(real, is_original=True)
        return Original(item, real, known.get(stamp) or file_digest(real), stamp)

    listed = tqdm(data.paths, "reading", disable=not progress)
    images = {p.as_posix(): read(p, item) for p, item in zip(listed, data.items, strict=True)}
    check_images(data, lambda path: images[path.as_posix()].digest)
    beside = (path for parent in parents for path in parent.iterdir() if may_be_sidecar(path.name))
    names = {*images, *(path.as_posix() for path in beside if path.is_file())}
    for name, owner in sorted(owners(names).items()):
        if photograph := images.get(owner):
            path = Path(name)
            item = PurePosixPath(photograph.item).with_name(unicodedata.normalize("NFC", path.name))
            sidecar = images.pop(name) if name in images else read(path, str(item))
            photograph.sidecars.append(sidecar)
    return list(images.values())


def spelling_on_disk(folder: Path, home: str) -> str:
    """Return the name under which a class's folder is listed: `Glass` may answer to `glass`."""
    if not os.path.lexists(path := folder / home):
        return home
    with os.scandir(folder) as listing:
        real = [found.name for found in listing if found.is_dir(follow_symlinks=False)]
    for name in sorted(real, key=lambda name: name != home):
        is_alike = folded(name) == folded(home) and path.is_dir()
        if is_alike and (not path.is_symlink() or path.samefile(folder / name)):
            return name
    raise ValueError(f"{path} is a file or a link, where a class's folder must go")


class Survey:
    """A sorted folder, compared with its record. Only files that are new or changed are read.

    Attributes:
        files: By place.
        taken: The places of all that has a name, be it a file or not.
        drafts: What killed runs have left.
        changed: Links that a person moved or gave a sidecar, and that now show other content.
    """

    def __init__(self, folder: Path, originals: list[Original], homes: Collection[str]) -> None:
        # A photograph in a recycle bin was deleted, not moved.
        listing = dict(_walk(folder, "", SYSTEM_LITTER - set(map(str.lower, homes))))
        self.folder, self._originals, self.taken = folder, originals, list(listing)
        self.drafts = [folder / place for place in listing if PurePosixPath(place).match(DRAFTS)]
        shown = {place: found for place, found in listing.items() if not found.name.startswith(".")}
        is_link = {p: f.is_symlink() for p, f in shown.items() if f.is_symlink() or f.is_file()}

        self._recorded = read_record(folder)
        self._digests = {file.digest for file in self._recorded.values()} - {None}
        self._by_stamp = {file.original_stamp: file.digest for file in self._recorded.values()}
        self._by_stamp |= {original.stamp: original.digest for original in originals}
        gone = [file for place, file in self._recorded.items() if place not in is_link]
        self._respelt = {folded(f.place): f for f in gone if os.path.lexists(folder / f.place)}
        self._gone = {(file.digest, name): file for file in gone for name in (file.name, None)}
        self._gone_names = {file.name: file.digest for file in gone}
        self._gone_links = {file.target: file for file in gone if file.target}

        self._relinked: dict[str, File] = {}  # what links were, that now show other content
        self.files = {place: self._examine(place, is_link[place]) for place in is_link}
        self._attach_sidecars()
        edited = {file.owner for file in self.files.values() if not file.is_ours}
        self.changed = [
            p
            for p, old in self._relinked.items()
            if old.placed_by == "hand" or old.digest in edited
        ]

    def _examine(self, place: str, is_link: bool) -> File:
        """Find a file's content, without reading it if its stamp is known."""
        path = self.folder / place
        now = File(place, is_link=is_link, target=target_of(path) if is_link else None)
        before = self._recorded.get(place) or self._respelt.get(folded(place))
        if before is None and now.target in self._gone_links:
            before = replace(self._gone_links[now.target], placed_by="hand", owner=None)
        if not is_link:
            now.stamp = stamp_of(path)
            known = before.digest if before and before.stamp == now.stamp else None
            now.digest = known or digest_if_readable(path)
        elif os.path.isfile(path):  # noqa: PTH113 (never raises)
            stamp = stamp_of(path.resolve(), is_original=True)
            now.digest = self._by_stamp.get(stamp) or digest_if_readable(path)
            now.original_stamp = now.digest and stamp
        else:
            now.digest = (before and before.digest) or self._once_at(path)
        return self._explained(now, before)

    def _explained(self, now: File, before: File | None) -> File:
        """Add who put a file there, and what it is a copy of."""
        if before and before.digest in (now.digest, None):  # the first record had no digests
            now.original_stamp = now.original_stamp or before.original_stamp
            past = ("placed_by", "item", "owner", "edit_of")
            return replace(now, **{name: getattr(before, name) for name in past})
        if before and now.is_link:
            self._relinked[now.place] = before
            if before.is_link and before.placed_by:  # another card is in the slot
                return replace(now, placed_by="sort", item=before.item)
        for key in ((now.digest, now.name), (None, now.name), (now.digest, None)):
            if key != (None, None) and (gone := self._gone.get(key)):
                return replace(now, placed_by="hand", item=gone.item)
        if now.digest in self._digests:
            return replace(now, placed_by="hand")
        if before:  # it was edited, and is a person's own file from now on
            moved = before.digest if before.placed_by == "hand" else before.edit_of
            return replace(now, owner=before.owner, edit_of=moved)
        return replace(now, edit_of=self._gone_names.get(now.name))

    def _attach_sidecars(self) -> None:
        """A sidecar belongs to the image beside it, unless it was made for one that has left."""
        files, past = self.files, self._recorded | self._relinked
        present = {file.digest for file in files.values()} - {None}
        for place, image in (owners(self._recorded | files) | owners(files)).items():
            if not (sidecar := files.get(place)) or (sidecar.is_ours and sidecar.owner in present):
                continue
            if image not in files or (image in self._relinked and not sidecar.placed_by):
                sidecar.owner = sidecar.owner or past[image].digest
            else:
                sidecar.owner = files[image].digest

    def _once_at(self, link: Path) -> str | None:
        """Return the original that a broken link led to, before it or the project was moved."""
        parts = link.readlink().parts
        return next(filter(None, (self._by_way.get(parts[n:]) for n in range(len(parts)))), None)

    @cached_property
    def _by_way(self) -> dict[tuple[str, ...], str]:
        """The originals, by their paths below the folder that they share with the sorted one."""
        ways = ((Path(relative_path(o.path, self.folder)), o.digest) for o in self._originals)
        return {way.parts[way.parts.count("..") :]: digest for way, digest in ways}


def _walk(root: Path, prefix: str, bins: Collection[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    if not os.access(root / prefix, os.R_OK):  # not there yet, or such as lost+found
        return
    for found in sorted(os.scandir(root / prefix), key=lambda found: found.name):
        yield prefix + found.name, found
        is_shown = not found.name.startswith(".") and found.name.lower() not in bins
        if is_shown and found.is_dir(follow_symlinks=False):
            yield from _walk(root, f"{prefix}{found.name}/", bins)
