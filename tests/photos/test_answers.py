"""The table of answers, and the model beside it, through whatever happens to them."""

import csv
import io
import random
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nearclass as nc
from review_page import app_of
from toy_images import write_domain
from toy_names import TEXTS, toy_embeddings
from toy_problems import problem
from toy_reviews import Job, table


def rewrite(change, **dialect):
    """Edit the table's rows, and save it as a spreadsheet might."""
    path, text = Path("model.answers.csv"), io.StringIO()
    rows = [change(row) for row in csv.DictReader(path.read_text("utf-8").splitlines())]
    encoding = dialect.pop("encoding", "utf-8")
    writer = csv.DictWriter(text, list(rows[0])[::-1], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    path.write_bytes(text.getvalue().encode(encoding))


def test_an_answer_is_given_listed_changed_and_withdrawn(job):
    page, untaught = job.sit(), Path("model.npz").read_bytes()
    assert (not Path("model.answers.csv").exists(), page.rows("answers")) == (True, [])
    assert Path("model.npz").read_bytes() == untaught
    page.answer(3, "wood")
    assert page.answer(40, "paper")["nAnswers"] == 2
    assert table() == {"0003.png": ("wood", "no"), "0040.png": ("paper", "no")}
    assert (job.taught(), page.rows("answers")) == ({3: "wood", 40: "paper"}, [40, 3])
    page.answer(3, "metal")
    assert page.rows("answers") == [3, 40]
    page.answer(40, None)
    assert (table(), job.taught()) == ({"0003.png": ("metal", "no")}, {3: "metal"})
    page.answer(3, "")
    assert (table(), job.taught()) == ({"0003.png": ("none of 6 classes", "no")}, {})
    assert nc.photos.predict("model.npz", "photos.npz")["label"][3] == "unknown"


def test_the_model_never_learns_from_the_audit_nor_shows_its_guess(job):
    page, before = job.sit(10), Path("model.npz").read_bytes()
    rows = page.rows("audit")
    assert page.card(rows[0], inAudit=True) == {"name": job.items[rows[0]], "isNew": False}
    job.audit(10, page)
    page.answer(rows[0], None)
    page.answer(rows[0], "wood")  # as from another gallery
    assert Path("model.npz").read_bytes() == before
    assert {audit for _, audit in table().values()} == {"yes"}
    assert "label" not in page.card(rows[1])
    queue = page.call("queue", n=500, asked=[])["cards"]
    assert sorted(rows + [row for (row,) in queue]) == list(range(150))
    assert nc.photos.predict("model.npz", "photos.npz")["label"][rows[0]] == "wood"


def test_an_audit_that_is_taught_makes_way_for_another(job):
    page = job.sit(10)
    rows = job.audit(10, page)
    page.answer(rows[0], "")
    assert page.call("edit", teachAudit=True)["audit"]["size"] == 0
    assert job.taught() == {row: job.y[row] for row in rows[1:]}
    assert not set(page.rows("audit")) & set(rows)


def test_answers_outlast_a_move_new_names_and_next_weeks_photographs(make_model, photos, tmp_path):
    def sit(folder):
        client = app_of(folder / "model.npz", folder / "photos").test_client()
        return lambda name, **request: client.post(f"/key/{name}", json=request).json

    (old := tmp_path / "old").mkdir()
    nc.save(make_model(), old / "model.npz")
    shutil.move(photos, old)
    (old / "photos/broken.png").write_text("no image")
    state = sit(old)("answer", answers=[{"rows": [0], "label": "rings"}])
    assert ("new" in state["sizes"], len(state["unusable"])) == (False, 1)
    new = old.rename(tmp_path / "new")
    (new / "photos/a/0.png").rename(new / "photos/z.png")
    write_domain(new / "photos/later", 1, seed=5, names=["a"])
    shutil.copy(new / "photos/later/a/0.png", new / "photos/a/0.png")  # the camera counts anew
    for _ in range(2):
        call = sit(new)
        cards = call("cards", rows=list(range(11)))["cards"]
        assert {c["name"]: c["answer"] for c in cards if "answer" in c} == {"z.png": "rings"}
        assert [c["name"] for c in cards if c["isNew"]] == ["a/0.png", "later/a/0.png"]
        assert call("gallery", kind="new")["groups"] == [[[0], [9]]]


@pytest.mark.parametrize(
    "dialect", [{}, {"delimiter": ";", "encoding": "utf-8-sig"}, {"encoding": "utf-16"}]
)
def test_the_table_can_be_edited_in_a_spreadsheet(job, dialect):
    page = job.sit()
    page.answer([0, 30, 60], "glass")
    labels = {"0030.png": "Metal ", "0060.png": ""}
    rewrite(lambda r: r | {"label": labels.get(r["item"], r["label"]), "why": "=é"}, **dialect)
    assert nc.photos.predict("model.npz", "photos.npz")["label"][30] == "metal"
    page.answer(90, "plastic")
    assert job.taught() == {0: "glass", 30: "metal", 90: "plastic"}
    assert Path("model.answers.csv").read_text("utf-8").count(",'=é\n") == 2


def test_a_label_that_names_no_class_is_kept_and_pointed_out(job):
    job.audit(3)
    rewrite(lambda row: row | {"label": "02-Jan"})
    with pytest.warns(UserWarning, match="lack a class.*02-Jan"):
        assert job.sit().answer(0, "wood")["audit"]["size"] == 0
    assert list(table().values()).count(("02-Jan", "yes")) == 3


def test_a_table_that_is_not_ours_is_refused_and_left(job):
    Path("model.answers.csv").write_text("item,label\n0001.png,wood\n")
    with pytest.raises(ValueError, match="lacks the column 'audit'"):
        job.sit()
    assert Path("model.answers.csv").read_text() == "item,label\n0001.png,wood\n"


def test_the_table_and_a_model_that_was_taught_elsewhere_meet(job):
    job.sit().answer([0, 30], "wood")
    nc.save(nc.load("model.npz").partial_fit(job.X[[0, 60]], ["glass", "paper"]), "model.npz")
    job.sit()
    expected = {0: "glass", 30: "wood", 60: "paper"}
    assert table() == {job.items[row]: (label, "no") for row, label in expected.items()}
    nc.save(nc.load("model.npz").fit().adapt(job.X), "model.npz")
    job.sit()
    assert job.taught() == expected


@pytest.mark.parametrize("full", ["model.npz", "model.answers.csv"])
def test_an_answer_that_cannot_be_written_is_not_reported_as_done(job, monkeypatch, full):
    page, replace = job.sit(), Path.replace

    def fail(draft, target):
        if target.name == full:
            raise OSError(28, "No space left on device")
        return replace(draft, target)

    page.answer(0, "wood")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", fail)
        with pytest.raises(ValueError, match="No space"):
            page.answer(30, "wood")
    page.answer(60, "wood")
    assert {job.items[row] for row in job.taught()} == set(table()) >= {"0000.png", "0060.png"}


@pytest.mark.parametrize("seed", range(2))
def test_two_reviews_and_updates_lose_nothing(job, cli, seed):
    rng, pages, expected = random.Random(seed), [job.sit(5), job.sit()], {}
    audited = job.audit(5, pages[0])
    names = list(np.unique(job.y))
    for step in range(25):
        row, label, page = (
            rng.choice([*range(0, 150, 19), audited[0]]),
            rng.choice(names),
            rng.choice(pages),
        )
        if (action := rng.random()) < 0.5:
            page.answer(row, label)
        elif action < 0.7:
            Path("few.csv").write_text(f"item,label\n{job.items[row]},{label}\n")
            cli("update model.npz photos.npz --labels few.csv -o model.npz")
        elif action < 0.85 and row not in audited:
            page.answer(row, label := None)
        else:
            names[names.index(label)] = new = f"name {step}"
            page.call("edit", rename=[[label, new]])
            expected = {row: new if name == label else name for row, name in expected.items()}
            continue
        expected = {row: name for row, name in (expected | {row: label}).items() if name}
        assert job.taught() == {row: n for row, n in expected.items() if row not in audited}
        assert all(table()[job.items[row]][0] == name for row, name in expected.items())
        assert len(table()) == len({*expected, *audited})


def test_a_burst_is_one_card_and_one_lesson(here):
    X, y = toy_embeddings((25,) * 6)
    X[31:38] = X[30] + np.random.default_rng(1).normal(0, 0.01, (7, 48))
    X[140] = X[5]
    job = Job(X, y)
    page, burst = job.sit(), list(range(30, 38))
    for cards in (
        page.call("queue", n=500, asked=[])["cards"],
        page.call("gallery", kind="unsure")["groups"][0],
    ):
        assert sorted(sorted(card) for card in cards if len(card) > 1) == [[5, 140], burst]
    page.answer(burst, "wood")
    assert (len(table()), job.taught()) == (8, {30: "wood"})
    assert set(nc.load("model.npz").predict(X[burst])) == {"wood"}
    page.answer(33, "glass")
    assert (
        nc.load("model.npz").predict(X[burst]).tolist() == ["wood"] * 3 + ["glass"] + ["wood"] * 4
    )
    page.answer(burst, None)
    assert (table(), job.taught()) == ({}, {})


@pytest.mark.parametrize("kind", ["prototypes", "zero-shot", "danbnn"])
@pytest.mark.parametrize("is_adapted", [False, True])
def test_every_model_that_learns_can_be_reviewed(here, kind, is_adapted):
    pytest.importorskip("flask")
    *models, X, y = problem(kind)
    nc.save(models[is_adapted], "model.npz")
    bags = {"offsets": np.arange(len(X) + 1) * X.shape[1]} if X.ndim == 3 else {}
    np.savez("X.npz", features=X.reshape(-1, X.shape[-1]), **bags)
    client, given = app_of("model.npz", "X.npz").test_client(), {}
    for _ in range(3):
        ((row,),) = client.post("/key/queue", json={"n": 1, "asked": []}).json["cards"]
        given[row] = y[row - len(y) // 2]
        client.post("/key/answer", json={"answers": [{"rows": [row], "label": str(given[row])}]})
    assert nc.load("model.npz").predict(X[[*given]]).tolist() == [*given.values()]
    assert len(table()) == 3


def test_a_model_that_cannot_learn_is_refused_a_live_review(here, cli):
    X, y = toy_embeddings()
    np.save("X.npy", X)
    nc.save(model := nc.baselines.NearestNeighbour().fit(X, y), "model.npz")
    assert "without -o" in cli("review model.npz X.npy --no-browser", code=1).err
    assert "only a live review" in cli("review model.npz X.npy --audit 5 -o a.html", code=1).err
    with pytest.raises(ValueError, match="the model's file"):
        nc.photos.review(model, "X.npy")


def test_update_tells_identical_files_apart(make_model, photos, here):
    for name in ("x1.png", "x2.png"):
        shutil.copy(photos / "a/0.png", photos / name)
    nc.save(make_model(), "model.npz")
    answer = {"rows": [10], "label": "dots", "isAudit": True}
    app_of("model.npz", photos).test_client().post("/key/answer", json={"answers": [answer]})
    nc.photos.update("model.npz", photos, {"x2.png": "rings"})
    assert table() == {"x2.png": ("rings", "yes")}
    assert len(nc.load("model.npz").classifier_._taught_items()[1]) == 0


def test_an_output_that_is_overwritten_keeps_only_its_audit(job, cli):
    shutil.copy("model.npz", "other.npz")
    rows = job.audit(2)
    job.sit().answer(0, "wood")
    Path("model.answers.csv").rename("other.answers.csv")
    nc.save(nc.load("other.npz"), "model.npz")
    job.sit().answer(1, "paper")
    cli("update model.npz --drop textile -o other.npz --overwrite")
    assert set(table("other.answers.csv")) == {job.items[row] for row in (1, *rows)}


def test_columns_without_a_heading_are_kept(job):
    job.sit().answer(0, "wood")
    path = Path("model.answers.csv")
    path.write_text(path.read_text().rstrip() + ",first,second\n")
    job.sit().answer(1, "wood")
    assert ",first,second\n" in path.read_text()


def test_the_queue_moves_on_from_items_of_no_class(here):
    job = Job(texts={name: TEXTS[name] for name in list(TEXTS)[:5]})
    page, asked = job.sit(), []
    for _ in range(15):
        ((row,),) = page.call("queue", n=1, asked=[])["cards"]
        asked.append(job.y[row])
        page.answer(row, job.y[row].replace("wood", ""))
    assert 0 < asked.count("wood") <= 7
    assert len(set(asked)) == 6


def test_update_does_not_teach_an_audits_item_whose_answer_was_withdrawn(job):
    row = job.audit(3)[1]
    job.sit().answer(row, None)
    nc.photos.update("model.npz", "photos.npz", {job.items[row]: "wood"})
    assert (job.taught(), table()[job.items[row]]) == ({}, ("wood", "yes"))


def test_a_tables_rows_are_known_in_any_order_of_its_columns(here):
    pytest.importorskip("flask")
    X, y = toy_embeddings()
    frame = pd.DataFrame(X, columns=[f"f{n}" for n in range(48)])
    frame.to_csv("X.csv", index=False)
    frame.iloc[::-1, ::-1].to_csv("turned.csv", index=False)
    nc.save(nc.PrototypeClassifier().fit(frame, y), "model.npz")
    client = app_of("model.npz", "X.csv").test_client()
    client.post("/key/answer", json={"answers": [{"rows": [0], "label": ""}]})
    assert nc.photos.predict("model.npz", "turned.csv")["label"][-1] == "unknown"


def test_a_table_that_is_read_only_is_not_replaced(job, cli):
    job.sit().answer(0, "wood")
    Path("model.answers.csv").chmod(0o444)
    for line in ("update model.npz --drop wood -o model.npz", "review model.npz photos.npz"):
        assert "read-only" in cli(line, code=1).err
    assert job.taught() == {0: "wood"}
