"""The command line as a process of its own."""

import gc

from nearclass.cli import main


def run() -> int:
    """A short command would spend a fifth of its time searching the libraries for garbage."""
    gc.set_threshold(100_000)
    code = main()
    gc.freeze()  # or the exit would search them again
    return code


if __name__ == "__main__":
    raise SystemExit(run())
