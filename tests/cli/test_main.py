import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import nearclass as nc
from toy_models import toy_rows

EXTRAS = ("PIL", "cv2", "mahotas", "matplotlib", "torch", "transformers", "pandas", "distributed")
COMMANDS = "demo fit adapt review update sort count predict evaluate suggest explain embed"


def run_without(modules, *arguments):
    script = (
        "import runpy, sys\n"
        "class Absent:\n"
        "    def find_spec(self, name, *_):\n"
        f"        if name in {modules}: raise ModuleNotFoundError(name, name=name)\n"
        "sys.meta_path.insert(0, Absent())\n"
        "runpy.run_module('nearclass', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_the_demo_shows_the_job_with_the_base_install():
    result = run_without(EXTRAS, "demo")
    named, adapted, *taught, certified = map(float, re.findall(r"(\d+\.\d)%", result.stdout))
    assert named < adapted < 70 < 90 < taught[-1]
    assert certified >= 95
    assert int(re.search(r"certifies ([\d,]+)", result.stdout)[1].replace(",", "")) > 1000
    counts = re.findall(r"(\d+) to (\d+) +\|.*\| +(\w+)", result.stdout)
    assert len(counts) == 5
    for low, high, name in counts:
        assert int(low) <= int(re.search(rf"(\d+) {name}", result.stdout)[1]) <= int(high)
    assert "synthetic" in result.stdout
    assert result.stderr == ""


def test_help_loads_no_library():
    assert "evaluate" in run_without(("numpy", "joblib", "sklearn"), "--help").stdout


@pytest.mark.parametrize("command", COMMANDS.split())
def test_every_command_has_help_with_an_example(cli, command):
    assert f"Examples:\n  nearclass {command}" in cli(f"{command} --help").out


@pytest.mark.parametrize(
    "line",
    [
        "",
        "fit a",
        "predict a b --top 0",
        "predict a b --unknown-below 50",
        "fit a -o b --method x",
        "fit a -o b --scale 9,1",
        "predict a b --jobs 1 --scheduler c",
        "count a b --plot c.gif",
        "reproduce",
        "predict a b --unknown-below nan",
    ],
)
def test_a_usage_error_exits_with_2(cli, line):
    assert "Usage: nearclass" in cli(line, code=2).err


def test_the_version_and_the_short_option_for_help(cli):
    assert cli("--version").out == f"nearclass {nc.__version__}\n"
    assert "--max-test" in cli("reproduce office31 -h").out


@pytest.mark.skipif(os.name != "posix", reason="needs /dev/null")
def test_a_model_may_be_thrown_away(cli):
    X, y = toy_rows(0)
    np.savez("data.npz", X=X, y=y)
    assert "Fitted on 32 items" in cli("fit data.npz -o /dev/null").err


@pytest.mark.parametrize(
    ("stop", "code", "message"),
    [
        (KeyboardInterrupt(), 130, "nearclass: interrupted"),
        (OSError(errno.ENOSPC, "No space left"), 1, "nearclass: error: out: No space left"),
        (MemoryError(), 1, "nearclass: error: out of memory"),
    ],
)
@pytest.mark.parametrize("line", ["fit data.npz -o out", "predict model.npz data.npz -o out"])
def test_an_interruption_leaves_the_output_whole(cli, monkeypatch, stop, code, message, line):
    def fail(_):
        raise stop

    X, y = toy_rows(0)
    np.savez("data.npz", X=X, y=y)
    nc.save(nc.NBNN().fit(X, y), "model.npz")
    Path("out").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    assert cli(line, code).err.splitlines()[-1] == message
    assert Path("out").read_text() == "old"
    assert len(list(Path().iterdir())) == 3
