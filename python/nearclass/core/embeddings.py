"""Text embeddings that remember their network's scale."""

from collections.abc import Mapping
from typing import Any

from nearclass._checks import Floats


class ClassEmbeddings(dict[Any, Floats]):
    """A dict from class to unit vector. The network multiplies its cosines by `logit_scale`."""

    def __init__(self, vectors: Mapping[Any, Floats], logit_scale: float) -> None:
        super().__init__(vectors)
        self.logit_scale = logit_scale
