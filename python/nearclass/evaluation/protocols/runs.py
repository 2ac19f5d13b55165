"""Long experiments as named units of work, which survive an interruption."""

import json
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from nearclass._checks import some_of
from nearclass.core.parallel import parallel_map
from nearclass.io.atomic import atomic_write, write_text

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
    results = _run(function, shared, units, _ROWS, folder, settings or {}, progress)
    return [row for name in units for row in results[name]]


def run_arrays(
    function: Callable[[Shared, Unit], NDArray[Any]],
    shared: Shared,
    units: Mapping[str, Unit],
    *,
    folder: Folder | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> dict[str, NDArray[Any]]:
    """Like `run_units`, for work that gives one array a unit."""
    return _run(function, shared, units, _ARRAY, folder, settings or {}, progress)


def recorded_settings(folder: Folder | None) -> dict[str, Any]:
    """Return the settings of the run that `folder` holds, if it holds one."""
    recorded = None if folder is None else _ROWS.read(Path(folder, "settings.json"))
    return recorded if isinstance(recorded, dict) else {}


def select(asked: Iterable[str] | None, known: Iterable[str], what: str) -> list[str]:
    """Return the `known` names that were asked for, in any letter case; None asks for all."""
    names = list(known)
    if asked is None:
        return names
    asked = [asked] if isinstance(asked, str) else asked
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


class _Format(NamedTuple):
    suffix: str
    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]

    def read(self, path: Path) -> Any:
        """Return None for a file that is missing or damaged."""
        try:
            return self.decode(path.read_bytes())
        except (FileNotFoundError, EOFError, ValueError):
            return None


def _run(
    function: Callable[[Any, Any], Any],
    shared: Any,
    units: Mapping[str, Any],
    form: _Format,
    folder: Folder | None,
    settings: Mapping[str, Any],
    progress: bool,
) -> dict[str, Any]:
    paths = {}
    if folder is not None:
        _record_settings(Path(folder), settings)
        paths = {name: Path(folder, "units", quote(name, " ,=+") + form.suffix) for name in units}
    results = {name: form.read(path) for name, path in paths.items()}
    pending = [name for name in units if results.get(name) is None]
    arriving = parallel_map(function, shared, (units[name] for name in pending))
    n_done, hidden = len(units) - len(pending), not (progress and pending)
    with tqdm(total=len(units), initial=n_done, unit="run", disable=hidden) as bar:
        for name, result in zip(pending, arriving, strict=True):
            content = form.encode(result)
            if paths:
                with atomic_write(paths[name]) as file:
                    file.write(content)
            results[name] = form.decode(content)  # the same values now as after resuming
            bar.set_postfix_str(name, refresh=False)
            bar.update()
    return results


def _record_settings(folder: Path, settings: Mapping[str, Any]) -> None:
    path = folder / "settings.json"
    now, before = json.loads(_to_json(dict(settings))), recorded_settings(folder)
    is_sound = isinstance(_ROWS.read(path), dict)
    if not is_sound and (path.exists() or (folder / "units").exists()):
        raise ValueError(f"{path} is missing or damaged: choose another output folder")
    if changed := [key for key in now if before.get(key, now[key]) != now[key]]:
        changes = "; ".join(f"{key} was {before[key]}, now {now[key]}" for key in changed)
        raise ValueError(
            f"{folder} holds a run with other settings ({changes}): choose another output folder"
        )
    write_text(path, json.dumps(before | now, indent=1))


def _to_json(value: Any) -> bytes:
    return json.dumps(value, default=_as_plain).encode()


def _as_plain(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    raise TypeError(f"a result or setting must be made of numbers and text, not {value!r}")


def _to_npy(array: NDArray[Any]) -> bytes:
    content = BytesIO()
    np.save(content, array, allow_pickle=False)
    return content.getvalue()


_ROWS = _Format(".json", _to_json, json.loads)
_ARRAY = _Format(".npy", _to_npy, lambda content: np.load(BytesIO(content)))
