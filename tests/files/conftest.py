from types import SimpleNamespace

import pytest

from nearkin.files.read import read_table
from nearkin.files.source import Source


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        source = Source(str(path), **options)
        table = read_table(source)
        cells = [[cell.strip() for cell in row] for row in zip(*map(table.texts, table.names), strict=True)]
        return SimpleNamespace(
            table=table,
            names=table.names,
            cells=cells,
            lines=table.lines.tolist(),
            source=source,
            notes=" ".join(source.notes),
        )

    return load
