"""nearclass demo"""

import argparse
from typing import Any

from nearclass.cli import common


def add_parser(subparsers: Any) -> None:
    summary = "show domain adaptation and zero-shot learning on digits, with nothing to download"
    common.add_command(subparsers, "demo", summary, "").set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    _domain_adaptation()
    _zero_shot()
    print("\nNext, on your own images: nearclass fit LABELLED --adapt UNLABELLED -o model.npz")


def _domain_adaptation() -> None:
    from nearclass import DANBNN
    from nearclass.cli import demo_data

    drawn, drawn_labels = demo_data.drawn_digits()
    written, written_labels = demo_data.handwritten_digits()
    source, target = demo_data.patches(drawn), demo_data.patches(written)
    print("1. Domain adaptation (DA-NBNN on bags of image patches)")
    print(f"   Labelled:   {len(source):,} digits, drawn just now from straight lines")
    print(f"   Unlabelled: {len(target):,} handwritten digits (UCI's, shipped with scikit-learn)")
    print(demo_data.sketch(drawn[:3], written[:3]), flush=True)
    # The defaults adopt 10 images a class, too few for a target of this size.
    model = DANBNN(n_rounds=10, per_class=5).fit(source, drawn_labels)
    print(f"   Accuracy before adapting: {model.score(target, written_labels):.1%}", flush=True)
    print(f"   Accuracy after adapting:  {model.adapt(target).score(target, written_labels):.1%}")


def _zero_shot() -> None:
    from nearclass import ZeroShotClassifier
    from nearclass.cli import demo_data

    data = demo_data.two_digit_numbers()
    model = ZeroShotClassifier(data.attributes).fit(data.train, data.train_labels)
    n_seen, n_classes = model.seen_.sum(), len(model.classes_)
    print("\n2. Zero-shot (the numbers 00 to 99, put together from those handwritten digits)")
    print(f"   Labelled:   images of {n_seen} numbers; none of the other {n_classes - n_seen}")
    print("   Attributes: the segments that each number lights on a calculator's display")
    print(f"   Unlabelled: {len(data.test):,} new images, each classified among all {n_classes}")
    is_unseen = ~model.seen_[data.test_labels]

    def accuracy() -> str:
        right = model.predict(data.test) == data.test_labels
        seen, unseen = right[~is_unseen].mean(), right[is_unseen].mean()
        return f"{unseen:.1%} on unseen numbers, {seen:.1%} on seen ones"

    print(f"   Accuracy before adapting: {accuracy()}", flush=True)
    model.adapt(data.test)
    print(f"   Accuracy after adapting:  {accuracy()}")
