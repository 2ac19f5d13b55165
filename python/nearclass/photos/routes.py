"""Choosing the features and the method: what was asked for, or else the best that is installed."""

import ast
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from nearclass.core.estimator import Can, Kind, kind_of
from nearclass.core.extras import MissingExtraError
from nearclass.features import SURF, DeepFeatures, Extractor, JoinedFeatures, RootSIFT
from nearclass.features.deep import DEFAULT_MODEL, DEFAULT_TEXT_MODEL
from nearclass.io import FeatureSet
from nearclass.photos.data import Input, say
from nearclass.photos.digests import recorded_extractor
from nearclass.store.schema import kinds


def methods() -> dict[str, Kind]:
    """Return the kinds that --method offers, by name."""
    return {kind.method: kind for kind in kinds().values() if kind.method}


def methods_that(ability: Can) -> list[str]:
    return [name for name, kind in methods().items() if ability in kind.can]


def recommended(takes: str, zero_shot: bool = False) -> Kind:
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
        able = methods_that(ability)
        if method in able and not given:
            raise ValueError(f"--method {method} needs {option}")
        if given and method not in able:
            raise ValueError(f"{option} needs --method {' or '.join(able)}, not {method}")
    return methods()[method]


def choose_route(
    inputs: list[Input], features: list[str], kind: Kind | None, precision: str | None
) -> tuple[Extractor | None, Kind]:
    """Return the extractor, if images can be described as these inputs are, and the method."""
    files = [(one.path, one.data) for one in inputs if isinstance(one.data, FeatureSet)]
    maker = next(filter(None, (recorded_extractor(content) for _, content in files)), None)
    has_names = kind is not None and Can.NAMES in kind.can
    # A width tells nothing: SigLIP's rows would fit SigLIP 2's names, and get random labels.
    if has_names and not features and (bare := [path for path, one in files if not one.extractor]):
        raise ValueError(
            f"{bare[0]} does not say which network made it, and the same one must read the names: "
            "name it with --features, such as google/siglip-base-patch16-224 for SigLIP or "
            "google/siglip2-base-patch16-224 for SigLIP 2"
        )
    if not files or (has_names and not maker):
        default = [DEFAULT_TEXT_MODEL, DEFAULT_MODEL] if has_names else []
        extractor = extractor_for(features or default, kind, precision)
        if files:
            say(f"Taking {files[0][0]} to hold {extractor._summary}")
        return extractor, kind or recommended(extractor._gives)
    path, content = files[0]
    if features and not (maker and maker._is_like(extractor_for(features, kind, precision))):
        held = maker._summary if maker else "features"
        raise ValueError(f"--features is for images, and {path} holds {held} already")
    if len(files) < len(inputs) and not maker:
        raise ValueError(
            f"{path} does not say how its features were made, so images cannot join it: "
            "write it with nearclass embed"
        )
    has_bags = content.features[0].ndim == 2
    if has_bags and kind and kind.takes == "rows":
        raise ValueError(f"{kind.method} needs one row per item, and {path} holds bags of rows")
    if precision and isinstance(maker, (DeepFeatures, JoinedFeatures)):
        maker.set_params(precision=precision)
    return maker, kind or recommended("bags" if has_bags else "rows")


def extractor_for(features: Sequence[str], kind: Kind | None, precision: str | None) -> Extractor:
    """Return what --features asks for. `kind` is None where any method would do."""
    if len(features) > 2:
        raise ValueError(f"--features names one or two networks, not {len(features)}")
    names: Sequence[str | None] = features or [None]
    extractors = [_extractor_named(name, kind, precision or "auto") for name in names]
    if len(extractors) == 1:
        return extractors[0]
    models = [e.model for e in extractors if isinstance(e, DeepFeatures) and e._gives == "rows"]
    if len(models) < 2:
        raise ValueError(
            "only networks' embeddings can be joined: give --features once for sift, for surf, or "
            "for a method that takes local descriptors"
        )
    return JoinedFeatures(*models, precision=precision or "auto").fit()  # which runs one of them


def network_files(features: Iterable[str]) -> list[Path]:
    """Return the files of the networks whose folders --features names."""
    folders = (Path(name) for name in features if name and Path(name).is_dir())
    return [file for folder in folders for file in folder.iterdir()]


def name_classifier(kind: Kind, extractor: Extractor | None, names: Any, templates: Any) -> Any:
    """Build the method's estimator, with the names as the extractor's first network reads them."""
    if not isinstance(extractor, (DeepFeatures, JoinedFeatures)):
        raise ValueError(f"--names needs a CLIP or SigLIP model, such as {DEFAULT_TEXT_MODEL}")
    classifier = kind.estimator(extractor.encode_names(names, templates=templates))
    if isinstance(extractor, JoinedFeatures):
        classifier.set_params(extra_columns=extractor.extra_columns_)
    return classifier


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


def _extractor_named(name: str | None, kind: Kind | None, precision: str) -> Extractor:
    """Without a name it is the best that is installed. Only a network has a precision."""
    has_deep = all(map(find_spec, ("torch", "transformers", "PIL")))
    has_sift = all(map(find_spec, ("cv2", "PIL")))
    needs_embeddings = kind is not None and kind.takes == "rows"
    if name is None and has_sift and not needs_embeddings and (kind or not has_deep):
        name = "sift"
    if local := {"sift": RootSIFT, "rootsift": RootSIFT, "surf": SURF}.get(str(name).lower()):
        if kind and needs_embeddings:
            raise ValueError(
                f"{kind.method} needs one embedding per image, and {name} gives many "
                "descriptors: leave --features out, or name a Hugging Face model"
            )
        return local().fit()
    if not has_deep:
        lighter = "" if name or needs_embeddings else " (or the lighter 'nearclass[images]')"
        raise MissingExtraError(
            f"images need a feature extractor: run pip install 'nearclass[deep]'{lighter}"
        )
    output = "patches" if kind and not needs_embeddings else "embedding"
    extractor = DeepFeatures(output=output, precision=precision)
    name = name or extractor.model
    if Path(name).is_dir():  # the model file may be used from any other folder
        name = str(Path(name).resolve())
    try:
        return extractor.set_params(model=name).fit()
    except ValueError as error:
        hint = "" if needs_embeddings else " (--features sift and --features surf need no download)"
        raise ValueError(f"{error}{hint}") from None


def _name_and_value(setting: str) -> tuple[str, Any]:
    name, equals, text = setting.partition("=")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return name if equals else "", text
