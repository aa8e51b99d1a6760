"""Tell what became of each column."""

import numpy as np

from nearkin.tables.encoding.encoder import Encoder
from nearkin.tables.results import Decision
from nearkin.tables.table import Table


def decisions_of(encoder: Encoder, typical_gaps: np.ndarray, rows: Table) -> list[Decision]:
    gaps, decisions = encoder.by_column(typical_gaps), []
    shares = iter((gaps / gaps.sum() if gaps.any() else np.full(len(gaps), 1 / len(gaps))).tolist())
    for column in encoder.columns:
        share = next(shares) if column.used else 0.0
        note = column.describe(rows[column.name], encoder.settings) + "; given no weight" * (
            column.used and share == 0
        )
        decisions.append(Decision(column.name, column.kind, column.used, note, share))
    return decisions
