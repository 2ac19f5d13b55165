"""Classify images when the labels on hand don't fit: fit, adapt, predict."""

import lazy_loader

from nearclass._version import __version__ as __version__

# The names are in __init__.pyi. Each loads on first use, so that `nc.knn` needs only NumPy.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
_PACKAGES = {"baselines", "evaluation", "features", "io", "photos", "trust", "zeroshot"}
__all__ = [name for name in _names if name not in _PACKAGES]  # or `import *` would hide Python's io
