"""Choosing the fastest way to run a network that agrees with torch in float32."""

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any, TypeVar

import numpy as np

from nearclass._checks import Floats
from nearclass.core.statistics import unit_length
from nearclass.features import compiled, conversion, samples
from nearclass.features.compiled import Compiled
from nearclass.features.preparation import imitation
from nearclass.features.quantisation import quantised
from nearclass.features.runtimes import OpenVino, Precision, Runtime, Torch

Way = TypeVar("Way", bound=Runtime)

# To float32, of each embedding or patch token that is checked.
LEAST_COSINE, LEAST_COSINE_IN_8_BITS = 0.999, 0.995

_LEAST_WEIGHTS = 1_000_000  # a smaller network gains nothing from fewer bits
_LEAST_GAIN = 1.15  # in speed, for which 8 bits' error is accepted

_choosing = threading.Lock()


def fastest(plain: Torch, is_lone: bool) -> Runtime:
    """Return the runtime for one image, or for many."""
    with _choosing:
        if isinstance(chosen := _choose(plain), Torch):
            return chosen
        return _loaded(chosen, plain, is_lone, os.getpid())  # a runtime's threads miss a fork


@lru_cache(maxsize=4)
def _loaded(network: Compiled, plain: Torch, is_lone: bool, _process: int) -> OpenVino:
    return network.runtime(plain, is_lone)


@lru_cache(maxsize=2)  # `JoinedFeatures` runs two networks by turns
def _choose(plain: Torch) -> Compiled | Torch:
    folder = compiled.folder_for(plain) if find_spec("openvino") else None
    if folder and plain.device == "cpu" and (kept := compiled.read(folder)):
        return kept
    if not (plain.network.is_on_gpu or folder):
        return plain
    agrees = partial(_agrees, _directions(plain))
    try:
        if plain.network.is_on_gpu or not folder:
            return _first_that(agrees, [replace(plain, is_half=_can_lose_bits(plain))])
        network = Compiled.of(_converted(plain, agrees))
        _first_that(agrees, [network.runtime(plain, is_lone=True)])  # as later runs will load it
        compiled.keep(network, folder)
        return compiled.read(folder) or network
    except Exception as error:  # tracing and converting raise every kind
        reason = " ".join(str(error).split())[:200] or type(error).__name__
    warnings.warn(
        f"{plain.model} runs on {plain.name}, which is slower. A faster way failed: {reason}. "
        "Set precision to 'float32' to skip the attempt",
        stacklevel=2,
    )
    return plain


def _converted(plain: Torch, agrees: Callable[[Runtime], bool]) -> OpenVino:
    """Return the network in the fastest floats that agree, or in 8 bits if those are faster."""
    graph, is_large = conversion.graph_of(plain.network, plain.use), _can_lose_bits(plain)
    preparation = imitation(plain.network, plain.use, samples.for_checking())

    def way(graph: Any, precision: Precision) -> OpenVino:
        network = conversion.compile_graph(graph, precision.floats)
        return OpenVino(network, precision, preparation, plain)

    def in_floats() -> Iterator[OpenVino]:
        if is_large and (native := conversion.native_floats()) != "f32":
            with suppress(RuntimeError):  # under ONEDNN_MAX_CPU_ISA, it may lack their kernels
                yield way(graph, Precision(native))
        yield way(graph, Precision("f32"))

    best = _first_that(agrees, in_floats())
    if is_large and plain.use.output == "embedding":
        inputs = map(best.prepare, samples.for_calibration())
        pixels = [np.asarray(one["pixel_values"]) for one in inputs]
        with suppress(ValueError, RuntimeError):  # it has no linear layer, or OpenVINO no kernel
            rival = way(quantised(graph, pixels), Precision(is_quantised=True))
            if agrees(rival) and _speedup(rival, best) >= _LEAST_GAIN:
                return rival
    return best


def _first_that(agrees: Callable[[Runtime], bool], runtimes: Iterable[Way]) -> Way:
    for runtime in runtimes:
        if agrees(runtime):
            return runtime
    raise ValueError("its output differs from float32's")


def _can_lose_bits(plain: Torch) -> bool:
    return sum(weights.numel() for weights in plain.network.model.parameters()) >= _LEAST_WEIGHTS


def _directions(runtime: Runtime) -> Floats:
    pending = [runtime.start([runtime.prepare(picture)]) for picture in samples.for_checking()]
    rows = [output.reshape(-1, output.shape[-1]) for wait in pending for output in wait()]
    with np.errstate(all="ignore"):
        return unit_length(np.concatenate(rows))


def _agrees(expected: Floats, runtime: Runtime) -> bool:
    """The cosine is taken as a distance, so that rows of zeros agree too."""
    if (found := _directions(runtime)).shape != expected.shape:
        return False
    is_quantised = isinstance(runtime, OpenVino) and runtime.precision.is_quantised
    least_cosine = LEAST_COSINE_IN_8_BITS if is_quantised else LEAST_COSINE
    return bool((np.sum((found - expected) ** 2, axis=1) <= 2 * (1 - least_cosine)).all())


def _speedup(runtime: Runtime, other: Runtime) -> float:
    """Compare the processor's time, which other programs disturb less than the clock's."""
    inputs = [runtime.prepare(samples.texture())]

    def seconds(one: Runtime) -> float:
        start = time.process_time()
        one.start(inputs)()
        return time.process_time() - start

    ours, theirs = np.min([(seconds(runtime), seconds(other)) for _ in range(5)], axis=0)
    return theirs / max(ours, 1e-9)
