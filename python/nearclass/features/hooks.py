"""Temporary hooks on the layers of a torch model that several threads may be running."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from threading import get_ident
from typing import Any


@contextmanager
def hooked(layers: Iterable[Any], hook: Callable[..., Any], after: bool = False) -> Iterator[None]:
    """Call `hook` before each layer, or after it, in this thread alone."""
    owner = get_ident()

    def own(*arguments: Any) -> Any:
        return hook(*arguments) if get_ident() == owner else None

    with ExitStack() as hooks:
        for layer in layers:
            register = layer.register_forward_hook if after else layer.register_forward_pre_hook
            hooks.enter_context(register(own))
        yield
