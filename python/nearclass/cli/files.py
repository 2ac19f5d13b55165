"""The options that say how to read a command's files, and the check of where it writes."""

import argparse
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nearclass.io.options import Options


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
    for role, use in (("ignore", "leave out"), ("feature", "keep as a feature")):
        group.add_argument(
            f"--{role}-column",
            action="append",
            dest=f"{role}_columns",
            metavar="NAME",
            help=f"one to {use}; may be repeated",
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
    group.add_argument(
        "--items-in", choices=("rows", "columns"), help="of a matrix whose shape leaves that open"
    )
    group.add_argument(
        "--by-position", action="store_true", help="match features by their order, not their names"
    )
    group.add_argument(
        "--by-order", action="store_true", help="match labels to items by order, not by name"
    )
    group.add_argument(
        "--labels-folder",
        metavar="PATTERN",
        help="what a file of labels calls the images' folder; other folders' rows are left out",
    )
    group.add_argument(
        "--class-folder",
        choices=("outer", "inner"),
        help="which folders are the classes, where folders hold further folders",
    )


def reading_options(args: argparse.Namespace) -> "Options":
    from nearclass.io.options import Options

    return Options.among(vars(args))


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
    from nearclass.photos.inputs import METADATA_FILES

    yield path
    with suppress(ValueError, OSError):  # the command reports those when it opens the input
        if path.is_dir():
            yield from (path / name for name in METADATA_FILES)
            yield from list_images(path).paths
        elif path.suffix.lower() == ".npz":
            file = ArrayFile(path, Options())
            names = file.vector(file.find("image_paths")) or []
            yield from (path.resolve().parent / name for name in names)
