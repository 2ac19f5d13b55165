"""Stored values as tagged JSON and a list of arrays, and back. Nothing here knows a model."""

import math
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import some_of
from nearclass.store.archive import ARRAY_KINDS

# The keys of each JSON object that stands for a value.
_FORMS = (
    ("array",),
    ("float",),
    ("scalar", "dtype"),
    ("tuple",),
    ("dict",),
    ("objects", "shape"),
    ("frame",),
    ("record",),
    ("class", "state"),
)
_ENTRY = ("kind", "parameters", "fitted", "adapted", "taught")  # the last is from format 8 on


class Fields(dict[str, Any]):
    """A stored record, which names any field that it lacks."""

    def __missing__(self, name: str) -> NoReturn:
        raise ValueError(f"a record lacks the field {name!r}, and has {some_of(self, len(self))}")

    def take(self, name: str) -> Any:
        value = self[name]
        del self[name]
        return value


@dataclass(frozen=True)
class Entry:
    """A stored estimator: its kind's tag, its parameters, and the records that it holds."""

    kind: str
    parameters: dict[str, Any]
    fitted: Fields | None = None
    adapted: Fields | None = None
    taught: Fields | None = None


@dataclass(frozen=True)
class Instance:
    """An estimator or record of format 1: its class's name, and its attributes."""

    name: str
    state: dict[str, Any]


def check_fields(found: Collection[str], expected: Collection[str], where: str) -> None:
    """Refuse any missing or unknown field, by name."""
    problems = []
    if missing := [name for name in expected if name not in found]:
        problems.append(f"lacks the field {some_of(missing, len(missing))}")
    if unknown := [name for name in found if name not in expected]:
        problems.append(f"has the unknown field {some_of(unknown)}")
    if problems:
        raise ValueError(f"{where} {' and '.join(problems)}")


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
        if isinstance(value, Fields):
            return {"record": self._each(value, where)}
        if isinstance(value, Entry):
            records = self._each({name: getattr(value, name) for name in _ENTRY[2:]}, where)
            return {"kind": value.kind, "parameters": self._each(value.parameters, where)} | records
        if isinstance(value, Mapping):
            return {"dict": [self.encode(list(pair), where) for pair in value.items()]}
        if hasattr(value, "columns") and hasattr(value, "index"):
            parts = [value.to_numpy(), value.index.tolist(), value.columns.tolist()]
            return {"frame": self.encode(parts, where)}
        if hasattr(value, "__array__"):
            return self._array(np.asarray(value), where)
        raise cannot_save(value, where)

    def _each(self, fields: Mapping[str, Any], where: str) -> dict[str, Any]:
        return {name: self.encode(value, f"{where}.{name}") for name, value in fields.items()}

    def _array(self, array: NDArray[Any], where: str) -> Any:
        if array.dtype == object:
            return {"objects": self.encode(list(array.flat), where), "shape": list(array.shape)}
        if array.dtype.kind not in ARRAY_KINDS:
            raise TypeError(f"cannot save {where}: it is an array of {array.dtype}")
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._numbers[id(array)]}


def decode(node: Any, array_at: Callable[[int], NDArray[Any]], where: str, version: int) -> Any:
    """Rebuild what an `Encoder` of any format wrote; `array_at` reads an array by its number."""

    def inner(part: Any) -> Any:
        return decode(part, array_at, where, version)

    def each(fields: dict[str, Any]) -> dict[str, Any]:
        return {k: decode(part, array_at, f"{where}.{k}", version) for k, part in fields.items()}

    if isinstance(node, list):
        return [inner(part) for part in node]
    if not isinstance(node, dict):
        return node
    # The nearest form says which key is missing or unknown.
    forms = (*_FORMS, _ENTRY if version >= 8 else _ENTRY[:-1])
    form = max(forms, key=lambda keys: len(node.keys() & keys))
    if not node.keys() & form:
        tags = some_of([keys[0] for keys in forms], len(forms))
        raise ValueError(f"{where} has {some_of(node) or 'no field'}, and needs one of {tags}")
    check_fields(node, form, where)
    match node:
        case {"array": int(number)}:
            return array_at(number)
        case {"float": str(text)}:
            return float(text)
        case {"scalar": value, "dtype": str(name)} if np.dtype(name).kind in ARRAY_KINDS:
            return np.dtype(name).type(inner(value))
        case {"tuple": list(entries)}:
            return tuple(inner(entries))
        case {"dict": list(pairs)}:
            return dict(inner(pairs))
        case {"objects": list(entries), "shape": list(shape)}:
            return np.fromiter(inner(entries), object, len(entries)).reshape(shape)
        case {"frame": list(parts)}:
            return _frame(*inner(parts))
        case {"record": dict(fields)}:
            return Fields(each(fields))
        case {"kind": str(tag), "parameters": dict(parameters), **records}:
            return Entry(tag, each(parameters), **each(records))
        case {"class": str(name), "state": dict(state)}:
            return Instance(name, each(state))
    raise ValueError(f"{where} is no valid {form[0]!r}")


def cannot_save(value: Any, where: str) -> TypeError:
    advice = "a model file holds only nearclass's own estimators, arrays and plain values"
    if where.endswith("random_state"):
        advice = "set it to an integer"
    elif hasattr(value, "steps"):
        advice += "; nc.features.ImageClassifier joins an extractor to a classifier"
    return TypeError(f"cannot save {where}, a {type(value).__name__}: {advice}")


def _frame(values: NDArray[Any], index: list[Any], columns: list[Any]) -> Any:
    try:
        import pandas
    except ImportError:  # the same class attributes, as a mapping
        return {name: values[[other == name for other in index]] for name in index}
    return pandas.DataFrame(values, index=index, columns=columns)
