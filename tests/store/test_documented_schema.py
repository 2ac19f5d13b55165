"""docs/model-format.md lists the declared schema. A change to either needs a new format."""

from dataclasses import is_dataclass
from pathlib import Path
from typing import get_args

from nearclass.engine.taught import Taught
from nearclass.store.schema import fields_of, kinds, parameters_of

PAGE = Path(__file__).parents[2] / "docs/model-format.md"


def listed(names):
    return ", ".join(f"`{name}`" for name in names) or "none"


def kinds_table():
    for tag, kind in sorted(kinds().items()):
        records = (record.__name__ if record else "none" for record in (kind.fitted, kind.adapted))
        cells = [f"`{tag}`", f"`{kind.estimator.__name__}`", listed(parameters_of(kind)), *records]
        yield f"| {' | '.join(cells)} |"


def records_in(annotation):
    return [part for part in (annotation, *get_args(annotation)) if is_dataclass(part)]


def records_table():
    declared = (record for kind in kinds().values() for record in (kind.fitted, kind.adapted))
    waiting = {Taught, *filter(None, declared)}
    rows = {}
    while waiting:
        record = waiting.pop()
        inner = {name: records_in(annotation) for name, annotation in fields_of(record).items()}
        waiting |= set().union(*inner.values()) - set(rows)
        types = {name: " or ".join(r.__name__ for r in some) for name, some in inner.items()}
        fields = (f"`{name}`" + (f" ({kind})" if kind else "") for name, kind in types.items())
        rows[record] = f"| {record.__name__} | {', '.join(fields)} |"
    return sorted(rows.values())


def test_the_page_lists_every_kind_and_record():
    lines = PAGE.read_text(encoding="utf-8").splitlines()
    assert [row for row in [*kinds_table(), *records_table()] if row not in lines] == []
