"""Tables whose cells have types: Parquet, JSON, and what labelling tools export."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearclass._spool import release_pages
from nearclass.io import guards
from nearclass.io.cells import is_file_name
from nearclass.io.data import Options
from nearclass.io.guards import RefusalError
from nearclass.io.rows import TextFile, plain_suffix
from nearclass.io.tables.table import Column, Table, gathered

_VISIBLE, _DECODER = re.compile(r"\S"), json.JSONDecoder()


def read_parquet(path: Path, options: Options) -> Table:
    from pyarrow.parquet import ParquetFile

    # Without a buffer, a column of a row group is read whole.
    reading = {"buffer_size": 1 << 16, "pre_buffer": False}
    with guards.parsing(path, "a Parquet file"), ParquetFile(path, **reading) as file:
        about = file.metadata
        guards.check_shape(path, about.num_rows, about.num_columns)
        guards.check_size(path, 4 * about.num_rows * about.num_columns)
        allowance = guards.Allowance(path)  # lists and repeated texts show their size only now

        def batches() -> Iterator[Any]:
            for batch in file.iter_batches(about.num_rows // 100 + 16, use_threads=False):
                allowance.take(batch.nbytes)
                yield batch

        content = gathered(batches(), file.schema_arrow, options.on_disk)
        return _table(path, content, options.on_disk)


def read_json(path: Path, options: Options) -> Table:
    """Read one value, or one on each line."""
    file = TextFile(path, options.encoding, guards.MAX_JSON_BYTES)
    with guards.parsing(path, "a table in JSON"):
        text, values, end = "".join(file.lines(guards.MAX_JSON_BYTES)), [], 0
        while start := _VISIBLE.search(text, end):
            value, end = _DECODER.raw_decode(text, start.start())
            values.append(value)
        is_whole = len(values) == 1 and (plain_suffix(path) == ".json" or type(values[0]) is list)
        columns = _json_columns(values[0] if is_whole else values, path)
        return _table(path, pa.table({name: _array(cells) for name, cells in columns.items()}))


def read_cvat(path: Path, _: Options) -> Table:
    guards.check_size(path, path.stat().st_size, guards.MAX_JSON_BYTES // 8)
    with guards.parsing(path, "XML"):
        images = ElementTree.parse(path).findall("image[@name]")
    if not images:
        raise ValueError(f"{path} is XML, of which only the format 'CVAT for images' is read")
    marks = [{"path": i.get("name"), "label": mark.get("label")} for i in images for mark in i]
    return _table(path, pa.Table.from_pylist(marks))


def _json_columns(content: Any, path: Path) -> dict[str, list[Any]]:
    """Take records, columns, a list of labels or pairs, or a mapping between items and labels."""
    if isinstance(content, list):
        if all(isinstance(row, dict) for row in content):
            if content and {"annotations", "data"} <= set(content[0]):
                content = _label_studio_records(content)
            names = dict.fromkeys(name for row in content for name in row)
            guards.check_size(path, 8 * len(names) * len(content), guards.MAX_JSON_BYTES)
            return {name: [row.get(name) for row in content] for name in names}
        if all(isinstance(row, list) and len(row) == 2 for row in content):
            return {"path": [row[0] for row in content], "label": [row[1] for row in content]}
        return {"label": content}
    if {"images", "annotations", "categories"} <= set(content):  # COCO
        files = {image["id"]: image["file_name"] for image in content["images"]}
        names = {category["id"]: category["name"] for category in content["categories"]}
        pairs = [[files[m["image_id"]], names[m["category_id"]]] for m in content["annotations"]]
        return _json_columns(pairs, path)
    if "labels" in content and set(content) <= {"labels", "classes"}:
        columns, classes = _json_columns(content["labels"], path), content.get("classes")
        if classes:  # the labels are positions in that list
            name_of = dict(enumerate(classes)) | {name: name for name in [None, *classes]}
            columns["label"] = [name_of[label] for label in columns["label"]]
        return columns
    values = list(content.values())
    if not any(isinstance(value, (list, dict)) for value in values):
        return {"path": list(content), "label": values}
    if all(isinstance(value, dict) for value in values) and "label" in values[0]:
        return {"path": list(content)} | _json_columns(values, path)
    if "label" in content or "labels" in content:
        return {name: [*c.values()] if isinstance(c, dict) else c for name, c in content.items()}
    if all(isinstance(v, list) and all(isinstance(item, str) for item in v) for v in values):
        return _json_columns([[item, label] for label in content for item in content[label]], path)
    raise RefusalError(f"{path} is not a table: it needs a record for each item, or item: label")


def _label_studio_records(tasks: list[Any]) -> list[dict[str, Any]]:
    """Each question has a column. Drafts, predictions and skipped tasks are no labels."""
    return [
        {"path": _image_of(task), result["from_name"]: label[-1] if kind == "taxonomy" else label}
        for task in tasks
        for annotation in task["annotations"]
        if not annotation.get("was_cancelled")
        for result in annotation["result"]
        if re.fullmatch(r"choices|taxonomy|\w*labels", kind := result["type"])
        for label in result["value"][kind]
    ]


def _image_of(task: dict[str, Any]) -> str:
    data = task["data"]
    return data.get("image") or next(v for v in map(str, data.values()) if is_file_name(v))


def _array(cells: list[Any]) -> Any:
    is_mixed = {str} < {type(cell) for cell in cells if cell is not None}
    return pa.array([None if c is None else str(c) for c in cells] if is_mixed else cells)


def _table(path: Path, content: Any, on_disk: bool = False) -> Table:
    if not content.num_rows or not content.num_columns:
        raise RefusalError(f"{path} is empty")
    for batch in content.to_batches():
        batch.validate(full=True)
        release_pages()
    allowance = guards.Allowance(path)
    content = content.flatten()  # Hugging Face keeps an image as its bytes and its path
    names = ["" if name.startswith("__index_level_") else name for name in content.column_names]
    columns = [
        Column(position, name.strip(), _plain(cells, allowance))
        for position, (name, cells) in enumerate(zip(names, content.columns, strict=True))
    ]
    return Table(path, columns, np.arange(1, content.num_rows + 1), on_disk=on_disk)


def _plain(cells: Any, allowance: guards.Allowance) -> Any:
    """Return numbers and lists of numbers as they are, and the rest as text, or else blank."""
    types = pa.types
    if types.is_dictionary(cells.type):
        sizes = (pc.binary_length(chunk.dictionary.cast(pa.string())) for chunk in cells.chunks)
        allowance.take(len(cells) * max(pc.max(size).as_py() or 0 for size in sizes))
        cells = cells.cast(cells.type.value_type)
    kind = getattr(cells.type, "value_type", cells.type)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return cells
    if types.is_nested(cells.type) and types.is_string(kind):
        with suppress(pa.ArrowInvalid):  # numbers in quotation marks, or else tags
            return cells.cast(pa.list_(pa.float64()))
        if set(pc.list_value_length(cells).to_pylist()) == {1}:
            cells = pc.list_flatten(cells)
    if types.is_nested(cells.type) or "binary" in str(kind):
        return pa.chunked_array([[""] * len(cells)])
    return pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))
