"""The commands that apply a model to a collection, and print or write what it says."""

import json
import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from click import BadParameter, Choice, option

from nearclass import photos
from nearclass.cli import common
from nearclass.cli.common import COUNT, DATA, command, emit, flag, output, path, say, several
from nearclass.core.extras import require

_PLOTS = (".png", ".svg", ".pdf")
_INPUTS = ("model", "images", "labels")

_table_output = several(
    output("CSV", "the table to write (default: standard output)", required=False),
    flag("--overwrite", "replace that table even if it has been filled in"),
)
_sample = path(
    "--labels", "SAMPLE", "a table that labels a random sample (default: the audit from `review`)"
)
_among = option(
    "--among",
    type=Choice(("all", "unseen", "seen")),
    default="all",
    help="the classes that a zero-shot model may answer with",
)


def _unknown(action: str) -> common.Decorator:
    below = f"{action} items whose confidence is below P, from 0 to 1"
    return several(
        option("--unknown-below", type=common.probability, default=0.0, metavar="P", help=below),
        flag("--flag-unknown", f"{action} items that seem to be of none of the model's classes"),
    )


def _plot_file(text: str) -> Path:
    if Path(text).suffix.lower() not in _PLOTS:
        raise BadParameter(f"must end in {', '.join(_PLOTS)}")
    return Path(text)


@command(
    "model.npz photos/ -o sorted/",
    "model.npz photos/ --accuracy 0.95 -o sorted/",
    "model.npz photos/ -o sorted/ --link --flag-unknown",
)
@common.model
@path("images", "IMAGES", "a folder, or a file from `nearclass embed`")
@output("DIR", "where the class folders go")
@flag("--link", "make symbolic links, not copies")
@flag("--dry-run", "only print each item's place, as CSV")
@option(
    "--accuracy",
    type=common.probability,
    metavar="P",
    help="use DIR/_flagged for all but the items of which a random sample shows this share to be "
    "right, with 95% confidence",
)
@_sample
@_unknown("use DIR/_flagged for")
@common.reading
def sort(output: Path, **options: Any) -> None:
    """Copy each image into the folder of its class, leaving the originals as they are."""
    places = photos.sort(folder=output, **options)
    if options["dry_run"]:
        _emit_table({"item": list(places), "place": list(map(str, places.values()))}, None)


@command(
    "model.npz photos/", "model.npz photos/ --labels sample.csv -o counts.csv --plot counts.png"
)
@common.model
@path("images", "INPUT", DATA)
@_sample
@_table_output
@option("--plot", type=_plot_file, metavar="FILE", help=f"also draw them, as {', '.join(_PLOTS)}")
@common.reading
def count(plot: Path | None, **options: Any) -> None:
    """Write each class's count with an interval, which rests on a random sample."""
    from nearclass.io.outputs import atomic_write
    from nearclass.photos.replacing import check_result

    output = _take_output(options)
    if plot:
        check_result(plot, *map(options.get, _INPUTS))
        require("matplotlib", "plot")
    counts = photos.count(**options)
    _emit_table(counts.table(), output)
    say(str(counts))
    if plot:
        with atomic_write(plot) as file:
            counts.plot().savefig(file, format=plot.suffix[1:].lower(), dpi=150)
        say(f"Wrote {plot}")


@command("model.npz camera/ -o predictions.csv", "model.npz photo.jpg --top 3 --unknown-below 0.5")
@common.model
@path("images", "INPUT", f"an image, {DATA}")
@_table_output
@option("--top", type=COUNT, default=1, metavar="K", help="add label_2, confidence_2, and on to K")
@_unknown('answer "unknown" for')
@_among
@common.reading
def predict(**options: Any) -> None:
    """Write each item's label, confidence and note as CSV."""
    from nearclass.io.outputs import csv_lines
    from nearclass.photos.predicting import rows

    def cell(column: str, value: Any) -> Any:
        if column.startswith("confidence"):
            return "" if math.isnan(value) else f"{value:.4f}"
        return "" if value is None else value

    output = _take_output(options)
    with closing(rows(**options)) as table:
        header = next(table)
        emit(csv_lines(header, (list(map(cell, header, row)) for row in table)), output)


