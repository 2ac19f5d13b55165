"""A scripted reviewer at the live page, from the names of a folder's classes to 97% right.

python -m benchmarks.sittings DATA

It needs the `deep` extra, and Chromium with its chromedriver.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

import nearclass as nc

from .embeddings import print_table

GOAL, BUDGET = 97, 40


def sitting(browser: Any, folder: Path, path: Path) -> list[Any]:
    """Press each card's digit, until the goal is reached and the header says to stop."""
    photos = nc.io.list_images(folder)
    names = sorted(set(photos.labels))
    nc.save(model := nc.photos.fit(names=names, adapt=folder), path)
    X = model.extractor_.transform(photos.paths)

    def text(selector: str) -> str:
        script = "return document.body.ariaBusy === 'false' && document.querySelector(arguments[0])"
        wait = WebDriverWait(browser, 60, 0.02)
        return wait.until(lambda _: browser.execute_script(script, selector)).get_attribute(
            "textContent"
        )

    line = [sys.executable, "-m", "nearclass", "review", str(path), str(folder), "--no-browser"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        browser.get(server.stdout.readline())
        accuracies: list[float] = []
        stop = None
        while True:
            if stop is None and "learnt enough" in text("#advice"):
                stop = len(accuracies)
            item = text(".current .name")
            accuracies.append(100 * nc.load(path).classifier_.score(X, photos.labels))
            if stop is not None and max(accuracies) >= GOAL and len(accuracies) > BUDGET:
                break
            digit = names.index(item.split("/")[0]) + 1
            webdriver.ActionChains(browser).send_keys(str(digit)).perform()
        server.terminate()
    needed = int(np.argmax(np.array(accuracies) >= GOAL))
    sizes = f"{len(X)}, {len(names)}"
    return [folder.name, sizes, accuracies[0], accuracies[BUDGET], needed, stop, accuracies[stop]]


def main(root: Path) -> None:
    options = webdriver.ChromeOptions()
    for flag in ("--headless=new", "--no-sandbox", "--window-size=1366,860"):
        options.add_argument(flag)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as browser, tempfile.TemporaryDirectory() as scratch:
        folders = sorted(path for path in (root / "jobs" / "photos").iterdir() if path.is_dir())
        rows = [sitting(browser, folder, Path(scratch, f"{folder.name}.npz")) for folder in folders]
    header = ["Set", "Items, classes", "From names", f"After {BUDGET}", f"Answers to {GOAL}%"]
    print_table([*header, "Told to audit after", "Accuracy then"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
