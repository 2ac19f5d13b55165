"""The review page in a real browser: live, and as one file."""

import os
import re
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

import nearclass as nc
from nearclass.cli import main
from review_page import DELETE, DOWN, ENTER, ESCAPE, PAGE_DOWN, RIGHT, SPACE, Page, served, until
from toy_names import TEXTS, toy_embeddings
from toy_reviews import Job, misleading_texts, table, write_features

CLASSES = ["</script><script>document.title='x'</script>", '=1+1,";', "__proto__"]
MARKUP = "<img src=x onerror=alert(1)>"
FILES = ["", " =A1;b", '"q", é', "two\nlines", "'=x", "a\\b"]


@pytest.fixture
def show(chromium, tmp_path):
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    chromium.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    yield lambda address: Page(chromium, address)
    chromium.execute_script(
        "localStorage.clear(); sessionStorage.clear(); window.onbeforeunload = null"
    )
    # A picture that left the screen may still be on its way when the server stops.
    assert [
        e for e in chromium.get_log("browser") if not re.search(r"thumbnail/.*net::", e["message"])
    ] == []


@pytest.fixture
def live(show, here):
    with ExitStack() as servers:
        yield lambda images="photos.npz", audit=None: show(
            servers.enter_context(served("model.npz", images, audit)).address
        )


def saved(page, folder):
    """Return the table that the page's command names."""
    path = folder / page.text("#saved code").split()[-3]
    until(path.exists)
    return path


def rows_of(page, selector=".card"):
    return [int(name[:4]) for name in page.texts(f"{selector} .name")]


def test_steel_defects_go_from_names_to_97_percent_in_one_sitting(live, data_dir):
    """The rows are the set's stored ones; `python -m benchmarks.sittings` runs the networks."""
    photos = nc.io.list_images(data_dir / "jobs/photos/steel-neu")
    with np.load(data_dir / "jobs/steel-neu.npz") as job:
        X = np.hstack([job["siglip"], job["dinov2"]], dtype=np.float32)
        X = X[[int(path.stem) for path in photos.paths]]
        texts, scale = (
            dict(zip(job["classes"], job["text"], strict=True)),
            job["logit_scale"].item(),
        )
    model = nc.NameClassifier(texts, logit_scale=scale, extra_columns=384).fit().adapt(X)
    assert model.score(X, photos.labels) < 0.4
    nc.save(model, "model.npz")
    write_features("photos.npz", X, photos.items, photos.root)
    page = live()
    while "learnt enough" not in page.text("#advice") and page.keystrokes < 80:
        page.give(page.text(".current .name").split("/")[0])
    assert page.keystrokes == len(table()) <= 40
    assert nc.load("model.npz").score(X, photos.labels) >= 0.97


def test_a_sitting_teaches_audits_and_ends_with_a_guarantee(live):
    job, page = Job(texts=misleading_texts()), live(audit=None)
    assert "a guess" in page.text("#accuracy")
    first = rows_of(page)
    for _ in range(12):
        row, *firm = rows_of(page, ".card:not(.done, .tentative)")
        page.give(job.y[row])
        assert rows_of(page, ".card:not(.done)")[: len(firm)] == firm
        assert (row in rows_of(page, ".card:not(.done)"), job.taught()[row]) == (False, job.y[row])
    assert rows_of(page) != first
    assert "by 12 labels" in page.text("#accuracy")
    assert nc.load("model.npz").score(job.X, job.y) > 0.95

    page.open("Audit")
    assert set(page.texts(".label")) == {""}
    page.press(ENTER + "g")
    page.press(ENTER, shift=True)
    assert len(table()) == 12
    while rows := rows_of(page, ".card:not(.done)"):  # as fast as keys can come
        page.all("body")[0].send_keys("".join(str(list(TEXTS).index(job.y[r]) + 1) for r in rows))
        page.settle()
    assert "150 of 150 items: at least 95%" in page.text("#hint")
    assert "Audited accuracy 100%" in page.text("#accuracy")
    assert all(label == job.y[int(item[:4])] for item, (label, _) in table().items())
    assert (len(table()), len(job.taught())) == (72, 12)


