"""A column of free text or of lists."""

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.tables import arrow
from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.column import Column
from nearkin.tables.columns.identifier import Presence, seldom_repeats


class UnusedText(Column):
    kind, used = "text", False

    @classmethod
    def recognise(cls, cells: Cells) -> Column | None:
        if pa.types.is_nested(cells.cells.type):
            return cls(cells.name, "it holds lists or records")
        words = arrow.to_numpy(pc.count_substring_regex(cells.distinct[1][:1000], r"\S+"))
        if len(words) and words.mean() >= 6 and seldom_repeats(cells, 0.3):
            return Presence.or_else(cls(cells.name, "it is free text"), cells)
        return None
