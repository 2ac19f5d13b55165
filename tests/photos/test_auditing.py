"""`sort --accuracy` and `count`, by the page's audit or by a table."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

import nearclass as nc
from nearclass.photos import routes
from toy_names import TEXTS, toy_embeddings
from toy_reviews import Job, misleading_texts, table

BOTH = ("count model.npz photos.npz", "sort model.npz photos.npz --accuracy 0.95 -o sorted")


def folders():
    return {path.name: path.parent.name for path in Path("sorted").glob("*/*.png")}


def filled(job, cli, size=70):
    items = cli(f"suggest model.npz photos.npz -n {size} --random").column("item")
    return {item: job.y[job.items.index(item)] for item in items}


def write_sample(labels):
    Path("sample.csv").write_text(
        "item,label\n" + "".join(map("{0[0]},{0[1]}\n".format, labels.items()))
    )


def test_the_pages_audit_finishes_the_job(job, cli):
    pytest.importorskip("matplotlib")
    job.sit().answer(0, "glass")
    job.audit(60)
    assert "150 of 150 items: at least 95%" in cli(BOTH[1]).err
    assert folders() == dict(zip(job.items, job.y, strict=True))
    counted = cli(f"{BOTH[0]} --plot counts.png")
    assert [(row["class"], row["estimate"]) for row in counted.rows] == [(n, "25") for n in TEXTS]
    assert all(10 < int(row["low"]) < 25 < int(row["high"]) < 40 for row in counted.rows)
    assert "-o-" in counted.err
    assert Path("counts.png").read_bytes().startswith(b"\x89PNG")
    for _ in range(2):
        cli(f"{BOTH[0]} -o counts.csv")
    assert Path("counts.csv").read_text() == counted.out
    assert "filled in" in cli(f"{BOTH[0]} -o model.answers.csv", code=1).err
    low = nc.photos.count("model.npz", "photos.npz").low.tolist()
    assert low == list(map(int, counted.column("low")))


def test_of_a_wrong_model_only_the_answered_items_are_sorted(here, cli):
    job = Job(texts=misleading_texts())
    rows = job.audit(60)
    assert "teach the model more" in cli(BOTH[1]).err
    answered = {job.items[row]: job.y[row] for row in rows}
    assert folders() == dict.fromkeys(job.items, "_flagged") | answered
    assert all(int(row["low"]) <= 25 <= int(row["high"]) for row in cli(BOTH[0]).rows)
    cli("sort model.npz photos.npz -o sorted")
    assert folders().items() >= answered.items()
    assert "_flagged" not in folders().values()


def test_a_small_audit_says_how_many_more_would_help(job, cli):
    job.audit(20)
    assert "If 39 more answers" in cli(BOTH[1]).err
    assert list(folders().values()).count("_flagged") == 130
    with pytest.warns(UserWarning, match="If 39 more answers"):
        nc.photos.sort("model.npz", "photos.npz", "sorted", accuracy=0.95)


@pytest.mark.parametrize("line", BOTH)
def test_without_a_sample_they_say_how_to_get_one(job, cli, line):
    job.sit().answer(list(range(0, 150, 2)), "glass")
    assert "--audit" in cli(line, code=1).err
    assert not Path("sorted").exists()


@pytest.mark.parametrize("n_later", [1, 30])
def test_an_audit_does_not_cover_later_photographs_until_it_is_extended(job, cli, n_later):
    old = job.audit(70)
    job.add(*toy_embeddings((n_later,), seed=1))
    for line in BOTH:
        assert f"{n_later} items of photos.npz came after the audit" in cli(line, code=1).err
    page = job.sit()
    assert not page.call("state")["audit"]["isDone"]
    assert "came after" in cli(BOTH[0], code=1).err
    assert 0 < len(set(job.audit(None, page)) - set(old)) <= n_later
    assert page.call("state")["audit"]["isDone"]
    glass = cli(BOTH[0]).rows[0]
    assert int(glass["estimate"]) == 25 + n_later


def test_no_sample_is_needed_once_every_item_has_an_answer(job, cli):
    labels = ["", *job.y[1:]]
    job.sit().call("answer", answers=[{"rows": [n], "label": labels[n]} for n in range(150)])
    counted = cli(BOTH[0])
    assert counted.column("low") == counted.column("high") == ["24"] + ["25"] * 5
    cli(BOTH[1])
    assert folders() == dict(zip(job.items, ["_flagged", *job.y[1:]], strict=True))


@pytest.mark.parametrize("new", [False, True])
def test_labelling_one_class_after_the_audit_does_not_count_it_twice(here, cli, new):
    X, y = toy_embeddings((25,) * 6)
    y[::3] = "metal"  # which no model can tell by their looks
    job = Job(X, y)
    page = job.sit(50)
    audited = job.audit(50, page)
    before = nc.photos.count("model.npz", "photos.npz")
    rest = [row for row in np.flatnonzero(y == "metal").tolist() if row not in audited]
    page.answer(rest[1:], "metal")
    page.answer(rest[0], "zinc" if new else "metal", isNew=new)
    after, truth = nc.photos.count("model.npz", "photos.npz"), np.sum(y == "metal") - new
    assert before.low[1] < after.low[1] == truth < after.high[1] <= before.high[1] + new
    assert after.classes.tolist() == [*TEXTS, *["zinc"] * new]


def test_a_skipped_item_ends_the_sample(job, cli):
    page = job.sit(60)
    rows = job.audit(60, page)
    page.answer(rows[40], None)
    assert "only 40 answers count" in cli(BOTH[0]).err
    assert job.sit(10).rows("audit") == rows
    page.answer(rows[0], None)
    assert "no answer for its first item" in cli(BOTH[0], code=1).err


def test_none_of_these_is_asked_again_once_there_is_another_class(here, cli):
    job = Job(texts={name: TEXTS[name] for name in list(TEXTS)[:5]})
    others = [row for row in job.audit(60) if job.y[row] == "wood"]
    assert "more are probably of no class" in cli(BOTH[0]).err
    cli(BOTH[1])
    assert {folders()[job.items[row]] for row in others} == {"_flagged"}
    page = job.sit()
    for edit in ({"add": ["wood"]}, {"rename": [["glass", "metal"]]}):
        assert page.call("edit", **edit)["audit"]["nAnswers"] == 60 - len(others)


def test_update_keeps_the_audit_from_the_model(job, cli):
    job.sit().answer(0, "glass")
    job.audit(60)
    told = cli("update model.npz photos.npz --labels model.answers.csv -o other.npz").err
    assert "60 of these labels go to the audit" in told
    assert job.taught("other.npz") == {0: "glass"}
    cli("adapt other.npz photos.npz -o third.npz")
    assert table("third.answers.csv") == table()
    assert cli("count third.npz photos.npz").out == cli(BOTH[0]).out


@pytest.mark.parametrize("verb", ["adapt model.npz", "fit source.npz --adapt"])
def test_target_labels_do_not_teach_the_audits_mistakes(here, cli, verb):
    """They would leave the sample, and the rest of it would certify what is not so."""
    X, y = toy_embeddings((50,) * 6)
    np.savez("source.npz", X=toy_embeddings(seed=1)[0], y=toy_embeddings(seed=1)[1])
    y[::9] = np.roll(y, 50)[::9]  # which no model can tell by their looks
    job = Job(X, y)
    audited, guesses = job.audit(130), nc.load("model.npz").predict(X)
    mistakes = [row for row in audited if guesses[row] != y[row]]
    others = [row for row in range(1, 300, 3) if row not in audited]
    write_sample({job.items[row]: y[row] for row in [*mistakes, *others]})
    cli(f"{verb} photos.npz --target-labels sample.csv -o model.npz")
    cli(BOTH[1])
    places = np.array([folders()[item] for item in job.items])
    assert np.mean((places == y)[places != "_flagged"]) >= 0.95
    assert job.taught() == {row: y[row] for row in others}
    assert table()[job.items[others[0]]] == (y[others[0]], "no")


def test_an_audit_that_the_model_has_learnt_is_refused(job, cli):
    rows = job.audit(60)
    nc.save(nc.load("model.npz").partial_fit(job.X[rows[:20]], job.y[rows[:20]]), "model.npz")
    assert "was taught 20 of the sample's 60" in cli(BOTH[0], code=1).err


@pytest.mark.parametrize("way", ["nc.save", "another model", "examples"])
def test_a_few_of_the_audits_mistakes_void_it_however_they_were_taught(here, cli, monkeypatch, way):
    """Among many other labels they pass for chance, and would leave the sample."""
    X, y = toy_embeddings((50,) * 6)
    y[::9] = np.roll(y, 50)[::9]  # which no model can tell by their looks
    job = Job(X, y)
    nc.save(model := nc.load("model.npz"), "plain.npz")
    audited, guesses = job.audit(130), model.predict(X)
    mistakes = [row for row in audited if guesses[row] != y[row]]
    rows = [*mistakes, *(row for row in range(1, 300, 5) if row not in audited)]
    write_sample({job.items[row]: y[row] for row in rows})
    if way == "nc.save":
        nc.save(model.partial_fit(X[rows], y[rows]), "model.npz")
    elif way == "another model":
        cli("update plain.npz photos.npz --labels sample.csv -o model.npz")
    else:
        monkeypatch.setattr(routes, "name_classifier", lambda *_: nc.NameClassifier(TEXTS))
        names = f"--names {','.join(TEXTS)} --adapt photos.npz"
        cli(f"fit photos.npz --labels sample.csv {names} -o model.npz")
    for line in BOTH:
        assert f"was taught {len(mistakes)} of the sample's 130" in cli(line, code=1).err
    page = job.sit()
    summary = page.call("state")["audit"]
    assert (summary["isVoid"], summary["isDone"], "accuracy" in summary) == (True, True, False)
    page.call("edit", teachAudit=True)
    job.audit(60, page)
    assert "accuracy" in page.call("state")["audit"]
    cli(BOTH[0])


def test_a_taught_copy_of_an_audited_item_does_not_void_the_audit(job, cli):
    row = job.audit(60)[0]
    job.add(job.X[[row]], job.y[[row]])
    job.sit().answer(150, job.y[row])
    job.audit(None)
    assert job.taught() == {row: job.y[row]}
    assert "at least 95%" in cli(BOTH[1]).err


def test_a_table_serves_as_the_sample(job, cli):
    labels = filled(job, cli)
    first = next(iter(labels))
    write_sample(labels | {first: labels[first].upper()})
    cli(f"{BOTH[1]} --labels sample.csv")
    assert folders() == dict(zip(job.items, job.y, strict=True))
    model, y = nc.load("model.npz"), [labels.get(item) for item in job.items]
    high = nc.trust.count(model, job.X, y).high.tolist()
    assert list(map(int, cli(f"{BOTH[0]} --labels sample.csv").column("high"))) == high
    assert nc.photos.count(model, "photos.npz", labels=labels).high.tolist() == high
    assert "give that too" in cli("sort model.npz photos.npz --labels sample.csv -o s", code=1).err


@pytest.mark.parametrize(("label", "message"), [("", "skipping items"), ("glas", "'glas'")])
def test_a_table_with_a_gap_or_a_slip_is_refused(job, cli, label, message):
    labels = filled(job, cli)
    write_sample(labels | {list(labels)[3]: label})
    assert message in cli(f"{BOTH[0]} --labels sample.csv", code=1).err


def test_the_items_that_the_model_asked_for_are_no_sample(job, cli):
    text = cli("suggest model.npz photos.npz -n 20").out
    Path("sample.csv").write_text(text.replace(",,", ",glass,"))
    assert "no random sample" in cli(f"{BOTH[0]} --labels sample.csv", code=1).err


def test_a_drawn_table_does_not_cover_later_items_whenever_it_is_filled_in(job, cli):
    labels = filled(job, cli)
    job.add(*toy_embeddings((2,), seed=1))
    write_sample(labels)
    assert "2 items of photos.npz came after" in cli(f"{BOTH[0]} --labels sample.csv", code=1).err
    with pytest.raises(ValueError, match="came after"):
        nc.photos.count("model.npz", "photos.npz", labels=labels)
    assert nc.photos.count("model.npz", "photos.npz", labels=filled(job, cli)).n_sampled == 70


def test_a_drawn_table_may_be_filled_in_part_but_not_here_and_there(job, cli):
    labels = list(filled(job, cli).items())
    assert nc.photos.count("model.npz", "photos.npz", labels=dict(labels[:30])).n_sampled == 30
    with pytest.raises(ValueError, match="skipping items"):
        nc.photos.count("model.npz", "photos.npz", labels=dict(labels[::2]))


def test_a_drawn_table_is_no_test_once_its_mistakes_are_taught(here, cli):
    X, y = toy_embeddings((50,) * 6)
    y[::12] = np.roll(y, 50)[::12]  # which no model can tell by their looks
    job = Job(X, y)
    labels, guesses = filled(job, cli, 130), nc.load("model.npz").predict(X)
    write_sample(labels)
    mistakes = {item: name for item, name in labels.items() if guesses[int(item[:4])] != name}
    nc.photos.update("model.npz", "photos.npz", mistakes)
    for line in BOTH:
        said = cli(f"{line} --labels sample.csv", code=1).err
        assert f"taught {len(mistakes)} items of sample.csv after the draw" in said
    write_sample(filled(job, cli))
    cli(f"{BOTH[0]} --labels sample.csv")


def test_a_table_of_ones_own_does_not_cover_images_that_are_newer(job, cli):
    write_sample(dict(zip(job.items[::2], job.y[::2], strict=True)))
    cli(f"{BOTH[0]} --labels sample.csv")
    time.sleep(0.05)
    job.add(*toy_embeddings((2,), seed=1))
    os.utime("photos/0150.png", (0, 0))  # as a camera with a flat battery dates it
    assert "2 items of photos.npz came after" in cli(f"{BOTH[0]} --labels sample.csv", code=1).err


def test_the_models_own_predictions_are_no_sample(job, cli):
    cli("predict model.npz photos.npz -o sample.csv")
    assert "no random sample" in cli(f"{BOTH[0]} --labels sample.csv", code=1).err
    with pytest.raises(ValueError, match="no random sample"):
        nc.photos.count(
            "model.npz", "photos.npz", labels=nc.photos.predict("model.npz", "photos.npz")
        )


def test_answers_hold_for_a_model_that_was_fitted_again(here, cli):
    job = Job(texts=misleading_texts())
    job.sit().call("answer", answers=[{"rows": [n], "label": job.y[n]} for n in range(0, 150, 5)])
    job.audit(60)
    nc.save(nc.load("model.npz").fit().adapt(job.X), "model.npz")
    cli(BOTH[1])
    placed = {item: name for item, name in folders().items() if name != "_flagged"}
    assert placed == {item: label for item, (label, _) in table().items()}


def test_what_other_options_flag_is_no_part_of_the_promise(here, cli):
    job = Job(*toy_embeddings((40,) * 6), texts={name: TEXTS[name] for name in list(TEXTS)[:5]})
    rows = job.audit(100)
    cli(f"{BOTH[1]} --flag-unknown")
    is_unknown = nc.trust.is_unknown(nc.load("model.npz"), job.X)
    places = np.array([folders()[item] for item in job.items])
    assert set(np.delete(places, rows)[np.delete(is_unknown, rows)]) == {"_flagged"}
    assert np.mean((places == job.y)[places != "_flagged"]) >= 0.95
    assert np.mean(places != "_flagged") > 0.6
