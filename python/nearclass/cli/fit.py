"""nearclass fit"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nearclass.cli import adapt, common, embed, files, overwriting


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "fit",
        "learn from class names or labelled items, and save a model",
        '--names "glass,paper,metal" --adapt photos/ -o model.npz',
        "catalogue/ --adapt camera/ -o model.npz",
        "embeddings.csv --attributes classes.xlsx -o model.npz",
    )
    parser.add_argument(
        "labelled",
        type=Path,
        nargs="*",
        metavar="LABELLED",
        help=f"{common.DATA_FORMS}; images go in one subfolder for each class",
    )
    parser.add_argument(
        "--names",
        metavar="FILE_OR_LIST",
        help="the classes: a list with commas, a text file, or a table of class and description",
    )
    parser.add_argument(
        "--template",
        action="append",
        metavar="TEXT",
        help='a sentence for the names, such as "an aerial photo of {}"; may be repeated',
    )
    overwriting.add_model_output(parser)
    parser.add_argument(
        "--adapt", type=Path, metavar="UNLABELLED", help="then adapt to these images or features"
    )
    parser.add_argument(
        "--attributes",
        type=Path,
        metavar="TABLE",
        help="for zero-shot: a row of numbers for every class, with or without images",
    )
    common.add_features_option(
        parser, "with --names, google/siglip2-base-patch16-224 and facebook/dinov2-small; without, "
    )
    embed.add_scale_option(parser)
    parser.add_argument(
        "--method",
        type=_method,
        metavar="NAME",
        help="such as nbnn, i2cdml or relational (default: names with --names, zero-shot with "
        "--attributes, prototypes on embeddings, danbnn on local descriptors)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the method, such as n_rounds=3; may be repeated",
    )
    common.add_labels_option(parser)
    common.add_new_class_option(parser)
    adapt.add_target_labels_option(parser)
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Model, terminal
    from nearclass.core.estimator import is_adapted
    from nearclass.photos import fit
    from nearclass.photos.data import parts_of
    from nearclass.photos.sources import names_file

    others = args.adapt, args.attributes, args.labels, args.target_labels, names_file(args.names)
    files.check_output(args.output, *args.labelled, *others, *files.network_files(args.features))
    listener = replace(terminal(), check_labels=partial(overwriting.check_labels_last, args))
    with overwriting.taking_turns(args.output):
        fitted = fit(
            args.labelled,
            names=args.names,
            adapt=args.adapt,
            features=args.features,
            method=args.method,
            templates=args.template,
            labels=args.labels,
            target_labels=args.target_labels,
            attributes=args.attributes,
            new_classes=args.new_class,
            precision=args.precision,
            scale=args.scale,
            _listener=listener,
            _settings=args.set,
            **vars(files.reading_options(args)),
        )
        model = Model(*parts_of(fitted))
        if not args.adapt or is_adapted(model.classifier):
            common.say_accuracy(model.classifier)
        model.save(args.output)


def _method(text: str) -> str:
    from nearclass.photos.routes import method_name

    try:
        return method_name(text)
    except ValueError as error:  # argparse names the option itself
        raise argparse.ArgumentTypeError(str(error).removeprefix("method ")) from None
