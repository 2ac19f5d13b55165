"""Estimators to stored entries and back, by the schema that each kind declares.

A kind's parameters are its constructor's, and its fields are those of its records, with
their annotated types.
"""

import inspect
import numbers
from dataclasses import fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from nearclass import features, names, prototypes  # noqa: F401 (the usual kinds)
from nearclass._checks import Floats, Ints, Labels, Mask
from nearclass.core.estimator import KINDS, Can, Estimator, Kind, Records
from nearclass.engine.taught import Taught
from nearclass.store.values import Entry, Fields, Instance, cannot_save, check_fields

_ARRAYS: dict[Any, tuple[str, str]] = {
    Floats: ("f", "an array of floats"),
    Ints: ("iu", "an array of integers"),
    Mask: ("b", "an array of booleans"),
    Labels: ("biufUO", "an array"),
    np.ndarray: ("biufUO", "an array"),
}
_SCALARS: dict[Any, tuple[Any, str]] = {
    bool: ((bool, np.bool_), "true or false"),
    int: (numbers.Integral, "an integer"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
}


def kinds() -> dict[str, Kind]:
    """Return every kind by its tag. Importing a model declares it, which takes time."""
    from nearclass import baselines, nbnn, neighbors, zeroshot  # noqa: F401

    return KINDS


def describe(value: Any, where: str) -> Any:
    """Return `value` with its estimators as entries, and its records as fields."""
    if isinstance(value, Estimator):
        if (kind := vars(type(value)).get("_kind")) is None:  # a subclass of the user's
            raise cannot_save(value, where)
        parameters = {name: describe(getattr(value, name), where) for name in parameters_of(kind)}
        return Entry(kind.tag, parameters, *(describe(record, where) for record in value._records))
    if is_dataclass(value):
        return Fields({f.name: describe(getattr(value, f.name), where) for f in fields(value)})
    return [describe(part, where) for part in value] if type(value) is list else value


def build(value: Any, expected: Any, where: str) -> Any:
    """Undo `describe`, refusing whatever is not of the `expected` type."""
    origin, arguments = get_origin(expected) or expected, get_args(expected)
    if expected is Any:
        _require(not isinstance(value, (Fields, Instance)), "a plain value or a model", where)
        if isinstance(value, Entry):
            return _build_estimator(value, where)
        return build(value, list[Any], where) if type(value) is list else value
    if expected in _ARRAYS:
        kinds, wanted = _ARRAYS[expected]
        _require(isinstance(value, np.ndarray) and value.dtype.kind in kinds, wanted, where)
        return value
    if expected in _SCALARS:
        types, wanted = _SCALARS[expected]
        _require(isinstance(value, types), wanted, where)
        return value
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        return None if value is None else build(value, arguments[0], where)
    if origin in (Union, UnionType):  # of records, which their fields tell apart
        _require(isinstance(value, Fields), "a record", where)
        alike = (record for record in arguments if fields_of(record).keys() == value.keys())
        return build(value, next(alike, arguments[0]), where)
    if origin in (list, tuple):
        _require(type(value) is origin, f"a {origin.__name__}", where)
        return origin(build(part, arguments[0], f"{where}[{i}]") for i, part in enumerate(value))
    if origin is dict:
        _require(type(value) is dict, "a dict", where)
        return {build(k, arguments[0], where): build(value[k], arguments[1], where) for k in value}
    if is_dataclass(origin):
        _require(isinstance(value, Fields), "a record", where)
        types = fields_of(expected)
        check_fields(value, types, where)
        return expected(**{k: build(value[k], types[k], f"{where}.{k}") for k in types})
    estimator = build(value, Any, where)
    _require(isinstance(estimator, origin), f"of the class {origin.__name__}", where)
    return estimator


def parameters_of(kind: Kind) -> list[str]:
    return list(inspect.signature(kind.estimator).parameters)


@cache
def fields_of(record: Any) -> dict[str, Any]:
    types = get_type_hints(record)
    return {field.name: types[field.name] for field in fields(record)}


def _build_estimator(entry: Entry, where: str) -> Estimator[Any, Any]:
    if entry.kind not in KINDS and entry.kind not in kinds():
        raise ValueError(f"{where} has the kind {entry.kind!r}, which this nearclass does not know")
    kind = KINDS[entry.kind]
    check_fields(entry.parameters, parameters_of(kind), f"{where}.parameters")
    parameters = {k: build(v, Any, f"{where}.parameters.{k}") for k, v in entry.parameters.items()}
    is_whole = entry.fitted is not None or not (entry.adapted or entry.taught)
    _require(is_whole, "a record", f"{where}.fitted")
    types = kind.fitted, kind.adapted, Taught if Can.UPDATE in kind.can else None
    records = (
        build(getattr(entry, name), record | None if record else NoneType, f"{where}.{name}")
        for name, record in zip(Records._fields, types, strict=True)
    )
    return kind.estimator(**parameters)._holding(*records)


def _require(holds: bool, wanted: str, where: str) -> None:
    if not holds:
        raise ValueError(f"{where} must be {wanted}")
