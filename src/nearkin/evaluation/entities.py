"""Find a column that names whom or what each row is about, where several rows are about the same one."""

import re

import numpy as np

from nearkin.tables.columns.cells import Cells
from nearkin.tables.columns.names import ID_NAME, LABEL_NAME
from nearkin.tables.model import TableModel
from nearkin.tables.table import Table

_ENTITY_NAME = re.compile(
    r"(^|[\W_])(subject|participant|person|patient|speaker|user|customer|client|student|player|author|animal"
    r"|device|sensor|machine|unit|session|household|family|site|batch|specimen)s?$"
)
_ROWS_LOOKED_AT = 20_000


def repeated_entity(model: TableModel, rows: Table, y: np.ndarray) -> str | None:
    """The column whose repeats agree most on the target `y`, if it may be a patient's or a device's name.

    Only scoring with its groups held out can tell whether that matters.
    """
    rows, y = rows.take(slice(_ROWS_LOOKED_AT)), y[:_ROWS_LOOKED_AT]
    # Copies agree whatever the column, and are kept together anyway.
    firsts = np.unique(model.copy_groups(rows), return_index=True)[1]
    firsts = np.random.default_rng(0).permutation(firsts)
    rows, y = rows.take(firsts), y[firsts] if model.labels else np.argsort(np.argsort(y[firsts]))

    def disagreement(these: np.ndarray, those: np.ndarray) -> float:
        return float(np.mean(these != those if model.labels else np.square(these - those, dtype=float)))

    chance, suspects = disagreement(y, np.roll(y, 1)), []
    for column in model.encoder.columns if chance else ():
        if column.kind in ("date", "boolean", "ordered", "constant", "tags", "embedding"):
            continue
        cells = Cells(rows, column.name, model.settings)
        is_named = any(name.search(cells.name_words) for name in (_ENTITY_NAME, ID_NAME, LABEL_NAME))
        if column.kind == "number":
            codes = np.nan_to_num(column.read(cells)[0], nan=np.inf)
            if (codes != np.rint(codes)).any():
                continue
        else:
            codes = np.where(cells.distinct[0] < 0, np.inf, cells.distinct[0])
        order = np.argsort(codes, kind="stable")[: np.isfinite(codes).sum()]
        same, before, after = np.diff(codes[order]) == 0, y[order[:-1]], y[order[1:]]
        fewest = 5 if is_named else max(12, 2 * len(model.labels))
        if np.count_nonzero(~same) + 1 < fewest or np.count_nonzero(same) < len(y) / 4:
            continue
        within = disagreement(before[same], after[same]) / chance
        # Where near numbers agree as well, the column is a quantity that predicts.
        is_smooth = column.kind == "number" and disagreement(before[~same], after[~same]) < 0.6 * chance
        if within < (0.8 if is_named else 0.25) and (is_named or not is_smooth):
            suspects.append((not is_named, within, column.name))
    return min(suspects)[2] if suspects else None
