"""The steps on a folder of photographs, as the commands of the same names take them.

`images` is a folder, a file of features, or what `nc.io` read from one. `model` is a fitted model
or its file, and only the file brings the answers that lie beside it. `labels` is a table's file, a
DataFrame or dict with the columns `item` and `label`, or a dict from item to label. `reading`
stands for the options of `nc.io.read_features`, and `progress=True` shows progress bars.

A damaged image stops no step. What the commands say of their work goes to the logger "nearclass".
"""

import lazy_loader

# The names are in __init__.pyi. Each loads on first use, so that a command imports only its own.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
