"""What users see of the package before they call it: names, help and types."""

import inspect
import subprocess
import sys

import pytest
import sklearn.neighbors

import nearkin

OURS = [
    name
    for name in nearkin.__all__
    if getattr(getattr(nearkin, name), "__module__", "").startswith("nearkin")
]


def test_every_name_of_scikit_learns_module_is_here():
    assert set(sklearn.neighbors.__all__) <= set(nearkin.__all__)


@pytest.mark.parametrize("name", [name for name in OURS if name != "TableWarning"])
def test_help_explains_every_parameter(name):
    public = getattr(nearkin, name)
    assert [each for each in inspect.signature(public).parameters if each not in public.__doc__] == []


def test_a_type_checker_catches_a_misspelled_choice_or_name(tmp_path):
    pytest.importorskip("mypy")
    lines = ["import nearkin", 'nearkin.TableClassifier(scaling="minmax")']
    lines += ['nearkin.TableClassifier(scaling="minmx")', "nearkin.Indx"]
    (tmp_path / "use.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "--follow-imports=silent", "use.py"]
    source = {"MYPYPATH": nearkin.__path__[0].removesuffix("nearkin")}
    done = subprocess.run(command, cwd=tmp_path, env=source, capture_output=True, text=True)
    assert [line.split(":")[1] for line in done.stdout.splitlines() if ": error:" in line] == ["3", "4"], (
        done.stdout
    )
