"""`nearclass reproduce zero-shot`."""

import argparse
from typing import Any

from nearclass.cli.common import emit, say


def add_parser(papers: Any, common: argparse.ArgumentParser) -> None:
    parser = papers.add_parser(
        "zero-shot",
        parents=[common],
        help="Tables I and II and Figures 3 to 9 of the zero-shot paper",
        description="Tables I and II and Figures 3 to 9 of the zero-shot paper. DATA is one folder "
        "of the xlsa17 download, with att_splits.mat and res101.mat (or features.mat). The methods "
        "are DAP, IAP, ConSE, CMT, SSE, LATEM, ALE, DeViSE, SJE, ESZSL, SYNC, SAE, GFZSL, SR, "
        "DEM, R, RA, RC, RAC and ZeroShotClassifier.",
    )
    parser.add_argument(
        "--preset",
        type=str.lower,
        choices=("awa2", "apy", "cub", "sun"),
        help="use the paper's settings for this data set (default: the library's own)",
    )
    parser.add_argument("--figures", action="store_true", help="also draw Figures 3 to 9")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    from nearclass.evaluation import reproduce_zero_shot

    reproduce_zero_shot(
        args.data,
        methods=args.methods,
        preset=args.preset,
        figures=args.figures,
        seed=args.seed,
        output=args.output,
        progress=True,
    )
    emit((args.output / "results.md").read_text(encoding="utf-8"))
    say(f"The results are in {args.output}")
