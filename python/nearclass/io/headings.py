"""The headings that say what a column or an array is, as `loose` spells them, the surest first."""

import re


def _listed(text: str) -> tuple[str, ...]:
    return tuple(text.split())


FEATURES = _listed(
    "x features embeddings descriptors fts fea feas data embedding feature vector vectors emb "
    "feats feat"
)
LABEL_RANKS = [*map(_listed, ("label", "classname", "labels class category target choice"))]
LABEL_RANKS += [("classid",), ("y",)]
LABELS = sum(LABEL_RANKS, ())
NAMES = _listed("item path filepath file filename image imagepath name imagename")
NUMBERS = _listed("imageid itemid sampleid id rowid")
INDEXES = ("index", "unnamed: 0", "idx", "row", "")  # pandas leaves its own blank
FOLDERS = _listed("relativepath folder subfolder folderpath directory dir dirname path")
CLASSES = _listed("class classname classid label name id index")  # of rows of attributes
CLASS_NAMES = _listed("class classes label labels category classname name names")
DESCRIPTIONS = _listed("description prompt caption text synonym")
SPLITS = _listed("split set subset partition fold kfold istrain isvalid istest")
DATES = _listed("date datetime timestamp createdat updatedat")
FROM_A_MODEL = _listed("second_guess confidence learnt")  # in tables that are no random sample
# These say where an item came from, or remark on it. They are its class only if an option says so.
REMARKS = _listed(
    "domain site source camera device batch dataset location user subject annotator notes note "
    "comment comments width height"
)

# These name arrays, and keep their underscores.
LABEL_ARRAYS = _listed("y labels label gnd target targets class arr_1")
ITEM_ARRAYS = _listed("items item paths files filenames image_files ids names") + NAMES
ITEM_ARRAYS += _listed("file_names image_names image_ids id image_paths images")
ATTRIBUTE_ARRAYS = _listed("attributes att class_attributes")
CLASS_ARRAYS = _listed("classes class_names names allclasses_names labels")


def words(heading: str) -> list[str]:
    """Split `X_src`, `train/labels`, `patientID` and `f12` into words in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", heading)]
