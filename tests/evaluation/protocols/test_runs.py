from functools import partial

import numpy as np
import pytest

from nearclass.evaluation.protocols.output import markdown_table, mean_cell, write_csv
from nearclass.evaluation.protocols.runs import Runner, fingerprint, select

NUMBERS = {"one": 1, "a/b: two": 2, "three": 3}
SQUARES = {name: [{"square": number**2}] for name, number in NUMBERS.items()}


def units(function):
    return {name: partial(function, number) for name, number in NUMBERS.items()}


def square(number, log):
    log.append(number)
    return [{"square": np.int64(number) ** 2}]


def test_an_interrupted_run_resumes_with_what_is_missing(tmp_path):
    def interrupted(number, log):
        if number == 3:
            raise KeyboardInterrupt
        return square(number, log)

    log = []
    with pytest.raises(KeyboardInterrupt):
        Runner(tmp_path).run(units(interrupted), log)
    assert Runner(tmp_path).run(units(square), log) == SQUARES
    assert log == [1, 2, 3]


def test_a_unit_that_is_asked_for_twice_runs_once():
    runner, log = Runner(), []
    assert runner.run(units(square), log) == runner.run(units(square), log) == SQUARES
    assert log == [1, 2, 3]


@pytest.mark.parametrize("kept", [0, 20])
def test_a_damaged_unit_is_run_again(tmp_path, kept):
    filled = units(lambda number, size: np.full(size, number))
    Runner(tmp_path).run(filled, 2, ".npy")
    damaged = tmp_path / "units" / "three.npy"
    damaged.write_bytes(damaged.read_bytes()[:kept])
    arrays = Runner(tmp_path).run(filled, 1, ".npy")
    assert [array.tolist() for array in arrays.values()] == [[1, 1], [2, 2], [3]]


def test_a_folder_refuses_changed_settings_but_takes_further_ones(tmp_path):
    Runner(tmp_path).record({"seed": 0, "sizes": (1, 2)})
    Runner(tmp_path).run(units(square), [])
    Runner(tmp_path).record({"sizes": (1, 2), "method": "new"})
    with pytest.raises(ValueError, match="seed was 0, now 1"):
        Runner(tmp_path).record({"seed": 1})
    (tmp_path / "settings.json").unlink()
    with pytest.raises(ValueError, match="missing or damaged"):
        Runner(tmp_path).record({"seed": 1})


def test_progress_goes_to_standard_error(capsys):
    assert Runner(progress=True).run(units(square), []) == SQUARES
    shown = capsys.readouterr()
    assert "3/3" in shown.err
    assert shown.out == ""


def test_select_keeps_the_known_order_and_names_the_choices():
    known = {"BOW": 1, "A-W": 2, "GFK": 3}
    assert list(select(["gfk ", "BOW"], known, "methods").items()) == [("BOW", 1), ("GFK", 3)]
    assert select("a→w", known, "pairs") == select(["AW", "A:W"], known, "pairs") == {"A-W": 2}
    assert select(None, known, "methods") == known
    with pytest.raises(ValueError, match=r"unknown methods: 'SVM'\. Choose from BOW, A-W, GFK"):
        select(["SVM"], known, "methods")
    with pytest.raises(ValueError, match="no methods were named"):
        select([], known, "methods")


def test_fingerprints_follow_values_and_shapes_but_not_memory_order():
    values = np.arange(6.0).reshape(2, 3)
    assert fingerprint([values]) == fingerprint([np.asfortranarray(values)])
    assert len({fingerprint([array]) for array in (values, values + 1, values.ravel())}) == 3


def test_tables(tmp_path):
    cells = [mean_cell([1, 3], 2.54), mean_cell([], 4), mean_cell([0.25], digits=2)]
    assert markdown_table(["", "x", "y", "z"], [["a|b", *cells]]).splitlines()[1:] == [
        "| --- | ---: | ---: | ---: |",
        r"| a\|b | 2.0 ± 1.4 (2.5) | – (4.0) | 0.25 |",
    ]
    write_csv(tmp_path / "results.csv", [{"a": 1 / 3, "b": np.nan, "c": 1}], ["a", "b", "d"])
    assert (tmp_path / "results.csv").read_text() == "a,b,d\n0.3333,,\n"