@command(
    "model.npz checked/ --report report/",
    "model.npz camera/ --labels sample.csv",
    "model.npz test.csv --json",
)
@common.model
@path("images", "LABELLED", DATA)
@option("--json", "as_json", is_flag=True, help="print the scores as JSON")
@path("--report", "DIR", "write DIR/index.html, with the confusion matrix and the worst mistakes")
@common.labels
@_among
@common.reading
def evaluate(as_json: bool, **options: Any) -> None:
    """Score a model on labelled images or features."""
    scores = photos.evaluate(**options)
    lines = [json.dumps(scores, indent=2)] if as_json else _score_lines(scores)
    emit(f"{line}\n" for line in lines)


def _score_lines(scores: dict[str, Any]) -> Iterator[str]:
    from nearclass.evaluation.scorecard import HEADLINES

    versions = [scores, *filter(None, [scores["before_adapting"]])]
    overall = [(t, [v[key] for v in versions]) for key, t in HEADLINES.items() if key in scores]
    by_class = [(f"  {c}", [v["per_class"][c] for v in versions]) for c in scores["per_class"]]
    width = max(len(name) for name, _ in overall + by_class)
    lines = [n.ljust(width) + "".join(f"{s:9.1%}" for s in row) for n, row in overall + by_class]
    yield f"{scores['n_items']:,} items".ljust(width) + "  adapted   before" * (len(versions) > 1)
    yield from lines[: len(overall)]
    if n_in_source := scores["n_in_source"]:
        yield f"The model was fitted on {n_in_source:,} of these, so this is no test of new items"
    else:
        interval = "{:.1%} to {:.1%} (95% interval)".format(*scores["accuracy_interval"])
        yield f"If these are a random sample, the accuracy is {interval}"
    if n_taught := scores["n_taught"]:
        yield f"Left out {n_taught:,} more that the model was taught"
    yield "Accuracy by class"
    yield from lines[len(overall) :]


@command("model.npz camera/ -n 20 -o few.csv", "model.npz camera/ -n 100 --random -o sample.csv")
@common.model
@path("images", "UNLABELLED", DATA)
@option("-n", type=COUNT, default=10, metavar="N", help="how many")
@flag("--random", "draw them at random instead, as the --labels of `evaluate`, `count` and `sort`")
@option("--seed", default=0, help="decides --random")
@_table_output
@common.reading
def suggest(**options: Any) -> None:
    """List the items most worth labelling, as a table for `update --labels`."""
    output = _take_output(options)
    _emit_table(photos.suggest(**options), output)


@command("model.npz photo.jpg -o votes.png")
@path("model", "MODEL", "an nbnn, i2cdml or danbnn model fitted on images")
@path("image", "IMAGE", "one image")
@output("PNG", "the picture to write")
def explain(model: Path, image: Path, output: Path) -> None:
    """Draw the places in an image that voted for its class and for the runner-up."""
    from nearclass.features import vote_picture
    from nearclass.io import UnusableImageError
    from nearclass.io.outputs import atomic_write
    from nearclass.photos.model import Model
    from nearclass.photos.replacing import check_result

    check_result(output, model, image)
    try:
        picture = vote_picture(Model.of(model).as_estimator(), image)
    except UnusableImageError as error:
        raise ValueError(f"{image}: {error}") from None
    with atomic_write(output) as file:
        picture.save(file, "JPEG" if output.suffix.lower() in (".jpg", ".jpeg") else "PNG")
    say(f"Wrote {output}")


def _take_output(options: dict[str, Any]) -> Path | None:
    """Return where the table goes, unless writing it there would lose something."""
    from nearclass.photos.replacing import check_table

    output = options.pop("output")
    check_table(output, options.pop("overwrite"), *map(options.get, _INPUTS))
    return output


def _emit_table(columns: dict[str, list[Any]], path: Path | None) -> None:
    from nearclass.io.outputs import csv_lines

    emit(csv_lines(list(columns), zip(*columns.values(), strict=True)), path)
