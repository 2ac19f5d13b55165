"""The ways to run a network. A `Torch` imports torch only once it is used."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from nearclass._checks import Floats
from nearclass.features.framing import Crop
from nearclass.features.network import Inputs, Network, Use, load_network, stacked
from nearclass.features.preparation import Preparation

if TYPE_CHECKING:
    from PIL.Image import Image

Pending = Callable[[], Iterable[Floats]]  # waits for each image's output


class Runtime(Protocol):
    """Runs `batch_size` images at a time, with up to `depth` batches under way."""

    @property
    def name(self) -> str: ...
    @property
    def batch_size(self) -> int: ...
    @property
    def depth(self) -> int: ...
    @property
    def crop(self) -> Crop | None: ...
    def prepare(self, image: "Image") -> Inputs: ...
    def start(self, inputs: list[Inputs]) -> Pending: ...


@dataclass(frozen=True)
class Torch:
    model: str
    revision: str
    use: Use
    device: str
    is_half: bool = False
    batch_size = 16

    @cached_property
    def network(self) -> Network:
        return load_network(self.model, self.revision, self.device)

    @property
    def name(self) -> str:
        return f"torch in float{16 if self.is_half else 32}"

    @property
    def depth(self) -> int:
        return int(self.network.is_on_gpu)  # which works while the next images are decoded

    @property
    def crop(self) -> Crop | None:
        return self.network.framing.crop if self.use.crop else None

    def prepare(self, image: "Image") -> Inputs:
        return self.network.inputs(image, self.use)

    def start(self, inputs: list[Inputs]) -> Pending:
        import torch

        network = self.network
        halved = (
            torch.autocast(network.model.device.type, torch.float16)
            if self.is_half
            else nullcontext()
        )
        with torch.inference_mode(), halved:
            outputs = [network.forward(batch, self.use) for batch in stacked(inputs)]
        return lambda: [one for output in outputs for one in output.float().cpu().numpy()]

    def redo(self, inputs: Inputs) -> Iterable[Floats]:
        """Run another runtime's inputs, which may be only an array of pixels."""
        import torch

        if isinstance(pixels := inputs["pixel_values"], np.ndarray):
            inputs = self.network.fixed_inputs(self.use) | {"pixel_values": torch.tensor(pixels)}
        return self.start([inputs])()


class Precision(NamedTuple):
    floats: str = "f32"  # as OpenVINO names them
    is_quantised: bool = False

    @property
    def name(self) -> str:
        return "8 bits" if self.is_quantised else self.floats.replace("f", "float")


@dataclass(frozen=True, eq=False)
class OpenVino:
    """Without a `preparation`, images go through the processor of `plain`."""

    compiled: Any
    precision: Precision
    preparation: Preparation | None
    plain: Torch
    batch_size = 1

    @property
    def name(self) -> str:
        return f"OpenVINO in {self.precision.name}"

    @property
    def depth(self) -> int:
        return 2 * self.compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")

    @property
    def crop(self) -> Crop | None:
        return (self.preparation or self.plain).crop

    def prepare(self, image: "Image") -> Inputs:
        if self.preparation is None:
            return self.plain.prepare(image)
        return {"pixel_values": self.preparation(image)}

    def start(self, inputs: list[Inputs]) -> Pending:
        request = self.compiled.create_infer_request()
        request.start_async([np.asarray(inputs[0]["pixel_values"])])

        def wait() -> Floats:
            request.wait()
            return request.get_output_tensor(0).data.astype(np.float32)

        return wait


def run(runtime: Runtime, plain: Torch, inputs: Iterable[Inputs]) -> Iterator[Floats]:
    """Yield each image's output. The next inputs are prepared while the network runs."""
    under_way: deque[tuple[list[Inputs], Pending]] = deque()
    inputs, depth = iter(inputs), runtime.depth

    def finish() -> Iterator[Floats]:
        batch, wait = under_way.popleft()
        for one, output in zip(batch, wait(), strict=True):
            has_overflowed = runtime != plain and not np.isfinite(output).all()
            yield from plain.redo(one) if has_overflowed else [output]

    while batch := list(islice(inputs, runtime.batch_size)):
        under_way.append((batch, runtime.start(batch)))
        if len(under_way) > depth:
            yield from finish()
    while under_way:
        yield from finish()
