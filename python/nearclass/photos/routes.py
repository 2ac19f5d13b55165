"""Choosing the features and the method: what was asked for, or else the best that is installed."""

import ast
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nearclass.core.estimator import Can, Input, Kind, kind_of
from nearclass.core.extras import MissingExtraError
from nearclass.features import SURF, DeepFeatures, Extractor, JoinedFeatures, RootSIFT
from nearclass.store.schema import kinds


def methods() -> dict[str, Kind]:
    """Return the kinds that --method offers, by name."""
    return {kind.method: kind for kind in kinds().values() if kind.method}


def recommended(takes: Input, zero_shot: bool = False) -> Kind:
    return methods()["zero-shot" if zero_shot else "danbnn" if takes == "bags" else "prototypes"]


def method_name(text: str) -> str:
    """Accept a method as the papers and the Python classes spell it too."""
    wanted = text.lower().replace("-", "")
    for name, kind in methods().items():
        if wanted in (name.replace("-", ""), kind.estimator.__name__.lower()):
            return name
    raise ValueError(f"method must be one of {', '.join(methods())}, not {text!r}")


def asked_kind(method: str | None, names: bool, attributes: bool, labelled: bool) -> Kind | None:
    """Return the method that is settled by what was given, or None if the data decides."""
    if names and attributes:
        raise ValueError("give either --names or --attributes")
    if not (names or labelled):
        raise ValueError("give labelled images or features, or the classes' names with --names")
    if method is None:
        return methods().get("names" if names else "zero-shot" if attributes else "")
    method = method_name(method)
    needs = ("--attributes", attributes, Can.ZERO_SHOT), ("--names", names, Can.NAMES)
    for option, given, ability in needs:
        able = [name for name, kind in methods().items() if ability in kind.can]
        if method in able and not given:
            raise ValueError(f"--method {method} needs {option}")
        if given and method not in able:
            raise ValueError(f"{option} needs --method {' or '.join(able)}, not {method}")
    return methods()[method]


def extractor_for(
    features: list[str] | None, kind: Kind | None, precision: str | None
) -> Extractor:
    """Return what --features asks for. `kind` is None where any method would do."""
    if not features or len(features) == 1:
        return choose_extractor(features[0] if features else None, kind)
    if len(features) > 2:
        raise ValueError(f"--features names one or two networks, not {len(features)}")
    extractors = [choose_extractor(name, kind) for name in features]
    models = [e.model for e in extractors if isinstance(e, DeepFeatures) and e._gives == "rows"]
    if len(models) < 2:
        raise ValueError(
            "only networks' embeddings can be joined: give --features once for sift, for surf, or "
            "for a method that takes local descriptors"
        )
    return JoinedFeatures(*models, precision=precision or "auto").fit()  # which runs one of them


def choose_extractor(features: str | None, kind: Kind | None) -> Extractor:
    """Return the extractor of this name, or else the best that is installed."""
    has_deep, has_sift = _installed("torch", "transformers", "PIL"), _installed("cv2", "PIL")
    needs_embeddings = kind is not None and kind.takes == "rows"
    if features is None and has_sift and not needs_embeddings and (kind or not has_deep):
        features = "sift"
    if local := {"sift": RootSIFT, "rootsift": RootSIFT, "surf": SURF}.get(str(features).lower()):
        if kind and needs_embeddings:
            raise ValueError(
                f"{kind.method} needs one embedding per image, and {features} gives many "
                "descriptors: leave --features out, or name a Hugging Face model"
            )
        return local().fit()
    if not has_deep:
        lighter = "" if features or needs_embeddings else " (or the lighter 'nearclass[images]')"
        raise MissingExtraError(
            f"images need a feature extractor: run pip install 'nearclass[deep]'{lighter}"
        )
    extractor = DeepFeatures(output="patches" if kind and not needs_embeddings else "embedding")
    name = features or extractor.model
    if Path(name).is_dir():  # the model file may be used from any other folder
        name = str(Path(name).resolve())
    try:
        return extractor.set_params(model=name).fit()
    except ValueError as error:
        hint = "" if needs_embeddings else " (--features sift and --features surf need no download)"
        raise ValueError(f"{error}{hint}") from None


def set_precision(extractor: Extractor | None, precision: str | None) -> None:
    """Only a network has a choice: the other features are always plain float32."""
    if precision and extractor and "precision" in extractor.get_params():
        extractor.set_params(precision=precision)


def apply_settings(classifier: Any, params: dict[str, Any], texts: Iterable[str]) -> str:
    """Set these parameters and those that --set gives as NAME=VALUE, and return all as text."""
    known = set(classifier.get_params()) - {"class_attributes", "class_embeddings", "progress"}
    settings = [(f"{name}={value!r}", name, value) for name, value in params.items()]
    settings += [(text, *_name_and_value(text)) for text in texts]
    for text, name, value in settings:
        if name not in known:
            raise ValueError(
                f"--set {text}: {kind_of(classifier).method} takes NAME=VALUE for "
                f"{', '.join(sorted(known)) or 'nothing'}"
            )
        classifier.set_params(**{name: value})
    return " ".join(text for text, _, _ in settings)


def _name_and_value(setting: str) -> tuple[str, Any]:
    name, equals, text = setting.partition("=")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return name if equals else "", text


def _installed(*modules: str) -> bool:
    return all(find_spec(module) for module in modules)
