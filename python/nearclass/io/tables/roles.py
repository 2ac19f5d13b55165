"""Each column's role: the items' names, their labels, a feature, or nothing.

An option comes first, then the model's stored reading, then the heading, and last the kind of
cells. docs/reference/inputs.md states each convention.
"""

from dataclasses import replace

import numpy as np

from nearclass.io import headings
from nearclass.io.cells import counts_up, is_number
from nearclass.io.data import AS_ASKED, NO_FEATURE, NO_NUMBERS, Options, Reading, is_position
from nearclass.io.names import loose
from nearclass.io.tables.table import Column, Table, rough_values

_FEW_ROWS = 10  # in so few, labels need not repeat, and a feature can hold 1 to n by chance


class Roles:
    """One table's reading. `ignored` gives reasons, and `ambiguity` says why it has no `label`."""

    def __init__(self, table: Table, options: Options) -> None:
        """Give the roles that the options and the model's stored reading settle."""
        named = {name: column for name in options.names if (column := table.find(name))}
        if sum(column.holds_numbers for column in table.columns) == options.width:
            # Every number is a feature, so this file lacks the column that had that position.
            named = {n: c for n, c in named.items() if c.key == loose(n) or not c.holds_numbers}
            numbered = filter(is_position, options.names)
            options = options.where_present([*options.optional, *numbered])
        options.check_found(named, table.path, [c.heading or str(c) for c in table.columns])
        self.table, self._options, self._found = table, options, tuple(named)
        self.item = named.get(options.item_column or "")
        self.label = named.get(options.label_column or "")
        if any(column and column.holds_vectors for column in (self.item, self.label)):
            raise ValueError(f"{table.path}: labels and items need one value a row, not a list")
        self.ambiguity: str | None = None
        self.ignored = {named[n]: AS_ASKED for n in options.ignore_columns if n in named}
        self.features = [named[options.array]] if options.array in named else []
        self._vouched = [named[name] for name in options.feature_columns if name in named]

        wanted, free = set(map(loose, options.feature_names)), {*self._vouched, *self._free()}
        if wanted and wanted <= {column.key for column in free}:
            self.features = [c for c in table.columns if c.key in wanted and c in free]
        stored = {loose(heading): role for heading, role in options.roles.items()}
        for column in self._free():
            if (role := stored.get(column.key)) == "ignored":
                self.ignored[column] = "as in fitting"
            elif column.holds_vectors:
                self.features = self.features or [column] * (role == "vectors")
            elif role == "label" and self._lacks_label:
                self.label = column
            elif role == "item" and not self.item:
                self.item = column

    @classmethod
    def of_features(cls, table: Table, options: Options) -> "Roles":
        roles = cls(table, options)
        roles._take_label_by_heading()
        roles._take_item([column for column in roles._free() if column.holds_text])
        roles._ignore_bookkeeping()
        roles._take_label(roles.texts())
        roles._take_features()
        return roles

    @classmethod
    def of_labels(cls, table: Table, options: Options) -> "Roles":
        """Several columns of 0 and 1, one for each class, are left as `features`."""
        used = {heading: role for heading, role in options.roles.items() if role != "ignored"}
        roles = cls(table, replace(options, roles=used))
        roles.ignored |= dict.fromkeys(roles.features, NO_FEATURE)
        roles.features, free = [], roles._free()
        if not table.has_header and len(free) == 2 and not (roles.item or roles.label):
            roles.item, roles.label = sorted(free, key=lambda column: not column.holds_files)
        roles._take_label_by_heading()
        names = sorted((c for c in roles._free() if c.can_name), key=lambda c: not c.holds_text)
        roles._take_item(names[: len(free) - 1])
        roles._ignore_bookkeeping()
        roles._take_label_or_flags()
        # Going by order is the last resort, so a name that is given twice is still a name.
        names = [c for c in roles.texts() if c.holds_files or len(set(c.text)) > len(table) / 2]
        names += [c for c in roles.ignored if c.is_date and not c.repeats]
        roles.item = roles.item or next(iter(names), None)
        return roles

    @classmethod
    def of_attributes(cls, table: Table, options: Options, numbered: bool) -> "Roles":
        """The `label` names each row's class. Of a name and a number, it is the labels' kind."""
        roles = cls(table, options)
        free, headed = roles._free(), roles._headed(*headings.CLASSES, "")
        names = headed + [column for column in free if column.holds_text]
        names.sort(key=lambda column: column.holds_text == numbered)
        if options.count_from is None:
            names += [c for c in free[:1] if c.holds_whole_numbers and not c.repeats]
        roles.label = roles.label or next(iter(names), None)
        roles.ignored |= {c: "an id" for c in roles._free() if c in headed or _is_id(c, table)}
        roles._take_features()
        return roles

    def reading(self, features: str | None = None) -> Reading:
        roles = dict.fromkeys(self.ignored, "ignored")
        roles |= {column: "vectors" for column in self.features if column.holds_vectors}
        roles |= {c: role for c, role in ((self.label, "label"), (self.item, "item")) if c}
        stored = {column.heading: role for column, role in roles.items() if column.heading}
        ignored = {column.place: reason for column, reason in self.ignored.items()}
        label, item = self.label and self.label.place, self.item and self.item.place
        encoding = self.table.encoding
        return Reading(
            features, label, item, ignored, encoding, stored, self.ambiguity, self._found
        )

    def texts(self) -> list[Column]:
        """Return the columns of text that have no role, and are not headed as remarks."""
        return [c for c in self._free() if c.holds_text and c.key not in headings.REMARKS]

    @property
    def _lacks_label(self) -> bool:
        return not (self.label or self.ambiguity or self._options.insists_on_label)

    def _free(self) -> list[Column]:
        taken = {self.item, self.label, *self.features, *self.ignored, *self._vouched}
        return [column for column in self.table.columns if column not in taken]

    def _headed(self, *keys: str) -> list[Column]:
        """Only the first column can have the blank heading, which pandas gives its index."""
        first = self.table.columns[0] if self.table.has_header else None
        headed = [c for c in self._free() if c.key in keys and (c.key or c is first) and c.can_name]
        return sorted(headed, key=lambda column: keys.index(column.key))

    def _take_label_by_heading(self) -> None:
        """A `y` or a `target` may be a measurement, and `y` beside `x` is a coordinate."""
        xs = (column for column in self._free() if column.key == "x" and column.holds_numbers)
        is_point = len(self._free()) > 2 and any(not _is_id(column, self.table) for column in xs)
        headed = [c for c in self._free() if c.key in headings.LABELS and not c.holds_vectors]
        headed = [
            c
            for c in headed
            if not (c.key in ("y", "target") and c.holds_numbers)
            or (self._could_be_labels(c) and not (is_point and c.key == "y"))
        ]
        ranks = ([c for c in headed if c.key in keys] for keys in headings.LABEL_RANKS)
        candidates = next(filter(None, ranks), [])
        if [(c.key, c.holds_numbers) for c in candidates] == [("y", True)]:  # or yellow, or luma
            candidates += [c for c in self.texts() if c.repeats and not (c.is_split or c.is_date)]
        self._choose_label(candidates)
        others = [column for column in headed if column is not self.label and column.key != "y"]
        self.ignored |= dict.fromkeys(others if self.label else (), "other labels")

    def _take_label(self, columns: list[Column]) -> None:
        repeating = [column for column in columns if column.repeats]
        self._choose_label(repeating or list(filter(self._could_be_labels, columns)))

    def _take_label_or_flags(self) -> None:
        """Numbers are labels only if no other column is left, since exports count many things."""
        free = self._free()
        rest = [c for c in free if c.key not in (*headings.REMARKS, *headings.FOLDERS)] or free
        names = [column for column in rest if column.can_name]
        flags = [c for c in free if c in names or c.holds_whole_numbers]
        if len(flags) > 1 and all(c.holds_flags for c in flags) and self.table.has_header:
            self.features = flags if self._lacks_label else []
        elif len(rest) == 1 and (self._could_be_labels(rest[0]) or len(self.table.columns) <= 2):
            self._choose_label(rest)
        elif any(column.holds_text and self._could_be_labels(column) for column in names):
            self._take_label([column for column in names if column.key not in headings.REMARKS])

    def _could_be_labels(self, column: Column) -> bool:
        return column.can_name and (column.repeats or len(self.table) < _FEW_ROWS)

    def _choose_label(self, candidates: list[Column]) -> None:
        if not (candidates and self._lacks_label):
            return
        if all(_same_classes(candidates[0], other) for other in candidates[1:]):
            self.label = candidates[0]
        else:
            self.ambiguity = (
                f"{self.table.path}: the labels could be in column "
                f"{' or '.join(map(str, candidates[:10]))}. Say which with --label-column"
            )

    def _take_item(self, unheaded: list[Column]) -> None:
        """Take a usual heading, or else a column in which nothing repeats; file names first."""
        distinct = [c for c in unheaded if not (c.repeats or c.is_date)]
        indexes = self._headed(*headings.INDEXES)  # an `index` or a `row` with repeats is a feature
        indexes = [c for c in indexes if not (c.key in ("index", "row") and c.repeats)]
        # Without a label so far, the other column may be that.
        is_open = self._lacks_label and len(self._free()) <= 2
        others = indexes + distinct if is_open else distinct + indexes
        others = [column for column in others if column.key not in headings.REMARKS]
        found = self._headed(*headings.NAMES, *headings.NUMBERS) + others
        self.item = self.item or min(found, key=lambda column: not column.holds_files, default=None)

    def _ignore_bookkeeping(self) -> None:
        self.ignored |= {column: "a split" for column in self._free() if column.is_split}
        self.ignored |= {column: "a date" for column in self._free() if column.is_date}
        if len(free := self._free()) > 1 or self.label:  # a lone `species_id` is the label
            self.ignored |= {column: "an id" for column in free if _is_id(column, self.table)}

    def _take_features(self) -> None:
        """Take the columns of numbers, or one of vectors that is so headed or holds more."""
        # One number in a column makes its other cells errors, not remarks.
        scalars = {c for c in self._free() if c.holds_numbers or any(map(is_number, c.sample))}
        vectors = [column for column in self._free() if column.holds_vectors]
        vectors = [c for c in vectors if c.key in headings.FEATURES] or [
            column for column in vectors if column.vector_width > len(scalars)
        ]
        if len(vectors) > 1 and not self.features:
            raise ValueError(
                f"{self.table.path}: the features could be in column "
                f"{' or '.join(map(str, vectors))}. Say which with --array"
            )
        scalars |= set(self._vouched)
        self.features = self.features or vectors or [c for c in self.table.columns if c in scalars]
        for column in self._free():
            is_data = column.holds_numbers or column.holds_vectors
            self.ignored[column] = NO_FEATURE if is_data else NO_NUMBERS


def _same_classes(one: Column, other: Column) -> bool:
    pairs = set(zip(one.text, other.text, strict=True))
    return len(pairs) == len(set(one.text)) == len(set(other.text))


def _is_id(column: Column, table: Table) -> bool:
    """Say whether it is headed as an id, or holds each row's number once."""
    if not column.holds_numbers:
        return False
    is_long, key = len(table) >= _FEW_ROWS, column.key
    is_headed = key in (*headings.NUMBERS, *filter(None, headings.INDEXES))
    up_to = (other for other in table.columns if other.position <= column.position)
    if (
        headings.words(column.heading)[-1:] == ["id"]
        or ((is_headed or (is_long and key.endswith("id"))) and not column.repeats)
        or key.startswith("unnamed:")
        or (table.has_header and not any(c.heading for c in up_to))  # as in pandas' index
    ):
        return column.holds_whole_numbers
    if not all(map(str.isdecimal, column.sample)):
        return False
    if not is_long:
        return column is table.columns[0] and len(table) > 3 and counts_up(column.text)
    rises = np.sort(rough_values(column.cells)) - np.arange(len(table))
    return bool((rises == 0).all() or (rises == 1).all())
