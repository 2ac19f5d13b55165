"""The commands and flags that the docs show, or that a release's did, do what they say there."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

import nearclass as nc
from toy_classes import write_xlsa, xlsa_variables, zero_shot_problem
from toy_files import write_csv
from toy_images import PATTERNS, write_domain
from toy_names import write_clip

CODES = np.arange(24) * 7 % 3
CLASSES = np.array(["猫咪", "小狗", "鸟类"])[CODES].tolist()
ITEMS = [f"p{n}.jpg" for n in range(24)]
X = np.random.default_rng(0).normal(size=(24, 24)).round(2) + 9 * np.eye(24)[CODES]
COLUMNS = {f"f{n}": column.tolist() for n, column in enumerate(X.T)}
TRUTH = np.repeat(PATTERNS, 2).tolist()

WORKERS = "--jobs --scheduler"
READING = (
    "--label-column --item-column --ignore-column --feature-column --array --header --no-header "
    "--encoding --count-from --items-in --by-position --by-order --labels-folder --class-folder"
)
DATA = f"{WORKERS} {READING}"
RUN = f"-o --output --methods --seed {WORKERS}"
OFFICE = f"{RUN} --pairs --setting --draws --max-test --features"
FLAGS = {
    "": "--version",
    "fit": "-o --output --overwrite --names --template --adapt --attributes --features --precision "
    f"--scale --method --set --labels --target-labels --new-class {DATA}",
    "adapt": f"-o --output --overwrite --target-labels {DATA}",
    "review": f"-o --output --audit --no-browser --port {DATA}",
    "update": f"-o --output --overwrite --labels --new-class --rename --drop {DATA}",
    "sort": "-o --output --link --dry-run --accuracy --labels --unknown-below --flag-unknown "
    + DATA,
    "count": f"-o --output --overwrite --labels --plot {DATA}",
    "predict": f"-o --output --overwrite --top --unknown-below --flag-unknown --among {DATA}",
    "evaluate": f"--json --report --labels --among {DATA}",
    "suggest": f"-o --output --overwrite -n --random --seed {DATA}",
    "explain": "-o --output",
    "embed": f"-o --output --features --precision --scale --labels {DATA}",
    "reproduce office31": OFFICE,
    "reproduce office-caltech": OFFICE,
    "reproduce zero-shot": f"{RUN} --preset --figures",
}


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def scores(cli, line):
    return json.loads(cli(f"evaluate {line} --json").out)


def sorted_classes(folder="sorted"):
    return [path.parent.name for path in sorted(Path(folder).glob("*/*.png"), key=lambda p: p.name)]


@pytest.fixture
def table(cli):
    write_csv(Path("clean.csv"), COLUMNS | {"item": ITEMS, "label": CLASSES})
    cli("fit clean.csv -o model.npz")


@pytest.fixture
def photos(cli):
    pytest.importorskip("cv2")
    write_domain(Path("shop"), 2)
    write_domain(Path("photos"), 2, seed=1)
    cli("fit shop --features sift --set n_rounds=1 -o model.npz")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip")


@pytest.mark.parametrize("command", FLAGS)
def test_help_lists_every_option(cli, command):
    listed = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", cli(f"{command} --help").out)
    assert set(FLAGS[command].split()) - set(listed) == set()


def test_the_version(cli):
    assert nc.__version__ in cli("--version").out


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("roles.csv", "--label-column kind --item-column photo --ignore-column cost"),
        ("roles.csv", "--label-column 25 --item-column -4 --ignore-column=-1"),
        ("bands.csv", "--header --label-column -1"),
        ("headless.csv", "--no-header"),
        ("gbk.csv", "--encoding gbk"),
        ("two.npz", "--array mine"),
        ("square.mat", "--items-in columns"),
    ],
)
def test_an_option_for_reading_serves_every_command(cli, table, name, options):
    named, labelled = {"item": ITEMS}, {"label": CLASSES}
    decoys = {"label": ["old", "new"] * 12, "path": ITEMS[::-1], "cost": X[::-1, 0] * 9}
    write_csv(Path("roles.csv"), COLUMNS | {"kind": CLASSES, "photo": ITEMS} | decoys)
    write_csv(Path("bands.csv"), dict(enumerate([*COLUMNS.values(), ITEMS, CLASSES], 400)))
    Path("headless.csv").write_bytes(Path("clean.csv").read_bytes().partition(b"\n")[2])
    write_csv(Path("gbk.csv"), COLUMNS | named | labelled, "gbk")
    np.savez("two.npz", X=X[::-1], mine=X, items=ITEMS, y=CLASSES)
    savemat(
        "square.mat", {"X": X.T, "items": np.array(ITEMS, object), "y": np.array(CLASSES, object)}
    )

    def outputs(data):
        cli(f"fit {data} -o m.npz --overwrite")
        cli(f"adapt m.npz {data} -o m.npz")
        found = [cli(f"{c} m.npz {data}").out for c in ("predict", "evaluate", "suggest")]
        cli(f"update m.npz {data} -o m.npz")
        return [*found, cli(f"predict m.npz {data}").out]

    assert outputs(f"{name} {options}") == outputs("clean.csv")


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"label": CLASSES}, ""),
        ({"label": CLASSES[1:-1], "index": range(1, 23)}, "--count-from 0"),
        ({"label": CLASSES[1:-1], "index": range(2, 24)}, "--count-from 1"),
        ({"label": CLASSES, "item": ITEMS[::-1]}, "--by-order"),
        ({"kind": CLASSES, "label": [0.5, 1.5] * 12}, "--label-column kind"),
    ],
)
def test_labels_reach_rows_that_have_no_names(cli, table, columns, options):
    np.save("rows.npy", X)
    write_csv(Path("labels.csv"), columns)
    data = f"rows.npy --labels labels.csv {options}"
    assert scores(cli, f"model.npz {data}")["accuracy"] == 1
    for line in (f"fit {data}", f"update model.npz {data}"):
        cli(f"{line} -o new.npz")
        assert cli("predict new.npz rows.npy").column("label") == CLASSES


@pytest.mark.parametrize(
    "data",
    [
        "photos --labels camera.csv --labels-folder camA",
        "photos --labels camera.csv --labels-folder 'cam*'",
        "nested --class-folder inner",
    ],
)
def test_labels_reach_images(cli, photos, data):
    items = [f"camA/{item}" for item in nc.io.list_images("photos").items]
    write_csv(Path("camera.csv"), {"item": [*items, "old/dots/0.png"], "label": [*TRUTH, "rings"]})
    for site in ("north", "south"):
        write_domain(Path("nested", site), 1, seed=1)
    cli(f"embed {data} --features sift -o photos.npz")
    assert sorted(nc.io.read_features("photos.npz").labels) == TRUTH
    assert scores(cli, f"model.npz {data}")["per_class"] == dict.fromkeys(PATTERNS, 1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--method prototypes --set step=0.5 --set normalize=false", {"step": 0.5, "normalize": 0}),
        ("--method danbnn --set as_published=true", {"as_published": True}),
        ("--method=danbnn --set=n_rounds=3", {"n_rounds": 3}),
        ("--method i2cdml --set max_iter=2", {"max_iter": 2}),
        ("--method nbnn --set local_neighbors=10", {"local_neighbors": 10}),
    ],
)
def test_set_gives_the_method_its_parameters(cli, table, options, expected):
    cli(f"fit {options} --output new.npz clean.csv")
    assert expected.items() <= nc.load("new.npz").get_params().items()


def test_evaluate_prints_its_keys_and_chooses_among_seen_or_unseen(cli):
    p = zero_shot_problem(12, 3, per_class=6, noise=0.5, quirk=0.2)
    np.savez("seen.npz", X=p.X, y=p.y)
    np.savez("mixed.npz", X=p.X_test, y=p.y_test)
    np.savez("unseen.npz", X=p.X_test[p.novel], y=p.y_test[p.novel])
    np.savez("classes.npz", attributes=[*p.attributes.values()], classes=[*p.attributes])
    cli("fit seen.npz --attributes classes.npz --method zero-shot --adapt mixed.npz -o model.npz")
    found, model = scores(cli, "model.npz mixed.npz"), nc.load("model.npz")
    keys = (
        "n_items skipped n_taught n_in_source accuracy mean_class_accuracy per_class seen unseen "
        "accuracy_interval harmonic_mean mean_confidence before_adapting adaptation_check"
    )
    assert set(keys.split()) <= set(found)
    assert found["accuracy"] == pytest.approx(model.score(p.X_test, p.y_test))
    assert found["adaptation_check"]["changed"] == pytest.approx(model.check_.changed)
    for among in ("all", "seen", "unseen"):
        labels = model.predict(p.X_test[p.novel], among=among)
        result = cli(f"predict model.npz unseen.npz --among {among}")
        assert result.column("label") == labels.astype(str).tolist()
    accuracy = scores(cli, "model.npz unseen.npz --among unseen")["accuracy"]
    assert accuracy == pytest.approx(np.mean(labels == p.y_test[p.novel]))


@pytest.mark.parametrize(
    ("line", "n_rows"),
    [
        ("predict model.npz clean.csv --top 3", 24),
        ("suggest model.npz clean.csv -n 4", 4),
        ("suggest model.npz clean.csv --random --seed 2", 10),
        ("count model.npz clean.csv --labels clean.csv", 3),
    ],
)
def test_a_filled_table_is_replaced_only_on_request(cli, table, line, n_rows):
    Path("out.csv").write_text("item,label\np0.jpg,mine\n")
    cli(f"{line} -o out.csv", code=1)
    assert rows_of("out.csv") == [{"item": "p0.jpg", "label": "mine"}]
    cli(f"{line} --output out.csv --overwrite")
    assert len(rows_of("out.csv")) == n_rows


@pytest.mark.parametrize(
    "line",
    ["fit clean.csv", "adapt model.npz clean.csv", "update model.npz --rename 小狗=dog"],
)
def test_a_taught_model_is_replaced_only_on_request(cli, table, line):
    write_csv(Path("few.csv"), {"item": ITEMS[:1], "label": CLASSES[2:3]})
    cli("fit clean.csv --adapt clean.csv --target-labels few.csv -o taught.npz")
    for options, code, label in (("", 1, CLASSES[2]), ("--overwrite", 0, CLASSES[0])):
        cli(f"{line} -o taught.npz {options}", code)
        assert cli("predict taught.npz clean.csv").column("label")[0] == label


def test_update_edits_classes_in_one_command(cli, table):
    write_csv(Path("few.csv"), {"item": ITEMS[2:3], "label": ["fish"]})
    edits = "--rename 猫咪=cat --rename 小狗=dog --drop 鸟类 --new-class fish"
    cli(f"update model.npz clean.csv --labels few.csv {edits} --output model.npz")
    assert sorted(nc.load("model.npz").classes_) == ["cat", "dog", "fish"]
    assert cli("predict model.npz clean.csv").column("label")[:3] == ["cat", "dog", "fish"]


@pytest.mark.parametrize("jobs", ["1", "-1"])
def test_jobs_change_no_answer(cli, table, jobs):
    line = "predict model.npz clean.csv"
    assert cli(f"{line} --jobs {jobs}").out == cli(line).out


def test_a_scheduler_does_the_work(cli, photos):
    distributed = pytest.importorskip("distributed")
    write_domain(Path("many"), 6, seed=2)
    here = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, processes=False, scheduler_kwargs={"dashboard": False}, **here
    ) as cluster:
        result = cli(f"predict model.npz many --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    assert result.column("label") == np.repeat(PATTERNS, 6).tolist()


@pytest.mark.parametrize(
    ("options", "expected", "are_links"),
    [
        ("", TRUTH, False),
        ("--link", TRUTH, True),
        ("--dry-run", [], False),
        ("--accuracy 0.5 --labels all.csv", TRUTH, False),
    ],
)
def test_sort(cli, photos, options, expected, are_links):
    write_csv(Path("all.csv"), {"item": nc.io.list_images("photos").items, "label": TRUTH})
    result = cli(f"sort model.npz photos/ {options} --output sorted/")
    assert sorted_classes() == expected
    assert all(path.is_symlink() == are_links for path in Path().glob("sorted/*/*"))
    assert ("rings/0.png,sorted/rings/rings_0.png" in result.out) == (options == "--dry-run")


@pytest.mark.parametrize(
    ("line", "written", "start"),
    [
        ("review model.npz photos --output page.html", "page.html", b"<!doctype html"),
        ("evaluate model.npz photos --report report", "report/index.html", b"<!doctype html"),
        ("explain model.npz photos/dots/0.png --output votes.png", "votes.png", b"\x89png"),
        ("count model.npz photos --labels all.csv --plot counts.png", "counts.png", b"\x89png"),
        ("count model.npz photos --labels all.csv --plot counts.pdf", "counts.pdf", b"%pdf"),
        ("count model.npz photos --labels all.csv --plot counts.svg", "counts.svg", b"<?xml"),
    ],
)
def test_pages_and_pictures(cli, photos, line, written, start):
    pytest.importorskip("matplotlib")
    write_csv(Path("all.csv"), {"item": nc.io.list_images("photos").items, "label": TRUTH})
    cli(line)
    assert Path(written).read_bytes().lower().startswith(start)


@pytest.mark.parametrize(
    ("option", "scale"),
    [
        ("--scale 0,4000", (0, 4000)),
        ("--scale=-1000,3000", (-1000, 3000)),
        ("--scale each", "each"),
    ],
)
def test_scale_goes_to_the_model_directly_or_through_a_file(cli, photos, option, scale):
    cli(f"embed shop --features sift {option} --output shop.npz")
    for source in (f"shop {option}", "shop.npz"):
        cli(f"fit {source} --method nbnn -o new.npz")
        assert nc.load("new.npz").extractor_.scale == scale


def test_from_names_to_sorted_folders_as_the_release_of_format_7_did(cli, clip):
    write_domain(Path("photos"), 2)
    network = f"--features {clip} --precision float32"
    cli(f"embed photos/ {network} -o photos.npz")
    cli(f"fit --names 'dots,rings,squares' {network} --method names --adapt photos/ -o model.npz")
    cli("review model.npz photos/ -o review.html")
    Path("corrections.csv").write_text("item,label\ndots/0.png,rings\n")
    cli("update model.npz photos/ --labels corrections.csv -o model.npz")
    for n, options in enumerate(("", "--flag-unknown", "--unknown-below 0.999")):
        cli(f"sort model.npz photos.npz {options} -o {n}")
        labels = cli(f"predict model.npz photos {options}").column("label")
        assert sorted_classes(str(n)) == [label.replace("unknown", "_flagged") for label in labels]
        assert labels[0] == "rings"
    assert "unknown" in labels


@pytest.mark.parametrize("features", ["surf", "upright-surf", "plain-surf", "sift"])
def test_reproduce_office(cli, features):
    pytest.importorskip("mahotas")
    for seed, domain in enumerate(("dslr", "webcam")):
        write_domain(Path("office", domain), 1, seed=seed, names=PATTERNS[1:])
    options = "--methods NBNN --pairs D-W,W-D --setting unsupervised --draws 2 --max-test 1"
    line = f"reproduce office31 office {options} --seed 3 --jobs 1 --output out --features"
    cli(f"{line} {features}")
    draws = rows_of("out/draws.csv")
    assert sorted(row["source"] + row["target"] for row in draws) == ["DW", "DW", "WD", "WD"]
    assert {float(row["accuracy"]) for row in draws} <= {0, 100}
    assert "NBNN" in Path("out/results.md").read_text(encoding="utf-8")
    cli(f"{line} {'surf' if features == 'sift' else 'sift'}", code=1)


def test_reproduce_zero_shot(cli):
    problem = zero_shot_problem(12, 4, n_attributes=4, width=6, per_class=6, noise=0.5, quirk=0.2)
    write_xlsa(Path("xlsa"), *xlsa_variables(problem))
    cli("reproduce zero-shot xlsa --preset cub --methods RC,SAE --seed 1 --jobs 1 --output out")
    rows = nc.evaluation.reproduce_zero_shot("xlsa", methods=["RC", "SAE"], preset="cub", seed=1)
    found = {row["method"]: float(row["H"]) for row in rows_of("out/results.csv")}
    assert found == pytest.approx({row["method"]: row["H"] for row in rows}, abs=0.05)
