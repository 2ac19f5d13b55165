"""Linear layers in 8 bits, against the same product in float64."""

import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

from nearclass.features.conversion import compile_graph, import_openvino
from nearclass.features.quantisation import quantised

pytestmark = pytest.mark.skipif(not find_spec("openvino"), reason="no OpenVINO")

WIDTH = 96


def in_8_bits(weights, samples, is_transposed=True):
    ops = import_openvino("opset13")
    given = ops.parameter(samples[0].shape, np.float32)
    stored = ops.constant(np.array(weights if is_transposed else weights.T, "f4", order="C"))
    graph = import_openvino().Model([ops.matmul(given, stored, False, is_transposed)], [given])
    return compile_graph(quantised(graph, list(np.float32(samples))), "f32")


def errors(compiled, weights, tokens):
    """Return each token's error, as a share of its output."""
    expected = tokens @ weights.T
    lengths = np.linalg.norm([compiled(np.float32(tokens))[0] - expected, expected], axis=-1)
    return lengths[0] / lengths[1]


@pytest.mark.parametrize("is_transposed", [True, False])
@pytest.mark.parametrize("leading", [(1, 50), (50, 1), (1, 5, 7), (30,)])
def test_the_product_is_in_8_bits_and_near_the_true_one(leading, is_transposed):
    rng = np.random.default_rng(0)
    weights, (tokens, *samples) = (
        rng.normal(size=(40, WIDTH)),
        rng.normal(size=(5, *leading, WIDTH)),
    )
    found = errors(in_8_bits(weights, samples, is_transposed), weights, tokens)
    assert 0.002 < found.min() < found.max() < 0.03


def test_huge_channels_leave_the_others_their_levels():
    rng = np.random.default_rng(0)
    weights, inputs = rng.normal(size=(40, WIDTH)), rng.normal(size=(5, 1, 50, WIDTH))
    inputs[..., 0] += 500
    inputs[..., 1] *= 100
    weights[:, :2] /= 500
    assert errors(in_8_bits(weights, inputs[1:]), weights, inputs[0]).max() < 0.05


def test_tokens_unlike_the_samples_are_not_clipped():
    rng = np.random.default_rng(0)
    weights, (tokens, *samples) = rng.normal(size=(40, WIDTH)), rng.normal(size=(5, 1, 50, WIDTH))
    for sample in samples:
        sample[..., :20] = 0
    compiled = in_8_bits(weights, samples)
    assert errors(compiled, weights, tokens * np.logspace(0, 6, 50)[:, None]).max() < 0.04
    np.testing.assert_allclose(compiled(0 * tokens)[0], 0, atol=0.05)


def test_the_largest_sums_do_not_saturate():
    tokens = np.ones((1, 50, WIDTH))
    tokens[..., 0] = 0
    weights, samples = np.ones((40, WIDTH)), np.zeros((1, 1, 50, WIDTH))
    assert errors(in_8_bits(weights, samples), weights, tokens).max() < 0.01


def test_nor_do_they_on_a_processor_without_vnni():
    limits = dict.fromkeys(("OV_CPU_MAX_ISA", "ONEDNN_MAX_CPU_ISA"), "AVX2")
    test = f"{__file__}::test_the_largest_sums_do_not_saturate"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", test]
    environment = os.environ | limits | {"PYTEST_ADDOPTS": ""}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "1 passed" in run.stdout, run.stdout


def test_a_single_token_stays_in_floats():
    with pytest.raises(ValueError, match="no linear layer"):
        in_8_bits(np.ones((4, WIDTH)), np.ones((1, 1, 1, WIDTH)))
