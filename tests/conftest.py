import csv
import io
import os
import shlex
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public benchmark data, which is not part of the repository."""
    if not os.environ.get("NEARCLASS_DATA"):
        pytest.skip("NEARCLASS_DATA does not name a folder of benchmark data")
    return Path(os.environ["NEARCLASS_DATA"])


@pytest.fixture(autouse=True)
def _array_api(request, monkeypatch):
    """Without this, scikit-learn skips one of its checks of each estimator."""
    if "check" in request.fixturenames:
        monkeypatch.setenv("SCIPY_ARRAY_API", "1")


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    def column(self, name):
        return [row[name] for row in self.rows]


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line in a folder of its own, and check its exit code."""
    from nearclass.cli import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NEARCLASS_CACHE", str(tmp_path.parent / "cache"))

    def run(line, code=0):
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)  # the command prints these
            result = Result(main(shlex.split(line)), *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run
