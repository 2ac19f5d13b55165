"""The page on which a person labels: live, so that the model learns, or as one file."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.engine.pool import Pool
from nearclass.evaluation.pages import thumbnail_urls
from nearclass.features import Extraction
from nearclass.io.data import Data
from nearclass.io.outputs import AnyPath, any_private, write_text
from nearclass.photos.data import map_pieces, open_data, refuse_inputs
from nearclass.photos.inputs import Model
from nearclass.photos.reviewing.galleries import Collection, Galleries
from nearclass.photos.reviewing.server import serve
from nearclass.photos.reviewing.sitting import Sitting


def review(
    model: Any,
    images: Any,
    path: AnyPath | None = None,
    *,
    audit: int | None = None,
    port: int = 0,
    browser: bool = True,
    say: Callable[[str], None] = partial(print, flush=True),  # noqa: B008
    progress: bool = False,
) -> None:
    """Serve the review page until it is interrupted, or write it to `path` as one file.

    Args:
        model: A model's file, which learns each answer. For `path`, a fitted model will do.
        images: A folder or a file of features.
        audit: Start with the audit, and ask for this many items.
        port: On 127.0.0.1. By default it is any free one.
        browser: Whether to open one.
        say: Is given the page's address.
        progress: Whether to show progress bars.
    """
    parts = Model.of(model)
    data = open_data(images, parts.classifier)
    if path is None:
        if parts.answers is None:
            raise ValueError("a live review keeps its answers beside the model's file: give that")
        serve(partial(Sitting, parts.answers.model, data, audit, progress), port, browser, say)
    elif audit:
        raise ValueError("only a live review can audit: for a table, see `suggest --random`")
    else:
        _write_page(parts, data, Path(path), progress)


def _write_page(model: Model, data: Data, path: Path, progress: bool) -> None:
    """As one file, the page holds every gallery and picture, and saves a table."""
    refuse_inputs(path, data)
    classifier = model.classifier
    pieces = list(map_pieces(_pool, classifier, data, classifier, model.extractor, progress))
    problems = {position: why for _, piece in pieces for position, why in piece.items()}
    collection = Collection(data, problems, (pool for pool, _ in pieces if pool))
    galleries = Galleries(collection, classifier)
    state = galleries.overview()
    content = {
        "state": state,
        "galleries": {kind: galleries.gallery(kind) for kind in state["sizes"]},
        "byClass": [galleries.gallery("class", name) for name, _ in state["classes"]],
        "cards": galleries.describe(np.arange(len(collection.items))),
    }
    # The browser keeps unsaved work under this key, and offers it only to the same review.
    content["key"] = hashlib.sha256(ascii(content).encode()).hexdigest()
    scale = model.extractor.scale_ if model.extractor else None
    content["pictures"] = thumbnail_urls(collection.paths, scale, progress)
    write_text(path, collection.page(file=content), private=any_private(data.paths))


def _pool(classifier: Any, piece: Extraction) -> tuple[Pool | None, dict[int, str]]:
    return Pool.of(classifier, piece.features) if len(piece.usable) else None, piece.problems
