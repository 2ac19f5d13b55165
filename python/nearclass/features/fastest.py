"""Choosing the fastest way to run a network that agrees with torch in float32, and keeping it."""

import json
import os
import threading
import time
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearclass import _core
from nearclass._checks import Floats
from nearclass._version import __version__
from nearclass.core.extras import version_of
from nearclass.core.statistics import unit_length
from nearclass.features import cache, conversion
from nearclass.features.framing import Crop, Preparation
from nearclass.features.quantisation import quantised
from nearclass.features.runtimes import OpenVino, Runtime, Torch, run

if TYPE_CHECKING:
    from PIL.Image import Image

Way = TypeVar("Way", bound=Runtime)
Kept = NDArray[np.uint8]  # a header of JSON, what OpenVINO compiled, and their CRC-32

# To float32, of each embedding or patch token that is checked.
LEAST_COSINE, LEAST_COSINE_IN_8_BITS = 0.999, 0.995

_LEAST_WEIGHTS = 1_000_000  # a smaller network gains nothing from fewer bits
_LEAST_GAIN = 1.15  # in speed, for which 8 bits' error is accepted
_LIMITS = ("OV_CPU_MAX_ISA", "ONEDNN_MAX_CPU_ISA")  # which make a processor act as an older one
_HEADER = 4096  # bytes
_SOUND = 0x2144DF1C  # the CRC-32 of any bytes that end with their own

_choosing = threading.Lock()


def fastest(plain: Torch, is_lone: bool) -> Runtime:
    """Return the runtime for one image, or for many."""
    with _choosing:
        return _loaded(plain, is_lone, os.getpid())  # a runtime's threads miss a fork


@lru_cache(maxsize=4)
def _loaded(plain: Torch, is_lone: bool, _process: int) -> Runtime:
    chosen = _choose(plain)
    return chosen if isinstance(chosen, Torch) else _imported(chosen, plain, is_lone)


@lru_cache(maxsize=2)  # `JoinedFeatures` runs two networks by turns
def _choose(plain: Torch) -> Kept | Torch:
    path = _path_for(plain) if find_spec("openvino") else None
    if path and plain.device == "cpu" and (kept := _read(path)) is not None:
        return kept
    if not (plain.network.is_on_gpu or path):
        return plain
    checked = partial(_checked, _directions(plain))
    try:
        if plain.network.is_on_gpu or not path:
            return checked(replace(plain, is_half=_can_lose_bits(plain)))
        network = _exported(_converted(plain, checked))
        checked(_imported(network, plain, is_lone=True))  # as later runs will load it
    except Exception as error:  # tracing and converting raise every kind
        reason = " ".join(str(error).split())[:200] or type(error).__name__
        warnings.warn(
            f"{plain.model} runs on torch in float32, which is slower. A faster way failed: "
            f"{reason}. Set precision to 'float32' to skip the attempt",
            stacklevel=2,
        )
        return plain
    with suppress(OSError), cache.writing(path) as file:  # or else the next run converts again
        file.write(network.data)
    return network if (kept := _read(path)) is None else kept


def _converted(plain: Torch, checked: Callable[[OpenVino], OpenVino]) -> OpenVino:
    """Return the network in the fastest floats that agree, or in 8 bits if those are faster."""
    graph, is_large = conversion.graph_of(plain.network, plain.use), _can_lose_bits(plain)
    preparation = plain.network.framing.imitation(plain.use.crop, _pictures_to_check())

    def way(graph: Any, precision: str) -> OpenVino:
        compiled = conversion.compile_graph(graph, precision)
        return checked(OpenVino(compiled, precision, preparation, plain))

    # A way may differ, find no linear layer, or lack its kernels, as under ONEDNN_MAX_CPU_ISA.
    best, if_it_works = None, suppress(ValueError, RuntimeError)
    if is_large and (native := conversion.native_floats()) != "f32":
        with if_it_works:
            best = way(graph, native)
    best = best or way(graph, "f32")
    if is_large and plain.use.output == "embedding":
        pixels = [np.asarray(best.prepare(one)["pixel_values"]) for one in _pictures_to_calibrate()]
        with if_it_works:
            if _speedup(rival := way(quantised(graph, pixels), "i8"), best) >= _LEAST_GAIN:
                return rival
    return best


def _can_lose_bits(plain: Torch) -> bool:
    return sum(weights.numel() for weights in plain.network.model.parameters()) >= _LEAST_WEIGHTS


