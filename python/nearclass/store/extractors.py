"""An extractor as text, so that a file of features can say how they were made."""

import json
from typing import NoReturn

from nearclass.features import Extractor
from nearclass.store.model_file import build_described, describe_model


def extractor_as_text(extractor: Extractor) -> str:
    return json.dumps(describe_model(extractor)[0])


def extractor_from_text(text: str, home: object) -> Extractor:
    """Undo `extractor_as_text`, in any format. `home` names the file in a message."""
    try:
        extractor = build_described(json.loads(text), _no_array)
    except Exception as error:  # JSON and the schema each raise several kinds
        raise ValueError(f"{home}: the record of its extractor cannot be read: {error}") from None
    if not isinstance(extractor, Extractor):
        raise ValueError(f"{home} gives a {type(extractor).__name__} as its extractor")
    return extractor


def _no_array(number: int) -> NoReturn:
    raise ValueError("it refers to an array")
