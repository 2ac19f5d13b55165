"""`fit --names`, `embed`, and several sources."""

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


@pytest.fixture(autouse=True)
def photos(cli, clip, monkeypatch):
    monkeypatch.setattr("nearclass.cli.sources.DEFAULT_TEXT_MODEL", str(clip))
    write_domain(Path("photos"), 3)


@pytest.mark.parametrize("names", ["'dots, rings,squares'", "names.txt", "names.csv", "photos"])
def test_names_come_as_a_list_a_file_a_table_or_folders(cli, names):
    Path("names.txt").write_text("dots\nrings\nsquares\n")
    Path("names.csv").write_text("class,description\ndots,Dots\nrings,\nsquares,squares_\n")
    assert "names of 3 classes" in cli(f"fit --names {names} --adapt photos -o m.npz").err
    assert cli("predict m.npz photos --flag-unknown").column("label") == TRUTH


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


def test_every_command_reads_an_embedded_file_as_it_reads_the_folder(cli, clip):
    Path("photos/dots/broken.png").write_text("no image")
    assert "dots/broken.png" in cli(f"embed photos --features {clip} -o p.npz").err
    Path("photos/dots/broken.png").unlink()
    Path("few.csv").write_text("item,label\ndots/0.png,rings\n")
    outputs = []
    for data in ("photos", "p.npz"):
        cli(f"fit --names photos --adapt {data} -o m.npz")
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
