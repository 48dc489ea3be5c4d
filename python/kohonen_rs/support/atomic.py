"""Writing files so that nothing is lost.

An output is first written to a draft beside it, which only its owner can read, and which takes
the output's place once it is complete. A stream, such as /dev/stdout, a pipe or a device, cannot
be replaced, so it is written to.
"""

import atexit
import errno
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]

_PRIVATE = 0o600
_MAX_LINKS = 40
"""The longest chain of symbolic links that Linux follows."""
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_NUMPY_NO_ROOM = " requested and "
"""NumPy reports a full disk as "8 requested and 2 written", with no error number."""

_drafts: dict[Path, int] = {}
"""The drafts that may exist, each with the process that made it: a fork must leave them alone."""


def refuse_overwriting(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Raise `ValueError` if `path` is one of `inputs`, under whatever name."""
    for source in inputs:
        if os.path.isfile(path) and os.path.exists(source) and os.path.samefile(path, source):
            raise ValueError(f"the output {path} would overwrite an input; choose another path")


def is_stream(path: PathLike) -> bool:
    """Whether `path` is an open descriptor, a pipe or a device, and so is never replaced."""
    return _descriptor(path) is not None or (os.path.exists(path) and not os.path.isfile(path))


def is_standard_output(path: PathLike) -> bool:
    """Whether a command that writes `path` must send its messages to standard error."""
    return _descriptor(path) == 1


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Raise now, before long work, the error that starting to write `path` would raise."""
    refuse_overwriting(path, inputs)
    if os.path.isdir(path):
        raise ValueError(f"cannot write {path}: it is a folder")
    if is_stream(path):
        return
    with suppress(FileNotFoundError):
        os.stat(path)  # This fails for a loop of links, or a name that is too long.
    folder = os.path.dirname(os.path.realpath(path))
    if not os.path.isdir(folder):
        raise FileNotFoundError(f"cannot write {path}: the folder {folder} does not exist")
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder {folder} is not writable")


@contextmanager
def atomic_path(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield an empty draft, with the same suffix, that becomes `path` if the block succeeds."""
    check_output(path, inputs)
    stream, target = is_stream(path), Path(os.path.realpath(path))
    folder = Path(tempfile.gettempdir()) if stream else target.parent
    draft = folder / f".{secrets.token_hex(8)}{Path(path).suffix}"
    _drafts[draft] = os.getpid()
    try:
        with _errors_naming(path, draft):
            # Only a new file shows which permissions the umask and the folder's rules give.
            draft.touch(exist_ok=False)
            usual_mode = stat.S_IMODE(draft.stat().st_mode)
            draft.unlink()
            draft.touch(_PRIVATE, exist_ok=False)
            yield draft
            if stream:
                with draft.open("rb") as written, _open_stream(path) as output:
                    shutil.copyfileobj(written, output)
            else:
                _replace(target, draft, usual_mode)
    finally:
        _remove(draft)


@contextmanager
def atomic_file(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """`atomic_path` for a writer that never seeks. A stream gets the bytes as they come."""
    if is_stream(path):
        check_output(path, inputs)
        with _errors_naming(path, Path(path)), _open_stream(path) as file:
            yield file
    else:
        with atomic_path(path, inputs) as draft, draft.open("wb") as file:
            yield file


@atexit.register
def remove_drafts() -> None:
    """Remove this process's unfinished outputs, because it is about to end."""
    for draft, process in list(_drafts.items()):
        if process == os.getpid():
            _remove(draft)


def _remove(draft: Path) -> None:
    """Never raises, since that would hide the error for which the draft is given up.

    Windows removes no file that is read-only or still mapped. A mapped one is tried again at exit.
    """
    with suppress(OSError):
        draft.chmod(_PRIVATE)
    with suppress(OSError):
        draft.unlink(missing_ok=True)
        _drafts.pop(draft, None)


def _replace(target: Path, draft: Path, usual_mode: int) -> None:
    with draft.open("r+b") as written:
        os.fsync(written.fileno())
    old = target.stat() if target.exists() else None
    if old is not None and sys.platform != "win32":
        with suppress(OSError):  # Only a member of the group may give a file to it.
            os.chown(draft, -1, old.st_gid)
    with suppress(PermissionError):  # FAT and some network drives have no permissions to set.
        draft.chmod(usual_mode if old is None else stat.S_IMODE(old.st_mode))
    draft.replace(target)


def _descriptor(path: PathLike) -> int | None:
    """The open file that a name such as /dev/stdout or /dev/fd/3 stands for."""
    link = Path(path)
    for _ in range(_MAX_LINKS):
        if link.name.isdecimal() and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
        if not os.path.islink(link):
            break
        link = link.parent / link.readlink()
    return None


def _open_stream(path: PathLike) -> BinaryIO:
    # Opening a descriptor by its name would lose its position in a file that the shell opened.
    descriptor = _descriptor(path)
    return open(path if descriptor is None else os.dup(descriptor), "wb")


@contextmanager
def _errors_naming(path: PathLike, draft: Path) -> Iterator[None]:
    """Make errors about the draft, or about a full disk, speak of the output."""
    try:
        yield
    except OSError as error:
        no_room = error.errno in _NO_ROOM or _NUMPY_NO_ROOM in str(error)
        if draft.name not in str(error) and (error.filename or not no_room):
            raise
        reason = (error.strerror or str(error)).replace(str(draft), str(path))
        raise OSError(error.errno or errno.EIO, reason, os.fspath(path)) from error
    except ValueError as error:
        if str(draft) not in str(error):
            raise
        raise ValueError(str(error).replace(str(draft), str(path))) from error
