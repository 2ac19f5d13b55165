"""Commands go through a collection in pieces, with the results of one piece."""

import csv
import errno
import json
import tempfile
import tracemalloc

import h5py
import numpy as np
import pytest

import nearclass as nc
from nearclass import _spool
from nearclass.cli import main
from nearclass.core import statistics
from nearclass.photos import model as parts
from toy_images import write_domain

pandas = pytest.importorskip("pandas")

rng = np.random.default_rng(0)
MEANS, LABELS = rng.normal(size=(40, 12)), rng.integers(40, size=700)
X = (MEANS[LABELS] + 0.6 * rng.normal(size=(700, 12))).astype(np.float32)
NAMES = [f"f{n}" for n in range(12)]
TABLE = pandas.DataFrame(X, columns=NAMES).assign(label=LABELS)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["X"], file["y"] = X, LABELS


WRITERS = {
    "plain.npz": lambda path: np.savez(path, X=X, y=LABELS),
    "packed.npz": lambda path: np.savez_compressed(path, X=np.asfortranarray(X, ">f8"), y=LABELS),
    "turned.npz": lambda path: np.savez(path, X=X.T, y=LABELS),
    "rows.npy": lambda path: np.save(path, X),
    "rows.h5": write_hdf5,
    "reversed.csv": lambda path: TABLE.iloc[:, ::-1].to_csv(path, index=False),
    "columns.parquet": lambda path: TABLE.to_parquet(path),
    "vectors.parquet": lambda path: pandas.DataFrame({"v": list(X), "y": LABELS}).to_parquet(path),
}


def run(*words):
    assert main(list(map(str, words))) == 0


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(_spool, "_MOST_IN_MEMORY", 1000)
    monkeypatch.setattr(_spool, "_VALUES_PER_BLOCK", 1000)
    monkeypatch.setattr(statistics, "_ROWS_PER_CHUNK", 90)
    monkeypatch.setattr(parts, "_IMAGES_AT_ONCE", 2)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.npz"
    nc.save(nc.PrototypeClassifier().fit(TABLE[NAMES][::2], LABELS[::2]), path)
    return path, nc.load(path).predict_proba(TABLE[NAMES])


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", WRITERS)
def test_a_file_in_pieces_gives_what_its_rows_do(name, model, tmp_path, capsys):
    (path, expected), file = model, tmp_path / name
    WRITERS[name](file)
    run("predict", path, file)
    rows = list(csv.DictReader(capsys.readouterr().out.splitlines()))
    assert [int(row["label"]) for row in rows] == expected.argmax(axis=1).tolist()
    found = [float(row["confidence"]) for row in rows]
    np.testing.assert_allclose(found, expected.max(axis=1), atol=1e-4)
    if name != "rows.npy":
        run("evaluate", path, file, "--json")
        scores = json.loads(capsys.readouterr().out)
        assert scores["accuracy"] == np.mean(expected.argmax(axis=1) == LABELS)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("flaw", ["nan", "flipped bit"])
def test_a_late_flaw_is_found_before_anything_is_written(flaw, model, tmp_path, capsys):
    np.savez(file := tmp_path / "x.npz", X=np.r_[X, [[np.nan if flaw == "nan" else 0] * 12]])
    if flaw == "flipped bit":
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    assert main(["predict", str(model[0]), str(file)]) != 0
    out, err = capsys.readouterr()
    assert (out, ("row 700" if flaw == "nan" else "damaged") in err) == ("", True)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("name", ["plain.npz", "rows.h5", "reversed.csv", "columns.parquet"])
def test_a_full_temporary_folder_is_not_blamed_on_the_file(
    name, model, tmp_path, capsys, monkeypatch
):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    WRITERS[name](file := tmp_path / name)
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "write", refuse)
    assert main(["predict", str(model[0]), str(file)]) != 0
    message = capsys.readouterr().err
    assert ("set TMPDIR" in message, "damaged" in message) == (True, False)


@pytest.mark.usefixtures("small_pieces")
def test_workers_share_the_pieces_of_a_file(model, tmp_path, capsys):
    np.save(file := tmp_path / "rows.npy", X)
    run("predict", model[0], file)
    alone = capsys.readouterr().out
    run("predict", model[0], file, "--jobs", 2)
    assert capsys.readouterr().out == alone


@pytest.mark.filterwarnings("ignore:skipped 4 of 13")
def test_images_in_pieces_give_what_one_piece_does(tmp_path, capsys, request):
    pytest.importorskip("cv2")
    photos, model = write_domain(tmp_path / "photos", 3), tmp_path / "model.npz"
    run("fit", photos, "--features", "sift", "--method", "nbnn", "-o", model)
    for name in ("dots/00.png", "dots/01.png", "dots/02.png", "squares/9.png"):
        (photos / name).write_text("no image")

    def outputs(file):
        run("embed", photos, "--features", "sift", "-o", file)
        run("predict", model, photos)
        run("predict", model, file)
        run("evaluate", model, photos, "--json")
        run("sort", model, photos, "-o", tmp_path / "sorted", "--dry-run")
        return capsys.readouterr().out, file.read_bytes()

    whole = outputs(tmp_path / "whole.npz")
    request.getfixturevalue("small_pieces")
    assert outputs(tmp_path / "pieces.npz") == whole
    assert whole[0].count("not a JPEG") >= 4


@pytest.mark.parametrize("verb", ["predict", "evaluate", "python"])
def test_no_score_is_held_for_every_row_and_class(verb, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(statistics, "_SCORES_PER_CHUNK", 1 << 16)
    rows, labels = rng.normal(size=(8000, 4)), np.arange(8000) % 500
    nc.save(model := nc.PrototypeClassifier().fit(rows[:1000], labels[:1000]), tmp_path / "m.npz")
    np.savez(file := tmp_path / "rows.npz", X=rows, y=labels)
    tracemalloc.start()
    model.predict(rows) if verb == "python" else run(verb, tmp_path / "m.npz", file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * 500 * 8 / 3
