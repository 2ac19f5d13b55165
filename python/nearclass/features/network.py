"""Running a Hugging Face vision model, whatever the layout of its outputs."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearclass._checks import Floats
from nearclass.core.extras import require
from nearclass.features.cache import Description

if TYPE_CHECKING:
    from PIL.Image import Image

_MAX_ASPECT = 8  # a processor scales the short side up, which would make a thin strip enormous


@dataclass(frozen=True)
class Network:
    """A model with the preprocessing that its authors published."""

    model: Any
    processor: Any
    has_trained_pooler: bool
    projection: Any  # CLIP's last step, into the space that images share with text; or None

    def embed(self, images: list["Image"], projected: bool) -> Floats:
        """Return the pooled output, else the class token, else the mean of the patches."""
        rows = []
        for output in self._run(images):
            pooled = output.get("pooler_output")
            if pooled is None or not self.has_trained_pooler:
                leading, grid = _split_tokens(output["last_hidden_state"])
                pooled = leading[:, 0] if leading.shape[1] else grid.mean(dim=(1, 2))
            if projected and self.projection is not None:
                pooled = self.projection(pooled)
            rows.append(pooled.flatten(1).cpu().numpy())
        return np.concatenate(rows)

    def patches(self, images: list["Image"]) -> list[Description]:
        grids = [
            grid
            for output in self._run(images)
            for grid in _split_tokens(output["last_hidden_state"])[1].cpu().numpy()
        ]
        return [self._describe_grid(*pair) for pair in zip(grids, images, strict=True)]

    def _run(self, images: list["Image"]) -> Iterator[Any]:
        """Yield the outputs of the whole batch, or of each image if their sizes differ."""
        import torch

        pixels = [
            self.processor(images=_not_too_thin(image), return_tensors="pt")["pixel_values"]
            for image in images
        ]
        for batch in [torch.cat(pixels)] if len({one.shape for one in pixels}) == 1 else pixels:
            with torch.inference_mode():
                output = self.model(pixel_values=batch.to(self.model.device))
            yield output

    def _describe_grid(self, grid: Floats, image: "Image") -> Description:
        n_rows, n_columns, width = grid.shape
        y, x = np.mgrid[:n_rows, :n_columns]
        centres = np.column_stack([(x.ravel() + 0.5) / n_columns, (y.ravel() + 0.5) / n_rows])
        tokens = grid.reshape(-1, width)
        tokens = tokens / np.linalg.norm(tokens, axis=1, keepdims=True).clip(1e-12)
        return Description(tokens, 0.5 + (centres - 0.5) * self._seen_share(image))

    def _seen_share(self, image: "Image") -> Floats:
        """Return how much of the width and of the height survives the centre crop."""
        settings = self.processor.to_dict()
        size, crop = (settings.get(key) or {} for key in ("size", "crop_size"))
        if edge := size.get("shortest_edge"):
            resized = np.array(image.size) * edge / min(image.size)
            if settings.get("crop_pct") and edge < 384:  # ConvNeXt's and ResNet's convention
                return edge * settings["crop_pct"] / resized
        else:
            resized = np.array([size.get("width", 1), size.get("height", 1)])
        if not (settings.get("do_center_crop") and crop):
            return np.ones(2)
        return np.minimum(np.array([crop["width"], crop["height"]]) / resized, 1)


@lru_cache(maxsize=1)
def load_network(name: str, revision: str, device: str | None) -> Network:
    """Load a model's image half once per process."""
    processor = from_pretrained("AutoImageProcessor", name, revision, "a vision model")
    model, has_trained_pooler = load_weights(name, revision)
    image_half, projection = (
        getattr(model, "vision_model", model),
        getattr(model, "visual_projection", None),
    )
    return Network(
        on_device(image_half, device),
        processor,
        has_trained_pooler,
        None if projection is None else on_device(projection, device),
    )


def load_weights(name: str, revision: str) -> tuple[Any, bool]:
    """Return the whole model, and whether its pooler was trained."""
    model, report = from_pretrained(
        "AutoModel", name, revision, "a vision model", output_loading_info=True
    )
    # A classifier's checkpoint often lacks the pooler, which is then filled with random numbers.
    untrained = sorted(report["missing_keys"])
    if others := [key for key in untrained if "pooler" not in key and "mask_token" not in key]:
        raise ValueError(f"{name!r} lacks {len(others)} of its weights, such as {others[0]}")
    return model, not any("pooler" in key for key in untrained)


def from_pretrained(loader: str, name: str, revision: str, what: str, **options: Any) -> Any:
    """Call one of transformers' Auto classes. Code that ships with a model is never run."""
    require("torch", "deep")
    transformers = require("transformers", "deep")
    options |= {"trust_remote_code": False} | (
        {} if Path(name).is_dir() else {"revision": revision}
    )
    try:
        with _quietly(transformers.utils.logging):
            return getattr(transformers, loader).from_pretrained(name, **options)
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise ValueError(f"{name!r} could not be loaded as {what}: {reason}") from None


def on_device(module: Any, device: str | None) -> Any:
    """Prepare a module for inference, by default on a GPU if there is one."""
    import torch

    if device is None:
        gpus = {"cuda": torch.cuda, "mps": torch.backends.mps}
        device = next((kind for kind, gpu in gpus.items() if gpu.is_available()), "cpu")
    return module.float().to(device).eval().requires_grad_(False)


@contextmanager
def _quietly(logging: Any) -> Iterator[None]:
    """Hold back the report on weights, which `load_weights` judges, and bars off a terminal."""
    verbosity = logging.get_verbosity()
    hide_bars = logging.is_progress_bar_enabled() and not (sys.stderr and sys.stderr.isatty())
    logging.set_verbosity_error()
    if hide_bars:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if hide_bars:
            logging.enable_progress_bar()


def _split_tokens(hidden: Any) -> tuple[Any, Any]:
    """Return the class and register tokens, and the patches as (n, rows, columns, d)."""
    if hidden.ndim == 4:  # a convolutional network's feature map
        return hidden[:, :0], hidden.permute(0, 2, 3, 1)
    side = math.isqrt(hidden.shape[1])
    n_leading = hidden.shape[1] - side**2
    return hidden[:, :n_leading], hidden[:, n_leading:].unflatten(1, (side, side))


def _not_too_thin(image: "Image") -> "Image":
    longest = _MAX_ASPECT * min(image.size)
    if max(image.size) <= longest and min(image.size) > 4:
        return image
    # Processors also mistake a height of 1 or 3 for the channel axis.
    width, height = (round(min(side, longest) * 64 / min(image.size)) for side in image.size)
    return image.resize((width, height))
