"""The page itself. As one file, it holds every gallery and picture, and saves a table."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.engine.pool import Pool
from nearclass.evaluation.pages import render, thumbnail_urls
from nearclass.features import Extraction
from nearclass.io.atomic import any_private, write_text
from nearclass.io.item_names import Data
from nearclass.photos.digests import check_images, found_images
from nearclass.photos.inputs import Model
from nearclass.photos.pieces import map_pieces
from nearclass.photos.reviewing.galleries import Collection, Galleries


def page_of(collection: Collection, data: dict[str, Any]) -> str:
    data = data | {"hasPictures": bool(collection.paths)}
    return render("review.html", __package__, title=collection.title, data=data)


def check_pictures(data: Data) -> None:
    check_images(data)
    found_images(data, "have no picture on the page")


def write_page(model: Model, data: Data, path: Path, progress: bool) -> None:
    check_pictures(data)
    classifier = model.classifier
    pieces = list(map_pieces(_pool, classifier, data, classifier, model.extractor, progress))
    problems = {position: why for _, piece in pieces for position, why in piece.items()}
    collection = Collection.of(data, problems, (pool for pool, _ in pieces if pool))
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
    content["pictures"] = thumbnail_urls(collection.paths or [], scale, progress)
    write_text(path, page_of(collection, {"file": content}), private=any_private(data.paths))


def _pool(classifier: Any, piece: Extraction) -> tuple[Pool | None, dict[int, str]]:
    return Pool.of(classifier, piece.features) if len(piece.usable) else None, piece.problems
