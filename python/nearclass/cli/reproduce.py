"""`nearclass reproduce`: each paper's tables and figures, with its baselines."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from click import Choice, group, option

from nearclass.cli import common
from nearclass.cli.common import COUNT, Command, emit, flag, output, path, say, several

_SETTINGS = "unsupervised", "semi-supervised"


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


_shared = several(
    path("data", "DATA", "the data set's folder"),
    output("DIR", "where the results go"),
    option("--methods", metavar="A,B", type=_names, help="run only these methods"),
    option("--seed", default=0, help="decides what is random"),
    common.workers,
)


@group(subcommand_metavar="EXPERIMENT [ARGS]...")
def reproduce() -> None:
    """Rerun a paper's experiments. A run that was cut short resumes from DIR."""


def _add_office(name: str, results: str, domains: str) -> None:
    @reproduce.command(
        name,
        cls=Command,
        help=f"{results} of the DA-NBNN paper.\n\nDATA holds the image folders {domains}. "
        "The methods are BOW, BOW-SVM, PCA_T, SGF, GFK, Metric, MATCH, NBNN, I2CDML, "
        "DA-NBNN-paper (the algorithm as published) and DA-NBNN.",
    )
    @_shared
    @option("--pairs", metavar="A-W,W-D", type=_names, help="run only these pairs")
    @option("--setting", "settings", type=Choice(_SETTINGS), help="run only this setting")
    @option("--draws", metavar="N", type=COUNT, default=20, help="random divisions")
    @option("--max-test", metavar="N", type=COUNT, help="keep only N test images, to save time")
    @option(
        "--features",
        type=Choice(("surf", "upright-surf", "plain-surf", "sift")),
        default="surf",
        help="surf is oriented, and plain-surf has mahotas' own settings",
    )
    def office(data: Path, features: str, **options: Any) -> None:
        from nearclass.evaluation import reproduce_office
        from nearclass.features import SURF, RootSIFT

        plain = SURF(max_points=1024, margin=0, upright=False)
        known = {"upright-surf": SURF(upright=True), "plain-surf": plain, "sift": RootSIFT()}
        _run(reproduce_office, name, data, features=known.get(features), **options)


_add_office("office-caltech", "Table 1 and Figures 3 and 4", "amazon, caltech and webcam")
_add_office("office31", "Table 2", "amazon, dslr and webcam")


@reproduce.command("zero-shot", cls=Command)
@_shared
@option(
    "--preset",
    type=Choice(("awa2", "apy", "cub", "sun"), case_sensitive=False),
    help="use the paper's settings for this data set (default: the library's own)",
)
@flag("--figures", "also draw Figures 3 to 9")
def _zero_shot(data: Path, **options: Any) -> None:
    """Tables I and II and Figures 3 to 9 of the zero-shot paper.

    DATA is one folder of the xlsa17 download, with att_splits.mat and res101.mat (or features.mat).
    The methods are DAP, IAP, ConSE, CMT, SSE, LATEM, ALE, DeViSE, SJE, ESZSL, SYNC, SAE, GFZSL, SR,
    DEM, R, RA, RC, RAC and ZeroShotClassifier.
    """
    from nearclass.evaluation import reproduce_zero_shot

    _run(reproduce_zero_shot, data, **options)


def _run(protocol: Callable[..., Any], *arguments: Any, output: Path, **options: Any) -> None:
    protocol(*arguments, output=output, progress=True, **options)
    emit([(output / "results.md").read_text(encoding="utf-8")])
    say(f"The results are in {output}")
