"""nearclass update"""

import argparse
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearclass.cli import common, files, overwriting
from nearclass.cli.common import say

if TYPE_CHECKING:
    from nearclass.photos.inputs import Input, Labelled, Model


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "update",
        "teach a model more labelled items, or add, rename, merge and drop its classes",
        "model.npz more/ -o model.npz",
        "model.npz camera/ --labels corrections.csv -o model.npz",
        "model.npz camera/ --labels few.csv --new-class stapler -o model.npz",
        "model.npz --rename tin=metal --drop wood -o model.npz",
    )
    common.add_model_argument(parser)
    parser.add_argument(
        "labelled",
        type=Path,
        nargs="?",
        metavar="LABELLED",
        help=f"{common.DATA_FORMS}; items without a label are left out",
    )
    overwriting.add_model_output(parser)
    common.add_labels_option(parser)
    common.add_new_class_option(parser)
    parser.add_argument(
        "--rename",
        action="append",
        default=[],
        metavar="OLD=NEW",
        help="give a class another name, or merge it into the class NEW; may be repeated",
    )
    parser.add_argument(
        "--drop",
        action="append",
        default=[],
        metavar="NAME",
        help="remove a class and its labels; may be repeated",
    )
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Input, Model
    from nearclass.core.estimator import Can

    if args.labels and not args.labelled:
        raise ValueError("--labels needs LABELLED, whose items it names")
    files.check_output(args.output, args.labelled, args.labels)
    with overwriting.taking_turns(args.output):
        model, options = Model.load(args.model), files.reading_options(args)
        model.require(Can.UPDATE, "update")
        data = args.labelled and Input.open(args.labelled, options, model, args.labels)
        given = [data.labelled_part()] if data else []
        overwriting.check_labels_last(args, given, model.classifier)
        _update(model, data, given[0] if given else None, args)
        model.save(args.output)


def _update(
    model: "Model", whole: "Input", given: "Labelled | None", args: argparse.Namespace
) -> None:
    from nearclass._checks import some_of
    from nearclass.core.estimator import is_adapted
    from nearclass.photos.editing import split_rename
    from nearclass.photos.inputs import meant_classes
    from nearclass.photos.updating import Lesson, update_model

    classifier, known = model.classifier, model.classifier.classes_.tolist()
    rename = dict(pairs := [split_rename(text, known) for text in args.rename])
    if len(rename) < len(set(pairs)):
        raise ValueError("--rename gives a class two names")
    lesson = given and Lesson(
        whole.content, given[0].content, given[1], meant_classes(*given, known)
    )
    with given[0].workers(model) if given else nullcontext():
        problems, n_audited = update_model(
            model, lesson, args.new_class, rename, args.drop, common.show_progress()
        )
    classes = classifier.classes_.tolist()
    if given:
        given[0].check_usable(problems)
        new = [name for name in classes if name not in known]
        n_items = len(given[1]) - len(problems) - n_audited
        say(f"Updated with {n_items:,} items" + bool(new) * f"; new classes: {some_of(new)}")
    if n_audited:
        say(f"  {n_audited:,} more are in the audit, which keeps their labels from the model")
    if rename or args.drop or not given:
        say(f"The classes are now {some_of(classes, 20)}")
    if is_adapted(classifier):
        say("  The model is still adapted to its last batch")
    common.say_accuracy(classifier)
