from . import baselines, evaluation, features, io, kernels, photos, trust, zeroshot
from ._config import show_config
from .names import NameClassifier
from .nbnn import DANBNN, I2CDML, NBNN
from .neighbors import NeighborsTransformer
from .prototypes import PrototypeClassifier
from .search import Index, knn
from .store.model_file import load, save
from .zeroshot import RelationalZSL, ZeroShotClassifier

__version__: str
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
    "baselines",
    "evaluation",
    "features",
    "io",
    "kernels",
    "knn",
    "load",
    "photos",
    "save",
    "show_config",
    "trust",
    "zeroshot",
]
