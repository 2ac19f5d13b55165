import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import nearclass as nc
from nearclass.photos import routes
from toy_images import PATTERNS, write_domain, write_network

Image = pytest.importorskip("PIL.Image")
pytest.importorskip("cv2")

LABELS = np.repeat(PATTERNS, 3).tolist()


@pytest.fixture(autouse=True)
def photos(cli):
    write_domain(Path("shop"), per_class=3)
    write_domain(Path("camera"), per_class=3, seed=1, contrast=0.7)


def uninstall(monkeypatch, *modules):
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)


@pytest.mark.parametrize(("option", "name"), [("", "RootSIFT"), ("--features SURF", "SURF")])
def test_without_the_deep_extra_photos_go_to_danbnn(cli, monkeypatch, option, name):
    uninstall(monkeypatch, "transformers")
    said = cli(f"fit shop --adapt camera {option} --set n_rounds=1 -o model.npz").err
    assert f"Using DANBNN on {name} descriptors" in said
    assert cli("predict model.npz camera").column("label") == LABELS
    assert cli("predict model.npz camera/rings/0.png").column("label") == ["rings"]
    assert nc.load("model.npz").predict(["camera/rings/0.png"]) == ["rings"]
    cli("explain model.npz camera/rings/0.png -o votes.png")
    assert nc.io.read_image("votes.png").width > 900


def test_with_the_deep_extra_photos_go_to_prototypes(cli, monkeypatch):
    write_network(Path("network"), "resnet")
    monkeypatch.setattr(nc.features.DeepFeatures.__init__, "__defaults__", ("network",))
    assert "Using PrototypeClassifier on" in cli("fit shop --adapt camera -o model.npz").err
    said = cli("fit shop --features network --method nbnn -o patches.npz").err
    assert "network patch tokens" in said
    monkeypatch.chdir("shop")  # the model must find its network from anywhere
    assert cli("predict ../patches.npz .").column("label") == LABELS


def test_a_folder_of_a_new_class_updates_a_model(cli):
    write_network(Path("network"), "resnet")
    Path("more").mkdir()
    Path("shop/squares").rename("more/squares")
    cli("fit shop --features network -o model.npz")
    in_python = nc.load("model.npz").partial_fit(nc.io.list_images("more").paths, ["squares"] * 3)
    assert "new classes: 'squares'" in cli("update model.npz more -o model.npz").err
    photos = nc.io.list_images("camera").paths
    assert cli("predict model.npz camera").column("label") == in_python.predict(photos).tolist()
    assert nc.trust.is_unknown(in_python, photos).shape == (9,)
    assert 0 < in_python.adapt(photos).check_.estimated_accuracy <= 1


def test_zero_shot_matches_folder_names_to_a_table(cli):
    write_network(Path("network"), "resnet")
    Path("classes.csv").write_text("class,size,hollow\nDots,1,0\nRings,3,1\nSquares,3,0\nO,1,1\n")
    said = cli("fit shop --features network --attributes classes.csv -o model.npz").err
    assert "1 more are known by their attributes" in said
    scores = json.loads(cli("evaluate model.npz camera --json").out)
    assert list(scores["per_class"]) == ["Dots", "Rings", "Squares"]


def test_a_missing_extra_gets_one_line(cli, monkeypatch):
    uninstall(monkeypatch, "transformers", "cv2")
    for option, extra in [("", "deep"), ("--features sift", "images")]:
        monkeypatch.setenv("NEARCLASS_CACHE", "empty")
        last = cli(f"fit shop {option} -o model.npz", code=1).err.splitlines()[-1]
        assert f"pip install 'nearclass[{extra}]'" in last


def test_the_method_decides_between_embeddings_and_descriptors():
    assert type(routes.extractor_for([], routes.methods()["i2cdml"], None)) is nc.features.RootSIFT
    with pytest.raises(ValueError, match="one embedding per image"):
        routes.extractor_for(["sift"], routes.methods()["prototypes"], None)


def test_unusable_images_are_skipped_in_fitting_and_noted_in_predictions(cli):
    for domain in ("shop", "camera"):
        Path(domain, "dots/empty.jpg").touch()
        Path(domain, "dots/half.png").write_bytes(Path(domain, "dots/0.png").read_bytes()[:500])
        Image.new("L", (99, 99)).save(f"{domain}/dots/plain.png")
    said = cli("fit shop --adapt camera --features sift --set n_rounds=1 -o model.npz").err
    assert said.count("Skipped 3 of 12 images") == said.count("dots/empty.jpg: empty file") == 2
    result = cli("predict model.npz camera --top 2")
    assert result.column("label") == [*LABELS[:3], "", "", "", *LABELS[3:]]
    assert [note[:7] for note in result.column("note") if note] == ["empty f", "damaged", "no keyp"]
    assert cli("predict model.npz camera/dots/empty.jpg").column("note") == ["empty file"]
    assert len(json.loads(cli("evaluate model.npz camera --json").out)["skipped"]) == 3


def test_target_labels_come_from_a_table_or_from_folders(cli):
    Path("camera/rings/0.png").rename("camera/mine.png")
    Path("few.csv").write_text("file;class\nmine;Rings\ndots\\1.png;dots\ncamera/dots/2.png;dots\n")
    write_domain(Path("few"), per_class=1, seed=2)
    cli("fit shop --method nbnn -o model.npz")
    for labels, n_items in [("few.csv", 9), ("few", 12)]:
        said = cli(f"adapt model.npz camera --target-labels {labels} -o {n_items}.npz").err
        assert f"Adapted to {n_items} items, 3 of them labelled" in said
    assert "nothing changed" in cli("adapt model.npz camera -o adapted.npz").err
    Path("few.csv").write_text("item,label\n1.png,dots\n")
    said = cli("adapt model.npz camera --target-labels few.csv -o adapted.npz", code=1).err
    assert "fits several items in camera: '1.png'" in said


@pytest.mark.skipif(os.name != "posix", reason="needs < in file names")
def test_names_stay_text_in_csv_and_html(cli):
    names = ["=SUM(A1)", "<b>", "squares"]
    write_domain(Path("odd"), per_class=3, names=names)
    cli("fit odd --adapt camera --features sift --set n_rounds=1 -o model.npz")
    Path("odd/<b>/0.png").rename("odd/=SUM(A1)/<i>.png")
    result = cli("predict model.npz odd")
    assert {"item": "'=SUM(A1)/0.png", "label": "'=SUM(A1)"}.items() <= result.rows[2].items()
    cli("evaluate model.npz odd --report report")
    page = Path("report/index.html").read_text(encoding="utf-8")
    assert "=SUM(A1), taken for <b>&lt;b&gt;</b>" in page
    assert "=SUM(A1)/&lt;i&gt;.png" in page
    assert page.count("<b>") == page.count("</b>")
    assert page.count("src=") == page.count('src="data:image/webp') == 1
    assert "Adapting put" in page
