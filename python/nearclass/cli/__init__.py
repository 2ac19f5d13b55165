"""The command line: it parses, calls and prints.

Commands import the library inside their functions, so that `--help` answers at once.
"""

import argparse
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

from nearclass._version import __version__
from nearclass.cli import (
    adapt,
    count,
    demo,
    embed,
    evaluate,
    explain,
    fit,
    overwriting,
    predict,
    reproduce,
    review,
    sort,
    suggest,
    update,
)
from nearclass.cli.common import say
from nearclass.core.extras import MissingExtraError

__all__ = ["main"]

_COMMANDS = (
    demo,
    fit,
    adapt,
    review,
    update,
    sort,
    count,
    predict,
    evaluate,
    suggest,
    explain,
    embed,
    reproduce,
)
_FAILED, _INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 1, 130, 141, 143


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which must stop the workers and remove drafts just as Ctrl-C does."""


def main(
    argv: Sequence[str] | None = None, before_running: Callable[[], None] = lambda: None
) -> int:
    """Run one command, and return its exit code."""
    try:
        args = _parser().parse_args(argv)
    except SystemExit as stop:  # --help, --version, or a usage error
        return int(stop.code or 0)
    try:
        with _unwinding_on_sigterm():
            before_running()
            _run(args)
    except KeyboardInterrupt as stop:
        say("nearclass: interrupted")
        return _TERMINATED if isinstance(stop, _Terminated) else _INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except (ValueError, OSError, MemoryError, MissingExtraError) as error:
        say(f"nearclass: error: {_explain(error)}")
        return _FAILED
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nearclass",
        description="Classify images when the labels on hand don't fit: they come from another "
        "camera or site, or some classes have only a name or a description.",
        epilog="Start with `nearclass demo`. `nearclass COMMAND --help` describes a command.",
    )
    parser.add_argument("--version", action="version", version=f"nearclass {__version__}")
    parser.set_defaults(jobs=None, scheduler=None, output=None, writes_model=False, overwrite=False)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(subparsers)
    return parser


def _run(args: argparse.Namespace) -> None:
    from nearclass.core.parallel import workers

    with warnings.catch_warnings(), workers(args.jobs, args.scheduler):
        warnings.showwarning = lambda message, *_, **__: say(f"nearclass: warning: {message}")
        if args.output and not args.writes_model:  # a table or a page keeps no label
            overwriting.check_labels_last(args)
        args.run(args)


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    def unwind(*_: object) -> NoReturn:
        raise _Terminated

    is_main = threading.current_thread() is threading.main_thread()
    usual = signal.signal(signal.SIGTERM, unwind) if is_main else None
    try:
        yield
    finally:
        if usual is not None:
            signal.signal(signal.SIGTERM, usual)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))
