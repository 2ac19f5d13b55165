"""What `adapt` tells its user."""

from dataclasses import dataclass

from nearclass._checks import Floats, Labels


@dataclass(frozen=True)
class AdaptationReport:
    """How far `adapt` moved each class, and why; kept as a model's `adaptation_`. Print it.

    Attributes:
        classes: The classes that the two arrays describe.
        shares: Each class's share of the batch, as estimated or given.
        moves: How far each prototype moved, in units of an image's distance from its own.
        step: From 0 to 1: how much of the full move was made.
        reason: Why, in words.
    """

    classes: Labels
    shares: Floats
    moves: Floats
    step: float
    reason: str

    def __str__(self) -> str:
        return (
            f"Prototypes moved by {self.moves.mean():.2f} class widths on average, and "
            f"{str(self.classes[self.moves.argmax()])!r} by {self.moves.max():.2f}. {self.reason}"
        )


def describe_shares(shares: Floats, known: bool) -> str:
    if known:
        return "The class shares were given."
    scarce = int((shares * len(shares) < 0.25).sum())
    return f"{scarce} of {len(shares)} classes look rare or absent in the batch."
