"""Running a Hugging Face vision model, whatever the layout of its outputs."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from threading import get_ident
from typing import TYPE_CHECKING, Any, NamedTuple

from nearclass.features.framing import Framing
from nearclass.features.hub import from_pretrained, load_weights, on_device

if TYPE_CHECKING:
    from PIL.Image import Image

Inputs = dict[str, Any]  # tensors, by the names that the model takes
Grid = tuple[int, ...]  # rows and columns of patches, if they are known

_POOLER_BIAS = re.compile(r"\bpooler\.(dense\.)?bias$")
_MOST_LEADING = 16  # class, distillation and register tokens


class Use(NamedTuple):
    """Which output is wanted, and of how much of the picture. `Weights` explains `pooling`."""

    output: str
    pooling: str = "trained"
    crop: bool = False


@dataclass(frozen=True, eq=False)
class Network:
    """A model's image half, with the preprocessing that its authors published."""

    model: Any
    framing: Framing
    pooler: str  # "trained"; "missing" from the checkpoint; or "random", if that was saved again
    projection: Any  # CLIP's last step, into the space that images share with text; or None

    @property
    def is_on_gpu(self) -> bool:
        return self.model.device.type != "cpu"

    def effect_of(self, use: Use) -> tuple[str, bool, bool, bool]:
        """Return the output, and whether it is cropped, from the pooler, and projected."""
        return use.output, use.crop and self.framing.crop is not None, *self._pooling(use)

    def forward(self, batch: Inputs, use: Use) -> Any:
        """Return the patches; or the pooled output, else the class token, else their mean."""
        import torch

        grids: list[Any] = []  # from the first convolution, which cuts the patches
        first = islice((m for m in self.model.modules() if isinstance(m, torch.nn.Conv2d)), 1)
        with hooked(first, lambda _, __, cut: grids.append(cut.shape[-2:]), after=True):
            output = self.model(**{k: v.to(self.model.device) for k, v in batch.items()})
        if stated := _stated_grid(batch):  # the rest is padding
            output["last_hidden_state"] = output["last_hidden_state"][:, : math.prod(stated)]
        first_grid = stated or tuple(map(int, grids[0] if grids else ()))  # a tracer gives tensors
        if use.output == "patches":
            return _split_tokens(output, self.model.config, first_grid)[1]
        is_pooled, is_projected = self._pooling(use)
        if (pooled := output.get("pooler_output")) is None or not is_pooled:
            leading, grid = _split_tokens(output, self.model.config, first_grid)
            pooled = leading[:, 0] if leading.shape[1] else grid.mean(dim=(1, 2))
        return (self.projection(pooled) if is_projected else pooled).flatten(1)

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

        given = dict(self.framing.tensors(image, use.crop))
        taken, config = inspect.signature(self.model.forward).parameters, self.model.config
        if "pixel_attention_mask" in given and "pixel_attention_mask" not in taken:
            given["attention_mask"] = given["pixel_attention_mask"]
        if "noise" in taken:  # ViT-MAE sorts its patches by this, which is random by default
            n_patches = math.prod(n // config.patch_size for n in given["pixel_values"].shape[-2:])
            given["noise"] = torch.arange(n_patches, dtype=torch.float32)[None]
        return {name: value for name, value in given.items() if name in taken}

    def _pooling(self, use: Use) -> tuple[bool, bool]:
        usable = ("trained",) if use.pooling == "trained" else ("trained", "random")
        return self.pooler in usable, use.pooling != "unprojected" and self.projection is not None


@lru_cache(maxsize=2)  # `JoinedFeatures` runs two by turns
def load_network(name: str, revision: str, device: str) -> Network:
    """Load a model's image half once per process."""
    # By default transformers resizes with torchvision wherever that is installed, to other pixels.
    processor = from_pretrained("AutoImageProcessor", name, revision, backend="pil")
    model, lacks_pooler, lacks_text = load_weights(name, revision)
    # A layer's bias starts at zero, and no training leaves it there.
    is_trained = all(b.any() for key, b in model.named_parameters() if _POOLER_BIAS.search(key))
    projection = None if lacks_text else getattr(model, "visual_projection", None)
    if hasattr(model.config, "mask_ratio"):  # ViT-MAE drops patches even when it is not training
        model.config.mask_ratio = 0.0
    return Network(
        on_device(getattr(model, "vision_model", model), device),
        Framing(processor),
        "missing" if lacks_pooler else "trained" if is_trained else "random",
        None if projection is None else on_device(projection, device),
    )


def stacked(inputs: list[Inputs]) -> list[Inputs]:
    """Join images' inputs into one batch, unless their grids differ."""
    import torch

    if len({(one["pixel_values"].shape, _stated_grid(one)) for one in inputs}) > 1:
        return inputs
    return [{name: torch.cat([one[name] for one in inputs]) for name in inputs[0]}]


@contextmanager
def hooked(layers: Iterable[Any], hook: Callable[..., Any], after: bool = False) -> Iterator[None]:
    """Call `hook` before each layer, or after it, in this thread alone: others may be running."""
    owner = get_ident()

    def own(*arguments: Any) -> Any:
        return hook(*arguments) if get_ident() == owner else None

    with ExitStack() as hooks:
        for layer in layers:
            register = layer.register_forward_hook if after else layer.register_forward_pre_hook
            hooks.enter_context(register(own))
        yield


def _stated_grid(inputs: Inputs) -> Grid:
    """SigLIP 2's processor cuts the patches itself, in a grid that follows the image's shape."""
    return tuple(inputs["spatial_shapes"][0].tolist()) if "spatial_shapes" in inputs else ()


def _split_tokens(output: Any, config: Any, first_grid: Grid) -> tuple[Any, Any]:
    """Return the class and register tokens, and the patches as (n, rows, columns, d)."""
    hidden = output["last_hidden_state"]
    if hidden.ndim == 4:
        width = output.get("pooler_output", hidden).shape[1]
        is_channels_last = hidden.shape[1] != width == hidden.shape[3]
        return hidden[:, :0], hidden if is_channels_last else hidden.permute(0, 2, 3, 1)
    if first_grid and hidden.ndim == 3:
        # YOLOS's detection tokens come last.
        hidden = hidden[:, : hidden.shape[1] - getattr(config, "num_detection_tokens", 0)]
        rows, columns = first_grid
        while rows * columns > hidden.shape[1]:  # each stage of a pyramid halves the grid
            rows, columns = -(-rows // 2), -(-columns // 2)
        if (n_leading := hidden.shape[1] - rows * columns) <= _MOST_LEADING:
            return hidden[:, :n_leading], hidden[:, n_leading:].unflatten(1, (rows, columns))
    raise ValueError(
        f"the tokens of this {config.model_type} network form no grid of patches that nearclass "
        "knows: use another network, or its embeddings if it pools them"
    )
