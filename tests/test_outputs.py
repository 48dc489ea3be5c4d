"""Outputs are complete or absent, private until then, and named in their errors."""

import errno
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from kohonen_rs.support.atomic import atomic_file, atomic_path, remove_drafts

posix = pytest.mark.skipif(os.name != "posix", reason="needs permissions, pipes and signals")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def fail_writing(path, error_about):
    with atomic_path(path) as draft:
        raise error_about(draft)


@posix
def test_a_draft_is_private_and_the_output_has_the_usual_or_its_old_permissions(tmp_path):
    (tmp_path / "usual").touch()
    (tmp_path / "old").touch()
    (tmp_path / "old").chmod(0o440)
    for name in "new", "old":
        with atomic_path(tmp_path / name) as draft:
            draft.write_text("result")
            assert mode(draft) == 0o600
        assert (tmp_path / name).read_text() == "result"
    assert (mode(tmp_path / "new"), mode(tmp_path / "old")) == (mode(tmp_path / "usual"), 0o440)


@posix
def test_descriptors_and_pipes_are_written_to(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        (tmp_path / "link").symlink_to(f"/dev/fd/{log.fileno()}")
        log.write(b"1")
        with atomic_path(tmp_path / "link") as draft:
            draft.write_bytes(b"2")
        with atomic_file(f"/dev/fd/{log.fileno()}") as file:
            file.write(b"3")
        log.write(b"4")
    assert (tmp_path / "log").read_bytes() == b"1234"
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        received = pool.submit((tmp_path / "pipe").read_bytes)
        with atomic_path(tmp_path / "pipe") as draft:
            draft.write_bytes(b"5")
    assert (received.result(), (tmp_path / "pipe").is_fifo()) == (b"5", True)


@pytest.mark.parametrize(
    "error_about",
    [
        lambda _: OSError(errno.ENOSPC, "No space left on device"),
        lambda _: OSError("8 requested and 2 written"),
        lambda draft: PermissionError(errno.EACCES, "Permission denied", str(draft)),
        lambda draft: ValueError(f"{draft} cannot hold that"),
    ],
)
def test_errors_name_the_output(tmp_path, error_about):
    with pytest.raises((OSError, ValueError), match=r"result\.csv") as caught:
        fail_writing(tmp_path / "result.csv", error_about)
    assert str(caught.value).count(".csv") == 1
    assert not any(tmp_path.iterdir())


def test_a_draft_that_cannot_be_removed_hides_no_error_and_goes_later(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError("the file is in use")

    def lock(_):
        monkeypatch.setattr(Path, "unlink", refuse)
        return KeyError("the real cause")

    with pytest.raises(KeyError, match="the real cause"):
        fail_writing(tmp_path / "out", lock)
    monkeypatch.undo()
    remove_drafts()
    assert not any(tmp_path.iterdir())


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_stopped_command_leaves_no_draft(tmp_path, name):
    code = f"""
import signal
from kohonen_rs import cli
from kohonen_rs.support.atomic import atomic_path
signal.signal(signal.{name}, signal.SIG_DFL)
with cli._leaving_no_drafts(), atomic_path({str(tmp_path / "out")!r}):
    signal.raise_signal(signal.{name})
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -getattr(signal, name)
    assert not any(tmp_path.iterdir())
