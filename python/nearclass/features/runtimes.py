"""The two ways to run a network, and where: on a GPU while that works, and else on the processor.

Each runs `batch_size` images at a time, with up to `depth` batches under way. A `Torch` imports
torch only once it is used.
"""

import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearclass._checks import Floats
from nearclass.core.extras import require, version_of
from nearclass.features.framing import Crop, Preparation
from nearclass.features.network import Inputs, Network, Use, load_network, stacked

if TYPE_CHECKING:
    from PIL.Image import Image

Pending = Callable[[], Any]  # waits for a batch, and returns each image's output

_DRIVERS = ("nvidiactl", "nvmap", "kfd", "dxg")  # in /dev: NVIDIA, Jetson, AMD, and WSL

_failed: set[tuple[str, str]] = set()  # each network, and a GPU that could not run it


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
    def depth(self) -> int:
        return int(self.network.is_on_gpu)  # which works while the next images are decoded

    @property
    def crop(self) -> Crop | None:
        return self.network.framing.crop if self.use.crop else None

    def prepare(self, image: "Image") -> Inputs:
        return self.network.inputs(image, self.use)

    def start(self, inputs: list[Inputs]) -> Pending:
        import torch

        network, device = self.network, self.network.model.device.type
        halved = torch.autocast(device, torch.float16) if self.is_half else nullcontext()
        with torch.inference_mode(), halved:
            outputs = [network.forward(batch, self.use) for batch in stacked(inputs)]
        return lambda: [one for output in outputs for one in output.float().cpu().numpy()]

    def redo(self, inputs: Inputs) -> Floats:
        """Run another runtime's inputs, which may be only an array of pixels."""
        import torch

        if isinstance(pixels := inputs["pixel_values"], np.ndarray):
            inputs = self.network.fixed_inputs(self.use) | {"pixel_values": torch.tensor(pixels)}
        return self.start([inputs])()[0]


@dataclass(frozen=True, eq=False)
class OpenVino:
    """Without a `preparation`, images go through the processor of `plain`."""

    compiled: Any
    precision: str  # as OpenVINO names types: "i8", "bf16", "f16" or "f32"
    preparation: Preparation | None
    plain: Torch
    batch_size = 1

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


Runtime = Torch | OpenVino


def run(runtime: Runtime, inputs: Iterator[Inputs]) -> Iterator[Floats]:
    """Yield each image's output. The next inputs are prepared while the network runs."""
    under_way, depth = deque[Pending](), runtime.depth
    while batch := list(islice(inputs, runtime.batch_size)):
        under_way.append(runtime.start(batch))
        if len(under_way) > depth:
            yield from under_way.popleft()()
    for wait in under_way:
        yield from wait()


def devices_for(network: str, device: str | None) -> list[str]:
    """Return the devices to try in turn. By default the first is a GPU, if torch sees one."""
    if device == "cpu" or (device is None and not _may_see_a_gpu()):
        return ["cpu"]
    torch = require("torch", "deep")
    gpus = {"cuda": torch.cuda, "mps": torch.backends.mps}
    wanted = device or next((kind for kind, gpu in gpus.items() if gpu.is_available()), "cpu")
    try:
        wanted = str(torch.device(wanted))
    except RuntimeError as error:
        raise ValueError(f"device must be a torch device: {error}") from None
    return ["cpu"] if wanted == "cpu" or (network, wanted) in _failed else [wanted, "cpu"]


@contextmanager
def giving_way(network: str, device: str) -> Iterator[None]:
    """End the block if a GPU is missing, unusable or full, and do not offer it again."""
    try:
        yield
    except (RuntimeError, AssertionError) as error:  # the second is from a torch without CUDA
        if device == "cpu":
            raise
        _failed.add((network, device))
        reason = str(error).strip().partition("\n")[0][:200]
        message = f"{network} runs on the processor, since {device} failed: {reason}"
        warnings.warn(message, stacklevel=3)


def _may_see_a_gpu() -> bool:
    """Torch takes seconds to import, so look first for what it would need."""
    if "torch" in sys.modules:
        return True
    build = version_of("torch", "deep").partition("+")[2]  # such as cu128; PyPI's state none
    if build == "cpu":
        return False
    if sys.platform == "linux":
        return any(Path("/dev", driver).exists() for driver in _DRIVERS)
    return sys.platform == "darwin" or bool(build)
