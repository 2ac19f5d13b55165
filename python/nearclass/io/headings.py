"""The headings that say what a column or an array is, as `loose` spells them, the surest first."""

import re

FEATURES: tuple[str, ...] = (
    "x",
    "features",
    "embeddings",
    "descriptors",
    "fts",
    "fea",
    "feas",
    "data",
)
FEATURES += ("embedding", "feature", "vector", "vectors", "emb", "feats", "feat")
LABELS = ("label", "labels", "class", "classname", "classid", "category", "target", "y")
NAMES = ("item", "path", "filepath", "file", "filename", "image", "imagepath", "name", "imagename")
NUMBERS = ("id", "imageid", "itemid", "sampleid", "rowid", "index", "unnamed: 0", "idx", "row")
SPLITS = ("split", "set", "subset", "partition", "fold", "kfold", "istrain", "isvalid", "istest")
DATES = ("date", "datetime", "timestamp", "createdat", "updatedat")
# These say where an item came from, and are its class only if nothing else could be.
ORIGINS: tuple[str, ...] = (
    "domain",
    "site",
    "source",
    "camera",
    "device",
    "batch",
    "dataset",
    "location",
    "user",
)
ORIGINS += ("subject", "annotator", "notes", "note", "comment", "comments", "width", "height")


def words(heading: str) -> list[str]:
    """Split `X_src`, `train/labels`, `patientID` and `f12` into words in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", heading)]
