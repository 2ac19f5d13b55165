"""The page on which a person labels: live, so that the model learns, or as one file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from nearclass.io.atomic import AnyPath
from nearclass.photos.data import open_data, refuse_inputs
from nearclass.photos.inputs import Model
from nearclass.photos.reviewing.page import write_page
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
        refuse_inputs(Path(path), data)
        write_page(parts, data, Path(path), progress)
