"""The commands that make a model, teach it, or extract its features."""

from pathlib import Path
from typing import Any

from click import BadParameter, Choice, IntRange, option

from nearclass import photos
from nearclass.cli import common
from nearclass.cli.common import DATA, command, flag, output, path, repeated, several


def _method(text: str) -> str:
    from nearclass.photos.routes import method_name

    return method_name(text)  # click makes a usage error of a ValueError


def _scale(text: str) -> Any:
    from nearclass.features.scale import check_scale

    try:
        return check_scale(text.split(",") if "," in text else text)
    except ValueError:
        message = f"must be two numbers, the smaller first, or 'each', not {text!r}"
        raise BadParameter(message) from None


_model_output = several(
    output("MODEL", "the model file to write"),
    flag("--overwrite", "replace that file even if it holds labels that the new model lacks"),
)
_features = several(
    option(
        "--features",
        multiple=True,
        metavar="NAME",
        help="sift, surf, or a Hugging Face model's name or folder; given twice, two networks side "
        "by side, of which the first reads any names (default: facebook/dinov2-small if the deep "
        "extra is installed, else sift; names put google/siglip2-base-patch16-224 before it)",
    ),
    option(
        "--precision",
        type=Choice(("auto", "float32")),
        help="how a network runs: auto is the fastest way that agrees with float32 (the default), "
        "and float32 is plain torch",
    ),
    option(
        "--scale",
        type=_scale,
        metavar="BLACK,WHITE",
        help="the values of black and white in images of more than 8 bits, such as 0,4095, or "
        "'each' to read each image alone (default: one scale that holds all the images)",
    ),
)
_new_classes = repeated(
    "--new-class", "new_classes", help="a class to add, from its labels or else by its name"
)
_target_labels = path(
    "--target-labels",
    "PATH",
    "a table of item and label for some of UNLABELLED, or class folders of further images",
)


@command(
    '--names "glass,paper,metal" --adapt photos/ -o model.npz',
    "catalogue/ --adapt camera/ -o model.npz",
    "embeddings.csv --attributes classes.xlsx -o model.npz",
)
@path("labelled", "[LABELLED]...", f"{DATA}; images go in one subfolder for each class", nargs=-1)
@option(
    "--names",
    metavar="FILE_OR_LIST",
    help="the classes: a list with commas, a text file, or a table of class and description",
)
@repeated(
    "--template",
    "templates",
    metavar="TEXT",
    help='a sentence for the names, as "an aerial photo of {}"',
)
@_model_output
@path("--adapt", "UNLABELLED", "then adapt to these images or features")
@path("--attributes", "TABLE", "for zero-shot: a row of numbers for every class, seen or not")
@_features
@option(
    "--method",
    type=_method,
    metavar="NAME",
    help="such as nbnn, i2cdml or relational (default: names with --names, zero-shot with "
    "--attributes, prototypes on embeddings, danbnn on local descriptors)",
)
@repeated("--set", "_settings", metavar="NAME=VALUE", help="a method's parameter, as n_rounds=3")
@common.labels
@_new_classes
@_target_labels
@common.reading
def fit(**options: Any) -> None:
    """Learn from class names or labelled items, and save a model."""
    photos.fit(**options)


@command(
    "model.npz camera/ -o adapted.npz", "model.npz camera/ --target-labels few.csv -o adapted.npz"
)
@common.model
@path("images", "UNLABELLED", f"{DATA}; its own class folders or labels are not used")
@_model_output
@_target_labels
@common.reading
def adapt(**options: Any) -> None:
    """Move a model's classes towards unlabelled data, replacing any earlier batch but no label."""
    photos.adapt(**options)


@command("model.npz photos/", "model.npz photos/ --audit 100", "model.npz photos/ -o review.html")
@common.model
@path("images", "INPUT", DATA)
@option("--audit", type=common.COUNT, metavar="N", help="start with the audit, of N random items")
@option("--browser/--no-browser", default=True, help="open one, or only print the address")
@option("--port", type=IntRange(0, 65535), default=0, metavar="N", help="on 127.0.0.1; 0 is any")
@output("HTML", "write one file, which needs no server and saves a table for `update`", False)
@common.reading
def review(output: Path | None, **options: Any) -> None:
    """Label items in the browser while the model learns, and audit the result."""
    photos.review(path=output, **options)


@command(
    "model.npz more/ -o model.npz",
    "model.npz camera/ --labels corrections.csv -o model.npz",
    "model.npz camera/ --labels few.csv --new-class stapler -o model.npz",
    "model.npz --rename tin=metal --drop wood -o model.npz",
)
@common.model
@path("images", "[LABELLED]", f"{DATA}; items without a label are left out", required=False)
@_model_output
@common.labels
@_new_classes
@repeated("--rename", metavar="OLD=NEW", help="rename a class, or merge it into the class NEW")
@repeated("--drop", help="remove a class and its labels")
@common.reading
def update(**options: Any) -> None:
    """Teach a model more labelled items, or add, rename, merge and drop its classes."""
    photos.update(**options)


@command(
    "catalogue/ -o catalogue.npz",
    "photos/ --features google/siglip2-base-patch16-224 --features facebook/dinov2-small "
    "-o for-names.npz",
)
@path("images", "IMAGES", "a folder; any class folders give the labels")
@output("NPZ", "the file to write")
@_features
@common.labels
@common.reading
def embed(output: Path, features: tuple[str, ...], **options: Any) -> None:
    """Extract features once, into a file that every command reads."""
    photos.embed(features, path=output, **options)
