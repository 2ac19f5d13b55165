"""What a command does before its output replaces a model or a table of labels."""

import argparse
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearclass.cli import common

if TYPE_CHECKING:
    from nearclass.photos.inputs import Input


def add_model_output(parser: argparse.ArgumentParser) -> None:
    common.add_output_option(parser, "MODEL", "model file")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace that file even if it holds labels that the new model lacks",
    )
    parser.set_defaults(writes_model=True)


def add_table_output(parser: argparse.ArgumentParser) -> None:
    common.add_output_option(parser, "CSV", "table", instead="standard output")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace that table even if it has been filled in"
    )


def check_table_last(args: argparse.Namespace) -> None:
    from nearclass.photos.filled_tables import is_filled_table
    from nearclass.photos.replacing import is_model_file

    path = args.output
    if path and not (args.overwrite or is_model_file(path)) and is_filled_table(path):
        raise ValueError(
            f"{path} has been filled in, and its labels would be lost: "
            "name another file to write, or add --overwrite"
        )


def taking_turns(path: Path) -> AbstractContextManager[None]:
    from nearclass.photos.replacing import locked

    return locked(path, lambda: common.say(f"Waiting for another command to finish with {path}"))


def check_labels_last(
    args: argparse.Namespace, given: Iterable[tuple["Input", list[Any]]] = (), base: Any = None
) -> None:
    """Refuse an output with labels that neither the `base` classifier has, nor are `given` now."""
    from nearclass.photos.data import parts_of
    from nearclass.photos.replacing import count_lost_labels, is_model_file, may_hide_labels
    from nearclass.store.model_file import load

    path = args.output
    if (
        (args.overwrite and args.writes_model)
        or not is_model_file(path)
        or (base is not None and path.samefile(args.model))
    ):
        return
    remedy = "name another file to write" + args.writes_model * ", or add --overwrite"
    try:
        saved = load(path)
    except ValueError as error:
        raise ValueError(f"{error}. It may hold labels: {remedy}") from None
    try:
        old, extractor = parts_of(saved)
    except ValueError:  # an index, or a model that is not fitted
        return
    if may_hide_labels(path, old):
        raise ValueError(f"{path} is of an older format. It may hold labels: {remedy}")
    sets = ((source.content, labels) for source, labels in given)
    if n_lost := count_lost_labels(old, extractor, base, sets):
        labels = f"{n_lost:,} label{'s' * (n_lost > 1)}"
        raise ValueError(f"{path} holds {labels} that would be lost: {remedy}")
