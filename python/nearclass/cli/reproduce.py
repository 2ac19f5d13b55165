"""`nearclass reproduce`: each paper's tables and figures, with its baselines."""

import argparse
from pathlib import Path
from typing import Any

from nearclass.cli import reproduce_zero_shot
from nearclass.cli.common import add_worker_options, count, emit, say

_OFFICE = {
    "office-caltech": ("Table 1 and Figures 3 and 4", "amazon, caltech and webcam"),
    "office31": ("Table 2", "amazon, dslr and webcam"),
}


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "reproduce",
        help="rerun a paper's experiments",
        description="Rerun a paper's experiments. A run that was cut short resumes from DIR.",
    )
    papers = parser.add_subparsers(title="experiments", metavar="EXPERIMENT", required=True)
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("data", metavar="DATA", type=Path, help="the data set's folder")
    common.add_argument(
        "-o", "--output", metavar="DIR", type=Path, required=True, help="where the results go"
    )
    common.add_argument("--methods", metavar="A,B", type=_names, help="run only these methods")
    common.add_argument("--seed", type=int, default=0, help="decides what is random (default: 0)")
    add_worker_options(common)
    for name in _OFFICE:
        _add_office_parser(papers, common, name)
    reproduce_zero_shot.add_parser(papers, common)


def _add_office_parser(papers: Any, common: argparse.ArgumentParser, name: str) -> None:
    results, domains = _OFFICE[name]
    parser = papers.add_parser(
        name,
        parents=[common],
        help=f"{results} of the DA-NBNN paper",
        description=f"{results} of the DA-NBNN paper. DATA holds the image folders {domains}. "
        "The methods are BOW, BOW-SVM, PCA_T, SGF, GFK, Metric, MATCH, NBNN, I2CDML, "
        "DA-NBNN-paper (the algorithm as published) and DA-NBNN.",
    )
    parser.add_argument("--pairs", metavar="A-W,W-D", type=_names, help="run only these pairs")
    parser.add_argument(
        "--setting", choices=("unsupervised", "semi-supervised"), help="run only this setting"
    )
    parser.add_argument(
        "--draws", metavar="N", type=count, default=20, help="random divisions (default: 20)"
    )
    parser.add_argument(
        "--max-test", metavar="N", type=count, help="keep only N test images, to save time"
    )
    parser.add_argument(
        "--features",
        choices=("surf", "upright-surf", "plain-surf", "sift"),
        default="surf",
        help="surf is oriented, and plain-surf has mahotas' own settings (default: surf)",
    )
    parser.set_defaults(run=_run_office, protocol=name)


def _run_office(args: argparse.Namespace) -> None:
    from nearclass.evaluation import reproduce_office
    from nearclass.features import SURF, RootSIFT

    plain = SURF(max_points=1024, margin=0, upright=False)
    features = {"surf": None, "upright-surf": SURF(), "plain-surf": plain, "sift": RootSIFT()}
    reproduce_office(
        args.protocol,
        args.data,
        methods=args.methods,
        pairs=args.pairs,
        settings=args.setting,
        draws=args.draws,
        max_test=args.max_test,
        features=features[args.features],
        seed=args.seed,
        output=args.output,
        progress=True,
    )
    emit((args.output / "results.md").read_text(encoding="utf-8"))
    say(f"The results are in {args.output}")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]
