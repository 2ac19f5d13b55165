"""Whatever happens between and during runs, `sort` ends with each photograph in one place."""

import os
import shutil
import tempfile
import warnings
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import nearclass as nc
from toy_sorts import COLOURS, contents, killed, model_of, needs_posix, photo, write

pytestmark = [needs_posix, pytest.mark.usefixtures("no_waiting")]

CLASSES = ["abc", "bca", "cab", "Abd", "def"]
SLOTS = ["card", "other"]
SIDECARS = [(), (".xmp",), (".DNG", ".png.xmp"), (".AAE", ".MOV")]
SAME_FOR_ALL = b"an AAE file"

model_for = cache(model_of)


class Project(RuleBasedStateMachine):
    """Hypothesis picks the rules and a seed. Its own values are too often the simplest."""

    def __init__(self):
        super().__init__()
        self.base, self.serial = Path(tempfile.mkdtemp()), count()
        self.root = self.base / "project"
        self.colour_of, self.singles = {}, set()
        self.precious = set()  # what the sorted folder must hold for ever, in real files
        self.pinned = {}  # the place of each photograph that was moved by hand
        self.settled = {}  # the folder as the last run left it, unless that was killed

    def teardown(self):
        shutil.rmtree(self.base)

    @property
    def out(self):
        return self.root / "sorted"

    @initialize(rng=st.randoms(use_true_random=True))
    def start(self, rng):
        self.rng = rng
        for slot in SLOTS:
            self.fill(slot)
        self.sort("card")

    @rule()
    def new_card(self):
        """It has the last one's path and file names. Links to that one now show this."""
        self.fill(self.rng.choice(SLOTS))
        self.go_on()

    @rule()
    def kill(self):
        model, card = model_for(self.rng.choice(CLASSES)), self.root / self.rng.choice(SLOTS)
        link = self.rng.random() < 0.3
        killed(lambda: nc.photos.sort(model, card, self.out, link=link), self.rng.randrange(20))
        self.settled = {}
        self.go_on()

    @rule(slot=st.sampled_from(SLOTS))
    def sort(self, slot):
        classes, link = self.rng.choice(CLASSES), self.rng.random() < 0.3
        card, were_real = contents(self.root / slot), self.real_files()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "these were moved by hand")
            places = nc.photos.sort(model_for(classes), self.root / slot, self.out, link=link)
        self.settled = contents(self.out)
        assert contents(self.root / slot) == card
        assert not list(self.out.rglob("*.part"))
        assert len(set(places.values())) == len(places)
        assert were_real <= self.real_files()
        for item, place in places.items():
            assert place.read_bytes() == card[item]
            assert link or not place.is_symlink()
            if item.endswith(".png"):
                self.check_class(card, item, place, classes)
                self.check_sidecars(card, item, place, link)

    def check_class(self, card, item, place, classes):
        content, where = card[item], place.relative_to(self.out).as_posix()
        copies = [name for name, other in self.settled.items() if other == content]
        assert len(copies) == list(card.values()).count(content)
        if content in self.pinned:
            assert where == self.pinned[content]
        else:
            home = classes[COLOURS.index(self.colour_of[content])]
            assert {name.partition("/")[0] for name in copies} == {home}

    def check_sidecars(self, card, item, place, link):
        stem = item.removesuffix(".png")
        for name in (name for name in card if name.startswith(f"{stem}.") and name != item):
            sidecar = place.with_name(place.stem + name.removeprefix(stem))
            assert sidecar.read_bytes() == card[name] or sidecar.read_bytes().startswith(b"edit")
            assert link or not sidecar.is_symlink()
            if name.endswith(".DNG"):
                assert list(self.settled.values()).count(card[name]) == 1

    @rule()
    def move_the_project(self):
        (self.base / (name := f"deeper/{next(self.serial)}")).parent.mkdir(exist_ok=True)
        self.root = self.root.rename(self.base / name)

    @precondition(lambda self: self.single_photographs())
    @rule(folder=st.sampled_from(["a", "d", "mine/deep"]), renames=st.booleans())
    def move_by_hand(self, folder, renames):
        name = self.rng.choice(sorted(self.single_photographs()))
        new = f"{folder}/{f'named {next(self.serial)}.png' if renames else Path(name).name}"
        (self.out / folder).mkdir(parents=True, exist_ok=True)
        if not list((self.out / folder).glob(f"{Path(new).stem}.*")):
            (self.out / name).rename(self.out / new)
            self.pinned[self.settled.pop(name)] = new
            self.go_on()

    @precondition(lambda self: self.precious)
    @rule(deletes=st.booleans())
    def edit_or_delete(self, deletes):
        paths = sorted(self.out / name for name in contents(self.out))
        path = self.rng.choice([path for path in paths if not path.is_symlink()])
        if (old := path.read_bytes()) in self.pinned or (path.suffix == ".DNG" and not deletes):
            return
        path.unlink() if deletes else path.write_bytes(b"edit %d" % next(self.serial))
        self.precious.discard(old)
        self.settled = {}
        self.go_on()

    @invariant()
    def no_byte_is_gone_and_no_file_is_half_written(self):
        found = set(self.real_files())
        assert self.precious <= found
        assert all(content in self.colour_of for content in found if content.startswith(b"\x89"))
        assert b"" not in found
        self.precious = found

    @invariant()
    def no_path_is_absolute(self):
        for path in self.out.rglob("*"):
            if path.is_symlink():
                assert not path.readlink().is_absolute()
            elif path.is_file():
                assert os.fsencode(self.base) not in path.read_bytes()

    def real_files(self):
        files = contents(self.out).items()
        return Counter(content for name, content in files if not (self.out / name).is_symlink())

    def single_photographs(self):
        return [name for name, content in self.settled.items() if content in self.singles]

    def fill(self, slot):
        shutil.rmtree(self.root / slot, ignore_errors=True)
        for n in range(self.rng.randint(1, 3)):
            colour, endings = self.rng.choice(COLOURS), self.rng.choice(SIDECARS)
            content, has_twin = photo(colour, serial := next(self.serial)), self.rng.random() < 0.3
            self.colour_of[content] = colour
            self.singles |= set() if has_twin else {content}
            for stem in [f"100/{n}", f"101/{n}"][: 1 + has_twin]:
                sidecars = {stem + end: f"{serial}{stem}{end}".encode() for end in endings}
                sidecars |= {stem + end: SAME_FOR_ALL for end in endings if end == ".AAE"}
                write(self.root / slot, {f"{stem}.png": content} | sidecars)
        self.settled = {}

    def go_on(self):
        """Mostly sort at once, so that few disturbances go unchecked. The others pile up."""
        self.no_byte_is_gone_and_no_file_is_half_written()
        for slot in SLOTS if self.rng.random() < 0.7 else ():
            self.sort(slot)


TestProject = Project.TestCase
TestProject.settings = settings(max_examples=20, stateful_step_count=10)
