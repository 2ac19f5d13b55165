"""nearclass predict"""

import argparse
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nearclass.cli import common, files, overwriting


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "predict",
        "write each item's label, confidence and note as CSV",
        "model.npz camera/ -o predictions.csv",
        "model.npz photo.jpg --top 3 --unknown-below 0.5",
    )
    common.add_model_argument(parser)
    parser.add_argument("input", type=Path, metavar="INPUT", help=f"an image, {common.DATA_FORMS}")
    overwriting.add_table_output(parser)
    parser.add_argument(
        "--top",
        type=common.count,
        default=1,
        metavar="K",
        help="add the next likeliest classes: label_2, confidence_2, and so on up to K",
    )
    common.add_unknown_options(parser, 'answer "unknown" for')
    common.add_among_option(parser)
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Input, Model
    from nearclass.core.estimator import Can
    from nearclass.io.csv_output import csv_lines
    from nearclass.photos.predicting import rows

    files.check_output(args.output, args.model, args.input)
    overwriting.check_table_last(args)
    model = Model.load(args.model)
    if args.flag_unknown:  # before a large input is read
        model.require(Can.FLAG_UNKNOWN, "--flag-unknown")
    data = Input.open(args.input, files.reading_options(args), model)
    asked = args.top, args.flag_unknown, args.unknown_below, args.among
    table = rows(model, data.content, *asked, common.show_progress())
    header, unusable = next(table), []

    def cells() -> Iterator[list[Any]]:
        for row in table:
            if row[1] is None:
                unusable.append(row[0])
            yield list(map(_cell, header, row))

    with data.workers(model):
        common.emit(csv_lines(header, cells()), args.output)
    if unusable:
        common.say(f"{len(unusable)} of {len(data.items)} images are unusable: see their notes")


def _cell(column: str, value: Any) -> Any:
    if column.startswith("confidence"):
        return "" if math.isnan(value) else f"{value:.4f}"
    return "" if value is None else value
