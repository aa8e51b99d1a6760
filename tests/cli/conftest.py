import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from nearkin.cli.app import run

ROOT = Path(__file__).parents[2]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))

    def column(self, name="prediction"):
        return [row[name] for row in self.rows]


@pytest.fixture
def nearkin(tmp_path, monkeypatch, capsys):
    """Run a command, in a folder that holds the examples, and check its status."""
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def call(line, *more, status=0):
        result = Result(run([*line.split(), *map(str, more)]), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return call


@pytest.fixture
def start(nearkin):
    """Start a command as a process of its own."""

    def call(line, *flags, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen([sys.executable, *flags, "-m", "nearkin", *line.split()], **options)

    return call


@pytest.fixture
def write(nearkin):
    def call(name, header, rows, **dialect):
        with open(name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, **dialect).writerows([header.split(","), *rows] if header else rows)

    return call


@pytest.fixture
def penguins(nearkin):
    with open("penguins.csv") as file:
        header, *rows = csv.reader(file)
    return ",".join(header), rows


@pytest.fixture
def shared():
    folder = Path(os.environ.get("NEARKIN_DATA", ROOT.parent / "shared" / "data"))
    if not folder.exists():
        pytest.skip("the shared data is absent")
    return folder
