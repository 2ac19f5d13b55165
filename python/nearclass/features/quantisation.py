"""A converted network's linear layers in 8 bits.

Weights are rounded once. Activations are rounded as the network runs, each token over its own
range, so that no image is ever clipped. A few channels are far larger than the rest, and would
leave them no levels. So each channel is first centred and scaled, and the weights undo that
(SmoothQuant, Xiao et al. 2023).
"""

from collections import defaultdict
from typing import Any

import numpy as np

from nearclass._checks import Floats
from nearclass.features.conversion import compile_graph, import_openvino

_MIGRATION = 0.6  # SmoothQuant's α: how much of a channel's size moves into the weights
_FLOOR = 0.3  # of the mean size: a channel that is silent in the samples may not be in an image
_TOKENS = 64  # of each sample
_TINY = 1e-12


def quantised(graph: Any, samples: list[Floats]) -> Any:
    """Return a copy of `graph` in 8 bits, smoothed on these inputs. It must have a linear layer."""
    passes = import_openvino("passes")
    folding, graph = passes.Manager(), graph.clone()
    folding.register_pass(passes.ConstantFolding())
    folding.run_passes(graph)
    if not (layers := _linear_layers(graph)):
        raise ValueError("it has no linear layer")
    largest = _largest_weight()
    for source, seen in zip(layers, _activations(graph, [*layers], samples), strict=True):
        weights = [_weights_of(layer) for layer in layers[source]]
        centre, gain = _smoothing(seen, np.concatenate(weights))
        tokens = _Tokens(_ops().multiply(_ops().subtract(source, _const(centre)), _const(gain)))
        for layer, matrix in zip(layers[source], weights, strict=True):
            product = _ops().add(tokens.times(matrix / gain, largest), _const(matrix @ centre))
            layer.output(0).replace(product.output(0))
    graph.validate_nodes_and_infer_types()
    return graph


class _Tokens:
    """Activations as `low + span * level`, where a token's levels are 256 steps from 0 to 1."""

    def __init__(self, values: Any) -> None:
        ops, last = _ops(), _const([-1], np.int64)
        low, high = ops.reduce_min(values, last, True), ops.reduce_max(values, last, True)
        self.span = ops.maximum(ops.subtract(high, low), _const(_TINY))
        # Zero must be a level: after a GELU most values are near it, and their errors would add up.
        step = ops.divide(self.span, _const(255))
        self.low = ops.multiply(ops.round(ops.divide(low, step)), step)
        levels = ops.multiply(ops.subtract(values, self.low), ops.divide(_const(1), self.span))
        *self.leading, width = values.output(0).shape
        image = ops.reshape(levels, _const([1, 1, -1, width], np.int64), False)
        self.levels = _rounded(ops.transpose(image, _const([0, 3, 1, 2], np.int64)))

    def times(self, matrix: Floats, largest: int) -> Any:
        """Return the tokens' product with the rows of `matrix`, rounded to ±`largest`."""
        ops, step = _ops(), np.abs(matrix).max(axis=1).clip(_TINY) / largest
        codes = np.rint(matrix / step[:, None])
        image = ops.transpose(_product(self.levels, codes, step), _const([0, 2, 3, 1], np.int64))
        product = ops.reshape(image, _const([*self.leading, len(matrix)], np.int64), False)
        offset = ops.multiply(self.low, _const(codes.sum(axis=1) * step))
        return ops.add(ops.multiply(product, self.span), offset)


def _rounded(levels: Any) -> Any:
    return _ops().fake_quantize(levels, *map(_const, (0, 1, 0, 1)), 256)


def _product(levels: Any, codes: Floats, step: Floats) -> Any:
    """A 1 × 1 convolution, since without VNNI OpenVINO's 8-bit matrix product is slow."""
    ops, stored = _ops(), _const(codes[:, :, None, None], np.int8)
    kernel = ops.multiply(ops.convert(stored, "f32"), _const(step[:, None, None, None]))
    return ops.convolution(levels, kernel, [1, 1], [0, 0], [0, 0], [1, 1])


def _largest_weight() -> int:
    """Without VNNI, two products are added in 16 bits, which holds them only for 7-bit weights."""
    levels = np.ones((1, 64, 1, 64), np.float32)
    given = _ops().parameter(levels.shape, np.float32)
    product = _product(_rounded(given), np.full((64, 64), 127), np.ones(64))
    found = compile_graph(import_openvino().Model([product], [given]), "f32")(levels)[0]
    return 127 if np.allclose(found, 64 * 127) else 63


def _linear_layers(graph: Any) -> dict[Any, list[Any]]:
    """Return the layers by their input. One that sees a single token gains nothing from 8 bits."""
    layers = defaultdict(list)
    for node in graph.get_ordered_ops():
        if node.get_type_name() == "MatMul" and not node.get_attributes()["transpose_a"]:
            source, weights = node.input_values()
            is_linear = weights.get_node().get_type_name() == "Constant" and len(weights.shape) == 2
            if is_linear and np.prod(list(source.shape)[:-1]) > 1:
                layers[source].append(node)
    return layers


def _weights_of(layer: Any) -> Floats:
    """Return a row for each output."""
    matrix = layer.input_value(1).get_node().data
    return matrix if layer.get_attributes()["transpose_b"] else matrix.T


def _activations(graph: Any, sources: list[Any], samples: list[Floats]) -> list[Floats]:
    """Return some of each source's tokens. All of a large network's would take gigabytes."""
    probe = compile_graph(import_openvino().Model(sources, graph.get_parameters()).clone(), "f32")

    def some(found: Floats) -> Floats:
        tokens = found.reshape(-1, found.shape[-1])
        return tokens[np.linspace(0, len(tokens) - 1, _TOKENS, dtype=int)]

    by_sample = [list(map(some, probe(pixels).to_tuple())) for pixels in samples]
    return [np.concatenate(tokens) for tokens in zip(*by_sample, strict=True)]


def _smoothing(tokens: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return what to subtract from each channel, and then to multiply it by."""
    centre = np.median(tokens, axis=0)
    tokens = tokens - centre
    tokens /= tokens.std(axis=1, keepdims=True).clip(_TINY)  # since each has a range of its own
    return centre, _sizes(weights) ** (1 - _MIGRATION) / _sizes(tokens) ** _MIGRATION


def _sizes(rows: Floats) -> Floats:
    sizes = np.sqrt(np.mean(rows**2, axis=0))
    return sizes + _FLOOR * sizes.mean() + _TINY


def _const(values: Any, dtype: Any = np.float32) -> Any:
    return _ops().constant(np.array(values, dtype, order="C"))


def _ops() -> Any:
    return import_openvino("opset13")
