"""Teaching a model more labels, none of which makes a class by accident, and editing classes."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from nearclass._checks import some_of
from nearclass.core.estimator import Can, is_adapted
from nearclass.features import DeepFeatures, JoinedFeatures
from nearclass.io.names import as_old_or_new_classes, loose, match_names
from nearclass.io.outputs import AnyPath
from nearclass.photos.data import Input, as_list, options_of, path_of, say, select_rows
from nearclass.photos.model import Model
from nearclass.photos.replacing import changing, check_labels_kept


def update(
    model: Any,
    images: Any = None,
    labels: Any = None,
    *,
    new_classes: Collection[Any] = (),
    rename: Mapping[Any, Any] | Collection[str] = (),
    drop: Collection[Any] = (),
    output: AnyPath | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **reading: Any,
) -> Any:
    """Edit the classes of `model`, teach it the labels of some of `images`, and return it.

    Args:
        labels: By default they are the class folders, or the file's own.
        new_classes: Classes to add. Any other label that is no class is refused, unless its table
            marks it as new.
        rename: From a class to its new name, or texts OLD=NEW. One name for two merges them.
        drop: Classes to remove, with their labels.
        output: Where to save the model. By default its own file is replaced, if that was given.
        overwrite: Replace `output` even if it holds labels that the new model lacks.
    """
    new_classes, drop, options = as_list(new_classes), as_list(drop), options_of(reading)
    if images is None and labels is not None:
        raise ValueError("--labels needs LABELLED, whose items it names")
    with changing(model, output, images, labels) as draft:
        draft.require(Can.UPDATE, "update")
        known, source = draft.classes, None
        rename = _renamings(rename, known)
        if images is not None:
            source = Input(images, draft.classifier, labels, progress, options).keep_labelled()
        elif not (new_classes or rename or drop):
            raise ValueError("give labelled items, or a class to add, rename or drop")
        if not overwrite:
            check_labels_kept(output, [source] if source else [], draft)
        taught = set(map(loose, source.y if source else []))
        untaught = [name for name in new_classes if loose(name) not in taught]
        names = edit_classes(draft, rename, drop, untaught)
        if source:
            # A label may still have the name that its class had before this call.
            former = {loose(old): new for old, new in names.items() if new not in (None, old)}
            current = set(map(loose, [*draft.classes, *new_classes]))
            y = [n if loose(n) in current else former.get(loose(n), n) for n in source.y]
            meant = [*meant_classes(source, known), *new_classes]
            source.y = checked_labels(y, draft.classes, meant)
            n_items = _teach(draft, source)
            new = [name for name in draft.classes if name not in known]
            say(f"Updated with {n_items:,} items" + bool(new) * f"; new classes: {some_of(new)}")
        if rename or drop or not source:
            say(f"The classes are now {some_of(draft.classes, 20)}")
        if is_adapted(draft.classifier):
            say("  The model is still adapted to its last batch")
        draft.say_accuracy()
    return draft.as_estimator() if path_of(model) else model


def edit_classes(
    model: Model,
    rename: Mapping[Any, Any] | None = None,
    drop: Collection[Any] = (),
    add: Collection[Any] = (),
    by_name: bool = True,
) -> dict[Any, Any]:
    """Change the model and its answers, and return what each class has become, or None.

    The edits are made at once, so two classes can swap names. One name for two merges them.
    """
    classes = model.classes
    names = _new_names(classes, rename or {}, drop)
    kept = [name for name in names.values() if name is not None]
    taken = set(map(loose, kept))
    added = [*{loose(name): _checked(name) for name in add if loose(name) not in taken}.values()]
    if isinstance((kept or classes)[0], str):
        added = list(map(str, added))
    else:
        _refuse_words(classes, [name for name in added if not loose(name).isdecimal()])
        added = [int(loose(name)) for name in added]
    if added or list(names.values()) != classes:
        texts = dict.fromkeys(added)
        # Only a model of names, with its network, can read a name. Others wait for labels.
        reader = model.extractor if added and by_name and model.can(Can.NAMES) else None
        if isinstance(reader, (DeepFeatures, JoinedFeatures)):
            texts = dict(zip(added, reader.encode_names([*map(str, added)]).values(), strict=True))
        model.classifier._edit_classes([*names.values()], texts)
        if model.answers:
            model.answers.follow(names, model.classes)
    return names


def checked_labels(labels: list[Any], classes: list[Any], meant: Collection[Any]) -> list[Any]:
    """Spell each label as its class is spelt, and refuse a new one that is not `meant`."""
    labels = as_old_or_new_classes(labels, classes)
    new = [label for label in dict.fromkeys(labels) if label not in classes]
    allowed = {loose(name): str(name) for name in meant}
    if slips := [label for label in new if loose(label) not in allowed]:
        raise ValueError(
            f"these labels are not among the classes ({some_of(classes)}): {some_of(slips, 20)}. "
            "Correct them, or name each new class with --new-class NAME (in Python, new_classes)"
        )
    spelling = {label: allowed[loose(label)] for label in new if isinstance(label, str)}
    if not isinstance(classes[0], str):
        _refuse_words(classes, list(spelling))
    return [spelling.get(label, label) for label in labels]


def meant_classes(source: Input, classes: list[Any]) -> list[Any]:
    """Return the labels that may be new without --new-class: a table's marked ones, or folders.

    Not `predict`'s word for no class, nor a class that a file system has spelt in its own way.
    """

    def letters(name: Any) -> str:
        return re.sub(r"[\W_]", "", loose(name))

    if source.file:
        return sorted(source.file.new_classes)
    if source.data.paths is None:
        return []
    folders = (map(loose, item.split("/")[:-1]) for item in source.items)
    named = {label for label, path in zip(source.y, folders, strict=True) if loose(label) in path}
    taken = set(map(letters, [*classes, "unknown"]))
    return sorted((label for label in named if letters(label) not in taken), key=str)


def _teach(model: Model, source: Input) -> int:
    """Return how many labels the model has learnt."""
    model.set_scale(source)
    batch = model.batch(source)
    y = model.note_labels(source, batch.usable)
    if rows := [row for row, label in enumerate(y) if label is not None]:
        model.classifier.partial_fit(select_rows(batch.features, rows), [y[row] for row in rows])
    model.classifier._keep_classes([source.y[n] for n in batch.usable])  # the audit's new ones too
    return len(rows)


def _renamings(rename: Any, classes: list[Any]) -> dict[Any, Any]:
    """Take a mapping, or read OLD=NEW, where either name may hold that sign too."""
    if hasattr(rename, "keys"):
        return dict(rename)
    names: dict[str, str] = {}
    for text in as_list(rename):
        splits = [(text[:n], text[n + 1 :]) for n, sign in enumerate(text) if sign == "="]
        if not splits:
            raise ValueError(f"--rename takes OLD=NEW, not {text!r}")
        fitting = (pair for pair in splits if loose(pair[0]) in map(loose, classes))
        old, new = next(fitting, splits[0])
        if names.setdefault(old, new) != new:
            raise ValueError("--rename gives a class two names")
    return names


def _new_names(
    classes: list[Any], rename: Mapping[Any, Any], drop: Collection[Any]
) -> dict[Any, Any]:
    try:
        found = match_names([*rename, *drop], classes)
    except ValueError as error:
        raise ValueError(f"cannot rename or drop a class: {error}") from None
    changes = {found[old]: _checked(new) for old, new in rename.items()}
    changes |= dict.fromkeys(found[old] for old in drop)
    if len(changes) < len(rename) + len(set(drop)):
        raise ValueError("a class is renamed or dropped twice: name each one once")
    # A name that is spelt like another class's is that class's.
    spelling = {loose(name): name for name in classes if name not in changes}
    names = {name: name for name in classes} | {
        old: new if new is None else spelling.setdefault(loose(new), new)
        for old, new in changes.items()
    }
    kept = {old: new for old, new in names.items() if new is not None}
    if isinstance(classes[0], str) or any(isinstance(new, str) for new in kept.values()):
        are_numbers = isinstance(classes[0], int) and all(str(n).isdecimal() for n in kept.values())
        names |= {old: int(new) if are_numbers else str(new) for old, new in kept.items()}
    return names


def _checked(name: Any) -> Any:
    if name is None or not str(name).strip():
        raise ValueError("a class needs a name that is not blank")
    return name.strip() if isinstance(name, str) else name


def _refuse_words(numbers: list[Any], words: list[Any]) -> None:
    if words:
        raise ValueError(
            f"the classes are numbers ({some_of(numbers)}), so a new class must be one too: "
            f"{some_of(words)}. Give each a number, or rename the classes"
        )
