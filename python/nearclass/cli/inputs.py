"""Models and inputs as the commands use them: saying all that they do."""

from dataclasses import dataclass, field
from pathlib import Path

from nearclass.cli.common import default_workers, say, show_progress
from nearclass.photos import inputs
from nearclass.photos.data import parts_of
from nearclass.photos.listener import Listener
from nearclass.store.model_file import load, save


def terminal() -> Listener:
    return Listener(say, say, show_progress(), default_workers)


class Model(inputs.Model):
    @classmethod
    def load(cls, path: Path) -> "Model":
        saved = load(path)
        try:
            return cls(*parts_of(saved))
        except ValueError:
            raise ValueError(
                f"{path} holds a {type(saved).__name__}, not a fitted classifier"
            ) from None

    def save(self, path: Path) -> None:
        save(self.as_estimator(), path)
        say(f"Wrote {path}")


@dataclass(frozen=True, eq=False)
class Input(inputs.Input):
    listener: Listener = field(default_factory=terminal)
