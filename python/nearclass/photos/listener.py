"""Who hears of the work as it goes: a command prints it all, and Python only warns."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from nearclass._checks import some_of
from nearclass.core.estimator import Can, kind_of
from nearclass.trust import StrayRowsWarning


@dataclass(frozen=True)
class Listener:
    """`say` hears of each step, and `warn` of what was skipped or looks like a slip.

    `workers` may start some for an extractor and a number of images. `check_labels` sees a new
    model's labelled sets, and may refuse them before the slow part.
    """

    say: Callable[[str], None] = lambda _: None
    warn: Callable[[str], None] = warnings.warn
    progress: bool = False
    workers: Callable[[Any, int], AbstractContextManager[None]] = lambda *_: nullcontext()
    check_labels: Callable[[Any], None] = lambda _: None

    @contextmanager
    def following(self, classifier: Any, items: Sequence[str]) -> Iterator[None]:
        """Show a classifier's progress without saving that in it, and its stray rows by name."""
        show, can = warnings.showwarning, kind_of(classifier).can

        def show_by_name(message: Any, *details: Any, **more: Any) -> None:
            if isinstance(message, StrayRowsWarning):
                names = some_of([items[row] for row in message.rows])
                self.warn(f"Set aside as constant or far out of scale: {names}")
            else:
                show(message, *details, **more)

        own = {"progress": classifier.progress} if Can.SHOW_PROGRESS in can else {}
        classifier.set_params(**dict.fromkeys(own, self.progress))
        with warnings.catch_warnings():
            warnings.simplefilter("always", StrayRowsWarning)
            warnings.showwarning = show_by_name
            yield
        classifier.set_params(**own)
