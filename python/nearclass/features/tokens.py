"""Finding the grid of patches in a network's last hidden state."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from nearclass.features.hooks import hooked

Grid = tuple[int, int]  # rows and columns

_MOST_LEADING = 16  # class, distillation and register tokens


@contextmanager
def watching_patches(model: Any) -> Iterator[list[Grid]]:
    """Note the size of what the first convolution gives, which is the one that cuts the patches."""
    import torch

    grids: list[Grid] = []

    def note(_module: Any, _inputs: Any, output: Any) -> None:
        grids.append((int(output.shape[-2]), int(output.shape[-1])))

    convolutions = (part for part in model.modules() if isinstance(part, torch.nn.Conv2d))
    with hooked(islice(convolutions, 1), note, after=True):
        yield grids


def split_tokens(output: Any, config: Any, first_grid: Grid | None) -> tuple[Any, Any]:
    """Return the class and register tokens, and the patches as (n, rows, columns, d)."""
    hidden = output["last_hidden_state"]
    if hidden.ndim == 4:
        pooled = output.get("pooler_output")
        is_channels_last = (
            pooled is not None and hidden.shape[1] != pooled.shape[1] == hidden.shape[3]
        )
        return hidden[:, :0], hidden if is_channels_last else hidden.permute(0, 2, 3, 1)
    if first_grid and hidden.ndim == 3:
        # YOLOS's detection tokens come last.
        hidden = hidden[:, : hidden.shape[1] - getattr(config, "num_detection_tokens", 0)]
        rows, columns = first_grid
        while rows * columns > hidden.shape[1]:  # each stage of a pyramid halves the grid
            rows, columns = -(-rows // 2), -(-columns // 2)
        if (n_leading := hidden.shape[1] - rows * columns) <= _MOST_LEADING:
            return hidden[:, :n_leading], hidden[:, n_leading:].unflatten(1, (rows, columns))
    raise ValueError(
        f"the tokens of this {config.model_type} network form no grid of patches that nearclass "
        "knows: use another network, or its embeddings if it pools them"
    )
