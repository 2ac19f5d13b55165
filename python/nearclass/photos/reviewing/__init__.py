"""The page on which a person labels: live, so that the model learns, or as one file."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.engine.pool import Pool
from nearclass.evaluation.pages import thumbnail_urls
from nearclass.features import Extraction as Extraction
from nearclass.io.data import Data as Data
from nearclass.io.outputs import AnyPath, any_private, write_text
from nearclass.photos.data import Input, options_of, path_of, say
from nearclass.photos.model import Model
from nearclass.photos.replacing import check_result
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
    **reading: Any,
) -> None:
    """Serve the review page until it is interrupted, or write it to `path` as one file.

    Args:
        model: A model's file, which learns each answer. For `path`, a fitted model will do.
        audit: Start with the audit, and ask for this many items.
        port: On 127.0.0.1. By default it is any free one.
        browser: Whether to open one.
        say: Is given the page's address.
    """
    parts, page = Model.of(model), path_of(path)
    check_result(page, model, images, parts.answers and parts.answers.path)
    source = Input(images, parts.classifier, None, progress, options_of(reading))
    if page and audit:
        raise ValueError("only a live review can audit: for a table, see `suggest --random`")
    if page:
        _write_page(parts, source, page)
    elif parts.answers:
        sit = partial(Sitting, parts.answers.model, source.data, audit, progress)
        serve(sit, port, browser, say)
    else:
        raise ValueError("a live review keeps its answers beside the model's file: give that")


def _write_page(model: Model, source: Input, path: Path) -> None:
    """As one file, the page holds every gallery and picture, and saves a table."""
    pools = model.gather(partial(Pool.of, model.classifier), source)
    collection = Collection(source.data, pools.problems, pools.features)
    galleries = Galleries(collection, model.classifier)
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
    with model.workers(len(collection.paths)):
        content["pictures"] = thumbnail_urls(collection.paths, scale, source.progress)
    write_text(path, collection.page(file=content), private=any_private(source.data.paths))
    say(f"Wrote {path}: open it in a browser")
