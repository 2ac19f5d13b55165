"""Adding, renaming, merging and dropping a model's classes, with the labels following."""

from collections.abc import Collection, Mapping
from typing import Any

from nearclass._checks import some_of
from nearclass.core.estimator import Can, kind_of
from nearclass.features import DeepFeatures, JoinedFeatures
from nearclass.io.names import loose, match_names
from nearclass.photos.inputs import Model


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
    classes = model.classifier.classes_.tolist()
    names = _new_names(classes, rename or {}, drop)
    taken = {loose(name) for name in names.values() if name is not None}
    added = [*{loose(name): _checked(name) for name in add if loose(name) not in taken}.values()]
    if isinstance(next(name for name in [*names.values(), *classes] if name is not None), str):
        added = list(map(str, added))
    elif words := [name for name in added if not loose(name).isdecimal()]:
        raise ValueError(
            f"the classes are numbers ({some_of(classes)}), so a new class must be one too: "
            f"{some_of(words)}. Give each a number, or rename the classes"
        )
    else:
        added = [int(loose(name)) for name in added]
    if added or list(names.values()) != classes:
        answers, texts = model.answers, _texts(model, added) if by_name and added else {}
        model.classifier._edit_classes([*names.values()], {n: texts.get(n) for n in added})
        if answers:
            answers.follow(names, model.classifier.classes_.tolist())
    return names


def split_rename(text: str, classes: list[Any]) -> tuple[str, str]:
    """Read OLD=NEW, where either name may hold that sign too."""
    splits = [(text[:n], text[n + 1 :]) for n, sign in enumerate(text) if sign == "="]
    if not splits:
        raise ValueError(f"--rename takes OLD=NEW, not {text!r}")
    return next((pair for pair in splits if loose(pair[0]) in map(loose, classes)), splits[0])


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


def _texts(model: Model, names: list[Any]) -> Mapping[Any, Any]:
    """Only a model of names, with its network, can read a name. Others wait for labels."""
    if Can.NAMES not in kind_of(model.classifier).can:
        return {}
    if not isinstance(model.extractor, (DeepFeatures, JoinedFeatures)):
        return {}
    return dict(zip(names, model.extractor.encode_names([*map(str, names)]).values(), strict=True))