def test_many_cards_are_answered_at_once_and_undone(live, job):
    page = live()
    page.open("glass")
    rows = rows_of(page)
    page.press(RIGHT * 2, shift=True)
    page.press(RIGHT * 2 + "x6")
    assert job.taught() == dict.fromkeys([*rows[:3], rows[4]], "wood")
    page.press("u")
    assert job.taught() == {}
    page.press(RIGHT + "2")
    page.press(ENTER, shift=True)
    assert job.taught() == dict.fromkeys(rows, "glass") | {rows[1]: "metal"}
    assert not set(rows_of(page)) & set(rows)
    page.browser.execute_script("confirmedAt = performance.now() + 1e4")  # as in a double click
    page.click("#confirm-page")
    assert len(job.taught()) == len(rows)

    page.open("Answers")
    first, second = rows_of(page)[:2]
    page.press("3" + DELETE)
    assert (job.taught()[first], second in job.taught()) == ("paper", False)
    assert page.text(".current .label b") in TEXTS

    page.open("wood")
    page.press("m")
    assert set(job.y[rows_of(page)]) == {"wood"}
    alike = rows_of(page)
    page.click("#select-page")
    page.click("#labels button", 4)
    assert {job.taught()[row] for row in alike} == {"textile"}


def test_a_burst_is_one_card_and_its_picture_can_be_enlarged(live):
    X, y = toy_embeddings((25,) * 6)
    X[1:6] = X[0] + np.random.default_rng(1).normal(0, 0.005, (5, 48))
    job, page = Job(X, y), live()
    page.open("glass")
    while not page.all(".badge"):
        page.press(PAGE_DOWN)
    assert page.text(".badge") == "×6"
    page.click(".card:has(.badge) .name")
    page.click(".card:not(.current) input")  # the picture in sight gets the answer, and not this
    page.browser.execute_script("cursor = cards.findIndex((card) => card.length > 1)")
    page.press(SPACE)
    assert until(lambda: page.all("#viewer img")[0].get_property("naturalWidth")) == 600
    page.press("2" + ESCAPE)
    assert set(nc.load("model.npz").predict(job.X[:6])) == {"metal"}
    page.open("Answers")
    page.press("b")
    assert sorted(rows_of(page, ".done")) == list(range(6))


def test_a_group_of_no_known_class_is_named_at_once(live):
    job, page = Job(texts={name: TEXTS[name] for name in list(TEXTS)[:4]}), live()
    for _ in range(2):
        page.open("No known class")
        (name,) = set(job.y[rows_of(page)])
        page.click("#name-group")
        page.press(name + ENTER)
    assert nc.load("model.npz").score(job.X, job.y) > 0.97


def test_classes_are_edited_and_keep_their_digits(live, job):
    page = live()
    (row,) = rows_of(page, ".current")
    page.press("6")
    page.open("wood")
    page.click("#rename")
    page.press("ash" + ENTER)
    page.click("#add-class")
    page.press("bone" + ENTER)
    assert page.texts("#labels span")[:7] == [*list(TEXTS)[:5], "ash", "bone"]
    assert job.taught() == {row: "ash"}
    page.open("ash")
    page.click("#rename")
    page.agree("#choices button")
    assert job.taught() == {row: "glass"}
    page.open("glass")
    page.agree("#drop")
    assert nc.load("model.npz").classes_.tolist() == ["bone", *list(TEXTS)[1:5]]
    assert (job.taught(), [*table().values()]) == ({}, [("none of 5 classes", "no")])


def test_edits_from_elsewhere_move_no_digit_and_no_old_guess_undoes_them(live, job):
    page = live()
    gone = page.text(".current .label b")
    first, *others = (name for name in TEXTS if name != gone)
    digits = dict(zip(page.texts("#labels span"), page.texts("#labels kbd"), strict=True))
    nc.photos.update("model.npz", drop=gone)
    page.press(ENTER)
    nc.photos.update("model.npz", rename={first: "zinc"})
    page.press(digits[others[0]] + digits[others[-1]] + digits[first])
    assert list(job.taught().values()) == [others[0], others[-1], "zinc"]
    assert nc.load("model.npz").classes_.tolist() == [*others, "zinc"]
    assert "1 answer could not be saved" in page.text("#error")
    assert all("400" in entry["message"] for entry in page.browser.get_log("browser"))


