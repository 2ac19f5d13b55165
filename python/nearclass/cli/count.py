"""nearclass count"""

import argparse
from pathlib import Path
from typing import Any

from nearclass.cli import common, files, overwriting

_PLOTS = (".png", ".svg", ".pdf")


def add_parser(subparsers: Any) -> None:
    parser = common.add_command(
        subparsers,
        "count",
        "write each class's count with an interval, which rests on a random sample",
        "model.npz photos/",
        "model.npz photos/ --labels sample.csv -o counts.csv --plot counts.png",
    )
    common.add_model_argument(parser)
    parser.add_argument("input", type=Path, metavar="INPUT", help=common.DATA_FORMS)
    common.add_sample_option(parser)
    overwriting.add_table_output(parser)
    parser.add_argument(
        "--plot", type=_plot_file, metavar="FILE", help=f"also draw them, as {', '.join(_PLOTS)}"
    )
    common.add_worker_options(parser)
    files.add_reading_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from nearclass.cli.inputs import Input, Model
    from nearclass.core.extras import require
    from nearclass.io.atomic import atomic_write
    from nearclass.io.csv_output import csv_text
    from nearclass.photos.auditing import LEVEL
    from nearclass.photos.counting import counted

    for output in (args.output, args.plot):
        files.check_output(output, args.model, args.input, args.labels)
    overwriting.check_table_last(args)
    if args.plot:
        require("matplotlib", "plot")
    model = Model.load(args.model)
    data = Input.open(args.input, files.reading_options(args), model, args.labels)
    with data.workers(model):
        counts, problems = counted(
            model, data.content, data.sample(), data.options, LEVEL, common.show_progress()
        )
    data.check_usable(problems)
    table = counts.table()
    common.emit(csv_text(list(table), zip(*table.values(), strict=True)), args.output)
    common.say(str(counts))
    if args.plot:
        with atomic_write(args.plot) as file:
            counts.plot().savefig(file, format=args.plot.suffix[1:].lower(), dpi=150)
        common.say(f"Wrote {args.plot}")


def _plot_file(text: str) -> Path:
    if Path(text).suffix.lower() not in _PLOTS:
        raise argparse.ArgumentTypeError(f"must end in {', '.join(_PLOTS)}")
    return Path(text)
