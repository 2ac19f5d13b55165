"""Long experiments as named units of work, which survive an interruption."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import numpy as np
from tqdm import tqdm

from nearclass._checks import some_of
from nearclass._parallel import parallel_map
from nearclass.io.atomic import write_text

Shared = TypeVar("Shared")
Unit = TypeVar("Unit")
Row = dict[str, Any]
Folder = str | PathLike[str]


def run_units(
    function: Callable[[Shared, Unit], list[Row]],
    shared: Shared,
    units: Mapping[str, Unit],
    *,
    folder: Folder | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> list[Row]:
    """Return the rows of `function(shared, unit)` for every unit, in the order of `units`.

    Rows hold what JSON can, and NumPy numbers and arrays, which come back as plain ones. With a
    `folder`, each unit's rows are kept under its name as they arrive, and a later call runs only
    what is missing. `settings` is whatever else decides the results: a folder refuses new values
    for those that it has seen.
    """
    store = None if folder is None else _Store(Path(folder), settings or {})
    done = {} if store is None else store.finished(units)
    pending = [name for name in units if name not in done]
    results = parallel_map(function, shared, (units[name] for name in pending))
    with tqdm(total=len(units), initial=len(done), unit="run", disable=not progress) as bar:
        for name, rows in zip(pending, results, strict=True):
            text = _to_json(rows)
            if store is not None:
                write_text(store.path_of(name), text)
            done[name] = json.loads(text)  # the same values now as after resuming
            bar.set_postfix_str(name, refresh=False)
            bar.update()
    return [row for name in units for row in done[name]]


def select(asked: Iterable[str] | None, known: Iterable[str], what: str) -> list[str]:
    """Return the `known` names that were asked for, in any letter case; None asks for all."""
    names = list(known)
    if asked is None:
        return names
    wanted = {name.strip().casefold(): name for name in asked}
    folded = [name.casefold() for name in names]
    unknown = [name for key, name in wanted.items() if key not in folded]
    if unknown or not wanted:
        problem = f"unknown {what}: {some_of(unknown)}" if unknown else f"no {what} were named"
        raise ValueError(f"{problem}. Choose from {', '.join(names)}")
    return [name for name, key in zip(names, folded, strict=True) if key in wanted]


def fingerprint(arrays: Iterable[Any]) -> str:
    """Return a short digest of the arrays' contents, to stand for a data set in `settings`."""
    digest = sha256()
    for values in arrays:
        array = np.ascontiguousarray(values)
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(repr(array.tolist()).encode() if array.dtype == object else array.data)
    return digest.hexdigest()[:16]


class _Store:
    """A run's folder: its settings, and one file for each finished unit."""

    def __init__(self, folder: Path, settings: Mapping[str, Any]) -> None:
        self._units = folder / "units"
        path = folder / "settings.json"
        now = json.loads(_to_json(dict(settings)))
        before = _read_json(path)
        if before is None and (path.exists() or any(self._units.glob("*.json"))):
            raise ValueError(f"{path} is missing or damaged: choose another output folder")
        before = before or {}
        if changed := [key for key in now if before.get(key, now[key]) != now[key]]:
            changes = "; ".join(f"{key} was {before[key]}, now {now[key]}" for key in changed)
            raise ValueError(
                f"{folder} holds a run with other settings ({changes}): "
                "choose another output folder"
            )
        self._units.mkdir(parents=True, exist_ok=True)
        write_text(path, _to_json(before | now))

    def path_of(self, name: str) -> Path:
        return self._units / f"{quote(name, safe=' ,=+')}.json"

    def finished(self, names: Iterable[str]) -> dict[str, list[Row]]:
        found = {name: _read_json(self.path_of(name)) for name in names}
        return {name: rows for name, rows in found.items() if isinstance(rows, list)}


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return None


def _to_json(value: Mapping[str, Any] | Sequence[Row]) -> str:
    return json.dumps(value, default=_as_plain)


def _as_plain(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    raise TypeError(f"a result or setting must be made of numbers and text, not {value!r}")
