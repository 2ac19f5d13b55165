"""nearclass review"""

import argparse
from pathlib import Path
from typing import Any

from nearclass.cli import common, files


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "review",
        "label items in the browser while the model learns, and audit the result",
        "model.npz photos/",
        "model.npz photos/ --audit 100",
        "model.npz photos/ -o review.html",
    )
    common.add_model_argument(parser)
    parser.add_argument("input", type=Path, metavar="INPUT", help=common.DATA_FORMS)
    parser.add_argument(
        "--audit", type=common.count, metavar="N", help="start with the audit, of N random items"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the address")
    parser.add_argument(
        "--port", type=_port, default=0, metavar="N", help="on 127.0.0.1 (default: any free one)"
    )
    page = "page, as one file that needs no server and saves a table for `update`,"
    common.add_output_option(parser, "HTML", page, instead="a live page")
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Input, Model
    from nearclass.photos import review
    from nearclass.photos.answers import beside

    table = beside(args.model, "answers.csv")
    files.check_output(args.output, args.model, args.input, table)
    model = Model.load(args.model)
    data = Input.open(args.input, files.reading_options(args), model)

    def announce(address: str) -> None:
        print(address, flush=True)
        common.say(f"Each answer is saved at once, in {table.name} and the model. Ctrl-C stops")

    with common.default_workers(model.extractor, len(data.items)):
        review(
            model,
            data.content,
            args.output,
            audit=args.audit,
            port=args.port,
            browser=not args.no_browser,
            say=announce,
            progress=common.show_progress(),
        )
    if args.output:
        common.say(f"Wrote {args.output}: open it in a browser")


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 1 << 16):
        raise argparse.ArgumentTypeError(f"must be a number from 0 to 65535, not {text!r}")
    return int(text)
