"""Each column's role: the items' names, their labels, a feature, or nothing.

An option comes first, then the model's stored reading, then the heading, and last the cells.
"""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from nearclass._checks import Floats
from nearclass.io import headings
from nearclass.io.data import Reading
from nearclass.io.names import loose
from nearclass.io.options import Options, is_position
from nearclass.io.tables.column import Column, mostly
from nearclass.io.tables.header import counts_up, is_file_name
from nearclass.io.tables.numbers import is_number, split_vectors
from nearclass.io.tables.table import Table

AS_ASKED, AS_FITTED = "as asked", "as in fitting"
NO_NUMBERS, NO_FEATURE = "no numbers", "not among the features"

_CLASS_HEADINGS = ("class", "classname", "classid", "label", "name", "id", "index", "")
_SPLIT = re.compile(r"train(ing)?|val(id|idation)?|dev|test(ing)?|eval", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}([-/.:])\d\d?\1\d{1,4}([ T].*)?")
_FEW_ROWS = 10  # in so few, labels need not repeat, and a feature can hold 1 to n by chance


@dataclass
class Roles:
    """The reading of one table. `ignored` gives reasons; `doubt` says why there is no `label`."""

    table: Table
    options: Options
    item: Column | None = None
    label: Column | None = None
    features: list[Column] = field(default_factory=list)
    ignored: dict[Column, str] = field(default_factory=dict)
    doubt: str | None = None
    found: list[str] = field(default_factory=list)  # the options' names that this table has

    @classmethod
    def of_features(cls, table: Table, options: Options) -> "Roles":
        roles = cls._as_told(table, options)
        roles._take_label_by_heading()
        roles._take_item([c for c in roles._free() if c.holds_text])
        roles._ignore_bookkeeping()
        texts = [column for column in roles._free() if column.holds_text]
        roles._take_label([c for c in texts if c.repeats] or texts[: len(table) < _FEW_ROWS])
        roles.features = roles.features or roles._widest_features()
        for column in roles._free():
            is_data = column.holds_numbers or column.holds_vectors
            roles.ignored[column] = NO_FEATURE if is_data else NO_NUMBERS
        return roles

    @classmethod
    def of_labels(cls, table: Table, options: Options) -> "Roles":
        """Several columns of 0 and 1, one for each class, are left as `features`."""
        used = {heading: role for heading, role in options.roles.items() if role != "ignored"}
        roles = cls._as_told(table, replace(options, roles=used))
        roles.ignored, roles.features = roles.ignored | dict.fromkeys(roles.features, AS_FITTED), []
        free = roles._free()
        if not table.has_header and len(free) == 2 and not (roles.item or roles.label):
            is_last = mostly(is_file_name, free[1].sample) and free[0].repeats
            roles.item, roles.label = free[::-1] if is_last else free
        roles._take_label_by_heading()
        names = [c for c in roles._free() if c.holds_text or c.holds_whole_numbers]
        roles._take_item(sorted(names, key=lambda c: not c.holds_text)[: len(free) - 1])
        roles._ignore_bookkeeping()
        free = [c for c in roles._free() if c.holds_text or c.holds_whole_numbers]
        flags = [c for c in free if c.holds_numbers and np.isin(c.values(), (0, 1)).all()]
        if len(flags) > 1 and len(flags) == len(free) and table.has_header and roles._lacks_label:
            roles.features = flags
        else:
            rest = roles._free()
            roles._take_label([c for c in free if c.repeats] or rest[: len(rest) == 1])
        # Going by order is the last resort, so a name that is given twice is still a name.
        names = [c for c in roles._free() if c.holds_text and _is_mostly_distinct(c)]
        roles.item = roles.item or next(iter(names), None)
        return roles

    @classmethod
    def of_attributes(cls, table: Table, options: Options, numbered: bool) -> "Roles":
        """The `label` names each row's class. Of a name and a number, it is the labels' kind."""
        roles = cls._as_told(table, options)
        free = roles._free()
        texts = [column for column in free if column.holds_text]
        named = [c for key in _CLASS_HEADINGS for c in roles._headed(key) if _can_name(c)]
        named.sort(key=lambda column: column.holds_text == numbered)
        if not numbered:
            named = [column for column in named if column.holds_text] + texts + named
        codes = [c for c in free[:1] if c.holds_whole_numbers and not c.repeats]
        roles.label = roles.label or next(iter(named + texts + codes), None)
        for column in roles._free():
            if column.holds_numbers and (column in named or roles._is_id(column)):
                roles.ignored[column] = "an id"
        roles.features = roles.features or roles._widest_features()
        roles.ignored |= {c: NO_NUMBERS for c in roles._free() if c.key not in _CLASS_HEADINGS}
        return roles

    @classmethod
    def _as_told(cls, table: Table, options: Options) -> "Roles":
        roles = cls(table, options)
        named = {name: column for name in options.names if (column := table.find(name))}
        if sum(column.holds_numbers for column in table.columns) == options.width:
            # Every number is a feature, so this file lacks the column that had that position.
            named = {n: c for n, c in named.items() if c.key == loose(n) or not c.holds_numbers}
            options = options.where_present(
                [*options.optional, *filter(is_position, options.names)]
            )
        roles.found = list(named)
        options.check_found(named, table.path, [c.heading or str(c) for c in table.columns])
        roles.label = named.get(options.label_column or "")
        roles.item = named.get(options.item_column or "")
        roles.ignored = {named[name]: AS_ASKED for name in options.ignore_columns if name in named}
        roles.features = [named[options.array]] if options.array in named else []
        if any(column and column.holds_vectors for column in (roles.label, roles.item)):
            raise ValueError(f"{table.path}: labels and items need one value a row, not a list")

        wanted = set(map(loose, options.feature_names))
        if wanted and wanted <= {column.key for column in roles._free()}:
            roles.features = [column for column in roles._free() if column.key in wanted]
        stored = {role: options.stored(role) for role in ("label", "item", "vectors", "ignored")}
        for column in roles._free():
            if column.key in stored["label"] and roles._lacks_label and not column.holds_vectors:
                roles.label = column
            elif column.key in stored["item"] and not roles.item and not column.holds_vectors:
                roles.item = column
            elif column.key in stored["vectors"] and not roles.features and column.holds_vectors:
                roles.features = [column]
            elif column.key in stored["ignored"]:
                roles.ignored[column] = AS_FITTED
        return roles

    def reading(self, features: str | None = None) -> Reading:
        roles = dict.fromkeys(self.ignored, "ignored")
        roles |= {column: "vectors" for column in self.features if column.holds_vectors}
        roles |= {c: role for c, role in ((self.label, "label"), (self.item, "item")) if c}
        return Reading(
            features,
            self.label and _place(self.label),
            self.item and _place(self.item),
            {_place(column): reason for column, reason in self.ignored.items()},
            self.table.encoding,
            {column.heading: role for column, role in roles.items() if column.heading},
            self.doubt,
            tuple(self.found),
        )

    @property
    def _lacks_label(self) -> bool:
        return not (self.label or self.doubt or self.options.insists_on_label)

    def _free(self) -> list[Column]:
        taken = {self.item, self.label, *self.features, *self.ignored}
        return [column for column in self.table.columns if column not in taken]

    def _headed(self, key: str) -> list[Column]:
        """Only the first column can have the blank heading, which pandas gives its index."""
        free = self._free() if key else [c for c in self._free() if c is self.table.columns[0]]
        return [c for c in free if c.key == key and self.table.has_header and not c.holds_vectors]

    def _take_label_by_heading(self) -> None:
        if not self._lacks_label:
            return
        headed = [column for key in headings.LABELS for column in self._headed(key)]
        # Beside `x`, `y` is a coordinate. A `y` or a `target` with fractions is a measurement.
        has_x = any(c.holds_numbers and not self._is_id(c) for c in self._headed("x"))
        is_point = has_x and len(self.table.columns) > 2
        headed = [
            c
            for c in headed
            if not (c.key in ("y", "target") and c.holds_numbers)
            or (c.holds_whole_numbers and not (c.key == "y" and is_point))
        ]
        is_numeric_y = [column.key for column in headed] == ["y"] and headed[0].holds_numbers
        has_rival = any(column.holds_text and column.repeats for column in self._free())
        if is_numeric_y and has_rival and _is_mostly_distinct(headed[0]):
            return  # too many values to be classes
        self._choose_label(
            [c for c in headed if c.key == "label"] or [c for c in headed if c.key != "y"] or headed
        )

    def _take_label(self, candidates: list[Column]) -> None:
        """Choose among the columns whose cells repeat."""
        if not self._lacks_label:
            return
        likely = [c for c in candidates if c.key not in headings.ORIGINS]
        if candidates and not likely:
            codes = [c for c in self._free() if c.holds_whole_numbers and c not in candidates]
            likely = candidates + [c for c in codes if len(set(c.text)) <= len(self.table) / 4]
        self._choose_label(likely)

    def _choose_label(self, candidates: list[Column]) -> None:
        if all(_same_classes(candidates[0], other) for other in candidates[1:]):
            self.label = candidates[0] if candidates else None
        else:
            self.doubt = (
                f"{self.table.path}: the labels could be in column "
                f"{' or '.join(map(str, candidates[:10]))}. Say which with --label-column"
            )

    def _take_item(self, unheaded: list[Column]) -> None:
        """Take a usual heading, or else file names, or else a column in which nothing repeats."""
        if self.item:
            return
        headed = [c for key in (*headings.NAMES, *headings.NUMBERS, "") for c in self._headed(key)]
        headed = [column for column in headed if _can_name(column) and not _is_measured(column)]
        files = [column for column in unheaded if mostly(is_file_name, column.sample)]
        distinct = [c for c in unheaded if not c.repeats and not mostly(_DATE.fullmatch, c.sample)]
        self.item = next(iter(headed + list(filter(_is_mostly_distinct, files)) + distinct), None)

    def _ignore_bookkeeping(self) -> None:
        for column in (column for column in self._free() if not column.holds_vectors):
            is_split = column.holds_text and all(map(_SPLIT.fullmatch, set(column.text) - {""}))
            if is_split or (column.key in headings.SPLITS and _can_name(column)):
                self.ignored[column] = "a split"
            elif column.key in headings.DATES or mostly(_DATE.fullmatch, column.sample[:3]):
                self.ignored[column] = "a date"
        if len(free := self._free()) > 1 or self.label:  # a lone `species_id` is the label
            self.ignored |= {column: "an id" for column in free if self._is_id(column)}

    def _is_id(self, column: Column) -> bool:
        is_first, n_rows = column is self.table.columns[0], len(self.table)
        if (
            headings.words(column.heading)[-1:] == ["id"]
            or (column.key in headings.NUMBERS and not _is_measured(column))
            or (column.key.endswith("id") and not column.repeats)
            or column.key.startswith("unnamed:")
            or column.position < (self.table.first_headed or 0)  # as in pandas' index
        ):
            return column.holds_whole_numbers
        if is_first and n_rows > 3 and counts_up(column.sample):
            return True
        could_count = n_rows >= _FEW_ROWS and column.holds_numbers and column.sample[0].isdecimal()
        return could_count and not column.repeats and _is_a_range(column.values())

    def _widest_features(self) -> list[Column]:
        """Return the columns of numbers, or one of vectors that is so headed or holds more."""
        # One number in a column makes its other cells errors, not remarks.
        scalars = [c for c in self._free() if c.holds_numbers or any(map(is_number, c.sample))]
        vectors = [column for column in self._free() if column.holds_vectors]
        vectors = [c for c in vectors if c.key in headings.FEATURES] or [
            c for c in vectors if _length(c) > len(scalars)
        ]
        if len(vectors) > 1:
            raise ValueError(
                f"{self.table.path}: the features could be in column "
                f"{' or '.join(map(str, vectors))}. Say which with --array"
            )
        return vectors or scalars


def _place(column: Column) -> str:
    return str(column) if column.heading else f"column {column}"


def _can_name(column: Column) -> bool:
    return column.holds_text or column.holds_whole_numbers


def _is_measured(column: Column) -> bool:
    """An `index` or a `row` with repeats is a feature."""
    return column.key in ("index", "row") and column.repeats


def _is_mostly_distinct(column: Column) -> bool:
    return len(set(column.text)) > len(column.text) / 2


def _is_a_range(values: Floats) -> bool:
    return any(np.array_equal(np.sort(values), np.arange(len(values)) + n) for n in (0, 1))


def _same_classes(one: Column, other: Column) -> bool:
    pairs = set(zip(one.text, other.text, strict=True))
    return len(pairs) == len(set(one.text)) == len(set(other.text))


def _length(column: Column) -> int:
    first = column.cells[:1]
    return len(
        (split_vectors(first, first[0].as_py()) if column.is_written else first)[0].as_py() or []
    )
