"""nearclass suggest"""

import argparse
from pathlib import Path
from typing import Any

from nearclass.cli import common, files, overwriting


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "suggest",
        "list the items most worth labelling, as a table for `update --labels`",
        "model.npz camera/ -n 20 -o few.csv",
        "model.npz camera/ -n 100 --random -o sample.csv",
    )
    common.add_model_argument(parser)
    parser.add_argument("unlabelled", type=Path, metavar="UNLABELLED", help=common.DATA_FORMS)
    parser.add_argument("-n", type=common.count, default=10, help="how many (default: 10)")
    parser.add_argument(
        "--random",
        action="store_true",
        help="draw them at random instead, as the --labels of `evaluate`, `count` and `sort`",
    )
    parser.add_argument("--seed", type=int, default=0, help="decides --random (default: 0)")
    overwriting.add_table_output(parser)
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from nearclass.cli.inputs import Input, Model
    from nearclass.io.csv_output import csv_text
    from nearclass.photos.draws import note_draw
    from nearclass.trust.predictions import rank_classes, worth_labelling
    from nearclass.trust.taught import taught_positions

    files.check_output(args.output, args.model, args.unlabelled)
    overwriting.check_table_last(args)
    model = Model.load(args.model)
    data = Input.open(args.unlabelled, files.reading_options(args), model)
    batch = data.usable_batch(model)
    if args.random:  # without guesses, which would sway the person who labels
        if len(taught := taught_positions(model.classifier, batch.features, exactly=True)):
            common.say(f"Left out {len(taught):,} items that the model was taught")
        others = np.delete(batch.usable, taught)
        sample = np.random.default_rng(args.seed).permutation(others)[: args.n]
        common.emit(csv_text(["item", "label"], ([data.items[n], ""] for n in sample)), args.output)
        if model.answers:
            note_draw(model.answers, data.content, sample)
        return
    chosen = worth_labelling(model.classifier, batch.features, args.n)
    probabilities = model.classifier.predict_proba(batch.features)[chosen]
    guesses, _ = rank_classes(probabilities, model.classifier.classes_, 2)
    rows = (
        [data.items[position], "", *pair]
        for position, pair in zip(batch.usable[chosen], guesses.tolist(), strict=True)
    )
    common.emit(csv_text(["item", "label", "guess", "second_guess"], rows), args.output)
