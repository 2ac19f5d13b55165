"""Sparing a transformer the work that its class token does not depend on.

After the last attention, tokens no longer meet. So where the output is the class token, the last
linear layers need not see the patches: that is three quarters of the last block.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from nearclass.features.hooks import hooked

_MOST_LAYERS = 6  # attention's projection, a gated perceptron, and a pooler


@contextmanager
def only_what_counts(model: Any, run: Callable[[], Any]) -> Iterator[None]:
    """Give only the first token to as many of the last layers as leave `run()` as it was."""
    import torch

    called: list[Any] = []
    linear = [part for part in model.modules() if isinstance(part, torch.nn.Linear)]
    with hooked(linear, lambda layer, _: called.append(layer)):
        expected = run()

    def changes_nothing(layers: list[Any]) -> bool:
        try:
            with hooked(layers, _first_token):
                found = run()
            return bool((found - expected).norm() <= 1e-5 * expected.norm())
        except Exception:  # a later step needed every token, and may say so in any way
            return False

    count = 0
    while count < min(len(called), _MOST_LAYERS) and changes_nothing(called[-count - 1 :]):
        count += 1
    with hooked(called[::-1][:count], _first_token):
        yield


def _first_token(_layer: Any, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return (inputs[0][:, :1],) if inputs[0].ndim == 3 else inputs
