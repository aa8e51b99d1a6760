import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numba
import numpy as np
import pytest

import nearkin as library
from nearkin.cli.app import nearkin as commands
from nearkin.cli.terminal import working


@pytest.mark.parametrize("command", ["", *commands.commands])
def test_help_has_examples(nearkin, command):
    assert f"Examples:\n    nearkin {command}" in nearkin(f"{command} --help").out


def test_version_and_help_load_no_large_library(start):
    out, err = start("--version", "-X", "importtime").communicate()
    assert out.decode().split() == ["nearkin", library.__version__]
    assert b"click" in err
    assert not any(name in err for name in (b"numpy", b"numba", b"pyarrow", b"rich"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate iris.csv -t speceis", "Did you mean 'species'"),
        ("evaluate iris.csv -t 9", "from 1 to 5"),
        ("evaluate iris.csv", "--target"),
        ("evaluate nowhere.csv -t a", "nowhere.csv: No such file"),
        ("evaluate . -t a", "directory"),
        ("evaluate m -t a", "not text"),
        ("evaluate iris.csv -t 5 --ignore petal_widht", "Did you mean"),
        ("evaluate iris.csv -t 5 --metric nearest", "nearest"),
        ("evaluate iris.csv -t 5 --scoring best", "best"),
        ("evaluate iris.csv -t 5 -k 140", "140"),
        ("evaluate iris.csv -t 5 --task regression", "needs numbers"),
        ("evaluate iris.csv -t 5 --group 5", "is the target"),
        ("evaluate penguins.csv -t 1 --time bill_length_mm", "line 5"),
        ("evaluate iris.csv -t 5 --test penguins.csv", "sepal_length"),
        ("evaluate iris.csv -t 5 --report iris.csv", "also an input"),
        ("fit iris.csv -t 5 -o ./iris.csv", "also an input"),
        ("fit iris.csv -t 5 -o no/m", "no folder"),
        ("predict m iris.csv -o m", "also an input"),
        ("predict m iris.csv -o link", "also an input"),
        ("predict m penguins.csv -o out.csv", "sepal_length"),
        ("predict m broken.csv -o out.csv", "line 152"),
        ("predict iris.csv m", "not a nearkin file"),
        ("predict index iris.csv", "needs a table model"),
        ("explain m iris.csv --row 151", "has 150 rows"),
        ("explain m iris.csv --plot out.txt", ".png"),
        ("add m broken.csv", "line 152"),
        ("add nowhere iris.csv", "No such file"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_no_file(nearkin, line, message):
    def files():
        return {path: path.read_bytes() for path in Path().iterdir() if path.suffix != ".lock"}

    nearkin("fit iris.csv -t species -o m --textbook")
    library.save(library.Index(np.eye(2)), "index")
    Path("broken.csv").write_text(Path("iris.csv").read_text() + "1,2\n")
    os.link("iris.csv", "link")
    before = files()
    result = nearkin(line, status=1)
    [error] = [text for text in result.err.splitlines() if not text.startswith("Compiling")]
    assert error.startswith("Error: ")
    assert message in error
    assert (result.out, files()) == ("", before)


def test_bad_usage_suggests_the_option(nearkin):
    assert "--target" in nearkin("evaluate iris.csv --targte species", status=2).err


def on_terminal(start, line):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    process = start(line, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"})
    os.close(theirs)
    seen = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            seen += chunk
    assert process.wait() == 0
    return seen.decode()


def test_users_text_cannot_steer_the_terminal(nearkin, write, start):
    rows = [[i % 2 * 9 + i * 7 % 5, i % 7, ["\x1b]0;title\x07", "[bold]\u202eb"][i % 2]] for i in range(40)]
    write("a.csv", "\x1b[2Jx,z,y", rows)
    lines = ("evaluate a.csv -t y", "fit a.csv -t y -o m", "info m", "explain m a.csv")
    shown = "".join(result.out + result.err for result in map(nearkin, lines))
    shown += on_terminal(start, "predict m a.csv")
    assert not {"\x1b", "\x07", "\u202e"} & set(shown)
    assert "[bold]\\u202eb" in shown


def test_progress_shows_only_on_a_terminal(nearkin, start):
    assert "Evaluating" not in nearkin("evaluate iris.csv -t species --textbook").err
    assert "Evaluating" in on_terminal(start, "evaluate iris.csv -t species --textbook")


def test_compiling_is_explained_once(capsys):
    first, second = numba.njit(lambda: 1), numba.njit(lambda: 2)
    for expected in (1, 0):
        with working("Waiting"):
            first(), second()
        assert capsys.readouterr().err.count("Compiling") == expected


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_at_once_and_quietly_even_if_swallowed(tmp_path, number):
    script = f"""if True:
    import signal, threading, time
    from nearkin.cli.stopping import stoppable
    from nearkin.files.atomic import replacing

    class Finaliser:
        def __del__(self):
            signal.raise_signal({int(number)})

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=time.sleep, args=[100]).start()  # As a thread that is compiling.
    with stoppable(), replacing("out"):
        Finaliser()
        for _ in range(1000):
            time.sleep(0.1)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, cwd=tmp_path, timeout=50)
    assert (done.returncode, done.stderr, os.listdir(tmp_path)) == (128 + number, b"", [])
