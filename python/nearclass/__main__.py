"""The command line as a process of its own."""

import gc

from nearclass.cli import main
from nearclass.core.extras import import_without


def run() -> int:
    code = main(before_running=_import_libraries)
    gc.freeze()  # or the exit would search everything for garbage
    return code


def _import_libraries() -> None:
    """A short command would spend a third of its time on pandas, and on searching for garbage."""
    gc.disable()
    try:
        import_without("sklearn.base", "pandas")  # which is of no use to it here
        import nearclass.photos.model  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


if __name__ == "__main__":
    raise SystemExit(run())
