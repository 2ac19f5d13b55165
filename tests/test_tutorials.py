"""Runs the code in the tutorials, and holds the reference to the public names."""

import csv
import re
import shlex
import shutil
from pathlib import Path
from types import ModuleType

import numpy as np
import openpyxl
import pytest

import nearclass as nc
from nearclass.cli import main
from nearclass.features.deep import DEFAULT_MODEL, DEFAULT_TEXT_MODEL
from toy_images import PATTERNS, write_domain, write_network
from toy_models import ATTRIBUTES, toy_rows
from toy_names import write_clip

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARCLASS_CACHE", str(tmp_path / "cache"))


def accept_the_guesses(table):
    rows = csv.DictReader(table.read_text().splitlines())
    table.write_text("item,label\n" + "".join(f"{row['item']},{row['guess']}\n" for row in rows))


def answer_everything(start, *_):
    """Stand in for the person at the page: correct one photo, and agree with the rest."""
    with (sitting := start()).turn():
        sitting.answer(np.array([1]), "metal", is_audit=False, is_new=False)
        sitting.commit()
        for card in sitting.audit.cards(sitting.galleries):
            guess = sitting.galleries.describe(rows := np.array(card))[0]["label"]
            sitting.answer(rows, guess, is_audit=True, is_new=False)
        sitting.commit()


def follow(page, stand_ins=()):
    """Run a page's commands and Python; return the labels that each of the two arrived at."""
    text, names = (DOCS / "tutorials" / page).read_text(encoding="utf-8"), {}
    for network, stand_in in stand_ins:
        text = text.replace(network, stand_in)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else []:
            assert main(shlex.split(line.removeprefix("nearclass "))) == 0, line
            if line.startswith("nearclass suggest"):
                accept_the_guesses(Path(line.split()[-1]))
    with Path("predictions.csv").open() as file:
        return [row["label"] for row in csv.DictReader(file)], list(names["labels"])


def test_the_names_tutorial(monkeypatch):
    network = str(write_clip(Path("network").resolve(), names := ["glass", "paper", "metal"]))
    monkeypatch.setattr("nearclass.photos.routes.DEFAULT_TEXT_MODEL", network)
    second = str(write_network(Path("second").resolve(), "resnet"))
    monkeypatch.setattr("nearclass.photos.routes.DEFAULT_MODEL", second)
    write_domain(Path("examples"), 1, names=names[:2])
    Path("photos").mkdir()
    for n, path in enumerate(nc.io.list_images(write_domain(Path("made"), 3, seed=1)).paths):
        shutil.copy(path, f"photos/IMG_{n:04}.jpg")
    Path("classes.csv").write_text("class,description\nglass,a jar\npaper,a box\nmetal,a can\n")
    monkeypatch.setattr("nearclass.photos.reviewing.serve", answer_everything)
    stand_ins = [(DEFAULT_TEXT_MODEL, network), (DEFAULT_MODEL, second)]
    from_commands, from_python = follow("names.md", stand_ins)
    assert from_commands == from_python
    assert from_python[1] == "metal"
    for folder in ("sorted", "sorted-again"):
        found = sorted(Path(folder).glob("*/*.jpg"), key=lambda path: path.name)
        assert [path.parent.name for path in found] == from_python


def test_the_photo_tutorial(monkeypatch):
    pytest.importorskip("cv2")
    network = write_network(Path("network"), "resnet")
    monkeypatch.setattr(nc.features.DeepFeatures.__init__, "__defaults__", (str(network),))
    write_domain(Path("catalogue"), per_class=3)
    Path("camera").mkdir()
    for n, path in enumerate(nc.io.list_images(write_domain(Path("checked"), 2, seed=1)).paths):
        shutil.copy(path, f"camera/IMG_{n:04}.jpg")
    from_commands, from_python = follow("photos.md")
    assert from_commands == from_python == np.repeat(PATTERNS, 2).tolist()
    assert Path("votes.png").is_file()
    assert Path("report/index.html").is_file()


def test_the_zero_shot_tutorial():
    spelling = {name: name for name in ATTRIBUTES} | {"a": "Polar Bear", "j": "Zebra"}
    book = openpyxl.Workbook()
    book.active.append(["class", "furry", "stripes", "swims", "size"])
    for name, values in ATTRIBUTES.items():
        book.active.append([spelling[name], *values])
    book.save("classes.xlsx")

    def write(name, rows, labels=None):
        header = ["item", *(["label"] if labels is not None else []), *(f"f{n}" for n in range(6))]
        with Path(name).open("w", newline="") as file:
            csv.writer(file).writerow(header)
            for n, row in enumerate(rows):
                label = [] if labels is None else [spelling[labels[n]].lower().replace(" ", "_")]
                csv.writer(file).writerow([f"{n}.jpg", *label, *row])

    write("embeddings.csv", *toy_rows(0))
    write("checked.csv", *toy_rows(1, n_classes=10))
    write("new.csv", toy_rows(1, n_classes=10)[0])
    from_commands, from_python = follow("zero-shot.md")
    assert from_commands == from_python
    assert {"Polar Bear", "Zebra"} <= set(from_python)


def public_objects(module):
    """Map each public path to its object. The root's `__all__` omits its packages."""
    found = {}
    for name in dir(nc) if module is nc else module.__all__:
        if isinstance(value := getattr(module, name), ModuleType):
            found |= public_objects(value)
        else:
            found[f"{module.__name__}.{name}"] = value
    return found


def test_the_reference_has_every_public_name_and_no_other():
    page = (DOCS / "reference/python.md").read_text(encoding="utf-8")
    listed, public = re.findall(r"^::: (\S+)$", page, re.MULTILINE), public_objects(nc)
    assert set(listed) - set(public) == set()
    shown = [public[path] for path in listed]  # an object with two paths needs only one
    assert [path for path, value in public.items() if value not in shown] == []
    assert [path for path in listed if not public[path].__doc__] == []
