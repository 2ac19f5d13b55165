"""The steps on a folder of photographs, as the commands of the same names take them."""

import lazy_loader

# The names are in __init__.pyi. Each loads on first use, so that a command imports only its own.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