def test_with_more_than_ten_classes_each_has_two_digits(live, job):
    nc.photos.update("model.npz", new_classes=[f"z{n}" for n in range(6)])
    page = live()
    rows = rows_of(page)
    page.press("1201")
    assert job.taught() == {rows[0]: "z5", rows[1]: "glass"}


def test_an_answer_that_was_not_saved_is_not_shown_as_done(show, job):
    with served("model.npz", "photos.npz") as server:
        page = show(server.address)
        page.press("1")
        assert len(page.all(".done")) == 1
    page.press("1")
    assert len(page.all(".done")) == 1
    assert "1 answer could not be saved" in page.text("#error")
    assert all("net::ERR" in entry["message"] for entry in page.browser.get_log("browser"))


@pytest.mark.parametrize("is_live", [False, True])
def test_hostile_names_stay_text_and_come_back_whole(show, live, make_model, photos, is_live):
    for old, name in zip(
        nc.io.list_images(photos).paths, [*FILES, os.fsdecode(b"\xff")], strict=False
    ):
        with suppress(OSError):  # not every file system takes every name
            old.rename(photos / f"{name}{MARKUP}.png")
    (photos / "<b>broken.png").write_text("no image")
    nc.save(model := make_model(CLASSES), "model.npz")
    nc.photos.review(model, photos, "review.html")
    page = live(photos) if is_live else show(Path("review.html").absolute())
    page.open("Least sure")
    assert page.texts("nav button span")[-3:] == page.texts("#labels span")[:3] == sorted(CLASSES)
    assert f"\\x20=A1;b{MARKUP}.png" in page.texts(".name")
    page.press("ac=1" + ENTER)
    assert (page.browser.title, len(page.all("script, .card p img, nav b"))) == (
        "Review of photos",
        2,
    )
    if is_live:
        model = nc.load("model.npz")
        assert {label for label, _ in table().values()} == {f"'{CLASSES[1]}"}
    else:
        page.press("s")
        nc.photos.update(model, photos, saved(page, photos.parent))
    usable = [path for path in nc.io.list_images(photos).paths if "broken" not in path.stem]
    assert model.predict(usable).tolist() == [CLASSES[1]] * 9
    page.open("Unusable")
    assert page.texts(".name") == ["<b>broken.png"]


def test_a_correction_by_mouse_reaches_the_sorted_folder(show, clip, photos, monkeypatch):
    def run(line):
        assert main(line.split()) == 0

    monkeypatch.chdir(photos.parent)
    run(f"fit --names dots,rings,squares --features {clip} --adapt photos -o model.npz")
    run("review model.npz photos -o review.html")
    run("sort model.npz photos -o sorted")
    page = show(photos.parent / "review.html")
    page.open("dots")
    assert [image.get_property("naturalWidth") for image in page.all(".card img")] == [96] * 3
    page.click(".badge")
    assert sorted(page.texts(".name")) == ["a/0.png", "a/1.png", "a/2.png"]
    page.click(".card", page.texts(".name").index("a/1.png"))
    page.click("#labels button", 2)
    assert page.text("#progress") == "1 answer, not saved"
    page.click("#save")
    corrections = saved(page, photos.parent)
    assert corrections.read_text("utf-8-sig") == 'item,label\n"a/1.png","squares"\n'

    run(f"adapt model.npz photos --target-labels {corrections.name} -o adapted.npz")
    run(f"update model.npz photos --labels {corrections.name} -o model.npz")
    for model in ("model.npz", "adapted.npz"):
        run(f"sort {model} photos -o sorted")
        (copy,) = (photos.parent / "sorted").rglob("a_1.png")
        assert (copy.parent.name, copy.read_bytes()) == (
            "squares",
            (photos / "a/1.png").read_bytes(),
        )


@pytest.fixture
def embeddings(tmp_path):
    """A page of features without images, whose batch holds a class that has no name."""
    X, _ = toy_embeddings()
    np.save(tmp_path / "X.npy", X)
    model = nc.NameClassifier({name: TEXTS[name] for name in list(TEXTS)[:5]}).fit().adapt(X)
    nc.photos.review(model, tmp_path / "X.npy", tmp_path / "review.html")
    return model, X


