"""The fast ways to run a network, against plain torch."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nearclass as nc
from nearclass.cli import main
from nearclass.features import DeepFeatures, conversion, fastest, runtimes
from nearclass.features.conversion import only_what_counts
from nearclass.features.network import Network, Use, load_network
from toy_images import PATTERNS, forget_networks, toy_image, write_domain, write_network

torch = pytest.importorskip("torch")
IMAGES = [toy_image(PATTERNS[seed % 3], seed)[: 96 - seed] for seed in range(21)]


@pytest.fixture
def network(tmp_path):
    conversion.import_openvino() if fastest.find_spec("openvino") else pytest.skip("no OpenVINO")
    return write_network(tmp_path / "network")


def runtime_of(extractor):
    runtime = extractor._runtimes("cpu", is_lone=False)[1]
    if isinstance(runtime, runtimes.Torch):
        return f"torch in float{16 if runtime.is_half else 32}"
    return f"OpenVINO in {runtime.precision.replace('f', 'float').replace('i8', '8 bits')}"


def assert_as_plain(folder, **options):
    """Start as a new process would, and return the name of the runtime."""
    forget_networks()
    fast, plain = (DeepFeatures(folder, precision=p, **options) for p in ("auto", "float32"))
    np.testing.assert_allclose(fast.transform(IMAGES), plain.transform(IMAGES), atol=1e-4)
    assert runtime_of(plain) == "torch in float32"
    return runtime_of(fast)


@pytest.mark.parametrize("output", ["embedding", "patches"])
def test_a_network_is_converted_once(network, output, monkeypatch):
    assert assert_as_plain(network, output=output) == "OpenVINO in float32"
    monkeypatch.setattr(conversion, "convert", None)
    assert assert_as_plain(network, output=output) == "OpenVINO in float32"


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: bytes(4),
        lambda b: b.replace(b"-1.0", b"-2.0", 1),  # the value of black
        lambda b: b[:5000],
        lambda b: b[:9000] + bytes([b[9000] ^ 1]) + b[9001:],
    ],
)
def test_a_damaged_conversion_is_made_again(network, cache_folder, damage):
    assert_as_plain(network)
    (file,) = cache_folder.glob("OpenVINO-*/*/*")
    forget_networks()  # which unmaps it
    sound = file.read_bytes()
    file.unlink()
    file.write_bytes(damaged := damage(sound))
    assert damaged != sound
    assert assert_as_plain(network) == "OpenVINO in float32"
    assert file.read_bytes() != damaged


def test_a_cache_that_cannot_be_written_only_costs_time(network, cache_folder):
    cache_folder.write_text("a file")
    assert assert_as_plain(network) == "OpenVINO in float32"


def test_a_network_that_is_evicted_still_runs(network, cache_folder, monkeypatch):
    monkeypatch.setenv("NEARCLASS_CACHE_GB", "0")
    assert assert_as_plain(network) == "OpenVINO in float32"
    assert not list(cache_folder.glob("OpenVINO-*/*/*"))


def test_loading_a_network_counts_as_a_use(network, cache_folder):
    assert_as_plain(network)
    (file,) = cache_folder.glob("OpenVINO-*/*/*")
    os.utime(file, (0, 0))
    assert_as_plain(network)
    assert file.stat().st_mtime > 0


def test_a_network_that_cannot_be_converted_runs_on_torch_and_says_so(network, monkeypatch):
    def refuse(*_):
        raise RuntimeError("no rule for this operation")

    monkeypatch.setattr(conversion, "convert", refuse)
    with pytest.warns(UserWarning, match="runs on torch in float32.*no rule for this") as caught:
        assert assert_as_plain(network) == "torch in float32"
    assert len(caught) == 1


def test_a_conversion_that_gives_other_numbers_is_not_trusted(network, monkeypatch):
    forward = Network.forward

    def past_the_tracer(self, batch, use):  # which takes these pixels for a constant
        return forward(self, {"pixel_values": torch.tensor(batch["pixel_values"].tolist())}, use)

    monkeypatch.setattr(Network, "forward", past_the_tracer)
    with pytest.warns(UserWarning, match="its output differs from float32's"):
        assert assert_as_plain(network) == "torch in float32"


def test_blank_images_do_not_pass_a_faulty_conversion(network, monkeypatch):
    convert = conversion.convert

    def mirrored(modules, forward, pixels):
        return convert(modules, lambda given: forward(given.flip(-1)), pixels)

    monkeypatch.setattr(conversion, "convert", mirrored)
    with pytest.warns(UserWarning, match="its output differs from float32's"):
        DeepFeatures(network, output="patches").transform([np.zeros((40, 40), "u1")] * 2)


def mirrored_graph(graph):
    """Return a copy that sees each picture the other way round."""
    ops, graph = conversion.import_openvino("opset13"), graph.clone()
    pixels = graph.get_parameters()[0].output(0)
    readers = pixels.get_target_inputs()
    mirrored = ops.slice(pixels, [-1], [-1000], [-1], [3])
    for reader in readers:
        reader.replace_source_output(mirrored.output(0))
    return graph


@pytest.mark.parametrize("fault", ["differs", "no kernel"])
def test_too_few_bits_give_way_to_float32(network, monkeypatch, fault):
    compile_graph = conversion.compile_graph

    def faulty(graph, floats):
        if floats != "f32" and fault == "no kernel":
            raise RuntimeError("could not create a primitive")
        return compile_graph(graph if floats == "f32" else mirrored_graph(graph), "f32")

    monkeypatch.setattr(fastest, "_LEAST_WEIGHTS", 0)
    monkeypatch.setattr(conversion, "native_floats", lambda: "bf16")
    monkeypatch.setattr(conversion, "compile_graph", faulty)
    assert assert_as_plain(network, output="patches") == "OpenVINO in float32"


@pytest.mark.parametrize(
    ("speedup", "agrees", "output", "expected"),
    [
        (2, True, "embedding", "8 bits"),
        (1, True, "embedding", "float32"),
        (2, False, "embedding", "float32"),
        (2, True, "patches", "float32"),
    ],
)
def test_8_bits_must_be_faster_and_agree(network, monkeypatch, speedup, agrees, output, expected):
    monkeypatch.setattr(fastest, "_LEAST_WEIGHTS", 0)
    monkeypatch.setattr(conversion, "native_floats", lambda: "f32")
    monkeypatch.setattr(fastest, "_speedup", lambda *_: speedup)
    if not agrees:
        monkeypatch.setattr(fastest, "LEAST_COSINE_IN_8_BITS", 1 - 1e-7)
    extractor = DeepFeatures(network, output=output)
    assert runtime_of(extractor) == f"OpenVINO in {expected}"
    plain = DeepFeatures(network, output=output, precision="float32").transform(IMAGES)
    np.testing.assert_allclose(extractor.transform(IMAGES), plain, atol=0.02)


def test_a_kept_network_runs_in_the_floats_that_were_checked(network, monkeypatch):
    """Left to itself, OpenVINO would load it in the processor's fastest."""
    asked, settings = [], conversion.settings
    assert_as_plain(network)
    monkeypatch.setattr(conversion, "native_floats", lambda: "bf16")
    monkeypatch.setattr(conversion, "settings", lambda *a: asked.append(settings(*a)) or asked[-1])
    assert_as_plain(network)
    assert {one["INFERENCE_PRECISION_HINT"] for one in asked} == {"f32"}


