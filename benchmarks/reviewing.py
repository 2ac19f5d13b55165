"""How the time of an answer on the review page grows with the collection."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import nearclass as nc
from nearclass.photos.data import open_data
from nearclass.photos.reviewing.server import make_app
from nearclass.photos.reviewing.sitting import Sitting

from .measure import best_seconds, in_unit

N_CLASSES, WIDTHS, SCREEN = 10, (768, 384), 14  # as from the two default networks


class Answer:
    """Synthetic embeddings, and a model of names that is adapted to them and has 40 labels.

    An answer is all that the page waits for: learning, both files on the disk, and the next cards.
    """

    timeout = 900

    def setup(self) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        self.answers = [self._answering(n_items) for n_items in (10_000, 100_000)]

    def teardown(self) -> None:
        self.scratch.cleanup()

    @in_unit("x the time with 10,000 items")
    def track_with_100_000_items(self) -> float:
        few, many = best_seconds(*self.answers)
        return many / few

    def _answering(self, n_items: int) -> Any:
        rng, folder = np.random.default_rng(0), Path(self.scratch.name)
        means = 0.4 * rng.standard_normal((N_CLASSES, sum(WIDTHS)), np.float32)
        X = rng.standard_normal((n_items, sum(WIDTHS)), np.float32)
        X += means[np.arange(n_items) % N_CLASSES]
        model = nc.NameClassifier(dict(enumerate(means[:, : WIDTHS[0]])), extra_columns=WIDTHS[1])
        model.fit().adapt(X).partial_fit(X[:40], np.arange(40) % N_CLASSES)
        nc.save(model, path := folder / f"{n_items}.npz")
        np.save(features := folder / f"{n_items}.npy", X)
        client = make_app(
            Sitting(path, open_data(features, model), None, False), "key", []
        ).test_client()
        rows = [40, 41]

        def call(name: str, **request: Any) -> Any:
            response = client.post(f"/key/{name}", json=request)
            assert response.status_code == 200, response.json
            return response.json

        def answer(rows: list[int]) -> None:
            call("answer", answers=[{"rows": rows[:1], "label": str(rows[0] % N_CLASSES)}])
            cards = call("queue", n=SCREEN, asked=rows[1:2])["cards"]
            rows[:] = [rows[1], *(card[0] for card in cards)]
            call("cards", rows=rows)

        return partial(answer, rows)
