"""`fit --names`, `embed`, and several sources."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import nearclass as nc
from toy_images import PATTERNS, write_domain, write_network
from toy_names import write_clip

TRUTH = np.repeat(PATTERNS, 3).tolist()


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip")


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("resnet"), "resnet")


@pytest.fixture(autouse=True)
def photos(cli, clip, resnet, monkeypatch):
    monkeypatch.setattr("nearclass.photos.routes.DEFAULT_TEXT_MODEL", str(clip))
    monkeypatch.setattr("nearclass.photos.routes.DEFAULT_MODEL", str(resnet))
    write_domain(Path("photos"), 3)


@pytest.mark.parametrize("names", ["'dots, rings,squares'", "names.txt", "names.csv", "photos"])
def test_names_come_as_a_list_a_file_a_table_or_folders(cli, names):
    Path("names.txt").write_text("dots\nrings\nsquares\n")
    Path("names.csv").write_text("class,description\ndots,Dots\nrings,\nsquares,squares_\n")
    assert "names of 3 classes" in cli(f"fit --names {names} --adapt photos -o m.npz").err
    assert cli("predict m.npz photos --flag-unknown").column("label") == TRUTH


def test_names_get_two_networks_unless_one_is_asked_for(cli, clip):
    for option, expected in (("", (28, 16)), (f"--features {clip}", (12, 0))):
        cli(f"fit --names photos {option} --adapt photos -o m.npz")
        classifier = nc.load("m.npz").classifier_
        assert (classifier.n_features_in_, classifier.extra_columns) == expected


def test_the_precision_reaches_both_networks(cli, clip, resnet, monkeypatch):
    monkeypatch.setenv("NEARCLASS_CACHE", "empty")
    monkeypatch.setattr("nearclass.features.deep.fastest", None)
    cli("fit --names photos --adapt photos --precision float32 -o m.npz")
    cli(f"embed photos --features {resnet} --features {clip} --precision float32 -o p.npz")
    assert nc.load("m.npz").extractor_.precision == "float32"


@pytest.mark.parametrize("examples", ["", "photos"])
@pytest.mark.parametrize(("n_networks", "extra_columns"), [(1, 0), (2, 12)])
def test_an_embedded_batch_brings_its_own_networks(cli, clip, examples, n_networks, extra_columns):
    other = shutil.copytree(clip, Path("other").resolve())
    cli(f"embed photos {f'--features {other} ' * n_networks} -o p.npz")
    result = cli(f"fit {examples} --names photos --adapt p.npz -o m.npz")
    assert f"Using NameClassifier on {other} " in result.err
    assert nc.load("m.npz").classifier_.extra_columns == extra_columns
    assert cli("predict m.npz photos").column("label") == TRUTH


@pytest.mark.parametrize(
    "data", ["--adapt bare.npz", "bare.npz", "photos --adapt bare.npz", "bare.npz --adapt p.npz"]
)
def test_names_are_never_read_by_a_guessed_network(cli, clip, data):
    cli(f"embed photos --features {clip} -o p.npz")
    np.savez("bare.npz", X=nc.io.read_features("p.npz").features, y=TRUTH)
    error = cli(f"fit --names photos {data} -o m.npz", code=1).err
    assert re.search("bare.npz does not say which network.*--features", error)
    cli(f"fit --names photos {data} --features {clip} -o m.npz")
    assert cli("predict m.npz bare.npz").column("label") == TRUTH


def test_a_bare_array_as_wide_as_the_default_networks_is_refused_too(cli):
    np.save("other.npy", np.random.default_rng(0).normal(size=(9, 28)))
    error = cli("fit --names dots,rings --adapt other.npy -o m.npz", code=1).err
    assert re.search("other.npy does not say which network.*--features", error)


def test_a_model_of_two_networks_takes_only_files_of_the_same_two(cli, clip, resnet):
    cli("fit --names photos -o m.npz")
    for networks in ([clip], [resnet, clip], [clip, write_network(Path("as-wide"))]):
        cli(f"embed photos {' '.join(f'--features {one}' for one in networks)} -o p.npz")
        assert "not made as the model's" in cli("predict m.npz p.npz", code=1).err
    result = cli(f"fit --names photos --features {clip} --adapt p.npz -o m.npz", code=1)
    assert "as-wide embeddings already" in result.err


def test_what_cannot_be_joined_is_refused(cli, clip):
    pytest.importorskip("cv2")
    for options, message in [
        ("--features sift", "only networks' embeddings can be joined"),
        (f"--features {clip} --method nbnn", "only networks' embeddings can be joined"),
        (f"--features {clip} --features {clip}", "one or two networks, not 3"),
    ]:
        assert message in cli(f"fit photos --features {clip} {options} -o m.npz", code=1).err


def test_templates_reach_the_network(cli, clip):
    cli("fit --names dots,rings --template 'my {}' --template '{} too' -o m.npz")
    texts = nc.features.DeepFeatures(clip).encode_names(PATTERNS[:2], templates=["my {}", "{} too"])
    found = nc.load("m.npz").classifier_
    np.testing.assert_allclose(found.text_embeddings_, [*texts.values()], atol=1e-6)
    assert found.temperature_ == pytest.approx(np.exp(-3))


def test_several_sources_join_the_names_under_their_spelling(cli):
    write_domain(Path("one"), 2, seed=1, names=["DOTS"])
    write_domain(Path("two"), 1, seed=2, names=["Dots", "Rings"])
    result = cli("fit one two --names dots,rings,squares -o m.npz")
    assert "4 items in 2 classes; 1 more are known by their names alone" in result.err
    assert cli("predict m.npz photos").column("label") == TRUTH


def test_several_tables_are_joined_by_their_columns_names(cli):
    Path("one.csv").write_text("label,u,v\nA b,0,5\nA b,0.2,5\nc,5,0\n")
    Path("two.csv").write_text("v,label,u\n0.1,C,5.1\n5.1,a_b,0.1\n9,d,9\n")
    cli("fit one.csv two.csv -o m.npz")
    source = nc.load("m.npz")._fitted.source
    assert source.codes.tolist() == [0, 0, 1, 1, 0, 2]
    assert source.rows[3:].tolist() == [[5.1, 0.1], [0.1, 5.1], [9, 9]]
    Path("two.csv").write_text("v,label,w\n0.1,c,5.1\n")
    assert "two.csv lacks columns" in cli("fit one.csv two.csv -o m.npz", code=1).err


def test_every_command_reads_an_embedded_file_as_it_reads_the_folder(cli, clip, resnet):
    Path("photos/dots/broken.png").write_text("no image")
    assert (
        "dots/broken.png" in cli(f"embed photos --features {clip} --features {resnet} -o p.npz").err
    )
    Path("photos/dots/broken.png").unlink()
    Path("few.csv").write_text("item,label\ndots/0.png,rings\n")
    outputs = []
    for data in ("photos", "p.npz"):
        cli(f"fit --names photos --adapt {data} -o m.npz --overwrite")
        cli(f"adapt m.npz {data} -o m.npz")
        cli(f"update m.npz {data} --labels few.csv -o m.npz")
        cli(f"review m.npz {data} -o page.html")
        lines = [
            "predict m.npz {}",
            "evaluate m.npz {}",
            "suggest m.npz {}",
            "predict m.npz photos",
        ]
        lines.append("sort m.npz {} -o out --dry-run")
        page = Path("page.html").read_text(encoding="utf-8").partition('<script id="data"')[2]
        outputs.append([page, *(cli(line.format(data)).out for line in lines)])
    assert outputs[0] == outputs[1]
    assert "dots/0.png,out/rings/dots_0.png" in outputs[0][-1]


@pytest.mark.parametrize("features", ["sift", None])
def test_a_model_fitted_on_an_embedded_file_predicts_on_images(cli, clip, features):
    pytest.importorskip("cv2")
    write_domain(Path("other"), 2, seed=1)
    cli(f"embed other --features {features or clip} -o other.npz")
    for sources in ("other.npz", "photos other.npz"):
        cli(f"fit {sources} -o m.npz")
        assert cli("predict m.npz photos").column("label") == TRUTH


def test_features_of_another_network_are_refused_though_as_wide(cli):
    for name, seed in (("first", 0), ("second", 1)):
        cli(f"embed photos --features {write_network(Path(name), seed=seed)} -o {name}.npz")
    cli("fit first.npz -o m.npz")
    for line in ("predict m.npz second.npz", "fit first.npz second.npz -o m.npz"):
        assert "not made as the model's" in cli(line, code=1).err
    assert "no text tower" in cli("fit --names a,b --adapt first.npz -o m.npz", code=1).err


def test_a_flat_folder_is_embedded_without_labels_or_with_some(cli, clip):
    assert "without labels" in cli(f"embed photos/dots --features {clip} -o p.npz").err
    assert nc.io.read_features("p.npz").labels is None
    Path("few.csv").write_text("item,label\n1.png,7\n")
    cli(f"embed photos/dots --features {clip} --labels few.csv -o p.npz")
    assert nc.io.read_features("p.npz").labels == [None, 7, None]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit -o out.npz", "or the classes' names with --names"),
        ("fit --names missing.txt -o out.npz", "neither a file nor two or more names"),
        ("fit --names a,a -o out.npz", "given twice"),
        ("fit --names a,b --method nbnn -o out.npz", "--names needs --method names"),
        ("fit photos --method names -o out.npz", "needs --names"),
        ("fit photos --template {} -o out.npz", "--template needs --names"),
        ("fit --names a,b --template photo -o out.npz", "where the name goes"),
        ("fit --names a,b --attributes X.npy -o out.npz", "either --names or --attributes"),
        ("fit photos photos --labels X.npy -o out.npz", "exactly one LABELLED"),
        ("fit photos X.npz -o out.npz", "does not say how its features were made"),
        ("embed X.npz --features sift -o out.npz", "holds features already"),
        ("embed photos --features sift -o out.csv", "must end in .npz"),
        ("sort m.npz X.npz -o out", "holds only features"),
        ("review m.npz photos -o photos/dots/0.png", "is an input"),
    ],
)
def test_mistakes_are_explained(cli, line, message):
    np.savez("X.npz", X=np.eye(12)[:4], y=[0, 0, 1, 1])
    cli("fit X.npz -o m.npz")
    assert message in cli(line, code=1).err
    assert not list(Path().glob("out*"))


def test_an_accuracy_without_labels_is_called_a_guess_until_there_are_some(cli):
    for line in ("fit --names photos -o m.npz", "adapt m.npz photos -o m.npz"):
        assert re.search("is a guess.*nearclass review", cli(line).err)
    asked = cli("suggest m.npz photos -n 2").column("item")
    Path("few.csv").write_text("item,label\n" + "".join(f"{i},{Path(i).parent}\n" for i in asked))
    assert "calibrated on 2 labels" in cli("update m.npz photos --labels few.csv -o m.npz").err
    assert "calibrated on 2 labels" in cli("adapt m.npz photos -o m.npz").err
    rest = cli("suggest m.npz photos -n 99").column("item")
    assert len(rest) >= 3  # the third class
    assert not set(rest) & set(asked)
