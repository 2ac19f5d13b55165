"""The `reproduce` folders that a release left are taken up."""

import json
import shutil
from pathlib import Path

import pytest

import nearclass as nc
from toy_images import write_domain
from toy_runs import run_office, run_zero_shot

FORMATS = sorted(Path(__file__).parents[2].glob("fixtures/format-*"))
RELEASES = [folder for folder in FORMATS if (folder / "reproduce").exists()]
FIRST = "DA-NBNN, first release"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.mark.parametrize(("name", "run"), [("office", run_office), ("zero-shot", run_zero_shot)])
def test_a_half_finished_run_resumes(release, tmp_path, name, run):
    folder = shutil.copytree(release / "reproduce", tmp_path / "reproduce")
    done = {unit: unit.stat().st_mtime_ns for unit in (folder / name / "units").iterdir()}
    rows = run(folder, folder / name)
    assert {unit: unit.stat().st_mtime_ns for unit in done} == done
    kept = [row for unit in done if unit.suffix == ".json" for row in json.loads(unit.read_text())]
    assert kept
    if release == RELEASES[0]:
        kept = [r | {"method": FIRST} if r["method"] == "DA-NBNN" else r for r in kept]
    assert all(row in rows for row in kept)
    whole = json.loads((folder / "results.json").read_text())[name]
    assert [r["method"] for r in rows if r["method"] != FIRST] == [r["method"] for r in whole]
    assert (folder / name / "results.md").exists()


def test_the_first_releases_da_nbnn_is_kept_apart_from_todays(tmp_path):
    folder = shutil.copytree(RELEASES[0] / "reproduce", tmp_path / "reproduce")
    (old,) = json.loads(next(folder.glob("office/units/DA-NBNN*")).read_text())
    today = run_office(folder, None)
    assert old not in today
    for _ in range(2):
        rows = run_office(folder, folder / "office")
        found = [row for row in rows if row["method"].startswith("DA-NBNN")]
        assert found == [*(r for r in today if r["method"] == "DA-NBNN"), old | {"method": FIRST}]
    text = (folder / "office/results.md").read_text(encoding="utf-8")
    assert f"| {FIRST} | {old['accuracy']:.1f} |" in text
    assert "only the draws that results.csv counts" in text
    assert f"{FIRST} against" not in text


@pytest.mark.parametrize("is_old", [False, True])
def test_only_a_first_release_folder_has_upright_surf(tmp_path, is_old):
    pytest.importorskip("mahotas")
    for seed, domain in enumerate(("dslr", "webcam")):
        write_domain(tmp_path / domain, per_class=1, seed=seed)

    def run(features):
        options = {"methods": "NBNN", "pairs": "D-W", "settings": "unsupervised", "draws": 1}
        return nc.evaluation.reproduce_office(
            "office31", tmp_path, features=features, output=tmp_path / "out", **options
        )

    rows = run(nc.features.SURF(upright=is_old))
    if is_old:
        settings = json.loads((path := tmp_path / "out/settings.json").read_text())
        del settings["default SURF is upright"]
        path.write_text(json.dumps(settings))
    assert run(None) == run(None) == rows
    with pytest.raises(ValueError, match="other settings"):
        run(nc.features.SURF(upright=not is_old))
