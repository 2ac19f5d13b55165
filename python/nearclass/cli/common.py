"""Options and output that several commands share."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearclass.features import Extractor

DATA_FORMS = "a folder of images, or features in a table (such as .csv) or in arrays (such as .npz)"
_IMAGES_PER_WORKER = 64  # fewer do not repay starting one
_LINES_AT_ONCE = 256


def add_command(subparsers: Any, name: str, summary: str, *examples: str) -> Any:
    return subparsers.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog="examples:\n" + "".join(f"  nearclass {name} {line}\n" for line in examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def add_model_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a file from `nearclass fit`")


def add_output_option(
    parser: argparse.ArgumentParser, metavar: str, what: str, *, instead: str | None = None
) -> None:
    default = f" (default: {instead})" if instead else ""
    parser.add_argument(
        "-o",
        "--output",
        type=_output_file,
        metavar=metavar,
        required=instead is None,
        help=f"the {what} to write{default}",
    )


def add_labels_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="FILE",
        help="the labels, if LABELLED has none: a table of item and label, or one label a row",
    )


def add_sample_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="SAMPLE",
        help="a table that labels a random sample (default: the audit that `review` has kept)",
    )


def add_new_class_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--new-class",
        action="append",
        default=[],
        metavar="NAME",
        help="a class to add, from its labels or else by its name; may be repeated",
    )


def add_among_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--among",
        choices=("all", "unseen", "seen"),
        default="all",
        help="the classes that a zero-shot model may answer with (default: all)",
    )


def add_unknown_options(parser: argparse.ArgumentParser, action: str) -> None:
    parser.add_argument(
        "--unknown-below",
        type=probability,
        default=0.0,
        metavar="P",
        help=f"{action} items whose confidence is below P, from 0 to 1",
    )
    parser.add_argument(
        "--flag-unknown",
        action="store_true",
        help=f"{action} items that seem to be of none of the model's classes",
    )


def add_features_option(parser: argparse.ArgumentParser, default: str = "") -> None:
    parser.add_argument(
        "--features",
        action="append",
        metavar="NAME",
        help="sift, surf, or a Hugging Face model's name or folder; given twice, two networks side "
        f"by side, of which the first reads any names (default: {default}facebook/dinov2-small if "
        "the deep extra is installed, else sift)",
    )
    parser.add_argument(
        "--precision",
        choices=("auto", "float32"),
        help="how a network runs: auto is the fastest way that agrees with float32 (the default), "
        "and float32 is plain torch",
    )


def add_worker_options(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="use N worker processes, or -1 for one a core (default: chosen by the work)",
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="use the Dask cluster at ADDRESS")


def _output_file(text: str) -> Path:
    if text.endswith(("/", os.sep)):  # which a Path would forget
        raise argparse.ArgumentTypeError(f"{text} names a folder: name the file to write")
    return Path(text)


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number of at least 1, not {text!r}")
    return int(text)


def probability(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number from 0 to 1, not {text!r}")


def say(text: str) -> None:
    """Tell the user; standard output is kept for results."""
    print(text, file=sys.stderr)


def say_accuracy(classifier: Any) -> None:
    """Say what a model's confidence rests on, if it can learn from labels."""
    from nearclass.core.estimator import Can, is_adapted, kind_of
    from nearclass.engine.learner import count_labels

    can, n_labels = kind_of(classifier).can, count_labels(classifier)
    is_checked = Can.CHECK in can and is_adapted(classifier)
    estimate = classifier.check_.estimated_accuracy if is_checked else -1
    if Can.UPDATE not in can or not (estimate >= 0 or Can.NAMES in can):
        return
    # Labels revise the estimate only where the batch was large enough to be kept.
    is_current = estimate >= 0 and (n_labels == 0 or classifier._batch is not None)
    subject = f"The estimated accuracy of {estimate:.0%}" if is_current else "The confidence"
    if n_labels:
        say(f"  {subject} is calibrated on {n_labels:,} labels")
    else:
        say(
            f"  {subject} is a guess, made without labels. To firm it up, and to raise it, label "
            "some items with `nearclass review`"
        )


def show_progress() -> bool:
    return sys.stderr.isatty()


def emit(text: str | Iterator[str], path: Path | None = None, *, private: bool = False) -> None:
    """Write a result to `path`, or to standard output. Lines are written as they come."""
    lines = iter([text]) if isinstance(text, str) else text
    # Nothing is written before the first block, by when most errors have shown.
    blocks = iter(lambda: "".join(islice(lines, _LINES_AT_ONCE)), "")
    blocks = chain([next(blocks, "")], blocks)
    if path is None or str(path) == "-":
        encoding = sys.stdout.encoding or "utf-8"
        for block in blocks:
            print(block.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    else:
        from nearclass.io.atomic import atomic_write

        with atomic_write(path, private=private) as file:
            file.writelines(block.encode("utf-8", "backslashreplace") for block in blocks)
        say(f"Wrote {path}")


def default_workers(extractor: "Extractor | None", n_images: int) -> AbstractContextManager[None]:
    """Work on the workers that the user chose, or else on all cores."""
    from joblib.parallel import cpu_count, get_active_backend

    from nearclass.core.estimator import Can, kind_of
    from nearclass.core.parallel import dask_client, workers

    _, n_jobs = get_active_backend()
    is_parallel = extractor is None or Can.USE_ALL_CORES in kind_of(extractor).can
    settled = n_jobs is not None or dask_client() or is_parallel
    # Processes, not threads: a thread still inside OpenCV after Ctrl-C would abort the exit.
    return workers(None if settled else min(cpu_count(), 1 + n_images // _IMAGES_PER_WORKER))
