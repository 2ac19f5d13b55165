"""Class names to vectors: put into sentences, and read by the text tower of CLIP or SigLIP."""

import os
import re
import textwrap
from collections import Counter
from typing import Any

import numpy as np

from nearclass._checks import Floats, some_of
from nearclass.core.attributes import ClassEmbeddings
from nearclass.core.statistics import class_means, unit_length
from nearclass.features.hub import from_pretrained, load_weights, on_device
from nearclass.features.runtimes import devices_for, giving_way
from nearclass.io.readers import read_names

TEMPLATES = ("a photo of a {}", "a picture of a {}", "an image of a {}", "{}")

_BATCH = 64
_NUMBERING = re.compile(r"^\d+\.(?=[^\W\d])")
_EVERYTHING_ELSE = "other"
_TRIMMINGS = re.compile(r"^(?:with |has |is )?(?:(?:an?|the|any|eine?|une?|una|de) )?|[eisy]+$| ")
_NOT = r"(?:not|no|without|keine?|nicht|ohne|pas|sans|sin|όχι|χωρίς) |non ?|不是|没有|非|无"
_NEGATION = re.compile(rf"(?:{_NOT})(.+)|(.+) free")
_JOINT = re.compile(r"_|(?<=\w)\+(?=\w)|(?<=[a-z]{2})(?=[A-Z][a-z])")


def sentences_of(names: Any, templates: Any) -> dict[Any, list[str]]:
    """Put each description of each class into each template."""
    templates = TEMPLATES if templates is None else _several(templates)
    bad = [template for template in templates if "{}" not in str(template)]
    if bad or not templates:
        got = f"not {some_of(bad)}" if bad else "none were given"
        raise ValueError(
            f"templates need {{}} where the name goes, as in 'a photo of a {{}}': {got}"
        )
    sentences, described = {}, _descriptions(names)
    for name, descriptions in described.items():
        phrases = [as_words(description) for description in descriptions]
        # A text tower overlooks the negation, and would take "not a mug" for a mug.
        phrases = [_EVERYTHING_ELSE if _negates(p, name, described) else p for p in phrases]
        if not (phrases and all(phrases)):
            raise ValueError(f"the class {name!r} has an empty name or description")
        sentences[name] = [t.replace("{}", phrase) for phrase in phrases for t in templates]
    if not sentences:
        raise ValueError("names is empty")
    return sentences


def as_words(name: Any) -> str:
    """Read `polar_bear`, `polar+bear`, `PolarBear` and `003.polar_bear` as two words."""
    return " ".join(_JOINT.sub(" ", _NUMBERING.sub("", str(name))).split())


def _negates(phrase: str, own_name: Any, described: dict[Any, list[Any]]) -> bool:
    """Say whether the phrase is the negation of another class's name or description."""
    if not (negation := _NEGATION.fullmatch(_plain(phrase))):
        return False
    others = (
        text for name, some in described.items() if name != own_name for text in (name, *some)
    )
    return _subject(negation[1] or negation[2]) in map(_subject, others)


def _plain(text: Any) -> str:
    return " ".join(re.sub(r"^\d+ |-|(?<=^No)(?=[A-Z])", " ", as_words(text)).lower().split())


def _subject(text: Any) -> str:
    """Read `tea mug`, `Teamugs`, `a tea mug` and `with_tea_mug` alike."""
    return _TRIMMINGS.sub("", _plain(text))


def _descriptions(names: Any) -> dict[Any, list[Any]]:
    if isinstance(names, (str, os.PathLike)):
        return read_names(names)
    if hasattr(names, "columns"):
        raise TypeError("names is a DataFrame: pass one of its columns, or a dict of descriptions")
    if isinstance(names, dict) or (hasattr(names, "items") and not hasattr(names, "tolist")):
        return {name: _several(descriptions) for name, descriptions in names.items()}
    names = _several(names)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"these names are given twice: {some_of(repeated)}")
    return {name: [name] for name in names}


def _several(values: Any) -> list[Any]:
    if isinstance(values, str):
        return [values]
    return values.tolist() if hasattr(values, "tolist") else list(values)


def encode_sentences(
    sentences: dict[Any, list[str]], name: str, revision: str, device: str | None
) -> ClassEmbeddings:
    """Return the mean direction of each class's sentences."""
    model, _, lacks_text = load_weights(name, revision)
    if lacks_text or not (hasattr(model, "get_text_features") and hasattr(model, "logit_scale")):
        raise ValueError(
            f"{name!r} has no text tower, so it cannot read names: use a CLIP or SigLIP model, "
            "such as google/siglip2-base-patch16-224"
        )
    logit_scale = float(model.logit_scale.detach().float().exp())
    tokenizer = from_pretrained("AutoTokenizer", name, revision)
    # SigLIP was trained on lower case, and pools its last position: padding is part of the input.
    length = model.config.text_config.max_position_embeddings
    parts = [
        [part for text in some for part in _parts(text.lower(), tokenizer, length)]
        for some in sentences.values()
    ]
    texts = [text for some in parts for text in some]
    batches = [texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH)]
    for place in devices_for(name, device):
        with giving_way(name, place):
            model = on_device(model or load_weights(name, revision)[0], place)
            rows = np.concatenate([_embed(model, tokenizer, batch, length) for batch in batches])
            break
        model = None  # a GPU that has failed may not hand the weights back
    owners = np.repeat(range(len(sentences)), list(map(len, parts)))
    vectors = unit_length(class_means(unit_length(rows), owners, len(sentences)))
    by_class = dict(zip(sentences, vectors.astype(np.float32), strict=True))
    return ClassEmbeddings(by_class, logit_scale)


def _parts(text: str, tokenizer: Any, length: int) -> list[str]:
    """Halve a text until the network can read each part, between words where there are any."""
    if len(text) < 2 or len(tokenizer(text, verbose=False)["input_ids"]) <= length:
        return [text]
    halves = textwrap.wrap(text, (len(text) + 1) // 2)
    return [part for half in halves for part in _parts(half, tokenizer, length)]


def _embed(model: Any, tokenizer: Any, texts: list[str], length: int) -> Floats:
    inputs = tokenizer(
        texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
    )
    return model.get_text_features(**inputs.to(model.device)).pooler_output.cpu().numpy()
