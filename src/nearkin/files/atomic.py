"""Replace a file whole or not at all."""

import errno
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

lazy import filelock

type Name = str | os.PathLike[str]


def _descriptor(path: Name) -> int | None:
    """The number of the open file that a name such as /dev/stdout stands for."""
    place = Path(path)
    for _ in range(8):
        place = Path(os.path.realpath(place.parent), place.name)
        if own := re.fullmatch(rf"/(?:dev|proc/{os.getpid()})/fd/([0-9]+)", str(place)):
            return int(own[1])
        if not place.is_symlink():
            break
        place = place.parent / place.readlink()
    return None


def is_stream(path: Name) -> bool:
    """Whether writing there adds to a pipe, a device or an open file, and so replaces nothing."""
    return _descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def is_stdout(path: Name) -> bool:
    return _descriptor(path) == 1


def _flush_folder(folder: Path) -> None:
    """Until then, a power cut could undo a renaming. Windows and some network drives cannot do this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def replacing(path: Name) -> Iterator[BinaryIO]:
    """Open a draft beside `path`, which takes its place only if the block ends without an error."""
    if is_stream(path):  # Opened again by its name, a redirected stream would lose what it holds.
        descriptor = _descriptor(path)
        with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
            yield stream
        return
    if os.path.exists(path) and not os.access(path, os.W_OK):  # Renaming would ignore the protection.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb") as file:
            with suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
        _flush_folder(target.parent)
    except OSError as error:
        if error.errno and error.filename in (str(draft), None):  # Name the file that the user knows.
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def taking_turns(path: Name) -> AbstractContextManager[object]:
    """A lock for all who write `path`. It is on a file beside it, since writing replaces the file itself."""
    target = Path(os.path.realpath(path))
    return nullcontext() if is_stream(path) else filelock.FileLock(target.with_name(f".{target.name}.lock"))
