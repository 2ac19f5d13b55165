"""Loading from a mock of Hugging Face's Hub. No request leaves the process."""

import hashlib
import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from nearclass.features import DeepFeatures
from nearclass.features.network import load_network
from toy_images import PATTERNS, toy_image
from toy_names import write_clip

torch, client = pytest.importorskip("torch"), pytest.importorskip("huggingface_hub.utils._http")
httpx = getattr(client, "httpx2", None) or client.httpx

NAME, COMMIT = "maker/network", "a" * 40
IMAGES = [toy_image("dots", 0)]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip")


@pytest.fixture
def hub(clip, tmp_path, monkeypatch):
    """Serves `folder` as NAME, unless `refusal` is an error to raise or a response to give."""
    state = SimpleNamespace(folder=clip, refusal=None, requests=[], cache=tmp_path / "hub")

    def answer(request):
        state.requests.append(request)
        if isinstance(state.refusal, Exception):
            raise state.refusal
        if state.refusal:
            return httpx.Response(401, headers=state.refusal)
        file, headers = state.folder / request.url.path.split("/")[-1], {"X-Repo-Commit": COMMIT}
        if not file.is_file():
            return httpx.Response(404, headers=headers | {"X-Error-Code": "EntryNotFound"})
        headers["ETag"] = hashlib.sha256(content := file.read_bytes()).hexdigest()
        return httpx.Response(200, headers=headers, content=content)

    session = httpx.Client(transport=httpx.MockTransport(answer), trust_env=False)
    monkeypatch.setattr(client, "_GLOBAL_CLIENT", session)
    monkeypatch.setattr(client, "_GLOBAL_CLIENT_FACTORY", lambda: session)
    monkeypatch.setattr(client, "close_session", lambda: None)
    monkeypatch.setattr(client.time, "sleep", lambda _: None)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(state.cache))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    load_network.cache_clear()
    return state


def network():
    return DeepFeatures(NAME, precision="float32").fit()


def test_a_network_that_is_on_this_machine_needs_no_connection(hub, clip):
    rows = network().transform(IMAGES)  # which leaves the tokenizer's files on the Hub
    expected = DeepFeatures(clip).encode_names(PATTERNS)
    np.testing.assert_equal(network().encode_names(PATTERNS), expected)
    hub.refusal, hub.requests = httpx.ProxyError("403 Forbidden"), []
    load_network.cache_clear()
    np.testing.assert_equal(network().encode_names(PATTERNS), expected)
    np.testing.assert_array_equal(network().transform(IMAGES), rows)
    assert hub.requests == []


@pytest.mark.parametrize("before", [None, "0"])
def test_bin_weights_are_not_sent_for_conversion(hub, clip, tmp_path, monkeypatch, before):
    from safetensors.torch import load_file

    hub.folder, asked = shutil.copytree(clip, tmp_path / "bin"), []
    torch.save(load_file(clip / "model.safetensors"), hub.folder / "pytorch_model.bin")
    (hub.folder / "model.safetensors").unlink()
    variable = "DISABLE_SAFETENSORS_CONVERSION"
    monkeypatch.setenv(variable, before) if before else monkeypatch.delenv(variable, False)
    monkeypatch.setattr(
        "transformers.modeling_utils.Thread",
        lambda **thread: SimpleNamespace(start=lambda: asked.append(thread)),
    )
    assert network().transform(IMAGES).shape == (1, 12)
    assert asked == []
    assert {request.method for request in hub.requests} == {"GET", "HEAD"}
    assert os.environ.get(variable) == before


def test_loading_draws_no_bar_on_a_terminal_and_leaves_the_callers_own(clip, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    load_network.cache_clear()
    DeepFeatures(clip, precision="float32").transform(IMAGES)
    assert capsys.readouterr().err == ""
    pytest.importorskip("transformers").AutoModel.from_pretrained(clip)
    assert "Loading weights" in capsys.readouterr().err


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize(
    ("refusal", "explanation"),
    [
        ({"X-Error-Code": "GatedRepo", "X-Error-Message": "Accept its terms"}, "Accept its terms"),
        ({"X-Error-Code": "RepoNotFound"}, "Repository Not Found"),
        (httpx.ConnectError("no route"), ""),
        (httpx.ProxyError("403 Forbidden"), ""),
        ("offline", ""),
    ],
)
def test_a_network_that_cannot_be_had_is_explained(
    hub, monkeypatch, refusal, explanation, is_saved
):
    extractor = network() if is_saved else DeepFeatures(NAME)
    shutil.rmtree(hub.cache, ignore_errors=True)
    hub.refusal = refusal
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", refusal == "offline")
    expected = f"{NAME} is not on this machine, and could not be downloaded.*{explanation}"
    with pytest.raises(ValueError, match=expected) as caught:
        extractor.transform(IMAGES)
    assert "local directory" not in str(caught.value)
