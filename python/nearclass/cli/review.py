"""nearclass review"""

import argparse
from pathlib import Path
from typing import Any

from nearclass.cli import common, files


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "review",
        "write a page on which to confirm or correct the labels, and save them for `update`",
        "model.npz photos/ -o review.html",
    )
    common.add_model_argument(parser)
    parser.add_argument("input", type=Path, metavar="INPUT", help=common.DATA_FORMS)
    common.add_output_option(parser, "HTML", "page")
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Input, Model
    from nearclass.photos import review

    files.check_output(args.output, args.model, args.input)
    model = Model.load(args.model)
    data = Input.open(args.input, files.reading_options(args), model)
    with common.default_workers(model.extractor, len(data.items)):
        review(model.as_estimator(), data.content, args.output, progress=common.show_progress())
    common.say(f"Wrote {args.output}: open it in a browser")
