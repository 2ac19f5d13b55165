"""Running a Hugging Face vision model, whatever the layout of its outputs."""

import inspect
import math
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from nearclass.features.framing import Framing
from nearclass.features.hub import from_pretrained
from nearclass.features.tokens import Grid, split_tokens, watching_patches

if TYPE_CHECKING:
    from PIL.Image import Image

Inputs = dict[str, Any]  # tensors, by the names that the model takes

_POOLER_BIAS = re.compile(r"\bpooler\.(dense\.)?bias$")


class Untrained(NamedTuple):
    """A fine-tuned classifier's checkpoint lacks some parts, which loading fills at random.

    Saving that model again stores them, so its pooler is then there, but random.
    """

    no_pooler: bool
    random_pooler: bool
    no_text: bool


class Use(NamedTuple):
    """Which output is wanted, and of how much of the picture. `Weights` explains `pooling`."""

    output: str
    pooling: str = "trained"
    crop: bool = False


@dataclass(frozen=True, eq=False)
class Network:
    """A model with the preprocessing that its authors published."""

    name: str
    revision: str
    model: Any
    framing: Framing
    untrained: Untrained
    projection: Any  # CLIP's last step, into the space that images share with text; or None

    @property
    def is_on_gpu(self) -> bool:
        return self.model.device.type != "cpu"

    def effect_of(self, use: Use) -> tuple[str, bool, bool, bool]:
        """Return the output, and whether it is cropped, projected, and from a random pooler."""
        return (
            use.output,
            use.crop and self.framing.crop_size is not None,
            use.pooling != "unprojected" and self.projection is not None,
            use.pooling != "trained" and self.untrained.random_pooler,
        )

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
        is_passed_over = untrained.random_pooler and use.pooling == "trained"
        if pooled is None or untrained.no_pooler or is_passed_over:
            leading, grid = split_tokens(output, self.model.config, first_grid)
            pooled = leading[:, 0] if leading.shape[1] else grid.mean(dim=(1, 2))
        if use.pooling != "unprojected" and self.projection is not None:
            pooled = self.projection(pooled)
        return pooled.flatten(1)

    def fixed_inputs(self, use: Use) -> Inputs:
        """Return the inputs for a blank image, if only their pixels' values depend on the image."""
        from PIL.Image import new

        wide, tall = (self.inputs(new("RGB", size), use) for size in ((96, 64), (64, 128)))
        if not all(wide[name].equal(tall[name]) for name in wide):
            raise ValueError("its input follows the shape of each image")
        return wide

    def inputs(self, image: "Image", use: Use) -> Inputs:
        """Return all that the processor gives and the model takes."""
        import torch

        given = dict(self.framing.cropped(image) if use.crop else self.framing.whole(image))
        taken, config = inspect.signature(self.model.forward).parameters, self.model.config
        if "pixel_attention_mask" in given and "pixel_attention_mask" not in taken:
            given["attention_mask"] = given["pixel_attention_mask"]
        if "noise" in taken:  # ViT-MAE sorts its patches by this, which is random by default
            n_patches = math.prod(n // config.patch_size for n in given["pixel_values"].shape[-2:])
            given["noise"] = torch.arange(n_patches, dtype=torch.float32)[None]
        return {name: value for name, value in given.items() if name in taken}


@lru_cache(maxsize=2)  # `JoinedFeatures` runs two by turns
def load_network(name: str, revision: str, device: str) -> Network:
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
        Framing(processor),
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


def on_device(module: Any, device: str) -> Any:
    """Prepare a module for inference."""
    return module.float().to(device).eval().requires_grad_(False)


def stacked(inputs: list[Inputs]) -> list[Inputs]:
    """Join images' inputs into one batch, unless their grids differ."""
    import torch

    if len({(one["pixel_values"].shape, _stated_grid(one)) for one in inputs}) > 1:
        return inputs
    return [{name: torch.cat([one[name] for one in inputs]) for name in inputs[0]}]


def _stated_grid(inputs: Inputs) -> Grid | None:
    """SigLIP 2's processor cuts the patches itself, in a grid that follows the image's shape."""
    return tuple(inputs["spatial_shapes"][0].tolist()) if "spatial_shapes" in inputs else None
