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
        "model.npz photos/ --accuracy 0.95 -o sorted/",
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
    parser.add_argument(
        "--accuracy",
        type=common.probability,
        metavar="P",
        help="use DIR/_flagged for all but the items of which a random sample shows this share to "
        "be right, with 95%% confidence",
    )
    common.add_sample_option(parser)
    common.add_unknown_options(parser, "use DIR/_flagged for")
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass._checks import some_of
    from nearclass.cli.inputs import Input, Model
    from nearclass.core.estimator import Can
    from nearclass.io.csv_output import csv_lines
    from nearclass.photos.auditing import settle
    from nearclass.photos.data import open_data
    from nearclass.photos.sorting import sort_data
    from nearclass.photos.verdicts import Judge

    model = Model.load(args.model)
    if args.flag_unknown:
        model.require(Can.FLAG_UNKNOWN, "--flag-unknown")
    judge = Judge(
        model.classifier, flag_unknown=args.flag_unknown, unknown_below=args.unknown_below
    )
    # Not `Input.open`, which would name the sidecars as left out.
    options = files.reading_options(args)
    data = Input(
        args.images, open_data(args.images, model.classifier, options), options, args.labels
    )
    with data.workers(model):
        settled, certificate = settle(
            judge,
            model,
            data.content,
            args.accuracy,
            data.sample(),
            options,
            common.show_progress(),
        )
        outcome = sort_data(
            judge,
            model.extractor,
            data.content,
            args.output,
            settled,
            link=args.link,
            dry_run=args.dry_run,
            progress=common.show_progress(),
        )
    places = outcome.places
    if args.dry_run:
        common.emit(csv_lines(["item", "place"], ([i, str(p)] for i, p in places.items())))
    if outcome.ignored:
        common.say(f"No images, so left out of {args.images}: {some_of(outcome.ignored)}")
    if outcome.unexplained:
        common.say(
            f"These lie outside their class in {args.output}, and stay, as sort has no record of "
            f"putting them there: {some_of(outcome.unexplained)}"
        )
    if outcome.changed:
        common.say(
            f"You had moved these links in {args.output}, or given them sidecars, but their "
            "originals have changed. They go by the model's class, and your sidecars stay where "
            f"they are: {some_of(outcome.changed)}"
        )
    verb = "Would sort" if args.dry_run else "Sorted"
    sidecars = f" and {outcome.n_sidecars:,} sidecars" if outcome.n_sidecars else ""
    common.say(f"{verb} {len(places):,} images{sidecars} into {args.output}:")
    folders = Counter(place.parent.relative_to(args.output) for place in places.values())
    for name, count in sorted(folders.items()):
        common.say(f"{count:9,}  {name}")
    if certificate:
        common.say(str(certificate))
    else:
        common.say_accuracy(model.classifier)
