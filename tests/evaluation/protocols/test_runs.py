import numpy as np
import pytest

from nearclass.evaluation.protocols.runs import fingerprint, run_arrays, run_units, select
from nearclass.evaluation.protocols.tables import (
    beside,
    markdown_table,
    mean_and_spread,
    write_results,
)

UNITS = {"one": 1, "a/b: two": 2, "three": 3}
ROWS = [{"square": 1}, {"square": 4}, {"square": 9}]


def square(log, number):
    log.append(number)
    return [{"square": np.int64(number) ** 2}]


def test_an_interrupted_run_resumes_with_what_is_missing(tmp_path):
    def interrupted(log, number):
        if number == 3:
            raise KeyboardInterrupt
        return square(log, number)

    log = []
    with pytest.raises(KeyboardInterrupt):
        run_units(interrupted, log, UNITS, folder=tmp_path)
    assert run_units(square, log, UNITS, folder=tmp_path) == ROWS
    assert log == [1, 2, 3]


@pytest.mark.parametrize("kept", [0, 20])
def test_a_damaged_unit_is_run_again(tmp_path, kept):
    run_arrays(np.full, 2, UNITS, folder=tmp_path)
    damaged = tmp_path / "units" / "three.npy"
    damaged.write_bytes(damaged.read_bytes()[:kept])
    arrays = run_arrays(np.full, 1, UNITS, folder=tmp_path)
    assert [array.tolist() for array in arrays.values()] == [[1, 1], [2, 2], [3]]


def test_a_folder_refuses_changed_settings_but_takes_further_ones(tmp_path):
    run_units(square, [], UNITS, folder=tmp_path, settings={"seed": 0, "sizes": (1, 2)})
    run_units(square, [], UNITS, folder=tmp_path, settings={"sizes": (1, 2), "method": "new"})
    with pytest.raises(ValueError, match="seed was 0, now 1"):
        run_units(square, [], UNITS, folder=tmp_path, settings={"seed": 1})
    (tmp_path / "settings.json").unlink()
    with pytest.raises(ValueError, match="missing or damaged"):
        run_units(square, [], UNITS, folder=tmp_path, settings={"seed": 1})


def test_progress_goes_to_standard_error(capsys):
    assert run_units(square, [], UNITS, progress=True) == ROWS
    shown = capsys.readouterr()
    assert "3/3" in shown.err
    assert shown.out == ""


def test_select_keeps_the_known_order_and_names_the_choices():
    assert select(["gfk ", "BOW"], ["BOW", "NBNN", "GFK"], "methods") == ["BOW", "GFK"]
    assert select("GFK", ["BOW", "GFK"], "methods") == ["GFK"]
    with pytest.raises(ValueError, match=r"unknown methods: 'SVM'\. Choose from BOW, GFK"):
        select(["SVM"], ["BOW", "GFK"], "methods")
    with pytest.raises(ValueError, match="no methods were named"):
        select([], ["BOW"], "methods")


def test_fingerprints_follow_values_and_shapes_but_not_memory_order():
    values = np.arange(6.0).reshape(2, 3)
    assert fingerprint([values]) == fingerprint([np.asfortranarray(values)])
    assert len({fingerprint([array]) for array in (values, values + 1, values.ravel())}) == 3


def test_tables(tmp_path):
    cells = [beside(mean_and_spread([1, 3]), 2.54), beside(None, 4), beside(0.25, None, digits=2)]
    assert markdown_table(["", "x", "y", "z"], [["a|b", *cells]]).splitlines()[1:] == [
        "| --- | ---: | ---: | ---: |",
        r"| a\|b | 2.0 ± 1.4 (2.5) | – (4.0) | 0.25 |",
    ]
    write_results(tmp_path / "results.csv", [{"a": 1 / 3, "b": np.nan, "c": 1}], ["a", "b", "d"])
    assert (tmp_path / "results.csv").read_text() == "a,b,d\n0.3333,,\n"
