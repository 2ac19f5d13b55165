"""nearclass sort"""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from nearclass.cli import common, files


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "sort",
        "copy each image into the folder of its class, leaving the originals as they are",
        "model.npz photos/ -o sorted/",
        "model.npz photos/ -o sorted/ --link --flag-unknown",
    )
    common.add_model_argument(parser)
    parser.add_argument(
        "images", type=Path, metavar="IMAGES", help="a folder, or a file from `nearclass embed`"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", required=True, help="where the class folders go"
    )
    parser.add_argument("--link", action="store_true", help="make symbolic links, not copies")
    parser.add_argument(
        "--dry-run", action="store_true", help="only print each item's place, as CSV"
    )
    common.add_unknown_options(parser, "use DIR/_flagged for")
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Input, Model
    from nearclass.core.estimator import Can
    from nearclass.io.csv_output import csv_lines
    from nearclass.photos import sort

    model = Model.load(args.model)
    if args.flag_unknown:
        model.require(Can.FLAG_UNKNOWN, "--flag-unknown")
    data = Input.open(args.images, files.reading_options(args), model)
    with data.workers(model):
        places = sort(
            model.as_estimator(),
            data.content,
            args.output,
            link=args.link,
            dry_run=args.dry_run,
            flag_unknown=args.flag_unknown,
            unknown_below=args.unknown_below,
            progress=common.show_progress(),
        )
    if args.dry_run:
        common.emit(csv_lines(["item", "place"], ([i, str(p)] for i, p in places.items())))
    verb = "Would sort" if args.dry_run else "Sorted"
    common.say(f"{verb} {len(places):,} images into {args.output}:")
    for name, count in sorted(Counter(place.parent.name for place in places.values()).items()):
        common.say(f"{count:9,}  {name}")
    common.say_accuracy(model.classifier)