def _directions(runtime: Runtime) -> Floats:
    outputs = run(runtime, map(runtime.prepare, _pictures_to_check()))
    rows = [output.reshape(-1, output.shape[-1]) for output in outputs]
    with np.errstate(all="ignore"):
        return unit_length(np.concatenate(rows))


def _checked(expected: Floats, runtime: Way) -> Way:
    """Return it if it agrees. The cosine is taken as a distance, so that rows of zeros do too."""
    is_quantised = isinstance(runtime, OpenVino) and runtime.precision == "i8"
    most = 2 * (1 - (LEAST_COSINE_IN_8_BITS if is_quantised else LEAST_COSINE))
    found = _directions(runtime)
    if found.shape == expected.shape and np.square(found - expected).sum(axis=1).max() <= most:
        return runtime
    raise ValueError("its output differs from float32's")


def _speedup(runtime: Runtime, other: Runtime) -> float:
    """Compare the processor's time, which other programs disturb less than the clock's."""
    inputs = [runtime.prepare(_pictures_to_check()[0])]

    def seconds(one: Runtime) -> float:
        start = time.process_time()
        one.start(inputs)()
        return time.process_time() - start

    ours, theirs = np.min([(seconds(runtime), seconds(other)) for _ in range(5)], axis=0)
    return theirs / max(ours, 1e-9)


def _pictures_to_calibrate() -> list["Image"]:
    """Return a scene and an object, as users' pictures come: whole, grey, tiny, and on white.

    None is a user's, so an image's features never depend on which others came first.
    """
    from PIL.ImageOps import expand

    return [
        variant
        for photo in _photographs()
        for variant in (
            photo,
            photo.crop((200, 150, 400, 350)).convert("L").convert("RGB"),
            photo.crop((400, 300, 464, 364)),
            expand(photo.crop((170, 80, 450, 360)), 140, "white"),
        )
    ]


def _pictures_to_check() -> list["Image"]:
    """Return a texture, and a tall and a wide picture that calibration did not see as such."""
    from PIL.Image import Resampling, fromarray

    colours = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
    texture = fromarray(colours).resize((320, 240), Resampling.NEAREST)
    scene, flower = _photographs()
    return [texture, scene.crop((60, 20, 330, 425)), flower.crop((100, 90, 601, 331))]


def _photographs() -> list["Image"]:
    from PIL.Image import fromarray
    from sklearn.datasets import load_sample_images

    return [fromarray(pixels) for pixels in load_sample_images().images]


def _path_for(plain: Torch) -> Path:
    """Name a file by all that the output depends on. Several machines may share a cache."""
    core = conversion.import_openvino().Core()
    cpu = [core.get_property("CPU", p) for p in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    machine = cpu, _core.config()["simd_supported"], [os.environ.get(limit) for limit in _LIMITS]
    libraries = [version_of(package, "deep") for package in ("openvino", "torch", "transformers")]
    networks = cache.Cache("OpenVINO", {"machine": machine, "versions": [__version__, *libraries]})
    return networks.path(cache.digest(f"{plain.revision} {plain.use}".encode()), ".nearclass")


def _exported(runtime: OpenVino) -> Kept:
    content = bytearray(json.dumps([runtime.precision, runtime.preparation]).ljust(_HEADER), "utf8")
    content += runtime.compiled.export_model().getbuffer()
    content += zlib.crc32(content).to_bytes(4, "little")
    return np.frombuffer(content, np.uint8)


def _imported(kept: Kept, plain: Torch, is_lone: bool) -> OpenVino:
    precision, fields = json.loads(kept[:_HEADER].tobytes())
    openvino = conversion.import_openvino()
    blob = openvino.Tensor(kept[_HEADER:-4], shared_memory=True)
    compiled = openvino.Core().import_model(blob, "CPU", conversion.settings(precision, is_lone))
    compiled.blob = blob  # which it borrows
    preparation = fields and Preparation(Crop(*fields[0]), *fields[1:])
    return OpenVino(compiled, precision, preparation, plain)


def _read(path: Path) -> Kept | None:
    """Return the kept network, or None if it is missing or damaged."""
    with suppress(OSError, ValueError):
        kept = np.memmap(path, mode="c")
        if len(kept) > _HEADER and zlib.crc32(kept.data) == _SOUND:
            cache.mark_used(path)
            return kept
    return None