def test_a_network_that_cannot_be_loaded_again_runs_on_torch(network, cache_folder, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("cannot import")

    monkeypatch.setattr(fastest, "_imported", refuse)
    with pytest.warns(UserWarning, match="runs on torch in float32.*cannot import"):
        assert assert_as_plain(network) == "torch in float32"
    assert not list(cache_folder.glob("OpenVINO-*"))


def test_a_lone_image_gets_the_features_that_it_gets_among_others(network):
    alone = [DeepFeatures(network).transform([image])[0] for image in IMAGES[:3]]
    np.testing.assert_allclose(alone, DeepFeatures(network).transform(IMAGES[:3]), atol=1e-6)


def test_an_overflow_is_redone_in_float32(network, monkeypatch):
    monkeypatch.setattr(runtimes.OpenVino, "start", lambda *_: lambda: [np.full(16, np.nan)])
    monkeypatch.setattr(fastest, "_checked", lambda _, runtime: runtime)
    assert assert_as_plain(network) == "OpenVINO in float32"


def test_a_gpu_runs_in_half_precision_and_redoes_what_overflows(tmp_path, monkeypatch):
    """The processor stands in for the GPU."""
    folder, forward = write_network(tmp_path / "network"), Network.forward

    def overflowing(self, batch, use):
        output = forward(self, batch, use)
        if torch.is_autocast_enabled("cpu") and len(output) > 3:
            output[3] = np.inf
        return output

    monkeypatch.setattr(Network, "is_on_gpu", True)
    monkeypatch.setattr(Network, "forward", overflowing)
    monkeypatch.setattr(fastest, "_LEAST_WEIGHTS", 0)
    found = DeepFeatures(folder).transform(IMAGES)
    expected = DeepFeatures(folder, precision="float32").transform(IMAGES)
    assert runtime_of(DeepFeatures(folder)) == "torch in float16"
    np.testing.assert_allclose(found, expected, atol=0.02)
    is_exact = np.abs(found - expected).max(axis=1) < 3e-6
    assert np.flatnonzero(is_exact).tolist() == [3, 19]


@pytest.mark.parametrize(("output", "n_spared"), [("embedding", 3), ("patches", 0)])
def test_only_a_class_token_spares_the_last_layers(tmp_path, output, n_spared):
    network = load_network(str(write_network(tmp_path / "network")), "any", "cpu")
    inputs, n_tokens = network.inputs(nc.io.read_image(IMAGES[0]), Use("patches")), []
    for layer in network.model.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(lambda _, __, out: n_tokens.append(out.shape[1:-1]))

    def run():
        n_tokens.clear()
        return network.forward(inputs, Use(output))

    expected = run()
    with only_what_counts(network.model, run):
        np.testing.assert_allclose(run(), expected, atol=1e-5)
        assert n_tokens.count((1,)) == n_spared
    run()
    assert (1,) not in n_tokens


def test_sparing_the_last_layers_leaves_other_threads_alone(tmp_path):
    network = load_network(str(write_network(tmp_path / "network")), "any", "cpu")
    inputs = network.inputs(nc.io.read_image(IMAGES[0]), Use("patches"))
    expected = network.forward(inputs, Use("patches"))
    sparing = only_what_counts(network.model, lambda: network.forward(inputs, Use("embedding")))
    with sparing, ThreadPoolExecutor(1) as other:
        assert other.submit(network.forward, inputs, Use("patches")).result().equal(expected)


def test_unusable_images_keep_their_places_while_others_run(network):
    images = [b"no", IMAGES[0], b"no", b"no", *IMAGES[1:], b"no"]
    found = DeepFeatures(network).extract(images)
    assert list(found.problems) == [0, 2, 3, len(images) - 1]
    np.testing.assert_array_equal(found.features, DeepFeatures(network).transform(IMAGES))


def test_nothing_is_sent_anywhere(network):
    program = f"""if True:
        import sys, numpy as np, nearclass as nc
        nc.features.fastest._LEAST_WEIGHTS = 0  # so that it is quantised too
        events = []
        sys.addaudithook(lambda event, _: event == "socket.connect" and events.append(event))
        nc.features.DeepFeatures({str(network)!r}).transform([np.eye(40, dtype="u1")])
        tools = [name for name in sys.modules if "telemetry" in name and "openvino" in name]
        print(events, tools, callable(sys.modules["openvino"].convert_model))
    """
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout.strip() == "[] [] True", run.stderr


def test_the_command_line_keeps_the_precision_and_mixes_both(network, tmp_path):
    photos, model, file = write_domain(tmp_path / "p", 2), tmp_path / "m.npz", tmp_path / "e.npz"
    for words in (
        ["fit", photos, "--features", network, "--precision", "float32", "-o", model],
        ["embed", photos, "--features", network, "-o", file],
        ["predict", model, file],
    ):
        assert main(list(map(str, words))) == 0
    assert nc.load(model).extractor_.precision == "float32"
    with pytest.raises(ValueError, match="precision must be one of"):
        DeepFeatures(network, precision="int8").fit()


def test_dinov2_agrees_with_float32(data_dir):
    paths = nc.io.list_images(data_dir / "office_caltech/webcam").paths[::50]
    fast, plain = (DeepFeatures(precision=p).transform(paths) for p in ("auto", "float32"))
    lengths = np.linalg.norm(fast, axis=1) * np.linalg.norm(plain, axis=1)
    in_8_bits = runtime_of(DeepFeatures()) == "OpenVINO in 8 bits"
    assert (np.sum(fast * plain, axis=1) / lengths).min() >= (0.995 if in_8_bits else 0.999)