def test_the_galleries_show_what_the_model_says(show, embeddings, tmp_path):
    (model, X), page = embeddings, show(tmp_path / "review.html")
    labels, confidences = model.predict(X), model.predict_proba(X).max(axis=1)
    assert page.text("#accuracy b") == f"{model.check_.estimated_accuracy:.0%}"
    for title, members in {
        "No known class": nc.trust.is_unknown(model, X),
        "Changed by adapting": labels != nc.trust.unadapted(model).predict(X),
        "metal": labels == "metal",
    }.items():
        page.open(title)
        rows = [int(name) - 1 for name in page.texts(".name")]
        while not page.all("#next:disabled"):
            page.click("#next")
            rows += [int(name) - 1 for name in page.texts(".name")]
        assert sorted(rows) == np.flatnonzero(members).tolist() != []
        assert title == "No known class" or (np.diff(confidences[rows]) > -1e-5).all()


def test_the_keyboard_does_everything_and_work_survives_a_reload(show, embeddings, tmp_path):
    (model, X), page = embeddings, show(tmp_path / "review.html")
    rows = [int(name) - 1 for name in page.texts(".name")[:5]]
    page.press(f"{ENTER}g{RIGHT}cnew one{ENTER}{ENTER}uc{ESCAPE}")
    page.browser.execute_script("window.onbeforeunload = null")
    page = show(tmp_path / "review.html")
    assert page.text("#progress") == "3 answers, not saved"
    page.press("ns")
    assert page.text("h2").startswith("No known class")
    guesses = nc.trust.top_k(model, X, 2)[0]
    expected = {rows[0]: guesses[rows[0], 0], rows[1]: guesses[rows[1], 1], rows[3]: "new one"}
    names, labels = nc.io.read_labels(saved(page, tmp_path))
    assert {int(name) - 1: label for name, label in zip(names, labels, strict=True)} == expected


def test_each_save_has_a_name_of_its_own_and_marks_its_new_classes(show, embeddings, tmp_path):
    (model, _), page = embeddings, show(tmp_path / "review.html")
    page.press(ENTER + "s")
    first = saved(page, tmp_path)
    assert page.all("#saved")[0].is_displayed()
    page.press(f"cnew one{ENTER}")
    assert not page.all("#saved")[0].is_displayed()
    page.press("s")
    second = saved(page, tmp_path)
    assert [len(nc.io.read_labels(path)[1]) for path in (first, second)] == [1, 2]
    assert sorted(tmp_path.glob("*.csv")) == [first, second]
    assert "new one" in nc.photos.update(model, tmp_path / "X.npy", second).classes_


def test_twenty_thousand_items_are_shown_a_screen_at_a_time(show, tmp_path):
    np.save(tmp_path / "X.npy", toy_embeddings((4000,) * 5)[0])
    nc.photos.review(nc.NameClassifier(TEXTS).fit(), tmp_path / "X.npy", tmp_path / "review.html")
    page = show(tmp_path / "review.html")
    n_shown = len(page.all(".card"))
    page.click("#confirm-page")
    assert page.text("#page") == f"{n_shown + 1} to {2 * n_shown} of 20,000"
    assert len(page.all("body *")) < 1000
    page.press(DOWN + ENTER + "s")
    assert len(nc.io.read_labels(saved(page, tmp_path))[1]) == n_shown + 1


def test_the_browser_holds_and_fetches_only_the_pictures_on_the_screen(live, job):
    page, seen = live(), set()
    script = """
        const isSeen = (box) => box.top >= 0 && box.bottom <= innerHeight && box.height > 0;
        const fetched = performance.getEntriesByType("resource").map((entry) => entry.name);
        return [[...document.images].map((image) => isSeen(image.getBoundingClientRect())),
                pictures.size, fetched.filter((name) => name.includes("thumbnail"))];"""
    seen |= set(rows_of(page))
    page.open("Least sure")
    for _ in range(3):
        are_seen, n_held, fetched = page.browser.execute_script(script)
        assert are_seen == [True] * n_held == [True] * len(rows_of(page))
        seen |= set(rows_of(page))
        assert {int(name.rpartition("/")[2]) for name in fetched} <= seen
        page.press(PAGE_DOWN)
    assert fetched
    assert len(seen) < 100
