"""Choosing the features and the method: what was asked for, or else the best that is installed."""

import ast
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nearclass
from nearclass._extras import MissingExtraError

if TYPE_CHECKING:
    from nearclass.features import Extractor

METHODS = {
    "prototypes": "PrototypeClassifier",
    "danbnn": "DANBNN",
    "i2cdml": "I2CDML",
    "nbnn": "NBNN",
    "zero-shot": "ZeroShotClassifier",
    "relational": "RelationalZSL",
}
ON_BAGS = ("danbnn", "i2cdml", "nbnn")
ON_ATTRIBUTES = ("zero-shot", "relational")
_LOCAL_FEATURES = {"sift": "RootSIFT", "rootsift": "RootSIFT", "surf": "SURF"}


def method_name(text: str) -> str:
    """Accept a method as the papers and the Python classes spell it too."""
    spellings = {
        s.lower().replace("-", ""): name for name in METHODS for s in (name, METHODS[name])
    }
    return spellings.get(text.lower().replace("-", ""), text)


def choose_extractor(features: str | None, method: str | None) -> "Extractor":
    """Return the extractor for images. `method` is None where any would do."""
    has_deep, has_sift = _installed("torch", "transformers", "PIL"), _installed("cv2", "PIL")
    needs_embeddings = method is not None and method not in ON_BAGS
    if features is None and has_sift and not needs_embeddings and (method or not has_deep):
        features = "sift"
    if local := _LOCAL_FEATURES.get(str(features).lower()):
        if needs_embeddings:
            raise ValueError(
                f"{method} needs one embedding per image, and {features} gives many descriptors: "
                "leave --features out, or name a Hugging Face model"
            )
        return getattr(nearclass.features, local)().fit()
    if not has_deep:
        lighter = "" if features or needs_embeddings else " (or the lighter 'nearclass[images]')"
        raise MissingExtraError(
            f"images need a feature extractor: run pip install 'nearclass[deep]'{lighter}"
        )
    extractor = nearclass.features.DeepFeatures(
        output="patches" if method in ON_BAGS else "embedding"
    )
    name = features or extractor.model
    if Path(name).is_dir():  # the model file may be used from any other folder
        name = str(Path(name).resolve())
    try:
        return extractor.set_params(model=name).fit()
    except ValueError as error:
        raise ValueError(
            f"{error} (--features sift and --features surf need no download)"
        ) from None


def gives_bags(extractor: "Extractor") -> bool:
    return getattr(extractor, "output", None) != "embedding"


def describe(extractor: Any) -> str:
    if hasattr(extractor, "output"):
        return f"{extractor.model} {'patch tokens' if gives_bags(extractor) else 'embeddings'}"
    return f"{type(extractor).__name__} descriptors"


def make_classifier(method: str, attributes: Any, settings: list[str]) -> Any:
    """Build the method's estimator; each of `settings` is NAME=VALUE."""
    classifier = getattr(nearclass, METHODS[method])(*([] if attributes is None else [attributes]))
    known = sorted(set(classifier.get_params()) - {"class_attributes", "progress"})
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or name not in known:
            raise ValueError(
                f"--set {setting}: {method} takes NAME=VALUE for {', '.join(known) or 'nothing'}"
            )
        try:
            value = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except (ValueError, SyntaxError):
            value = text
        classifier.set_params(**{name: value})
    return classifier


def _installed(*modules: str) -> bool:
    return all(find_spec(module) for module in modules)
