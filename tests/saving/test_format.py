"""The model file: what it can hold, and what happens when it or a save goes wrong."""

import datetime
import hashlib
import io
import os
import pickle
import subprocess
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
import scipy.sparse
from saving import format_page

import nearkin
from nearkin.saving import container
from nearkin.saving.schemas import SCHEMAS

ROWS = np.random.default_rng(0).normal(size=(12, 3))


@pytest.fixture
def path(tmp_path):
    nearkin.save(nearkin.Index(ROWS), tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def round_trip(monkeypatch, tmp_path):
    """Pass any value through a file, as the state of an index."""

    def run(value, mmap=False):
        monkeypatch.setattr(nearkin.Index, "export_state", lambda self: {"value": value})
        monkeypatch.setattr(nearkin.Index, "from_state", lambda state: state["value"])
        monkeypatch.setitem(SCHEMAS, "Index", SCHEMAS["Index"]._replace(fields={"value": "anything"}))
        nearkin.save(nearkin.Index(ROWS), tmp_path / "value")
        return nearkin.load(tmp_path / "value", mmap=mmap)

    return run


@pytest.mark.parametrize("mmap", [False, True])
def test_an_index_keeps_its_answers_and_ids(tmp_path, mmap):
    index = nearkin.Index(ROWS, "manhattan")
    index.remove([3, 11])
    nearkin.save(index, tmp_path / "index")
    loaded = nearkin.load(tmp_path / "index", mmap=mmap)
    assert loaded.add(ROWS[:1]).tolist() == index.add(ROWS[:1]).tolist() == [12]
    np.testing.assert_array_equal(loaded.search(ROWS, 4), index.search(ROWS, 4))


def test_plain_values_come_back_equal(round_trip):
    day = datetime.datetime(2020, 2, 29, 1, 2, 3, 4, datetime.UTC)
    value = {
        1: [None, True, 2**70, 0.1, -np.inf, "é\udc80", b"\0"],
        (2, "a"): {"array": range(1, 9, 2), "dict": ()},
        None: [day, day.date(), day.time(), Decimal("1.10"), np.datetime64("2020-01-01"), np.float32(0.5)],
    }
    assert round_trip(value) == value


@pytest.mark.parametrize("mmap", [False, True])
def test_arrays_come_back_equal_and_aligned(round_trip, mmap):
    arrays = [
        np.array([True, False, True]),
        np.array(["ab", "日本語"]),
        np.array([b"abc"]),
        np.array(["a", None, 3, (1, 2)], object),
        np.array(["2020-01-01", "NaT"], "M8[s]"),
        np.array(2.5),
        np.empty((0, 3)),
        np.asfortranarray(ROWS, np.float32)[::2],
        np.arange(5, dtype=">i2"),
    ]
    for loaded, array in zip(round_trip(arrays, mmap), arrays, strict=True):
        assert (loaded.dtype, loaded.shape) == (array.dtype.newbyteorder("<"), array.shape)
        assert loaded.flags.aligned
        np.testing.assert_array_equal(loaded, array)


def test_big_arrays_are_never_copied(round_trip):
    big = np.ones((4000, 2000), order="F")
    tracemalloc.start()
    loaded = round_trip(big, mmap=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < big.nbytes / 4
    assert isinstance(loaded, np.memmap)
    assert not loaded.flags.writeable


def test_every_truncation_and_altered_byte_is_refused(path):
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*(whole[:size] for size in range(len(whole))), *flipped, whole + b"\0"]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            nearkin.load(path)


def test_a_foreign_file_is_refused(path):
    path.write_bytes(pickle.dumps(ROWS))
    with pytest.raises(ValueError, match="not a nearkin file"):
        nearkin.load(path)


def test_a_newer_file_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(container, "VERSION", 12)
        nearkin.save(nearkin.Index(ROWS), path)
    with pytest.raises(ValueError, match="version 12, newer"):
        nearkin.load(path)


def with_right_checksum(content):
    at = content.index(b'"sha256":"') + 10
    before, after = content[:at], content[at + 64 :]
    return before + hashlib.sha256(before + after).hexdigest().encode() + after


@pytest.mark.parametrize("mmap", [False, True])
def test_nonsense_under_a_right_checksum_raises_only_value_error(path, mmap):
    rng, whole = np.random.default_rng(0), path.read_bytes()
    assert with_right_checksum(whole) == whole
    refused = 0
    for at in rng.choice([*range(8), *range(140, len(whole))], 500):
        byte = rng.choice(list(b'0159-"[]{},ae\xff'))
        path.write_bytes(with_right_checksum(whole[:at] + bytes([byte]) + whole[at + 1 :]))
        try:
            nearkin.load(path, mmap=mmap)
        except ValueError:
            refused += 1
    assert refused > 100


def test_a_file_can_name_only_listed_classes(path):
    path.write_bytes(with_right_checksum(path.read_bytes().replace(b'"Index"', b'"print"')))
    with pytest.raises(ValueError, match="unknown or malformed object"):
        nearkin.load(path)


def test_values_that_would_harm_their_reader_are_refused(round_trip):
    matrix = scipy.sparse.csr_array(ROWS)
    matrix.indptr[-1] = 0
    with pytest.raises(ValueError, match="malformed csr"):
        round_trip(matrix)
    with pytest.raises(ValueError, match="range"):
        round_trip(range(10**15))


def test_callables_and_strangers_are_refused(path):
    with pytest.raises(ValueError, match="callable"):
        nearkin.save(nearkin.Index(ROWS, lambda a, b: 0.0), path)
    with pytest.raises(ValueError, match="only a nearkin index or model"):
        nearkin.save({"a": 1}, path)


def test_a_failed_save_leaves_the_old_file_and_no_draft(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        nearkin.save(nearkin.Index(ROWS + 1), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_killed_save_leaves_the_old_file(path):
    before = path.read_bytes()
    script = "import nearkin, os, sys; os.fsync = lambda _: os._exit(9)\n"
    script += "nearkin.save(nearkin.Index([[1]]), sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 9
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")
def test_saving_again_keeps_links_and_permissions(path):
    path.chmod(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    nearkin.save(nearkin.Index(ROWS[:5]), link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert len(nearkin.load(path)) == 5


def test_the_docs_list_every_schema():
    assert format_page.PAGE.read_text(encoding="utf-8") == format_page.page()


def test_a_file_with_other_fields_than_its_schema_is_refused(path):
    path.write_bytes(with_right_checksum(path.read_bytes().replace(b'"next_id"', b'"last_id"')))
    with pytest.raises(ValueError, match="differ from its schema in last_id, next_id"):
        nearkin.load(path)


def test_a_path_of_the_wrong_type_is_named():
    with pytest.raises(TypeError, match="path must be"):
        nearkin.save(nearkin.Index(ROWS), 3)
    with pytest.raises(ValueError, match="mmap needs the name"):
        nearkin.load(io.BytesIO(), mmap=True)
