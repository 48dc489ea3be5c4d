"""Running a command for images over one file, or over many files and folders."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click

from kohonen_rs.support.atomic import is_standard_output, refuse_overwriting

FILE_ERRORS = ValueError, OSError, MemoryError
"""What one bad file may raise, without saying anything about the next."""


class Report(NamedTuple):
    """What became of one input."""

    output: Path
    summary: str
    left_out: Sequence[str]


Target = Callable[[str], Path]
"""Gives the path to write. It is told the suffix, for when the user has named only a folder."""

Convert = Callable[[Path, Target], Report]


def run(convert: Convert, inputs: Sequence[Path], output: str, suffixes: Collection[str]) -> None:
    """Convert one file to `output`, or all files into that folder.

    A folder among the inputs gives its files that have one of `suffixes`, at any depth.
    """
    names_folder = os.path.isdir(output) or output.endswith(("/", os.sep))
    if len(inputs) == 1 and not inputs[0].is_dir() and not names_folder:
        refuse_overwriting(output, inputs)
        _print(inputs[0], convert(inputs[0], lambda suffix: Path(output)))
        return
    if not names_folder and (os.path.exists(output) or is_file_name(Path(output))):
        raise click.UsageError(f"several files need a folder as --output, which {output} is not")
    _run_many(convert, find_files(inputs, suffixes), Path(output))


def is_file_name(path: Path) -> bool:
    """Whether the name ends as those of the files that these commands write."""
    from kohonen_rs.codec.pictures.writing import SUFFIXES

    return path.suffix.lower() in (".koh", *SUFFIXES)


def find_files(inputs: Sequence[Path], suffixes: Collection[str]) -> dict[Path, Path]:
    """Each file once, with its path inside the folder that it was found in."""
    found: dict[str, tuple[Path, Path]] = {}
    for given in inputs:
        if not given.is_dir():
            found.setdefault(os.path.abspath(given), (given, Path(given.name)))
            continue
        files = list(_visible_files(given))
        wanted = [file for file in files if file.suffix.lower() in suffixes]
        if others := Counter(file.suffix or "no suffix" for file in set(files) - set(wanted)):
            counts = ", ".join(f"{count} with {suffix}" for suffix, count in sorted(others.items()))
            click.echo(f"{given}: passed over {counts}", err=True)
        for file in wanted:
            found.setdefault(os.path.abspath(file), (file, file.relative_to(given)))
    if not found:
        raise ValueError(f"found no file for this command in {', '.join(map(str, inputs))}")
    return dict(found.values())


def print_failure(source: Path, error: Exception) -> None:
    """Say on standard error why one file failed."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        cause = f"{error.filename}: {error.strerror}"
    else:
        cause = str(error) or type(error).__name__
    click.echo(f"Error: {cause if str(source) in cause else f'{source}: {cause}'}", err=True)


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        # A link may lead back to a folder above it.
        if (key := _identity(Path(parent))) in visited:
            folders.clear()
            continue
        visited.add(key)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


class _Outputs:
    """Gives each input a path in a folder, which is neither an input nor an earlier output."""

    def __init__(self, files: dict[Path, Path], folder: Path) -> None:
        self._files, self._folder = files, folder
        self._stem_counts = Counter(self._stem(file) for file in files)
        self._taken = {key: f"the input {file}" for file in files if (key := _identity(file))}

    def target(self, source: Path) -> Target:
        def path_for(suffix: str) -> Path:
            name = self._files[source]
            # a.png and a.jpg become a.png.koh and a.jpg.koh.
            stem = name.name if self._stem_counts[self._stem(source)] > 1 else name.stem
            path = self._folder / name.with_name(stem + suffix)
            if (key := _identity(path)) in self._taken:
                raise ValueError(f"the output {path} would overwrite {self._taken[key]}")
            # Beside a.koh, a.png is most likely the original that it was made from.
            if key and suffix != ".koh" and path.parent.samefile(source.parent):
                raise ValueError(f"{path} may be the original; move it, or choose another folder")
            path.parent.mkdir(parents=True, exist_ok=True)
            return path

        return path_for

    def add(self, source: Path, output: Path) -> None:
        if key := _identity(output):
            self._taken[key] = f"that of {source}"

    def _stem(self, source: Path) -> str:
        return os.path.splitext(self._files[source])[0].casefold()


def _identity(path: Path) -> object:
    """What is the same for every name of a file, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    # Some network drives give every file the number 0.
    return status.st_dev, status.st_ino or os.path.realpath(path).casefold()


def _run_many(convert: Convert, files: dict[Path, Path], folder: Path) -> None:
    from tqdm import tqdm

    outputs, failures = _Outputs(files, folder), 0
    for source in tqdm(files, unit="file", disable=None):
        try:
            report = convert(source, outputs.target(source))
        except FILE_ERRORS as error:
            failures += 1
            with tqdm.external_write_mode():
                print_failure(source, error)
        else:
            outputs.add(source, report.output)
            with tqdm.external_write_mode():
                _print(source, report)
    if failures:
        raise click.ClickException(f"{failures} of {len(files)} files failed")


def _print(source: Path, report: Report) -> None:
    click.echo(f"{report.output}: {report.summary}", err=is_standard_output(report.output))
    if report.left_out:
        click.echo(
            f"{report.output}: not kept from {source}: {'; '.join(report.left_out)}", err=True
        )
