"""Deciding which file is the copy of which original, and where each goes. No disk is touched.

A photograph is known by its content. Originals with the same content are twins. Each has a copy
of its own, and their paths tell whose is whose.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from posixpath import dirname, join, normpath
from typing import NamedTuple

from nearclass.io.names import folded
from nearclass.photos.sorting.names import (
    FreeNames,
    ending_key,
    grouped,
    is_raw,
    is_sidecar,
    split,
    stem_key,
)
from nearclass.photos.sorting.record import File
from nearclass.photos.sorting.survey import Original, Survey


class Sidecar(NamedTuple):
    """One that lies beside the original, or in the sorted folder, or both."""

    ending: str
    original: Original | None
    copy: File | None


@dataclass
class Photograph:
    """An original, the folder and the name that it is due, and what is there of it so far."""

    original: Original
    home: str
    name: str
    copy: File | None = None
    sidecars: list[Sidecar] = field(default_factory=list)


class Matching:
    """Gives the photographs their copies and sidecars, and lists the copies that none of them has.

    Attributes:
        surplus: Copies of ours in a second class, each with the one that makes it needless.
        apart: Sidecars that a person has put somewhere else, and RAW files beside their edits.
        further: Further copies of a photograph, which are not known to be ours.
    """

    def __init__(self, photographs: list[Photograph], files: list[File]) -> None:
        self.surplus: dict[File, File] = {}
        self.apart: dict[File, Original] = {}
        self.further: dict[File, Photograph] = {}
        self._claimed = set[File]()
        self.twins = grouped(photographs, lambda photograph: photograph.original.digest)
        self._copies = grouped((f for f in files if not is_sidecar(f.place)), lambda f: f.digest)
        self._by_owner = grouped(files, lambda file: file.owner)
        self._loose = grouped(filter(self._is_loose, files), lambda f: _loose_key(f.place, f))
        for twins in self.twins.values():  # first, since a RAW file can be either
            self._find_copies(twins)
        for twins in self.twins.values():
            self._find_sidecars(twins)

    def _find_copies(self, twins: list[Photograph]) -> None:
        copies, first = self._needed_copies(twins), twins[0]
        by_item, by_name = grouped(copies, lambda c: c.item), grouped(copies, lambda c: c.name)
        for twin in twins:
            twin.copy = self._claim(by_item[twin.original.item])
        for twin in twins:
            twin.copy = twin.copy or self._claim(by_name[twin.name])
        for twin in twins:
            twin.copy = twin.copy or self._claim(copies)
        # One with an owner is the RAW of a pair.
        for copy in self._claim_all([copy for copy in copies if not copy.owner]):
            if copy.is_ours:  # of a twin that this run lacks, so it goes with the first
                stand_in = replace(first.original, item=copy.item or "", sidecars=[])
                twins.append(Photograph(stand_in, first.home, copy.name, copy))
            else:
                self.further[copy] = first

    def _needed_copies(self, twins: list[Photograph]) -> list[File]:
        """Return the twins' copies, the best last, without those that repeat one elsewhere."""
        homes, best = {twin.home for twin in twins}, dict[str, File]()
        copies = self._copies[twins[0].original.digest]
        copies = sorted(copies, key=lambda c: (c.folder not in homes, not c.is_ours, c.is_link))
        for copy in copies:
            kept = best.setdefault(copy.name, copy)
            is_repeat = kept is not copy and (copy.is_link or not kept.is_link)
            if is_repeat and copy.is_ours and copy.owner is None and copy.folder not in homes:
                self.surplus[copy] = kept
        return [copy for copy in reversed(copies) if copy not in self.surplus]

    def _find_sidecars(self, twins: list[Photograph]) -> None:
        """Match the originals' sidecars, and add those that only the sorted folder has."""
        digest = twins[0].original.digest
        raws = [s.digest for twin in twins for s in twin.original.sidecars if is_raw(s.item)]
        owners = [digest, *dict.fromkeys(raw for raw in raws if raw not in self.twins)]
        owned = [file for owner in owners for file in self._by_owner[owner]]
        stems = {stem_key(c.place) for c in self._copies[digest] if c not in self.surplus}
        beside = grouped(owned, lambda file: stem_key(file.place))
        orphans = [file for file in owned if stem_key(file.place) not in stems]
        like_orphans = grouped(orphans, lambda file: (file.digest, ending_key(file.place)))
        for twin in twins:
            near = beside[stem_key(twin.copy.place)] if twin.copy else []
            like_near = grouped(near, lambda file: (file.digest, ending_key(file.place)))
            for original in twin.original.sidecars:
                content = original.digest, ending_key(original.item)
                own = self._claim(like_near[content]) or self._claim(like_orphans[content])
                copy = own or self._claim(self._loose[_loose_key(original.item, original)])
                if copy and not own and (not copy.is_ours or self._has_edits(copy)):
                    self.apart[copy] = original
                else:
                    twin.sidecars.append(Sidecar(split(original.item)[1], original, copy))
            twin.sidecars += (Sidecar(split(f.place)[1], None, f) for f in self._claim_all(near))
        twins[0].sidecars += (Sidecar(split(f.place)[1], None, f) for f in self._claim_all(orphans))

    def _has_edits(self, raw: File) -> bool:
        """Say whether a RAW file lies with an edited JPEG, and with a person's XMP for itself."""
        theirs = {folded(f.place) for f in self._by_owner[raw.owner or ""] if not f.is_ours}
        return any(folded(f"{stem}.xmp") in theirs for stem in (raw.place, split(raw.place)[0]))

    def _is_loose(self, file: File) -> bool:
        """Say whether a file could be a sidecar that lies without its photograph."""
        if is_raw(file.place):
            return file.owner not in self.twins
        return is_sidecar(file.place) and file.owner is None

    def _claim(self, files: list[File]) -> File | None:
        """Take the last of these that nothing has claimed."""
        while files:
            if (file := files.pop()) not in self._claimed and file not in self.surplus:
                self._claimed.add(file)
                return file
        return None

    def _claim_all(self, files: list[File]) -> list[File]:
        return list(iter(lambda: self._claim(files), None))


