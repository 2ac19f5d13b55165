"""Where a network runs: on a GPU for as long as that works, and else on the processor."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nearclass.core.extras import require, version_of

_DRIVERS = ("nvidiactl", "nvmap", "kfd", "dxg")  # in /dev: NVIDIA, Jetson, AMD, and WSL

_failed: set[tuple[str, str]] = set()  # each network, and a GPU that could not run it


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
