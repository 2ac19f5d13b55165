"""What several commands share: their frame, their options, and writing a result."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import click
from click import Choice, IntRange, argument, option

Decorator = Callable[[Any], Any]

DATA = "a folder of images, or features in a table (such as .csv) or in arrays (such as .npz)"
COUNT = IntRange(min=1)

_LINES_AT_ONCE = 256


class Command(click.Command):
    """A command that runs on the workers that its options name, and whose help has examples."""

    def invoke(self, ctx: click.Context) -> None:
        jobs, scheduler = ctx.params.pop("jobs", None), ctx.params.pop("scheduler", None)
        if jobs is not None and scheduler is not None:
            ctx.fail("give either --jobs or --scheduler")
        ctx.obj()  # which is `before_running`
        from nearclass.core.parallel import workers
        from nearclass.photos.model import may_start_workers

        ctx.call_on_close(partial(may_start_workers.reset, may_start_workers.set(True)))
        with workers(jobs, scheduler):
            super().invoke(ctx)

    def get_short_help_str(self, limit: int = 0) -> str:
        return (self.help or "").partition("\n")[0]  # whole, where click would cut it short

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if self.epilog is not None:
            with formatter.section("Examples"):
                for line in self.epilog.split("\n"):
                    formatter.write(f"  {ctx.command_path} {line}\n")


def command(*examples: str) -> Callable[[Any], click.Command]:
    return click.command(cls=Command, epilog="\n".join(examples))


def several(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def path(name: str, metavar: str, help: str, **more: Any) -> Decorator:
    """Declare an argument or an option that is a path. The library says what is wrong with it."""
    declare = option if name.startswith("-") else argument
    return declare(name, metavar=metavar, type=Path, help=help, **more)


def flag(name: str, help: str) -> Decorator:
    return option(name, is_flag=True, help=help)


def repeated(*names: str, metavar: str = "NAME", help: str) -> Decorator:
    return option(*names, multiple=True, metavar=metavar, help=f"{help}; may be repeated")


def output(metavar: str, help: str, required: bool = True) -> Decorator:
    kind = Path if metavar == "DIR" else _file_to_write
    return option("-o", "--output", metavar=metavar, type=kind, required=required, help=help)


def probability(text: str) -> float:
    if not 0 <= float(text) <= 1:  # click's own range lets NaN pass
        raise click.BadParameter(f"must be a number from 0 to 1, not {text!r}")
    return float(text)


def _file_to_write(text: str) -> Path:
    if text.endswith(("/", os.sep)):  # which a Path would forget
        raise click.BadParameter(f"{text} names a folder: name the file to write")
    return Path(text)


model = path("model", "MODEL", "a file from `nearclass fit`")
labels = path(
    "--labels", "FILE", "for items that have none: a table of item and label, or one label a row"
)
workers = several(
    option("--jobs", type=int, metavar="N", help="use N worker processes, or -1 for one a core"),
    option("--scheduler", metavar="ADDRESS", help="use the Dask cluster at ADDRESS"),
)
# These end the options of a command that reads a collection, and are the library's keywords.
reading = several(
    workers,
    option(
        "--progress/--no-progress",
        default=lambda: sys.stderr.isatty(),
        help="whether to show progress bars (default: on a terminal)",
        show_default=False,
    ),
    option(
        "--label-column",
        metavar="NAME",
        help="the column or array of labels, by name or by number, in every file that has it "
        "(default: label, class, category, target or y)",
    ),
    option("--item-column", metavar="NAME", help="the one that names the items"),
    repeated("--ignore-column", "ignore_columns", help="one to leave out"),
    repeated("--feature-column", "feature_columns", help="one to keep as a feature"),
    option("--array", metavar="NAME", help="the array, or column of vectors, with the features"),
    option("--header/--no-header", default=None, help="whether a table has a header"),
    option("--encoding", metavar="NAME", help="of text that is neither Unicode nor Windows-1252"),
    option("--count-from", type=Choice((0, 1)), help="where labels refer to rows by number"),
    option("--items-in", type=Choice(("rows", "columns")), help="where the shape leaves that open"),
    flag("--by-position", "match features by their order, not their names"),
    flag("--by-order", "match labels to items by order, not by name"),
    option(
        "--labels-folder",
        metavar="PATTERN",
        help="what a file of labels calls the images' folder; other folders' rows are left out",
    ),
    option(
        "--class-folder",
        type=Choice(("outer", "inner")),
        help="which folders are the classes, where folders hold further folders",
    ),
)


def say(text: str) -> None:
    """Tell the user; standard output is kept for results."""
    print(text, file=sys.stderr)


def emit(lines: Iterable[str], path: Path | None = None) -> None:
    """Write a result to `path`, or to standard output. Lines are written as they come."""
    from nearclass.io.outputs import atomic_write

    # Nothing is written before the first block, by when most errors have shown.
    rest = iter(lines)
    blocks = iter(lambda: "".join(islice(rest, _LINES_AT_ONCE)), "")
    blocks = chain([next(blocks, "")], blocks)
    if path is None or str(path) == "-":
        encoding = sys.stdout.encoding or "utf-8"
        for block in blocks:
            print(block.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    else:
        with atomic_write(path) as file:
            file.writelines(block.encode("utf-8", "backslashreplace") for block in blocks)
        say(f"Wrote {path}")
