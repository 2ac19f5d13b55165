"""Converting a torch network for OpenVINO, without its telemetry."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from nearclass import _core
from nearclass.core.extras import import_without
from nearclass.features.hub import quietly
from nearclass.features.network import Network, Use, hooked

_CONVERTER = "openvino.tools.ovc"
_MOST_LAYERS = 6  # after the last attention: its projection, a gated perceptron, and a pooler


@cache
def import_openvino(part: str | None = None) -> Any:
    """Import the runtime without the converter tool, whose import reports to its maker."""
    if part:
        return import_module(f"{import_openvino().__name__}.{part}")
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    openvino: Any = import_without("openvino", _CONVERTER)
    # The caller's own code may still ask for it.
    openvino.convert_model = lambda *a, **k: import_module(_CONVERTER).convert_model(*a, **k)
    return openvino


def settings(precision: str, is_lone: bool) -> dict[str, Any]:
    """Give a lone image all cores. Otherwise each takes an image of its own, which is faster."""
    return {
        "INFERENCE_PRECISION_HINT": "f32" if precision == "i8" else precision,  # of its floats
        "PERFORMANCE_HINT": "LATENCY" if is_lone else "THROUGHPUT",
        "INFERENCE_NUM_THREADS": _core.config()["threads"],
        "ENABLE_CPU_PINNING": False,  # several workers would all pin to the same cores
    }


def native_floats() -> str:
    """Return the processor's fastest kind of float, such as bf16."""
    return import_openvino().Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()


def compile_graph(graph: Any, precision: str) -> Any:
    """Compile for one thread, whose time tells what an image costs when all cores are busy."""
    one_thread = settings(precision, is_lone=True) | {"INFERENCE_NUM_THREADS": 1}
    return import_openvino().Core().compile_model(graph, "CPU", one_thread)


def graph_of(network: Network, use: Use) -> Any:
    """Return the network as a graph that takes one image's pixels."""
    import torch

    example = network.fixed_inputs(use)
    noise = np.random.default_rng(0).standard_normal(example["pixel_values"].shape, np.float32)
    pixels = torch.from_numpy(noise)  # in which no two patches are alike

    def forward(pixel_values: Any) -> Any:
        return network.forward(example | {"pixel_values": pixel_values}, use)

    with quietly(), only_what_counts(network.model, lambda: forward(pixels)):
        return convert([network.model, network.projection], forward, pixels)


def convert(modules: list[Any], forward: Any, pixels: Any) -> Any:
    """Trace `forward`, which runs `modules`, into a graph for inputs of the shape of `pixels`."""
    import torch

    openvino = import_openvino()
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    traced: Any = torch.nn.Module()
    traced.parts, traced.forward = torch.nn.ModuleList(modules), forward
    frontend = openvino.frontend.FrontEndManager().load_by_framework("pytorch")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of values that become constants, which the check covers
        decoder = TorchScriptPythonDecoder(
            traced, example_input=(pixels,), trace_kwargs={"check_trace": False}
        )
        graph = frontend.convert(frontend.load(decoder))
    graph.reshape({0: list(pixels.shape)})
    return graph


@contextmanager
def only_what_counts(model: Any, run: Callable[[], Any]) -> Iterator[None]:
    """Give only the first token to as many of the last layers as leave `run()` as it was.

    After the last attention, tokens no longer meet. So where the output is the class token, three
    quarters of the last block need not see the patches.
    """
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
