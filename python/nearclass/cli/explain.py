"""nearclass explain"""

import argparse
from pathlib import Path
from typing import Any

from nearclass.cli import common, files


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "explain",
        "draw the places in an image that voted for its class and for the runner-up",
        "model.npz photo.jpg -o votes.png",
    )
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="an nbnn, i2cdml or danbnn model fitted on images"
    )
    parser.add_argument("image", type=Path, metavar="IMAGE", help="one image")
    common.add_output_option(parser, "PNG", "picture")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Model
    from nearclass.features import vote_picture
    from nearclass.io import UnusableImageError
    from nearclass.io.atomic import atomic_write

    files.check_output(args.output, args.model, args.image)
    try:
        picture = vote_picture(Model.load(args.model).as_estimator(), args.image)
    except UnusableImageError as error:
        raise ValueError(f"{args.image}: {error}") from None
    with atomic_write(args.output) as file:
        picture.save(file, "JPEG" if args.output.suffix.lower() in (".jpg", ".jpeg") else "PNG")
    common.say(f"Wrote {args.output}")
