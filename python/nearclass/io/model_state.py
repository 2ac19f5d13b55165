"""Models as plain JSON and a list of arrays, and back."""

import dataclasses
import inspect
import math
import os
import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

ARRAY_KINDS = "biufU"

# A file can name only the estimators and dataclasses that these parts of nearclass define.
_PARTS = ("_gallery", "bags", "baselines", "features", "nbnn", "prototypes", "trust", "zeroshot")
_NOT_SAVED = ("_metadata_request", "_sklearn_output_config")  # scikit-learn's pipeline wiring


class Encoder:
    """Turns a value into JSON, setting its arrays aside in `arrays`, each once."""

    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any, where: str) -> Any:
        if isinstance(value, np.generic) and value.dtype.kind in ARRAY_KINDS:
            dtype = "str" if isinstance(value, str) else value.dtype.name
            return {"scalar": self.encode(value.item(), where), "dtype": dtype}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, (bool, int, float, str)):
            return value
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if type(value) in (list, tuple):
            entries = [self.encode(entry, f"{where}[{i}]") for i, entry in enumerate(value)]
            return entries if isinstance(value, list) else {"tuple": entries}
        if isinstance(value, Mapping):
            return {"dict": [self.encode(list(pair), where) for pair in value.items()]}
        if isinstance(value, BaseEstimator) or dataclasses.is_dataclass(value):
            return self._object(value, where)
        if hasattr(value, "columns") and hasattr(value, "index"):
            parts = [value.to_numpy(), value.index.tolist(), value.columns.tolist()]
            return {"frame": self.encode(parts, where)}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value), where)
        raise _cannot_save(value, where)

    def _array(self, array: NDArray[Any], where: str) -> Any:
        if array.dtype == object:
            return {"objects": self.encode(list(array.flat), where), "shape": list(array.shape)}
        if array.dtype.kind not in ARRAY_KINDS:
            raise TypeError(f"cannot save {where}: it is an array of {array.dtype}")
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._numbers[id(array)]}

    def _object(self, value: Any, where: str) -> Any:
        part = [*type(value).__module__.split("."), ""][1]
        name = f"{part}.{type(value).__name__}"
        if _known_classes(part).get(name) is not type(value):
            raise _cannot_save(value, where)
        if dataclasses.is_dataclass(value):
            state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        else:
            whole = cast(dict[str, Any], value.__getstate__())
            state = {key: entry for key, entry in whole.items() if key not in _NOT_SAVED}
        return {
            "class": name,
            "state": {k: self.encode(v, f"{where}.{k}") for k, v in state.items()},
        }


def decode(node: Any, array_at: Callable[[int], NDArray[Any]]) -> Any:
    """Rebuild what `Encoder.encode` wrote; `array_at` reads an array by its number."""
    match node:
        case None | bool() | int() | float() | str():
            return node
        case list():
            return [decode(entry, array_at) for entry in node]
        case {"array": int(number)}:
            return array_at(number)
        case {"float": str(text)}:
            return float(text)
        case {"scalar": value, "dtype": str(name)} if np.dtype(name).kind in ARRAY_KINDS:
            return np.dtype(name).type(decode(value, array_at))
        case {"tuple": list(entries)}:
            return tuple(decode(entries, array_at))
        case {"dict": list(pairs)}:
            return dict(decode(pairs, array_at))
        case {"objects": list(entries), "shape": list(shape)}:
            return np.fromiter(decode(entries, array_at), object, len(entries)).reshape(shape)
        case {"frame": list(parts)}:
            return _frame(*decode(parts, array_at))
        case {"class": str(name), "state": dict(state)}:
            return _instance(name, {key: decode(value, array_at) for key, value in state.items()})
    raise ValueError(f"it holds an unknown entry, {str(node)[:60]}")


def _instance(name: str, state: dict[str, Any]) -> Any:
    cls = _known_classes(name.partition(".")[0]).get(name)
    if cls is None:
        raise ValueError(f"it names {name!r}, which is not a class of this version of nearclass")
    if bad := [key for key in state if key.startswith("__") or callable(getattr(cls, key, None))]:
        raise ValueError(f"it would replace {name}.{bad[0]}")
    # A parameter added since the file was written takes its default.
    for parameter in inspect.signature(cls).parameters.values():
        if parameter.name not in state and parameter.default is parameter.empty:
            raise ValueError(f"its {name} has no {parameter.name}")
        state.setdefault(parameter.name, parameter.default)
    instance: Any = object.__new__(cls)
    if isinstance(instance, BaseEstimator):
        instance.__setstate__(state)
    else:
        for key, value in state.items():
            object.__setattr__(instance, key, value)
    return instance


def _frame(values: NDArray[Any], index: list[Any], columns: list[Any]) -> Any:
    try:
        import pandas
    except ImportError:  # the same class attributes, as a mapping
        return {name: values[[other == name for other in index]] for name in index}
    return pandas.DataFrame(values, index=index, columns=columns)


@cache
def _known_classes(part: str) -> dict[str, type]:
    """Classes go by part, not by module, so that moving one leaves old files readable."""
    if part not in _PARTS:
        return {}
    package = import_module(f"nearclass.{part}")
    inside = pkgutil.iter_modules(getattr(package, "__path__", []), f"{package.__name__}.")
    return {
        f"{part}.{cls.__name__}": cls
        for module in [package, *(import_module(found.name) for found in inside)]
        for _, cls in inspect.getmembers(module, inspect.isclass)
        if cls.__module__ == module.__name__
        and (issubclass(cls, BaseEstimator) or dataclasses.is_dataclass(cls))
    }


def _cannot_save(value: Any, where: str) -> TypeError:
    advice = "a model file holds only nearclass's own estimators, arrays and plain values"
    if where.endswith("random_state"):
        advice = "set it to an integer"
    elif hasattr(value, "steps"):
        advice += "; nc.features.ImageClassifier joins an extractor to a classifier"
    return TypeError(f"cannot save {where}, a {type(value).__name__}: {advice}")
