"""Running a Hugging Face vision model, whatever the layout of its outputs."""

import inspect
import math
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearclass._checks import Floats
from nearclass.core.extras import MissingExtraError, require
from nearclass.features.cache import Description
from nearclass.features.tokens import Grid, split_tokens, watching_patches

if TYPE_CHECKING:
    from PIL.Image import Image

Inputs = dict[str, Any]  # tensors, by the names that the model takes

_MAX_ASPECT = 8  # a processor scales the short side up, which would make a thin strip enormous
_POOLER_BIAS = re.compile(r"\bpooler\.(dense\.)?bias$")


class Untrained(NamedTuple):
    """A fine-tuned classifier's checkpoint lacks some parts, which loading fills at random.

    Saving that model again stores them, so its pooler is then there, but random.
    """

    no_pooler: bool
    random_pooler: bool
    no_text: bool


class Use(NamedTuple):
    """Which output is wanted. `Weights` explains the last two, which concern embeddings."""

    output: str
    projected: bool = True
    any_pooler: bool = False


@dataclass(frozen=True, eq=False)
class Network:
    """A model with the preprocessing that its authors published."""

    name: str
    revision: str
    model: Any
    processor: Any
    untrained: Untrained
    projection: Any  # CLIP's last step, into the space that images share with text; or None
    runtimes: dict[Any, Any] = field(default_factory=dict)  # the fastest, once it is checked

    @property
    def is_on_gpu(self) -> bool:
        return self.model.device.type != "cpu"

    def forward(self, batch: Inputs, use: Use) -> Any:
        """Return the patches; or the pooled output, else the class token, else their mean."""
        with watching_patches(self.model) as grids:
            output = self.model(**{k: v.to(self.model.device) for k, v in batch.items()})
        if stated := _stated_grid(batch):  # the rest is padding
            output["last_hidden_state"] = output["last_hidden_state"][:, : math.prod(stated)]
        first_grid = stated or next(iter(grids), None)
        if use.output == "patches":
            return split_tokens(output, self.model.config, first_grid)[1]
        pooled, untrained = output.get("pooler_output"), self.untrained
        if (
            pooled is None
            or untrained.no_pooler
            or (untrained.random_pooler and not use.any_pooler)
        ):
            leading, grid = split_tokens(output, self.model.config, first_grid)
            pooled = leading[:, 0] if leading.shape[1] else grid.mean(dim=(1, 2))
        if use.projected and self.projection is not None:
            pooled = self.projection(pooled)
        return pooled.flatten(1)

    def fixed_inputs(self) -> Inputs:
        """Return the inputs for a blank image, if only their pixels' values depend on the image."""
        from PIL.Image import new

        wide, tall = (self.inputs(new("RGB", size)) for size in ((96, 64), (64, 128)))
        if not all(wide[name].equal(tall[name]) for name in wide):
            raise ValueError("its input follows the shape of each image")
        return wide

    def inputs(self, image: "Image") -> Inputs:
        """Return all that the processor gives and the model takes."""
        import torch

        given = dict(self.processor(images=_not_too_thin(image), return_tensors="pt"))
        taken, config = inspect.signature(self.model.forward).parameters, self.model.config
        if "pixel_attention_mask" in given and "pixel_attention_mask" not in taken:
            given["attention_mask"] = given["pixel_attention_mask"]
        if "noise" in taken:  # ViT-MAE sorts its patches by this, which is random by default
            n_patches = math.prod(n // config.patch_size for n in given["pixel_values"].shape[-2:])
            given["noise"] = torch.arange(n_patches, dtype=torch.float32)[None]
        return {name: value for name, value in given.items() if name in taken}

    def describe_grid(self, grid: Floats, size: tuple[int, int]) -> Description:
        """Return the patches of an image of this width and height, as unit vectors."""
        n_rows, n_columns, width = grid.shape
        y, x = np.mgrid[:n_rows, :n_columns]
        centres = np.column_stack([(x.ravel() + 0.5) / n_columns, (y.ravel() + 0.5) / n_rows])
        tokens = grid.reshape(-1, width)
        tokens = tokens / np.linalg.norm(tokens, axis=1, keepdims=True).clip(1e-12)
        return Description(tokens, 0.5 + (centres - 0.5) * self._seen_share(size))

    def _seen_share(self, image_size: tuple[int, int]) -> Floats:
        """Return how much of the width and of the height survives the centre crop."""
        settings = self.processor.to_dict()
        size, crop = (settings.get(key) or {} for key in ("size", "crop_size"))
        if edge := size.get("shortest_edge"):
            resized = np.array(image_size) * edge / min(image_size)
            if settings.get("crop_pct") and edge < 384:  # ConvNeXt's and ResNet's convention
                return edge * settings["crop_pct"] / resized
        else:
            resized = np.array([size.get("width", 1), size.get("height", 1)])
        if not (settings.get("do_center_crop") and crop):
            return np.ones(2)
        return np.minimum(np.array([crop["width"], crop["height"]]) / resized, 1)


@lru_cache(maxsize=2)  # `JoinedFeatures` runs two by turns
def load_network(name: str, revision: str, device: str | None) -> Network:
    """Load a model's image half once per process."""
    processor = from_pretrained("AutoImageProcessor", name, revision, "a vision model")
    model, untrained = load_weights(name, revision)
    projection = None if untrained.no_text else getattr(model, "visual_projection", None)
    if hasattr(model.config, "mask_ratio"):  # ViT-MAE drops patches even when it is not training
        model.config.mask_ratio = 0.0
    return Network(
        name,
        revision,
        on_device(getattr(model, "vision_model", model), device),
        processor,
        untrained,
        None if projection is None else on_device(projection, device),
    )


def load_weights(name: str, revision: str) -> tuple[Any, Untrained]:
    """Return the whole model, and which of its parts hold only random numbers."""
    model, report = from_pretrained(
        "AutoModel", name, revision, "a vision model", output_loading_info=True
    )
    missing = sorted(key for key in report["missing_keys"] if "mask_token" not in key)
    has_two_towers = hasattr(model, "vision_model") and hasattr(model, "text_model")
    of_images = [key for key in missing if not has_two_towers or key.startswith("vision_model.")]
    if needed := [key for key in of_images if "pooler" not in key]:
        raise ValueError(f"{name!r} lacks {len(needed)} of its weights, such as {needed[0]}")
    # A layer's bias starts at zero, and no training leaves it there.
    biases = [bias for key, bias in model.named_parameters() if _POOLER_BIAS.search(key)]
    is_random = any(not bias.any() for bias in biases)
    return model, Untrained(bool(of_images), is_random, len(of_images) < len(missing))


def from_pretrained(loader: str, name: str, revision: str, what: str, **options: Any) -> Any:
    """Call one of transformers' Auto classes. Code that ships with a model is never run."""
    require("torch", "deep")
    transformers = require("transformers", "deep")
    options |= {"trust_remote_code": False} | (
        {} if Path(name).is_dir() else {"revision": revision}
    )
    try:
        with quietly():
            return getattr(transformers, loader).from_pretrained(name, **options)
    except Exception as error:
        reason = " ".join(str(error).split())
        lacking = [
            lib for lib in ("torchvision", "timm") if lib in reason.lower() and not find_spec(lib)
        ]
        if lacking:  # they are not in the extra, since torchvision must match the build of torch
            packages = "timm torchvision" if "timm" in lacking else "torchvision"
            raise MissingExtraError(f"{name!r} needs more: run pip install {packages}") from None
        raise ValueError(f"{name!r} could not be loaded as {what}: {reason[:400]}") from None


def on_device(module: Any, device: str | None) -> Any:
    """Prepare a module for inference, by default on a GPU if there is one."""
    import torch

    if device is None:
        gpus = {"cuda": torch.cuda, "mps": torch.backends.mps}
        device = next((kind for kind, gpu in gpus.items() if gpu.is_available()), "cpu")
    return module.float().to(device).eval().requires_grad_(False)


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back the report on weights, which `load_weights` judges, and bars off a terminal."""
    logging = require("transformers", "deep").utils.logging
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


def stacked(inputs: list[Inputs]) -> list[Inputs]:
    """Join images' inputs into one batch, unless their grids differ."""
    import torch

    if len({(one["pixel_values"].shape, _stated_grid(one)) for one in inputs}) > 1:
        return inputs
    return [{name: torch.cat([one[name] for one in inputs]) for name in inputs[0]}]


def _stated_grid(inputs: Inputs) -> Grid | None:
    """SigLIP 2's processor cuts the patches itself, in a grid that follows the image's shape."""
    return tuple(inputs["spatial_shapes"][0].tolist()) if "spatial_shapes" in inputs else None


def _not_too_thin(image: "Image") -> "Image":
    longest = _MAX_ASPECT * min(image.size)
    if max(image.size) <= longest and min(image.size) > 4:
        return image
    # Processors also mistake a height of 1 or 3 for the channel axis.
    width, height = (round(min(side, longest) * 64 / min(image.size)) for side in image.size)
    return image.resize((width, height))
