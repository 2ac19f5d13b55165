"""Classify images when the labels on hand don't fit: fit, adapt, predict."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nearclass._version import __version__ as __version__

if TYPE_CHECKING:
    from nearclass import kernels
    from nearclass._config import show_config
    from nearclass.names import NameClassifier
    from nearclass.nbnn import DANBNN, I2CDML, NBNN
    from nearclass.neighbors import NeighborsTransformer
    from nearclass.prototypes import PrototypeClassifier
    from nearclass.search import Index, knn
    from nearclass.store.model_file import load, save
    from nearclass.zeroshot import RelationalZSL, ZeroShotClassifier

__all__ = [
    "DANBNN",
    "I2CDML",
    "NBNN",
    "Index",
    "NameClassifier",
    "NeighborsTransformer",
    "PrototypeClassifier",
    "RelationalZSL",
    "ZeroShotClassifier",
    "kernels",
    "knn",
    "load",
    "save",
    "show_config",
]

# Names load on first use, so that `nc.knn` never pays for scikit-learn, POT or torch.
_HOMES = {
    "DANBNN": "nbnn",
    "I2CDML": "nbnn",
    "NBNN": "nbnn",
    "Index": "search",
    "NameClassifier": "names",
    "NeighborsTransformer": "neighbors",
    "PrototypeClassifier": "prototypes",
    "RelationalZSL": "zeroshot",
    "ZeroShotClassifier": "zeroshot",
    "knn": "search",
    "load": "store.model_file",
    "save": "store.model_file",
    "show_config": "_config",
}
_SUBMODULES = (
    "baselines",
    "evaluation",
    "features",
    "io",
    "kernels",
    "photos",
    "trust",
    "zeroshot",
)


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*__all__, *_SUBMODULES, "__version__"})
