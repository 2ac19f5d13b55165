"""The command line: it parses, calls and prints.

Commands import the library inside their functions, so that `--help` answers at once.
"""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NoReturn

import click

from nearclass._version import __version__
from nearclass.cli.applying import count, evaluate, explain, predict, sort, suggest
from nearclass.cli.common import say
from nearclass.cli.demo import demo
from nearclass.cli.learning import adapt, embed, fit, review, update
from nearclass.cli.reproduce import reproduce
from nearclass.core.extras import MissingExtraError

__all__ = ["main"]

_FAILED, _INTERRUPTED, _PIPE_CLOSED, _TERMINATED = 1, 130, 141, 143
_JOB = demo, fit, adapt, review, update, sort, count


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the work


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which must stop the workers and remove drafts just as Ctrl-C does."""


@click.group(
    cls=_Program,
    commands=[*_JOB, predict, evaluate, suggest, explain, embed, reproduce],
    epilog="Start with `nearclass demo`. `nearclass COMMAND --help` describes a command.",
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(__version__, message="nearclass %(version)s")
def _program() -> None:
    """Classify images when the labels on hand don't fit: they come from another camera or site, or
    some classes have only a name or a description.
    """


def main(
    argv: Sequence[str] | None = None, before_running: Callable[[], None] = lambda: None
) -> int:
    """Run one command, and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        # Not click's own `main`, which would give Ctrl-C and a closed pipe the code 1.
        with _on_terminal(), _program.make_context("nearclass", words, obj=before_running) as ctx:
            _program.invoke(ctx)
    except click.exceptions.Exit as stop:  # --help or --version
        return stop.exit_code
    except click.UsageError as error:
        error.show()
        return error.exit_code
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


@contextmanager
def _on_terminal() -> Iterator[None]:
    """Print the library's log and its warnings, and let SIGTERM unwind the stack."""

    def unwind(*_: object) -> NoReturn:
        raise _Terminated

    log, handler = logging.getLogger("nearclass"), logging.StreamHandler()
    with warnings.catch_warnings(), ExitStack() as undo:
        warnings.showwarning = lambda message, *_, **__: say(f"nearclass: warning: {message}")
        undo.callback(log.setLevel, log.level)
        undo.callback(log.removeHandler, handler)
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        if threading.current_thread() is threading.main_thread():
            usual = signal.signal(signal.SIGTERM, unwind) or signal.SIG_DFL
            undo.callback(signal.signal, signal.SIGTERM, usual)
        yield


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}"
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))