class Plan:
    """What to do, and what is left alone.

    Attributes:
        surplus: Copies to remove, each with the one that makes it needless.
        steps: In order, each file to be, with any that is there already and any original.
        places: Where each original's copy will be.
        by_hand: The places of the copies that a person has moved or renamed.
        unexplained: Those of other copies outside their class, which are not known to be ours.
    """

    def __init__(self, photographs: list[Photograph], survey: Survey) -> None:
        files = list(survey.files.values())
        matching = Matching(photographs, files)
        self.surplus, self.by_hand, self.unexplained = matching.surplus, list[str](), list[str]()
        self.steps: list[tuple[File, File | None, Original | None]] = []
        self.places: dict[Original, str] = {}
        self._files, self._names = survey.files, FreeNames(survey.taken)
        self._moves = {f.digest if f.placed_by == "hand" else f.edit_of: f.folder for f in files}
        self._of_other_runs = {file.digest for file in files} - {None, *matching.twins}
        for twins in matching.twins.values():
            for photograph in twins:
                self._place(photograph)
                self._place_sidecars(photograph)
        for copy, original in matching.apart.items():
            self._leave(copy, original)
        for copy, photograph in matching.further.items():
            if copy.folder != photograph.home:
                self.unexplained.append(copy.place)
            if copy.is_link and normpath(join(copy.folder, copy.target or "")) not in survey.files:
                self.steps.append((copy, copy, photograph.original))

    def _place(self, photograph: Photograph) -> None:
        copy, original, name = photograph.copy, photograph.original, photograph.name
        sidecars = [s.copy.place if s.copy else None for s in photograph.sidecars]
        if copy and copy.placed_by != "hand" and copy.folder == photograph.home:
            self._add(File(copy.place, original.digest, "sort"), copy, original)
        elif copy and (not copy.is_ours or copy.owner in self._of_other_runs):
            self._leave(copy, original)  # a RAW stays with a JPEG that the card has lost
        elif not copy and original.digest in self._moves:  # of a twin, or of an edited copy
            place = self._names.take_like(join(self._moves[original.digest], name), sidecars)
            self.by_hand.append(place)
            self._add(File(place, original.digest, "hand"), None, original)
        else:
            place = self._names.take_like(join(photograph.home, name), sidecars)
            self._add(File(place, original.digest, "sort"), copy, original)

    def _place_sidecars(self, photograph: Photograph) -> None:
        """Each takes the photograph's stem. Where several want one name, the rest are numbered."""
        beside, owner = self.places[photograph.original], photograph.original.digest
        ours = {folded(s.copy.place) for s in photograph.sidecars if s.copy}
        chosen: dict[str, tuple[Sidecar, str]] = {}
        for sidecar in sorted(photograph.sidecars, key=_rank):
            ending, original, copy = sidecar
            there = self._files.get(place := split(beside)[0] + ending)
            lies_beside = copy and stem_key(copy.place) == stem_key(beside)
            is_free = folded(place) in ours or not self._names.is_taken(place)
            if is_free and folded(place) not in chosen:
                self._names.take(place)
                chosen[folded(place)] = sidecar, copy.place if copy and lies_beside else place
            elif not copy and original and there and there.digest == original.digest:
                self._add(there, there, original)  # it serves another image of this stem too
            elif copy and copy.folder == dirname(beside) and not lies_beside:
                self._add_sidecar(sidecar, copy.place, owner)
            else:
                self._add_sidecar(sidecar, self._names.take_like(place), owner)
        for sidecar, place in chosen.values():  # last, since the others may have to make way
            self._add_sidecar(sidecar, place, owner)

    def _add_sidecar(self, sidecar: Sidecar, place: str, owner: str) -> None:
        _, original, copy = sidecar
        if original:
            self._add(File(place, original.digest, "sort", owner=owner), copy, original)
        elif copy:
            self.steps.append((replace(copy, place=place, owner=owner), copy, None))

    def _leave(self, copy: File, original: Original) -> None:
        if not copy.is_ours:
            (self.by_hand if copy.placed_by else self.unexplained).append(copy.place)
        self._add(copy, copy, original)

    def _add(self, file: File, was: File | None, original: Original) -> None:
        file = replace(file, item=original.item, original_stamp=original.stamp)
        self.steps.append((file, was, original))
        self.places[original] = file.place


def _loose_key(name: str, file: File | Original) -> Hashable:
    """Many photographs have sidecars with the same bytes, but no two share a RAW file."""
    return file.digest if is_raw(name) else (file.digest, file.item)


def _rank(sidecar: Sidecar) -> tuple[bool, bool]:
    """A person's edit has the first right to a name, and then the original's current version."""
    is_edit = sidecar.original is None and sidecar.copy is not None and not sidecar.copy.is_ours
    return not is_edit, sidecar.original is None
