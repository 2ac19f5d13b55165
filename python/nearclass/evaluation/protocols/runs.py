"""Long experiments as named units of work, which survive an interruption."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from tqdm import tqdm

from nearclass._checks import some_of
from nearclass.core.parallel import parallel_map
from nearclass.io.outputs import AnyPath, write_bytes, write_text

Row = dict[str, Any]
Units = Mapping[str, Callable[[Any], Any]]


class Runner:
    """Runs each unit of work once. A `folder` keeps the results for a later run, as they arrive."""

    def __init__(self, folder: AnyPath | None = None, progress: bool = False) -> None:
        self.folder, self.progress = None if folder is None else Path(folder), progress
        self._results: dict[str, Any] = {}

    def settings(self) -> dict[str, Any]:
        """Return what the folder has recorded of its run."""
        if self.folder is None:
            return {}
        recorded = _read(path := self.folder / "settings.json")
        if not isinstance(recorded, dict) and (path.exists() or (self.folder / "units").exists()):
            raise ValueError(f"{path} is missing or damaged: choose another output folder")
        return recorded or {}

    def record(self, settings: dict[str, Any]) -> None:
        """Note what else decides the results. A folder refuses a new value for what it has seen."""
        before, now = self.settings(), json.loads(_encode(settings))
        if changed := [key for key in now if before.get(key, now[key]) != now[key]]:
            changes = "; ".join(f"{key} was {before[key]}, now {now[key]}" for key in changed)
            raise ValueError(
                f"{self.folder} holds a run with other settings ({changes}): "
                "choose another output folder"
            )
        if self.folder:
            write_text(self.folder / "settings.json", json.dumps(before | now, indent=1))

    def finished(self, name: str, suffix: str = ".json") -> Any:
        """Return a unit's result, or None if that is missing or damaged."""
        if self._results.get(name) is None and (path := self._path(name, suffix)):
            self._results[name] = _read(path)
        return self._results.get(name)

    def run(self, units: Units, shared: Any, suffix: str = ".json") -> dict[str, Any]:
        """Return `unit(shared)` for each unit: what JSON can hold, or with ".npy" an array."""
        pending = [name for name in units if self.finished(name, suffix) is None]
        arriving = parallel_map(_call, shared, (units[name] for name in pending))
        n_done, hidden = len(units) - len(pending), not (self.progress and pending)
        with tqdm(total=len(units), initial=n_done, unit="run", disable=hidden) as bar:
            for name, content in zip(pending, arriving, strict=True):
                if path := self._path(name, suffix):
                    write_bytes(path, content)
                self._results[name] = _decode(content, suffix)  # the same now as after resuming
                bar.set_postfix_str(name, refresh=False)
                bar.update()
        return {name: self._results[name] for name in units}

    def _path(self, name: str, suffix: str) -> Path | None:
        return self.folder and self.folder / "units" / (quote(name, " ,=+") + suffix)


def select(asked: Iterable[str] | None, known: Mapping[str, Any], what: str) -> dict[str, Any]:
    """Return what was asked for, in any letter case and punctuation; None asks for all."""
    names = [asked] if isinstance(asked, str) else list(known if asked is None else asked)
    unknown = [name for name in names if _plain(name) not in map(_plain, known)]
    if unknown or not names:
        problem = f"unknown {what}: {some_of(unknown)}" if unknown else f"no {what} were named"
        raise ValueError(f"{problem}. Choose from {', '.join(known)}")
    return {name: known[name] for name in known if _plain(name) in map(_plain, names)}


def _plain(name: str) -> str:
    return re.sub(r"\W", "", name).casefold()


def fingerprint(arrays: Iterable[Any]) -> str:
    """Return a short digest of the arrays' contents, to stand for a data set in `settings`."""
    digest = sha256()
    for values in arrays:
        array = np.ascontiguousarray(values)
        digest.update(f"{array.dtype}{array.shape}".encode())
        digest.update(repr(array.tolist()).encode() if array.dtype == object else array.data)
    return digest.hexdigest()[:16]


def _call(shared: Any, unit: Callable[[Any], Any]) -> bytes:
    return _encode(unit(shared))


def _encode(value: Any) -> bytes:
    if isinstance(value, np.ndarray):
        np.save(content := BytesIO(), value, allow_pickle=False)
        return content.getvalue()
    return json.dumps(value, default=lambda numbers: numbers.tolist()).encode()


def _decode(content: bytes, suffix: str) -> Any:
    return np.load(BytesIO(content)) if suffix == ".npy" else json.loads(content)


def _read(path: Path) -> Any:
    try:
        return _decode(path.read_bytes(), path.suffix)
    except (FileNotFoundError, EOFError, ValueError):
        return None
