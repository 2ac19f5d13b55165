"""An extractor as text, so that a file of features can say how they were made."""

import copy
import json
import os
from pathlib import Path
from typing import NoReturn

from nearclass.features import Extractor
from nearclass.io.outputs import relative_path
from nearclass.store.model_file import build_described, describe_model

_NETWORKS = ("model", "first", "second")  # the parameters that may name a folder


def extractor_as_text(extractor: Extractor, home: Path) -> str:
    """Describe an extractor for the file `home`, and a network's folder by the way from there."""
    folders = {
        name: relative_path(Path(network), home.resolve().parent)
        for name in _NETWORKS
        if (network := getattr(extractor, name, None)) and Path(network).is_dir()
    }
    description, _ = describe_model(copy.copy(extractor).set_params(**folders))
    return json.dumps(description | ({"folders": list(folders)} if folders else {}))


def extractor_from_text(text: str, home: Path) -> Extractor:
    """Undo `extractor_as_text`, in any format."""
    try:
        description = json.loads(text)
        folders = description.pop("folders", [])
        extractor = build_described(description, _no_array)
        for name in folders:
            network = os.path.normpath(home.resolve().parent / getattr(extractor, name))
            setattr(extractor, name, network)
    except Exception as error:  # JSON and the schema each raise several kinds
        raise ValueError(f"{home}: the record of its extractor cannot be read: {error}") from None
    if not isinstance(extractor, Extractor):
        raise ValueError(f"{home} gives a {type(extractor).__name__} as its extractor")
    return extractor


def _no_array(number: int) -> NoReturn:
    raise ValueError("it refers to an array")
