"""Models and inputs as the commands use them: saying all that they do."""

from dataclasses import dataclass, field
from pathlib import Path

from nearclass.cli.common import default_workers, say, show_progress
from nearclass.photos import inputs
from nearclass.photos.listener import Listener


def terminal() -> Listener:
    return Listener(say, say, show_progress(), default_workers)


class Model(inputs.Model):
    def save(self, path: Path) -> None:
        super().save(path)
        say(f"Wrote {path}")


@dataclass(frozen=True, eq=False)
class Input(inputs.Input):
    listener: Listener = field(default_factory=terminal)
