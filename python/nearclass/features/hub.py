"""Loading a Hugging Face model's parts: from this machine, or else from the Hub."""

import hashlib
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nearclass.core.extras import MissingExtraError, require

# Without it, transformers posts the name of a model that has only .bin weights to a service.
_NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"

_loading = threading.Lock()  # two threads would restore each other's settings


def revision_of(name: str, fitted: str | None) -> str:
    """Return a digest of a model's folder, or else its commit: the `fitted` one, if given."""
    if not Path(name).is_dir():
        return fitted or _commit_of(name)
    kinds = ".json", ".safetensors", ".bin"
    if not (files := sorted(path for path in Path(name).iterdir() if path.suffix in kinds)):
        raise ValueError(f"{name} holds no Hugging Face model: it has no config.json")
    revision = _digest_of(*((f.resolve(), f.stat().st_size, f.stat().st_mtime_ns) for f in files))
    if fitted and revision != fitted:
        raise ValueError(f"the network in {name} has changed since fitting: fit again")
    return revision


def load_weights(name: str, revision: str) -> tuple[Any, bool, bool]:
    """Return the whole model, and whether it lacks its pooler, and its text tower.

    A fine-tuned classifier's checkpoint lacks such parts, which loading fills at random.
    """
    model, report = from_pretrained("AutoModel", name, revision, output_loading_info=True)
    missing = sorted(key for key in report["missing_keys"] if "mask_token" not in key)
    has_two_towers = hasattr(model, "vision_model") and hasattr(model, "text_model")
    of_images = [key for key in missing if not has_two_towers or key.startswith("vision_model.")]
    if needed := [key for key in of_images if "pooler" not in key]:
        raise ValueError(f"{name!r} lacks {len(needed)} of its weights, such as {needed[0]}")
    return model, bool(of_images), len(of_images) < len(missing)


def on_device(module: Any, device: str) -> Any:
    """Prepare a module for inference."""
    return module.float().to(device).eval().requires_grad_(False)


def from_pretrained(loader: str, name: str, revision: str, **options: Any) -> Any:
    """Call one of transformers' Auto classes. Code that ships with a model is never run."""
    require("torch", "deep")
    auto, is_folder = getattr(require("transformers", "deep"), loader), Path(name).is_dir()
    options |= {"trust_remote_code": False} | ({} if is_folder else {"revision": revision})
    try:
        with quietly():
            if not is_folder:
                with suppress(Exception):  # a file that is not here yet shows in any way
                    return _whole(auto.from_pretrained(name, local_files_only=True, **options))
            return _whole(auto.from_pretrained(name, **options))
    except Exception as error:
        reason = _in_one_line(error)
        lacking = [p for p in ("torchvision", "timm") if p in reason.lower() and not find_spec(p)]
        if lacking:  # they are not in the extra, since torchvision must match the build of torch
            packages = "timm torchvision" if "timm" in lacking else "torchvision"
            raise MissingExtraError(f"{name!r} needs more: run pip install {packages}") from None
        is_of_transfer = isinstance(error, OSError) or type(error).__module__.startswith("httpx")
        if is_of_transfer and not is_folder:
            raise ValueError(_not_downloaded(name, error)) from None
        what = "a tokenizer" if loader == "AutoTokenizer" else "a vision model"
        raise ValueError(f"{name!r} could not be loaded as {what}: {reason[:400]}") from None


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back transformers' bars, and its report on weights, which `load_weights` judges.

    The bar of a download is the Hub's own, and shows on a terminal.
    """
    logging = require("transformers", "deep").utils.logging
    with _loading, ExitStack() as undo:
        undo.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        hook = logging.set_tqdm_hook(lambda _, args, kwargs: logging.EmptyTqdm(*args, **kwargs))
        undo.callback(logging.set_tqdm_hook, hook)
        if _NO_CONVERSION in os.environ:
            undo.callback(os.environ.update, {_NO_CONVERSION: os.environ[_NO_CONVERSION]})
        undo.callback(os.environ.pop, _NO_CONVERSION)
        os.environ[_NO_CONVERSION] = "1"
        yield


def _commit_of(name: str) -> str:
    """Prefer the commit already on this machine, so that a second run needs no connection."""
    hub = require("huggingface_hub", "deep")
    try:
        config = hub.try_to_load_from_cache(name, "config.json")
        if not isinstance(config, str):
            config = hub.hf_hub_download(name, "config.json")
    except Exception as error:  # the client raises many kinds: bad name, offline, no access
        raise ValueError(f"{name!r} is not a folder. {_not_downloaded(name, error)}") from None
    return Path(config).parent.name


@cache
def _digest_of(*files: tuple[Path, int, int]) -> str:
    """Each file comes with its size and time, so that it is read again only if it changes."""
    total = hashlib.sha256()
    for path, _, _ in files:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                total.update(block)
    return total.hexdigest()[:40]


def _whole(part: Any) -> Any:
    """A tokenizer loads without its vocabulary, and would then read every word as unknown."""
    if hasattr(part, "all_special_tokens") and part.vocab_size <= len(part.all_special_tokens):
        raise FileNotFoundError("its vocabulary is missing")
    return part


def _not_downloaded(name: str, error: Exception) -> str:
    # After that, transformers only guesses at a folder of the same name.
    reason = _in_one_line(_from_hub(error) or error).partition(" If you were trying to load")[0]
    return (
        f"The network {name} is not on this machine, and could not be downloaded from "
        f"Hugging Face: {reason}"
    )


def _from_hub(error: BaseException | None) -> BaseException | None:
    """Return the client's own error, which explains more than those that wrap it."""
    if error is None:
        return None
    is_own = type(error).__module__.startswith("huggingface_hub")
    return _from_hub(error.__cause__ or error.__context__) or (error if is_own else None)


def _in_one_line(error: BaseException) -> str:
    return " ".join(str(error).split())
