"""What `train` and `predict` share: the options for reading a table, and their messages."""

import atexit
import gc
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
_OTHER_SUFFIXES = ".xlsx", ".xlsm", ".xls", ".parquet", ".pq", ".npy", ".tsv", ".json", ".gz"
_SHORT_TURN_SECONDS = 1e-4


def parse_clusters(_: click.Context, __: click.Parameter, text: str | None) -> int | str | None:
    if text is None or text == "auto":
        return text
    if not text.isdecimal() or not int(text):
        raise click.BadParameter("give a number from 1, or auto")
    return int(text)


def require_csv_name(path: Path | None) -> None:
    if path is not None and path.suffix.lower() in _OTHER_SUFFIXES:
        raise ValueError(f"the rows are written as CSV, not as {path.suffix}; use .csv")
    if path is not None and is_model(path):
        raise ValueError(f"{path} is a model, which the rows would replace; choose another name")


def is_model(path: Path) -> bool:
    if not path.is_file() or not zipfile.is_zipfile(path):
        return False
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "model.npy" in archive.namelist()
    return False


_READING = [
    click.option(
        "--missing",
        multiple=True,
        metavar="[COLUMN=]VALUE",
        help="A code or word that means missing, such as -200 or speed=99. May be repeated.",
    ),
    click.option("--separator", metavar="CHAR", help="Between cells: , ; tab or space."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", metavar="NAME", help="Of a text file that is not UTF-8."),
    click.option(
        "--header-row",
        type=click.IntRange(0),
        metavar="ROW",
        help="The row with the column names, from 1; 0 if there is none.",
    ),
    click.option(
        "--skip-row",
        "skip_rows",
        type=click.IntRange(1),
        multiple=True,
        metavar="ROW",
        help="Leave out a row that is no data. May be repeated.",
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
    click.option("-q", "--quiet", is_flag=True, help="Print nothing but errors."),
]


def reading_options(command: F) -> F:
    """Adds `quiet`, and one parameter for each field of `tables.reading.Options`."""
    for option in reversed(_READING):
        command = option(command)
    return command


@contextmanager
def importing_estimators() -> Iterator[None]:
    """Import scikit-learn on another thread, since that takes as long as reading a large table."""
    # An import holds the GIL, for which the reader would wait 5 ms after each call into pyarrow.
    # It makes many objects and no garbage, so the collector would only waste time, also at exit.
    usual, collects = sys.getswitchinterval(), gc.isenabled()

    def resume(_: object) -> None:
        sys.setswitchinterval(usual)
        if collects:
            gc.enable()

    sys.setswitchinterval(_SHORT_TURN_SECONDS)
    gc.disable()
    atexit.register(gc.freeze)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(import_module, "kohonen_rs.estimators.som").add_done_callback(resume)
        yield


def tell(lines: Iterable[str], err: bool = False) -> None:
    """Print lines that quote a file, without its control characters."""
    for line in lines:
        click.echo("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), err=err)


@contextmanager
def row_progress(task: str, total: int | None, quiet: bool) -> Iterator[Callable[[int], object]]:
    """A bar on standard error, once the task has taken a while."""
    from tqdm import tqdm

    pause = 0.2 if sys.stderr.isatty() else 2
    style = {"unit": " rows", "unit_scale": True, "leave": False, "mininterval": pause}
    with tqdm(desc=task, total=total, delay=pause, disable=quiet, **style) as bar:
        yield bar.update
