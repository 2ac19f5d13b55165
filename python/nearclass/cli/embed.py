"""nearclass embed"""

import argparse
from pathlib import Path
from typing import Any

from nearclass.cli import common, files


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "embed",
        "extract features once, into a file that every command reads",
        "catalogue/ -o catalogue.npz",
        "photos/ --features google/siglip2-base-patch16-224 --features facebook/dinov2-small "
        "-o for-names.npz",
    )
    parser.add_argument(
        "images", type=Path, metavar="IMAGES", help="a folder; any class folders give the labels"
    )
    common.add_output_option(parser, "NPZ", "file")
    common.add_features_option(parser)
    add_scale_option(parser)
    common.add_labels_option(parser)
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def add_scale_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scale",
        type=_black_and_white,
        metavar="BLACK,WHITE",
        help="the values of black and white in images of more than 8 bits, such as 0,4095, or "
        "'each' to read each image alone (default: one scale that holds all the images)",
    )


def _black_and_white(text: str) -> Any:
    from nearclass.features.scale import check_scale

    try:
        return check_scale(text.split(",") if "," in text else text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"must be two numbers, the smaller first, or 'each', not {text!r}"
        ) from None


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Input
    from nearclass.photos import embed, routes
    from nearclass.photos.data import set_scale

    files.check_output(args.output, args.images, args.labels, *files.network_files(args.features))
    source = Input.open(args.images, files.reading_options(args), labels=args.labels)
    images, labels = source.content, args.labels and source.labels()
    extractor = routes.extractor_for(args.features, None, args.precision)
    routes.set_precision(extractor, args.precision)
    set_scale(extractor, [images], args.scale)
    with common.default_workers(extractor, len(images.items)):
        data = embed(extractor, images, args.output, labels=labels, progress=common.show_progress())
    n_classes = len(set(data.labels or []) - {None})
    labelled = f"in {n_classes} classes" if n_classes else "without labels"
    common.say(f"Wrote {args.output}: {extractor._summary} of {len(data.items):,} items {labelled}")
