"""A collection to review, whose features are made up so that no network need run."""

import csv
from pathlib import Path

import numpy as np
import pytest

import nearclass as nc
from nearclass.photos.digests import file_digest
from nearclass.store.extractors import extractor_as_text
from review_page import Calls, app_of
from toy_names import TEXTS, toy_embeddings


def write_features(path, X, items, folder):
    """Write what `embed` would for these images of a folder."""
    images = [Path(folder, item) for item in items]
    np.savez(
        path,
        features=X,
        items=items,
        image_paths=list(map(str, images)),
        digests=list(map(file_digest, images)),
        extractor=extractor_as_text(nc.features.RootSIFT(), Path(path)),
    )


class Job:
    """model.npz, and photos.npz for the pictures in photos/, in the current folder."""

    def __init__(self, X=None, y=None, texts=TEXTS, names=None):
        pytest.importorskip("flask")
        self.X, self.y, self.items = np.empty((0, 48)), np.array([], str), []
        self.add(*((X, y) if X is not None else toy_embeddings((25,) * 6)), names)
        nc.save(nc.NameClassifier(texts).fit().adapt(self.X), "model.npz")

    def add(self, X, y, names=None):
        pillow, start = pytest.importorskip("PIL.Image"), len(self.items)
        self.items += names or [f"{start + n:04}.png" for n in range(len(X))]
        self.X, self.y = np.vstack([self.X, X]), np.append(self.y, y)
        Path("photos").mkdir(exist_ok=True)
        for row in range(start, len(self.items)):
            size = (600, 400) if row == 0 else (6, 4)
            pillow.new("RGB", size, (row % 256, row // 256, 99)).save(f"photos/{self.items[row]}")
        write_features("photos.npz", self.X, self.items, "photos")

    def sit(self, audit=None):
        client = app_of("model.npz", "photos.npz", audit).test_client()

        def call(name, **request):
            reply = client.post(f"/key/{name}", json=request).json
            if "error" in reply:
                raise ValueError(reply["error"])
            return reply

        return Calls(call)

    def audit(self, size, page=None):
        """Answer the audit truly, and return its rows."""
        page = page or self.sit(size)
        rows = page.rows("audit")
        classes = nc.load("model.npz").classes_
        labels = [self.y[row] if self.y[row] in classes else "" for row in rows]
        pairs = zip(rows, labels, strict=True)
        page.call("answer", answers=[{"rows": [r], "label": n, "isAudit": True} for r, n in pairs])
        return rows

    def taught(self, path="model.npz"):
        """Return the labels that the saved model holds, by their rows."""
        rows, labels = nc.load(path)._taught_items()
        found = nc.knn(rows, self.X)[1][:, 0].tolist() if len(labels) else []
        return dict(zip(found, labels.tolist(), strict=True))


def table(path="model.answers.csv"):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return {row["item"]: (row["label"], row["audit"]) for row in csv.DictReader(file)}


def misleading_texts():
    """Each name means the next class's look."""
    return dict(zip(TEXTS, np.roll([*TEXTS.values()], 1, axis=0), strict=True))
