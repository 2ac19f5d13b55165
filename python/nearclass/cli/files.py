"""The options that say how to read a command's files, and the check of where it writes."""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nearclass.io.options import Options

METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "reading files", "Each applies to every file that has such a column, by name or by number."
    )
    group.add_argument(
        "--label-column",
        metavar="NAME",
        help="the column or array of labels (default: label, class, category, target or y)",
    )
    group.add_argument("--item-column", metavar="NAME", help="the one that names the items")
    group.add_argument(
        "--ignore-column", action="append", metavar="NAME", help="one to leave out; may be repeated"
    )
    group.add_argument(
        "--array", metavar="NAME", help="the array, or the column of vectors, with the features"
    )
    group.add_argument(
        "--header", action=argparse.BooleanOptionalAction, help="whether a table has a header"
    )
    group.add_argument(
        "--encoding", metavar="NAME", help="of text that is neither Unicode nor Windows-1252"
    )
    group.add_argument(
        "--count-from",
        type=int,
        choices=(0, 1),
        help="the number of the first row, where labels refer to rows by number",
    )


def reading_options(args: argparse.Namespace) -> "Options":
    from nearclass.io.options import Options

    names = "label_column", "item_column", "array", "header", "encoding", "count_from"
    return Options.of(ignore_columns=args.ignore_column, **{n: getattr(args, n) for n in names})


def check_output(path: Path | None, *inputs: Path | None) -> None:
    """Refuse an output that cannot be written, or that is an input or one of its images."""
    from nearclass.io import outputs

    if path is not None:
        outputs.check_output(path, (file for one in inputs if one for file in _files_of(one)))


def network_files(features: list[str] | None) -> list[Path]:
    """Return the files of the networks whose folders --features names."""
    folders = (Path(name) for name in features or [] if name and Path(name).is_dir())
    return [file for folder in folders for file in folder.iterdir()]


def _files_of(path: Path) -> Iterator[Path]:
    """Yield all that a command may read when it is given `path`."""
    from nearclass.io import list_images
    from nearclass.io.arrays import ArrayFile
    from nearclass.io.options import Options

    yield path
    with suppress(ValueError, OSError):  # the command reports those when it opens the input
        if path.is_dir():
            yield from (path / name for name in METADATA_FILES)
            yield from list_images(path).paths
        elif path.suffix.lower() == ".npz":
            file = ArrayFile(path, Options())
            yield from map(Path, file.vector(file.find("image_paths")) or [])
